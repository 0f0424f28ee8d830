//! How long the commit loop keeps trying.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use storage_io::{Error, ErrorKind, Key, Properties, Result};
use tokio::time::Instant;

use crate::{OutOfRetries, keys};

/// The commit loop's two backoffs: `commit.retry.*` for lost races, and `commit.status-check.*` for
/// writes of unknown effect.
#[derive(Debug, Clone)]
pub struct Retries {
    pub(super) race: Backoff,
    pub(super) status_check: Backoff,
    pub(super) seed: Option<u64>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Backoff {
    pub(super) retries: u64,
    pub(super) total_timeout: Duration,
    min_wait: Duration,
    max_wait: Duration,
    growth: f32,
}

/// An attempt that had no effect, for [`Operation::after_lost_race`](crate::Operation::after_lost_race).
#[derive(Debug)]
pub struct LostRace<'a> {
    pub(super) cause: &'a Error,
    pub(super) backoff: Backoff,
    pub(super) attempts: u64,
    pub(super) started: Instant,
}

impl LostRace<'_> {
    /// The time until the deadline of a commit that began at `started`, and has been in `attempts`
    /// attempts.
    ///
    /// # Errors
    ///
    /// Its retries or its time have run out.
    pub fn time_left(&self, attempts: u64, started: Instant) -> Result<Duration, OutOfRetries> {
        let left = self.backoff.total_timeout.saturating_sub(started.elapsed());
        if attempts > self.backoff.retries || left.is_zero() {
            return Err(OutOfRetries::new(attempts, self.cause));
        }
        Ok(left)
    }
}

impl Default for Retries {
    fn default() -> Self {
        let status_check = Backoff {
            retries: 3,
            total_timeout: Duration::from_secs(30 * 60),
            min_wait: Duration::from_secs(1),
            max_wait: Duration::from_secs(60),
            growth: 2.0,
        };
        // Doubling would leave the unluckiest writer asleep long after the others have finished.
        let race = Backoff {
            retries: u64::MAX,
            min_wait: Duration::from_millis(100),
            growth: 1.2,
            ..status_check
        };
        Self {
            race,
            status_check,
            seed: None,
        }
    }
}

impl Retries {
    /// Reads the [`keys`], and takes the default for each that is not set.
    pub fn from_properties(properties: &Properties) -> Result<Self> {
        use keys::*;
        // Iceberg has other `commit.*` keys, so an unknown one is no error.
        storage_io::warn_of_typos(properties, ALL);
        let defaults = Self::default();
        let race = [
            RETRY_COUNT,
            RETRY_MIN_WAIT,
            RETRY_MAX_WAIT,
            RETRY_TOTAL_TIMEOUT,
        ];
        let status_check = [
            STATUS_CHECK_COUNT,
            STATUS_CHECK_MIN_WAIT,
            STATUS_CHECK_MAX_WAIT,
            STATUS_CHECK_TOTAL_TIMEOUT,
        ];
        Ok(Self {
            race: defaults.race.overridden(properties, &race)?,
            status_check: defaults
                .status_check
                .overridden(properties, &status_check)?,
            seed: None,
        })
    }

    /// Makes the jitter repeatable, for simulations.
    #[must_use]
    pub fn jitter_seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }
}

impl Backoff {
    fn overridden(self, properties: &Properties, keys: &[Key; 4]) -> Result<Self> {
        let [count, min, max, total] = keys;
        let (min_wait, max_wait) = match (properties.duration(min)?, properties.duration(max)?) {
            (Some(shortest), Some(longest)) if shortest > longest => {
                let why = format!("`{}` is more than `{}`", min.name(), max.name());
                return Err(Error::new(ErrorKind::InvalidConfig, why));
            }
            (Some(shortest), longest) => (shortest, longest.unwrap_or(self.max_wait.max(shortest))),
            (None, longest) => (self.min_wait, longest.unwrap_or(self.max_wait)),
        };
        Ok(Self {
            retries: properties.number(count)?.unwrap_or(self.retries),
            total_timeout: properties.duration(total)?.unwrap_or(self.total_timeout),
            min_wait,
            max_wait,
            growth: self.growth,
        })
    }

    /// Jittered waits, without end.
    pub(super) fn waits(self, seed: u64) -> impl Iterator<Item = Duration> + Send {
        // Jitter adds up to as much again, so the waits stop growing at half of the longest.
        ExponentialBuilder::new()
            .with_min_delay(self.min_wait)
            .with_max_delay(self.min_wait.max(self.max_wait / 2))
            .with_factor(self.growth)
            .with_jitter()
            .with_jitter_seed(seed)
            .without_max_times()
            .build()
            .map(move |wait| wait.min(self.max_wait))
    }
}
