//! The commit that removes outdated snapshots, as an operation of the commit loop.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::ready;
use iceberg::spec::{FormatVersion, SnapshotRef};
use iceberg::table::Table;
use iceberg::{Error, ErrorKind, TableRequirement, TableUpdate};
use storage_commit::{
    CommitLoop, Freshness, LostRace, Operation, OperationError, Preparation, Publication,
    Resolution,
};
use storage_io::classify;
use tokio::time::Instant;

use super::reach::statistics;
use super::retention::{Expiry, Outdated, check_gc_enabled};
use crate::catalog::raw_metadata::format_1_refs;
use crate::commit::{HURRY, history, settings};
use crate::error::to_storage;
use crate::{TableWriter, WriteError, WriteResult, was_refused};

/// What the attempts that may have landed asked to remove.
#[derive(Default)]
pub(super) struct Removed {
    pub(super) refs: BTreeSet<String>,
    pub(super) snapshots: HashMap<i64, SnapshotRef>,
    pub(super) statistics: HashSet<String>,
    /// The metadata file that the last of them was planned on.
    pub(super) planned_on: Option<String>,
}

struct ExpireCommit<'a> {
    writer: &'a TableWriter,
    expiry: Expiry,
    removed: Removed,
    started: Instant,
    /// How many have lost their race.
    attempts: u64,
    /// Why the last attempt was refused.
    refusal: Option<Error>,
}

struct Attempt {
    base: Table,
    outdated: Outdated,
    requirements: Vec<TableRequirement>,
    updates: Vec<TableUpdate>,
}

pub(super) async fn commit(writer: &TableWriter, expiry: Expiry) -> WriteResult<Removed> {
    let retries = settings::retries(writer.known().metadata())?;
    let mut commit = ExpireCommit {
        writer,
        expiry,
        removed: Removed::default(),
        started: Instant::now(),
        attempts: 0,
        refusal: None,
    };
    let outcome = CommitLoop::new(retries).run(&mut commit).await;
    let kind = commit.refusal.as_ref().map(Error::kind);
    let failed = Error::new(kind.unwrap_or(ErrorKind::Unexpected), "");
    Err(match outcome {
        Ok(_) => return Ok(commit.removed),
        Err(OperationError::Unknown { cause, .. }) => WriteError::unknown(None, cause),
        Err(OperationError::Aborted(error)) => error,
        Err(OperationError::OutOfRetries(spent)) => failed.with_source(spent).into(),
        Err(_) => commit.refusal.unwrap_or(failed).into(),
    })
}

impl Removed {
    fn add(&mut self, Attempt { base, outdated, .. }: &Attempt) {
        self.refs.extend(outdated.refs.iter().cloned());
        let snapshots = outdated.snapshots.iter();
        self.snapshots
            .extend(snapshots.map(|it| (it.snapshot_id(), it.clone())));
        let files = statistics(base.metadata()).filter(|file| self.snapshots.contains_key(&file.0));
        self.statistics.extend(files.map(|file| file.1.to_owned()));
        self.planned_on = base.metadata_location().map(str::to_owned);
    }
}

fn updates(table: &Table, outdated: &Outdated) -> Vec<TableUpdate> {
    let refs = outdated.refs.iter().cloned();
    let mut all = Vec::from_iter(refs.map(|ref_name| TableUpdate::RemoveSnapshotRef { ref_name }));
    let snapshot_ids = Vec::from_iter(outdated.snapshots.iter().map(|it| it.snapshot_id()));
    for &snapshot_id in &snapshot_ids {
        let whole = table.metadata().statistics_for_snapshot(snapshot_id);
        all.extend(whole.map(|_| TableUpdate::RemoveStatistics { snapshot_id }));
        let parts = table
            .metadata()
            .partition_statistics_for_snapshot(snapshot_id);
        all.extend(parts.map(|_| TableUpdate::RemovePartitionStatistics { snapshot_id }));
    }
    if !snapshot_ids.is_empty() {
        all.push(TableUpdate::RemoveSnapshots { snapshot_ids });
    }
    all
}

