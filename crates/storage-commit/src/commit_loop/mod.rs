//! The one commit loop: backoff, the deadline and resends.

mod error;
mod operation;
mod retries;

use std::hash::{BuildHasher, RandomState};
use std::iter;
use std::time::Duration;

pub use error::OperationError;
pub use operation::{Freshness, Operation, Preparation, Publication, Resolution};
use parking_lot::Mutex;
use retries::Backoff;
pub use retries::{LostRace, Retries};
use storage_io::{Effect, Error, ErrorKind};
use tokio::time::{Instant, sleep};

use crate::OutOfRetries;

/// Runs [`Operation`]s: it retries lost races, and finds out what became of lost replies. It needs
/// a Tokio runtime with timers. An [`Engine`](crate::Engine) runs its commits on one.
#[derive(Debug)]
pub struct CommitLoop {
    retries: Retries,
    jitter: Mutex<fastrand::Rng>,
}

type Outcome<O> = Result<
    <O as Operation>::Prepared,
    OperationError<<O as Operation>::Prepared, <O as Operation>::Error>,
>;

impl CommitLoop {
    /// A loop that keeps trying for as long as `retries` says.
    pub fn new(retries: Retries) -> Self {
        // The generator's own seed comes from the clock and the thread, which processes can share.
        let seed = retries.seed.unwrap_or(RandomState::new().hash_one(0));
        let jitter = Mutex::new(fastrand::Rng::with_seed(seed));
        Self { retries, jitter }
    }

    /// Takes `operation` to its outcome, and gives the attempt that landed. At most one does.
    ///
    /// If this future is dropped, nothing is cleaned up, since what was sent may still land.
    ///
    /// # Errors
    ///
    /// One of the cases of [`OperationError`]. While an attempt may still land, it is
    /// [`Unknown`](OperationError::Unknown), whatever else has failed and whatever the deadline.
    pub async fn run<O: Operation>(
        &self,
        mut operation: O,
    ) -> Result<O::Prepared, OperationError<O::Prepared, O::Error>> {
        let outcome = self.retry(&mut operation).await;
        if !matches!(outcome, Err(OperationError::Unknown { .. })) {
            operation.clean_up(outcome.as_ref().ok()).await;
        }
        outcome
    }

    /// When a commit that began at `started` stops being retried.
    pub(crate) fn deadline(&self, started: Instant) -> Instant {
        started + self.retries.race.total_timeout
    }

    async fn retry<O: Operation>(&self, operation: &mut O) -> Outcome<O> {
        let (backoff, started) = (self.retries.race, Instant::now());
        // The first loss most often means only that the cached head was old.
        let mut waits = iter::once(Duration::ZERO).chain(self.waits(backoff));
        let (mut freshness, mut attempts) = (Freshness::Cached, 0);
        loop {
            let head = operation.load(freshness).await;
            let head = head.map_err(OperationError::Aborted)?;
            let prepared = match operation.prepare(head).await {
                Ok(Preparation::Publish(prepared)) => prepared,
                // A head is proved by a write on it, or else by being the latest.
                _ if freshness != Freshness::Latest => {
                    freshness = Freshness::Latest;
                    continue;
                }
                Ok(Preparation::Done(prepared)) => return Ok(prepared),
                Err(error) => return Err(OperationError::Aborted(error)),
            };
            attempts += 1;
            let cause = match self.publish(operation, &prepared).await {
                Publication::Landed => return Ok(prepared),
                Publication::Lost(cause) => cause,
                Publication::Failed(cause) => {
                    return Err(OperationError::Failed(cause.not_applied()));
                }
                Publication::Unknown(cause) => {
                    let cause = cause.with_effect(Effect::Unknown);
                    return Err(OperationError::Unknown { prepared, cause });
                }
            };
            tracing::debug!(attempts, error = %cause, "lost the race to commit");
            let race = LostRace {
                cause: &cause,
                backoff,
                attempts,
                started,
            };
            let Some(time_left) = operation.after_lost_race(&race) else {
                let error = OutOfRetries::new(attempts, &cause);
                return Err(OperationError::OutOfRetries(error));
            };
            let wait = waits.next().max(cause.retry_after()).unwrap_or_default();
            sleep(wait.min(time_left)).await;
            freshness = Freshness::Recent;
        }
    }

    /// Publishes, and checks on an unknown effect for as long as the settings allow.
    async fn publish<O: Operation>(
        &self,
        operation: &mut O,
        prepared: &O::Prepared,
    ) -> Publication {
        let cause = match operation.publish(prepared).await {
            Publication::Unknown(cause) if !may_be_unsynced(&cause) => cause,
            known => return known,
        };
        let backoff = self.retries.status_check;
        let deadline = Instant::now() + backoff.total_timeout;
        let mut waits = (0..backoff.retries).zip(self.waits(backoff));
        loop {
            let resolution = operation.resolve(prepared).await;
            match resolution.map_err(|error| tracing::warn!(%error, "could not check on a commit"))
            {
                Ok(Resolution::Landed) => return Publication::Landed,
                Ok(Resolution::Lost) => {
                    let why = "another writer's commit took its place";
                    return Publication::Lost(Error::new(ErrorKind::Contended, why));
                }
                Ok(Resolution::Unknown) => {
                    return Publication::Unknown(
                        cause.context("the table's history does not tell"),
                    );
                }
                // The first copy may be on its way, so no refusal of this one proves anything.
                Ok(Resolution::Pending) => match operation.publish(prepared).await {
                    Publication::Landed => return Publication::Landed,
                    Publication::Unknown(cause) if may_be_unsynced(&cause) => {
                        return Publication::Unknown(cause);
                    }
                    _ => {}
                },
                Err(()) => {}
            }
            match waits.next() {
                Some((_, wait)) if Instant::now() + wait <= deadline => sleep(wait).await,
                _ => return Publication::Unknown(cause),
            }
        }
    }

    fn waits(&self, backoff: Backoff) -> impl Iterator<Item = Duration> + Send + use<> {
        backoff.waits(self.jitter.lock().u64(..))
    }
}

/// A disk that fails to sync shows a write that it may yet lose, so reading it back proves nothing.
fn may_be_unsynced(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Unknown | ErrorKind::StorageFull)
        && error.pending_write().is_some()
        && error.status().is_none()
}
