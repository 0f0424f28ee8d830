//! The handle that commits to one table.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use iceberg::expr::Predicate;
use iceberg::spec::{MAIN_BRANCH, SnapshotRef};
use iceberg::table::Table;
use iceberg::{Catalog, TableIdent};
use parking_lot::Mutex;
use storage_commit::{Isolation, Resolution};
use tokio::time::Instant;

use super::attempt::{Member, check_not_encrypted};
use super::error::WriteResult;
use super::filter::{Filter, Matches};
use super::keys::{self, Keys};
use super::plan::Plan;
use super::queue::Queue;
use super::snapshot::Step;
use super::target::Target;
use super::{
    Change, Conflict, ConflictKind, PendingSnapshot, Queues, SnapshotStatus, TableFile, WriteError,
    history, manifests,
};
use crate::error::invalid;

/// How long the table that a writer has seen may stand in for the latest.
const TRUSTED_FOR: Duration = Duration::from_secs(2);

/// A catalog that a [`TableWriter`] can commit to: a [`BucketCatalog`](crate::BucketCatalog), or a
/// `RestCatalog`.
#[async_trait]
pub trait WritableCatalog: Catalog {
    /// Loads `table`, and gives a writer for it. All writers that a catalog and its clones give
    /// for one table commit as a group.
    ///
    /// # Errors
    ///
    /// Those of `load_table`.
    async fn writer(&self, table: &TableIdent) -> iceberg::Result<TableWriter>;
}

/// Writes to one Iceberg table, with conflict detection. It is cheap to clone, and needs a Tokio
/// runtime with timers.
///
/// The options, such as [`branch`](Self::branch) and [`key`](Self::key), each give a new writer.
#[derive(Clone)]
pub struct TableWriter {
    queue: Arc<Queue>,
    /// When it, or a clone, last loaded the table or committed to it.
    seen: Arc<Mutex<Instant>>,
    pub(crate) branch: String,
    key: Option<String>,
    pub(crate) isolation: Option<Isolation>,
    pub(crate) read_snapshot: Option<i64>,
    summary: HashMap<String, String>,
}

/// An acknowledged write.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Committed {
    /// The table with this write in it, and perhaps later ones.
    pub table: Table,
    /// The write's last snapshot, or `None` if it changed nothing. Appends that commit together
    /// share one.
    pub snapshot_id: Option<i64>,
    /// Whether its key had been committed before, so that this call added nothing.
    pub was_repeated: bool,
}

impl TableWriter {
    pub(crate) fn new(queues: &Queues, target: Arc<dyn Target>, table: Table) -> Self {
        Self::plain(queues.of(target, table))
    }

    fn plain(queue: Arc<Queue>) -> Self {
        Self {
            queue,
            seen: Arc::new(Mutex::new(Instant::now())),
            branch: MAIN_BRANCH.to_owned(),
            key: None,
            isolation: None,
            read_snapshot: None,
            summary: HashMap::new(),
        }
    }

    fn with(&self, set: impl FnOnce(&mut Self)) -> Self {
        let mut writer = self.clone();
        set(&mut writer);
        writer
    }

    /// Writes to this branch in place of `main`. A new branch starts from `main`.
    #[must_use]
    pub fn branch(&self, name: impl Into<String>) -> Self {
        self.with(|writer| writer.branch = name.into())
    }

    /// Makes a write apply once: if the branch has one with this key, nothing more is committed.
    ///
    /// A key is remembered for as long as its snapshot is, and in any case while it is among the
    /// branch's last 1,000 keys. The table's property `commit.keys.max-count` sets that number.
    #[must_use]
    pub fn key(&self, key: impl Into<String>) -> Self {
        self.with(|writer| writer.key = Some(key.into()))
    }

    /// Sets the isolation, in place of the table's `write.*.isolation-level`.
    #[must_use]
    pub fn isolation(&self, isolation: Isolation) -> Self {
        self.with(|writer| writer.isolation = Some(isolation))
    }

    /// Says which snapshot a write was computed from. It is checked against every commit since.
    #[must_use]
    pub fn read_snapshot(&self, snapshot_id: i64) -> Self {
        self.with(|writer| writer.read_snapshot = Some(snapshot_id))
    }

