//! File operations through `TableWriter`. The files are only names and statistics.

mod conflicts;
mod filters;
mod formats;
mod groups;
mod keys;
mod lost_replies;
mod manifests;
mod retries;

use std::collections::HashMap;
use std::ops::RangeInclusive;

use iceberg::TableCreation;
use iceberg::expr::{Predicate, Reference};
use iceberg::spec::{
    DataContentType, DataFileBuilder, DataFileFormat, Datum, FormatVersion, Literal, NestedField,
    PrimitiveType, Schema, Struct, Transform, UnboundPartitionSpec,
};
use iceberg::table::Table;
use storage_iceberg::{
    Change, Committed, Conflict, TableFile, TableWriter, WritableCatalog, WriteError, WriteResult,
};

use crate::tables::{db, map, named};
use crate::warehouse::Warehouse;

/// Makes the table `t` of `id` and `day`, partitioned by `day`.
async fn create(
    catalog: &dyn WritableCatalog,
    version: FormatVersion,
    properties: &[(&str, &str)],
) -> TableWriter {
    let id = NestedField::required(1, "id", PrimitiveType::Long.into());
    let day = NestedField::optional(2, "day", PrimitiveType::Int.into());
    let schema = Schema::builder().with_fields([id.into(), day.into()]);
    let spec = UnboundPartitionSpec::builder().add_partition_field(2, "day", Transform::Identity);
    let creation = TableCreation::builder()
        .name("t".into())
        .schema(schema.build().unwrap())
        .partition_spec(spec.unwrap().build())
        .format_version(version)
        .properties(map(properties))
        .build();
    catalog.create_table(&db(), creation).await.unwrap();
    catalog.writer(&named("t")).await.unwrap()
}

/// A warehouse whose table has `a` and `b` in day 1, and `c` in day 2.
async fn filled(
    version: FormatVersion,
    properties: &[(&str, &str)],
) -> (Warehouse, TableWriter, Table) {
    let warehouse = Warehouse::new().await;
    let writer = create(&warehouse.catalog, version, properties).await;
    let table = fill(&writer).await;
    (warehouse, writer, table)
}

async fn fill(writer: &TableWriter) -> Table {
    let table = writer.load().await.unwrap();
    let files = ["a", "b", "c"].map(|name| file(&table, name));
    let committed = writer.commit(&table, [Change::append(files)]).await;
    committed.unwrap().table
}

fn described(name: &str, day: i32, ids: RangeInclusive<i64>) -> DataFileBuilder {
    let mut file = DataFileBuilder::default();
    file.content(DataContentType::Data)
        .file_path(format!("mem://files/{name}"))
        .file_format(DataFileFormat::Parquet)
        .partition(Struct::from_iter([Some(Literal::int(day))]))
        .record_count(ids.clone().count() as u64)
        .file_size_in_bytes(100)
        .null_value_counts(HashMap::from([(1, 0)]))
        .lower_bounds(HashMap::from([(1, Datum::long(*ids.start()))]))
        .upper_bounds(HashMap::from([(1, Datum::long(*ids.end()))]));
    file
}

/// Ten rows. A name that starts with `b` has the ids from 10, and one with `c` is in day 2.
fn file(table: &Table, name: &str) -> TableFile {
    TableFile::new(table, like(name, name).build().unwrap()).unwrap()
}

fn like(name: &str, other: &str) -> DataFileBuilder {
    match other.chars().next() {
        Some('b') => described(name, 1, 10..=19),
        Some('c') => described(name, 2, 20..=29),
        _ => described(name, 1, 0..=9),
    }
}

/// Position deletes for `target`, in the form that the table's format takes.
fn deletes(table: &Table, name: &str, target: &str) -> TableFile {
    let mut file = like(name, target);
    file.content(DataContentType::PositionDeletes)
        .record_count(1)
        .referenced_data_file(Some(format!("mem://files/{target}")));
    if table.metadata().format_version() == FormatVersion::V3 {
        file.file_format(DataFileFormat::Puffin)
            .content_offset(Some(4))
            .content_size_in_bytes(Some(40));
    }
    TableFile::new(table, file.build().unwrap()).unwrap()
}

/// Equality deletes for the ids of `target`.
fn equality_deletes(table: &Table, name: &str, target: &str) -> TableFile {
    let mut file = like(name, target);
    file.content(DataContentType::EqualityDeletes)
        .equality_ids(Some(vec![1]));
    TableFile::new(table, file.build().unwrap()).unwrap()
}

fn day(day: i32) -> Predicate {
    Reference::new("day").equal_to(Datum::int(day))
}

async fn append(writer: &TableWriter, table: &Table, name: &str) -> WriteResult<Committed> {
    writer
        .commit(table, [Change::append([file(table, name)])])
        .await
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

/// The names of the live files, in order and with spaces between.
async fn live(writer: &TableWriter) -> String {
    let table = writer.load().await.unwrap();
    let files = writer.files(&table, &Predicate::AlwaysTrue).await.unwrap();
    let mut names: Vec<_> = files.iter().map(|file| name_of(file.path())).collect();
    names.sort_unstable();
    names.join(" ")
}

#[track_caller]
fn conflict(outcome: WriteResult<Committed>) -> Conflict {
    match outcome {
        Err(WriteError::Conflict(conflict)) => conflict,
        other => panic!("no conflict: {:?}", other.map(|it| it.snapshot_id)),
    }
}

/// Every manifest and list in the warehouse belongs to a snapshot, and the reverse.
async fn assert_no_litter(warehouse: &Warehouse, writer: &TableWriter) {
    let (table, mut used) = (
        writer.load().await.unwrap(),
        std::collections::BTreeSet::new(),
    );
    for snapshot in table.metadata().snapshots() {
        let list = table.manifest_list_reader(snapshot).load().await.unwrap();
        used.extend(list.entries().iter().map(|m| m.manifest_path.clone()));
        used.insert(snapshot.manifest_list().to_owned());
    }
    let mut stored = warehouse.files().await;
    stored.retain(|path| path.ends_with(".avro"));
    assert_eq!(stored, used);
}
