//! The catalog's log, and how the outcome of a commit to it reads in Iceberg's terms.

use std::error::Error as StdError;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use futures::TryStreamExt;
use iceberg::{Error, ErrorKind};
use parking_lot::Mutex;
use storage_commit::{
    Action, Clash, Commit, CommitError, Committed, Engine, Log, PendingCommit, Retries,
    Transaction, UnknownOutcome, keys,
};
use storage_io::{Location, Storage, causes};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::directory::{Change, Directory};
use super::rejection::Rejection;
use super::trim::Trimmer;
use crate::error::to_iceberg;

/// The commit to a [`BucketCatalog`](super::BucketCatalog) that `error` leaves in doubt, through
/// any wrappers. Give it to [`settle`](super::BucketCatalog::settle).
///
/// For an error of any other catalog this is `None`, which says nothing of the outcome: ask
/// [`was_refused`](crate::was_refused).
pub fn pending_commit<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a PendingCommit> {
    let unknown = causes(error).find_map(|cause| cause.downcast_ref::<UnknownOutcome>())?;
    Some(&unknown.pending)
}

pub(super) const KEY_IS_USED: &str = "an earlier change has used this idempotency key";
/// How many reads of the head run at once. Further callers share the next to start.
const HEAD_READS: usize = 4;
/// A read on a runtime that has gone idle never ends, so nobody waits longer for a turn.
const MAX_WAIT_TO_READ: Duration = Duration::from_secs(1);

pub(super) struct CatalogLog {
    pub(super) engine: Engine<Log<Directory>>,
    pub(super) trimmer: Trimmer,
    head_reads: Semaphore,
    reads_begun: AtomicU64,
    /// The highest number of a read that has ended.
    last_read: AtomicU64,
}

/// The change to make to a head, if any.
pub(super) type Step = Box<dyn Fn(&Directory) -> Result<Option<Change>, Rejection> + Send + Sync>;

pub(super) fn step(change: Change) -> Step {
    Box::new(move |_| Ok(Some(change.clone())))
}

/// An idempotency key, and the note that is stored with its commit.
pub(super) struct Key {
    pub(super) id: String,
    pub(super) note: String,
}

impl CatalogLog {
    pub(super) async fn open(storage: &Storage, folder: &Location) -> storage_io::Result<Self> {
        // The count is meant for conflicts on one table. Here it would let commits to different
        // tables fail each other.
        let mut properties = storage.properties(folder)?;
        properties.retain(|name| !keys::RETRY_COUNT.matches(name));
        let retries = Retries::from_properties(&properties)?;
        let trimmer = Trimmer::new(storage, folder, &properties)?;
        let engine = Engine::new(Log::open(storage, folder).await?, retries);
        Ok(Self {
            engine,
            trimmer,
            head_reads: Semaphore::new(HEAD_READS),
            reads_begun: AtomicU64::new(0),
            last_read: AtomicU64::new(0),
        })
    }

    /// The newest state that this process has seen. It costs no request.
    pub(super) fn known(&self) -> Directory {
        self.engine.current().state().clone()
    }

    /// The state with every change that was acknowledged before this call.
    pub(super) async fn latest(&self) -> Result<Directory, Error> {
        let begun_before = self.reads_begun.load(SeqCst);
        let _turn = timeout(MAX_WAIT_TO_READ, self.head_reads.acquire()).await;
        if self.last_read.load(SeqCst) <= begun_before {
            let number = self.reads_begun.fetch_add(1, SeqCst) + 1;
            self.engine.latest().await.map_err(to_iceberg)?;
            self.last_read.fetch_max(number, SeqCst);
        }
        Ok(self.known())
    }

