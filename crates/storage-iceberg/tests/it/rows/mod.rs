//! Row operations and compaction. iceberg-rust's own scan reads the rows back.

mod compaction;
mod evolution;
mod files;
mod filters;
mod input;
mod removal;
mod serialized;
mod upsert;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray};
use futures::TryStreamExt;
use iceberg::expr::{Predicate, Reference};
use iceberg::spec::FormatVersion::{V1, V2, V3};
use iceberg::spec::{
    DataContentType, DataFileBuilder, DataFileFormat, Datum, FormatVersion, NestedField,
    PrimitiveType, Schema, Transform, Type, UnboundPartitionSpec,
};
use iceberg::{Catalog, ErrorKind, TableCreation};
use storage_iceberg::{
    Change, Isolation, Rows, Storage, TableFile, TableWriter, WritableCatalog, WriteError,
    WriteResult,
};
use storage_testkit::{Call, Fault, Faults, Script};

use crate::tables::{db, map, named, scan};
use crate::warehouse::Warehouse;

type Properties<'a> = &'a [(&'a str, &'a str)];
/// `id`, `day` and `name`.
type Row = (i64, i32, Option<String>);

const COPY: Properties = &[("commit.retry.min-wait-ms", "1")];
const MERGE: Properties = &[
    ("commit.retry.min-wait-ms", "1"),
    ("write.delete.mode", "merge-on-read"),
    ("write.update.mode", "merge-on-read"),
    ("write.merge.mode", "merge-on-read"),
];
const MODES: [(FormatVersion, Properties); 5] =
    [(V1, COPY), (V2, COPY), (V3, COPY), (V2, MERGE), (V3, MERGE)];

/// A warehouse with the table `t`.
struct Lake {
    warehouse: Warehouse,
    writer: TableWriter,
}

impl Lake {
    /// The table has the columns of a [`Row`], and is partitioned by `day`.
    async fn new(version: FormatVersion, properties: Properties<'_>) -> Self {
        let fields = vec![
            NestedField::required(1, "id", PrimitiveType::Long.into()),
            optional(2, "day", PrimitiveType::Int),
            optional(3, "name", PrimitiveType::String),
        ];
        Self::of(fields, &[(2, Transform::Identity)], version, properties).await
    }

    async fn of(
        fields: Vec<NestedField>,
        partitions: &[(i32, Transform)],
        version: FormatVersion,
        properties: Properties<'_>,
    ) -> Self {
        let mut spec = UnboundPartitionSpec::builder();
        for (number, (source, transform)) in partitions.iter().enumerate() {
            spec = spec
                .add_partition_field(*source, format!("p{number}"), *transform)
                .unwrap();
        }
        let creation = TableCreation::builder()
            .name("t".into())
            .schema(schema(fields))
            .partition_spec(spec.build())
            .format_version(version)
            .properties(map(properties));
        let warehouse = Warehouse::new().await;
        warehouse
            .catalog
            .create_table(&db(), creation.build())
            .await
            .unwrap();
        let writer = warehouse.catalog.writer(&named("t")).await.unwrap();
        Self { warehouse, writer }
    }

    /// A writer in another process.
    async fn rival(&self) -> (TableWriter, Faults) {
        let (catalog, faults) = self.warehouse.faulty(&[]).await;
        (catalog.writer(&named("t")).await.unwrap(), faults)
    }

    async fn append(&self, rows: &[Row]) -> i64 {
        self.writer
            .append(batch(rows))
            .await
            .unwrap()
            .snapshot_id
            .unwrap()
    }

    async fn scan(&self) -> Vec<RecordBatch> {
        scan(&self.writer.load().await.unwrap()).await.unwrap()
    }

    async fn rows(&self) -> Vec<Row> {
        sorted(&self.scan().await)
    }

    async fn ids(&self) -> Vec<i64> {
        crate::tables::ids(&self.writer.load().await.unwrap()).await
    }

    /// The live data files, and the live delete files.
    async fn files(&self) -> (Vec<TableFile>, Vec<TableFile>) {
        let table = self.writer.load().await.unwrap();
        let files = self
            .writer
            .files(&table, &Predicate::AlwaysTrue)
            .await
            .unwrap();
        files.into_iter().partition(TableFile::is_data)
    }

