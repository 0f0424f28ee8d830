//! What each operation lets another commit do first.

use iceberg::spec::FormatVersion::{V2, V3};
use iceberg::transaction::{ApplyTransactionAction, Transaction};
use iceberg::{Catalog, ErrorKind};
use serde_json::json;
use storage_iceberg::ConflictKind::{self, *};
use storage_iceberg::{Command, Isolation, was_refused};

use super::*;
use crate::rest_server::{connect, start};

/// `ending` makes the names of the new files.
fn change(table: &Table, what: &str, ending: &str) -> Change {
    let (verb, old) = what.split_once(' ').unwrap();
    let name = format!("{old}{ending}");
    let (new, scope) = ([file(table, &name)], day(if old == "c" { 2 } else { 1 }));
    let delta = || Change::row_delta([deletes(table, &name, old)]).scanned(scope.clone());
    match verb {
        "append" => Change::append(new),
        "overwrite" => Change::overwrite(scope, new),
        "partitions" => Change::overwrite_partitions(new),
        "replace" => Change::replace([file(table, old)], new).scanned(scope),
        "delete-rows" => delta(),
        "update-rows" => delta().command(Command::Update),
        "delete-keys" => Change::row_delta([equality_deletes(table, &name, old)]).scanned(scope),
        "drop" => Change::delete_files([file(table, old)]),
        "drop-strictly" => Change::delete_files([file(table, old)]).must_exist(),
        "clear" => Change::delete_matching(scope),
        "rewrite" => Change::rewrite([file(table, old)], new),
        _ => panic!("{what}"),
    }
}

/// The files after both, or the conflict and its file.
type Outcome = Result<&'static str, (ConflictKind, &'static str)>;

/// The first commit, the second, and its outcome when serializable and under snapshot isolation.
#[rustfmt::skip]
const PAIRS: &[(&str, &str, Outcome, Option<Outcome>)] = &[
    ("overwrite a", "append a", Ok("a1 a2 c"), None),
    ("append a", "overwrite a", Err((DataAdded, "a1")), Some(Ok("a2 c"))),
    ("append c", "overwrite a", Ok("a2 c c1"), None),
    ("append a", "partitions a", Err((DataAdded, "a1")), Some(Ok("a2 c"))),
    ("delete-rows a", "partitions a", Err((DeletesAdded, "a1")), None),
    ("delete-rows c", "partitions a", Ok("a2 c c1"), None),
    ("rewrite a", "overwrite a", Err((FileRemoved, "a")), None),
    ("append b", "replace a", Err((DataAdded, "b1")), Some(Ok("a2 b b1 c"))),
    ("delete-rows a", "replace a", Err((DeletesAdded, "a1")), None),
    ("delete-rows b", "replace a", Ok("a2 b b1 c"), None),
    ("delete-keys a", "replace a", Err((DeletesAdded, "a1")), None),
    ("delete-keys b", "replace a", Ok("a2 b b1 c"), None),
    ("drop a", "replace a", Err((FileRemoved, "a")), None),
    ("rewrite a", "delete-rows a", Err((FileRemoved, "a")), None),
    ("rewrite b", "delete-rows a", Ok("a a2 b1 c"), None),
    ("drop a", "delete-rows a", Ok("a2 b c"), None),
    ("drop a", "update-rows a", Err((FileRemoved, "a")), None),
    ("delete-rows b", "update-rows a", Err((DeletesAdded, "b1")), None),
    ("append a", "rewrite a", Ok("a1 a2 b c"), None),
    ("delete-rows a", "rewrite a", Err((DeletesAdded, "a1")), None),
    ("delete-keys a", "rewrite a", Ok("a1 a2 b c"), None),
    ("rewrite a", "rewrite a", Err((FileRemoved, "a")), None),
    ("rewrite a", "drop a", Ok("a1 b c"), None),
    ("rewrite a", "drop-strictly a", Err((FileRemoved, "a")), None),
    ("delete-rows a", "drop a", Ok("b c"), None),
    ("append a", "clear a", Ok("c"), None),
];

async fn check_pairs(isolation: Isolation, fresh: impl AsyncFn() -> (TableWriter, Table)) {
    for (first, second, serializable, snapshot) in PAIRS {
        let (writer, read) = fresh().await;
        let writer = writer.isolation(isolation);
        let rival = writer.commit(&read, [change(&read, first, "1")]).await;
        let outcome = writer.commit(&read, [change(&read, second, "2")]).await;
        let expected = snapshot.filter(|_| isolation == Isolation::Snapshot);
        match expected.unwrap_or(*serializable) {
            Ok(files) => {
                outcome.unwrap_or_else(|error| panic!("{first}, {second}: {error}"));
                assert_eq!(live(&writer).await, files, "{first}, {second}");
            }
            Err(expected) => {
                let conflict = conflict(outcome);
                let found = (conflict.kind, name_of(conflict.file.as_ref().unwrap()));
                assert_eq!(found, expected, "{first}, {second}");
                assert_eq!(conflict.snapshot_id, rival.unwrap().snapshot_id);
            }
        }
    }
}

#[tokio::test]
async fn pairs_in_the_bucket_catalog() {
    let fresh = async || {
        let (_, writer, table) = filled(V3, &[]).await;
        (writer, table)
    };
    check_pairs(Isolation::Serializable, fresh).await;
}

