//! Expiry, orphans, and what the bucket catalog clears away by itself.

mod catalog;
mod expiry;
mod expiry_races;
mod orphans;

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use iceberg::Catalog;
use iceberg::expr::Predicate;
use iceberg::spec::DataFile;
use iceberg::table::Table;
use serde_json::Value;
use storage_iceberg::{
    BucketCatalog, Change, Expired, Expiry, Storage, TableFile, TableWriter, WritableCatalog,
    WriteError, WriteResult,
};

use crate::tables::{creation, db, named, write};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

async fn create(
    catalog: &dyn WritableCatalog,
    name: &str,
    properties: &[(&str, &str)],
) -> TableWriter {
    let creation = creation(name, properties);
    catalog.create_table(&db(), creation).await.unwrap();
    catalog.writer(&named(name)).await.unwrap()
}

/// Commits a change of `files`, and gives its snapshot's id.
async fn commit(
    writer: &TableWriter,
    files: Vec<DataFile>,
    change: fn(Vec<TableFile>) -> Change,
) -> i64 {
    let table = writer.load().await.unwrap();
    let files = files.into_iter().map(|file| TableFile::new(&table, file));
    let change = change(files.map(Result::unwrap).collect());
    let committed = writer.commit(&table, [change]).await.unwrap();
    committed.snapshot_id.unwrap()
}

async fn written(writer: &TableWriter, ids: Range<i64>) -> Vec<DataFile> {
    write(&writer.load().await.unwrap(), ids).await.unwrap()
}

async fn add(writer: &TableWriter, ids: Range<i64>) -> i64 {
    commit(writer, written(writer, ids).await, Change::append).await
}

/// Leaves only `ids` in the branch.
async fn replace(writer: &TableWriter, ids: Range<i64>) -> i64 {
    let all = |files| Change::overwrite(Predicate::AlwaysTrue, files);
    commit(writer, written(writer, ids).await, all).await
}

fn all_but_heads() -> Expiry {
    Expiry::default().older_than(Duration::ZERO)
}

async fn expire(writer: &TableWriter, expiry: Expiry) -> Expired {
    let expired = writer.expire_snapshots(expiry).await.unwrap();
    assert!(expired.clean_up_error.is_none(), "{expired:?}");
    expired
}

async fn snapshots(writer: &TableWriter) -> BTreeSet<i64> {
    let table = writer.load().await.unwrap();
    let ids = table.metadata().snapshots().map(|it| it.snapshot_id());
    ids.collect()
}

/// Changes the stored metadata of `t`, as another engine could.
async fn edit(catalog: &BucketCatalog, change: impl FnOnce(&mut Value)) {
    let (table, storage) = (
        catalog.load_table(&named("t")).await.unwrap(),
        Storage::new(),
    );
    let path = table.metadata_location().unwrap();
    let mut metadata = serde_json::from_slice(&storage.read(path).await.unwrap()).unwrap();
    change(&mut metadata);
    storage.write(path, metadata.to_string()).await.unwrap();
    // The catalog keeps the file until a load reads it again.
    catalog.load_table(&named("t")).await.unwrap();
}

/// The files that the table's snapshots and its log name as alive.
async fn in_use(table: &Table) -> BTreeSet<String> {
    let log = table.metadata().metadata_log().iter();
    let mut files: BTreeSet<_> = log.map(|entry| entry.metadata_file.clone()).collect();
    files.insert(table.metadata_location().unwrap().to_owned());
    for snapshot in table.metadata().snapshots() {
        files.insert(snapshot.manifest_list().to_owned());
        let list = table.manifest_list_reader(snapshot).load().await.unwrap();
        for file in list.entries() {
            files.insert(file.manifest_path.clone());
            let manifest = table.manifest_reader().read(file).await.unwrap();
            let alive = manifest.entries().iter().filter(|entry| entry.is_alive());
            files.extend(alive.map(|entry| entry.file_path().to_owned()));
        }
    }
    files
}

async fn exists(path: &str) -> bool {
    Storage::new().exists(path).await.unwrap()
}

async fn put(path: String) -> String {
    Storage::new().write(&path, "stray").await.unwrap();
    path
}

#[track_caller]
fn failure<T: std::fmt::Debug>(outcome: WriteResult<T>) -> iceberg::Error {
    match outcome {
        Err(WriteError::Failed(error)) => error,
        other => panic!("{other:?}"),
    }
}
