//! Writing a checkpoint on top of the one before.

use std::collections::BTreeMap;

use bytes::Bytes;
use storage_io::{Capability, Condition, ErrorClass, Result};

use super::checkpoint_builder::{CheckpointBuilder, receipt_lines, to_lines};
use super::checkpoint_manifest::{Manifest, Section, total_length};
use super::head::BROKEN_LINK;
use super::store::{Store, Versioned};
use super::{Inner, LogHead, checkpoint_merge};
use crate::State;
use crate::conditional::swap;

/// The sections of changes and receipts that this process wrote, so that it can merge them
/// without reading them back.
pub(super) type SectionCache = BTreeMap<Section, Bytes>;

impl<S: State> Inner<S> {
    /// Checkpoints `head`, unless it is fewer than `min_gap` versions past the latest checkpoint.
    /// Gives `false` if another checkpoint or an expiry got in the way.
    pub(super) async fn write_checkpoint(&self, head: &LogHead<S>, min_gap: u64) -> Result<bool> {
        let published = self.store.published_checkpoint().await?;
        let previous = published.as_ref().map(|(manifest, _)| manifest.clone());
        let previous = self.store.or_boundary(previous).await?;
        let after = previous.as_ref().map_or(0, |manifest| manifest.version);
        self.checkpointer.note(after);
        let is_due = head.version().saturating_sub(after) >= min_gap;
        let Some(entry) = head.snapshot.entry_id().filter(|_| is_due) else {
            return Ok(true);
        };
        let Some(entries) = self.history(head, after).await? else {
            return Ok(false);
        };
        if entries.first().and_then(|first| first.parent) != previous.as_ref().map(|m| m.entry) {
            return Err(self.store.bad_entry(after + 1, BROKEN_LINK));
        }

        let mut builder = CheckpointBuilder::new(head.version());
        let new_changes = to_lines(entries.iter().flat_map(|entry| entry.changes()))?;
        let (new_bytes, weight) = (new_changes.len() as u64, head.snapshot.state().weight());
        let (base, base_weight, changes) = match &previous {
            Some(previous) if !checkpoint_merge::needs_base(previous, new_bytes, weight) => {
                let mut changes = previous.changes.clone();
                if new_bytes > 0 {
                    let merged = changes.split_off(checkpoint_merge::kept(&changes, new_bytes));
                    changes.push(self.merge(&mut builder, &merged, new_changes, 0).await?);
                }
                (previous.base, previous.base_weight, changes)
            }
            _ => {
                let earlier = total_length(previous.iter().flat_map(Manifest::state_sections));
                let size_hint = earlier.saturating_add(new_bytes);
                (
                    builder.add_base(&head.snapshot, size_hint).await?,
                    weight,
                    Vec::new(),
                )
            }
        };

        let new_receipts: Vec<_> = entries.iter().map(|entry| entry.receipt()).collect();
        let (lines, commits) = receipt_lines(&new_receipts)?;
        let mut receipts = previous
            .map(|manifest| manifest.receipts)
            .unwrap_or_default();
        let kept = checkpoint_merge::kept_receipts(&receipts, lines.len() as u64, self.id_window);
        let merged = receipts.split_off(kept);
        receipts.push(self.merge(&mut builder, &merged, lines, commits).await?);
        checkpoint_merge::trim_receipts(&mut receipts, self.id_window);

        let manifest = Manifest {
            version: head.version(),
            entry,
            base_weight,
            base,
            changes,
            receipts,
        };
        builder.write(&self.store, &manifest).await?;
        if !self.publish_checkpoint(&manifest, published).await? {
            let unused = self.store.layout().checkpoint(builder.name);
            if let Err(error) = self.store.storage.delete(unused).await {
                tracing::debug!(%error, "left an unused checkpoint for expiry to delete");
            }
            return Ok(false);
        }
        let mut cache = self.checkpointer.sections.lock();
        cache.extend(builder.sections);
        cache.retain(|section, _| {
            manifest.changes.contains(section) || manifest.receipts.contains(section)
        });
        Ok(true)
    }

    /// Adds one section that holds `older` and then `lines`.
    async fn merge(
        &self,
        builder: &mut CheckpointBuilder,
        older: &[Section],
        lines: Vec<u8>,
        mut commits: u64,
    ) -> Result<Section> {
        let mut bytes = Vec::new();
        for section in older {
            let kept = self.checkpointer.sections.lock().get(section).cloned();
            match kept {
                Some(kept) => bytes.extend_from_slice(&kept),
                None => bytes.extend_from_slice(&self.store.section(*section).await?),
            }
            commits = commits.saturating_add(section.commits);
        }
        bytes.extend(lines);
        builder.add(bytes, commits)
    }

    /// Makes `manifest` the latest checkpoint, unless that is no longer `replaced`.
    ///
    /// The swap keeps published checkpoints in one line, each built only from the one before, so
    /// expiry may delete what the latest does not use. A store without swaps has no expiry.
    pub(super) async fn publish_checkpoint(
        &self,
        manifest: &Manifest,
        replaced: Option<Versioned>,
    ) -> Result<bool> {
        let condition = match replaced {
            None => Condition::IfAbsent,
            Some((_, version)) if self.store.can(Capability::CompareAndSwap) => swap(version)?,
            Some(_) => Condition::None,
        };
        let encoded = Store::<S>::CHECKPOINT.encode(manifest)?;
        let (store, at) = (&self.store, &self.store.layout().latest_checkpoint);
        let write = store.storage.write(at, encoded.clone());
        match write.condition(condition).await {
            Ok(_) => {
                store
                    .check_manifest_has_log(at, &encoded, manifest.version)
                    .await?;
                self.checkpointer.note(manifest.version);
                Ok(true)
            }
            Err(error) if error.class() == ErrorClass::Precondition => Ok(false),
            Err(error) => Err(error),
        }
    }
}
