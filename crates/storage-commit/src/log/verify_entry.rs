//! Whether an entry that could be created is part of the log. Its version may have been free only
//! because the log was deleted, or because the real entry has expired or gone missing.

use std::time::Duration;

use futures::future;
use storage_io::{Error, ErrorKind, Result};
use tokio::time::Instant;

use super::{Inner, LogHead};
use crate::conditional::deleted;
use crate::{Entry, State};

/// The longest time between the entries of a run.
const RUN: Duration = Duration::from_secs(1);

impl<S: State> Inner<S> {
    /// For an `entry` of `head`: `NotFound` if the log was deleted, and `Corrupt` if the entries
    /// past `head` do not follow it. The known boundary is then one that was read after both.
    pub(super) async fn verify(&self, head: &LogHead<S>, entry: &Entry<S::Change>) -> Result<()> {
        let (version, began) = (head.version(), Instant::now());
        let listed = match self.is_in_a_run(entry) {
            true => self.store.check_next(version).await?,
            false => {
                let (after, parent) = (self.store.check_after(version), self.check_parent(entry));
                future::try_join(after, parent).await?.0
            }
        };
        if listed > version && self.store.known_boundary() <= version {
            let mut head = head.clone();
            head.confirmed = version;
            let window = (listed - version).saturating_add(1);
            self.confirmed_walk(head, window, listed, false).await?;
        } else {
            *self.last_end.lock() = Some((entry.id, began));
        }
        Ok(())
    }

    /// Whether `entry` is a busy writer's, and follows one that ended the log a moment ago. A gap
    /// would have had to be written and deleted since, so a listing's time is not spent on it.
    fn is_in_a_run(&self, entry: &Entry<S::Change>) -> bool {
        let follows = |(id, seen): (_, Instant)| entry.parent == Some(id) && seen.elapsed() < RUN;
        entry.commits.len() > 1
            && self.store.layout().id.is_some()
            && self.last_end.lock().is_some_and(follows)
    }

    /// A log of format 1 has no root, so the entry before stands in for it.
    async fn check_parent(&self, entry: &Entry<S::Change>) -> Result<()> {
        let store = &self.store;
        if store.layout().id.is_some() || entry.parent.is_none() {
            return Ok(());
        }
        let is_there = match store.entry(entry.version - 1).await? {
            Some(found) if Some(found.id) == entry.parent => true,
            Some(_) => store.boundary().await? >= entry.version,
            None => {
                let checkpoint = store.latest_checkpoint().await?;
                checkpoint.is_some_and(|manifest| manifest.version >= entry.version - 1)
                    || store.boundary().await? >= entry.version
            }
        };
        match is_there {
            true => Ok(()),
            false => Err(deleted(&store.layout().table)),
        }
    }

    /// Whether `entry`, which was refused with `refusal`, was certainly never part of the log.
    pub(super) async fn is_orphan(
        &self,
        entry: &Entry<S::Change>,
        refusal: &Error,
    ) -> Result<bool> {
        let (store, version) = (&self.store, entry.version);
        let id_at = async |version| Ok::<_, Error>(store.entry(version).await?.map(|e| e.id));
        match refusal.kind() {
            // Had it come before the log was deleted, it would have gone too.
            ErrorKind::NotFound => Ok(id_at(version).await? == Some(entry.id)
                && (version == 1 || id_at(version - 1).await? != entry.parent)),
            ErrorKind::Corrupt => {
                Ok(self.fills_a_gap(entry).await? && store.boundary().await? <= version)
            }
            _ => Ok(false),
        }
    }

    async fn fills_a_gap(&self, entry: &Entry<S::Change>) -> Result<bool> {
        let store = &self.store;
        // Listed first, so that a successor that lands meanwhile cannot pass for one past a gap.
        let later = store.listed(entry.version).await?.min();
        if let Some(next) = store.entry(entry.version + 1).await? {
            return Ok(next.parent != Some(entry.id));
        }
        let Some(later) = later else {
            return Ok(false);
        };
        // By the store's own clock, what descends from an entry is not written before it.
        let stat = |version| store.storage.stat(store.layout().entry(version));
        let (later, ours) = future::try_join(stat(later), stat(entry.version)).await?;
        Ok(later.modified.is_some() && later.modified < ours.modified)
    }
}
