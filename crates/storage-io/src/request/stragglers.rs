//! Noticing a piece of a transfer that is far slower than the others.
//!
//! The pieces are judged by each other, so a new process needs no history. One is late only once
//! few are left running: on a link that is slow as a whole, they are all slow together.

use std::collections::VecDeque;
use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::Target;

const SAMPLES: usize = 32;
/// A piece is late at this many times the 90th percentile of the others.
const LATE: f64 = 1.5;
/// A smaller lag is more likely our own scheduling than the store's.
const MIN_LAG: Duration = Duration::from_millis(100);
/// With fewer samples, or none that ran side by side, a piece is late only at `SURELY_LATE` times
/// the median, and after `MIN_SURE_WAIT`.
const ENOUGH_SAMPLES: usize = 4;
const SURELY_LATE: u32 = 4;
const MIN_SURE_WAIT: Duration = Duration::from_secs(1);
/// Any transfer may resend this many pieces, and a larger one this share of its bytes.
const FREE_RESENDS: u32 = 2;
const RESENT_SHARE: f64 = 0.15;

/// The pieces of one transfer.
pub(crate) struct Stragglers {
    target: Target,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// The size and time of the last pieces to finish.
    finished: VecDeque<(u64, Duration)>,
    running: usize,
    /// Since none was running.
    most_running: usize,
    bytes: u64,
    resent_bytes: u64,
    resends: u32,
    is_paused: bool,
}

/// One piece, from the moment that it has a connection.
pub(crate) struct Watch {
    stragglers: Arc<Stragglers>,
    len: u64,
    started: Instant,
    /// Doubles with each resend.
    patience: u32,
    late: BoxFuture<'static, ()>,
}

impl Stragglers {
    pub(crate) fn new(target: &Target) -> Arc<Self> {
        Arc::new(Self {
            target: target.clone(),
            state: Mutex::default(),
            changed: Notify::new(),
        })
    }

    /// While paused, pieces are timed and none is late.
    pub(crate) fn set_paused(&self, is_paused: bool) {
        self.state.lock().is_paused = is_paused;
        self.changed.notify_waiters();
    }

    pub(crate) fn watch(self: &Arc<Self>, len: u64, started: Instant) -> Watch {
        let mut state = self.state.lock();
        state.most_running = match state.running {
            0 => 1,
            others => state.most_running.max(others + 1),
        };
        state.running += 1;
        state.bytes = state.bytes.saturating_add(len);
        Watch {
            stragglers: self.clone(),
            len,
            started,
            patience: 1,
            late: self.clone().until_late(len, started, 1).boxed(),
        }
    }

    /// Ends once the piece should be sent again, and takes that out of the budget.
    async fn until_late(self: Arc<Self>, len: u64, since: Instant, patience: u32) {
        loop {
            let changed = self.changed.notified();
            let allowed = self.state.lock().allowed_time(len);
            match allowed.and_then(|time| since.checked_add(time.saturating_mul(patience))) {
                None => changed.await,
                Some(due) if Instant::now() < due => drop(timeout_at(due, changed).await),
                Some(_) if self.target.store.is_throttled() => pending().await,
                Some(_) if self.state.lock().spend(len) => return,
                Some(_) => changed.await,
            }
        }
    }
}

impl State {
    fn has_few_running(&self) -> bool {
        self.running <= (self.most_running / 4).max(2)
    }

    /// How long a piece of `len` bytes may take, if the others tell.
    fn allowed_time(&self, len: u64) -> Option<Duration> {
        if self.is_paused || !self.has_few_running() {
            return None;
        }
        // The time of a much smaller piece is mostly its round trip.
        let alike = self.finished.iter().filter(|(size, _)| *size >= len / 4);
        let scaled = alike.map(|&(size, time)| time.mul_f64((len as f64 / size as f64).max(1.0)));
        let mut times: Vec<_> = scaled.collect();
        times.sort_unstable();
        let last = times.len().checked_sub(1)?;
        Some(if times.len() < ENOUGH_SAMPLES || self.most_running == 1 {
            (times[last / 2] * SURELY_LATE).max(MIN_SURE_WAIT)
        } else {
            let usual = times[last * 9 / 10];
            usual.mul_f64(LATE).max(usual + MIN_LAG)
        })
    }

    fn spend(&mut self, len: u64) -> bool {
        let resent_bytes = self.resent_bytes.saturating_add(len);
        let is_allowed =
            self.resends < FREE_RESENDS || resent_bytes as f64 <= self.bytes as f64 * RESENT_SHARE;
        if is_allowed {
            (self.resends, self.resent_bytes) = (self.resends + 1, resent_bytes);
        }
        is_allowed
    }
}

impl Watch {
    /// The piece is whole, so the others can be judged by it.
    pub(crate) fn finish(self) {
        let finished = &mut self.stragglers.state.lock().finished;
        if finished.len() == SAMPLES {
            finished.pop_front();
        }
        finished.push_back((self.len.max(1), self.started.elapsed()));
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut state = self.stragglers.state.lock();
        state.running -= 1;
        if state.has_few_running() {
            drop(state);
            self.stragglers.changed.notify_waiters();
        }
    }
}

/// The result of a `step` of a piece, or `None` if the piece should be sent again.
pub(crate) fn unless_late<F: Future>(
    watch: &mut Option<Watch>,
    mut step: Pin<&mut F>,
) -> impl Future<Output = Option<F::Output>> {
    poll_fn(move |cx| {
        if let Poll::Ready(output) = step.as_mut().poll(cx) {
            return Poll::Ready(Some(output));
        }
        let Some(watch) = watch else {
            return Poll::Pending;
        };
        ready!(watch.late.poll_unpin(cx));
        watch.patience = watch.patience.saturating_mul(2);
        let stragglers = watch.stragglers.clone();
        let late = stragglers.until_late(watch.len, Instant::now(), watch.patience);
        watch.late = late.boxed();
        Poll::Ready(None)
    })
}
