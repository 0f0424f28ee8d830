//! Assembling a checkpoint's object.

use bytes::Bytes;
use serde::Serialize;
use storage_io::{Error, ErrorKind, Payload, Result};

use super::checkpoint_manifest::{MAX_SECTION, Manifest, Section};
use super::compute;
use super::layout::CheckpointName;
use super::store::Store;
use crate::envelope::{json, readable_json};
use crate::{Receipt, Snapshot, State};

/// Sections in the order in which they are stored. The manifest follows them.
pub(super) struct CheckpointBuilder {
    pub(super) name: CheckpointName,
    pub(super) sections: Vec<(Section, Bytes)>,
}

impl CheckpointBuilder {
    pub(super) fn new(version: u64) -> Self {
        Self {
            name: CheckpointName::new(version),
            sections: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, bytes: Vec<u8>, commits: u64) -> Result<Section> {
        let checksum = crc_fast::crc32_iscsi(&bytes);
        self.add_summed(bytes, checksum, commits)
    }

    /// Adds the whole state, of which `size_hint` guesses the bytes.
    pub(super) async fn add_base<S: State>(
        &mut self,
        snapshot: &Snapshot<S>,
        size_hint: u64,
    ) -> Result<Section> {
        let state = snapshot.shared_state();
        let encode = move || {
            let mut bytes = readable_json::<S>(&state, MAX_SECTION)?;
            bytes.push(b'\n');
            Ok((crc_fast::crc32_iscsi(&bytes), bytes))
        };
        let (checksum, bytes) = compute(size_hint, encode).await?;
        self.add_summed(bytes, checksum, 0)
    }

    fn add_summed(&mut self, bytes: Vec<u8>, crc32c: u32, commits: u64) -> Result<Section> {
        let length = bytes.len() as u64;
        if length > MAX_SECTION {
            let why = format!("the state has {length} bytes, and the limit is {MAX_SECTION}");
            return Err(Error::new(ErrorKind::TooLarge, why));
        }
        let section = Section {
            object: self.name,
            offset: self
                .sections
                .iter()
                .map(|(section, _)| section.length)
                .sum(),
            length,
            crc32c,
            commits,
        };
        self.sections.push((section, bytes.into()));
        Ok(section)
    }

    pub(super) async fn write<S: State>(
        &self,
        store: &Store<S>,
        manifest: &Manifest,
    ) -> Result<()> {
        let sections = self.sections.iter().map(|(_, bytes)| bytes.clone());
        let payload: Payload = sections
            .chain([Store::<S>::CHECKPOINT.encode(manifest)?])
            .collect();
        let at = store.layout().checkpoint(self.name);
        store.storage.write(at, payload).await.map(drop)
    }
}

pub(super) fn to_lines<T: Serialize>(values: impl Iterator<Item = T>) -> Result<Vec<u8>> {
    let mut lines = Vec::new();
    for value in values {
        lines.extend(json(&value)?);
        lines.push(b'\n');
    }
    Ok(lines)
}

/// The lines of `receipts`, and how many commits they name.
pub(super) fn receipt_lines(receipts: &[Receipt]) -> Result<(Vec<u8>, u64)> {
    let commits = receipts.iter().map(|receipt| receipt.commits.len() as u64);
    Ok((to_lines(receipts.iter())?, commits.sum()))
}
