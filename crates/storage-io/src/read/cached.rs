//! Reading through the cache: how a read settles which state of the object it is of.
//!
//! It takes the cache's word only for an immutable key. Otherwise the store has the say, in its
//! reply to the first fetch, or to a check where nothing needs fetching.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::TryStreamExt;
use futures::future::BoxFuture;
use storage_core::{ByteRange, Checksum, Error, ErrorKind, Result, Version};

use super::buffer::{allocate, append};
use super::cached_blocks::{Blocks, Run, blocks_of};
use super::plan::Plan;
use super::source::Source;
use super::{ReadOptions, ReadStream};
use crate::cache::{BLOCK, CachedObject, Head, Patience, Series, Turn};

/// A read of more blocks than this starts with a check, so that it fetches only what is missing.
const LONG: u64 = 32;

/// How far a read relies on the cache.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum CacheUse {
    #[default]
    Full,
    Checked,
    None,
}

/// What all parts of one read share.
pub(super) struct CachedRead {
    pub(super) object: CachedObject,
    may_trust: bool,
    if_version: Option<Version>,
    wants_checksum: bool,
    pub(super) checksum: OnceLock<Checksum>,
    /// Set once the state is settled. It is `None` if the bytes cannot be kept.
    series: OnceLock<Option<Series>>,
    had_head: AtomicBool,
    was_trusted: AtomicBool,
    pub(super) has_hit: AtomicBool,
    /// Whether the read failed in a way that it might not without the cache.
    is_to_blame: AtomicBool,
}

impl CachedRead {
    pub(super) fn new(source: &Source, options: &ReadOptions) -> Option<Box<Self>> {
        let cache = source.target.store.cache.as_ref();
        let cache = cache.filter(|_| options.cache != CacheUse::None)?;
        Some(Box::new(Self {
            object: cache.object(&source.target.location)?,
            may_trust: options.cache == CacheUse::Full && options.if_changed.is_none(),
            if_version: options.if_version.clone(),
            wants_checksum: source.is_to_be_verified(),
            checksum: OnceLock::new(),
            series: OnceLock::new(),
            had_head: AtomicBool::new(false),
            was_trusted: AtomicBool::new(false),
            has_hit: AtomicBool::new(false),
            is_to_blame: AtomicBool::new(false),
        }))
    }

    pub(super) fn series(&self) -> Option<Series> {
        self.series.get().copied().flatten()
    }

    /// Drops what `error` shows to be wrong.
    pub(super) async fn note_failure(&self, error: &Error) {
        use ErrorKind::{Corrupt, NotFound, RangeNotSatisfiable, VersionMismatch};
        let was_trusted = self.was_trusted.load(Relaxed);
        let (is_wrong, is_to_blame) = match error.kind() {
            Corrupt => (true, self.has_hit.load(Relaxed)),
            NotFound => (self.had_head.load(Relaxed), was_trusted),
            VersionMismatch | RangeNotSatisfiable => (was_trusted, was_trusted),
            _ => (false, false),
        };
        self.is_to_blame.fetch_or(is_to_blame, Relaxed);
        if is_wrong {
            self.object.discard().await;
        }
    }

    /// Settles on the cache's head if that may be trusted, and otherwise gives it as a hint.
    async fn consult(&self, source: &Source) -> Result<Option<Head>> {
        let head = self.object.head().await;
        self.had_head.fetch_or(head.is_some(), Relaxed);
        let (backend, at) = (source.target.backend(), &source.target.location);
        let is_trusted = self.object.trusts(head.as_ref(), backend, at).await;
        if let Some(head) = head.as_ref().filter(|_| is_trusted && self.may_trust)
            // Blocks that were read as ranges have not been verified.
            && (head.was_checksum_asked || !self.wants_checksum)
            && (self.if_version.is_none() || self.if_version == head.version)
            && source.seen().is_none()
        {
            self.was_trusted.store(true, Relaxed);
            source.check_metadata(head.metadata())?;
            self.settle(source, Some(head));
        }
        Ok(head)
    }

    /// Reads one byte. Unlike a stat it takes the right to read, and unlike a reply of "not
    /// modified" it brings the metadata of today.
    async fn check(&self, source: &Arc<Source>, plan: Plan, head: Option<&Head>) -> Result<()> {
        let plan = Plan {
            known_size: None,
            ..plan.past_cache()
        };
        // The first byte brings the checksum, for which S3 starts to send the whole object.
        let summed = head.filter(|it| self.wants_checksum && it.was_checksum_asked && it.size > 1);
        let offset = u64::from(summed.is_some());
        match super::collect::collect(source, ByteRange::new(offset..offset + 1), plan).await {
            Err(error) if error.kind() == ErrorKind::RangeNotSatisfiable => return Ok(()),
            checked => checked?,
        };
        if let Some(head) = summed {
            if !head.is_of(source.metadata().await?) {
                return Ok(());
            } else if let Some(checksum) = head.checksum() {
                source.expect(checksum, head.size);
            }
        }
        self.record(source).await
    }

    /// Settles on the state that the store has just given bytes of.
    async fn record(&self, source: &Source) -> Result<()> {
        let (metadata, target) = (source.metadata().await?, &source.target);
        let (checksum, asked) = (self.checksum.get(), self.wants_checksum);
        let store = (target.backend(), &target.location);
        let head = self.object.record(metadata, checksum, asked, store).await;
        self.settle(source, head.as_ref());
        Ok(())
    }

    fn settle(&self, source: &Source, head: Option<&Head>) {
        if let Some(head) = head
            && let Some(checksum) = head.checksum()
        {
            source.expect(checksum, head.size);
        }
        self.series.get_or_init(|| head.map(|head| head.series));
    }

