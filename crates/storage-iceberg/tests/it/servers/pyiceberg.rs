//! A table that pyiceberg wrote, and the means to have it read ours.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, StringArray};
use iceberg::Catalog;
use iceberg::spec::{Literal, PartitionKey, Struct};
use iceberg::table::Table;
use serde::Deserialize;
use serde_json::{Value, json};
use storage_iceberg::{BucketCatalog, Storage};
use storage_test_servers::external::{minio, python};

use crate::tables::*;

type Properties = [(String, String)];
type Row = (i64, Option<String>);

#[derive(Debug, Deserialize)]
pub(crate) struct Seen {
    /// In the order of their ids.
    pub(crate) rows: Value,
    pub(crate) snapshots: usize,
    partitions: usize,
}

fn peer(properties: &Properties, arguments: &[&str]) -> Value {
    let properties = BTreeMap::from_iter(properties.iter().cloned());
    let output = python()
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/it/servers/peer.py"
        ))
        .arg(json!(properties).to_string())
        .args(arguments)
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "pyiceberg failed:\n{errors}");
    serde_json::from_slice(&output.stdout).unwrap()
}

pub(crate) fn read(properties: &Properties, metadata_location: &str) -> Seen {
    serde_json::from_value(peer(properties, &["read", metadata_location])).unwrap()
}

fn awkward_rows(first_id: i64) -> Vec<Row> {
    let parts = [
        "plain",
        "a b",
        "a+b",
        "a/b",
        "a//b",
        "a%2Fb",
        "100%",
        "a=b&c",
        "#?",
        "..",
        ".",
        " ",
        "",
        "é日本😀",
        "'\"\\",
        "a:b*",
        "line\nfeed",
        "null",
    ];
    let parts = parts.map(|part| Some(part.to_owned()));
    (first_id..).zip(parts.into_iter().chain([None])).collect()
}

async fn rows(table: &Table) -> Vec<Row> {
    let mut rows = Vec::new();
    for batch in scan(table).await.unwrap() {
        let ids = batch.column(0).as_primitive::<Int64Type>().values().iter();
        let parts = batch.column(1).as_string::<i32>().iter();
        rows.extend(ids.copied().zip(parts.map(|part| part.map(str::to_owned))));
    }
    rows.sort();
    rows
}

async fn read_and_append(properties: &Properties, warehouse: &str) {
    let (theirs, ours) = (awkward_rows(0), awkward_rows(100));
    let written = peer(
        properties,
        &["write", warehouse, &json!(theirs).to_string()],
    );

    let storage = Storage::from_properties(properties.iter().cloned()).unwrap();
    let catalog = BucketCatalog::open(&storage, warehouse).await.unwrap();
    catalog.create_namespace(&db(), map(&[])).await.unwrap();
    let (name, metadata) = (named("awkward"), written.as_str().unwrap().to_owned());
    let table = catalog.register_table(&name, metadata).await.unwrap();
    assert_eq!(rows(&table).await, theirs);

    let mut files = Vec::new();
    for (id, part) in &ours {
        let spec = table.metadata().default_partition_spec().as_ref().clone();
        let value = Struct::from_iter([part.as_ref().map(Literal::string)]);
        let key = PartitionKey::new(spec, table.current_schema_ref(), value);
        let columns: Vec<ArrayRef> = vec![
            Arc::new(Int64Array::from(vec![*id])),
            Arc::new(StringArray::from(vec![part.clone()])),
        ];
        files.extend(write_columns(&table, columns, Some(key)).await.unwrap());
    }
    let table = commit(&catalog, &table, files).await.unwrap();
    let all = [&theirs[..], &ours].concat();
    assert_eq!(rows(&table).await, all);
    let seen = read(properties, table.metadata_location().unwrap());
    assert_eq!(seen.rows, json!(all));
    assert_eq!((seen.snapshots, seen.partitions), (2, theirs.len()));

    catalog.purge_table(&name).await.unwrap();
    let left = storage.list(table.metadata().location()).recursive().await;
    assert_eq!(left.unwrap().len(), 0);
}

#[tokio::test]
async fn its_table_with_awkward_partitions_on_disk() {
    let disk = tempfile::tempdir().unwrap();
    read_and_append(&[], &format!("file://{}", disk.path().display())).await;
}

#[tokio::test]
async fn its_table_with_awkward_partitions_on_s3() {
    let bucket = minio().bucket().await;
    read_and_append(&bucket.properties, &format!("{}lake", bucket.url)).await;
}
