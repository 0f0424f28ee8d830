//! When checkpoints are written: in the background, after the commit that makes one due.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::{Handle, Id};
use tokio::time::timeout;

use super::Inner;
use super::checkpoint_write::SectionCache;
use crate::State;

/// For this many versions, a checkpoint is left to the writer whose commit made it due.
const GRACE: u64 = 4;

/// The longest that a commit waits for an overdue checkpoint.
const MAX_WAIT: Duration = Duration::from_secs(10);

type Lock = tokio::sync::Mutex<()>;

pub(super) struct Checkpointer {
    interval: u64,
    /// The latest version that is known to have a checkpoint, or at which one was tried.
    last: AtomicU64,
    has_committed: AtomicBool,
    locks: Mutex<HashMap<Option<Id>, Weak<Lock>>>,
    pub(super) sections: Mutex<SectionCache>,
}

impl Checkpointer {
    pub(super) fn new(interval: u64) -> Self {
        Self {
            interval,
            last: AtomicU64::new(0),
            has_committed: AtomicBool::new(false),
            locks: Mutex::default(),
            sections: Mutex::default(),
        }
    }

    pub(super) fn note(&self, version: u64) {
        self.last.fetch_max(version, SeqCst);
    }

    fn lag(&self, version: u64) -> u64 {
        version.saturating_sub(self.last.load(SeqCst))
    }

    /// The lock that is held while a checkpoint is written. It only saves work, so each runtime has
    /// its own: one that has gone idle in the middle of a checkpoint holds up no other.
    pub(super) fn mutex(&self) -> Arc<Lock> {
        let runtime = Handle::try_current().ok().map(|runtime| runtime.id());
        let mut locks = self.locks.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks
            .get(&runtime)
            .and_then(Weak::upgrade)
            .unwrap_or_default();
        locks.insert(runtime, Arc::downgrade(&lock));
        lock
    }
}

impl<S: State> Inner<S> {
    /// Called after this process has published `version`. It never fails the commit.
    pub(super) async fn checkpoint_if_due(self: &Arc<Self>, version: u64) {
        let checkpointer = &self.checkpointer;
        let is_first = !checkpointer.has_committed.swap(true, SeqCst);
        let interval = checkpointer.interval;
        // Going by the version gives each checkpoint one writer, however many are racing.
        let is_overdue = checkpointer.lag(version) >= interval.saturating_add(GRACE);
        if !is_overdue && !version.is_multiple_of(interval) {
            return;
        }
        let Ok(guard) = checkpointer.mutex().try_lock_owned() else {
            return;
        };
        let log = self.clone();
        let task = tokio::spawn(async move {
            let _guard = guard;
            let mut min_gap = if is_overdue { interval } else { 1 };
            loop {
                let head = log.heads.lock().confirmed.clone();
                if let Err(error) = log.write_checkpoint(&head, min_gap).await {
                    tracing::warn!(%error, "could not write a checkpoint");
                    return log.checkpointer.note(head.version());
                }
                let reached = log.heads.lock().confirmed.version();
                if reached - head.version() < interval {
                    return;
                }
                min_gap = interval;
            }
        });
        // Processes that commit once and exit would otherwise never finish one.
        if is_first && is_overdue && timeout(MAX_WAIT, task).await.is_err() {
            tracing::debug!("an overdue checkpoint goes on in the background");
        }
    }
}
