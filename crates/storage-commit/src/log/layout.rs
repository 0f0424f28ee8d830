//! Where a log keeps each object.

use std::fmt;

use serde::{Deserialize, Serialize};
use storage_io::{Location, WriteId};

/// Entries lie in folders of this many, so that the end of the log is one short listing on any
/// store, also one that lists unordered or ignores start-after.
const SHARD_SIZE: u64 = 100;

const SUFFIX: &str = ".jsonl";

/// The boundary and the root sort after the entries, so a listing from the last entry shows them.
#[derive(Debug, Clone)]
pub(super) struct Layout {
    /// The log's id. One of format 1 has none.
    pub(super) id: Option<WriteId>,
    pub(super) table: Location,
    pub(super) log: Location,
    pub(super) root: Location,
    pub(super) probe: Location,
    pub(super) entries: Location,
    pub(super) checkpoints: Location,
    pub(super) latest_checkpoint: Location,
    pub(super) boundary: Location,
}

impl Layout {
    pub(super) fn new(table: &Location, id: Option<WriteId>) -> Self {
        let log = table.join("_log/");
        let (own, manifests) = match id {
            Some(id) => (format!("{id}/"), log.join(format!("manifests/{id}/"))),
            None => (String::new(), log.clone()),
        };
        Self {
            id,
            table: table.clone(),
            root: log.join("root.jsonl"),
            probe: log.join("probe"),
            entries: log.join(format!("entries/{own}")),
            checkpoints: log.join(format!("checkpoints/{own}")),
            latest_checkpoint: manifests.join("latest-checkpoint.jsonl"),
            boundary: manifests.join("boundary.jsonl"),
            log,
        }
    }

    pub(super) fn shard(&self, shard: u64) -> Location {
        self.entries.join(format!("{shard:018}/"))
    }

    pub(super) fn entry(&self, version: u64) -> Location {
        self.shard(shard_of(version)).join(entry_name(version))
    }

    pub(super) fn checkpoint(&self, name: CheckpointName) -> Location {
        self.checkpoints.join(format!("{name}{SUFFIX}"))
    }
}

pub(super) fn shard_of(version: u64) -> u64 {
    version / SHARD_SIZE
}

pub(super) fn entry_name(version: u64) -> String {
    format!("{version:020}{SUFFIX}")
}

/// The version of a listed entry. Anything else that lies among the entries gives `None`.
pub(super) fn listed_version(at: &Location) -> Option<u64> {
    digits(last_segment(at).strip_suffix(SUFFIX)?, 20)
}

pub(super) fn listed_shard(at: &Location) -> Option<u64> {
    digits(last_segment(at), 18).filter(|_| at.is_prefix())
}

pub(super) fn listed_checkpoint(at: &Location) -> Option<CheckpointName> {
    CheckpointName::parse(last_segment(at).strip_suffix(SUFFIX)?)
}

fn last_segment(at: &Location) -> &str {
    let key = at.key().trim_end_matches('/');
    key.rsplit_once('/').map_or(key, |(_, last)| last)
}

fn digits(text: &str, count: usize) -> Option<u64> {
    let is_number = text.len() == count && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| is_number)
}

/// The name of a checkpoint's object. It is never used twice, so its bytes never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct CheckpointName {
    pub(super) version: u64,
    nonce: WriteId,
}

impl CheckpointName {
    pub(super) fn new(version: u64) -> Self {
        let nonce = WriteId::random();
        Self { version, nonce }
    }

    fn parse(text: &str) -> Option<Self> {
        let (version, nonce) = text.split_once('-')?;
        Some(Self {
            version: digits(version, 20)?,
            nonce: nonce.parse().ok()?,
        })
    }
}

impl fmt::Display for CheckpointName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:020}-{}", self.version, self.nonce)
    }
}

impl TryFrom<String> for CheckpointName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not the name of a checkpoint")
    }
}

impl From<CheckpointName> for String {
    fn from(name: CheckpointName) -> Self {
        name.to_string()
    }
}
