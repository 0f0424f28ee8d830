//! One read's view of what the cache holds of its object.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use storage_core::{Backend, Checksum, Location, Metadata};
use tokio::sync::OnceCell;

use super::StoreCache;
use super::disk::Access;
use super::flights::Flights;
use super::folder::Folder;
use super::format::{Head, Id, Series, Slot};
use super::tiers::{Activity, Tiers, head_in_memory};

/// The most credentials that a head remembers.
const MAX_READERS: usize = 16;

pub(crate) struct CachedObject {
    cache: Arc<StoreCache>,
    id: Id,
    is_immutable: bool,
    activity: Arc<Activity>,
    /// From before the read's first request, as is `reader`.
    epoch: Option<u64>,
    reader: OnceCell<Id>,
}

impl CachedObject {
    pub(super) fn new(cache: Arc<StoreCache>, id: Id, is_immutable: bool) -> Self {
        let activity = cache.tiers.activity(id);
        Self {
            epoch: activity.epoch(),
            activity,
            cache,
            id,
            is_immutable,
            reader: OnceCell::new(),
        }
    }

    pub(crate) fn flights(&self) -> &Flights {
        &self.activity.flights
    }

    /// Whether a run of `len` bytes would do more than push itself out again.
    pub(crate) fn has_room_for(&self, len: u64) -> bool {
        let settings = &self.cache.settings;
        len <= settings.memory_size || self.cache.is_on_disk && len <= settings.max_size
    }

    /// What the store last said, unless this process has changed the object since.
    pub(crate) async fn head(&self) -> Option<Head> {
        let parse = |json: &Bytes| {
            let head = serde_json::from_slice::<Head>(json).ok()?;
            (head.address == self.cache.address).then_some(head)
        };
        let remembered = || parse(&self.remembered(head_in_memory(self.id))?);
        let mut head = remembered();
        if head.is_none() {
            let json = self.load(self.slot(self.cache.address)).await;
            head = remembered().or_else(|| {
                let json = json?;
                let head = parse(&json)?;
                self.remember_head(json);
                Some(head)
            });
        }
        head.filter(|_| is_unchanged(&self.activity, self.epoch))
    }

    /// Whether the read may go by `head` without asking the store. Call it before any request.
    pub(crate) async fn trusts(
        &self,
        head: Option<&Head>,
        backend: &dyn Backend,
        at: &Location,
    ) -> bool {
        if !self.may_be_trusted() {
            return false;
        }
        let reader = self.reader.get_or_init(|| self.identify(backend, at)).await;
        head.is_some_and(|head| head.readers.contains(reader))
    }

    /// Notes that the store has just let this read have bytes with `metadata`. Gives the new head,
    /// or `None` if no later read could tell whether they are current.
    pub(crate) async fn record(
        &self,
        metadata: &Metadata,
        checksum: Option<&Checksum>,
        was_checksum_asked: bool,
        (backend, at): (&dyn Backend, &Location),
    ) -> Option<Head> {
        let is_strong = self.cache.has_strong_versions && metadata.version.is_some();
        if !is_strong && !self.is_immutable {
            return None;
        }
        // Credentials that were renewed meanwhile may not be the ones that the store saw.
        let mut reader = self.reader.get().copied().filter(|_| self.may_be_trusted());
        if reader.is_some() && reader != Some(self.identify(backend, at).await) {
            reader = None;
        }
        let old = self.head().await.filter(|old| old.is_of(metadata));
        let series = match &old {
            Some(old) => old.series,
            None if is_strong => Series::of(self.cache.address, metadata),
            // Other bytes may have had the same metadata, so only this head leads to these.
            None => Series(Id::random()),
        };
        let mut head = Head::new(self.cache.address, series, metadata);
        let old_json = old.as_ref().and_then(|old| serde_json::to_vec(old).ok());
        if let Some(old) = old {
            (head.checksum, head.readers) = (old.checksum, old.readers);
            head.was_checksum_asked = old.was_checksum_asked;
        }
        head.was_checksum_asked |= was_checksum_asked;
        checksum.inspect(|checksum| head.set_checksum(checksum));
        if let Some(reader) = reader.filter(|reader| !head.readers.contains(reader)) {
            head.readers.insert(0, reader);
            head.readers.truncate(MAX_READERS);
        }
        let json = serde_json::to_vec(&head).ok()?;
        if old_json.as_ref() != Some(&json) {
            let json = Bytes::from(json);
            self.remember_head(json.clone());
            self.save(self.slot(self.cache.address), json).await;
        }
        Some(head)
    }

