//! Deleting old versions.
//!
//! The order is what makes it safe to stop or stall anywhere: write a whole checkpoint, publish
//! it, raise the boundary, wait a moment, and only then delete.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use storage_io::{Capability, Condition, Error, ErrorClass, ErrorKind, Location, Result};

use super::checkpoint_builder::{CheckpointBuilder, receipt_lines};
use super::checkpoint_manifest::Manifest;
use super::store::Store;
use super::{Inner, Log, LogHead, compute, layout};
use crate::State;
use crate::conditional::{require, swap};

/// How often a swap is tried. Each refusal means that someone else's went through.
const MAX_SWAPS: usize = 32;

/// What [`Log::expire`] did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Expired {
    /// The oldest version that can still be read, or 0 if none has ever expired.
    pub boundary: u64,
    /// How many objects this call deleted.
    pub deleted: u64,
}

impl<S: State> Log<S> {
    /// Deletes the versions before `oldest_kept`, with the checkpoints that only they need. Data
    /// files are left alone.
    ///
    /// It is safe beside writers, readers and other expiries, however long any of them stalls,
    /// and a second call finishes what a failed one left. A store that cannot swap, or
    /// ignores the condition, is `Unsupported`.
    pub async fn expire(&self, oldest_kept: u64) -> Result<Expired> {
        let (log, store) = (&self.0, &self.0.store);
        let needed = [
            Capability::CompareAndSwap,
            Capability::List,
            Capability::Delete,
        ];
        require(&store.storage, &store.layout().table, "expiry", &needed)?;
        let head = log.latest().await?;
        if oldest_kept > head.version() {
            let latest = head.version();
            let why = format!("cannot keep only version {oldest_kept} on: the latest is {latest}");
            return Err(Error::new(ErrorKind::InvalidConfig, why).at(&store.layout().table));
        }
        if oldest_kept > store.known_boundary().max(1) {
            store.probe().create_only().await?;
            store.probe().swaps().await?;
            match log.whole_checkpoint(&head, oldest_kept).await {
                Ok(manifest) => log.raise_boundary(&manifest).await?,
                Err(_) if store.known_boundary() >= oldest_kept => {}
                Err(error) => return Err(error),
            }
        }
        log.delete_expired().await
    }
}

impl<S: State> Inner<S> {
    /// How long entries stay after the boundary has passed them. It is part of format 2.
    pub(super) fn expiry_grace(&self) -> Option<Duration> {
        self.store.layout().id.map(|_| Duration::from_millis(500))
    }

    /// Writes a checkpoint that uses no other object.
    async fn whole_checkpoint(&self, head: &LogHead<S>, version: u64) -> Result<Manifest> {
        let snapshot = self.snapshot_at(head, version).await?;
        let entry = snapshot.entry_id().ok_or_else(|| self.expired(version))?;
        let (lines, commits) = receipt_lines(&self.receipts_through(head, version).await?)?;
        let base_weight = snapshot.state().weight();
        let mut builder = CheckpointBuilder::new(version);
        let manifest = Manifest {
            version,
            entry,
            base_weight,
            base: builder.add_base(&snapshot, base_weight).await?,
            changes: Vec::new(),
            receipts: match commits {
                0 => Vec::new(),
                _ => vec![builder.add(lines, commits)?],
            },
        };
        // It may be a state of its own, and freeing a large one would hold up commits.
        let free = move || {
            drop(snapshot);
            Ok(())
        };
        compute(manifest.base.length, free).await?;
        builder.write(&self.store, &manifest).await?;
        Ok(manifest)
    }

    async fn raise_boundary(&self, manifest: &Manifest) -> Result<()> {
        let is_far_enough = |found: &Manifest| found.version >= manifest.version;
        let (mut is_published, store) = (false, &self.store);
        for _ in 0..MAX_SWAPS {
            if !is_published {
                let latest = store.published_checkpoint().await?;
                is_published = latest
                    .as_ref()
                    .is_some_and(|(found, _)| is_far_enough(found))
                    || self.publish_checkpoint(manifest, latest).await?;
                continue;
            }
            let condition = match store.boundary_object().await? {
                Some((Some(found), _)) if is_far_enough(&found) => return Ok(()),
                Some((_, version)) => swap(version)?,
                None => Condition::IfAbsent,
            };
            let encoded = Store::<S>::BOUNDARY.encode(manifest)?;
            let at = &store.layout().boundary;
            let write = store.storage.write(at, encoded.clone());
            match write.condition(condition).await {
                Ok(_) => {
                    store
                        .check_manifest_has_log(at, &encoded, manifest.version)
                        .await?;
                    store.note_boundary(manifest.version);
                    return Ok(());
                }
                Err(error) if error.class() == ErrorClass::Precondition => {}
                Err(error) if error.kind() == ErrorKind::Unsettled => {}
                Err(error) => return Err(error),
            }
        }
        let why = "others keep moving the latest checkpoint or the boundary";
        Err(Error::new(ErrorKind::Contended, why).at(&store.layout().table))
    }

    /// Deletes what lies behind the boundary, also what stalled writers have put there since.
    async fn delete_expired(&self) -> Result<Expired> {
        let (storage, places) = (&self.store.storage, self.store.layout());
        let boundary = self.store.known_boundary();
        let mut deleted = 0;
        if boundary == 0 {
            return Ok(Expired { boundary, deleted });
        }
        tokio::time::sleep(self.expiry_grace().unwrap_or_default()).await;
        let last_shard = layout::shard_of(boundary);
        let folders = storage.list(&places.entries).await?;
        let shards = folders
            .iter()
            .filter_map(|row| layout::listed_shard(&row.location));
        let shards: Vec<_> = shards.filter(|&shard| shard < last_shard).collect();
        let mut emptied = stream::iter(shards)
            .map(|shard| storage.delete_prefix(places.shard(shard)).into_future())
            .buffered(8);
        while let Some(report) = emptied.try_next().await? {
            deleted += report.deleted;
        }

        let rows = storage.list(places.shard(last_shard)).await?;
        let mut expired: Vec<_> = rows.into_iter().map(|row| row.location).collect();
        expired.retain(|at| layout::listed_version(at).is_some_and(|version| version < boundary));
        expired.extend(self.unused_checkpoints(boundary).await?);
        deleted += storage.delete_many(expired).await?.deleted;
        Ok(Expired { boundary, deleted })
    }

    async fn unused_checkpoints(&self, boundary: u64) -> Result<Vec<Location>> {
        let mut needed = Vec::from_iter(self.store.latest_checkpoint().await?);
        let mut names = self.store.checkpoints().await?;
        // Those between the boundary and the latest are only shortcuts for time travel. All that
        // they use from behind the boundary, the first of them uses too.
        if let Some(&first) = names.iter().filter(|name| name.version > boundary).min() {
            match self.store.manifest(first).await {
                Ok(manifest) => needed.push(manifest),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        let used: Vec<_> = needed.iter().flat_map(Manifest::objects).collect();
        names.retain(|name| name.version < boundary && !used.contains(name));
        Ok(names
            .into_iter()
            .map(|name| self.store.layout().checkpoint(name))
            .collect())
    }
}
