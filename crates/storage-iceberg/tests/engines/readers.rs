//! Spark, DuckDB and pyiceberg read the tables that we write.

use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch};
use iceberg::TableCreation;
use iceberg::arrow::schema_to_arrow_schema;
use iceberg::spec::FormatVersion::{self, V1, V2, V3};
use iceberg::spec::{
    DataFileFormat, Literal, NestedField, PartitionKey, PrimitiveType, Schema, Struct, Transform,
    UnboundPartitionSpec,
};
use iceberg::table::Table;
use iceberg::writer::base_writer::equality_delete_writer::{
    EqualityDeleteFileWriterBuilder, EqualityDeleteWriterConfig,
};
use iceberg::writer::file_writer::ParquetWriterBuilder;
use iceberg::writer::file_writer::location_generator::{
    DefaultFileNameGenerator, DefaultLocationGenerator,
};
use iceberg::writer::file_writer::rolling_writer::RollingFileWriterBuilder;
use iceberg::writer::{IcebergWriter, IcebergWriterBuilder};
use serde_json::json;
use storage_iceberg::{Change, TableFile};
use tempfile::TempDir;
use uuid::Uuid;

use crate::model::{ALL_READERS, Model, Row, batch, rows};
use crate::{catalog, python};

type Properties<'a> = &'a [(&'a str, &'a str)];
/// Each field's source column, name and transform.
type Spec<'a> = &'a [(i32, &'a str, Transform)];

const BY_PART: Spec = &[(2, "part", Transform::Identity)];
const COPY_ON_WRITE: Properties = &[
    ("write.delete.mode", "copy-on-write"),
    ("write.update.mode", "copy-on-write"),
    ("write.merge.mode", "copy-on-write"),
];
const MERGE_ON_READ: Properties = &[
    ("write.delete.mode", "merge-on-read"),
    ("write.update.mode", "merge-on-read"),
    ("write.merge.mode", "merge-on-read"),
];

async fn create(version: FormatVersion, spec: Spec<'_>, set: Properties<'_>) -> (Model, TempDir) {
    let disk = tempfile::tempdir().unwrap();
    let schema = Schema::builder().with_fields([
        NestedField::required(1, "id", PrimitiveType::Long.into()).into(),
        NestedField::optional(2, "part", PrimitiveType::String.into()).into(),
        NestedField::required(3, "n", PrimitiveType::Long.into()).into(),
    ]);
    let mut fields = UnboundPartitionSpec::builder();
    for &(source, name, transform) in spec {
        fields = fields.add_partition_field(source, name, transform).unwrap();
    }
    let creation = TableCreation::builder()
        .name("t".into())
        .location(format!("file://{}", disk.path().display()))
        .schema(schema.build().unwrap())
        .partition_spec(fields.build())
        .properties(set.iter().map(|&(k, v)| (k.to_owned(), v.to_owned())))
        .format_version(version);
    let writer = catalog::create(creation.build()).await;
    (Model::new(writer, Vec::new()), disk)
}

async fn every_operation(version: FormatVersion, mode: Properties<'_>) {
    let (mut table, _disk) = create(version, BY_PART, mode).await;
    table.append(rows(0..30, &["a", "b", "c"], 1)).await;
    table.delete(4..8).await;
    assert_eq!(table.delete_files().await > 0, mode == MERGE_ON_READ);
    // These files have deletes already, and some rows move to another partition.
    table.upsert(rows(26..34, &["a", "b"], 2)).await;
    table.overwrite(10..14, rows(11..13, &["a"], 3)).await;
    table
        .overwrite_partitions(rows(40..44, &["c", "d"], 4))
        .await;
    table.compact().await;
    assert_eq!(table.delete_files().await, 0);
    table.expire().await;
    let matches = |row: &Row| row.0 >= 33 && row.2 == 2;
    table
        .check_where("all", "id >= 33 AND n = 2", matches)
        .await;
}

#[tokio::test]
async fn copy_on_write_in_format_1() {
    every_operation(V1, COPY_ON_WRITE).await;
}

#[tokio::test]
async fn copy_on_write_in_format_2() {
    every_operation(V2, COPY_ON_WRITE).await;
}

#[tokio::test]
async fn copy_on_write_in_format_3() {
    every_operation(V3, COPY_ON_WRITE).await;
}

#[tokio::test]
async fn merge_on_read_in_format_2() {
    every_operation(V2, MERGE_ON_READ).await;
}

#[tokio::test]
async fn merge_on_read_in_format_3() {
    every_operation(V3, MERGE_ON_READ).await;
}

#[tokio::test]
async fn a_branch_and_main_go_their_own_ways() {
    for (version, mode) in [
        (V2, COPY_ON_WRITE),
        (V2, MERGE_ON_READ),
        (V3, MERGE_ON_READ),
    ] {
        let (mut main, _disk) = create(version, &[], mode).await;
        main.append(rows(0..10, &["a"], 1)).await;
        let mut branch = main.at("audit");
        branch.upsert(rows(8..12, &["b"], 2)).await;
        main.delete(0..3).await;
        branch.compact().await;
        branch.expire().await;
        main.check("the branch's expiry").await;
    }
}

#[tokio::test]
async fn merged_manifests_keep_deletes_in_their_place() {
    let merging = [
        MERGE_ON_READ,
        &[("commit.manifest.min-count-to-merge", "2")],
    ]
    .concat();
    for version in [V2, V3] {
        let (mut model, _disk) = create(version, BY_PART, &merging).await;
        let readers = std::mem::take(&mut model.readers);
        for round in 0..6 {
            let ids = round * 3..round * 3 + 5;
            model.upsert(rows(ids, &["a", "b"], round)).await;
        }
        let table = model.table().await;
        let head = table.metadata().current_snapshot().unwrap();
        let list = table.manifest_list_reader(head).load().await.unwrap();
        assert!(list.entries().len() <= 6, "the manifests have not merged");
        model.readers = readers;
        model.check("merging").await;
    }
}

fn awkward_rows(first_id: i64, n: i64) -> Vec<Row> {
    #[rustfmt::skip]
    let parts = [
        "a b", "a+b", "a/b", "a%2Fb", "100%", "a=b&c", "#?", "..", " ", "", "é日本😀", "'\"\\",
        "a:b*", "[x]{y}", "line\nfeed", "null", &"long".repeat(100),
    ];
    let mut rows = rows(first_id..first_id + parts.len() as i64, &parts, n);
    rows.push((first_id - 1, None, n));
    rows
}

#[tokio::test]
async fn awkward_partition_values() {
    let (mut table, _disk) = create(V2, BY_PART, MERGE_ON_READ).await;
    let both = [awkward_rows(0, 1), awkward_rows(100, 1)];
    table.append(both.concat()).await;
    table.upsert(awkward_rows(100, 2)).await;
    table.compact().await;
    let is_null = |row: &Row| row.1.is_none();
    table.check_where("all", "part IS NULL", is_null).await;
    let is_escaped = |row: &Row| row.1.as_deref() == Some("a%2Fb");
    table.check_where("all", "part = 'a%2Fb'", is_escaped).await;
}

#[tokio::test]
async fn readers_find_rows_in_the_partitions_that_we_computed() {
    let spec = [
        (1, "id_trunc", Transform::Truncate(10)),
        (2, "part_trunc", Transform::Truncate(2)),
        (3, "n_bucket", Transform::Bucket(16)),
    ];
    let (mut table, _disk) = create(V3, &spec, MERGE_ON_READ).await;
    table.append(rows(-12..3, &["é日本😀", "é"], -7)).await;
    table.delete(-11..-9).await;
    let matches = |row: &Row| row.0 == -2;
    let sql = "id = -2 AND part = 'é日本😀' AND n = -7";
    table.check_where("all", sql, matches).await;
}

async fn equality_deletes(table: &Table, part: &str, ids: &[i64]) -> TableFile {
    let schema = table.current_schema_ref();
    let id = Schema::builder().with_fields([schema.field_by_id(1).unwrap().clone()]);
    let id = Arc::new(id.build().unwrap());
    let files = RollingFileWriterBuilder::new_with_default_file_size(
        ParquetWriterBuilder::new(Default::default(), id.clone()),
        table.file_io().clone(),
        DefaultLocationGenerator::new(table.metadata()).unwrap(),
        DefaultFileNameGenerator::new(Uuid::new_v4().to_string(), None, DataFileFormat::Parquet),
    );
    let config = EqualityDeleteWriterConfig::new(vec![1], id.clone()).unwrap();
    let spec = table.metadata().default_partition_spec().as_ref().clone();
    let value = Struct::from_iter([Some(Literal::string(part))]);
    let key = PartitionKey::new(spec, schema, value);
    let writer = EqualityDeleteFileWriterBuilder::new(files, config);
    let mut writer = writer.build(Some(key)).await.unwrap();
    let columns = Arc::new(schema_to_arrow_schema(&id).unwrap());
    let ids = RecordBatch::try_new(columns, vec![Arc::new(Int64Array::from(ids.to_vec()))]);
    writer.write(ids.unwrap()).await.unwrap();
    TableFile::new(table, writer.close().await.unwrap().remove(0)).unwrap()
}

#[tokio::test]
async fn equality_deletes_reach_only_older_rows_of_their_partition() {
    for version in [V2, V3] {
        let (mut model, _disk) = create(version, BY_PART, MERGE_ON_READ).await;
        // pyiceberg refuses to scan equality deletes.
        model.readers = &["spark", "duckdb"];
        model.append(rows(0..10, &["a", "b"], 1)).await;

        let (table, new) = (model.table().await, rows(2..3, &["a"], 2));
        let deletes = equality_deletes(&table, "a", &[2, 4]).await;
        let data = model.writer.write(batch(&new)).await.unwrap();
        let delta = Change::row_delta(data.into_iter().chain([deletes]));
        model.writer.commit(&table, [delta]).await.unwrap();
        let goes = |row: &Row| [2, 4].contains(&row.0);
        model.replace("a row delta", goes, new).await;

        // DuckDB 1.5.5 applies equality deletes to every partition, and would lose row 3.
        model.readers = &["spark"];
        let table = model.table().await;
        let delta = Change::row_delta([equality_deletes(&table, "a", &[3, 8]).await]);
        model.writer.commit(&table, [delta]).await.unwrap();
        let goes = |row: &Row| row.0 == 8;
        model.replace("more deletes", goes, Vec::new()).await;
        model.upsert(rows(4..7, &["a"], 3)).await;
        model.readers = ALL_READERS;
        model.compact().await;
    }
}

/// Each row's id, `_row_id` and `_last_updated_sequence_number`, as Spark sees them.
pub(crate) async fn lineage(table: &Model) -> Vec<(i64, i64, i64)> {
    let at = json!({
        "metadata": table.metadata().await,
        "branch": "main",
        "where": "true",
        "columns": ["id", "_row_id", "_last_updated_sequence_number"],
    });
    let mut rows: Vec<_> = python::run("read_spark", at);
    rows.sort_unstable();
    rows
}

#[tokio::test]
async fn rows_keep_their_lineage_when_they_move() {
    for mode in [COPY_ON_WRITE, MERGE_ON_READ] {
        let (mut table, _disk) = create(V3, BY_PART, mode).await;
        table.readers = &[];
        table.append(rows(0..6, &["a", "b"], 1)).await;
        table.append(rows(6..12, &["a", "b"], 2)).await;
        let mut before = lineage(&table).await;
        let mut row_ids = Vec::from_iter(before.iter().map(|row| row.1));
        row_ids.sort_unstable();
        assert_eq!(row_ids, Vec::from_iter(0..12));

        table.delete(1..3).await;
        before.drain(1..3);
        assert_eq!(lineage(&table).await, before, "after a delete");
        table.compact().await;
        assert_eq!(lineage(&table).await, before, "after compaction");
        table.append(rows(12..14, &["a", "b"], 3)).await;
        let before = lineage(&table).await;
        table.compact().await;
        assert_eq!(lineage(&table).await, before, "after a second compaction");
    }
}
