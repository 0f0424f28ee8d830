//! The end of a log, as one process has seen it.

use std::fmt;
use std::sync::Arc;

use rpds::RedBlackTreeMapSync;

use crate::{Entry, Snapshot, State};

/// How many entries a head keeps in memory.
pub(super) const RECENT_ENTRIES: u64 = 128;

/// The [`Publisher::Head`](crate::Publisher::Head) of a [`Log`](crate::Log).
#[derive(Clone)]
pub struct LogHead<S: State> {
    pub(super) snapshot: Snapshot<S>,
    /// The entries up to this version were checked against the boundary. A later one may be the
    /// work of a stalled writer, in the place of an expired entry.
    pub(super) confirmed: u64,
    /// The last entries, with no gap up to the head.
    pub(super) recent: RedBlackTreeMapSync<u64, Arc<Entry<S::Change>>>,
}

impl<S: State> LogHead<S> {
    /// A head that is known to exist.
    pub(super) fn at(snapshot: Snapshot<S>) -> Self {
        Self {
            confirmed: snapshot.version(),
            snapshot,
            recent: RedBlackTreeMapSync::default(),
        }
    }

    pub(super) fn version(&self) -> u64 {
        self.snapshot.version()
    }

    /// Whether a boundary that was read after all its entries shows that none replaced an expired one.
    pub(super) fn is_valid_at(&self, boundary: u64) -> bool {
        boundary <= self.confirmed.saturating_add(1) && boundary <= self.version()
    }

    pub(super) fn push(&mut self, entry: Arc<Entry<S::Change>>, next: Snapshot<S>) {
        self.recent
            .remove_mut(&entry.version.saturating_sub(RECENT_ENTRIES));
        self.recent.insert_mut(entry.version, entry);
        self.snapshot = next;
    }

    /// Applies the next entry, or says what is wrong with it.
    pub(super) fn replay(&mut self, entry: Arc<Entry<S::Change>>) -> Result<(), String> {
        if entry.parent != self.snapshot.entry_id() {
            return Err(BROKEN_LINK.to_owned());
        }
        let mut state = self.snapshot.state().clone();
        let applied = entry.changes().try_for_each(|change| state.apply(change));
        applied.map_err(|clash| format!("does not apply: {clash}"))?;
        let next = Snapshot::new(entry.version, entry.id, state);
        self.push(entry, next);
        Ok(())
    }
}

pub(super) const BROKEN_LINK: &str = "does not follow the entry before it";

impl<S: State> AsRef<Snapshot<S>> for LogHead<S> {
    fn as_ref(&self) -> &Snapshot<S> {
        &self.snapshot
    }
}

impl<S: State> fmt::Debug for LogHead<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LogHead").field(&self.snapshot).finish()
    }
}
