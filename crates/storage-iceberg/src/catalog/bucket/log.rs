//! The catalog's log, and how the outcome of a commit to it reads in Iceberg's terms.

use std::error::Error as StdError;
use std::sync::Arc;

use iceberg::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use storage_commit::{
    Action, Clash, CommitError, Engine, Log, PendingCommit, Retries, Transaction, UnknownOutcome,
    keys,
};
use storage_io::{Location, Storage, causes};

use super::directory::{Change, Directory};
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

pub(super) struct CatalogLog {
    pub(super) engine: Engine<Log<Directory>>,
    pub(super) trimmer: Trimmer,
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
        Ok(Self { engine, trimmer })
    }

    /// The state with every change that was acknowledged before this call.
    pub(super) async fn latest(&self) -> Result<Directory> {
        let snapshot = self.engine.latest().await.map_err(to_iceberg)?;
        Ok(snapshot.state().clone())
    }

    pub(super) async fn commit(&self, change: Change) -> Result<()> {
        self.commit_on(change).await.1
    }

    /// Commits `change`. Also gives the state that it was applied to, or may have been.
    pub(super) async fn commit_on(&self, change: Change) -> (Directory, Result<()>) {
        let step = Step(Arc::new((change, Mutex::default())));
        let transaction = Transaction::blind().action(step.clone());
        let outcome = self.engine.commit(transaction).await;
        let (change, planned_on) = &*step.0;
        let before = std::mem::take(&mut *planned_on.lock());
        let outcome = outcome.map(|it| self.trimmer.trim_if_due(self.engine.log(), it.version));
        let outcome = outcome.map_err(|failure| explain(failure, change, &before));
        (before, outcome)
    }
}

fn explain(failure: CommitError, change: &Change, planned_on: &Directory) -> Error {
    match failure {
        CommitError::Conflict(conflict) => match planned_on.clone().make(change) {
            Err(rejection) => rejection.into(),
            Ok(()) => Error::new(ErrorKind::Unexpected, "").with_source(conflict),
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

/// A change, and the head that it was last planned on, which is the one that decided its outcome.
#[derive(Clone)]
struct Step(Arc<(Change, Mutex<Directory>)>);

impl Action<Directory> for Step {
    fn name(&self) -> &str {
        "change the catalog"
    }

    fn plan(&self, head: &Directory) -> std::result::Result<Option<Change>, Clash> {
        let (change, planned_on) = &*self.0;
        *planned_on.lock() = head.clone();
        Ok(Some(change.clone()))
    }
}
