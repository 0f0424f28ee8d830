//! How a commit ends.

use storage_io::{Effect, Error, ErrorClass, ErrorKind};

use crate::{CommitId, Conflict, PendingCommit};

/// A commit that landed, and is durable.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Committed {
    /// The version at which it landed.
    pub version: u64,
    /// Its id.
    pub id: CommitId,
    /// Whether an earlier call with the same key made the commit, so that this one did nothing.
    pub repeated: bool,
}

impl Committed {
    pub(super) fn new(version: u64, id: &CommitId, repeated: bool) -> Self {
        Self {
            version,
            id: id.clone(),
            repeated,
        }
    }
}

/// Why a commit was not acknowledged. Only after [`Unknown`](Self::Unknown) can it have landed.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum CommitError {
    /// Another commit got in its way. Nothing was applied.
    #[error(transparent)]
    Conflict(#[from] Conflict),
    /// It kept losing the race. Nothing was applied.
    #[error(transparent)]
    OutOfRetries(#[from] OutOfRetries),
    /// It may have landed, or may still land. Clean up nothing until it is settled.
    #[error(transparent)]
    Unknown(#[from] UnknownOutcome),
    /// The transaction is invalid, or the store failed. Nothing was applied.
    #[error(transparent)]
    Failed(Error),
}

impl CommitError {
    /// Whether the commit may have landed.
    pub fn effect(&self) -> Effect {
        match self {
            Self::Unknown(_) => Effect::Unknown,
            _ => Effect::NotApplied,
        }
    }

    /// The failure behind any outcome but a conflict. Its effect is that of the commit.
    pub fn storage_error(&self) -> Option<&Error> {
        match self {
            Self::Conflict(_) => None,
            Self::OutOfRetries(OutOfRetries { cause, .. })
            | Self::Unknown(UnknownOutcome { cause, .. })
            | Self::Failed(cause) => Some(cause),
        }
    }

    pub(super) fn failed(error: Error) -> Self {
        Self::Failed(error.not_applied())
    }
}

/// A commit that lost every race until its retries or its time ran out.
#[derive(Debug, Clone, thiserror::Error)]
#[error("the commit was not applied: it ran out of retries at attempt {attempts}")]
#[non_exhaustive]
pub struct OutOfRetries {
    /// How often it was sent.
    pub attempts: u64,
    /// Why the last attempt failed.
    #[source]
    pub cause: Error,
}

impl OutOfRetries {
    pub(crate) fn new(attempts: u64, last: &Error) -> Self {
        let cause = last.clone().not_applied();
        let cause = match cause.class() {
            ErrorClass::Transient => cause,
            _ => cause
                .with_kind(ErrorKind::Contended)
                .context("another writer took the version"),
        };
        Self { attempts, cause }
    }
}

/// A commit that may have landed.
#[derive(Debug, Clone, thiserror::Error)]
#[error("the commit may have landed; settle it as {pending}")]
#[non_exhaustive]
pub struct UnknownOutcome {
    /// What to give [`Engine::settle`](crate::Engine::settle).
    pub pending: PendingCommit,
    /// The failure that left it in doubt.
    #[source]
    pub cause: Error,
}

impl UnknownOutcome {
    pub(super) fn new(id: &CommitId, version: u64, cause: &Error) -> Self {
        let id = id.clone();
        Self {
            pending: PendingCommit { id, version },
            cause: cause.clone().with_effect(Effect::Unknown),
        }
    }
}

/// What became of a [`PendingCommit`]. This enum is closed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CommitStatus {
    /// It landed.
    Committed(Committed),
    /// It did not land, and never will.
    NotApplied,
    /// It may still land, or it is so old that the publisher has forgotten who won its version.
    Unknown,
}
