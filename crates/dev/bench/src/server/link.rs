//! A network link with latency, bandwidth and stalls.

use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

/// The whole link carries this many connections' worth.
const LINK_CONNECTIONS: f64 = 32.0;
const STALL: Duration = Duration::from_secs(1);
/// Timers fire late, so a clock may catch up by this much, but an idle one saves up no more.
const CATCH_UP: Duration = Duration::from_millis(5);
/// Timers round up to this, so shorter waits are carried over.
const TICK: Duration = Duration::from_millis(1);

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Shape {
    round_trip: Duration,
    /// Of one connection.
    bytes_per_second: f64,
    stall_rate: f64,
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

    const fn new(round_trip_ms: u64, megabytes_per_second: f64) -> Self {
        Self {
            round_trip: Duration::from_millis(round_trip_ms),
            bytes_per_second: megabytes_per_second * 1e6,
            stall_rate: 0.0,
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
}

impl Link {
    pub fn new(shape: Shape, seed: u64) -> Self {
        Self {
            shape,
            free_at: Mutex::new(Instant::now()),
            rng: Mutex::new(fastrand::Rng::with_seed(seed)),
        }
    }

    /// TCP and TLS take a round trip each.
    pub async fn connect(&self) {
        wait_until(Instant::now() + 2 * self.shape.round_trip).await;
    }

    /// The wait for a reply's first byte. A page of a listing takes five times as long.
    pub async fn answer(&self, is_listing: bool) {
        let mut wait = self.shape.round_trip * if is_listing { 5 } else { 1 };
        if self.rng.lock().f64() < self.shape.stall_rate {
            wait += STALL;
        }
        wait_until(Instant::now() + wait).await;
    }

    /// Waits for `bytes` more of a body, whose earlier bytes were due at `due`.
    pub async fn carry(&self, due: &mut Instant, bytes: usize) {
        let alone = Duration::from_secs_f64(bytes as f64 / self.shape.bytes_per_second);
        let earliest = Instant::now() - CATCH_UP;
        let link_due = {
            let mut free_at = self.free_at.lock();
            *free_at = earliest.max(*free_at) + alone.div_f64(LINK_CONNECTIONS);
            *free_at
        };
        *due = link_due.max(earliest.max(*due) + alone);
        wait_until(*due).await;
    }
}

async fn wait_until(due: Instant) {
    if due > Instant::now() + TICK {
        sleep_until(due - TICK / 2).await;
    }
}
