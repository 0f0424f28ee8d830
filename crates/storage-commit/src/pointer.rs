//! A publisher that keeps everything in one object, and swaps it.

use std::fmt;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use storage_io::{
    Capability, Condition, ErrorKind, IntoLocation, Location, Result, Storage, Version, WriteId,
    async_trait,
};

use crate::conditional::{deleted, failed_publication, not_published, require, swap};
use crate::envelope::{Envelope, corrupt, json};
use crate::probe::Probe;
use crate::{CommitId, Entry, Freshness, Publication, Publisher, Receipt, Snapshot, State};

const KEPT_VERSIONS: u64 = 100;

/// Keeps a state in one object, which each commit replaces with `if_version`.
///
/// A commit is one request, but writes the whole state, so this suits small ones; the limit is
/// 64 MiB. Idempotency keys and settling reach back 100 versions. So do conflict checks, as far as
/// those versions' entries fit beside the state: the oldest give way, and leave only their ids.
///
/// Before its first commit it proves both conditions, on objects named `KEY.probe-ID` that it then
/// deletes if it may. Where a swap creates a missing object, as on MinIO, it reads before each write,
/// so as not to bring a deleted pointer back. A write that is in flight during the delete still does.
///
/// The object is a [document](crate::Log#stored-documents) of the kind `pointer`. Its body has the
/// `state`, the last 100 `entries`, and its `origin`: the id of version 1.
pub struct Pointer<S: State> {
    storage: Storage,
    at: Location,
    newest: Mutex<PointerHead<S>>,
    /// Whether a swap would bring a deleted pointer back. It is set once the store is proved.
    swap_creates: OnceLock<bool>,
}

/// The [`Publisher::Head`] of a [`Pointer`].
#[derive(Clone)]
pub struct PointerHead<S: State> {
    snapshot: Snapshot<S>,
    origin: Option<WriteId>,
    receipts: Vec<Receipt>,
    entries: Vec<Arc<Entry<S::Change>>>,
    object_version: Option<Version>,
}

/// The random id of the last entry is the nonce that keeps the content from ever repeating.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Document<S: State> {
    state: Arc<S>,
    /// The id of version 1, which tells this pointer from a later one in its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    origin: Option<WriteId>,
    /// Of the versions just before `entries`, whose own entries did not fit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    receipts: Vec<Receipt>,
    entries: Vec<Arc<Entry<S::Change>>>,
}

impl<S: State> Document<S> {
    /// What follows `head` once `entry` has resulted in `next`.
    fn after(head: &PointerHead<S>, entry: &Arc<Entry<S::Change>>, next: &Snapshot<S>) -> Self {
        let is_kept = |version: u64| entry.version.saturating_sub(version) < KEPT_VERSIONS;
        let receipts = head.receipts.iter().filter(|old| is_kept(old.version));
        let entries = head.entries.iter().filter(|old| is_kept(old.version));
        Self {
            state: next.shared_state(),
            origin: head.origin.or((entry.version == 1).then_some(entry.id)),
            receipts: receipts.cloned().collect(),
            entries: entries.chain([entry]).cloned().collect(),
        }
    }

    /// Encodes it, with receipts in place of the oldest entries if it is too large otherwise.
    fn encode(&mut self) -> Result<Bytes> {
        const HEADER_ROOM: u64 = 1024;
        let envelope = Pointer::<S>::ENVELOPE;
        match envelope.encode(self) {
            Err(error) if error.kind() == ErrorKind::TooLarge && self.entries.len() > 1 => {}
            encoded => return encoded,
        }
        let receipts: Vec<_> = self.entries.iter().map(|entry| entry.receipt()).collect();
        let mut size = HEADER_ROOM + json(&(&self.state, &self.receipts, &receipts))?.len() as u64;
        let mut dropped = self.entries.len();
        for entry in self.entries.iter().rev() {
            size += json(entry)?.len() as u64 + 1;
            // The last entry stays whatever its size, as it names the version.
            if size > envelope.max_size && dropped < self.entries.len() {
                break;
            }
            dropped -= 1;
        }
        self.entries.drain(..dropped);
        self.receipts.extend(receipts.into_iter().take(dropped));
        envelope.encode(self)
    }
}

impl<S: State> Pointer<S> {
    const ENVELOPE: Envelope = Envelope {
        format: 1,
        kind: "pointer",
        state: S::NAME,
        max_size: 64 << 20,
    };

    /// Reads the object at `location`. If there is none, the first commit creates it.
    ///
    /// A store that lacks or ignores either condition is `Unsupported`, at the latest when the first
    /// commit is tried. Once the object has been deleted, calls are `NotFound`.
    pub async fn open(storage: &Storage, location: impl IntoLocation) -> Result<Self> {
        use Capability::{AtomicWrite, CompareAndSwap, CreateIfAbsent};
        let at = location.to_location()?;
        let needed = [AtomicWrite, CreateIfAbsent, CompareAndSwap];
        require(storage, &at, "a pointer", &needed)?;
        let pointer = Self {
            storage: storage.clone(),
            at,
            newest: Mutex::new(PointerHead::absent()),
            swap_creates: OnceLock::new(),
        };
        pointer.read().await?;
        Ok(pointer)
    }

