//! Reading a log's objects one by one. What they mean together is for the other modules.

use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use storage_io::{
    Capabilities, Capability, Error, ErrorKind, Location, Operation, Result, Storage, Version,
};

use super::checkpoint_manifest::{Manifest, Section};
use super::layout::{self, CheckpointName, Layout};
use crate::conditional::deleted;
use crate::envelope::{Envelope, corrupt};
use crate::probe::Probe;
use crate::{Entry, State};

/// How many reads one operation has in flight.
pub(super) const PARALLEL_READS: usize = 32;

/// A manifest, and the version of the object that held it.
pub(super) type Versioned = (Manifest, Option<Version>);

/// The versions that two objects had when they were last read.
#[derive(Clone, Default)]
pub(super) struct Seen {
    pub(super) root: Option<Version>,
    pub(super) boundary: Option<Version>,
}

pub(super) struct Store<S> {
    pub(super) storage: Storage,
    /// Where a log of format 1 would be.
    pub(super) format_1: Layout,
    /// Where the log is, once there is one.
    pub(super) found: OnceLock<Layout>,
    pub(super) seen: Mutex<Seen>,
    capabilities: Capabilities,
    highest_boundary: AtomicU64,
    state: PhantomData<fn() -> S>,
}

impl<S: State> Store<S> {
    pub(super) const ENTRY: Envelope = Envelope {
        format: 1,
        kind: "entry",
        state: S::NAME,
        max_size: 64 << 20,
    };
    pub(super) const CHECKPOINT: Envelope = Envelope {
        format: 1,
        kind: "checkpoint",
        state: S::NAME,
        max_size: 16 << 10,
    };
    pub(super) const BOUNDARY: Envelope = Envelope {
        kind: "boundary",
        ..Self::CHECKPOINT
    };

    pub(super) fn new(storage: &Storage, table: &Location) -> Result<Self> {
        Ok(Self {
            storage: storage.clone(),
            format_1: Layout::new(table, None),
            found: OnceLock::new(),
            seen: Mutex::default(),
            capabilities: storage.capabilities(table)?,
            highest_boundary: AtomicU64::new(0),
            state: PhantomData,
        })
    }

    pub(super) fn is_found(&self) -> bool {
        self.found.get().is_some()
    }

    pub(super) fn layout(&self) -> &Layout {
        self.found.get().unwrap_or(&self.format_1)
    }

