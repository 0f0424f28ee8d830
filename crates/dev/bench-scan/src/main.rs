//! The DataFusion side of the benchmark's `scan-*` rows, which start this program.
//!
//! ```text
//! storage-bench-scan write FOLDER FILES ROWS
//! storage-bench-scan storage|object_store SCANS ROWS_IN_ALL [PROPERTY=VALUE]...
//! ```
//!
//! The second form scans `s3://bench/t/` in one session, and prints a sample of its last scan.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::TryStreamExt;
use object_store::ObjectStore;
use object_store::aws::AmazonS3Builder;
use storage_bundle::{Properties, Storage};
use storage_object_store::v0_13::Adapter;

const BUCKET: &str = "s3://bench";
const COLUMNS: i64 = 4;
/// DataFusion's default on two cores. Fixed, since it decides how many files are read at once.
const PARTITIONS: usize = 2;

#[tokio::main]
async fn main() -> Result<()> {
    let words = Vec::from_iter(std::env::args().skip(1));
    match &Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["write", folder, files, rows] => write(Path::new(folder), files.parse()?, rows.parse()?),
        [library, scans, rows, settings @ ..] => {
            let properties = settings.iter().filter_map(|pair| pair.split_once('='));
            let store = open(library, properties.collect())?;
            measure(store, scans.parse()?, rows.parse()?).await
        }
        _ => bail!("run `cargo xtask bench --rows 'scan-*'`"),
    }
}

/// Plain and uncompressed, so that a scan waits for its store and not for a processor.
fn write(folder: &Path, files: i64, rows: i64) -> Result<()> {
    fs::create_dir_all(folder)?;
    let plain = WriterProperties::builder().set_dictionary_enabled(false);
    let plain = plain.build();
    for file in 0..files {
        let batch = RecordBatch::try_from_iter((0..COLUMNS).map(|column| {
            let values = (file * rows..(file + 1) * rows).map(|row| row + column);
            let values: ArrayRef = Arc::new(Int64Array::from_iter_values(values));
            (format!("c{column}"), values)
        }))?;
        let sink = File::create(folder.join(format!("{file}.parquet")))?;
        let mut writer = ArrowWriter::try_new(sink, batch.schema(), Some(plain.clone()))?;
        writer.write(&batch)?;
        writer.close()?;
    }
    Ok(())
}

fn open(library: &str, properties: Properties) -> Result<Arc<dyn ObjectStore>> {
    if library == "storage" {
        let storage = Storage::from_properties(properties)?;
        return Ok(Arc::new(Adapter::new(storage, BUCKET)?));
    }
    let get = |name| properties.get(name).with_context(|| format!("no {name}"));
    let store = AmazonS3Builder::new()
        .with_url(BUCKET)
        .with_allow_http(true)
        .with_endpoint(get("s3.endpoint")?)
        .with_region(get("s3.region")?)
        .with_access_key_id(get("s3.access-key-id")?)
        .with_secret_access_key(get("s3.secret-access-key")?);
    Ok(Arc::new(store.build()?))
}

async fn measure(store: Arc<dyn ObjectStore>, scans: u32, rows: i64) -> Result<()> {
    let config = SessionConfig::new().with_target_partitions(PARTITIONS);
    let session = SessionContext::new_with_config(config);
    session.register_object_store(&BUCKET.parse()?, store);
    for _ in 1..scans {
        scan(&session, rows).await?;
    }
    let (cpu_before, started) = (cpu_seconds(), Instant::now());
    scan(&session, rows).await?;
    let sample = serde_json::json!({
        "seconds": started.elapsed().as_secs_f64(),
        "cpu_seconds": cpu_seconds() - cpu_before,
        "peak_bytes": own_figure("status", "VmHWM:", 0) << 10,
    });
    println!("{sample}");
    Ok(())
}

/// From the listing to the sum of all values, which is checked.
async fn scan(session: &SessionContext, rows: i64) -> Result<()> {
    let table = session.read_parquet(format!("{BUCKET}/t/"), Default::default());
    let mut batches = table.await?.execute_stream().await?;
    let mut sum = 0;
    while let Some(batch) = batches.try_next().await? {
        for column in batch.columns() {
            sum += column
                .as_primitive::<Int64Type>()
                .values()
                .iter()
                .sum::<i64>();
        }
    }
    let expected = (0..COLUMNS).map(|column| rows * (rows - 1) / 2 + rows * column);
    ensure!(sum == expected.sum::<i64>(), "the sum is wrong");
    Ok(())
}

fn cpu_seconds() -> f64 {
    (own_figure("stat", ")", 11) + own_figure("stat", ")", 12)) as f64 / 100.0
}

/// The word at `position` after `mark` in a file of `/proc/self`, or 0 where there is none.
fn own_figure(file: &str, mark: &str, position: usize) -> u64 {
    let text = fs::read_to_string(format!("/proc/self/{file}")).unwrap_or_default();
    let (_, rest) = text.rsplit_once(mark).unwrap_or_default();
    let word = rest.split_whitespace().nth(position);
    word.and_then(|word| word.parse().ok()).unwrap_or(0)
}
