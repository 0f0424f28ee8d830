//! How large the pieces of a read are, and how many run at once.
//!
//! As many as the budgets allow, with one exception. From a store so near and fast that a few
//! connections keep every core busy, more would only cost CPU and memory.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::time::Instant;

use super::fetch::Fetch;
use crate::request::Store;

const MIB: u64 = 1 << 20;
pub(super) const MIN_PIECE: u64 = MIB;
const MAX_PIECE: u64 = 8 * MIB;

/// A store whose first reply starts sooner than this is near.
const NEAR: Duration = Duration::from_millis(10);
/// How long the first piece from a near store runs alone, to show the speed of one connection.
const TRIAL: Duration = Duration::from_millis(4);
/// The bytes in flight on a narrow read. A read no longer than this is not worth a trial.
const WINDOW: u64 = 32 * MIB;
/// Bytes a second that are more than one core can receive, and that are surely less.
const CORE_AT_MOST: f64 = 4000e6;
const CORE_AT_LEAST: f64 = 200e6;
/// A connection that is faster than this is held back only by a core, so few more than cores help.
const UNTHROTTLED: f64 = 600e6;
/// A narrow read is judged by its speed only after this long.
const GRACE: Duration = Duration::from_millis(50);

static CORES: LazyLock<f64> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get) as f64);

pub(super) struct Pace {
    store: Arc<Store>,
    piece_size: u64,
    narrow: Option<Narrow>,
}

struct Narrow {
    concurrency: usize,
    piece_size: u64,
    since: Instant,
    bytes_done: u64,
}

impl Pace {
    /// Enough pieces of `len` bytes to use every connection.
    pub(super) fn full(store: &Arc<Store>, len: u64) -> Self {
        Self {
            store: store.clone(),
            piece_size: piece_size(store, len, store.resources.connections.bulk_count),
            narrow: None,
        }
    }

    /// For a read of `len` bytes whose `first` piece took `latency` to start.
    pub(super) async fn after(
        first: &mut Fetch,
        latency: Duration,
        store: &Arc<Store>,
        len: u64,
    ) -> Self {
        let mut pace = Self::full(store, len);
        if latency >= NEAR || len <= WINDOW {
            return pace;
        }
        let since = Instant::now();
        let bytes = first.look_ahead(since + TRIAL).await;
        let seconds = since.elapsed().as_secs_f64().max(1e-6);
        let enough = match bytes as f64 / seconds {
            UNTHROTTLED.. => *CORES * 1.5,
            speed => *CORES * CORE_AT_MOST / speed,
        };
        let concurrency = (enough.ceil() as usize).max(2);
        if concurrency < store.resources.connections.bulk_count {
            pace.narrow = Some(Narrow {
                concurrency,
                piece_size: piece_size(store, WINDOW, concurrency),
                since,
                bytes_done: 0,
            });
        }
        pace
    }

    pub(super) fn concurrency(&self) -> usize {
        let narrow = self.narrow.as_ref().map(|narrow| narrow.concurrency);
        self.store.concurrency().min(narrow.unwrap_or(usize::MAX))
    }

    /// A narrow read starts with small pieces, so that it soon shows if it is too slow.
    pub(super) fn piece_size(&self) -> u64 {
        match &self.narrow {
            Some(narrow) => (narrow.bytes_done / 2).clamp(MIN_PIECE, narrow.piece_size),
            None => self.piece_size,
        }
    }

    /// Goes to full concurrency for good if the first piece was faster than the rest, as from a cache.
    pub(super) fn piece_done(&mut self, len: u64) {
        self.narrow.take_if(|narrow| {
            narrow.bytes_done += len;
            let elapsed = narrow.since.elapsed();
            let expected = *CORES * CORE_AT_LEAST * elapsed.saturating_sub(GRACE).as_secs_f64();
            (narrow.bytes_done as f64) < expected
        });
    }
}

/// Small enough that a piece on every connection fits the memory budget.
fn piece_size(store: &Store, len: u64, concurrency: usize) -> u64 {
    let affordable = store.resources.memory.total / 4 * 3 / concurrency as u64;
    let share = len.div_ceil(concurrency as u64).min(affordable);
    share.clamp(MIN_PIECE, MAX_PIECE)
}
