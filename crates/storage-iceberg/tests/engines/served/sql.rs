//! Spark and DuckDB work through the server, in turn with our writer.

use std::path::Path;

use iceberg::{Catalog, TableIdent};
use serde_json::{Value, json};
use storage_iceberg::{BucketCatalog, Storage, WritableCatalog};
use tempfile::TempDir;

use super::server::{Server, TOKEN};
use crate::model::{Model, Row, rows};
use crate::python;

struct Lake {
    server: Server,
    folder: TempDir,
}

impl Lake {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let server = Server::start(folder.path());
        Self { server, folder }
    }

    /// Runs `statements`, in which `{db}` is a namespace. Gives the rows of the last.
    fn sql(&self, engine: &str, statements: &[&str]) -> Value {
        let arguments = json!({"uri": self.server.uri, "token": TOKEN, "statements": statements});
        python::run(&format!("served_{engine}"), arguments)
    }

    /// Both engines find just the model's rows, by the table's name.
    fn check(&self, table: &Model) {
        let mut expected = table.rows.clone();
        expected.sort();
        for engine in ["spark", "duckdb"] {
            let read = self.sql(engine, &["SELECT * FROM {db}.t ORDER BY id"]);
            assert_eq!(read, json!(expected), "{engine}");
        }
    }

    /// `engine` inserts the six ids from `first`, and then updates and deletes old and new rows.
    fn take_turn(&self, engine: &str, table: &mut Model, first: i64) {
        let new = rows(first..first + 6, &["a", "b"], 0);
        let value = |(id, part, n): &Row| format!("({id}, '{}', {n})", part.as_ref().unwrap());
        let values = Vec::from_iter(new.iter().map(value)).join(", ");
        let gone = [first - 100, first + 1];
        let statements = [
            &*format!("INSERT INTO {{db}}.t VALUES {values}"),
            "UPDATE {db}.t SET n = n + 1 WHERE id % 3 = 0",
            &format!(
                "DELETE FROM {{db}}.t WHERE id IN ({}, {})",
                gone[0], gone[1]
            ),
        ];
        self.sql(engine, &statements);
        table.rows.extend(new);
        table.rows.retain(|row| !gone.contains(&row.0));
        for row in &mut table.rows {
            row.2 += i64::from(row.0 % 3 == 0);
        }
        self.check(table);
    }

    /// Each engine's turn, and after it ours: once through the server, and once on the folder.
    async fn take_turns(&self, engines: [&str; 2]) {
        let at = self.folder.path().to_str().unwrap();
        let direct = BucketCatalog::open(&Storage::new(), at).await.unwrap();
        let writers = [
            self.server
                .client()
                .await
                .writer(&named("t"))
                .await
                .unwrap(),
            direct.writer(&named("t")).await.unwrap(),
        ];
        let mut table = Model::new(writers[0].clone(), Vec::new());
        table.readers = &[];
        for ((engine, writer), first) in engines.into_iter().zip(writers).zip([0, 200]) {
            self.take_turn(engine, &mut table, first);
            table.writer = writer;
            table
                .append(rows(first + 100..first + 106, &["a", "c"], 7))
                .await;
            table.compact().await;
            self.check(&table);
        }
        self.take_turn(engines[0], &mut table, 400);
        table.readers = &["pyiceberg"];
        table.check("all turns").await;
    }

    async fn data_folder(&self, table: &str) -> String {
        let table = self.server.client().await.load_table(&named(table)).await;
        let location = table.unwrap().metadata().location().replace("file://", "");
        format!("{location}/data")
    }
}

fn named(table: &str) -> TableIdent {
    TableIdent::from_strs(["db", table]).unwrap()
}

fn parquet_files(folder: &str) -> usize {
    let entries = Path::new(folder).read_dir().into_iter().flatten();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.extension().is_some_and(|it| it == "parquet"))
        .count()
}

