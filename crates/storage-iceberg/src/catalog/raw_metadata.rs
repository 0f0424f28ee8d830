//! A metadata file as it is stored. iceberg-rust drops every ref but `main` from one of format 1.

use std::collections::HashMap;

use flate2::read::GzDecoder;
use iceberg::io::FileIO;
use iceberg::spec::{MAIN_BRANCH, SnapshotReference};
use iceberg::table::Table;
use iceberg::{Error, ErrorKind, Result};
use serde::Deserialize;
use storage_io::Printable;
use uuid::Uuid;

use crate::error::invalid;

type Refs = HashMap<String, SnapshotReference>;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct RawMetadata {
    pub(crate) table_uuid: Option<Uuid>,
    pub(crate) location: String,
    pub(crate) refs: Option<Refs>,
    pub(crate) snapshots: Option<Vec<RawSnapshot>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct RawSnapshot {
    pub(crate) snapshot_id: i64,
}

impl RawMetadata {
    /// Gives `None` for a file that is no table's metadata.
    pub(crate) async fn read(file_io: &FileIO, path: &str) -> Result<Option<Self>> {
        let bytes = file_io.new_input(path)?.read().await?;
        let parsed = match bytes.starts_with(&[0x1f, 0x8b]) {
            true => serde_json::from_reader(std::io::BufReader::new(GzDecoder::new(&*bytes))),
            false => serde_json::from_slice(&bytes),
        };
        Ok(parsed.ok())
    }
}

/// The stored refs of a table of format 1. It is refused if there is any but `main`.
pub(crate) async fn format_1_refs(table: &Table) -> Result<Refs> {
    let path = table.metadata_location_result()?;
    let stored = RawMetadata::read(table.file_io(), path).await?;
    let stored = stored.ok_or_else(|| invalid(format!("the refs in `{path}` cannot be read")))?;
    let refs = stored.refs.unwrap_or_default();
    check_only_main(refs.keys())?;
    Ok(refs)
}

/// Refuses any name but `main`, for a table of format 1.
pub(crate) fn check_only_main<'a>(refs: impl Iterator<Item = &'a String>) -> Result<()> {
    let Some(name) = refs.filter(|&name| name != MAIN_BRANCH).min() else {
        return Ok(());
    };
    let why = format!(
        "`{}` would be lost, as iceberg-rust keeps no branch or tag but `main` in a table of format \
         1: upgrade the table with another engine",
        Printable(name)
    );
    Err(Error::new(ErrorKind::FeatureUnsupported, why))
}