#[tokio::test]
async fn pairs_in_a_rest_catalog_under_snapshot_isolation() {
    let server = start("mem://pairs", |_| json!({}));
    let catalog = connect(&server, &[]).await;
    let fresh = async || {
        let writer = create(&catalog, V2, &[]).await;
        (writer.clone(), fill(&writer).await)
    };
    check_pairs(Isolation::Snapshot, fresh).await;
}

#[tokio::test]
async fn the_table_sets_the_level_and_the_writer_overrules_it() {
    let level = [("write.update.isolation-level", " Snapshot ")];
    let (warehouse, writer, read) = filled(V2, &level).await;
    append(&writer, &read, "a1").await.unwrap();
    let (strict, overwrite) = (
        writer.isolation(Isolation::Serializable),
        change(&read, "overwrite a", "2"),
    );
    let refused = strict.commit(&read, [overwrite.clone()]).await.unwrap_err();
    let refused = iceberg::Error::from(refused);
    assert!(was_refused(&refused) && !refused.retryable());
    writer.commit(&read, [overwrite]).await.unwrap();
    assert_no_litter(&warehouse, &writer).await;
}

#[tokio::test]
async fn a_data_file_has_one_deletion_vector() {
    let (_warehouse, writer, read) = filled(V3, &[]).await;
    let (first, second) = (deletes(&read, "v1", "a"), deletes(&read, "v2", "a"));
    let after = writer
        .commit(&read, [Change::row_delta([first.clone()])])
        .await;
    let (after, delta) = (after.unwrap().table, Change::row_delta([second]));
    let racing = conflict(writer.commit(&read, [delta.clone()]).await);
    assert_eq!(racing.kind, DeletionVectorAdded);
    let careless = writer.commit(&after, [delta.clone()]).await.unwrap_err();
    assert!(careless.to_string().contains("already"), "{careless}");
    writer
        .commit(&after, [delta.removing([first])])
        .await
        .unwrap();
    assert_eq!(live(&writer).await, "a b c v2");
}

#[tokio::test]
async fn a_transaction_lands_whole_or_not_at_all() {
    let (warehouse, writer, read) = filled(V2, &[]).await;
    let both = |ending| ["append c", "overwrite c", "rewrite a"].map(|c| change(&read, c, ending));
    let committed = writer.commit(&read, both("1")).await.unwrap();
    assert_eq!(committed.table.metadata().snapshots().len(), 4);
    assert_eq!(live(&writer).await, "a1 b c1");
    let late = [
        change(&read, "append b", "2"),
        change(&read, "rewrite a", "2"),
    ];
    conflict(writer.commit(&read, late).await);
    assert_eq!(live(&writer).await, "a1 b c1");
    assert_no_litter(&warehouse, &writer).await;
}

#[tokio::test]
async fn a_replaced_table_is_a_conflict() {
    let (warehouse, writer, read) = filled(V2, &[]).await;
    warehouse.catalog.drop_table(&named("t")).await.unwrap();
    let Err(WriteError::Failed(dropped)) = append(&writer, &read, "d").await else {
        panic!("the table is gone");
    };
    assert_eq!(dropped.kind(), ErrorKind::TableNotFound);
    let successor = create(&warehouse.catalog, V2, &[]).await;

    let server = start("mem://replaced-writer", |_| json!({}));
    let rest = connect(&server, &[]).await;
    let on_rest = create(&rest, V2, &[]).await;
    let read_on_rest = fill(&on_rest).await;
    create(&rest, V2, &[]).await;
    for (writer, read) in [
        (&writer, &read),
        (&successor, &read),
        (&on_rest, &read_on_rest),
    ] {
        assert_eq!(
            conflict(append(writer, read, "d").await).kind,
            TableReplaced
        );
    }
    assert_eq!(live(&successor).await, "");
}

#[tokio::test]
async fn history_that_has_expired_is_a_conflict_but_not_for_an_append() {
    let (warehouse, writer, read) = filled(V2, &[]).await;
    append(&writer, &read, "a1").await.unwrap();
    let latest = append(&writer, &read, "c1").await.unwrap().table;
    let transaction = Transaction::new(&latest);
    let expiry = transaction
        .expire_snapshots()
        .expire_older_than_ms(i64::MAX);
    expiry
        .apply(transaction)
        .unwrap()
        .commit(&warehouse.catalog)
        .await
        .unwrap();
    let other = warehouse
        .faulty(&[])
        .await
        .0
        .writer(&named("t"))
        .await
        .unwrap();
    let overwrite = other
        .commit(&read, [change(&read, "overwrite a", "2")])
        .await;
    assert_eq!(conflict(overwrite).kind, HistoryLost);
    append(&other, &read, "a3").await.unwrap();
}

#[tokio::test]
async fn a_branch_starts_from_main_and_meets_only_its_own_commits() {
    let (_warehouse, main, read) = filled(V3, &[]).await;
    let audit = main.branch("audit");
    append(&audit, &read, "c1").await.unwrap();
    append(&main, &read, "a1").await.unwrap();
    audit
        .commit(&read, [change(&read, "overwrite a", "2")])
        .await
        .unwrap();
    conflict(
        audit
            .commit(&read, [change(&read, "overwrite c", "2")])
            .await,
    );
    assert_eq!(
        [live(&main).await, live(&audit).await],
        ["a a1 b c", "a2 c c1"]
    );
}