    pub(crate) fn block_in_memory(&self, series: Series, index: u64) -> Option<Bytes> {
        self.remembered(self.slot(series.block(index)))
    }

    pub(crate) async fn block(&self, series: Series, index: u64) -> Option<Bytes> {
        let slot = self.slot(series.block(index));
        if let Some(block) = self.remembered(slot) {
            return Some(block);
        }
        let block = self.load(slot).await?;
        self.remember(slot, block.clone());
        Some(block)
    }

    /// `run` is the length of the fetch that brought the block.
    pub(crate) async fn put_block(&self, series: Series, index: u64, block: Bytes, run: u64) {
        let slot = self.slot(series.block(index));
        self.remember(slot, block.clone());
        if run <= self.cache.settings.max_size {
            self.save(slot, block).await;
        }
    }

    /// The last of `blocks` that the cache lacks.
    pub(crate) async fn last_missing(&self, series: Series, blocks: Range<u64>) -> Option<u64> {
        let (tiers, object) = (self.cache.tiers.clone(), self.id);
        let slot = move |index| {
            let name = series.block(index);
            Slot { object, name }
        };
        let is_forgotten = move |&index: &u64| tiers.memory.lock().get(slot(index)).is_none();
        let last = blocks.clone().rfind(&is_forgotten)?;
        let on_disk = self.on_disk(Access::Unlocked, move |folder| {
            let is_missing = |index: &u64| is_forgotten(index) && !folder.has(slot(*index));
            Ok((blocks.start..=last).rfind(is_missing))
        });
        on_disk.await.unwrap_or(Some(last))
    }

    /// Drops all that is kept of the object, as some of it has proved wrong.
    pub(crate) async fn discard(&self) {
        let change = self.tiers().begin_change(vec![self.id]).await;
        self.tiers().memory.lock().remove_object(self.id);
        change.end().await;
    }

    fn may_be_trusted(&self) -> bool {
        self.is_immutable && !self.tiers().is_doubted(self.id)
    }

    async fn identify(&self, backend: &dyn Backend, at: &Location) -> Id {
        match backend.identity(at).await {
            // Salted, so that the files do not show which objects one reader has had.
            Some(identity) => self.id.and(identity.expose()),
            None => self.cache.instance,
        }
    }

    fn remembered(&self, slot: Slot) -> Option<Bytes> {
        self.tiers().memory.lock().get(slot)
    }

    fn remember(&self, slot: Slot, content: Bytes) {
        let max_size = self.cache.settings.memory_size;
        self.tiers().memory.lock().put(slot, content, max_size);
    }

    fn remember_head(&self, json: Bytes) {
        // Locked first: a change that starts after the check then removes the head after this.
        let mut memory = self.tiers().memory.lock();
        if is_unchanged(&self.activity, self.epoch) {
            let max_size = self.cache.settings.memory_size;
            memory.put(head_in_memory(self.id), json, max_size);
        }
    }

    async fn load(&self, slot: Slot) -> Option<Bytes> {
        let read = self.on_disk(Access::Unlocked, move |folder| folder.read(slot));
        read.await
    }

    async fn save(&self, slot: Slot, content: Bytes) {
        let (activity, epoch) = (self.activity.clone(), self.epoch);
        let max_size = self.cache.settings.max_size;
        let written = self.on_disk(Access::Locked, move |folder| {
            folder.write(slot, &content, max_size, || is_unchanged(&activity, epoch))
        });
        written.await;
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        access: Access,
        job: impl FnOnce(&Folder) -> std::io::Result<T> + Send + 'static,
    ) -> Option<T> {
        match self.cache.is_on_disk {
            true => self.tiers().disk.run(access, job).await,
            false => None,
        }
    }

    fn slot(&self, name: Id) -> Slot {
        let object = self.id;
        Slot { object, name }
    }

    fn tiers(&self) -> &Tiers {
        &self.cache.tiers
    }
}

fn is_unchanged(activity: &Activity, since: Option<u64>) -> bool {
    since.is_some() && activity.epoch() == since
}
