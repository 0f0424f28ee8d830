//! What a listing shows of the end of a log.

use futures::future;
use storage_io::{Capability, Entry, Location, Result, Version};

use super::layout::{self, Layout};
use super::store::Store;
use crate::State;

impl<S: State> Store<S> {
    /// The highest version past `after` that a listing shows, or else `after`.
    pub(super) async fn last_listed(&self, after: u64) -> Result<u64> {
        Ok(self.listed(after).await?.max().unwrap_or(after))
    }

    /// The versions past `after` that a listing shows, in no order.
    pub(super) async fn listed(&self, after: u64) -> Result<impl Iterator<Item = u64>> {
        let layout = self.layout();
        let rows = match self.lists_from_a_key() {
            true => self.rows_after(layout, after).await?,
            false => self.rows_by_shard(layout, after).await?,
        };
        Ok(versions(layout, &rows).into_iter())
    }

    /// Checks the root, reads the boundary, and gives the highest version that is listed, or else
    /// `version`. One listing does all three while neither object has changed.
    pub(super) async fn check_after(&self, version: u64) -> Result<u64> {
        let layout = self.layout();
        if layout.id.is_none() {
            let looked = future::try_join(self.last_listed(version), self.boundary());
            return Ok(looked.await?.0);
        }
        let read_both = || future::try_join(self.check_root(), self.boundary());
        if !self.lists_from_a_key() {
            let looked = future::try_join(self.last_listed(version), read_both());
            return Ok(looked.await?.0);
        }
        let rows = self.rows_after(layout, version - 1).await?;
        let is_unchanged = |at: &Location, seen: Option<Version>| {
            let row = rows.iter().find(|row| row.location.key() == at.key());
            seen.is_some() && seen == row.and_then(|row| row.metadata.as_ref()?.version.clone())
        };
        let (last, seen) = (
            versions(layout, &rows).into_iter().max(),
            self.seen.lock().clone(),
        );
        // A listing that lacks `version` itself may be out of date.
        if last.is_none()
            || !is_unchanged(&layout.root, seen.root)
            || !is_unchanged(&layout.boundary, seen.boundary)
        {
            read_both().await?;
        }
        Ok(last.unwrap_or(version))
    }

    /// Like [`check_after`](Self::check_after), by reads alone. It sees only the next version.
    pub(super) async fn check_next(&self, version: u64) -> Result<u64> {
        let next = self.storage.exists(self.layout().entry(version + 1));
        let (has_next, ..) = future::try_join3(next, self.check_root(), self.boundary()).await?;
        Ok(version + u64::from(has_next))
    }

    fn lists_from_a_key(&self) -> bool {
        self.can(Capability::List) && self.can(Capability::StartAfter)
    }

    /// The entries past `after`, and all else in the log that sorts after them.
    async fn rows_after(&self, layout: &Layout, after: u64) -> Result<Vec<Entry>> {
        let start = layout.entry(after);
        let start = start.key_within(layout.log.key()).unwrap_or_default();
        let listing = self.storage.list(&layout.log).recursive();
        listing.start_after(start).await
    }

    /// The search ends at the first empty folder beyond that of the next version.
    async fn rows_by_shard(&self, layout: &Layout, after: u64) -> Result<Vec<Entry>> {
        let list = |shard| {
            let listing = self.storage.list(layout.shard(shard)).recursive();
            listing.start_after(layout::entry_name(after)).into_future()
        };
        let (mut rows, mut shard) = (Vec::new(), layout::shard_of(after.saturating_add(1)));
        while self.can(Capability::List) {
            let (here, beyond) = future::try_join(list(shard), list(shard + 1)).await?;
            let has_ended = beyond.is_empty();
            rows.extend(here.into_iter().chain(beyond));
            if has_ended {
                break;
            }
            shard += 2;
        }
        Ok(rows)
    }
}

/// Leaves out what is not one of this log's entries, such as those of an earlier log.
fn versions(layout: &Layout, rows: &[Entry]) -> Vec<u64> {
    let version = |row: &Entry| {
        let version = layout::listed_version(&row.location)?;
        (layout.entry(version).key() == row.location.key()).then_some(version)
    };
    rows.iter().filter_map(version).collect()
}
