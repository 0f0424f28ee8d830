//! We work on tables that Spark wrote, and Spark goes on from our commits.

use arrow_array::RecordBatch;
use iceberg::ErrorKind;
use iceberg::expr::{Predicate, Reference};
use iceberg::spec::Datum;
use serde_json::json;
use storage_iceberg::{Rows, TableWriter, WriteError};

use crate::model::{Model, Row, batch, rows};
use crate::readers::lineage;
use crate::{catalog, python};

/// Spark runs `statements` on the table `name`, which it first registers if it is given `metadata`.
async fn spark(name: &str, metadata: Option<String>, statements: &[&str]) -> TableWriter {
    let arguments = json!({"table": name, "register": metadata, "statements": statements});
    catalog::register(&python::run::<String>("spark_sql", arguments)).await
}

fn create(columns: &str, spec: &str, version: u8, mode: &str) -> String {
    format!(
        "CREATE TABLE {{t}} ({columns}) USING iceberg PARTITIONED BY ({spec}) TBLPROPERTIES (
            'format-version' = '{version}', 'write.delete.mode' = '{mode}',
            'write.update.mode' = '{mode}', 'write.merge.mode' = '{mode}')"
    )
}

fn insert(rows: &[Row]) -> String {
    let value = |(id, part, n): &Row| format!("({id}, '{}', {n})", part.as_ref().unwrap());
    let values = Vec::from_iter(rows.iter().map(value));
    format!("INSERT INTO {{t}} VALUES {}", values.join(", "))
}

const COLUMNS: &str = "id bigint, part string, n bigint";
const DELETE_2_AND_3: &str = "DELETE FROM {t} WHERE id IN (2, 3)";

/// What Spark inserts first, and then those of the rows that it does not delete.
fn first_rows() -> (String, Vec<Row>) {
    let mut rows = rows(0..20, &["a", "b"], 1);
    let insert = insert(&rows);
    rows.drain(2..4);
    (insert, rows)
}

/// Each of our operations, and then Spark's on top of them.
async fn take_turns(name: &str, table: &mut Model) {
    table.readers = &["spark"];
    table.append(rows(100..106, &["a", "c"], 2)).await;
    table.delete(3..6).await;
    table.upsert(rows(18..23, &["b", "a"], 3)).await;
    table.overwrite(8..12, rows(9..11, &["c"], 4)).await;
    table.compact().await;
    table.delete(12..14).await;
    table.expire().await;

    let new = rows(200..202, &["a"], 5);
    let statements = [
        &*insert(&new),
        "DELETE FROM {t} WHERE id IN (14, 15, 100)",
        "CALL system.rewrite_data_files(table => '{t}', options => map('rewrite-all', 'true'))",
    ];
    let (name, metadata) = (format!("{name}_again"), table.metadata().await);
    let writer = spark(&name, Some(metadata), &statements).await;
    let mut theirs = Model::new(writer, table.rows.clone());
    theirs.readers = table.readers;
    let goes = |row: &Row| [14, 15, 100].contains(&row.0);
    theirs.replace("Spark's commits", goes, new).await;
}

async fn with_deletes(name: &str, version: u8, then: &[&str]) -> Model {
    let (insert, rows) = first_rows();
    let create = create(COLUMNS, "part", version, "merge-on-read");
    let statements = [&[&*create, &insert], then].concat();
    let table = Model::new(spark(name, None, &statements).await, rows);
    assert_eq!(table.delete_files().await, 2);
    table
}

#[tokio::test]
async fn position_deletes_and_a_tag() {
    let then = [DELETE_2_AND_3, "ALTER TABLE {t} CREATE TAG first"];
    let mut table = with_deletes("positions", 2, &then).await;
    let tag = table.at("first");
    take_turns("positions", &mut table).await;
    tag.check("expiry").await;
}

