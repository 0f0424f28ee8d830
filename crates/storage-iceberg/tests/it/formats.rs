//! The stored formats, against `tests/golden`. Those files were written by version 1 and never
//! change: a new version gets new ones beside them.

use std::path::{Path, PathBuf};

use iceberg::io::FileIO;
use iceberg::spec::TableMetadataBuilder;
use iceberg::{Catalog, NamespaceIdent, TableCreation};
use serde_json::Value;
use storage_iceberg::{BucketCatalog, Storage, classify, file_io};
use storage_io::ErrorKind;
use uuid::Uuid;

use crate::tables::*;
use crate::warehouse::{Warehouse, set_property};

const SAMPLE_METADATA: &str =
    "mem://golden/t/metadata/00000-00000000-0000-0000-0000-000000000000.metadata.json";

fn golden(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden/v1");
    folder.join(name)
}

/// A change of each sort, and a checkpoint of the whole state.
async fn write_samples() -> Warehouse {
    let creation = TableCreation {
        location: Some("mem://golden/t".into()),
        ..creation("t", &[("write.data.path", "mem://golden/data")])
    };
    let metadata = TableMetadataBuilder::from_table_creation(creation).unwrap();
    let metadata = metadata.assign_uuid(Uuid::from_u128(7)).build().unwrap();
    let json = serde_json::to_vec(&metadata.metadata).unwrap();
    Storage::new().write(SAMPLE_METADATA, json).await.unwrap();

    let warehouse = Warehouse::new().await;
    let catalog = &warehouse.catalog;
    let inner = NamespaceIdent::from_strs(["db", "a.b/é"]).unwrap();
    let register = async |name| {
        catalog
            .register_table(&named(name), SAMPLE_METADATA.into())
            .await
    };
    let table = register("t").await.unwrap();
    catalog
        .create_namespace(&inner, map(&[("k", "v")]))
        .await
        .unwrap();
    register("gone").await.unwrap();
    catalog
        .update_namespace(&db(), map(&[("owner", "etl")]))
        .await
        .unwrap();
    set_property(catalog, &table, "k", "v").await.unwrap();
    catalog
        .rename_table(&named("t"), &named("u"))
        .await
        .unwrap();
    catalog.drop_table(&named("gone")).await.unwrap();
    catalog.drop_namespace(&inner).await.unwrap();
    register("v").await.unwrap();
    catalog.trim_log(7).await.unwrap();
    warehouse
}

/// The lines that hold changes or a state, without what is random in them.
async fn contents(warehouse: &str) -> Vec<String> {
    let (storage, mut found) = (Storage::new(), Vec::new());
    for file in storage.list(warehouse).recursive().ordered().await.unwrap() {
        // The log's own documents have their golden files in its crate.
        if !["/checkpoints/", "/entries/"]
            .iter()
            .any(|folder| file.location.key().contains(folder))
        {
            continue;
        }
        let text = storage.read(&file.location).await.unwrap();
        for line in std::str::from_utf8(&text).unwrap().lines() {
            let value: Value = serde_json::from_str(line).unwrap();
            let changes = value.pointer("/commits/0/changes");
            let mut kept = changes.or(value.get("state")).unwrap_or(&value).to_string();
            if let Some(at) = kept.find("/00001-") {
                kept.replace_range(at + 7..at + 43, "UUID");
            }
            if kept.contains("\"change\"") || kept.contains("iceberg-catalog") {
                found.push(kept);
            }
        }
    }
    found
}

#[tokio::test]
async fn the_catalog_is_still_written_as_in_version_1() {
    let warehouse = write_samples().await;
    let expected = contents(golden("warehouse").to_str().unwrap()).await;
    assert!(expected.iter().any(|line| line.contains("rename-table")));
    assert_eq!(contents(&warehouse.url).await, expected);
}

#[tokio::test]
async fn a_catalog_of_version_1_is_still_read() {
    let catalog = BucketCatalog::open(&Storage::new(), golden("warehouse")).await;
    let catalog = catalog.unwrap();
    assert_eq!(catalog.list_namespaces(None).await.unwrap(), [db()]);
    assert_eq!(catalog.list_namespaces(Some(&db())).await.unwrap(), []);
    let namespace = catalog.get_namespace(&db()).await.unwrap();
    assert_eq!(namespace.properties(), &map(&[("owner", "etl")]));
    let tables = catalog.list_tables(&db()).await.unwrap();
    assert_eq!(tables, [named("u"), named("v")]);
    let not_kept = catalog.load_table(&named("u")).await.unwrap_err();
    let pointer = "mem://golden/t/metadata/00001-";
    assert!(not_kept.to_string().contains(pointer), "{not_kept}");
}

#[tokio::test]
async fn a_catalog_of_a_later_version_is_refused() {
    let (storage, warehouse) = (Storage::new(), Warehouse::new().await);
    for file in storage.list(&warehouse.url).recursive().await.unwrap() {
        let text = storage.read(&file.location).await.unwrap();
        let text = String::from_utf8_lossy(&text).replace("iceberg-catalog/1", "iceberg-catalog/2");
        storage.write(&file.location, text).await.unwrap();
    }
    let error = BucketCatalog::open(&storage, &warehouse.url).await;
    let error = error.unwrap_err();
    assert_eq!(classify(&error).unwrap().kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("iceberg-catalog/2"), "{error}");
}

#[tokio::test]
async fn a_file_io_is_still_serialized_as_in_version_1() {
    let expected = std::fs::read_to_string(golden("file-io.json")).unwrap();
    let storage = Storage::from_properties([("io.allowed-schemes", "mem")]).unwrap();
    let bytes = file_io(&storage).serialize_all().unwrap();
    assert_eq!(String::from_utf8(bytes).unwrap(), expected.trim_end());

    let received = FileIO::deserialize_all(expected.as_bytes()).unwrap();
    let refused = received.exists("/not/allowed").await.unwrap_err();
    assert_eq!(
        classify(&refused).unwrap().kind(),
        ErrorKind::PermissionDenied
    );

    let later = expected.replacen("\"format\":1", "\"format\":2", 1);
    let error = FileIO::deserialize_all(later.as_bytes()).unwrap_err();
    assert!(error.to_string().contains("has format 2"), "{error}");
}
