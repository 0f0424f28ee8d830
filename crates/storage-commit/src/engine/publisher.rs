//! What the engine needs of the place where versions are kept.

use std::sync::Arc;

use storage_io::{Result, async_trait};

use crate::{CommitId, Entry, Freshness, Publication, Receipt, Snapshot, State};

/// Keeps one linear history of a [`State`], and lets exactly one entry follow each version.
///
/// The engine tells its callers nothing on the strength of a head unless that head was
/// [`Freshness::Latest`], or an entry landed on top of it.
#[async_trait]
pub trait Publisher: Send + Sync + 'static {
    /// The state that is kept.
    type State: State;

    /// A snapshot, with whatever is needed to publish on top of it.
    type Head: AsRef<Snapshot<Self::State>> + Send + Sync + 'static;

    /// The newest snapshot that this process is sure of.
    fn current(&self) -> Snapshot<Self::State>;

    /// The head of the history.
    async fn head(&self, freshness: Freshness) -> Result<Self::Head>;

    /// Every entry after the version `after` up to `head`, in order, or `None` if some have
    /// expired. `after` is never past `head`.
    async fn history(
        &self,
        head: &Self::Head,
        after: u64,
    ) -> Result<Option<Vec<Arc<Entry<<Self::State as State>::Change>>>>>;

    /// Who won `version`, or `None` if that is forgotten. `version` is from 1 to that of `head`.
    async fn receipt(&self, head: &Self::Head, version: u64) -> Result<Option<Receipt>>;

    /// The version of the commit `id`, if it is among those that the publisher remembers. How far
    /// back from `head` that goes is the window of idempotency keys.
    async fn find(&self, head: &Self::Head, id: &CommitId) -> Result<Option<u64>>;

    /// Makes `entry`, which results in `next`, the successor of `head`, unless it has one.
    ///
    /// It may be called again with the same arguments. For an entry that is too large or cannot
    /// be encoded, fail with `TooLarge` or `InvalidConfig`: the engine then splits the group.
    async fn publish(
        &self,
        head: &Self::Head,
        entry: &Arc<Entry<<Self::State as State>::Change>>,
        next: &Snapshot<Self::State>,
    ) -> Publication;
}
