//! Commits whose first attempt is made on a table that has since changed.

use iceberg::spec::FormatVersion::{V2, V3};
use serde_json::json;
use storage_iceberg::{ConflictKind, Expiry};

use super::*;
use crate::rest_server::{connect, start};
use crate::warehouse::set_property;

#[tokio::test]
async fn a_file_keeps_no_number_of_an_attempt_that_lost() {
    for properties in [&[][..], &[("commit.manifest.min-count-to-merge", "2")]] {
        let (warehouse, rival, read) = filled(V3, properties).await;
        let catalog = warehouse.faulty(&[]).await.0;
        let writer = catalog.writer(&named("t")).await.unwrap();
        append(&rival, &read, "d").await.unwrap();
        // The second change writes the first one's manifest again.
        let changes = [
            Change::append([file(&read, "a1"), file(&read, "a2")]),
            match properties {
                [] => Change::delete_files([file(&read, "a2")]),
                _ => Change::append([file(&read, "a3")]),
            },
        ];
        let table = writer.commit(&read, changes).await.unwrap().table;
        let files = writer.files(&table, &Predicate::AlwaysTrue).await.unwrap();
        let numbers = |name| {
            let file = files.iter().find(|f| name_of(f.path()) == name).unwrap();
            (file.sequence_number(), file.data_file().first_row_id())
        };
        assert_eq!(numbers("d"), (Some(2), Some(30)));
        assert_eq!(numbers("a1").0, Some(3));
        assert!(numbers("a1").1 >= Some(40));
        assert_no_litter(&warehouse, &writer).await;
    }
}

#[tokio::test]
async fn the_first_snapshot_of_a_branch_takes_no_used_sequence_number() {
    for (theirs, ours, files) in [("audit", "main", "c"), ("main", "audit", "a b c")] {
        let server = start(&format!("mem://{}", uuid::Uuid::new_v4()), |_| json!({}));
        let rival = create(&connect(&server, &[]).await, V2, &[]).await;
        let catalog = connect(&server, &[]).await;
        let writer = catalog.writer(&named("t")).await.unwrap().branch(ours);
        let read = rival.load().await.unwrap();
        append(&rival.branch(theirs), &read, "a").await.unwrap();
        append(&rival.branch(theirs), &read, "b").await.unwrap();
        let table = append(&writer, &read, "c").await.unwrap().table;
        assert_eq!(table.metadata().last_sequence_number(), 3);
        assert_eq!(live(&writer).await, files);
    }
}

#[tokio::test]
async fn a_partial_match_from_expired_history_is_a_conflict() {
    let (_warehouse, writer, read) = filled(V2, &[]).await;
    let partial = TableFile::new(&read, described("x", 1, 15..=25).build().unwrap());
    let rival = writer.commit(&read, [Change::append(partial)]).await;
    rival.unwrap();
    append(&writer, &read, "d").await.unwrap();
    let all = Expiry::default().older_than(std::time::Duration::ZERO);
    assert_eq!(writer.expire_snapshots(all).await.unwrap().snapshots, 2);
    let filter = Reference::new("id").greater_than(Datum::long(19));
    let outcome = writer.commit(&read, [Change::delete_matching(filter)]);
    assert_eq!(conflict(outcome.await).kind, ConflictKind::DataAdded);
}

#[tokio::test]
async fn a_first_copy_that_lands_after_the_second_was_refused_is_success() {
    for (requests, overwrites) in [("1", false), ("1", true), ("2", false), ("2", true)] {
        let server = start(&format!("mem://{}", uuid::Uuid::new_v4()), |_| json!({}));
        let catalog = connect(&server, &[]).await;
        let writer = create(&catalog, V2, &[]).await;
        let read = fill(&writer).await;
        let late = set_property(&catalog, &read, "land-after-requests", requests);
        late.await.unwrap();
        let (change, files) = match overwrites {
            true => (Change::overwrite(day(2), [file(&read, "c1")]), "a b c1"),
            false => (Change::append([file(&read, "c1")]), "a b c c1"),
        };
        let committed = writer.key("once").commit(&read, [change]).await.unwrap();
        assert!(!committed.was_repeated);
        let head = committed.table.metadata().current_snapshot_id();
        assert_eq!(
            (committed.snapshot_id, &*live(&writer).await),
            (head, files)
        );
    }
}

#[tokio::test]
async fn an_idle_writer_follows_settings_that_a_rest_catalog_does_not_assert() {
    let server = start("mem://idle-writer", |_| json!({}));
    let catalog = connect(&server, &[]).await;
    let writer = create(&catalog, V2, &[]).await;
    let read = fill(&writer).await;
    let forget = set_property(&catalog, &read, "commit.keys.max-count", "0");
    forget.await.unwrap();
    tokio::time::pause();
    tokio::time::advance(std::time::Duration::from_secs(3)).await;
    tokio::time::resume();
    let table = append(&writer.key("k"), &read, "d").await.unwrap().table;
    assert_eq!(
        table.metadata().properties()["storage.commit-keys.main"],
        "1:"
    );
}