    async fn read(&self) -> Result<PointerHead<S>> {
        let (seen, seen_origin) = {
            let newest = self.newest.lock();
            (newest.snapshot.version(), newest.origin)
        };
        let head = match Self::ENVELOPE.read(&self.storage, &self.at).await? {
            None if seen > 0 => return Err(deleted(&self.at)),
            None => PointerHead::absent(),
            Some((
                Document {
                    state,
                    origin,
                    receipts,
                    entries,
                },
                object_version,
            )) => {
                let are_linked = entries.windows(2).all(|pair| {
                    pair[1].parent == Some(pair[0].id)
                        && pair[0].version.checked_add(1) == Some(pair[1].version)
                });
                let Some(last) = entries.last().filter(|_| are_linked) else {
                    return Err(corrupt("the pointer's entries do not form a history").at(&self.at));
                };
                PointerHead {
                    snapshot: Snapshot::new(last.version, last.id, state as Arc<S>),
                    origin,
                    receipts,
                    entries,
                    object_version,
                }
            }
        };
        // An earlier release drops the origin, so only a new one is a sign.
        if seen > 0 && head.origin.is_some() && head.origin != seen_origin {
            return Err(deleted(&self.at));
        }
        if head.snapshot.version() < seen {
            let why = format!("the pointer was put back after version {seen}");
            return Err(corrupt(why).at(&self.at));
        }
        self.remember(&head);
        Ok(head)
    }

    /// Proves both conditions once, on objects of its own beside the pointer.
    async fn prove_conditions(&self) -> Result<()> {
        if self.swap_creates.get().is_some() {
            return Ok(());
        }
        let storage = &self.storage;
        let beside = || {
            self.at
                .with_key(format!("{}.probe-{}", self.at.key(), WriteId::random()))
        };
        let (present, missing) = (beside(), beside());
        let proof = async {
            let probe = |at| Probe { storage, at };
            probe(&present).create_only().await?;
            let stale = probe(&present).swaps().await?;
            probe(&missing).swap_creates(stale).await
        };
        let proof = proof.await;
        for at in [&present, &missing] {
            if let Err(error) = storage.delete(at).await {
                tracing::debug!(%error, "could not delete a probe");
            }
        }
        let _ = self.swap_creates.set(proof?);
        Ok(())
    }

    fn remember(&self, head: &PointerHead<S>) {
        let mut newest = self.newest.lock();
        if head.snapshot.version() >= newest.snapshot.version() {
            *newest = head.clone();
        }
    }
}

#[async_trait]
impl<S: State> Publisher for Pointer<S> {
    type State = S;
    type Head = PointerHead<S>;

    fn current(&self) -> Snapshot<S> {
        self.newest.lock().snapshot.clone()
    }

    async fn head(&self, freshness: Freshness) -> Result<Self::Head> {
        let cached = self.newest.lock().clone();
        match freshness {
            Freshness::Cached
                if cached.object_version.is_some() && self.swap_creates.get() == Some(&false) =>
            {
                Ok(cached)
            }
            _ => self.read().await,
        }
    }

    async fn history(
        &self,
        head: &Self::Head,
        after: u64,
    ) -> Result<Option<Vec<Arc<Entry<S::Change>>>>> {
        let wanted = head.snapshot.version().saturating_sub(after);
        let first = (head.entries.len() as u64).checked_sub(wanted);
        Ok(first.map(|first| head.entries[first as usize..].to_vec()))
    }

    async fn receipt(&self, head: &Self::Head, version: u64) -> Result<Option<Receipt>> {
        let entry = head.entries.iter().find(|entry| entry.version == version);
        let older = || {
            head.receipts
                .iter()
                .find(|old| old.version == version)
                .cloned()
        };
        Ok(entry.map(|entry| entry.receipt()).or_else(older))
    }

    async fn find(&self, head: &Self::Head, id: &CommitId) -> Result<Option<u64>> {
        let entry = head.entries.iter().rfind(|entry| entry.holds(id));
        let older = || head.receipts.iter().rfind(|old| old.commits.contains(id));
        Ok(entry
            .map(|entry| entry.version)
            .or_else(|| Some(older()?.version)))
    }

    async fn publish(
        &self,
        head: &Self::Head,
        entry: &Arc<Entry<S::Change>>,
        next: &Snapshot<S>,
    ) -> Publication {
        let mut document = Document::after(head, entry, next);
        let prepared = document.encode().and_then(|encoded| {
            let condition = match head.snapshot.version() {
                0 => Condition::IfAbsent,
                _ => swap(head.object_version.clone())?,
            };
            Ok((encoded, condition))
        });
        let (encoded, condition) = match prepared {
            Ok(prepared) => prepared,
            Err(error) => return Publication::Failed(error.at(&self.at)),
        };
        if let Err(error) = self.prove_conditions().await {
            return not_published(error);
        }
        let write = self.storage.write(&self.at, encoded);
        match write.condition(condition).await {
            Ok(written) => {
                self.remember(&PointerHead {
                    snapshot: next.clone(),
                    origin: document.origin,
                    receipts: document.receipts,
                    entries: document.entries,
                    object_version: written.version,
                });
                Publication::Landed
            }
            Err(error) => failed_publication(error),
        }
    }
}

impl<S: State> PointerHead<S> {
    fn absent() -> Self {
        Self {
            snapshot: Snapshot::default(),
            origin: None,
            receipts: Vec::new(),
            entries: Vec::new(),
            object_version: None,
        }
    }
}

impl<S: State> AsRef<Snapshot<S>> for PointerHead<S> {
    fn as_ref(&self) -> &Snapshot<S> {
        &self.snapshot
    }
}

impl<S: State> fmt::Debug for PointerHead<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PointerHead").field(&self.snapshot).finish()
    }
}

impl<S: State> fmt::Debug for Pointer<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pointer").field(&self.at).finish()
    }
}
