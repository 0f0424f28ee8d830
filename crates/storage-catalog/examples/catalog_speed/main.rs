//! Measures the server beside pyiceberg's SQL catalog, on MinIO behind a link with a cloud's
//! delay. RFC 8 has the method, and how to start it.

use std::collections::HashMap;
use std::time::{Instant, SystemTime};

use anyhow::{Result, ensure};
use futures::future::{pending, try_join_all};
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{NestedField, PrimitiveType, Schema};
use iceberg::{Catalog, NamespaceIdent, TableCreation};
use serde_json::{Value, json};
use storage_catalog::Server;
use storage_iceberg::{BucketCatalog, Storage};
use storage_test_servers::cloud_relay;
use storage_test_servers::external::{minio, python};
use uuid::Uuid;

const CLIENTS: usize = 64;
const COMMITS: i64 = 25;
const LOADED: usize = 100;

#[tokio::main]
async fn main() -> Result<()> {
    let store = minio();
    let delayed = store.properties_via(cloud_relay(store.address())?);
    for tables in [100, 10_000] {
        let bucket = store.bucket().await;
        let near = Storage::from_properties(bucket.properties)?;
        let files = create_tables(&BucketCatalog::open(&near, &bucket.url).await?, tables).await?;
        let far = Storage::from_properties(delayed.clone())?;
        let round_trip = median_ms(async |_| Ok(far.read(&files[0]).await.map(drop)?)).await?;
        let listening = Server::new(BucketCatalog::open(&far, &bucket.url).await?);
        let listening = listening.listen("127.0.0.1:0")?;
        let client = Client {
            http: reqwest::Client::builder().no_proxy().build()?,
            uri: listening.uri(),
            warehouse: bucket.url,
        };
        tokio::spawn(listening.serve_until(pending()));

        println!("{tables} tables; a read of the store takes {round_trip:.1} ms");
        for state in ["cold", "warm"] {
            let took = median_ms(async |table| client.load(table).await.map(drop)).await?;
            println!("  load, {state}: {took:.1} ms");
        }
        for (work, loads) in [("commit", false), ("load and commit", true)] {
            let began = Instant::now();
            try_join_all((0..CLIENTS).map(|table| client.commit_often(table, loads))).await?;
            let rate = CLIENTS as f64 * COMMITS as f64 / began.elapsed().as_secs_f64();
            println!("  {work}: {rate:.0} a second");
        }
        let scratch = tempfile::tempdir()?;
        let work = json!({
            "properties": HashMap::<_, _>::from_iter(delayed.clone()),
            "database": scratch.path().join("catalog.db"),
            "files": files,
            "clients": CLIENTS,
            "loaded": LOADED,
        });
        let (mut peer, input) = (python(), scratch.path().join("work.json"));
        std::fs::write(&input, work.to_string())?;
        peer.args(["-c", include_str!("peer.py")]).arg(input);
        let ended = tokio::task::spawn_blocking(move || peer.status()).await??;
        ensure!(ended.success(), "pyiceberg failed");
    }
    Ok(())
}

/// Gives their metadata files.
async fn create_tables(catalog: &BucketCatalog, count: usize) -> Result<Vec<String>> {
    let db = NamespaceIdent::new("db".into());
    catalog.create_namespace(&db, HashMap::new()).await?;
    let id = NestedField::required(1, "id", PrimitiveType::Long.into());
    let schema = Schema::builder().with_fields([id.into()]).build()?;
    let create = async |number| {
        let creation = TableCreation::builder().name(format!("t{number}"));
        let table = catalog.create_table(&db, creation.schema(schema.clone()).build());
        anyhow::Ok(table.await?.metadata_location_result()?.to_owned())
    };
    let files = stream::iter(0..count).map(create).buffered(CLIENTS);
    let files = files.try_collect().await?;
    catalog.flush().await;
    Ok(files)
}

async fn median_ms(work: impl AsyncFn(usize) -> Result<()>) -> Result<f64> {
    let mut times = Vec::new();
    for number in 0..LOADED {
        let began = Instant::now();
        work(number).await?;
        times.push(began.elapsed());
    }
    times.sort();
    Ok(times[LOADED / 2].as_secs_f64() * 1000.0)
}

struct Client {
    http: reqwest::Client,
    uri: String,
    warehouse: String,
}

impl Client {
    fn url(&self, table: usize) -> String {
        format!("{}/v1/namespaces/db/tables/t{table}", self.uri)
    }

    /// Gives the table's current snapshot, whose id is also its sequence number.
    async fn load(&self, table: usize) -> Result<Option<i64>> {
        let reply = self.http.get(self.url(table)).send().await?;
        let reply: Value = serde_json::from_slice(&reply.error_for_status()?.bytes().await?)?;
        Ok(reply["metadata"]["current-snapshot-id"].as_i64())
    }

    async fn commit_often(&self, table: usize, loads_each_time: bool) -> Result<()> {
        let mut parent = None;
        for number in 0..COMMITS {
            if number == 0 || loads_each_time {
                parent = self.load(table).await?;
            }
            let id = parent.unwrap_or(0) + 1;
            let snapshot = json!({
                "snapshot-id": id,
                "parent-snapshot-id": parent,
                "sequence-number": id,
                "timestamp-ms": SystemTime::UNIX_EPOCH.elapsed()?.as_millis(),
                "manifest-list": format!("{}/lists/{}.avro", self.warehouse.trim_end_matches('/'), Uuid::new_v4()),
                "summary": {"operation": "append"},
            });
            let commit = json!({
                "requirements": [{"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": parent}],
                "updates": [
                    {"action": "add-snapshot", "snapshot": snapshot},
                    {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": id},
                ],
            });
            let request = self.http.post(self.url(table)).body(commit.to_string());
            let request = request.header("content-type", "application/json");
            let request = request.header("idempotency-key", Uuid::new_v4().to_string());
            request.send().await?.error_for_status()?.bytes().await?;
            parent = Some(id);
        }
        Ok(())
    }
}
