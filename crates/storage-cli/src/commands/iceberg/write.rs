//! `iceberg append` and `overwrite`.

use std::collections::HashSet;

use arrow_array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use serde_json::json;
use storage_iceberg::{Isolation, Rows, TableWriter};

use super::args::{self, Write};
use super::inputs::Input;
use super::warehouse::Warehouse;
use crate::commands::Outcome;
use crate::failure::Failure;
use crate::output::Output;

const FOOTERS_AT_ONCE: usize = 16;

pub(super) async fn write(
    warehouse: &Warehouse,
    write: &Write,
    replaces: bool,
    bar: &ProgressBar,
    output: &Output,
) -> Outcome {
    let writer = warehouse.catalog().writer(&write.table.name).await?;
    let inputs: Vec<_> = stream::iter(&write.files)
        .map(|url| Input::open(&warehouse.storage, url))
        .buffered(FOOTERS_AT_ONCE)
        .try_collect()
        .await?;
    check_columns(&writer, &inputs).await?;
    let (count, bar) = (inputs.iter().map(|input| input.rows).sum(), bar.clone());
    bar.set_length(count);
    let batches = stream::iter(inputs).then(Input::batches).try_flatten();
    let rows = Rows::stream(batches.inspect_ok(move |batch| bar.inc(batch.num_rows() as u64)));

    let writer = with_options(writer, write);
    let committed = match replaces {
        true => writer.overwrite_partitions(rows).await?,
        false => writer.append(rows).await?,
    };
    let (id, repeated) = (committed.snapshot_id, committed.was_repeated);
    let text = match id {
        Some(id) if repeated => format!("already committed as snapshot {id}"),
        Some(id) => format!(
            "committed {} as snapshot {id}",
            super::counted(count, "row")
        ),
        None => "there were no rows to commit".to_owned(),
    };
    let rows = if repeated { 0 } else { count };
    output.outcome(
        &json!({"snapshot_id": id, "rows": rows, "repeated": repeated}),
        text,
    );
    Ok(())
}

/// Tries each distinct schema with no rows, so that a misfit is found before anything is written.
async fn check_columns(writer: &TableWriter, inputs: &[Input]) -> Outcome {
    let mut checked = HashSet::new();
    for input in inputs.iter().filter(|input| checked.insert(&input.schema)) {
        let tried = writer
            .write(RecordBatch::new_empty(input.schema.clone()))
            .await;
        tried.map_err(|error| Failure::from(error).context(&input.at))?;
    }
    Ok(())
}

fn with_options(mut writer: TableWriter, write: &Write) -> TableWriter {
    if let Some(key) = &write.key {
        writer = writer.key(key);
    }
    if let Some(id) = write.read_snapshot {
        writer = writer.read_snapshot(id);
    }
    match write.isolation {
        Some(args::Isolation::Serializable) => writer.isolation(Isolation::Serializable),
        Some(args::Isolation::Snapshot) => writer.isolation(Isolation::Snapshot),
        None => writer,
    }
}
