//! What each format version allows, and what a snapshot records.

use iceberg::spec::FormatVersion::{V1, V2, V3};
use iceberg::spec::Operation;
use iceberg::transaction::{ApplyTransactionAction, Transaction};

use super::*;

#[tokio::test]
async fn a_change_that_breaks_a_rule_is_refused_by_name() {
    let (warehouse, writer, v2) = filled(V2, &[]).await;
    let (_other, old_writer, v1) = filled(V1, &[]).await;
    let (a, d) = (file(&v2, "a"), file(&v2, "d"));
    let unknown = Reference::new("nope").is_null();
    for (change, expected) in [
        (Change::append([d.clone(), d.clone()]), "added twice"),
        (Change::append([deletes(&v2, "p", "a")]), "only a row delta"),
        (Change::rewrite([a], [d, file(&v2, "e")]), "more rows"),
        (Change::delete_matching(unknown), "nope"),
    ] {
        let error = writer.commit(&v2, [change]).await.unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
    let delta = Change::row_delta([deletes(&v1, "p", "a")]);
    let error = old_writer.commit(&v1, [delta]).await.unwrap_err();
    assert!(error.to_string().contains("format 1"), "{error}");
    let no_values = described("d", 1, 0..=9).partition(Struct::empty()).build();
    assert!(TableFile::new(&v2, no_values.unwrap()).is_err());

    // The table is upgraded after the deletes were written.
    let transaction = Transaction::new(&v2);
    let upgrade = transaction.upgrade_table_version().set_format_version(V3);
    upgrade
        .apply(transaction)
        .unwrap()
        .commit(&warehouse.catalog)
        .await
        .unwrap();
    let delta = Change::row_delta([deletes(&v2, "p", "a")]);
    let error = writer.commit(&v2, [delta]).await.unwrap_err();
    assert!(error.to_string().contains("format 3"), "{error}");
    append(&writer, &v2, "d").await.unwrap();
    assert_no_litter(&warehouse, &writer).await;
}

#[tokio::test]
async fn format_1_takes_overwrites_and_rewrites() {
    let (_warehouse, writer, read) = filled(V1, &[]).await;
    let changes = [
        Change::overwrite(day(2), [file(&read, "c1")]),
        Change::rewrite([file(&read, "a")], [file(&read, "a1")]),
    ];
    writer.commit(&read, changes.clone()).await.unwrap();
    conflict(writer.commit(&read, changes).await);
    assert_eq!(live(&writer).await, "a1 b c1");
}

#[tokio::test]
async fn kept_and_rewritten_files_keep_their_place_in_the_order() {
    let (_warehouse, writer, read) = filled(V3, &[]).await;
    let numbers = async || {
        let table = writer.load().await.unwrap();
        let files = writer.files(&table, &Predicate::AlwaysTrue).await.unwrap();
        let numbers = |file: &TableFile| {
            (
                file.sequence_number().unwrap(),
                file.data_file().first_row_id(),
            )
        };
        HashMap::<_, _>::from_iter(
            files
                .iter()
                .map(|f| (name_of(f.path()).to_owned(), numbers(f))),
        )
    };
    let before = numbers().await;
    append(&writer, &read, "d").await.unwrap();
    let rewrite = Change::rewrite([file(&read, "a")], [file(&read, "a1")]);
    writer.commit(&read, [rewrite]).await.unwrap();
    let after = numbers().await;
    assert_eq!([after["b"], after["c"]], [before["b"], before["c"]]);
    assert_eq!((after["d"], after["a1"].0), ((2, Some(30)), 1));

    let too_new = Change::rewrite([file(&read, "d")], [file(&read, "d1")]);
    let error = writer.commit(&read, [too_new]).await.unwrap_err();
    assert!(error.to_string().contains("newer than"), "{error}");
}

#[tokio::test]
async fn a_summary_counts_what_was_added_and_removed() {
    let (_warehouse, writer, read) = filled(V3, &[]).await;
    let delta = Change::row_delta([deletes(&read, "v", "a")]);
    let read = writer.commit(&read, [delta]).await.unwrap().table;
    let overwrite = Change::overwrite_partitions([file(&read, "a1")]);
    let table = writer
        .summary("job", "7")
        .commit(&read, [overwrite])
        .await
        .unwrap()
        .table;
    let summary = table.metadata().current_snapshot().unwrap().summary();
    assert_eq!(summary.operation, Operation::Overwrite);
    for (name, value) in [
        ("job", "7"),
        ("deleted-records", "20"),
        ("removed-dvs", "1"),
        ("total-records", "20"),
        ("total-data-files", "2"),
        ("total-delete-files", "0"),
        ("total-files-size", "200"),
    ] {
        assert_eq!(summary.additional_properties[name], value, "{name}");
    }
}