    /// Adds a property to the summary of each snapshot. Such an append shares its snapshot with
    /// no other.
    #[must_use]
    pub fn summary(&self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|writer| drop(writer.summary.insert(name.into(), value.into())))
    }

    /// The table as it is now.
    ///
    /// # Errors
    ///
    /// A conflict if another table has taken its name, or the catalog's failure.
    pub async fn load(&self) -> WriteResult<Table> {
        let table = self.queue.load().await?;
        *self.seen.lock() = Instant::now();
        Ok(table)
    }

    /// The data files that may have rows which match `filter`, and the delete files that may apply
    /// to them. They are those of the [snapshot that was read](Self::read_snapshot), or else of the
    /// branch's head in `table`.
    ///
    /// # Errors
    ///
    /// The filter does not fit the schema, the snapshot is gone, or a manifest cannot be read.
    pub async fn files(&self, table: &Table, filter: &Predicate) -> WriteResult<Vec<TableFile>> {
        let filter = Filter::new(filter, table.metadata().current_schema())?;
        let Some(snapshot) = self.snapshot(table)? else {
            return Ok(Vec::new());
        };
        let mut list = manifests::list(table, snapshot).await?;
        list.retain(|m| {
            manifests::is_live(m) && manifests::may_match(table.metadata(), m, &filter)
        });
        let matches = |file: &TableFile| match file.is_data() {
            true => filter.of_file(file),
            false => filter.of_partition(file),
        };
        let is_wanted = |file: &TableFile| file.entry.is_alive() && matches(file) != Matches::None;
        let (mut wanted, mut all) = (Vec::new(), Box::pin(manifests::read_all(table, list)));
        while let Some((_, files)) = all.try_next().await? {
            wanted.extend(files.into_iter().filter(is_wanted));
        }
        Ok(wanted)
    }

    /// Commits `changes` as one transaction. `read` is the table that they were computed from:
    /// they are checked against every commit since, unless [`read_snapshot`](Self::read_snapshot)
    /// names another start. A lost race is retried, and a lost reply is settled.
    ///
    /// The files are never deleted. They are yours to delete after an error that
    /// [`was_refused`](WriteError::was_refused), or a commit that
    /// [`was_repeated`](Committed::was_repeated) with other files, unless an earlier call with them
    /// is still unknown. If the future is dropped, the commit may still land.
    ///
    /// # Errors
    ///
    /// One of the cases of [`WriteError`]. A change that breaks a rule of the format is `Failed`,
    /// with the kind `DataInvalid`.
    pub async fn commit(
        &self,
        read: &Table,
        changes: impl IntoIterator<Item = Change>,
    ) -> WriteResult<Committed> {
        let member = self.member(read, changes.into_iter().collect())?;
        // A REST catalog would let the commit put back the branch's old retention.
        if self.target().may_repeat_requests() {
            self.recent().await.map_err(WriteError::settled)?;
        }
        let outcome = self.queue.commit(self.branch.clone(), member).await;
        let committed = outcome.map_err(WriteError::settled)?;
        *self.seen.lock() = Instant::now();
        Ok(committed)
    }

    /// Decides what became of a commit whose outcome was unknown, from any process. If it could
    /// still land, an empty snapshot is committed to its branch, after which it never will.
    ///
    /// # Errors
    ///
    /// The table cannot be loaded, or that snapshot cannot be committed. Try again later.
    pub async fn settle(&self, pending: &PendingSnapshot) -> WriteResult<SnapshotStatus> {
        let mut table = self.load().await?;
        if pending.resolve(table.metadata()) == Resolution::Pending {
            let mut fence = Self::plain(self.queue.clone()).member(&table, Vec::new())?;
            fence.needs_snapshot = true;
            table = self
                .queue
                .commit(pending.branch.clone(), fence)
                .await?
                .table;
        }
        Ok(match pending.resolve(table.metadata()) {
            Resolution::Landed => SnapshotStatus::Committed,
            Resolution::Lost => SnapshotStatus::NotApplied,
            Resolution::Pending | Resolution::Unknown => SnapshotStatus::Unknown,
        })
    }

    fn member(&self, read: &Table, mut changes: Vec<Change>) -> WriteResult<Member> {
        let metadata = read.metadata();
        if metadata.uuid() != self.known().metadata().uuid() {
            return Err(Conflict::new(ConflictKind::TableReplaced, None, None).into());
        }
        if self.branch.trim().is_empty() || self.key.as_ref().is_some_and(|k| k.trim().is_empty()) {
            return Err(invalid("the name of a branch, and a key, must not be empty").into());
        }
        if self.summary.contains_key("operation") || self.summary.contains_key(keys::IN_SUMMARY) {
            return Err(invalid("a snapshot's operation and keys cannot be set").into());
        }
        if changes.is_empty() {
            changes.push(Change::append([]));
        }
        let head = history::head(metadata, &self.branch).map(|head| head.snapshot_id());
        let plan = |change| {
            Plan::new(
                change,
                metadata,
                self.read_snapshot.or(head),
                self.isolation,
            )
        };
        let steps = changes
            .into_iter()
            .map(|change| plan(change).map(Step::new));
        Ok(Member {
            steps: steps.collect::<Result<_, _>>()?,
            key: self.key.as_deref().map(keys::digest),
            summary: self.summary.clone(),
            needs_snapshot: self.key.is_some(),
        })
    }

    /// The table as this process last saw it. It costs no request.
    pub(crate) fn known(&self) -> Table {
        self.queue.known()
    }

    /// The table as it was a moment ago. It costs a busy writer no request.
    pub(crate) async fn recent(&self) -> WriteResult<Table> {
        if self.seen.lock().elapsed() < TRUSTED_FOR {
            return Ok(self.known());
        }
        self.load().await
    }

    pub(crate) fn target(&self) -> &dyn Target {
        &*self.queue.target
    }

    /// The snapshot of `table` that a write reads.
    pub(crate) fn snapshot<'a>(
        &self,
        table: &'a Table,
    ) -> Result<Option<&'a SnapshotRef>, Conflict> {
        let lost = || Conflict::new(ConflictKind::HistoryLost, None, None);
        match self.read_snapshot {
            Some(id) => table
                .metadata()
                .snapshot_by_id(id)
                .map(Some)
                .ok_or_else(lost),
            None => Ok(history::head(table.metadata(), &self.branch)),
        }
    }

    /// Asked before any row is written: refuses a table that takes none, and gives the outcome of
    /// a write whose key is in `table` already.
    pub(crate) fn before_writing(&self, table: &Table) -> iceberg::Result<Option<Committed>> {
        check_not_encrypted(table.metadata())?;
        let Some(key) = &self.key else {
            return Ok(None);
        };
        let found = Keys::of(table.metadata(), &self.branch)?.snapshot_of(&keys::digest(key));
        Ok(found.map(|snapshot_id| Committed {
            table: table.clone(),
            snapshot_id: Some(snapshot_id),
            was_repeated: true,
        }))
    }
}

impl fmt::Debug for TableWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TableWriter")
            .field("table", self.known().identifier())
            .field("branch", &self.branch)
            .finish_non_exhaustive()
    }
}
