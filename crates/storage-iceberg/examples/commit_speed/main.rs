//! Measures commits to one table beside iceberg-rust's and pyiceberg's, on MinIO behind a link
//! with a cloud's delay. RFC 7 has the method, and how to start it.

mod contender;

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use contender::{Sample, Work, batch, placeholder};
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{NestedField, PrimitiveType, Schema};
use iceberg::{Catalog, NamespaceIdent, TableCreation};
use storage_iceberg::{BucketCatalog, Change, Storage, TableFile, TableWriter, WritableCatalog};
use storage_test_servers::cloud_relay;
use storage_test_servers::external::{minio, python};

const CONTENDERS: [&str; 3] = ["ours", "iceberg-rust", "pyiceberg"];

struct Bench {
    /// Without the delay, for setting tables up.
    catalog: BucketCatalog,
    warehouse: String,
    /// With the delay.
    properties: HashMap<String, String>,
    scratch: tempfile::TempDir,
}

#[tokio::main]
async fn main() -> Result<()> {
    let rows: Vec<_> = std::env::args().skip(1).collect();
    if let [role, work] = &rows[..]
        && role == "contend"
    {
        return contender::run(serde_json::from_str(work)?).await;
    }
    let wants = |row: &str| rows.is_empty() || rows.iter().any(|wanted| wanted == row);
    let only = std::env::var("CONTENDER").ok();
    let contends = |who: &str| only.as_ref().is_none_or(|only| only == who);
    let bench = Bench::start().await?;
    // Our counts are higher, so that each run takes some seconds.
    for (row, processes, writers, ours, peers) in [
        ("writers", 1, 64, 30, 1),
        ("processes", 8, 1, 40, 8),
        ("alone", 1, 1, 100, 30),
    ] {
        for who in CONTENDERS
            .into_iter()
            .filter(|who| wants(row) && contends(who))
        {
            let appends = if who == "ours" { ours } else { peers };
            let table = bench.create(who, processes * writers).await?;
            let sample = bench
                .measure(&table, who, processes, writers, appends)
                .await?;
            let rate = (processes * writers * appends) as f64 / sample.seconds;
            println!(
                "{row}, {who}: {rate:.1} commits/s, slowest {:.2} s",
                sample.slowest
            );
        }
    }
    for files in [10_000, 100_000].into_iter().filter(|_| wants("large")) {
        let table = bench.create("ours", 1).await?;
        for _ in 0..files / 500 {
            let read = table.load().await?;
            let files = (0..500).map(|_| TableFile::new(&read, placeholder()));
            table
                .commit(
                    &read,
                    [Change::append(files.collect::<Result<Vec<_>, _>>()?)],
                )
                .await?;
        }
        let Sample {
            seconds,
            slowest,
            peak_mib,
        } = bench.measure(&table, "ours", 1, 1, 200).await?;
        println!(
            "200 appends to {files} files: {seconds:.2} s, slowest {slowest:.2} s, {peak_mib} MiB"
        );
    }
    for (who, rows) in [("ours", 1000), ("pyiceberg", 1000), ("ours", 10_000)] {
        if wants("compact") && contends(who) {
            let table = bench.create(who, 1).await?;
            let appends = stream::iter(0..1000).map(|file| table.append(batch(file * rows, rows)));
            appends
                .buffer_unordered(50)
                .try_for_each(async |_| Ok(()))
                .await?;
            let Sample {
                seconds, peak_mib, ..
            } = bench.measure(&table, who, 1, 0, 0).await?;
            println!(
                "compacting 1,000 files of {rows} rows, {who}: {seconds:.2} s, {peak_mib} MiB"
            );
        }
    }
    Ok(())
}

impl Bench {
    async fn start() -> Result<Self> {
        let (server, db) = (minio(), NamespaceIdent::new("db".into()));
        let bucket = server.bucket().await;
        let storage = Storage::from_properties(bucket.properties)?;
        let catalog = BucketCatalog::open(&storage, &bucket.url).await?;
        catalog.create_namespace(&db, HashMap::new()).await?;
        let delayed = server.properties_via(cloud_relay(server.address())?);
        Ok(Self {
            catalog,
            warehouse: bucket.url,
            properties: delayed.into_iter().collect(),
            scratch: tempfile::tempdir()?,
        })
    }

    async fn create(&self, who: &str, writers: usize) -> Result<TableWriter> {
        let id = NestedField::required(1, "id", PrimitiveType::Long.into());
        let text = NestedField::optional(2, "text", PrimitiveType::String.into());
        // No append of a peer fails, and its waits suit the number of writers. Ours has no setting.
        let retries = [
            ("num-retries", 100_000),
            ("min-wait-ms", 50),
            ("max-wait-ms", 100 * writers),
        ];
        let retries = retries.into_iter().filter(|_| who != "ours");
        let creation = TableCreation::builder()
            .name(uuid::Uuid::new_v4().simple().to_string())
            .schema(
                Schema::builder()
                    .with_fields([id.into(), text.into()])
                    .build()?,
            )
            .properties(
                retries.map(|(name, value)| (format!("commit.retry.{name}"), value.to_string())),
            )
            .build();
        let db = NamespaceIdent::new("db".into());
        let table = self.catalog.create_table(&db, creation).await?;
        Ok(self.catalog.writer(table.identifier()).await?)
    }

    /// Times the work from when all processes have loaded the table. With no writers, they compact.
    async fn measure(
        &self,
        table: &TableWriter,
        who: &str,
        processes: usize,
        writers: usize,
        appends: usize,
    ) -> Result<Sample> {
        let table = table.load().await?;
        let work = serde_json::to_string(&Work {
            who: who.to_owned(),
            warehouse: self.warehouse.clone(),
            properties: self.properties.clone(),
            table: table.identifier().name().to_owned(),
            metadata: table.metadata_location_result()?.to_owned(),
            database: self.scratch.path().join("catalog.db"),
            writers,
            appends,
        })?;
        let mut running = Vec::new();
        for _ in 0..processes {
            let (mut command, role) = match who {
                "pyiceberg" => (python(), &["-c", include_str!("contender.py")][..]),
                _ => (Command::new(std::env::current_exe()?), &["contend"][..]),
            };
            let command = command.args(role).arg(&work).stdin(Stdio::piped());
            let mut child = command.stdout(Stdio::piped()).spawn()?;
            let mut lines = BufReader::new(child.stdout.take().context("no pipe")?).lines();
            lines.next().context("a contender failed to start")??;
            running.push((child, lines));
        }
        let (started, mut worst) = (Instant::now(), Sample::default());
        for (child, _) in &mut running {
            writeln!(child.stdin.take().context("no pipe")?)?;
        }
        for (_, lines) in &mut running {
            let own: Sample = serde_json::from_str(&lines.next().context("a contender failed")??)?;
            worst.slowest = worst.slowest.max(own.slowest);
            worst.peak_mib = worst.peak_mib.max(own.peak_mib);
            worst.seconds = started.elapsed().as_secs_f64();
        }
        for (mut child, _) in running {
            ensure!(child.wait()?.success(), "a contender failed");
        }
        Ok(worst)
    }
}
