//! `storage iceberg`, on tables that iceberg-rust's own scan reads back.

mod failures;
mod rest;
mod serve;
mod verbs;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use futures::TryStreamExt;
use iceberg::TableIdent;
use iceberg::table::StaticTable;
use parquet::arrow::ArrowWriter;
use storage_bundle::Storage;

use crate::shell::{Run, Shell, text};

fn words(line: &str) -> Vec<&str> {
    ["iceberg"].into_iter().chain(line.split(' ')).collect()
}

fn iceberg(shell: &Shell, line: &str) -> Run {
    shell.json(&words(line))
}

fn write_columns(shell: &Shell, name: &str, columns: Vec<(&str, ArrayRef)>) {
    let columns = columns
        .into_iter()
        .map(|(name, values)| (name, values, true));
    let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    shell.write(name, writer.into_inner().unwrap());
}

fn longs(values: &[i64]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

fn texts(value: &str, count: usize) -> ArrayRef {
    Arc::new(StringArray::from(vec![value; count]))
}

/// A folder with the files `a` and `b` of Monday and `c` of Tuesday, and the empty table `db.t` in
/// `lake`. `b` has its columns the other way round.
fn with_table(shell: Shell, options: &str) -> Shell {
    write_columns(
        &shell,
        "a",
        vec![("id", longs(&[1, 2])), ("day", texts("mon", 2))],
    );
    write_columns(
        &shell,
        "b",
        vec![("day", texts("mon", 1)), ("id", longs(&[3]))],
    );
    write_columns(
        &shell,
        "c",
        vec![("id", longs(&[4])), ("day", texts("tue", 1))],
    );
    iceberg(
        &shell,
        &format!("create lake db.t a --partition day{options}"),
    )
    .succeeds();
    shell
}

fn metadata_location(shell: &Shell, table: &str) -> String {
    let row = iceberg(shell, &format!("location {table}")).row();
    text(&row["metadata_location"]).to_owned()
}

/// The column `id` of `table`, which is a warehouse and a name.
#[tokio::main]
async fn ids(shell: &Shell, table: &str) -> Vec<i64> {
    let (at, file_io) = (
        metadata_location(shell, table),
        storage_iceberg::file_io(&Storage::new()),
    );
    let name = TableIdent::from_strs(["db", "t"]).unwrap();
    let table = StaticTable::from_metadata_file(&at, name, file_io)
        .await
        .unwrap();
    let scan = table.scan().select(["id"]).build().unwrap();
    let batches: Vec<_> = scan.to_arrow().await.unwrap().try_collect().await.unwrap();
    let columns = batches
        .iter()
        .map(|batch| batch.column(0).as_primitive::<Int64Type>());
    let mut ids: Vec<_> = columns.flat_map(|ids| ids.values().to_vec()).collect();
    ids.sort_unstable();
    ids
}
