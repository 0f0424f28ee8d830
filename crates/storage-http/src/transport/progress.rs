//! Telling a slow request from a stalled one.
//!
//! Buffers on the way take the last bytes of an upload long before the store does. On a slow link
//! that many uploads share, all of them can seem to stand still while the link is full. So those
//! that have gone quiet are given the time that their hidden bytes need together.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// About the most that buffers hide of one upload.
const MOST_HIDDEN: u64 = 4 << 20;
/// The slowest link that is waited for carries this much in one stall timeout.
const BYTES_PER_STALL: f64 = (2 << 20) as f64;
/// Bounds the wait for a store that takes much and then hangs, in stall timeouts.
const MOST_STALLS: f64 = 16.0;
/// Buffers hold up to about this many times what a connection takes between two pauses.
const HIDDEN_PAUSES: u32 = 4;

/// What the uploads of one pool share.
#[derive(Default)]
pub(super) struct Uplink(Mutex<Backlog>);

#[derive(Default)]
struct Backlog {
    /// The hidden bytes of uploads that have been quiet for a stall timeout.
    bytes: u64,
    /// When one of those was last answered.
    last_answer: Option<Instant>,
}

/// How much of a request its connection has taken.
#[derive(Clone, Default)]
pub(super) struct Progress(Arc<Mutex<Option<Sending>>>);

#[derive(Clone, Copy)]
struct Sending {
    last_step: Instant,
    longest_pause: Duration,
    bytes: u64,
    is_handed_over: bool,
}

impl Progress {
    pub(super) fn step(&self, bytes: u64, is_handed_over: bool) {
        let now = Instant::now();
        let mut sending = self.0.lock();
        let longest_pause = sending.map_or(Duration::ZERO, |before| {
            before.longest_pause.max(now - before.last_step)
        });
        *sending = Some(Sending {
            last_step: now,
            longest_pause,
            bytes,
            is_handed_over,
        });
    }

    pub(super) fn is_handed_over(&self) -> bool {
        self.0.lock().is_some_and(|sending| sending.is_handed_over)
    }
}

/// Decides when one request has stalled.
pub(super) struct StallWatch<'a> {
    progress: Progress,
    uplink: &'a Uplink,
    stall: Duration,
    /// When it has stalled if no connection has taken it.
    unsent_deadline: Instant,
    /// Its share of the uplink's backlog.
    hidden: u64,
}

impl<'a> StallWatch<'a> {
    pub(super) fn new(
        progress: Progress,
        uplink: &'a Uplink,
        stall: Duration,
        connect_timeout: Duration,
    ) -> Self {
        Self {
            progress,
            uplink,
            stall,
            unsent_deadline: Instant::now() + connect_timeout + stall,
            hidden: 0,
        }
    }

    /// When to ask again. A time in the past means that the request has stalled.
    pub(super) fn next_check(&mut self) -> Instant {
        let now = Instant::now();
        let Some(sending) = *self.progress.0.lock() else {
            return self.unsent_deadline.min(now + self.stall);
        };
        let mut quiet_from = sending.last_step + self.stall;
        if now < quiet_from || sending.bytes == 0 {
            return quiet_from;
        }
        let mut backlog = self.uplink.0.lock();
        let hidden = sending.bytes.min(MOST_HIDDEN);
        backlog.bytes += hidden - std::mem::replace(&mut self.hidden, hidden);
        if let Some(answer) = backlog.last_answer {
            quiet_from = quiet_from.max(answer + self.stall);
        }
        let stalls = (backlog.bytes as f64 / BYTES_PER_STALL).min(MOST_STALLS);
        let by_pauses = match sending.is_handed_over {
            true => sending.longest_pause * HIDDEN_PAUSES,
            false => Duration::ZERO,
        };
        quiet_from + self.stall.mul_f64(stalls).max(by_pauses)
    }

    pub(super) fn answered(self) {
        if self.hidden > 0 {
            self.uplink.0.lock().last_answer = Some(Instant::now());
        }
    }
}

impl Drop for StallWatch<'_> {
    fn drop(&mut self) {
        if self.hidden > 0 {
            self.uplink.0.lock().bytes -= self.hidden;
        }
    }
}