    /// Settles the state. If that took a fetch of `range`, this gives it.
    async fn begin(
        &self,
        source: &Arc<Source>,
        range: ByteRange,
        plan: Plan,
        patience: &mut Patience,
    ) -> Result<Option<Run>> {
        // Only once, or reads of a missing object would take turns.
        let mut may_follow = true;
        while self.series.get().is_none() {
            let head = self.consult(source).await?;
            let size = head.as_ref().map(|head| head.size).or(plan.known_size);
            let blocks = guess_blocks(range, size);
            if let Some(head) = head.filter(|_| self.series.get().is_none())
                && self.is_worth_a_check(&head, &blocks).await
            {
                self.check(source, plan, Some(&head)).await?;
            }
            if self.series.get().is_some() {
                break;
            }
            match self.object.flights().join(blocks.clone(), may_follow) {
                Turn::Follow(leader) => patience.wait(leader, blocks.start).await,
                Turn::Lead(flight) => {
                    let stream = fetch(source, whole_blocks(range), plan).await?;
                    self.record(source).await?;
                    return Ok(Some(Run::new(self, stream, flight)));
                }
            }
            may_follow = false;
        }
        Ok(None)
    }

    async fn is_worth_a_check(&self, head: &Head, blocks: &Range<u64>) -> bool {
        let missing = self.object.last_missing(head.series, blocks.clone());
        head.size > 0
            && (blocks.end - blocks.start > LONG
                || self.object.flights().cover(blocks)
                || missing.await.is_none())
    }
}

pub(super) fn has_part_in(source: &Source, range: ByteRange, plan: Plan) -> bool {
    let may_be_kept = |cached: &CachedRead| !matches!(cached.series.get(), Some(None));
    source.cached.as_deref().is_some_and(may_be_kept)
        && !plan.skips_cache
        && range.resolve(u64::MAX).is_ok_and(|it| !it.is_empty())
}

pub(super) fn is_to_blame(source: &Source) -> bool {
    (source.cached.as_ref()).is_some_and(|cached| cached.is_to_blame.load(Relaxed))
}

/// Settles the state before any range is known, for a reader that seeks.
pub(super) async fn pin(source: &Arc<Source>, plan: Plan) -> Result<()> {
    let Some(cached) = &source.cached else {
        return Ok(());
    };
    let head = cached.consult(source).await?;
    match cached.series.get() {
        Some(_) => Ok(()),
        None => cached.check(source, plan, head.as_ref()).await,
    }
}

/// Boxed, as is [`collect`], to keep the future of every other read small.
pub(super) fn stream(
    source: &Arc<Source>,
    range: ByteRange,
    plan: Plan,
) -> BoxFuture<'_, Result<ReadStream>> {
    Box::pin(async move {
        let (mut patience, mut run) = (Patience::new(), None);
        if let Some(cached) = &source.cached {
            match cached.begin(source, range, plan, &mut patience).await {
                Ok(begun) => run = begun,
                Err(error) => {
                    cached.note_failure(&error).await;
                    return Err(error);
                }
            }
        }
        let metadata = source.metadata().await?.clone();
        let wanted = range.resolve(metadata.size)?;
        let blocks = Blocks::new(source, metadata.size, wanted.clone(), plan, run, patience);
        Ok(ReadStream::of(metadata, wanted, blocks.into_body().await?))
    })
}

pub(super) fn collect(
    source: &Arc<Source>,
    range: ByteRange,
    plan: Plan,
) -> BoxFuture<'_, Result<Bytes>> {
    Box::pin(async move {
        let mut stream = stream(source, range, plan).await?;
        let mut buffer = allocate(&stream.range())?;
        while let Some(bytes) = stream.try_next().await? {
            append(&mut buffer, &bytes);
        }
        Ok(buffer.freeze())
    })
}

/// Reads `range` from the store.
pub(super) fn fetch(
    source: &Arc<Source>,
    range: ByteRange,
    plan: Plan,
) -> BoxFuture<'static, Result<ReadStream>> {
    let source = source.clone();
    Box::pin(async move {
        let Some(seen) = source.seen().filter(|_| source.lacks_version()) else {
            return ReadStream::open(source, range, plan.past_cache()).await;
        };
        // The key is immutable, which stands in for a version that a second request could name.
        let options = ReadOptions {
            range,
            cache: CacheUse::None,
            ..ReadOptions::default()
        };
        let plan = Plan {
            has_versions: false,
            ..plan
        };
        let again = Source::new(source.target.clone(), options);
        let stream = ReadStream::open(again, range, plan).await?;
        let found = stream.metadata();
        match (found.size, found.modified) == (seen.size, seen.modified) {
            true => Ok(stream),
            false => Err(super::source::replaced(ErrorKind::VersionMismatch.into())),
        }
    })
}

/// `range`, widened so that it holds each block that it touches.
fn whole_blocks(range: ByteRange) -> ByteRange {
    let down = |offset| offset / BLOCK * BLOCK;
    match range {
        ByteRange::All => range,
        ByteRange::From(start) => ByteRange::From(down(start)),
        ByteRange::Last(count) => ByteRange::Last(count.saturating_add(BLOCK - 1)),
        ByteRange::Between { start, end } => {
            ByteRange::new(down(start)..end.div_ceil(BLOCK).saturating_mul(BLOCK))
        }
    }
}

/// With no `size`, the end of an object counts as the end of the largest.
fn guess_blocks(range: ByteRange, size: Option<u64>) -> Range<u64> {
    let offsets = size.and_then(|size| range.resolve(size).ok());
    let offsets = offsets.or_else(|| range.resolve(u64::MAX).ok());
    blocks_of(&offsets.unwrap_or_default())
}
