//! Idempotency keys. A key's digest is kept in its snapshot's summary, and in a property of the
//! table, which outlives expiry by any engine.
//!
//! Each branch has its own property. It changes only with the branch's head, so no update is lost.

use std::collections::HashMap;

use iceberg::spec::TableMetadata;
use iceberg::{Error, ErrorKind, Result, TableUpdate};
use sha2::{Digest, Sha256};

use super::{history, settings};

/// In a summary: digests, with commas between.
pub(super) const IN_SUMMARY: &str = "storage.commit-keys.v1";
/// Starts the property, which goes on with `DIGEST@SNAPSHOT`, oldest first and with commas between.
const VERSION: &str = "1:";
const WINDOW: &str = "commit.keys.max-count";

pub(super) fn digest(key: &str) -> String {
    let bytes = Sha256::digest(key);
    bytes[..12]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// The keys that have been committed to one branch, by their digests.
pub(super) struct Keys {
    property: String,
    window: usize,
    recent: Vec<(String, i64)>,
    all: HashMap<String, i64>,
    has_changed: bool,
}

impl Keys {
    pub(super) fn of(table: &TableMetadata, branch: &str) -> Result<Self> {
        let property = format!("storage.commit-keys.{branch}");
        let stored = table.properties().get(&property);
        let recent = stored
            .map_or(Some(Vec::new()), |text| parse(text))
            .ok_or_else(|| {
                let why =
                    format!("the table's property {property:?} is not in a format of this release");
                Error::new(ErrorKind::FeatureUnsupported, why)
            })?;
        let mut all: HashMap<_, _> = recent.iter().cloned().collect();
        for snapshot in history::ancestors(table, history::head(table, branch)) {
            let digests = snapshot.summary().additional_properties.get(IN_SUMMARY);
            let digests = digests.into_iter().flat_map(|digests| digests.split(','));
            all.extend(digests.map(|digest| (digest.to_owned(), snapshot.snapshot_id())));
        }
        Ok(Self {
            property,
            window: settings::number(table, WINDOW, 1000)? as usize,
            recent,
            all,
            has_changed: false,
        })
    }

    pub(super) fn snapshot_of(&self, digest: &str) -> Option<i64> {
        self.all.get(digest).copied()
    }

    pub(super) fn add(&mut self, digest: &str, snapshot_id: i64) {
        self.all.insert(digest.to_owned(), snapshot_id);
        self.recent.push((digest.to_owned(), snapshot_id));
        self.has_changed = true;
    }

    pub(super) fn update(self) -> Option<TableUpdate> {
        let kept = &self.recent[self.recent.len().saturating_sub(self.window)..];
        let kept: Vec<_> = kept.iter().map(|(key, id)| format!("{key}@{id}")).collect();
        let updates = [(self.property, format!("{VERSION}{}", kept.join(",")))].into();
        self.has_changed
            .then_some(TableUpdate::SetProperties { updates })
    }
}

fn parse(text: &str) -> Option<Vec<(String, i64)>> {
    let entry = |entry: &str| {
        let (digest, id) = entry.split_once('@')?;
        Some((digest.to_owned(), id.parse().ok()?))
    };
    text.strip_prefix(VERSION)?
        .split_terminator(',')
        .map(entry)
        .collect()
}
