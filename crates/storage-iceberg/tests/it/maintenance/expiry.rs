//! What an expiry removes and deletes, and what it must leave.

use iceberg::ErrorKind;
use iceberg::spec::{DataContentType, DataFileBuilder, DataFileFormat, FormatVersion};
use serde_json::json;
use storage_testkit::{Call, Fault, Script};

use super::*;
use crate::rest_server;
use crate::tables::assert_holds;
use crate::warehouse::{Warehouse, set_property};

#[tokio::test]
async fn it_leaves_exactly_the_files_in_use() {
    let warehouse = Warehouse::new().await;
    let short_log = [("write.metadata.previous-versions-max", "2")];
    let writer = create(&warehouse.catalog, "t", &short_log).await;
    add(&writer, 0..5).await;
    add(&writer, 5..10).await;
    replace(&writer, 10..15).await;
    add(&writer, 15..20).await;
    let untouched = expire(&writer, Expiry::default()).await;
    assert_eq!((untouched.snapshots, untouched.metadata_files), (0, 2));

    let before = warehouse.files().await;
    let it = expire(&writer, all_but_heads()).await;
    let table = writer.load().await.unwrap();
    assert_eq!(warehouse.files().await, in_use(&table).await);
    assert_holds(&table, 10..20).await;
    let counts = [
        it.snapshots,
        it.data_files,
        it.manifest_lists,
        it.metadata_files,
    ];
    assert_eq!(counts, [3, 2, 3, 1]);
    let deleted = before.difference(&in_use(&table).await).count();
    assert_eq!(deleted, 2 + 3 + 1 + it.manifests);

    let again = expire(&writer, all_but_heads()).await;
    assert_eq!((again.snapshots, again.metadata_files), (0, 0));
    let now = writer.load().await.unwrap();
    assert_eq!(now.metadata_location(), table.metadata_location());
}

#[tokio::test]
async fn a_file_that_the_head_records_as_removed_is_deleted() {
    let warehouse = Warehouse::new().await;
    let server = rest_server::start(&warehouse.url, |_| json!({}));
    let rest = rest_server::connect(&server, &[]).await;
    for catalog in [&warehouse.catalog as &dyn WritableCatalog, &rest] {
        let writer = create(catalog, "t", &[]).await;
        let old = written(&writer, 0..5).await;
        commit(&writer, old.clone(), Change::append).await;
        replace(&writer, 5..10).await;
        assert_eq!(expire(&writer, all_but_heads()).await.data_files, 1);
        assert!(!exists(old[0].file_path()).await);
        assert_holds(&writer.load().await.unwrap(), 5..10).await;
    }
}

#[tokio::test]
async fn a_refs_own_retention_wins_over_the_options_and_those_over_the_tables() {
    let warehouse = Warehouse::new().await;
    let keeps_four = [("history.expire.min-snapshots-to-keep", "4")];
    let (catalog, mut main) = (&warehouse.catalog, Vec::new());
    let writer = create(catalog, "t", &keeps_four).await;
    for id in 0..6 {
        main.push(replace(&writer, id..id + 1).await);
    }
    let (audit, mut own) = (writer.branch("audit"), Vec::new());
    for id in 6..10 {
        own.push(replace(&audit, id..id + 1).await);
    }
    edit(catalog, |table| {
        table["refs"]["audit"]["min-snapshots-to-keep"] = json!(3);
        table["refs"]["kept"] = json!({"type": "tag", "snapshot-id": main[0]});
        table["refs"]["old"] = json!({"type": "tag", "snapshot-id": main[1], "max-ref-age-ms": 1});
        table["refs"]["main"]["max-ref-age-ms"] = json!(1);
    })
    .await;
    let writer = catalog.writer(&named("t")).await.unwrap();

    assert_eq!(expire(&writer, all_but_heads()).await.refs, ["old"]);
    let kept = |main: &[i64]| [main, &own[1..]].concat().into_iter().collect();
    let expected: BTreeSet<_> = kept(&[&main[..1], &main[2..]].concat());
    assert_eq!(snapshots(&writer).await, expected);
    expire(&writer, all_but_heads().retain_last(1)).await;
    assert_eq!(snapshots(&writer).await, kept(&[main[0], main[5]]));
    let table = writer.load().await.unwrap();
    assert_eq!(warehouse.files().await, in_use(&table).await);
}

