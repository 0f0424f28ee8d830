//! How a write to a table fails.

use std::fmt;
use std::sync::Arc;

use iceberg::{Error, ErrorKind};
use storage_io::{Effect, Printable};

use super::PendingSnapshot;
use crate::catalog::outcome::refused;
use crate::error::not_applied;

/// The outcome of a write to a table.
pub type WriteResult<T> = Result<T, WriteError>;

/// Why a write was not acknowledged. Only after [`Unknown`](Self::Unknown) can it have landed.
///
/// It converts to an `iceberg::Error` that is never retryable, and of which
/// [`was_refused`](crate::was_refused) tells the same.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WriteError {
    /// Another commit is in the way. Trying again is safe only after reading the table again.
    #[error(transparent)]
    Conflict(#[from] Conflict),
    /// Anything else went wrong, and nothing was committed.
    #[error(transparent)]
    Failed(#[from] Error),
    /// It may have landed, or may still land. Delete none of its files.
    #[error("the commit may have landed: delete none of its files")]
    Unknown {
        /// What to [`settle`](crate::TableWriter::settle) later. There is none if the runtime shut
        /// down under the commit, or it added no snapshot.
        pending: Option<Box<PendingSnapshot>>,
        /// The failure that left it in doubt.
        #[source]
        cause: storage_io::Error,
    },
}

/// Another writer's commit that a change cannot follow.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct Conflict {
    /// What that commit did.
    pub kind: ConflictKind,
    /// Its snapshot, if the table's history tells.
    pub snapshot_id: Option<i64>,
    /// The file that it added or removed.
    pub file: Option<String>,
}

/// What a conflicting commit did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConflictKind {
    /// It added rows that the change would have read or replaced.
    DataAdded,
    /// It deleted rows that the change read, replaces or moves.
    DeletesAdded,
    /// It removed a file that the change read, deletes from or removes.
    FileRemoved,
    /// It deleted rows of a file that the change gives a deletion vector.
    DeletionVectorAdded,
    /// It rolled the branch back, or expired the snapshots since the one that was read.
    HistoryLost,
    /// It gave the table's name to another table.
    TableReplaced,
}

impl Conflict {
    pub(crate) fn new(kind: ConflictKind, snapshot_id: Option<i64>, file: Option<&str>) -> Self {
        Self {
            kind,
            snapshot_id,
            file: file.map(str::to_owned),
        }
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use ConflictKind::*;
        let who = match self.snapshot_id {
            Some(id) => format!("snapshot {id}"),
            None => "another commit".to_owned(),
        };
        let file = Printable(self.file.as_deref().unwrap_or_default());
        write!(f, "conflict: ")?;
        match self.kind {
            DataAdded => write!(f, "{who} added `{file}`, whose rows this may have missed"),
            DeletesAdded => write!(
                f,
                "{who} added `{file}`, which may delete rows that this uses"
            ),
            FileRemoved => write!(f, "{who} removed `{file}`, which this uses"),
            DeletionVectorAdded => {
                write!(f, "{who} added `{file}`, which deletes from the same file")
            }
            HistoryLost => write!(
                f,
                "the branch has no whole history since the snapshot that was read: that is \
                 another branch's, or it was rolled back or expired"
            ),
            TableReplaced => write!(f, "the name has become that of another table"),
        }
    }
}

impl WriteError {
    /// Whether the write certainly did not land, so that its files may be deleted.
    pub fn was_refused(&self) -> bool {
        !matches!(self, Self::Unknown { .. })
    }

    pub(crate) fn unknown(pending: Option<PendingSnapshot>, cause: storage_io::Error) -> Self {
        Self::Unknown {
            pending: pending.map(Box::new),
            cause: cause.with_effect(Effect::Unknown),
        }
    }

    /// Makes copies, for the members of a group.
    pub(super) fn copies(self) -> Box<dyn Fn() -> Self + Send> {
        match self {
            Self::Conflict(conflict) => Box::new(move || conflict.clone().into()),
            Self::Failed(error) => {
                let error = Arc::new(error);
                Box::new(move || {
                    Error::new(error.kind(), "")
                        .with_source(error.clone())
                        .into()
                })
            }
            Self::Unknown { pending, cause } => Box::new(move || Self::Unknown {
                pending: pending.clone(),
                cause: cause.clone(),
            }),
        }
    }

    /// The same failure, where it is the last word on a write: no part of it says `Unknown`.
    pub(crate) fn settled(self) -> Self {
        match self {
            Self::Failed(error) => match storage_io::classify(&error) {
                Some(found) if found.effect() == Effect::Unknown => not_applied(error).into(),
                _ => Self::Failed(error),
            },
            other => other,
        }
    }
}

impl From<WriteError> for Error {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::Conflict(conflict) => {
                Error::new(ErrorKind::CatalogCommitConflicts, "").with_source(conflict)
            }
            WriteError::Failed(error) => refused(error).with_retryable(false),
            unknown => Error::new(ErrorKind::Unexpected, "").with_source(unknown),
        }
    }
}
