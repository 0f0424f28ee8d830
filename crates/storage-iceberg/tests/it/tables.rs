//! Making, filling and reading tables whose first column is `id`.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use futures::TryStreamExt;
use iceberg::arrow::schema_to_arrow_schema;
use iceberg::spec::{DataFile, DataFileFormat, NestedField, PartitionKey, PrimitiveType, Schema};
use iceberg::table::Table;
use iceberg::transaction::{ApplyTransactionAction, Transaction};
use iceberg::writer::base_writer::data_file_writer::DataFileWriterBuilder;
use iceberg::writer::file_writer::ParquetWriterBuilder;
use iceberg::writer::file_writer::location_generator::{
    DefaultFileNameGenerator, DefaultLocationGenerator,
};
use iceberg::writer::file_writer::rolling_writer::RollingFileWriterBuilder;
use iceberg::writer::{IcebergWriter, IcebergWriterBuilder};
use iceberg::{Catalog, NamespaceIdent, Result, TableCreation, TableIdent};
use uuid::Uuid;

pub(crate) fn db() -> NamespaceIdent {
    NamespaceIdent::new("db".into())
}

pub(crate) fn named(name: &str) -> TableIdent {
    TableIdent::new(db(), name.into())
}

pub(crate) fn map(pairs: &[(&str, &str)]) -> HashMap<String, String> {
    let owned = |&(name, value): &(&str, &str)| (name.to_owned(), value.to_owned());
    pairs.iter().map(owned).collect()
}

pub(crate) fn creation(name: &str, properties: &[(&str, &str)]) -> TableCreation {
    let id = NestedField::required(1, "id", PrimitiveType::Long.into());
    TableCreation::builder()
        .name(name.into())
        .schema(Schema::builder().with_fields([id.into()]).build().unwrap())
        .properties(map(properties))
        .build()
}

pub(crate) async fn write_columns(
    table: &Table,
    columns: Vec<ArrayRef>,
    partition: Option<PartitionKey>,
) -> Result<Vec<DataFile>> {
    let schema = table.current_schema_ref();
    let batch = RecordBatch::try_new(Arc::new(schema_to_arrow_schema(&schema)?), columns)?;
    let files = RollingFileWriterBuilder::new_with_default_file_size(
        ParquetWriterBuilder::new(Default::default(), schema),
        table.file_io().clone(),
        DefaultLocationGenerator::new(table.metadata())?,
        DefaultFileNameGenerator::new(Uuid::new_v4().to_string(), None, DataFileFormat::Parquet),
    );
    let mut writer = DataFileWriterBuilder::new(files).build(partition).await?;
    writer.write(batch).await?;
    writer.close().await
}

pub(crate) async fn write(table: &Table, ids: Range<i64>) -> Result<Vec<DataFile>> {
    let ids = Arc::new(Int64Array::from_iter_values(ids));
    write_columns(table, vec![ids], None).await
}

/// The check for duplicates is off, as it would hide a commit that is applied twice.
pub(crate) async fn commit(
    catalog: &dyn Catalog,
    table: &Table,
    files: Vec<DataFile>,
) -> Result<Table> {
    let transaction = Transaction::new(table);
    let action = transaction.fast_append().with_check_duplicate(false);
    let transaction = action.add_data_files(files).apply(transaction)?;
    transaction.commit(catalog).await
}

pub(crate) async fn append(catalog: &dyn Catalog, table: &Table, ids: Range<i64>) -> Result<Table> {
    commit(catalog, table, write(table, ids).await?).await
}

/// Reads one file at a time.
pub(crate) async fn scan(table: &Table) -> Result<Vec<RecordBatch>> {
    let scan = table.scan().with_concurrency_limit(1).build()?;
    scan.to_arrow().await?.try_collect().await
}

pub(crate) async fn ids(table: &Table) -> Vec<i64> {
    let batches = scan(table).await.unwrap();
    let column = |batch: &RecordBatch| {
        batch
            .column(0)
            .as_primitive::<Int64Type>()
            .values()
            .to_vec()
    };
    let mut ids: Vec<_> = batches.iter().flat_map(column).collect();
    ids.sort_unstable();
    ids
}

pub(crate) async fn assert_holds(table: &Table, expected: Range<i64>) {
    assert_eq!(ids(table).await, Vec::from_iter(expected));
}