#[tokio::test]
async fn snapshots_go_by_age_on_a_branch_and_on_none() {
    let warehouse = Warehouse::new().await;
    let (catalog, mut ids) = (&warehouse.catalog, Vec::new());
    let writer = create(catalog, "t", &[]).await;
    for id in 0..3 {
        ids.push(add(&writer, id..id + 1).await);
    }
    ids.push(add(&writer.branch("a"), 3..4).await);
    ids.push(add(&writer.branch("b"), 4..5).await);
    edit(catalog, |table| {
        table["refs"] = json!({"main": table["refs"]["main"]});
        for snapshot in table["snapshots"].as_array_mut().unwrap() {
            let index = ids.iter().position(|id| snapshot["snapshot-id"] == *id);
            let age = [6, 4, 2, 6, 4][index.unwrap()] * DAY;
            let time = snapshot["timestamp-ms"].as_u64().unwrap();
            snapshot["timestamp-ms"] = json!(time - age.as_millis() as u64);
        }
    })
    .await;
    let writer = catalog.writer(&named("t")).await.unwrap();
    assert_eq!(expire(&writer, Expiry::default()).await.data_files, 1);
    assert_eq!(snapshots(&writer).await, [ids[1], ids[2], ids[4]].into());
    expire(&writer, Expiry::default().older_than(DAY)).await;
    assert_eq!(snapshots(&writer).await, [ids[2]].into());
    assert_holds(&writer.load().await.unwrap(), 0..3).await;
}

#[tokio::test]
async fn statistics_go_with_their_snapshot_and_a_puffin_file_with_its_last_vector() {
    let warehouse = Warehouse::new().await;
    let (catalog, mut creation) = (&warehouse.catalog, creation("t", &[]));
    creation.format_version = FormatVersion::V3;
    let table = catalog.create_table(&db(), creation).await.unwrap();
    let (writer, folder) = (
        catalog.writer(&named("t")).await.unwrap(),
        table.metadata().location(),
    );
    let data = [written(&writer, 0..5).await, written(&writer, 5..9).await].concat();
    let first = commit(&writer, data.clone(), Change::append).await;
    let puffin = put(format!("{folder}/data/vectors.puffin")).await;
    let vector = |(offset, of): (i64, &DataFile)| {
        let mut file = DataFileBuilder::default();
        file.content(DataContentType::PositionDeletes)
            .file_path(puffin.clone())
            .file_format(DataFileFormat::Puffin)
            .referenced_data_file(Some(of.file_path().to_owned()))
            .content_offset(Some(4 + 40 * offset))
            .content_size_in_bytes(Some(40))
            .record_count(1)
            .file_size_in_bytes(100);
        file.build().unwrap()
    };
    commit(
        &writer,
        (0..).zip(&data).map(vector).collect(),
        Change::row_delta,
    )
    .await;
    commit(&writer, data[..1].into(), Change::delete_files).await;
    let statistics = put(format!("{folder}/metadata/first.stats")).await;
    edit(catalog, |table| {
        table["statistics"] = json!([{"snapshot-id": first, "statistics-path": statistics,
            "file-size-in-bytes": 5, "file-footer-size-in-bytes": 1, "blob-metadata": []}]);
    })
    .await;
    let writer = catalog.writer(&named("t")).await.unwrap();

    let it = expire(&writer, all_but_heads()).await;
    assert_eq!(
        [it.data_files, it.delete_files, it.statistics_files],
        [1, 0, 1]
    );
    assert!(exists(&puffin).await && !exists(&statistics).await);
    let table = writer.load().await.unwrap();
    assert_eq!(table.metadata().statistics_iter().len(), 0);
    commit(&writer, data[1..].into(), Change::delete_files).await;
    assert_eq!(expire(&writer, all_but_heads()).await.delete_files, 1);
    assert!(!exists(&puffin).await);
}

