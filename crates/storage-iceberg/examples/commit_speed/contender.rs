//! One measured process of ours or of iceberg-rust's. `contender.py` is pyiceberg's.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use futures::future::try_join_all;
use iceberg::TableIdent;
use iceberg::spec::{DataContentType, DataFile, DataFileBuilder, DataFileFormat};
use iceberg::transaction::{ApplyTransactionAction, Transaction};
use serde::{Deserialize, Serialize};
use storage_iceberg::{BucketCatalog, Change, Storage, TableFile, WritableCatalog};

#[derive(Serialize, Deserialize)]
pub(crate) struct Work {
    pub(crate) who: String,
    pub(crate) warehouse: String,
    pub(crate) properties: HashMap<String, String>,
    pub(crate) table: String,
    /// For pyiceberg, which registers the table in a catalog of its own.
    pub(crate) metadata: String,
    pub(crate) database: PathBuf,
    pub(crate) writers: usize,
    pub(crate) appends: usize,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Sample {
    pub(crate) seconds: f64,
    pub(crate) slowest: f64,
    pub(crate) peak_mib: u64,
}

/// A file that is only a name, so that an append is a commit and nothing else.
pub(crate) fn placeholder() -> DataFile {
    let mut file = DataFileBuilder::default();
    file.content(DataContentType::Data)
        .file_path(format!("s3://lake/data/{}.parquet", uuid::Uuid::new_v4()))
        .file_format(DataFileFormat::Parquet)
        .record_count(1)
        .file_size_in_bytes(1);
    file.build().expect("each field without a default is set")
}

pub(crate) fn batch(first: i64, rows: i64) -> RecordBatch {
    let ids = first..first + rows;
    let text = StringArray::from_iter_values(ids.clone().map(|id| format!("row {id}")));
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(ids));
    RecordBatch::try_from_iter([("id", ids), ("text", Arc::new(text))]).expect("equal lengths")
}

pub(crate) async fn run(work: Work) -> Result<()> {
    let storage = Storage::from_properties(&work.properties)?;
    let catalog = BucketCatalog::open(&storage, &work.warehouse).await?;
    let writer = catalog
        .writer(&TableIdent::from_strs(["db", &work.table])?)
        .await?;
    let table = writer.load().await?;
    println!("ready");
    std::io::stdin().read_line(&mut String::new())?;

    let append = async || {
        if work.who == "ours" {
            let file = TableFile::new(&table, placeholder())?;
            writer.commit(&table, [Change::append([file])]).await?;
        } else {
            let transaction = Transaction::new(&table);
            let action = transaction.fast_append().with_check_duplicate(false);
            let transaction = action.add_data_files([placeholder()]).apply(transaction)?;
            transaction.commit(&catalog).await?;
        }
        anyhow::Ok(())
    };
    let slowest_of_one = async |_| {
        let mut slowest = 0.0;
        for _ in 0..work.appends {
            let started = Instant::now();
            append().await?;
            slowest = started.elapsed().as_secs_f64().max(slowest);
        }
        anyhow::Ok(slowest)
    };
    let slowest = try_join_all((0..work.writers).map(slowest_of_one)).await?;
    if work.writers == 0 {
        ensure!(writer.compact().await?.removed_files == 1000);
    }
    let sample = Sample {
        slowest: slowest.into_iter().fold(0.0, f64::max),
        peak_mib: peak_mib().context("this needs Linux's /proc")?,
        ..Sample::default()
    };
    println!("{}", serde_json::to_string(&sample)?);
    Ok(())
}

fn peak_mib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib: u64 = status
        .split_once("VmHWM:")?
        .1
        .split_whitespace()
        .next()?
        .parse()
        .ok()?;
    Some(kib >> 10)
}
