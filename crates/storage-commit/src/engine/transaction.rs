//! Actions, and the version that they were planned on.

use std::fmt;
use std::sync::Arc;

use crate::{Clash, Snapshot, State};

/// How much of what others did meanwhile a transaction tolerates.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Isolation {
    /// It fails if others changed what it writes, or added to what it read.
    #[default]
    Serializable,
    /// It fails only if others changed what it writes.
    Snapshot,
}

/// One step of a transaction. It is replayed on each new head, so it should be quick, and hold
/// the results of slow work, such as the paths of files already written.
pub trait Action<S: State>: Send + Sync + 'static {
    /// What a conflict calls this action.
    fn name(&self) -> &str;

    /// Refuses an action that is wrong on any head, before anything is sent.
    fn validate(&self, read: Option<&Snapshot<S>>) -> storage_io::Result<()> {
        let _ = read;
        Ok(())
    }

    /// Checks the action against one change that landed after the transaction's read version.
    fn check(&self, landed: &S::Change, isolation: Isolation) -> Result<(), Clash> {
        let _ = (landed, isolation);
        Ok(())
    }

    /// The change that this action makes to `head`, if any. `head` includes the transaction's
    /// earlier actions.
    fn plan(&self, head: &S) -> Result<Option<S::Change>, Clash>;
}

/// Actions that are committed together or not at all.
#[derive(Clone)]
#[must_use = "a transaction does nothing until it is committed"]
pub struct Transaction<S: State> {
    pub(super) read: Option<Snapshot<S>>,
    pub(super) actions: Vec<Arc<dyn Action<S>>>,
    pub(super) isolation: Isolation,
    pub(super) key: Option<String>,
    pub(super) note: Option<String>,
}

impl<S: State> Transaction<S> {
    /// A transaction that is planned on `read`, and checked against all that lands after it.
    pub fn on(read: &Snapshot<S>) -> Self {
        Self {
            read: Some(read.clone()),
            ..Self::blind()
        }
    }

    /// A transaction that has read nothing. Its actions see only the head that they land on, so
    /// it needs no history, and expiry cannot abort it.
    pub fn blind() -> Self {
        Self {
            read: None,
            actions: Vec::new(),
            isolation: Isolation::default(),
            key: None,
            note: None,
        }
    }

    /// Adds an action.
    pub fn action(mut self, action: impl Action<S>) -> Self {
        self.actions.push(Arc::new(action));
        self
    }

    /// Sets the isolation level of all its actions. The default is serializable.
    pub fn isolation(mut self, isolation: Isolation) -> Self {
        self.isolation = isolation;
        self
    }

    /// Gives it an idempotency key, which becomes its [`CommitId`](crate::CommitId).
    ///
    /// If the publisher remembers a commit with this key, nothing is applied and that commit is
    /// the result. The actions are not compared. A [`Log`](crate::Log) remembers its last 10,000
    /// commits by default, and a [`Pointer`](crate::Pointer) its last 100 versions.
    ///
    /// A refusal speaks for this call alone: an earlier call under the key may have landed, or may
    /// still be on its way. Before you clean up files that both calls name, let
    /// [`Engine::find`](crate::Engine::find) succeed, and settle the earlier call if it finds
    /// nothing. If that call left no [`PendingCommit`](crate::PendingCommit), make any commit first:
    /// that takes the version which its write was aimed at.
    ///
    /// A key has 1 to 128 bytes, and no control characters or outer spaces. Committing with any
    /// other is `InvalidConfig`.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Stores `text` with the commit, for those who read the history.
    pub fn note(mut self, text: impl Into<String>) -> Self {
        self.note = Some(text.into());
        self
    }

    /// The version that it is planned on, unless it is blind.
    pub fn snapshot(&self) -> Option<&Snapshot<S>> {
        self.read.as_ref()
    }
}

impl<S: State> fmt::Debug for Transaction<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let actions: Vec<_> = self.actions.iter().map(|action| action.name()).collect();
        f.debug_struct("Transaction")
            .field("read", &self.read)
            .field("actions", &actions)
            .field("isolation", &self.isolation)
            .field("key", &self.key)
            .finish()
    }
}
