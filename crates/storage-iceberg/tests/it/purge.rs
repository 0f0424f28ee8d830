//! What a purge deletes, and what it must leave.

use std::time::Duration;

use iceberg::{Catalog, ErrorKind, TableCreation};
use storage_iceberg::{CommitStatus, Storage, pending_commit};
use storage_testkit::{Call, Fault, Script};

use crate::tables::*;
use crate::warehouse::{Warehouse, relocate, set_property};

#[tokio::test]
async fn it_deletes_every_file_that_the_table_has_had() {
    let warehouse = Warehouse::new().await;
    let (catalog, url) = (&warehouse.catalog, &warehouse.url);
    warehouse.table("t2", &[]).await;
    let others = warehouse.files().await;

    let short_memory = [("write.metadata.previous-versions-max", "2")];
    let table = warehouse.table("t", &short_memory).await;
    let table = relocate(catalog, &table, format!("{url}/moved")).await;
    let table = append(catalog, &table, 10..20).await.unwrap();
    let apart = format!("{url}/apart");
    let table = set_property(catalog, &table, "write.data.path", &apart).await;
    append(catalog, &table.unwrap(), 20..30).await.unwrap();

    catalog.purge_table(&named("t")).await.unwrap();
    assert!(!catalog.table_exists(&named("t")).await.unwrap());
    assert_eq!(warehouse.files().await, others);
}

#[tokio::test]
async fn it_leaves_a_table_in_the_same_folder_or_inside_it() {
    let warehouse = Warehouse::new().await;
    let (catalog, url) = (&warehouse.catalog, &warehouse.url);
    let create_in = async |name, folder: &str| {
        let creation = TableCreation {
            location: Some(format!("{url}{folder}")),
            ..creation(name, &[])
        };
        catalog.create_table(&db(), creation).await.unwrap()
    };
    let (same, inner) = (create_in("same", "").await, create_in("in", "/data").await);
    append(catalog, &same, 0..5).await.unwrap();
    let shared = write(&inner, 0..5).await.unwrap();
    commit(catalog, &inner, shared.clone()).await.unwrap();
    let others = warehouse.files().await;

    let outer = append(catalog, &create_in("outer", "").await, 5..9).await;
    commit(catalog, &outer.unwrap(), shared).await.unwrap();
    catalog.purge_table(&named("outer")).await.unwrap();
    assert_eq!(warehouse.files().await, others);
    assert_holds(&catalog.load_table(&named("in")).await.unwrap(), 0..5).await;
}

#[tokio::test]
async fn it_leaves_files_that_were_added_from_elsewhere() {
    let (warehouse, foreign) = (Warehouse::new().await, Warehouse::new().await);
    let source = foreign.table("source", &[]).await;
    let files = write(&source, 10..20).await.unwrap();
    let source = commit(&foreign.catalog, &source, files.clone()).await;
    let table = warehouse.table("t", &[]).await;
    commit(&warehouse.catalog, &table, files).await.unwrap();

    warehouse.catalog.purge_table(&named("t")).await.unwrap();
    assert_eq!(warehouse.files().await, [].into());
    assert_holds(&source.unwrap(), 0..20).await;
}

#[tokio::test]
async fn a_table_that_is_registered_twice_goes_with_its_last_name() {
    let disk = tempfile::tempdir().unwrap();
    let warehouse = Warehouse::at(disk.path().display().to_string()).await;
    let (catalog, twin) = (&warehouse.catalog, named("twin"));
    let table = warehouse.table("t", &[]).await;
    let respelled = format!("file://{}", table.metadata_location().unwrap());
    catalog.register_table(&twin, respelled).await.unwrap();
    let shared = warehouse.files().await;
    append(catalog, &table, 10..20).await.unwrap();

    catalog.purge_table(&named("t")).await.unwrap();
    assert_eq!(warehouse.files().await, shared);
    assert_holds(&catalog.load_table(&twin).await.unwrap(), 0..10).await;
    catalog.purge_table(&twin).await.unwrap();
    assert_eq!(warehouse.files().await, [].into());
}

