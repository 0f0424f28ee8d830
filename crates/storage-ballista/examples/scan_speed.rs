//! Times DataFusion scans through a handle and through plain `object_store`, on the benchmark's
//! cloud shape. Its one argument is the benchmark's program, which serves the files:
//!
//! ```sh
//! cargo build --release --manifest-path crates/dev/bench/Cargo.toml
//! cargo run -p storage-ballista --example scan_speed -- crates/dev/bench/target/release/storage-bench
//! ```

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::{EnabledStatistics, WriterProperties};
use datafusion::prelude::SessionContext;
use object_store_0_13::aws::AmazonS3Builder;
use storage_ballista::Storage;

const RUNS: usize = 5;
const COLUMNS: i64 = 4;
const BUCKET: &str = "s3://bench";

struct Table {
    name: &'static str,
    files: i64,
    rows_per_file: i64,
}

const TABLES: [Table; 2] = [
    Table {
        name: "large",
        files: 2,
        rows_per_file: 1 << 20,
    },
    Table {
        name: "small",
        files: 100,
        rows_per_file: 1 << 11,
    },
];

#[tokio::main]
async fn main() -> Result<()> {
    let bench = std::env::args().nth(1);
    let bench = bench.context("usage: scan_speed PATH_OF_STORAGE_BENCH")?;
    let folder = tempfile::tempdir()?;
    for table in &TABLES {
        table.write(&folder.path().join(table.name))?;
    }
    // The server stops when its input closes, so also when this program fails.
    let mut server = Command::new(bench)
        .arg("serve-folder")
        .arg(folder.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut printed = BufReader::new(server.stdout.take().context("no pipe")?).lines();
    let endpoint = printed.next().context("the server did not start")??;

    println!("table, columns, partitions: median seconds (least to most) of {RUNS} runs");
    for (table, columns, partitions) in [
        (&TABLES[0], &[0, 1, 2, 3][..], 2),
        (&TABLES[0], &[0, 2], 2),
        (&TABLES[0], &[0, 1, 2, 3], 16),
        (&TABLES[1], &[0, 1, 2, 3], 2),
        (&TABLES[1], &[0, 1, 2, 3], 16),
    ] {
        let mut seconds = [Vec::new(), Vec::new()];
        for run in 0..RUNS {
            for turn in [run % 2, 1 - run % 2] {
                let context = [through_storage, through_object_store][turn](&endpoint)?;
                seconds[turn].push(table.time_scan(&context, columns, partitions).await?);
            }
        }
        let [ours, theirs] = seconds.map(summary);
        let (name, columns) = (table.name, columns.len());
        println!("{name}, {columns}, {partitions}: storage {ours}, object_store {theirs}");
    }
    drop(server.stdin.take());
    server.wait()?;
    Ok(())
}

fn through_storage(endpoint: &str) -> Result<SessionContext> {
    Ok(storage_ballista::context(Storage::from_properties([
        ("s3.endpoint", endpoint),
        ("s3.region", "us-east-1"),
        ("s3.access-key-id", "bench"),
        ("s3.secret-access-key", "bench"),
    ])?))
}

fn through_object_store(endpoint: &str) -> Result<SessionContext> {
    let store = AmazonS3Builder::new()
        .with_url(BUCKET)
        .with_endpoint(endpoint)
        .with_allow_http(true)
        .with_region("us-east-1")
        .with_access_key_id("bench")
        .with_secret_access_key("bench");
    let context = SessionContext::new();
    context.register_object_store(&BUCKET.parse()?, Arc::new(store.build()?));
    Ok(context)
}

fn summary(mut seconds: Vec<f64>) -> String {
    seconds.sort_by(f64::total_cmp);
    let (least, median, most) = (seconds[0], seconds[RUNS / 2], seconds[RUNS - 1]);
    format!("{median:.3} ({least:.3} to {most:.3})")
}

impl Table {
    /// Plain and uncompressed, so that a scan waits for the network and not for a processor.
    fn write(&self, folder: &Path) -> Result<()> {
        fs::create_dir(folder)?;
        let plain = WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None)
            .build();
        for file in 0..self.files {
            let rows = file * self.rows_per_file..(file + 1) * self.rows_per_file;
            let batch = RecordBatch::try_from_iter((0..COLUMNS).map(|column| {
                let values = Int64Array::from_iter_values(rows.clone().map(|row| row + column));
                (format!("c{column}"), Arc::new(values) as ArrayRef)
            }))?;
            let sink = File::create(folder.join(format!("{file}.parquet")))?;
            let mut writer = ArrowWriter::try_new(sink, batch.schema(), Some(plain.clone()))?;
            writer.write(&batch)?;
            writer.close()?;
        }
        Ok(())
    }

    /// From the listing to the sum of each column, which is checked.
    async fn time_scan(
        &self,
        context: &SessionContext,
        columns: &[i64],
        partitions: usize,
    ) -> Result<f64> {
        let setting = format!("SET datafusion.execution.target_partitions = {partitions}");
        context.sql(&setting).await?;
        let sums: Vec<_> = columns.iter().map(|n| format!("sum(c{n})")).collect();
        let query = format!("SELECT {} FROM t", sums.join(", "));
        let location = format!("{BUCKET}/{}/", self.name);

        let started = Instant::now();
        context
            .register_parquet("t", location, Default::default())
            .await?;
        let result = context.sql(&query).await?.collect().await?;
        let seconds = started.elapsed().as_secs_f64();

        let rows = self.files * self.rows_per_file;
        for (sum, column) in result[0].columns().iter().zip(columns) {
            let expected = rows * (rows - 1) / 2 + rows * column;
            ensure!(
                sum.as_primitive::<Int64Type>().value(0) == expected,
                "a wrong sum"
            );
        }
        Ok(seconds)
    }
}
