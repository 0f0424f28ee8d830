//! The state at an earlier version.

use storage_io::{Error, ErrorKind, Result};

use super::store::PARALLEL_READS;
use super::{Inner, Log, LogHead, MAX_RESTARTS};
use crate::{Snapshot, State};

/// How many checkpoints are tried before that of the boundary. Those just after the boundary may
/// have lost parts to expiry.
const CANDIDATES: usize = 3;

impl<S: State> Log<S> {
    /// The snapshot at `version`. One that has expired, or does not exist yet, is `NotFound`.
    pub async fn at(&self, version: u64) -> Result<Snapshot<S>> {
        let head = self.0.latest().await?;
        self.0.snapshot_at(&head, version).await
    }
}

impl<S: State> Inner<S> {
    pub(super) async fn snapshot_at(&self, head: &LogHead<S>, version: u64) -> Result<Snapshot<S>> {
        if version > head.version() {
            let why = format!(
                "there is no version {version}; the latest is {}",
                head.version()
            );
            return Err(Error::new(ErrorKind::NotFound, why).at(&self.store.layout().table));
        }
        for _ in 0..MAX_RESTARTS {
            if version < self.store.known_boundary() {
                return Err(self.expired(version));
            }
            if version == head.version() {
                return Ok(head.snapshot.clone());
            }
            if let Some(start) = self.nearest_checkpoint(version).await?
                && let Some(snapshot) = self.replay_to(head, start, version).await?
            {
                return Ok(snapshot);
            }
        }
        Err(self.expired_too_fast())
    }

    /// A snapshot at or shortly before `version`. `None` if expiry got in the way.
    async fn nearest_checkpoint(&self, version: u64) -> Result<Option<Snapshot<S>>> {
        let mut names = self.store.checkpoints().await?;
        let boundary = self.store.known_boundary();
        names.retain(|name| boundary < name.version && name.version <= version);
        names.sort();
        for &name in names.iter().rev().take(CANDIDATES) {
            let restore = async { self.restore(Some(self.store.manifest(name).await?)).await };
            match restore.await {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                other => return other.map(Some),
            }
        }
        let manifest = self.store.read_boundary().await?;
        let boundary = manifest.as_ref().map_or(0, |manifest| manifest.version);
        if boundary > version {
            return Ok(None);
        }
        match self.restore(manifest).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                if self.store.boundary().await? > boundary {
                    return Ok(None);
                }
                let error = error.with_kind(ErrorKind::Corrupt);
                Err(error.context("the checkpoint of the boundary is missing"))
            }
            other => other.map(Some),
        }
    }

    async fn replay_to(
        &self,
        head: &LogHead<S>,
        start: Snapshot<S>,
        version: u64,
    ) -> Result<Option<Snapshot<S>>> {
        let mut past = LogHead::at(start);
        while past.version() < version {
            let last = version.min(past.version().saturating_add(PARALLEL_READS as u64));
            let Some(entries) = self.entries(head, past.version() + 1..=last).await? else {
                return Ok(None);
            };
            for entry in entries {
                let version = entry.version;
                past.replay(entry)
                    .map_err(|what| self.store.bad_entry(version, &what))?;
            }
        }
        Ok(Some(past.snapshot))
    }
}
