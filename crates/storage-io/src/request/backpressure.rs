//! Slowing down for a store that throttles, or is down.
//!
//! Each attempt that the store turns away costs a token of the retry budget. Once those are spent,
//! every attempt needs a token to start. An answer gives the token back with a little more, and a
//! failure does not, so the requests in flight settle at what the store can take. Time brings
//! tokens too, so no caller that stops polling can hold the others up for good.

use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use storage_core::{Error, ErrorClass, ErrorKind};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

/// What an answer earns. It bounds the failures at a fifth of the answers.
const EARNED: f64 = 0.2;
/// With this many tokens to spare and nobody waiting, attempts start freely again.
const PLENTY: f64 = 8.0;
/// How often a store with nothing in flight is tried, at first and once it has failed for `OUTAGE`.
const PROBE: Duration = Duration::from_millis(100);
const OUTAGE_PROBE: Duration = Duration::from_secs(1);
const OUTAGE: Duration = Duration::from_secs(2);

/// Whether `error` says that the store, or the way to it, takes no more for now.
pub(super) fn is_back_pressure(error: &Error) -> bool {
    error.class() == ErrorClass::Transient && error.kind() != ErrorKind::Contended
}

pub(crate) struct Backpressure {
    budget: f64,
    /// How long a store may fail everything before requests stop waiting for it.
    give_up_after: Duration,
    state: Mutex<State>,
    token_came: Notify,
}

struct State {
    tokens: f64,
    is_rate_limited: bool,
    in_flight: u32,
    waiting: u32,
    refilled_at: Instant,
    has_answered: bool,
    /// The first failure since the last answer.
    failing_since: Option<Instant>,
}

/// Permission to make one attempt.
pub(crate) struct Permit<'a> {
    backpressure: &'a Backpressure,
    has_token: bool,
}

impl Backpressure {
    pub(super) fn new(budget: u64, give_up_after: Duration) -> Self {
        Self {
            budget: budget as f64,
            give_up_after,
            state: Mutex::new(State {
                tokens: budget as f64,
                is_rate_limited: false,
                in_flight: 0,
                waiting: 0,
                refilled_at: Instant::now(),
                has_answered: false,
                failing_since: None,
            }),
            token_came: Notify::new(),
        }
    }

    pub(super) fn has_answered(&self) -> bool {
        self.state.lock().has_answered
    }

    /// Whether attempts wait their turn, and some get through.
    pub(super) fn is_slow_but_serving(&self) -> bool {
        let state = self.state.lock();
        let is_recent = |since: Instant| since.elapsed() < OUTAGE;
        state.is_rate_limited && state.has_answered && state.failing_since.is_none_or(is_recent)
    }

    pub(super) fn allows_retries(&self) -> bool {
        self.budget > 0.0 && !self.is_down(&self.state.lock())
    }

    /// Waits until the store has room, or is taken to be down.
    pub(super) async fn admit(&self) -> Permit<'_> {
        if let Some(permit) = self.try_admit(false) {
            return permit;
        }
        self.state.lock().waiting += 1;
        let _waiting = Waiting(self);
        loop {
            // Kept across the timeouts, and with it the place in the queue.
            let mut token_came = pin!(self.token_came.notified());
            loop {
                let pause = PROBE * self.state.lock().waiting.min(10);
                let was_woken = timeout(pause, &mut token_came).await.is_ok();
                if let Some(permit) = self.try_admit(true) {
                    return permit;
                } else if was_woken {
                    break;
                }
            }
        }
    }

    fn try_admit(&self, has_waited: bool) -> Option<Permit<'_>> {
        let mut state = self.state.lock();
        self.refill(&mut state);
        state.is_rate_limited &= state.tokens < PLENTY || state.waiting > 0;
        let has_token = state.is_rate_limited && !self.is_down(&state);
        if has_token {
            if state.tokens < 1.0 || state.waiting > 0 && !has_waited {
                return None;
            }
            state.tokens -= 1.0;
        }
        state.in_flight += 1;
        self.wake_next(&state);
        Some(Permit {
            backpressure: self,
            has_token,
        })
    }

    /// The more requests are in flight, the less is one more needed.
    fn refill(&self, state: &mut State) {
        let now = Instant::now();
        let elapsed = now - std::mem::replace(&mut state.refilled_at, now);
        let is_outage = state.failing_since.is_some_and(|at| now - at > OUTAGE);
        let probe = if is_outage { OUTAGE_PROBE } else { PROBE };
        let crowding = state.in_flight.saturating_add(1).min(10).pow(2);
        self.add(state, elapsed.div_duration_f64(probe * crowding));
    }

    fn add(&self, state: &mut State, tokens: f64) {
        state.tokens = (state.tokens + tokens).min(self.budget.max(PLENTY));
    }

    fn is_down(&self, state: &State) -> bool {
        let failing_for = state.failing_since.map(|since| since.elapsed());
        state.is_rate_limited && failing_for.is_some_and(|time| time > self.give_up_after)
    }

    fn wake_next(&self, state: &State) {
        if state.waiting > 0 && state.tokens >= 1.0 {
            self.token_came.notify_one();
        }
    }
}

impl Permit<'_> {
    /// Notes how the attempt went.
    pub(super) fn end(mut self, error: Option<&Error>) {
        let backpressure = self.backpressure;
        let mut state = backpressure.state.lock();
        backpressure.refill(&mut state);
        let Some(error) = error.filter(|error| is_back_pressure(error)) else {
            state.has_answered = true;
            state.failing_since = None;
            return backpressure.add(&mut state, EARNED);
        };
        // With every token back, the last failure is long past.
        if state.tokens >= backpressure.budget.max(PLENTY) {
            state.failing_since = None;
        }
        state.failing_since.get_or_insert_with(Instant::now);
        // A stall takes so long that there is no time to spend the budget one by one.
        if error.kind() == ErrorKind::Timeout {
            state.tokens /= 2.0;
        }
        if !std::mem::take(&mut self.has_token) {
            state.is_rate_limited |= state.tokens < 1.0;
            state.tokens = (state.tokens - 1.0).max(0.0);
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = self.backpressure.state.lock();
        state.in_flight -= 1;
        if self.has_token {
            self.backpressure.add(&mut state, 1.0);
        }
        self.backpressure.wake_next(&state);
    }
}

struct Waiting<'a>(&'a Backpressure);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.state.lock().waiting -= 1;
    }
}