#[tokio::test]
async fn without_garbage_collection_the_data_stays() {
    let warehouse = Warehouse::new().await;
    warehouse.table("t", &[("gc.enabled", "false")]).await;
    warehouse.catalog.purge_table(&named("t")).await.unwrap();
    let left = Vec::from_iter(warehouse.files().await);
    assert!(
        matches!(&left[..], [file] if file.ends_with(".parquet")),
        "{left:?}"
    );
}

#[tokio::test]
async fn nothing_is_deleted_while_a_neighbour_cannot_be_read() {
    let warehouse = Warehouse::new().await;
    let (catalog, table) = (&warehouse.catalog, warehouse.table("t", &[]).await);
    let metadata = table.metadata_location().unwrap().to_owned();
    let twin = catalog.register_table(&named("twin"), metadata).await;
    let twin = append(catalog, &twin.unwrap(), 10..11).await.unwrap();
    let damaged = twin.metadata_location().unwrap();
    Storage::new().write(damaged, "{").await.unwrap();
    let before = warehouse.files().await;
    catalog.purge_table(&named("t")).await.unwrap_err();
    assert_eq!(warehouse.files().await, before);

    warehouse.table("u", &[]).await;
    Storage::new().delete(damaged).await.unwrap();
    let before = warehouse.files().await;
    let error = catalog.purge_table(&named("u")).await.unwrap_err();
    assert!(error.to_string().contains("db.twin"), "{error}");
    assert_eq!(warehouse.files().await, before);
}