    pub(super) fn probe(&self) -> Probe<'_> {
        let (storage, at) = (&self.storage, &self.format_1.probe);
        Probe { storage, at }
    }

    pub(super) fn can(&self, capability: Capability) -> bool {
        self.capabilities.has(capability)
    }

    pub(super) async fn entry(&self, version: u64) -> Result<Option<Entry<S::Change>>> {
        let at = self.layout().entry(version);
        let Some((entry, _)) = Self::ENTRY.read::<Entry<_>>(&self.storage, &at).await? else {
            return Ok(None);
        };
        if entry.version != version || entry.commits.iter().any(|c| c.version != version) {
            return Err(self.bad_entry(version, "holds another version"));
        }
        Ok(Some(entry))
    }

    /// Reads several entries at once.
    pub(super) async fn entries(
        &self,
        versions: RangeInclusive<u64>,
    ) -> Result<Vec<Option<Entry<S::Change>>>> {
        let reads = stream::iter(versions).map(|version| self.entry(version));
        reads.buffered(PARALLEL_READS).try_collect().await
    }

    /// Like [`entries`](Self::entries), but stops at the first that is absent, however far a
    /// damaged checkpoint says that the log goes.
    pub(super) async fn entries_before_gap(
        &self,
        versions: RangeInclusive<u64>,
    ) -> Result<Vec<Entry<S::Change>>> {
        let reads = stream::iter(versions).map(|version| self.entry(version));
        let (mut reads, mut entries) = (reads.buffered(PARALLEL_READS), Vec::new());
        while let Some(entry) = reads.try_next().await?.flatten() {
            entries.push(entry);
        }
        Ok(entries)
    }

    pub(super) fn bad_entry(&self, version: u64, what: &str) -> Error {
        let error = corrupt(format!("the entry of version {version} {what}"));
        error
            .during(Operation::Read)
            .at(&self.layout().entry(version))
    }

    /// The boundary's object. It holds the whole checkpoint of the oldest version that has not
    /// expired, if any has.
    pub(super) async fn boundary_object(
        &self,
    ) -> Result<Option<(Option<Manifest>, Option<Version>)>> {
        let (known, layout) = (self.known_boundary(), self.layout());
        let at = &layout.boundary;
        let found = Self::BOUNDARY
            .read::<Option<Manifest>>(&self.storage, at)
            .await;
        // A deleted log has none. In format 1, its successor's copy of the root takes its place.
        match &found {
            Ok(None) if layout.id.is_some() => self.check_root().await?,
            Ok(None) if known > 0 => return Err(deleted(&layout.table)),
            Err(error) if error.kind() == ErrorKind::Unsupported => self.check_root().await?,
            _ => {}
        }
        let found = found?;
        let manifest = found.as_ref().and_then(|(manifest, _)| manifest.as_ref());
        let version = manifest.map_or(0, |manifest| manifest.version);
        if version < known {
            let why = format!("the boundary was at version {known}, and was deleted or put back");
            return Err(corrupt(why).at(at));
        }
        self.note_boundary(version);
        self.seen.lock().boundary = found.as_ref().and_then(|(_, version)| version.clone());
        Ok(found)
    }

    pub(super) async fn read_boundary(&self) -> Result<Option<Manifest>> {
        let found = self.boundary_object().await?;
        Ok(found.and_then(|(manifest, _)| manifest))
    }

    /// Reads the boundary. The entries from it on have never been deleted, so one that was read
    /// or created before this call is the real one if its version is not lower.
    pub(super) async fn boundary(&self) -> Result<u64> {
        let found = self.read_boundary().await?;
        Ok(found.map_or(0, |manifest| manifest.version))
    }

    pub(super) fn known_boundary(&self) -> u64 {
        self.highest_boundary.load(Ordering::SeqCst)
    }

    pub(super) fn note_boundary(&self, version: u64) {
        self.highest_boundary.fetch_max(version, Ordering::SeqCst);
    }

    /// What `latest-checkpoint` holds.
    pub(super) async fn published_checkpoint(&self) -> Result<Option<Versioned>> {
        let at = &self.layout().latest_checkpoint;
        Self::CHECKPOINT.read(&self.storage, at).await
    }

    /// `published`, or the boundary's checkpoint if someone has deleted `latest-checkpoint`.
    pub(super) async fn or_boundary(
        &self,
        published: Option<Manifest>,
    ) -> Result<Option<Manifest>> {
        if published.as_ref().map_or(0, |m| m.version) >= self.known_boundary() {
            return Ok(published);
        }
        self.read_boundary().await
    }

    pub(super) async fn latest_checkpoint(&self) -> Result<Option<Manifest>> {
        let published = self.published_checkpoint().await?;
        self.or_boundary(published.map(|(manifest, _)| manifest))
            .await
    }

    /// Every checkpoint's object, in no order.
    pub(super) async fn checkpoints(&self) -> Result<Vec<CheckpointName>> {
        if !self.can(Capability::List) {
            return Ok(Vec::new());
        }
        let rows = self.storage.list(&self.layout().checkpoints).await?;
        let names = rows
            .iter()
            .map(|row| layout::listed_checkpoint(&row.location));
        Ok(names.flatten().collect())
    }

    /// The manifest in the last two lines of a checkpoint's object.
    pub(super) async fn manifest(&self, name: CheckpointName) -> Result<Manifest> {
        let at = self.layout().checkpoint(name);
        let tail = self
            .storage
            .read(&at)
            .last(Self::CHECKPOINT.max_size)
            .await?;
        let lines = tail.split_inclusive(|&byte| byte == b'\n');
        let length: usize = lines.rev().take(2).map(<[u8]>::len).sum();
        let opened = Self::CHECKPOINT.decode::<Manifest>(&tail[tail.len() - length..]);
        match opened.map_err(|error| error.at(&at))? {
            manifest if manifest.version == name.version => Ok(manifest),
            _ => Err(corrupt("the checkpoint holds another version").at(&at)),
        }
    }

    /// `NotFound` if its object is gone, as it may be after an expiry.
    pub(super) async fn section(&self, section: Section) -> Result<Bytes> {
        let at = self.layout().checkpoint(section.object);
        let damaged = || corrupt("the checkpoint is damaged: its checksum does not match").at(&at);
        match self
            .storage
            .read(&at)
            .range(section.offset..section.end())
            .await
        {
            Ok(bytes) if crc_fast::crc32_iscsi(&bytes) == section.crc32c => Ok(bytes),
            Err(error) if error.kind() != ErrorKind::RangeNotSatisfiable => Err(error),
            _ => Err(damaged()),
        }
    }

    pub(super) async fn sections(&self, sections: Vec<Section>) -> Result<Vec<Bytes>> {
        let reads = stream::iter(sections).map(|section| self.section(section));
        reads.buffered(PARALLEL_READS).try_collect().await
    }
}
