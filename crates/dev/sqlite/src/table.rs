//! The table of objects.

use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};

use rusqlite::{Connection, MAIN_DB, OptionalExtension, Row, params};
use storage_core::{
    Attributes, Condition, Error, ErrorKind, ListPage, ListRequest, Metadata, Result, Version,
};

use crate::database::failed;

/// The format's number is in the table's name. Every write makes a new row, whose id is the
/// version: `AUTOINCREMENT` never gives one twice.
pub(crate) const SCHEMA: &str = "
    PRAGMA synchronous = EXTRA;
    CREATE TABLE IF NOT EXISTS storage_objects_v1 (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        key TEXT NOT NULL UNIQUE,
        modified_ms INTEGER NOT NULL DEFAULT (CAST(unixepoch('subsec') * 1000 AS INTEGER)),
        attributes TEXT NOT NULL,
        data BLOB NOT NULL
    )";
const SELECT: &str =
    "SELECT id, length(data), modified_ms, key, attributes FROM storage_objects_v1";

pub(crate) struct Table<'a> {
    pub(crate) sql: &'a Connection,
    /// The part of a location's key that names the file.
    pub(crate) root: &'a str,
}

impl Table<'_> {
    pub(crate) fn find(&self, key: &str) -> Result<Option<(i64, Metadata)>> {
        let query = format!("{SELECT} WHERE key = ?");
        let read = |row: &Row| Ok((row.get(0)?, metadata(row)?, row.get::<_, String>(4)?));
        let found = self.sql.query_row(&query, [key], read).optional();
        let Some((id, metadata, json)) = found.map_err(failed)? else {
            return Ok(None);
        };
        let attributes = serde_json::from_str(&json).map_err(bad_attributes)?;
        Ok(Some((id, metadata.with_attributes(attributes))))
    }

    pub(crate) fn check(&self, key: &str, condition: &Condition) -> Result<()> {
        let query = "SELECT id FROM storage_objects_v1 WHERE key = ?";
        let id = self.sql.query_row(query, [key], |row| row.get(0));
        condition.check(id.optional().map_err(failed)?.map(version).as_ref())
    }

    pub(crate) fn bytes(&self, id: i64, range: &Range<u64>) -> Result<Vec<u8>> {
        let mut data = vec![0; (range.end - range.start) as usize];
        let blob = self
            .sql
            .blob_open(MAIN_DB, "storage_objects_v1", "data", id, true);
        let read = blob.and_then(|blob| blob.read_at_exact(&mut data, range.start as usize));
        read.map_err(failed)?;
        Ok(data)
    }

    pub(crate) fn put(&self, key: &str, data: &[u8], attributes: &Attributes) -> Result<Version> {
        let json = serde_json::to_string(attributes).map_err(bad_attributes)?;
        let query = "REPLACE INTO storage_objects_v1 (key, attributes, data) VALUES (?, ?, ?)";
        let put = self.sql.execute(query, params![key, json, data]);
        put.map_err(failed)?;
        Ok(version(self.sql.last_insert_rowid()))
    }

    pub(crate) fn remove(&self, key: &str) -> Result<()> {
        let query = "DELETE FROM storage_objects_v1 WHERE key = ?";
        self.sql.execute(query, [key]).map(drop).map_err(failed)
    }

    pub(crate) fn page(&self, prefix: &str, request: &ListRequest) -> Result<ListPage> {
        let query = format!("{SELECT} WHERE key >= ? ORDER BY key LIMIT 1");
        let mut seek = self.sql.prepare(&query).map_err(failed)?;
        let whole = |key: &str| format!("{}{key}", self.root);
        let read = |row: &Row| Ok((whole(&row.get::<_, String>(3)?), metadata(row)?));
        ListPage::from_sorted(&whole(prefix), request, |from| {
            let found = seek.query_row([&from[self.root.len()..]], read);
            found.optional().map_err(failed)
        })
    }
}

fn metadata(row: &Row) -> rusqlite::Result<Metadata> {
    let since = Duration::from_millis(row.get::<_, i64>(2)?.unsigned_abs());
    Ok(Metadata::new(row.get::<_, u32>(1)?.into())
        .with_modified(UNIX_EPOCH.checked_add(since))
        .with_version(version(row.get(0)?)))
}

fn version(id: i64) -> Version {
    Version::new(id.to_string())
}

fn bad_attributes(error: serde_json::Error) -> Error {
    let malformed = Error::new(ErrorKind::Corrupt, "its attributes are malformed");
    malformed.with_source(error).not_applied()
}