#[tokio::test]
async fn files_from_elsewhere_and_files_that_another_table_uses_stay() {
    let (warehouse, foreign) = (Warehouse::new().await, Warehouse::new().await);
    let writer = create(&warehouse.catalog, "t", &[]).await;
    let other = create(&warehouse.catalog, "other", &[]).await;
    let imported = written(&create(&foreign.catalog, "t", &[]).await, 0..5).await;
    let shared = written(&writer, 5..9).await;
    commit(&other, shared.clone(), Change::append).await;
    commit(&writer, [imported.clone(), shared].concat(), Change::append).await;
    replace(&writer, 9..10).await;

    assert_eq!(expire(&writer, all_but_heads()).await.data_files, 0);
    assert!(exists(imported[0].file_path()).await);
    assert_holds(&other.load().await.unwrap(), 5..9).await;
}

#[tokio::test]
async fn it_is_refused_without_garbage_collection_or_a_snapshot_to_keep() {
    let warehouse = Warehouse::new().await;
    let writer = create(&warehouse.catalog, "t", &[("gc.enabled", " False")]).await;
    add(&writer, 0..1).await;
    add(&writer, 1..2).await;
    let refusal = failure(writer.expire_snapshots(all_but_heads()).await);
    assert_eq!(refusal.kind(), ErrorKind::PreconditionFailed);
    assert_eq!(snapshots(&writer).await.len(), 2);

    let writer = create(&warehouse.catalog, "u", &[]).await;
    let none = Expiry::default().retain_last(0);
    let refusal = failure(writer.expire_snapshots(none).await);
    assert_eq!(refusal.kind(), ErrorKind::DataInvalid);
}

#[tokio::test]
async fn a_tag_of_format_1_is_never_lost() {
    let warehouse = Warehouse::new().await;
    let gzip = [("write.metadata.compression-codec", "gzip")];
    for (name, properties) in [("zipped", &gzip[..]), ("t", &[])] {
        let (catalog, mut creation) = (&warehouse.catalog, creation(name, properties));
        creation.format_version = FormatVersion::V1;
        catalog.create_table(&db(), creation).await.unwrap();
        let writer = catalog.writer(&named(name)).await.unwrap();
        add(&writer, 0..1).await;
        replace(&writer, 1..2).await;
        assert_eq!(expire(&writer, all_but_heads()).await.data_files, 1);
    }
    let catalog = &warehouse.catalog;
    let writer = catalog.writer(&named("t")).await.unwrap();
    let tagged = add(&writer, 2..3).await;
    replace(&writer, 3..4).await;
    let tag = json!({"v1": {"type": "tag", "snapshot-id": tagged}});
    edit(catalog, |table| table["refs"] = tag).await;

    let (before, table) = (warehouse.files().await, writer.load().await.unwrap());
    for refusal in [
        failure(writer.expire_snapshots(all_but_heads()).await),
        failure(writer.key("k").commit(&table, []).await),
        set_property(catalog, &table, "k", "v").await.unwrap_err(),
    ] {
        assert_eq!(refusal.kind(), ErrorKind::FeatureUnsupported);
        assert!(refusal.to_string().contains("`v1`"), "{refusal}");
    }
    assert_eq!(warehouse.files().await, before);
}

#[tokio::test(start_paused = true)]
async fn a_clean_up_that_fails_is_reported_beside_the_commit() {
    for (call, file) in [(Call::Delete, ".parquet"), (Call::Read, "-m0.avro")] {
        let warehouse = Warehouse::new().await;
        let writer = create(&warehouse.catalog, "t", &[]).await;
        add(&writer, 0..5).await;
        replace(&writer, 5..10).await;
        let (before, (catalog, faults)) = (warehouse.files().await, warehouse.faulty(&[]).await);
        let fail = Script::new(Fault::FailBefore).on(call).key_contains(file);
        faults.script(fail.always());
        let writer = catalog.writer(&named("t")).await.unwrap();
        let expired = writer.expire_snapshots(all_but_heads()).await.unwrap();
        assert_eq!((expired.snapshots, expired.data_files), (1, 0));
        assert!(expired.clean_up_error.is_some());
        assert!(warehouse.files().await.is_superset(&before));
    }
}
