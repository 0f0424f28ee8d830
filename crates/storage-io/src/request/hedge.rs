//! Sending a read again when it is slow to start.

use std::collections::VecDeque;
use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use storage_core::{Capability, Result};
use tokio::time::{Instant, sleep, timeout};

use super::{Lane, Target};

const SAMPLES: usize = 128;
/// The delay is worked out anew after this many reads.
const SAMPLES_PER_UPDATE: u64 = 16;
/// Until then it is long enough to open a connection to the other side of the world.
const FIRST_DELAY: Duration = Duration::from_secs(1);
/// Below this, a slow start is more likely our own scheduling than the store's.
const MIN_DELAY: Duration = Duration::from_millis(20);
/// Each read earns this many hedges, which bounds the extra requests at 4%. Two are on credit.
const EARNED_PER_READ: f64 = 0.04;
const MOST_SAVED: f64 = 16.0;

/// Learns how long a store's reads take to start.
#[derive(Default)]
pub(crate) struct Hedger(Mutex<State>);

#[derive(Default)]
struct State {
    recent: VecDeque<Duration>,
    reads: u64,
    delay: Option<Duration>,
    tokens: f64,
}

impl Hedger {
    /// The pieces of a transfer need no first guess, as they are judged by each other.
    fn delay(&self, lane: Lane) -> Option<Duration> {
        let state = self.0.lock();
        let doubled = state.recent.iter().map(|latency| *latency * 2);
        let guess = || (lane != Lane::Bulk).then(|| doubled.fold(FIRST_DELAY, Duration::max));
        state.delay.or_else(guess)
    }

    fn record(&self, latency: Duration) {
        let mut state = self.0.lock();
        if state.recent.len() == SAMPLES {
            state.recent.pop_front();
        }
        state.recent.push_back(latency);
        state.tokens = (state.tokens + EARNED_PER_READ).min(MOST_SAVED);
        state.reads += 1;
        if state.reads.is_multiple_of(SAMPLES_PER_UPDATE) {
            // The 90th percentile stays clear of the stalls themselves.
            let mut recent = Vec::from(state.recent.clone());
            let rank = recent.len() * 9 / 10;
            let (_, usual, _) = recent.select_nth_unstable(rank);
            state.delay = Some((*usual * 2).max(MIN_DELAY));
        }
    }

    fn spend(&self) -> bool {
        let mut state = self.0.lock();
        let is_allowed = state.tokens >= 1.0 || state.delay.is_none() && state.tokens >= -1.0;
        if is_allowed {
            state.tokens -= 1.0;
        }
        is_allowed
    }
}

impl Target {
    /// Makes one attempt at a read, and a second beside it if the first is unusually slow.
    pub(crate) async fn hedged<T, F>(&self, lane: Lane, read: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let store = &self.store;
        if !store.settings.hedge_reads || !self.has(Capability::Remote) {
            return self.send(0, read()).await;
        }
        let started = Instant::now();
        let delay = store.hedger.delay(lane);
        let mut first = pin!(self.send(0, read()));
        let prompt = match delay {
            Some(delay) => timeout(delay, &mut first).await.ok(),
            None => Some((&mut first).await),
        };
        let result = match prompt {
            Some(result) => result,
            None => Box::pin(self.race(first, read)).await,
        };
        if result.is_ok() {
            store.hedger.record(started.elapsed());
        }
        result
    }

    /// Hedges a read that is `late`, and once more if the hedge is too. Only their success counts.
    async fn race<T, F>(
        &self,
        late: impl Future<Output = Result<T>>,
        read: impl Fn() -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let (store, read) = (&self.store, &read);
        let hedge = |wait| async move {
            if let Some(wait) = wait {
                sleep(wait).await;
            }
            if !store.is_throttled()
                && let Some(_connection) = store.resources.connections.try_acquire()
                && store.hedger.spend()
            {
                self.count(None, |row| row.hedges += 1);
                if let Ok(reply) = self.send(0, read()).await {
                    return Ok(reply);
                }
            }
            pending().await
        };
        let again = store.hedger.delay(Lane::Single).max(Some(FIRST_DELAY));
        tokio::select! {
            biased;
            result = late => result,
            result = hedge(None) => result,
            result = hedge(again) => result,
        }
    }
}
