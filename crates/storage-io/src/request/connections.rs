//! The budget for requests in flight.
//!
//! A request gives its slot up only when it is polled to its end. So the budget must survive
//! callers that park their futures, and runtimes that go idle with our tasks on them.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use storage_core::Result;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep;

use super::{joined, spawn};

/// With every slot taken and none given up for this long, their holders may be on a runtime
/// that no longer runs.
const STUCK_AFTER: Duration = Duration::from_secs(3);

/// What a request is part of, which decides the slots that it may take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    /// It stands alone.
    Single,
    /// It opens a read, which may prove large.
    Opening,
    /// It is one of the many that a large job is split into.
    Bulk,
}

/// Bulk requests leave an eighth of the slots free, and opening ones half of those, so that a
/// small call does not queue behind large ones.
pub(crate) struct Connections {
    /// From the narrowest. A request takes a slot in its lane's pool and in each wider one.
    pools: [Pool; 3],
    /// For calls that run inside their caller's future.
    inline: Semaphore,
    pub(crate) bulk_count: usize,
}

pub(crate) struct Connection {
    slots: [Option<Slot>; 3],
}

impl Connections {
    pub(super) fn new(count: u64) -> Self {
        let count = count.min(1 << 20) as usize;
        let eighth = count.div_ceil(8);
        let sizes = [count - eighth, count - eighth / 2, count].map(|size| size.max(1));
        let spares = Arc::new(Semaphore::new(eighth));
        Self {
            pools: sizes.map(|size| Pool::new(size, spares.clone())),
            inline: Semaphore::new(count / 2),
            bulk_count: sizes[0],
        }
    }

    pub(crate) async fn acquire(&self, lane: Lane) -> Connection {
        let narrowest = match lane {
            Lane::Bulk => 0,
            Lane::Opening => 1,
            Lane::Single => 2,
        };
        let mut connection = Connection {
            slots: [None, None, None],
        };
        for (pool, slot) in self.pools.iter().zip(&mut connection.slots).skip(narrowest) {
            *slot = pool.acquire().await;
            // A spare slot is enough by itself, and must not use up those kept for small calls.
            if slot.as_ref().is_some_and(Slot::is_spare) {
                break;
            }
        }
        connection
    }

    pub(crate) fn try_acquire(&self) -> Option<Connection> {
        Some(Connection {
            slots: [None, None, Some(self.pools[2].try_acquire()?)],
        })
    }

    /// Runs a call that makes one request at a time, apart from those that it spawns.
    ///
    /// A caller may stop polling it, as `buffer_unordered` does while its consumer awaits another
    /// call. Only half of the slots can be parked so: further calls run as tasks of their own.
    pub(crate) async fn run_call<T: Send + 'static>(
        &self,
        call: Pin<Box<impl Future<Output = Result<T>> + Send + 'static>>,
    ) -> Result<T> {
        match self.inline.try_acquire() {
            Ok(_inline) => call.await,
            Err(_) => joined(spawn(call).await),
        }
    }
}

struct Pool {
    slots: Arc<Semaphore>,
    /// A few extra slots that keep work going, slowly, while the slots are stuck.
    spares: Arc<Semaphore>,
    releases: Arc<AtomicU64>,
    /// The count of releases when the slots were last found stuck.
    stuck_at: AtomicU64,
}

struct Slot {
    _permit: OwnedSemaphorePermit,
    releases: Option<Arc<AtomicU64>>,
}

impl Slot {
    fn is_spare(&self) -> bool {
        self.releases.is_none()
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(releases) = &self.releases {
            releases.fetch_add(1, Ordering::Relaxed);
        }
    }
}

impl Pool {
    fn new(slots: usize, spares: Arc<Semaphore>) -> Self {
        Self {
            slots: Arc::new(Semaphore::new(slots)),
            spares,
            releases: Arc::default(),
            stuck_at: AtomicU64::new(u64::MAX),
        }
    }

    fn try_acquire(&self) -> Option<Slot> {
        let permit = self.slots.clone().try_acquire_owned().ok()?;
        Some(self.slot(permit))
    }

    /// Always gives a slot, as the semaphores are never closed.
    async fn acquire(&self) -> Option<Slot> {
        if let Some(slot) = self.try_acquire() {
            return Some(slot);
        }
        tokio::select! {
            biased;
            permit = self.slots.clone().acquire_owned() => Some(self.slot(permit.ok()?)),
            slot = self.acquire_spare() => slot,
        }
    }

    async fn acquire_spare(&self) -> Option<Slot> {
        let releases = || self.releases.load(Ordering::Relaxed);
        loop {
            let seen = releases();
            if self.stuck_at.load(Ordering::Relaxed) != seen {
                sleep(STUCK_AFTER).await;
            }
            if releases() != seen {
                continue;
            }
            self.stuck_at.store(seen, Ordering::Relaxed);
            let permit = self.spares.clone().acquire_owned().await.ok()?;
            if releases() == seen {
                return Some(Slot {
                    _permit: permit,
                    releases: None,
                });
            }
        }
    }

    fn slot(&self, permit: OwnedSemaphorePermit) -> Slot {
        Slot {
            _permit: permit,
            releases: Some(self.releases.clone()),
        }
    }
}
