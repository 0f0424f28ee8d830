//! Transactions and group commit on the commit loop, for any state and any publisher.

mod commit_status;
mod conflict;
mod entry;
mod group_commit;
mod group_task;
mod id;
mod outcome;
mod plan;
mod publisher;
mod queue;
mod state;
mod transaction;

use std::fmt;
use std::sync::Arc;

pub use conflict::{Clash, ClashKind, Conflict, Rival};
pub use entry::{Commit, Entry, Receipt};
use futures::future::BoxFuture;
use group_task::WaitResult;
pub use id::{CommitId, PendingCommit};
pub use outcome::{CommitError, CommitStatus, Committed, OutOfRetries, UnknownOutcome};
use parking_lot::Mutex;
pub use publisher::Publisher;
use queue::{Member, Queue};
pub use state::{Snapshot, State};
use storage_io::Result;
use tokio::time::Instant;
pub use transaction::{Action, Isolation, Transaction};

use crate::{CommitLoop, Freshness, Retries};

/// Commits transactions through a [`Publisher`]. It needs a Tokio runtime with timers.
///
/// Clones share one queue, and transactions that wait in it together share one write. So open a
/// table once in a process, and clone it.
///
/// A write runs on the runtime of one of its callers. If that is a current-thread runtime which
/// goes idle, as after a commit was abandoned, callers on other runtimes stop the write after about
/// two seconds, settle it, and go on. Settling can add an empty version.
pub struct Engine<P: Publisher>(Arc<Shared<P>>);

struct Shared<P: Publisher> {
    publisher: P,
    commit_loop: CommitLoop,
    queue: Mutex<Queue<P::State>>,
}

impl<P: Publisher> Engine<P> {
    /// An engine that commits through `publisher`.
    ///
    /// ```
    /// # use storage_mem as _;
    /// use storage_commit::{Engine, FileSet, Pointer, Retries};
    /// use storage_io::Storage;
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let pointer = Pointer::<FileSet>::open(&Storage::new(), "mem://lake/pointer").await?;
    /// let engine = Engine::new(pointer, Retries::default());
    /// engine.commit(engine.transaction().append(["a.parquet"])).await?;
    /// # Ok(()) }
    /// ```
    pub fn new(publisher: P, retries: Retries) -> Self {
        Self(Arc::new(Shared {
            publisher,
            commit_loop: CommitLoop::new(retries),
            queue: Mutex::new(Queue::new()),
        }))
    }

    /// The publisher.
    ///
    /// ```
    /// # use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let table = storage_commit::Table::open(&storage_io::Storage::new(), "mem://lake/t").await?;
    /// assert_eq!(table.publisher().location().key(), "t/");
    /// # Ok(()) }
    /// ```
    pub fn publisher(&self) -> &P {
        &self.0.publisher
    }

    /// The newest snapshot that this process has seen. It makes no request.
    ///
    /// ```
    /// # use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let table = storage_commit::Table::open(&storage_io::Storage::new(), "mem://lake/t").await?;
    /// table.commit(table.transaction().append(["a.parquet"])).await?;
    /// assert_eq!(table.current().version(), 1);
    /// # Ok(()) }
    /// ```
    pub fn current(&self) -> Snapshot<P::State> {
        self.publisher().current()
    }

    /// A snapshot with every commit that any process had acknowledged before this call.
    ///
    /// ```
    /// # use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let table = storage_commit::Table::open(&storage_io::Storage::new(), "mem://lake/t").await?;
    /// # table.commit(table.transaction().append(["a.parquet"])).await?;
    /// let snapshot = table.latest().await?;
    /// let paths: Vec<_> = snapshot.state().files().map(|file| file.path()).collect();
    /// assert_eq!(paths, ["a.parquet"]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - `NotFound` if the table was deleted after it was opened, even if another has taken its
    ///   place.
    /// - `Corrupt` if an entry is damaged or missing, and `Unsupported` if one has a newer format.
    ///   The error names the object.
    /// - `Contended` if versions keep expiring before they can be read.
    /// - Any failure of the store.
    pub async fn latest(&self) -> Result<Snapshot<P::State>> {
        let head = self.publisher().head(Freshness::Latest).await?;
        Ok(head.as_ref().clone())
    }

    /// A transaction planned on [`current`](Self::current).
    ///
    /// ```
    /// # use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let table = storage_commit::Table::open(&storage_io::Storage::new(), "mem://lake/t").await?;
    /// let transaction = table.transaction().append(["a.parquet"]).set_property("owner", "ada");
    /// table.commit(transaction).await?;
    /// # Ok(()) }
    /// ```
    pub fn transaction(&self) -> Transaction<P::State> {
        Transaction::on(&self.current())
    }

    /// Commits `transaction`, replaying its actions on the new head each time it loses a race.
    ///
    /// If this future is dropped, a write that has started goes on and may land. Give the
    /// transaction a [key](Transaction::key) to be able to repeat it then.
    ///
    /// ```
    /// # use storage_mem as _;
    /// use storage_commit::CommitError;
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let table = storage_commit::Table::open(&storage_io::Storage::new(), "mem://lake/t").await?;
    /// # table.commit(table.transaction().append(["a.parquet"])).await?;
    /// let first = table.transaction().replace(["a.parquet"], ["b.parquet"]);
    /// let second = table.transaction().replace(["a.parquet"], ["c.parquet"]);
    /// assert_eq!(table.commit(first).await?.version, 2);
    /// assert!(matches!(table.commit(second).await, Err(CommitError::Conflict(_))));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Conflict`](CommitError::Conflict): plan again on a newer snapshot.
    /// - [`OutOfRetries`](CommitError::OutOfRetries): commit the same transaction later.
    /// - [`Failed`](CommitError::Failed): `InvalidConfig` or `TooLarge` for a bad transaction,
    ///   `Unsupported` for a store that ignores conditions, or an error as for
    ///   [`latest`](Self::latest).
    /// - [`Unknown`](CommitError::Unknown): the only case in which it may have landed. Clean up
    ///   nothing, and [settle](Self::settle) it.
    pub async fn commit(
        &self,
        transaction: Transaction<P::State>,
    ) -> Result<Committed, CommitError> {
        let started = Instant::now();
        let deadline = self.0.commit_loop.deadline(started);
        loop {
            let queued = Member::new(transaction.clone(), started);
            let (member, waiter) = queued.map_err(CommitError::failed)?;
            let failure = match group_task::submit(&self.0, member, waiter).await {
                WaitResult::Finished(outcome) => return outcome,
                WaitResult::Interrupted(failure) if Instant::now() >= deadline => {
                    return Err(failure);
                }
                WaitResult::Interrupted(failure) => failure,
            };
            // Its write was cut off. Only once that can no longer land may it be sent again.
            if let CommitError::Unknown(unknown) = &failure {
                match self.settle_boxed(&unknown.pending).await {
                    Ok(CommitStatus::Committed(committed)) => return Ok(committed),
                    Ok(CommitStatus::NotApplied) => {}
                    Ok(CommitStatus::Unknown) | Err(_) => return Err(failure),
                }
            }
        }
    }

    /// Boxed, because `settle` calls `commit`.
    fn settle_boxed<'a>(
        &'a self,
        pending: &'a PendingCommit,
    ) -> BoxFuture<'a, Result<CommitStatus>> {
        Box::pin(self.settle(pending))
    }
}

impl<P: Publisher> Clone for Engine<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: Publisher + fmt::Debug> fmt::Debug for Engine<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Engine").field(self.publisher()).finish()
    }
}
