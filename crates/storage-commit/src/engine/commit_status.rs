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
    pub async fn find(&self, id: &CommitId) -> Result<Option<Committed>> {
        let head = self.publisher().head(Freshness::Latest).await?;
        let version = self.publisher().find(&head, id).await?;
        Ok(version.map(|version| Committed::new(version, id, false)))
    }

    /// What has become of a commit so far. This only reads, so it says
    /// [`Unknown`](CommitStatus::Unknown) for as long as the commit could still land.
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