#[tokio::test(start_paused = true)]
async fn a_purge_that_fails_can_be_finished() {
    for file in [".parquet", "-m0.avro", "snap-", "00001-"] {
        let warehouse = Warehouse::new().await;
        let (table, t) = (warehouse.table("t", &[]).await, named("t"));
        let (catalog, faults) = warehouse.faulty(&[]).await;
        let fail = Script::new(Fault::FailBefore).on(Call::Delete);
        faults.script(fail.key_contains(file).always());
        let error = catalog.purge_table(&t).await.unwrap_err();
        let metadata = table.metadata_location().unwrap();
        assert!(error.to_string().contains(metadata), "{error}");

        faults.clear_scripts();
        catalog.register_table(&t, metadata.into()).await.unwrap();
        catalog.purge_table(&t).await.unwrap();
        assert_eq!(warehouse.files().await, [].into(), "{file}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_purge_whose_drop_is_in_doubt_deletes_nothing_and_can_be_finished() {
    let warehouse = Warehouse::new().await;
    let (table, t) = (warehouse.table("t", &[]).await, named("t"));
    let (before, (catalog, faults)) = (warehouse.files().await, warehouse.faulty(&[]).await);
    faults.script(
        Script::new(Fault::FailAfter)
            .key_contains("_log/entries")
            .always(),
    );
    let error = catalog.purge_table(&t).await.unwrap_err();
    let metadata = table.metadata_location().unwrap();
    assert!(error.to_string().contains(metadata), "{error}");
    assert_eq!(warehouse.files().await, before);

    faults.clear_scripts();
    let status = catalog.settle(pending_commit(&error).unwrap()).await;
    assert!(matches!(status, Ok(CommitStatus::Committed(_))));
    catalog.register_table(&t, metadata.into()).await.unwrap();
    catalog.purge_table(&t).await.unwrap();
    assert_eq!(warehouse.files().await, [].into());
}

#[tokio::test(start_paused = true)]
async fn a_load_or_commit_that_a_purge_overtakes_finds_no_table() {
    // A commit reads the metadata in iceberg-rust's load, and again to update it.
    for nth_read in [1, 2] {
        let warehouse = Warehouse::new().await;
        let table = warehouse.table("t", &[]).await;
        let (slow, faults) = warehouse.faulty(&[]).await;
        let delay = Script::new(Fault::Delay).delay(Duration::from_secs(10));
        faults.script(delay.key_contains(".metadata.json").nth(nth_read));
        let purge = async {
            tokio::time::sleep(Duration::from_secs(5)).await;
            warehouse.catalog.purge_table(&named("t")).await.unwrap();
        };
        let (committed, ()) = tokio::join!(set_property(&slow, &table, "k", "v"), purge);
        assert_eq!(committed.unwrap_err().kind(), ErrorKind::TableNotFound);
    }
}

#[tokio::test(start_paused = true)]
async fn it_leaves_files_that_a_table_in_another_folder_shares() {
    // The second time, the other table takes the files while the purge is reading it.
    for wait in [0, 5] {
        let warehouse = Warehouse::new().await;
        let catalog = &warehouse.catalog;
        let (source, other) = (
            warehouse.table("t", &[]).await,
            warehouse.table("other", &[]).await,
        );
        let shared = write(&source, 10..20).await.unwrap();
        commit(catalog, &source, shared.clone()).await.unwrap();
        let (slow, faults) = warehouse.faulty(&[]).await;
        let delay = Script::new(Fault::Delay).delay(Duration::from_secs(10));
        faults.script(delay.key_contains("/other-"));
        let share = async {
            tokio::time::sleep(Duration::from_secs(wait)).await;
            commit(catalog, &other, shared.clone()).await.unwrap()
        };
        let purge = async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            slow.purge_table(&named("t")).await.unwrap();
        };
        assert_holds(&tokio::join!(share, purge).0, 0..20).await;
        let mut left = warehouse.files().await;
        left.retain(|file| file.starts_with(source.metadata().location()));
        assert_eq!(left, [shared[0].file_path().to_owned()].into());
    }
}

#[tokio::test(start_paused = true)]
async fn two_purges_at_once_both_finish() {
    let warehouse = Warehouse::new().await;
    warehouse.table("t", &[]).await;
    warehouse.table("other", &[]).await;
    let (slow, faults) = warehouse.faulty(&[]).await;
    let delay = Script::new(Fault::Delay).delay(Duration::from_secs(10));
    faults.script(delay.key_contains("/other-"));
    let rival = async {
        tokio::time::sleep(Duration::from_secs(5)).await;
        warehouse.catalog.purge_table(&named("other")).await
    };
    let t = named("t");
    tokio::try_join!(slow.purge_table(&t), rival).unwrap();
    assert_eq!(warehouse.files().await, [].into());
}

#[tokio::test]
async fn it_empties_the_default_folder_and_no_other() {
    let (warehouse, foreign) = (Warehouse::new().await, Warehouse::new().await);
    let (catalog, storage) = (&warehouse.catalog, Storage::new());
    let table = warehouse.table("t", &[]).await;
    let own = table.metadata().location().to_owned();
    let inside = TableCreation {
        location: Some(format!("{own}/inside")),
        ..creation("inside", &[])
    };
    let inside = foreign.catalog.create_table(&db(), inside).await.unwrap();
    let inside = append(&foreign.catalog, &inside, 0..5).await.unwrap();
    write(&table, 10..20).await.unwrap();
    for stray in ["metadata/lost-m0.avro", "_SUCCESS"] {
        storage.write(format!("{own}/{stray}"), "").await.unwrap();
    }
    let table = relocate(catalog, &table, format!("{}/chosen", warehouse.url)).await;
    let unproved = write(&table, 20..30).await.unwrap();

    catalog.purge_table(&named("t")).await.unwrap();
    assert_holds(&inside, 0..5).await;
    foreign.catalog.purge_table(&named("inside")).await.unwrap();
    let left = [unproved[0].file_path().to_owned()];
    assert_eq!(warehouse.files().await, left.into());
}
