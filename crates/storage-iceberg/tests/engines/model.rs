//! A table of ours beside a plain list of the rows that it should hold.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use iceberg::expr::{Predicate, Reference};
use iceberg::spec::Datum;
use iceberg::table::Table;
use serde_json::json;
use storage_iceberg::{Compacted, Expiry, TableWriter};

use crate::python;

/// The columns `id`, `part` and `n`. No two rows have the same id.
pub(crate) type Row = (i64, Option<String>, i64);

pub(crate) const ALL_READERS: &[&str] = &["spark", "duckdb", "pyiceberg"];

/// A row for each of `ids`, dealt out over `parts`.
pub(crate) fn rows(ids: Range<i64>, parts: &[&str], n: i64) -> Vec<Row> {
    let parts = parts.iter().cycle().map(|&part| Some(part.to_owned()));
    ids.zip(parts).map(|(id, part)| (id, part, n)).collect()
}

pub(crate) fn batch(rows: &[Row]) -> RecordBatch {
    let ids = Int64Array::from_iter_values(rows.iter().map(|row| row.0));
    let parts = StringArray::from_iter(rows.iter().map(|row| row.1.as_deref()));
    let ns = Int64Array::from_iter_values(rows.iter().map(|row| row.2));
    let columns: [ArrayRef; 3] = [Arc::new(ids), Arc::new(parts), Arc::new(ns)];
    RecordBatch::try_from_iter(["id", "part", "n"].into_iter().zip(columns)).unwrap()
}

fn id_in(ids: &Range<i64>) -> Predicate {
    let from = Reference::new("id").greater_than_or_equal_to(Datum::long(ids.start));
    from.and(Reference::new("id").less_than(Datum::long(ids.end)))
}

/// Each operation changes both the table and the rows, and then has the readers compare them.
#[derive(Clone)]
pub(crate) struct Model {
    pub(crate) writer: TableWriter,
    pub(crate) rows: Vec<Row>,
    pub(crate) readers: &'static [&'static str],
    branch: &'static str,
}

impl Model {
    pub(crate) fn new(writer: TableWriter, rows: Vec<Row>) -> Self {
        Self {
            writer,
            rows,
            readers: ALL_READERS,
            branch: "main",
        }
    }

    /// The same rows, under the name of a branch or tag.
    pub(crate) fn at(&self, branch: &'static str) -> Self {
        Self {
            writer: self.writer.branch(branch),
            branch,
            ..self.clone()
        }
    }

    pub(crate) async fn table(&self) -> Table {
        self.writer.load().await.unwrap()
    }

    pub(crate) async fn metadata(&self) -> String {
        self.table().await.metadata_location().unwrap().to_owned()
    }

    /// How many delete files are live.
    pub(crate) async fn delete_files(&self) -> usize {
        let (table, all) = (self.table().await, Predicate::AlwaysTrue);
        let files = self.writer.files(&table, &all).await.unwrap();
        files.iter().filter(|file| !file.is_data()).count()
    }

    pub(crate) async fn append(&mut self, rows: Vec<Row>) {
        self.writer.append(batch(&rows)).await.unwrap();
        self.replace("an append", |_| false, rows).await;
    }

    pub(crate) async fn delete(&mut self, ids: Range<i64>) {
        self.writer.delete(id_in(&ids)).await.unwrap();
        let goes = |row: &Row| ids.contains(&row.0);
        self.replace("a delete", goes, Vec::new()).await;
    }

    pub(crate) async fn upsert(&mut self, rows: Vec<Row>) {
        self.writer.upsert(&["id"], batch(&rows)).await.unwrap();
        let ids: HashSet<_> = rows.iter().map(|row| row.0).collect();
        let goes = |row: &Row| ids.contains(&row.0);
        self.replace("an upsert", goes, rows).await;
    }

    pub(crate) async fn overwrite(&mut self, ids: Range<i64>, rows: Vec<Row>) {
        let overwrite = self.writer.overwrite(id_in(&ids), batch(&rows));
        overwrite.await.unwrap();
        let goes = |row: &Row| ids.contains(&row.0);
        self.replace("an overwrite", goes, rows).await;
    }

    /// For a table that is partitioned by `part` alone.
    pub(crate) async fn overwrite_partitions(&mut self, rows: Vec<Row>) {
        let overwrite = self.writer.overwrite_partitions(batch(&rows));
        overwrite.await.unwrap();
        let parts: HashSet<_> = rows.iter().map(|row| row.1.clone()).collect();
        let goes = |row: &Row| parts.contains(&row.1);
        self.replace("an overwrite of partitions", goes, rows).await;
    }

    pub(crate) async fn compact(&self) -> Compacted {
        let compacted = self.writer.compact().await.unwrap();
        assert!(compacted.removed_files > 0, "nothing was compacted");
        self.check("compaction").await;
        compacted
    }

    /// Keeps only the heads of the branches and tags.
    pub(crate) async fn expire(&self) {
        let before = self.table().await.metadata().snapshots().len();
        let expiry = Expiry::default().older_than(std::time::Duration::ZERO);
        self.writer.expire_snapshots(expiry).await.unwrap();
        assert!(self.table().await.metadata().snapshots().len() < before);
        self.check("expiry").await;
    }

    pub(crate) async fn replace(&mut self, step: &str, goes: impl Fn(&Row) -> bool, new: Vec<Row>) {
        self.rows.retain(|row| !goes(row));
        self.rows.extend(new);
        self.check(step).await;
    }

    pub(crate) async fn check(&self, step: &str) {
        self.check_where(step, "true", |_| true).await;
    }

    /// With a filter, readers skip files by our partition values and statistics.
    pub(crate) async fn check_where(&self, step: &str, sql: &str, matches: impl Fn(&Row) -> bool) {
        let mut expected = Vec::from_iter(self.rows.iter().filter(|row| matches(row)).cloned());
        expected.sort();
        assert!(!expected.is_empty(), "no row has {sql}");
        let at = json!({"metadata": self.metadata().await, "branch": self.branch, "where": sql});
        let mut wrong = String::new();
        for reader in self.readers {
            let mut read = python::call::<Vec<Row>>(&format!("read_{reader}"), at.clone());
            read.iter_mut().for_each(|rows| rows.sort());
            match read {
                Ok(rows) if rows == expected => {}
                Ok(rows) => wrong += &format!("{reader} read {rows:?}\n"),
                Err(traceback) => wrong += &format!("{reader} failed: {traceback}\n"),
            }
        }
        assert!(
            wrong.is_empty(),
            "after {step}, at {at}:\n{wrong}expected {expected:?}"
        );
    }
}
