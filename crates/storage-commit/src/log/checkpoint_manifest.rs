//! What a checkpoint consists of.

use std::iter;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use storage_io::WriteId;

use super::layout::CheckpointName;

/// The largest section, and so the largest state.
pub(super) const MAX_SECTION: u64 = 4 << 30;

/// The state at one version, as a whole earlier state and the changes since, and the ids of the
/// latest commits. Most of it lies in the objects of earlier checkpoints.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub(super) struct Manifest {
    #[serde(deserialize_with = "crate::envelope::version")]
    pub(super) version: u64,
    /// The id of the entry at that version.
    pub(super) entry: WriteId,
    /// The [weight](crate::State::weight) of the whole state in `base`.
    pub(super) base_weight: u64,
    pub(super) base: Section,
    /// A change on each line, the oldest section first.
    pub(super) changes: Vec<Section>,
    /// A receipt on each line, the oldest section first.
    pub(super) receipts: Vec<Section>,
}

/// A range of a checkpoint's object. It is never empty.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Section {
    pub(super) object: CheckpointName,
    pub(super) offset: u64,
    pub(super) length: u64,
    pub(super) crc32c: u32,
    /// In a section of receipts, how many commits they name.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(super) commits: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Section {
    pub(super) fn end(&self) -> u64 {
        self.offset.saturating_add(self.length)
    }
}

impl Serialize for Manifest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Manifest {
    /// No byte may be named twice, so a checkpoint never loads more than is stored.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let manifest = Self::deserialize(deserializer)?;
        let mut sections: Vec<_> = manifest
            .state_sections()
            .chain(&manifest.receipts)
            .collect();
        if sections.iter().any(|section| section.length > MAX_SECTION) {
            let why = format!("a section has at most {MAX_SECTION} bytes");
            return Err(D::Error::custom(why));
        }
        sections.sort();
        let overlap =
            |pair: &[&Section]| pair[0].object == pair[1].object && pair[0].end() > pair[1].offset;
        match sections.windows(2).any(overlap) {
            true => Err(D::Error::custom("its sections overlap")),
            false => Ok(manifest),
        }
    }
}

impl Manifest {
    /// The sections that make up the state, in the order in which they apply.
    pub(super) fn state_sections(&self) -> impl Iterator<Item = &Section> {
        iter::once(&self.base).chain(&self.changes)
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = CheckpointName> {
        let sections = self.state_sections().chain(&self.receipts);
        sections.map(|section| section.object)
    }
}

pub(super) fn total_length<'a>(sections: impl IntoIterator<Item = &'a Section>) -> u64 {
    let lengths = sections.into_iter().map(|section| section.length);
    lengths.fold(0, u64::saturating_add)
}
