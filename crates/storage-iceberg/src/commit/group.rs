//! A group of transactions as one operation of the commit loop.

use std::collections::HashSet;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use iceberg::spec::TableMetadata;
use iceberg::table::Table;
use iceberg::{Error, ErrorKind};
use storage_commit::{
    CommitLoop, Freshness, LostRace, Operation, OperationError, Preparation, Publication,
    Resolution,
};
use storage_io::classify;
use tokio::time::Instant;

use super::attempt::{Attempt, Members, Request};
use super::error::WriteResult;
use super::queue::Queue;
use super::staging::Staging;
use super::{WriteError, history, settings};
use crate::error::to_storage;
use crate::was_refused;

/// A group that has waited this long stops backing off, so that it wins before younger ones do.
/// Past the end, the table has too many writers for that to help.
pub(crate) const HURRY: std::ops::Range<Duration> = Duration::from_secs(3)..Duration::from_secs(60);

pub(super) struct Group<'a> {
    queue: &'a Queue,
    pub(super) members: Members,
    pub(super) staging: Staging,
    started: Instant,
    /// How many have lost their race.
    pub(super) attempts: u64,
    /// How long the last attempt took to send.
    pub(super) send_time: Duration,
    /// Why the last attempt was refused.
    refusal: Option<Error>,
}

pub(super) enum Outcome {
    /// The attempt's verdicts hold.
    Decided(Attempt),
    Refused(WriteError),
    Unknown(Attempt, storage_io::Error),
}

impl<'a> Group<'a> {
    pub(super) fn new(queue: &'a Queue, members: Members) -> Self {
        Self {
            queue,
            members,
            staging: Staging::new(queue.known(), queue.lists.clone()),
            started: Instant::now(),
            attempts: 0,
            send_time: Duration::ZERO,
            refusal: None,
        }
    }

    pub(super) async fn run(&mut self) -> Outcome {
        let retries = match settings::retries(self.staging.table.metadata()) {
            Ok(retries) => retries,
            Err(error) => return Outcome::Refused(error.into()),
        };
        let outcome = CommitLoop::new(retries).run(&mut *self).await;
        let kind = self
            .refusal
            .as_ref()
            .map_or(ErrorKind::Unexpected, Error::kind);
        let failed = Error::new(kind, "");
        Outcome::Refused(match outcome {
            Ok(attempt) => return Outcome::Decided(attempt),
            Err(OperationError::Unknown { prepared, cause }) => {
                return Outcome::Unknown(prepared, cause);
            }
            Err(OperationError::Aborted(error)) => error,
            Err(OperationError::OutOfRetries(spent)) => failed.with_source(spent).into(),
            Err(_) => self.refusal.take().unwrap_or(failed).into(),
        })
    }

    /// Whether the catalog's `refusal` is final, by what the table has become.
    async fn judge(&mut self, request: &Request, refusal: Error) -> Publication {
        let is_throttled =
            classify(&refusal).is_some_and(|it| it.kind() == storage_io::ErrorKind::RateLimited);
        let is_race = refusal.kind() == ErrorKind::CatalogCommitConflicts;
        let cause = storage_io::Error::find_in(&refusal).unwrap_or_else(|| {
            storage_io::Error::new(storage_io::ErrorKind::Contended, refusal.to_string())
        });
        let cause = match is_race && self.attempts > 0 {
            true => cause.with_retry_after(self.deference()),
            false => cause,
        };
        self.refusal = Some(refusal);
        if is_throttled || is_race && !self.queue.target.may_repeat_requests() {
            return Publication::Lost(cause);
        }
        let counters =
            |table: &TableMetadata| (table.last_sequence_number(), table.format_version());
        let before = counters(self.staging.table.metadata());
        match self.queue.load().await {
            Ok(table) if request.pending.resolve(table.metadata()) == Resolution::Landed => {
                self.staging.table = table;
                Publication::Landed
            }
            // Some catalogs call a number that another branch has taken a bad request.
            Ok(table) if self.is_bad_request() && counters(table.metadata()) != before => {
                Publication::Lost(cause)
            }
            Err(WriteError::Conflict(_)) => Publication::Lost(cause),
            Ok(_) if is_race => Publication::Lost(cause),
            Err(_) if is_race => Publication::Unknown(cause),
            _ => Publication::Failed(cause),
        }
    }

    /// How long it leaves the table to groups that have waited longer.
    fn deference(&self) -> Duration {
        let youth = HURRY.start.saturating_sub(self.started.elapsed());
        (youth / 2).min(3 * self.send_time)
    }

    fn is_bad_request(&self) -> bool {
        self.refusal
            .as_ref()
            .is_some_and(|it| it.kind() == ErrorKind::DataInvalid)
    }
}

#[async_trait]
impl Operation for &mut Group<'_> {
    type Head = Table;
    type Prepared = Attempt;
    type Error = WriteError;

    async fn load(&mut self, freshness: Freshness) -> WriteResult<Table> {
        let known = self.queue.known();
        // A REST catalog does not check the sequence number of a snapshot that has no parent.
        let is_checked = !self.queue.target.may_repeat_requests()
            || history::head(known.metadata(), &self.members.branch).is_some();
        match freshness {
            Freshness::Cached if is_checked => Ok(known),
            _ => self.queue.load().await,
        }
    }

    async fn prepare(&mut self, head: Table) -> WriteResult<Preparation<Attempt>> {
        self.staging.table = head;
        let attempt = self.members.plan(&self.staging).await?;
        Ok(match attempt.request {
            Some(_) => Preparation::Publish(attempt),
            None => Preparation::Done(attempt),
        })
    }

    async fn publish(&mut self, attempt: &Attempt) -> Publication {
        let Some(request) = &attempt.request else {
            return Publication::Landed;
        };
        let (staging, began) = (&self.staging, Instant::now());
        let (required, updates) = (&request.requirements, &request.updates);
        let sent =
            self.queue
                .target
                .commit(&staging.table, required, updates, staging.upload().boxed());
        let sent = sent.await;
        self.send_time = began.elapsed();
        match sent {
            Ok(table) => {
                self.queue.remember(&table);
                self.staging.table = table;
                Publication::Landed
            }
            Err(error) if was_refused(&error) => self.judge(request, error).await,
            Err(error) => Publication::Unknown(to_storage(error)),
        }
    }

    async fn resolve(&mut self, attempt: &Attempt) -> WriteResult<Resolution> {
        self.staging.table = match self.queue.load().await {
            Err(WriteError::Conflict(_)) => return Ok(Resolution::Unknown),
            loaded => loaded?,
        };
        let resolve = |request: &Request| request.pending.resolve(self.staging.table.metadata());
        Ok(attempt.request.as_ref().map_or(Resolution::Landed, resolve))
    }

    async fn clean_up(self, landed: Option<&Attempt>) {
        let request = landed.and_then(|attempt| attempt.request.as_ref());
        let used = request.map(|request| &request.files);
        self.staging.clean_up(used.unwrap_or(&HashSet::new())).await;
    }

    fn after_lost_race(&mut self, race: &LostRace<'_>) -> Option<Duration> {
        // The first loss is not held against it, as the head that it began on may have been old.
        let left = race.time_left(self.attempts, self.started).ok()?;
        self.attempts += 1;
        let is_race = self.refusal.as_ref().is_some_and(Error::retryable);
        let hurries = is_race && HURRY.contains(&self.started.elapsed());
        Some(if hurries { Duration::ZERO } else { left })
    }
}
