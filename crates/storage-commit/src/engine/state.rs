//! What is committed to, and one version of it.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use storage_io::WriteId;

use crate::Clash;

/// The data that commits change. Version 0 is its `Default`.
///
/// It is cloned for each transaction and each entry that is replayed, so a large state should share
/// structure between clones, as [`FileSet`](crate::FileSet) does.
///
/// States and changes are stored as JSON. A change that would not read back, such as a NaN, is
/// refused. A [`Log`](crate::Log) checks a state only when a checkpoint stores all of it: one that
/// would not read back fails that checkpoint with a warning, and the commit stands.
pub trait State: Clone + Default + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The name and version of the stored form, such as `file-set/1`. Data that was stored under
    /// another name is refused.
    const NAME: &'static str;

    /// The default of `commit.log.id-window`: how many commits a [`Log`](crate::Log) remembers the
    /// keys of.
    const ID_WINDOW: u64 = 10_000;

    /// What an [`Action`](crate::Action) did, as it is stored and replayed.
    type Change: Clone + Serialize + DeserializeOwned + Send + Sync + 'static;

    /// Applies a change, with the same result in every process. After an error the state is
    /// discarded, so it may be left half changed.
    fn apply(&mut self, change: &Self::Change) -> Result<(), Clash>;

    /// Whether `change` affects the [subject](Clash::subject) of a clash. This lets a conflict
    /// that was found in the state name the commit that caused it.
    fn touches(change: &Self::Change, subject: &str) -> bool {
        let _ = (change, subject);
        false
    }

    /// A cheap number in rough proportion to the stored size. With it, a log notices when a small
    /// change has made the state much smaller, and stops reading the large one.
    fn weight(&self) -> u64 {
        0
    }
}

/// One version of a state. Cloning it is cheap, and later commits never change it.
#[derive(Clone, Default)]
pub struct Snapshot<S> {
    version: u64,
    entry_id: Option<WriteId>,
    state: Arc<S>,
}

impl<S> Snapshot<S> {
    /// For publishers: `state` as the entry `entry_id` left it. Version 0 is `Default`.
    pub fn new(version: u64, entry_id: WriteId, state: impl Into<Arc<S>>) -> Self {
        Self {
            version,
            entry_id: Some(entry_id),
            state: state.into(),
        }
    }

    /// The version. It is 0 until the first commit.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The id of the [`Entry`](crate::Entry) that made this version.
    pub fn entry_id(&self) -> Option<WriteId> {
        self.entry_id
    }

    /// The state at this version.
    pub fn state(&self) -> &S {
        &self.state
    }

    pub(crate) fn shared_state(&self) -> Arc<S> {
        self.state.clone()
    }
}

impl<S> fmt::Debug for Snapshot<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot")
            .field("version", &self.version)
            .finish_non_exhaustive()
    }
}