#[tokio::test]
async fn all_take_turns_on_a_table_of_sparks() {
    let lake = Lake::new();
    let create = "CREATE TABLE {db}.t (id bigint, part string, n bigint) USING iceberg
        TBLPROPERTIES ('write.delete.mode' = 'merge-on-read', 'write.update.mode' = 'merge-on-read')";
    lake.sql("spark", &["CREATE NAMESPACE {db}", create]);
    lake.take_turns(["spark", "duckdb"]).await;
}

#[tokio::test]
async fn all_take_turns_on_a_table_of_duckdbs() {
    let lake = Lake::new();
    let create = "CREATE TABLE {db}.t (id bigint, part varchar, n bigint)";
    lake.sql("duckdb", &["CREATE SCHEMA {db}", create]);
    lake.take_turns(["duckdb", "spark"]).await;
}

#[tokio::test]
async fn spark_creates_from_a_query_replaces_renames_and_purges() {
    let lake = Lake::new();
    let spark = |statements: &[&str]| lake.sql("spark", statements);
    let created = spark(&[
        "CREATE NAMESPACE {db}",
        "CREATE TABLE {db}.t USING iceberg PARTITIONED BY (bucket(2, id)) AS SELECT id FROM range(3)",
        "SELECT * FROM {db}.t ORDER BY id",
    ]);
    assert_eq!(created, json!([[0], [1], [2]]));
    let renamed = spark(&[
        "REPLACE TABLE {db}.t USING iceberg AS SELECT 'x' AS word, sum(id) AS total FROM {db}.t",
        "ALTER TABLE {db}.t RENAME TO db.u",
        "SELECT * FROM {db}.u",
    ]);
    assert_eq!(renamed, json!([["x", 3]]));
    assert_eq!(lake.sql("duckdb", &["FROM {db}.u"]), renamed);
    assert_eq!(spark(&["SHOW TABLES IN {db}"]), json!([["db", "u", false]]));

    // Spark's `PURGE` deletes the files itself, and Iceberg Java's asks the server to.
    spark(&["CREATE TABLE {db}.v USING iceberg AS SELECT * FROM {db}.u"]);
    let folders = [lake.data_folder("u").await, lake.data_folder("v").await];
    assert!(folders.iter().all(|folder| parquet_files(folder) > 0));
    spark(&["DROP TABLE {db}.u PURGE"]);
    let purge = json!({"uri": lake.server.uri, "token": TOKEN, "table": "db.v"});
    assert!(python::run::<bool>("served_java_purge", purge));
    assert_eq!(folders.map(|folder| parquet_files(&folder)), [0, 0]);
    assert_eq!(spark(&["SHOW TABLES IN {db}"]), json!([]));
    spark(&["DROP NAMESPACE {db}"]);
}

#[test]
fn spark_creates_replaces_renames_and_drops_a_view() {
    let lake = Lake::new();
    let spark = |statements: &[&str]| lake.sql("spark", statements);
    let created = spark(&[
        "CREATE NAMESPACE {db}",
        "CREATE TABLE {db}.t USING iceberg AS SELECT id FROM range(4)",
        "CREATE VIEW {db}.v AS SELECT max(id) AS most FROM {db}.t",
        "SELECT * FROM {db}.v",
    ]);
    assert_eq!(created, json!([[3]]));
    let replaced = spark(&[
        "CREATE OR REPLACE VIEW {db}.v AS SELECT min(id) AS least, count(*) AS n FROM {db}.t",
        "ALTER VIEW {db}.v SET TBLPROPERTIES ('team' = 'blue')",
        "ALTER VIEW {db}.v RENAME TO {db}.w",
        "SELECT * FROM {db}.w",
    ]);
    assert_eq!(replaced, json!([[0, 4]]));
    assert_eq!(
        spark(&["SHOW TBLPROPERTIES {db}.w ('team')"]),
        json!([["team", "blue"]])
    );
    assert_eq!(spark(&["SHOW VIEWS IN {db}"]), json!([["db", "w", false]]));
    assert_eq!(
        spark(&["DROP VIEW {db}.w", "SHOW VIEWS IN {db}"]),
        json!([])
    );
}