#[async_trait]
impl Operation for &mut ExpireCommit<'_> {
    type Head = Table;
    type Prepared = Attempt;
    type Error = WriteError;

    /// Always the latest: REST has no way to require that no new tag has been made.
    async fn load(&mut self, _: Freshness) -> WriteResult<Table> {
        self.writer.load().await
    }

    async fn prepare(&mut self, base: Table) -> WriteResult<Preparation<Attempt>> {
        let table = base.metadata();
        check_gc_enabled(table)?;
        let mut refs = history::refs(table)?;
        if table.format_version() == FormatVersion::V1 {
            refs.extend(format_1_refs(&base).await?);
        }
        let outdated = self.expiry.select(table, &refs)?;
        let heads = refs
            .into_iter()
            .map(|(name, head)| TableRequirement::RefSnapshotIdMatch {
                r#ref: name,
                snapshot_id: Some(head.snapshot_id),
            });
        let same_table = TableRequirement::UuidMatch { uuid: table.uuid() };
        let attempt = Attempt {
            requirements: [same_table].into_iter().chain(heads).collect(),
            updates: updates(&base, &outdated),
            outdated,
            base,
        };
        Ok(match attempt.updates.is_empty() {
            true => Preparation::Done(attempt),
            false => Preparation::Publish(attempt),
        })
    }

    async fn publish(&mut self, attempt: &Attempt) -> Publication {
        let (target, nothing) = (self.writer.target(), ready(Ok(())).boxed());
        let sent = target.commit(
            &attempt.base,
            &attempt.requirements,
            &attempt.updates,
            nothing,
        );
        let refusal = match sent.await {
            Err(error) if was_refused(&error) => error,
            sent => {
                self.removed.add(attempt);
                return sent.map_or_else(
                    |error| Publication::Unknown(to_storage(error)),
                    |_| Publication::Landed,
                );
            }
        };
        if target.may_repeat_requests() {
            self.removed.add(attempt);
        }
        let may_pass = refusal.kind() == ErrorKind::CatalogCommitConflicts
            || classify(&refusal).is_some_and(|it| it.kind() == storage_io::ErrorKind::RateLimited);
        let cause = storage_io::Error::find_in(&refusal).unwrap_or_else(|| {
            storage_io::Error::new(storage_io::ErrorKind::Contended, refusal.to_string())
        });
        self.refusal = Some(refusal);
        match may_pass {
            true => Publication::Lost(cause),
            false => Publication::Failed(cause),
        }
    }

    /// It does not matter whose commit removed the snapshots.
    async fn resolve(&mut self, attempt: &Attempt) -> WriteResult<Resolution> {
        let now = match self.writer.load().await {
            Err(WriteError::Conflict(_)) => return Ok(Resolution::Unknown),
            loaded => loaded?,
        };
        let (table, Outdated { refs, snapshots }) = (now.metadata(), &attempt.outdated);
        let is_gone = |it: &SnapshotRef| table.snapshot_by_id(it.snapshot_id()).is_none();
        let holds = |required: &TableRequirement| required.check(Some(table)).is_ok();
        // A catalog that never repeats a request takes a commit only on its very base.
        let is_open = self.writer.target().may_repeat_requests()
            || now.metadata_location() == attempt.base.metadata_location();
        let has_landed = snapshots.iter().all(is_gone)
            && refs.iter().all(|r| table.snapshot_for_ref(r).is_none());
        Ok(match has_landed {
            true => Resolution::Landed,
            false if is_open && attempt.requirements.iter().all(holds) => Resolution::Pending,
            false => Resolution::Lost,
        })
    }

    async fn clean_up(self, _: Option<&Attempt>) {}

    fn after_lost_race(&mut self, race: &LostRace<'_>) -> Option<Duration> {
        self.attempts += 1;
        let left = race.time_left(self.attempts, self.started).ok()?;
        let is_race = self.refusal.as_ref().is_some_and(Error::retryable);
        let hurries = is_race && HURRY.contains(&self.started.elapsed());
        Some(if hurries { Duration::ZERO } else { left })
    }
}
