//! Writers race to append Parquet files to one Iceberg table, with no catalog server.
//!
//! ```sh
//! cargo run -p storage-iceberg --example racing_writers -- WAREHOUSE_URL WRITERS COMMITS ROWS
//! ```
//!
//! Each run makes a new table, whose `id` column counts from 0. The last line of output is the
//! location of its final metadata, which any Iceberg reader can open.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use futures::{TryStreamExt, stream};
use iceberg::spec::{NestedField, PrimitiveType, Schema};
use iceberg::table::Table;
use iceberg::{Catalog, ErrorKind, NamespaceIdent, TableCreation, TableIdent};
use storage_iceberg::{BucketCatalog, Rows, Storage, WritableCatalog};
use tokio::task::JoinSet;
use uuid::Uuid;

const USAGE: &str = "usage: racing_writers WAREHOUSE_URL WRITERS COMMITS ROWS";

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [warehouse, writers, commits, rows] = &arguments[..] else {
        bail!(USAGE);
    };
    let [writers, commits, rows] = [count(writers)?, count(commits)?, count(rows)?];
    let total = writers
        .checked_mul(commits)
        .and_then(|n| n.checked_mul(rows));
    let total = total.context("there would be more rows than ids")?;

    let storage = Storage::new();
    let catalog = BucketCatalog::open(&storage, warehouse).await?;
    let name = create_table(&catalog).await?;

    let started = Instant::now();
    let mut running = JoinSet::new();
    for writer in 0..writers {
        // With a catalog each, the writers meet only in the store, as separate processes would.
        let catalog = BucketCatalog::open(&storage, warehouse).await?;
        let name = name.clone();
        running.spawn(async move {
            let table = catalog.writer(&name).await?;
            for commit in 0..commits {
                let first = (writer * commits + commit) * rows;
                table.append(ids(first, first + rows)).await?;
            }
            catalog.flush().await;
            anyhow::Ok(())
        });
    }
    while let Some(finished) = running.join_next().await {
        finished??;
    }
    let took = started.elapsed();

    let table = catalog.load_table(&name).await?;
    let is_exact = read_ids(&table).await?.into_iter().eq(0..total);
    ensure!(is_exact, "rows were lost or repeated");
    let snapshots = table.metadata().snapshots().len();
    println!("{name}: {snapshots} commits in {took:.1?}; each of {total} rows is there once");
    println!("{}", table.metadata_location_result()?);
    Ok(())
}

fn count(text: &str) -> Result<i64> {
    let count = text.trim().parse::<u32>();
    Ok(count
        .with_context(|| format!("{text:?} is not a count; {USAGE}"))?
        .into())
}

async fn create_table(catalog: &BucketCatalog) -> Result<TableIdent> {
    let namespace = NamespaceIdent::new("examples".into());
    if let Err(error) = catalog.create_namespace(&namespace, HashMap::new()).await
        && error.kind() != ErrorKind::NamespaceAlreadyExists
    {
        return Err(error.into());
    }
    let id = NestedField::required(1, "id", PrimitiveType::Long.into());
    let creation = TableCreation::builder()
        .name(format!("race_{:08x}", Uuid::new_v4().as_fields().0))
        .schema(Schema::builder().with_fields([id.into()]).build()?)
        .build();
    let table = catalog.create_table(&namespace, creation).await?;
    Ok(table.identifier().clone())
}

fn ids(first: i64, end: i64) -> Rows {
    const BATCH_ROWS: usize = 65_536;
    let batch = move |start| {
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values((start..end).take(BATCH_ROWS)));
        Ok(RecordBatch::try_from_iter([("id", ids)])?)
    };
    Rows::stream(stream::iter((first..end).step_by(BATCH_ROWS).map(batch)))
}

async fn read_ids(table: &Table) -> Result<Vec<i64>> {
    let mut ids = Vec::new();
    let mut batches = table.scan().build()?.to_arrow().await?;
    while let Some(batch) = batches.try_next().await? {
        ids.extend(batch.column(0).as_primitive::<Int64Type>().values());
    }
    ids.sort_unstable();
    Ok(ids)
}
