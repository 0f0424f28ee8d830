//! What all the calls of one handle share: connections, memory and counters.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use storage_core::{Properties, Result, SharedState, keys};

use super::connections::Connections;
use crate::config::positive;
use crate::metrics::Meter;

pub(crate) struct Resources {
    pub(crate) connections: Connections,
    pub(crate) memory: Arc<Memory>,
    pub(crate) retry_budget: u64,
    pub(crate) meter: Meter,
    pub(crate) jitter: Mutex<fastrand::Rng>,
    pub(crate) shared: SharedState,
}

impl Resources {
    pub(crate) fn new(properties: &Properties, jitter_seed: Option<u64>) -> Result<Self> {
        let connections = properties.number(&keys::MAX_CONNECTIONS)?.unwrap_or(64);
        let bytes = properties.size(&keys::MAX_BYTES_IN_FLIGHT)?;
        let bytes = positive(&keys::MAX_BYTES_IN_FLIGHT, bytes.unwrap_or(256 << 20))?;
        let jitter = jitter_seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
        Ok(Self {
            connections: Connections::new(positive(&keys::MAX_CONNECTIONS, connections)?),
            memory: Arc::new(Memory {
                total: bytes,
                free: AtomicU64::new(bytes),
            }),
            retry_budget: properties.number(&keys::RETRY_BUDGET)?.unwrap_or(500),
            meter: Meter::default(),
            jitter: Mutex::new(jitter),
            shared: SharedState::default(),
        })
    }
}

/// Limits the bytes that transfers buffer to run in parallel.
///
/// Nobody waits for it: a stream whose consumer has stopped could hold it for ever. A transfer
/// that is refused goes on one piece at a time.
pub(crate) struct Memory {
    pub(crate) total: u64,
    free: AtomicU64,
}

pub(crate) struct Reservation {
    memory: Arc<Memory>,
    bytes: u64,
}

impl Memory {
    /// Reserves `bytes` for a transfer that holds `held` already. One transfer may hold three
    /// times what it leaves free, so a lone one gets most, and several tend to equal shares.
    pub(crate) fn reserve(self: &Arc<Self>, bytes: u64, held: u64) -> Option<Reservation> {
        let take = |free: u64| free.checked_sub(bytes).filter(|_| held / 3 < free);
        let taken = self
            .free
            .fetch_update(Ordering::AcqRel, Ordering::Acquire, take);
        taken.ok().map(|_| Reservation {
            memory: self.clone(),
            bytes,
        })
    }
}

impl Reservation {
    /// Whether so much of the budget is taken that the bytes should be held with no slack.
    pub(crate) fn is_tight(&self) -> bool {
        self.memory.free.load(Ordering::Relaxed) < self.memory.total / 4 * 3
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.memory.free.fetch_add(self.bytes, Ordering::AcqRel);
    }
}