    /// The data and delete files in the store are those of the snapshots.
    async fn assert_no_litter(&self) {
        let (table, mut used) = (self.writer.load().await.unwrap(), BTreeSet::new());
        for snapshot in table.metadata().snapshots() {
            let at = self.writer.read_snapshot(snapshot.snapshot_id());
            let files = at.files(&table, &Predicate::AlwaysTrue).await.unwrap();
            used.extend(files.iter().map(|file| file.path().to_owned()));
        }
        let mut stored = self.warehouse.files().await;
        stored.retain(|path| path.contains("/data/"));
        assert_eq!(stored, used);
    }

    /// Commits equality deletes by the field `column`, with the values of one row.
    async fn delete_equal(&self, column: i32, row: Row) {
        let written = self.writer.write(batch(&[row])).await.unwrap();
        let written = written.into_iter().next().unwrap();
        let mut file = like(&written);
        file.content(DataContentType::EqualityDeletes)
            .equality_ids(Some(vec![column]));
        let table = self.writer.load().await.unwrap();
        let file = TableFile::new(&table, file.build().unwrap()).unwrap();
        self.writer
            .commit(&table, [Change::row_delta([file])])
            .await
            .unwrap();
    }
}

/// The same file with no statistics.
fn like(file: &TableFile) -> DataFileBuilder {
    let (mut copy, data) = (DataFileBuilder::default(), file.data_file());
    copy.content(DataContentType::Data)
        .file_format(DataFileFormat::Parquet)
        .file_path(file.path().to_owned())
        .partition(data.partition().clone())
        .record_count(data.record_count())
        .file_size_in_bytes(data.file_size_in_bytes());
    copy
}

fn schema(fields: Vec<NestedField>) -> Schema {
    Schema::builder()
        .with_fields(fields.into_iter().map(Arc::new))
        .build()
        .unwrap()
}

fn optional(id: i32, name: &str, of: impl Into<Type>) -> NestedField {
    NestedField::optional(id, name, of.into())
}

fn row(id: i64, day: i32, name: &str) -> Row {
    (id, day, (!name.is_empty()).then(|| name.to_owned()))
}

/// The even ids are in day 0, and the odd ones in day 1. Each third has no name.
fn rows(ids: std::ops::Range<i64>) -> Vec<Row> {
    let name = |id| (id % 3 != 0).then(|| format!("n{id}"));
    ids.map(|id| (id, (id % 2) as i32, name(id))).collect()
}

fn array(array: impl arrow_array::Array + 'static) -> ArrayRef {
    Arc::new(array)
}

fn columns<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

fn longs(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    array(Int64Array::from_iter_values(values))
}

fn batch(rows: &[Row]) -> RecordBatch {
    columns([
        ("id", longs(rows.iter().map(|row| row.0))),
        (
            "day",
            array(Int32Array::from_iter_values(rows.iter().map(|row| row.1))),
        ),
        (
            "name",
            array(StringArray::from_iter(rows.iter().map(|row| row.2.clone()))),
        ),
    ])
}

fn sorted(batches: &[RecordBatch]) -> Vec<Row> {
    let mut rows = Vec::new();
    for batch in batches {
        let ids = batch.column(0).as_primitive::<Int64Type>().values();
        let days = batch.column(1).as_primitive::<Int32Type>().values();
        let names = batch.column(2).as_string::<i32>().iter();
        let all = ids.iter().zip(days).zip(names);
        rows.extend(all.map(|((id, day), name)| (*id, *day, name.map(str::to_owned))));
    }
    rows.sort();
    rows
}

fn id_is(id: i64) -> Predicate {
    Reference::new("id").equal_to(Datum::long(id))
}

#[track_caller]
fn assert_invalid<T>(outcome: WriteResult<T>, words: &str) {
    let Err(WriteError::Failed(error)) = outcome.map(drop) else {
        panic!("not refused for {words}");
    };
    assert_eq!(error.kind(), ErrorKind::DataInvalid, "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

/// Rows that arrive after `meanwhile`, which so runs in the middle of their write.
fn after(meanwhile: impl Future<Output = ()> + Send + 'static, rows: &[Row]) -> Rows {
    let rows = batch(rows);
    Rows::stream(futures::stream::once(async move {
        meanwhile.await;
        Ok(rows)
    }))
}
