//! Idempotency keys.

use iceberg::spec::FormatVersion::V2;
use iceberg::transaction::{ApplyTransactionAction, Transaction};

use super::*;
use crate::warehouse::set_property;

#[tokio::test]
async fn a_key_applies_once_across_restarts_and_anothers_expiry() {
    let (warehouse, writer, read) = filled(V2, &[("commit.keys.max-count", "2")]).await;
    let (one, twin) = (writer.key("one"), writer.key("one"));
    let (first, twin) = tokio::join!(append(&one, &read, "d"), append(&twin, &read, "e"));
    let (first, twin) = (first.unwrap(), twin.unwrap());
    assert!(!first.was_repeated && twin.was_repeated && first.snapshot_id == twin.snapshot_id);
    let overwrite = [Change::overwrite(day(2), [file(&read, "c1")])];
    let second = writer
        .key("two")
        .commit(&read, overwrite.clone())
        .await
        .unwrap();
    append(&writer.key("three"), &read, "f").await.unwrap();
    // Past the count, its snapshot still tells.
    assert!(append(&one, &read, "g").await.unwrap().was_repeated);

    let transaction = Transaction::new(&append(&writer, &read, "h").await.unwrap().table);
    let expiry = transaction
        .expire_snapshots()
        .expire_older_than_ms(i64::MAX);
    let expired = expiry
        .apply(transaction)
        .unwrap()
        .commit(&warehouse.catalog)
        .await;
    assert_eq!(expired.unwrap().metadata().snapshots().len(), 1);
    let restarted = warehouse
        .faulty(&[])
        .await
        .0
        .writer(&named("t"))
        .await
        .unwrap();
    let again = restarted.key("two").commit(&read, overwrite).await.unwrap();
    assert!(again.was_repeated && again.snapshot_id == second.snapshot_id);
    assert_eq!(live(&writer).await, "a b c1 d f h");
    assert!(
        !append(&restarted.key("one"), &read, "i")
            .await
            .unwrap()
            .was_repeated
    );
}

#[tokio::test]
async fn the_stored_forms_of_keys_and_of_a_pending_commit_hold() {
    let golden = include_str!("../../golden/v1/commit-keys.txt").trim();
    let (warehouse, writer, read) = filled(V2, &[]).await;
    let property = "storage.commit-keys.main";
    set_property(&warehouse.catalog, &read, property, golden)
        .await
        .unwrap();
    let repeated = append(&writer.key("job-7"), &read, "d").await.unwrap();
    assert_eq!(
        (repeated.was_repeated, repeated.snapshot_id),
        (true, Some(42))
    );
    set_property(&warehouse.catalog, &read, property, "2:later")
        .await
        .unwrap();
    assert!(append(&writer.key("job-8"), &read, "d").await.is_err());

    let golden = include_str!("../../golden/v1/pending-snapshot.json").trim();
    let pending: storage_iceberg::PendingSnapshot = serde_json::from_str(golden).unwrap();
    assert_eq!(serde_json::to_string(&pending).unwrap(), golden);
}