#[tokio::test]
async fn deletion_vectors() {
    let mut table = with_deletes("vectors", 3, &[DELETE_2_AND_3]).await;
    let untouched = |rows: Vec<(i64, i64, i64)>| rows[..2].to_vec();
    let before = untouched(lineage(&table).await);
    take_turns("vectors", &mut table).await;
    assert_eq!(untouched(lineage(&table).await), before);
}

#[tokio::test]
async fn position_deletes_for_whole_partitions_and_then_format_3() {
    let then = [
        "ALTER TABLE {t} SET TBLPROPERTIES ('write.delete.granularity' = 'partition')",
        "INSERT INTO {t} VALUES (-1, 'a', 0), (-2, 'b', 0), (-3, 'a', 0), (-4, 'b', 0)",
        "DELETE FROM {t} WHERE id IN (-1, -2, 2, 3)",
        "ALTER TABLE {t} SET TBLPROPERTIES ('format-version' = '3')",
    ];
    let mut table = with_deletes("upgraded", 2, &then).await;
    table.rows.extend(rows(-4..-2, &["b", "a"], 0));
    take_turns("upgraded", &mut table).await;
}

#[tokio::test]
async fn an_evolved_spec() {
    for (version, mode, dropped) in [
        (1, "copy-on-write", "bucket(2, id)"),
        (2, "merge-on-read", "part"),
    ] {
        let ((first, old), new) = (first_rows(), rows(20..26, &["a", "b"], 1));
        let statements = [
            &*create(COLUMNS, "part", version, mode),
            &first,
            "ALTER TABLE {t} ADD PARTITION FIELD bucket(2, id)",
            &insert(&new),
            &format!("ALTER TABLE {{t}} DROP PARTITION FIELD {dropped}"),
            DELETE_2_AND_3,
        ];
        let name = format!("spec_{version}");
        let writer = spark(&name, None, &statements).await;
        take_turns(&name, &mut Model::new(writer, [old, new].concat())).await;
    }
}

#[tokio::test]
async fn a_renamed_partition_column_and_a_dropped_column() {
    let (insert, rows) = first_rows();
    let columns = "id bigint, region string, n bigint";
    let statements = [
        &*create(columns, "region", 2, "merge-on-read"),
        &insert,
        "ALTER TABLE {t} ADD COLUMN note string AFTER id",
        "UPDATE {t} SET note = 'x' WHERE id IN (1, 4)",
        DELETE_2_AND_3,
        "ALTER TABLE {t} DROP COLUMN note",
        "ALTER TABLE {t} RENAME COLUMN region TO part",
    ];
    let writer = spark("renamed", None, &statements).await;
    take_turns("renamed", &mut Model::new(writer, rows)).await;
}

#[tokio::test]
async fn an_evolved_schema() {
    for mode in ["copy-on-write", "merge-on-read"] {
        let (insert, rows) = first_rows();
        let statements = [
            &*create("id int, part string, m int", "truncate(10, id)", 2, mode),
            &insert,
            DELETE_2_AND_3,
            "ALTER TABLE {t} ALTER COLUMN id TYPE bigint",
            "ALTER TABLE {t} ALTER COLUMN m TYPE bigint",
            "ALTER TABLE {t} RENAME COLUMN m TO n",
        ];
        let name = format!("schema_{}", &mode[..4]);
        let writer = spark(&name, None, &statements).await;
        take_turns(&name, &mut Model::new(writer, rows)).await;
    }
}

/// Each row as JSON, with the partition that it is in.
async fn rows_and_partitions(writer: &TableWriter) -> Vec<(i64, String, String)> {
    let at = json!({
        "metadata": writer.load().await.unwrap().metadata_location(),
        "branch": "main",
        "where": "true",
        "columns": ["id", "to_json(struct(*))", "to_json(_partition)"],
    });
    let mut rows: Vec<_> = python::run("read_spark", at);
    rows.sort();
    rows
}

