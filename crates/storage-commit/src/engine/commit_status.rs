//! Finding out what became of a commit: `find`, `status` and `settle`.

use storage_io::{Error, ErrorKind, Result};

use crate::{
    CommitId, CommitStatus, Committed, Engine, Freshness, PendingCommit, Publisher, Receipt,
    Transaction,
};

/// Who won a version.
pub(super) enum Winner {
    Nobody,
    Known(Receipt),
    Forgotten,
}

pub(super) async fn winner_of<P: Publisher>(publisher: &P, version: u64) -> Result<Winner> {
    let head = publisher.head(Freshness::Latest).await?;
    if version > head.as_ref().version() {
        return Ok(Winner::Nobody);
    }
    let receipt = publisher.receipt(&head, version).await?;
    Ok(receipt.map_or(Winner::Forgotten, Winner::Known))
}

impl<P: Publisher> Engine<P> {
    /// The commit with this id or key, if it has landed and the publisher still remembers it.
    ///
    /// ```
    /// # use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let table = storage_commit::Table::open(&storage_io::Storage::new(), "mem://lake/t").await?;
    /// table.commit(table.transaction().append(["a.parquet"]).key("job-7")).await?;
    /// assert_eq!(table.find(&"job-7".parse()?).await?.map(|found| found.version), Some(1));
    /// assert_eq!(table.find(&"job-8".parse()?).await?, None);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`latest`](Self::latest).
    pub async fn find(&self, id: &CommitId) -> Result<Option<Committed>> {
        let head = self.publisher().head(Freshness::Latest).await?;
        let version = self.publisher().find(&head, id).await?;
        Ok(version.map(|version| Committed::new(version, id, false)))
    }

    /// What has become of a commit so far. This only reads, so it says
    /// [`Unknown`](CommitStatus::Unknown) for as long as the commit could still land.
    ///
    /// ```
    /// # use storage_mem as _;
    /// use storage_commit::CommitStatus;
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let table = storage_commit::Table::open(&storage_io::Storage::new(), "mem://lake/t").await?;
    /// // Nobody has version 1 yet, so the write could still arrive.
    /// assert_eq!(table.status(&"job-7@1".parse()?).await?, CommitStatus::Unknown);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`latest`](Self::latest), and `InvalidConfig` if `pending` lies so far past the end
    /// of this table that it must belong to another.
    pub async fn status(&self, pending: &PendingCommit) -> Result<CommitStatus> {
        let PendingCommit { id, version } = pending;
        let otherwise = match winner_of(self.publisher(), *version).await? {
            Winner::Known(won) if won.commits.contains(id) => {
                return Ok(CommitStatus::Committed(Committed::new(*version, id, false)));
            }
            Winner::Known(_) => CommitStatus::NotApplied,
            Winner::Forgotten => CommitStatus::Unknown,
            Winner::Nobody if *version - 1 <= self.current().version() => {
                return Ok(CommitStatus::Unknown);
            }
            Winner::Nobody => {
                let why = format!("{pending} was not sent to this table, which ends before it");
                return Err(Error::new(ErrorKind::InvalidConfig, why));
            }
        };
        // Someone may have repeated it under the same key.
        Ok(self
            .find(id)
            .await?
            .map_or(otherwise, CommitStatus::Committed))
    }

    /// Decides what became of a commit, from any process. If it could still land, this races it
    /// with an empty commit, so the answer is [`Unknown`](CommitStatus::Unknown) only once the
    /// publisher has forgotten the commit's version.
    ///
    /// ```
    /// # use storage_mem as _;
    /// use storage_commit::CommitStatus;
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let table = storage_commit::Table::open(&storage_io::Storage::new(), "mem://lake/t").await?;
    /// // As printed from the `pending` of a `CommitError::Unknown`.
    /// let pending = "job-7@1".parse()?;
    /// assert_eq!(table.settle(&pending).await?, CommitStatus::NotApplied);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`status`](Self::status), or the failure of the empty commit. The outcome is then
    /// still unknown, and this may be called again.
    pub async fn settle(&self, pending: &PendingCommit) -> Result<CommitStatus> {
        if self.latest().await?.version().saturating_add(1) == pending.version
            && let Err(failure) = self.commit(Transaction::blind()).await
            && self.latest().await?.version() < pending.version
            && let Some(error) = failure.storage_error()
        {
            return Err(error.clone());
        }
        self.status(pending).await
    }
}
