//! Finding out what became of a commit whose reply was lost.

use iceberg::spec::{FormatVersion, TableMetadata};
use serde::{Deserialize, Serialize};
use storage_commit::Resolution;
use uuid::Uuid;

use super::history;

/// A commit that may have landed. It serializes, so that any process can
/// [`settle`](crate::TableWriter::settle) it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingSnapshot {
    pub(super) format: Format,
    pub(super) table_uuid: Uuid,
    pub(super) branch: String,
    /// The head that the commit requires of the branch. A new branch has none.
    pub(super) required_head: Option<i64>,
    /// The parent and the sequence number of the first of the snapshots.
    pub(super) parent_id: Option<i64>,
    pub(super) sequence_number: i64,
    pub(super) snapshot_ids: Vec<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Format {
    #[serde(rename = "1")]
    V1,
}

/// What became of a [`PendingSnapshot`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SnapshotStatus {
    /// It landed.
    Committed,
    /// It did not land, and never will.
    NotApplied,
    /// The history that would tell has expired or was rolled back.
    Unknown,
}

impl PendingSnapshot {
    pub(super) fn resolve(&self, table: &TableMetadata) -> Resolution {
        let is_ours = |id| self.snapshot_ids.contains(&id);
        let mut snapshots = table.snapshots();
        if table.uuid() != self.table_uuid {
            return Resolution::Unknown;
        }
        if snapshots
            .any(|s| is_ours(s.snapshot_id()) || s.parent_snapshot_id().is_some_and(is_ours))
        {
            return Resolution::Landed;
        }
        let head = table.snapshot_for_ref(&self.branch);
        if head.map(|head| head.snapshot_id()) != self.required_head {
            return match history::since(table, head, self.parent_id) {
                Some(_) => Resolution::Lost,
                None => Resolution::Unknown,
            };
        }
        // A commit to another branch has taken the number, which catalogs give out only once.
        let is_numbered = table.format_version() != FormatVersion::V1 && self.parent_id.is_some();
        match is_numbered
            && self.sequence_number > 0
            && table.last_sequence_number() >= self.sequence_number
        {
            true => Resolution::Lost,
            false => Resolution::Pending,
        }
    }
}