    /// Commits all of `steps` or none. Also gives the state that the last was applied to, or may
    /// have been. If `key` has been used, nothing is applied, and that is an error.
    pub(super) async fn commit(
        &self,
        steps: Vec<Step>,
        key: Option<&Key>,
    ) -> (Directory, Result<(), Error>) {
        let last_plan = Arc::new(Mutex::new(LastPlan::default()));
        let actions = steps.into_iter().map(|it| Planned(it, last_plan.clone()));
        let transaction = actions.fold(keyed(key), Transaction::action);
        let outcome = self.send(transaction).await;
        let LastPlan { head, rejection } = std::mem::take(&mut *last_plan.lock());
        let outcome = match outcome {
            Ok(committed) if committed.repeated => {
                Err(Error::new(ErrorKind::CatalogCommitConflicts, KEY_IS_USED))
            }
            Ok(_) => Ok(()),
            Err(failure) => Err(explain(failure, rejection)),
        };
        (head, outcome)
    }

    /// Commits nothing under `key`, unless it has been used. Then it gives the commit that did.
    pub(super) async fn close(&self, key: &Key) -> Result<Option<Commit<Change>>, Error> {
        let sent = self.send(keyed(Some(key))).await;
        let committed = sent.map_err(|failure| explain(failure, None))?;
        if !committed.repeated {
            return Ok(None);
        }
        let mut commits = self
            .engine
            .log()
            .commits(committed.version..=committed.version);
        while let Some(commit) = commits.try_next().await.map_err(to_iceberg)? {
            if commit.id == committed.id {
                return Ok(Some(commit));
            }
        }
        let why = "the log lacks the commit that used this idempotency key";
        Err(Error::new(ErrorKind::Unexpected, why))
    }

    async fn send(&self, transaction: Transaction<Directory>) -> Result<Committed, CommitError> {
        let committed = self.engine.commit(transaction).await?;
        self.trimmer
            .trim_if_due(self.engine.log(), committed.version);
        Ok(committed)
    }
}

fn keyed(key: Option<&Key>) -> Transaction<Directory> {
    let plain = Transaction::blind();
    match key {
        Some(key) => plain.key(&key.id).note(&key.note),
        None => plain,
    }
}

fn explain(failure: CommitError, rejection: Option<Rejection>) -> Error {
    match failure {
        CommitError::Conflict(conflict) => match rejection {
            Some(rejection) => rejection.into(),
            None => Error::new(ErrorKind::Unexpected, "").with_source(conflict),
        },
        // Throttling also uses up retries, and is no race.
        CommitError::OutOfRetries(spent) => match spent.cause.kind() {
            storage_io::ErrorKind::Contended => Error::new(ErrorKind::CatalogCommitConflicts, "")
                .with_retryable(true)
                .with_source(spent),
            _ => Error::new(ErrorKind::Unexpected, "").with_source(spent),
        },
        CommitError::Unknown(unknown) => {
            let message = "the commit's outcome is unknown: delete none of its files";
            Error::new(ErrorKind::Unexpected, message).with_source(unknown)
        }
        CommitError::Failed(error) => to_iceberg(error),
        other => {
            let error = storage_io::Error::new(storage_io::ErrorKind::Unknown, "the commit failed");
            to_iceberg(error.with_effect(other.effect()).with_source(other))
        }
    }
}

/// The head that a transaction was last planned on, which is the one that decided its outcome.
#[derive(Default)]
struct LastPlan {
    head: Directory,
    rejection: Option<Rejection>,
}

struct Planned(Step, Arc<Mutex<LastPlan>>);

impl Action<Directory> for Planned {
    fn name(&self) -> &str {
        "change the catalog"
    }

    fn plan(&self, head: &Directory) -> Result<Option<Change>, Clash> {
        let planned = self.0(head).and_then(|change| {
            change.iter().try_for_each(|it| head.clone().make(it))?;
            Ok(change)
        });
        let mut last = self.1.lock();
        (last.head, last.rejection) = (head.clone(), None);
        planned.map_err(|rejection| last.rejection.insert(rejection).clash())
    }
}