#[tokio::test]
async fn every_type_keeps_its_value_and_its_partition() {
    let columns = "id bigint, ts timestamp, local timestamp_ntz, d date, price decimal(9, 2), \
                   big decimal(30, 4), bytes binary, flag boolean, x double, \
                   s struct<a: int, b: array<string>>, m map<string, float>";
    let spec = "hours(ts), days(local), months(d), d, truncate(50, price), bucket(8, big), \
                bucket(8, ts), truncate(1, bytes), flag, x";
    let insert = "INSERT INTO {t} SELECT id, v.* FROM range(3), (VALUES
        (timestamp'1969-12-31 23:59:59.999999Z', timestamp_ntz'1969-12-30 00:00:00.5',
            date'1969-12-01', -0.01, -12345678901234567890.1234, x'ff00', true, double('NaN'),
            struct(1, array('a', null)), map('k', float(1.5))),
        (timestamp'2024-02-29 12:00:00Z', timestamp_ntz'2024-02-29 23:59:59', date'2024-02-29',
            1234567.89, 1.28, x'', false, -1.5d, struct(null, array()), map()),
        (null, null, null, null, null, null, null, null, null, null)) v";
    let create = create(columns, spec, 2, "copy-on-write");
    let writer = spark("types", None, &[&create, insert]).await;
    let theirs = rows_and_partitions(&writer).await;
    assert_eq!(theirs.len(), 9);

    let scan = writer.load().await.unwrap().scan().build().unwrap();
    let copies = Rows::stream(scan.to_arrow().await.unwrap());
    writer.append(copies).await.unwrap();
    let id = Reference::new("id").equal_to(Datum::long(0));
    writer.delete(id).await.unwrap();
    assert_eq!(writer.compact().await.unwrap().added_files, 3);
    let twice = theirs[3..]
        .iter()
        .flat_map(|row| [row.clone(), row.clone()]);
    assert_eq!(rows_and_partitions(&writer).await, Vec::from_iter(twice));
}

/// Each write to a table whose second column is `column` fails by that name, and changes nothing.
async fn assert_refused(name: &str, column: &str, version: u8, then: &[&str]) {
    let (insert, old) = first_rows();
    let columns = format!("id bigint, `{column}` string, n bigint");
    let create = create(&columns, &format!("`{column}`"), version, "copy-on-write");
    let statements = [&[&*create, &insert], then, &[DELETE_2_AND_3]].concat();
    let mut table = Model::new(spark(name, None, &statements).await, old);
    table.readers = &["spark"];
    let (writer, before) = (&table.writer, table.metadata().await);
    let columns = batch(&rows(0..2, &["a"], 2)).columns().to_vec();
    let columns = ["id", column, "n"].into_iter().zip(columns);
    let new = RecordBatch::try_from_iter(columns).unwrap();
    let all = || Predicate::AlwaysTrue;
    let outcomes = [
        writer.append(new.clone()).await.map(drop),
        writer.upsert(&["id"], new.clone()).await.map(drop),
        writer.overwrite(all(), new).await.map(drop),
        writer.delete(all()).await.map(drop),
        writer.compact().await.map(drop),
    ];
    for outcome in outcomes {
        let Err(WriteError::Failed(error)) = outcome else {
            panic!("{outcome:?}");
        };
        assert_eq!(error.kind(), ErrorKind::FeatureUnsupported, "{error}");
        let field = format!("partition field {column:?}");
        assert!(error.to_string().contains(&field), "{error}");
    }
    assert_eq!(table.metadata().await, before);
    table.check("the refusals").await;
}

#[tokio::test]
async fn a_partition_field_with_a_space_in_its_name_is_refused() {
    assert_refused("space", "the part", 2, &[]).await;
}

#[tokio::test]
async fn a_void_partition_field_with_the_name_of_its_column_is_refused() {
    let then = ["ALTER TABLE {t} DROP PARTITION FIELD part"];
    assert_refused("void", "part", 1, &then).await;
}
