//! A network link with latency, bandwidth and stalls.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

const STALL: Duration = Duration::from_secs(1);
const HOLD: Duration = Duration::from_secs(8);
const CRAWL_BYTES_PER_SECOND: f64 = 250e3;
/// The two stragglers are among these requests for an object's bytes, counted from 0.
const MAY_STRAGGLE: std::ops::Range<u64> = 1..19;
/// Timers fire late, so a clock may catch up by this much, but an idle one saves up no more.
const CATCH_UP: Duration = Duration::from_millis(5);
/// Timers round up to this, so shorter waits are carried over.
const TICK: Duration = Duration::from_millis(1);

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Shape {
    round_trip: Duration,
    /// Of one connection.
    bytes_per_second: f64,
    /// The whole link carries this many connections' worth.
    connections: f64,
    stall_rate: f64,
    straggling: Option<Straggling>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Straggling {
    Held,
    Crawls,
}

impl Shape {
    pub const UNSHAPED: Self = Self::new(0, 1e12);
    pub const NEAR: Self = Self::new(2, 200.0);
    pub const CLOUD: Self = Self::new(30, 20.0);
    pub const FAR: Self = Self::new(120, 8.0);
    pub const STALLS: Self = Self {
        stall_rate: 0.02,
        ..Self::CLOUD
    };
    pub const HELD: Self = Self {
        straggling: Some(Straggling::Held),
        ..Self::CLOUD
    };
    pub const CRAWL: Self = Self {
        straggling: Some(Straggling::Crawls),
        ..Self::CLOUD
    };
    pub const NARROW: Self = Self {
        connections: 0.5,
        ..Self::CLOUD
    };

    const fn new(round_trip_ms: u64, megabytes_per_second: f64) -> Self {
        Self {
            round_trip: Duration::from_millis(round_trip_ms),
            bytes_per_second: megabytes_per_second * 1e6,
            connections: 32.0,
            stall_rate: 0.0,
            straggling: None,
        }
    }

    /// Whether one connection leaves a CPU all but idle.
    pub fn is_slow(self) -> bool {
        self.round_trip >= Self::CLOUD.round_trip
    }
}

pub struct Link {
    shape: Shape,
    /// When all that has been put on the link will have crossed it.
    free_at: Mutex<Instant>,
    rng: Mutex<fastrand::Rng>,
    transfers: AtomicU64,
    stragglers: Vec<u64>,
}

impl Link {
    pub fn new(shape: Shape, seed: u64) -> Self {
        Self {
            shape,
            free_at: Mutex::new(Instant::now()),
            rng: Mutex::new(fastrand::Rng::with_seed(seed)),
            transfers: AtomicU64::new(0),
            stragglers: fastrand::Rng::with_seed(seed).choose_multiple(MAY_STRAGGLE, 2),
        }
    }

    /// What befalls the next request for an object's bytes.
    pub fn next_transfer(&self) -> Option<Straggling> {
        let number = self.transfers.fetch_add(1, Relaxed);
        let straggling = self.shape.straggling;
        straggling.filter(|_| self.stragglers.contains(&number))
    }

    /// TCP and TLS take a round trip each.
    pub async fn connect(&self) {
        wait_until(Instant::now() + 2 * self.shape.round_trip).await;
    }

    /// The wait for a reply's first byte. A page of a listing takes five times as long.
    pub async fn answer(&self, is_listing: bool, straggling: Option<Straggling>) {
        let mut wait = self.shape.round_trip * if is_listing { 5 } else { 1 };
        if self.rng.lock().f64() < self.shape.stall_rate {
            wait += STALL;
        }
        if straggling == Some(Straggling::Held) {
            wait += HOLD;
        }
        wait_until(Instant::now() + wait).await;
    }

    /// Waits for `bytes` more of a body, whose earlier bytes were due at `due`.
    pub async fn carry(&self, due: &mut Instant, bytes: usize, straggling: Option<Straggling>) {
        let alone = Duration::from_secs_f64(bytes as f64 / self.shape.bytes_per_second);
        let earliest = Instant::now() - CATCH_UP;
        let link_due = {
            let mut free_at = self.free_at.lock();
            *free_at = earliest.max(*free_at) + alone.div_f64(self.shape.connections);
            *free_at
        };
        let own = match straggling {
            Some(Straggling::Crawls) => {
                Duration::from_secs_f64(bytes as f64 / CRAWL_BYTES_PER_SECOND)
            }
            _ => alone,
        };
        *due = link_due.max(earliest.max(*due) + own);
        wait_until(*due).await;
    }
}

async fn wait_until(due: Instant) {
    if due > Instant::now() + TICK {
        sleep_until(due - TICK / 2).await;
    }
}
