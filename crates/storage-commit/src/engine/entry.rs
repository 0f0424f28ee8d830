//! The record of what landed.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use storage_io::WriteId;

use crate::{CommitId, Snapshot};

/// One transaction as it landed, with changes of type `C`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Commit<C> {
    /// The version that it is part of. Commits that shared a write have the same one.
    pub version: u64,
    /// Its id.
    pub id: CommitId,
    /// What its actions did, in order.
    pub changes: Vec<C>,
    /// Its transaction's [note](crate::Transaction::note).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// One version: the commits that were published by one write.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry<C> {
    /// The version that it makes.
    #[serde(deserialize_with = "crate::envelope::version")]
    pub version: u64,
    /// A random id, new for each attempt to publish.
    pub id: WriteId,
    /// The id of the entry before it. Version 1 has none.
    pub parent: Option<WriteId>,
    /// The writer's clock, in milliseconds since 1970. Nothing depends on it.
    pub time_ms: u64,
    /// The commits, in the order in which they apply.
    pub commits: Vec<Commit<C>>,
}

impl<C> Entry<C> {
    /// An entry with no commits yet, to follow `head`.
    pub(super) fn after<S>(head: &Snapshot<S>) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            version: head.version().saturating_add(1),
            id: WriteId::random(),
            parent: head.entry_id(),
            time_ms: now.as_millis() as u64,
            commits: Vec::new(),
        }
    }

    /// The entry without its changes.
    pub fn receipt(&self) -> Receipt {
        Receipt {
            version: self.version,
            entry: self.id,
            commits: self.commits.iter().map(|c| c.id.clone()).collect(),
        }
    }

    pub(crate) fn changes(&self) -> impl Iterator<Item = &C> {
        self.commits.iter().flat_map(|commit| &commit.changes)
    }

    pub(crate) fn holds(&self, id: &CommitId) -> bool {
        self.commits.iter().any(|commit| commit.id == *id)
    }
}

/// Who won a version. A publisher may keep this long after the entry is gone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Receipt {
    /// The version.
    pub version: u64,
    /// The id of its entry.
    pub entry: WriteId,
    /// The ids of its commits.
    pub commits: Vec<CommitId>,
}
