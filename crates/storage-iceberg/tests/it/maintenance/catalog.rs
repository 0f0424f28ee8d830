//! The bucket catalog's log, and its tables' old metadata.

use iceberg::ErrorKind;
use storage_iceberg::{CommitStatus, pending_commit};
use storage_testkit::{Fault, Script};

use super::*;
use crate::tables::{assert_holds, map};
use crate::warehouse::{Warehouse, set_property};

async fn entries(warehouse: &Warehouse) -> usize {
    let entries = format!("{}/_catalog/_log/entries", warehouse.url);
    Storage::new()
        .list(entries)
        .recursive()
        .await
        .unwrap()
        .len()
}

async fn change_often(catalog: &BucketCatalog, times: usize) {
    for _ in 0..times {
        catalog.update_namespace(&db(), map(&[])).await.unwrap();
        catalog.flush().await;
    }
}

#[tokio::test]
async fn the_log_is_trimmed_once_it_is_both_long_and_old() {
    let warehouse = Warehouse::new().await;
    let (short, young) = (
        ("catalog.log.keep-versions", "10"),
        ("catalog.log.keep-age", "0s"),
    );
    let idle = create(&warehouse.catalog, "t", &[]).await;
    change_often(&warehouse.faulty(&[young]).await.0, 23).await;
    change_often(&warehouse.faulty(&[short]).await.0, 20).await;
    assert_eq!(entries(&warehouse).await, 45);

    change_often(&warehouse.faulty(&[short, young]).await.0, 5).await;
    assert_eq!(entries(&warehouse).await, 11);
    let marks = format!("{}/_catalog/marks", warehouse.url);
    assert_eq!(Storage::new().list(marks).await.unwrap().len(), 1);
    add(&idle, 0..5).await;
    assert_holds(&idle.load().await.unwrap(), 0..5).await;

    let none = Storage::from_properties([(short.0, "0")]).unwrap();
    let refusal = BucketCatalog::open(&none, &warehouse.url)
        .await
        .unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::DataInvalid);
}

#[tokio::test(start_paused = true)]
async fn a_commit_is_settled_after_its_version_was_trimmed() {
    let warehouse = Warehouse::new().await;
    let eager = [
        ("catalog.log.keep-versions", "3"),
        ("catalog.log.keep-age", "0s"),
    ];
    let (catalog, faults) = warehouse.faulty(&eager).await;
    faults.script(
        Script::new(Fault::FailAfter)
            .key_contains("_log/entries")
            .always(),
    );
    let error = catalog.update_namespace(&db(), map(&[])).await.unwrap_err();
    faults.clear_scripts();
    change_often(&catalog, 10).await;
    assert_eq!(entries(&warehouse).await, 4);
    let status = warehouse
        .catalog
        .settle(pending_commit(&error).unwrap())
        .await;
    assert!(matches!(status, Ok(CommitStatus::Committed(_))));
}

#[tokio::test]
async fn old_metadata_is_deleted_after_a_commit_unless_a_twin_needs_it() {
    let warehouse = Warehouse::new().await;
    let properties = [
        ("write.metadata.previous-versions-max", "1"),
        ("write.metadata.delete-after-commit.enabled", "true"),
    ];
    let catalog = &warehouse.catalog;
    let writer = create(catalog, "t", &properties).await;
    for id in 0..3 {
        add(&writer, id..id + 1).await;
    }
    let table = writer.load().await.unwrap();
    let table = set_property(catalog, &table, "k", "v").await.unwrap();
    assert_eq!(warehouse.files().await, in_use(&table).await);

    let metadata = table.metadata_location().unwrap().to_owned();
    catalog
        .register_table(&named("twin"), metadata)
        .await
        .unwrap();
    for id in 3..6 {
        replace(&writer, id..id + 1).await;
    }
    expire(&writer, all_but_heads()).await;
    assert_holds(&catalog.load_table(&named("twin")).await.unwrap(), 0..3).await;
}
