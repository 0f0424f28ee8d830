//! The one place where a failed request is tried again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use storage_core::{Effect, Error, ErrorClass, ErrorKind, Result};
use tokio::time::{Instant, sleep};

use super::backpressure::is_back_pressure;
use super::{Connection, Lane, Target};

/// The attempts at one request, unless `retry.max-attempts` is set. A store that has answered
/// before is no wrong address, so it gets enough to last out the default deadline.
const ATTEMPTS: u64 = 10;
const ATTEMPTS_IN_AN_OUTAGE: u64 = 20;

/// What sending a request twice would do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replay {
    /// It publishes nothing: a read, a listing, or a part of an upload.
    Harmless,
    /// It changes the store, and twice is as good as once, or is refused.
    Idempotent,
    /// It must not be sent again if it may have been applied.
    Unsafe,
}

/// The attempts at one request.
pub(crate) struct Attempts {
    replay: Replay,
    failures: u32,
    /// Those that came while the store was slow but served others, and do not count by default.
    uncounted: u32,
    /// The deadline runs from here: the time that a healthy transfer took is no stall.
    first_failure: Option<Instant>,
    backoff: Option<ExponentialBackoff>,
    may_have_applied: bool,
}

impl Attempts {
    pub(crate) fn new(replay: Replay) -> Self {
        Self {
            replay,
            failures: 0,
            uncounted: 0,
            first_failure: None,
            backoff: None,
            may_have_applied: false,
        }
    }

    /// Progress renews the count and the deadline.
    pub(crate) fn progressed(&mut self) {
        *self = Self::new(self.replay);
    }

    /// Makes one attempt once it is its turn, and gives the connection that it had.
    pub(crate) async fn make<T>(
        &mut self,
        target: &Target,
        lane: Lane,
        attempt: impl Future<Output = Result<T>>,
    ) -> Result<(T, Connection)> {
        let queued_at = self.first_failure.map(|_| Instant::now());
        let permit = target.store.backpressure.admit().await;
        let connection = target.store.resources.connections.acquire(lane).await;
        // Waiting behind other requests is no failure of this one.
        if let (Some(first_failure), Some(queued_at)) = (&mut self.first_failure, queued_at) {
            *first_failure += queued_at.elapsed();
        }
        let result = attempt.await;
        permit.end(result.as_ref().err());
        Ok((result?, connection))
    }

    /// Waits until the next attempt is due, or gives the error of the request as a whole.
    pub(crate) async fn failed(&mut self, target: &Target, error: Error) -> Result<()> {
        self.failures = self.failures.saturating_add(1);
        let is_ambiguous = self.replay != Replay::Harmless && error.effect() == Effect::Unknown;
        self.may_have_applied |= is_ambiguous;
        let is_garbled = error.kind() == ErrorKind::Corrupt || error.status() >= Some(500);
        let is_worth_retrying = match self.replay {
            Replay::Unsafe if is_ambiguous => false,
            _ => error.class() == ErrorClass::Transient || is_ambiguous && is_garbled,
        };
        let wait = is_worth_retrying.then(|| self.next_wait(target, &error));
        let Some(wait) = wait.flatten() else {
            let effect = match self.may_have_applied {
                true => Effect::Unknown,
                false => Effect::NotApplied,
            };
            return Err(error.with_effect(effect).with_attempts(self.failures));
        };
        target.count(Some(error.kind()), |row| row.retries += 1);
        tracing::info!(attempt = self.failures, kind = %error.kind(), ?wait, %error, "retrying");
        sleep(wait).await;
        Ok(())
    }

    fn next_wait(&mut self, target: &Target, error: &Error) -> Option<Duration> {
        let (settings, resources) = (&target.store.settings, &target.store.resources);
        let backpressure = &target.store.backpressure;
        let by_default = match is_back_pressure(error) && backpressure.has_answered() {
            true => ATTEMPTS_IN_AN_OUTAGE,
            false => ATTEMPTS,
        };
        if error.kind() == ErrorKind::RateLimited && backpressure.is_slow_but_serving() {
            (self.uncounted, self.first_failure) = (self.failures, None);
        }
        let most = settings.max_attempts;
        if u64::from(self.failures) >= most.unwrap_or(by_default + u64::from(self.uncounted)) {
            return None;
        }
        let backoff = self.backoff.get_or_insert_with(|| {
            ExponentialBuilder::new()
                .with_min_delay(settings.min_wait)
                .with_max_delay(settings.max_wait)
                .without_max_times()
                .with_jitter()
                .with_jitter_seed(resources.jitter.lock().u64(..))
                .build()
        });
        let wait = backoff.next()?.min(settings.max_wait);
        let wait = wait.max(error.retry_after().unwrap_or_default());
        let failing_for = self
            .first_failure
            .get_or_insert_with(Instant::now)
            .elapsed();
        let time_left = settings.total_timeout.checked_sub(failing_for)?;
        (wait <= time_left && backpressure.allows_retries()).then_some(wait)
    }
}
