//! The bytes of one range, block by block: from the cache, from another read's fetch, or fetched.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::{Bytes, BytesMut};
use futures::{StreamExt, TryStreamExt, stream};
use storage_core::{Body, ByteRange, Error, ErrorKind, Result};
use tracing::{Instrument, Span};

use super::ReadStream;
use super::cached::{CachedRead, fetch};
use super::plan::Plan;
use super::source::Source;
use crate::cache::{BLOCK, Flight, Patience, Turn};

pub(super) fn blocks_of(offsets: &Range<u64>) -> Range<u64> {
    offsets.start / BLOCK..offsets.end.div_ceil(BLOCK)
}

pub(super) struct Blocks {
    source: Arc<Source>,
    size: u64,
    /// The offsets not yet handed over.
    remaining: Range<u64>,
    plan: Plan,
    run: Option<Run>,
    patience: Patience,
}

impl Blocks {
    /// `run`, if given, holds the start of `wanted`.
    pub(super) fn new(
        source: &Arc<Source>,
        size: u64,
        wanted: Range<u64>,
        plan: Plan,
        run: Option<Run>,
        patience: Patience,
    ) -> Self {
        Self {
            source: source.clone(),
            size,
            remaining: wanted,
            plan,
            run,
            patience,
        }
    }

    /// Returns once the first bytes are here.
    pub(super) async fn into_body(mut self) -> Result<Body> {
        let (first, span) = (self.next().await?, Span::current());
        let rest = stream::try_unfold(self, move |mut blocks| {
            let next = async move { Ok(blocks.next().await?.map(|bytes| (bytes, blocks))) };
            next.instrument(span.clone())
        });
        Ok(stream::iter(first.map(Ok)).chain(rest).fuse().boxed())
    }

    async fn next(&mut self) -> Result<Option<Bytes>> {
        let source = self.source.clone();
        let unfinished = |_: &_| !self.remaining.is_empty();
        let Some(cached) = source.cached.as_deref().filter(unfinished) else {
            return Ok(None);
        };
        match self.next_bytes(cached).await {
            Ok(bytes) => Ok(Some(bytes)),
            Err(error) => {
                self.run = None;
                cached.note_failure(&error).await;
                Err(source.target.label(error))
            }
        }
    }

    async fn next_bytes(&mut self, cached: &CachedRead) -> Result<Bytes> {
        let index = self.remaining.start / BLOCK;
        let (block, is_hit) = self.block(cached, index).await?;
        let (start, end) = (index * BLOCK, self.remaining.end);
        if block.len() as u64 != BLOCK.min(self.size - start) {
            return Err(Error::new(ErrorKind::Corrupt, "a block has the wrong size"));
        }
        let len = (end - start).min(block.len() as u64);
        let bytes = block.slice((self.remaining.start - start) as usize..len as usize);
        if is_hit {
            let is_first = !cached.has_hit.swap(true, Relaxed);
            self.source.target.count(None, |row| {
                row.cache_hits += u64::from(is_first);
                row.bytes_from_cache += bytes.len() as u64;
            });
        }
        self.source.verify(self.remaining.start, &bytes, None)?;
        self.remaining.start += bytes.len() as u64;
        Ok(bytes)
    }

    /// The block, and whether it came from the cache.
    async fn block(&mut self, cached: &CachedRead, index: u64) -> Result<(Bytes, bool)> {
        let (object, series) = (&cached.object, cached.series());
        loop {
            if let Some(run) = &mut self.run {
                let block = run.block(cached, index).await?;
                self.run.take_if(|run| run.unread.is_empty());
                return Ok((block, false));
            }
            let mut blocks = blocks_of(&self.remaining);
            if let Some(series) = series {
                if let Some(block) = object.block(series, index).await {
                    return Ok((block, true));
                }
                // One fetch, which runs in parallel, is faster than one for each hole.
                let last = object.last_missing(series, blocks.clone()).await;
                blocks.end = last.unwrap_or(index) + 1;
                if let Some(block) = object.block_in_memory(series, index) {
                    return Ok((block, true));
                }
            }
            let may_follow = self.patience.is_left();
            match object.flights().join(blocks.clone(), may_follow) {
                Turn::Follow(leader) => self.patience.wait(leader, index).await,
                Turn::Lead(flight) => {
                    let end = self.size.min(blocks.end.saturating_mul(BLOCK));
                    let range = ByteRange::new(index * BLOCK..end);
                    let stream = fetch(&self.source, range, self.plan).await?;
                    self.run = Some(Run::new(cached, stream, flight));
                }
            }
        }
    }
}

/// A fetch from the store, cut into blocks.
pub(super) struct Run {
    stream: ReadStream,
    /// The offsets of `received` and of the rest of `stream`.
    unread: Range<u64>,
    received: Bytes,
    len: u64,
    /// `None` if the blocks are not kept.
    flight: Option<Flight>,
}

impl Run {
    pub(super) fn new(cached: &CachedRead, stream: ReadStream, flight: Flight) -> Self {
        let unread = stream.range();
        let len = unread.end - unread.start;
        let is_kept = cached.series().is_some() && cached.object.has_room_for(len);
        flight.set_blocks(blocks_of(&unread));
        Self {
            stream,
            unread,
            received: Bytes::new(),
            len,
            flight: is_kept.then_some(flight),
        }
    }

    /// Reads up to the end of the block `index`, and keeps each whole block on the way.
    async fn block(&mut self, cached: &CachedRead, index: u64) -> Result<Bytes> {
        self.flight.as_ref().inspect(|flight| flight.resume());
        loop {
            let (at, skipped) = (self.unread.start / BLOCK, self.unread.start % BLOCK);
            let len = (BLOCK - skipped).min(self.unread.end - self.unread.start);
            let block = self.take(len as usize).await?;
            if let (Some(flight), Some(series), 0) = (&self.flight, cached.series(), skipped) {
                cached
                    .object
                    .put_block(series, at, block.clone(), self.len)
                    .await;
                flight.pause_at(at + 1);
            }
            if at >= index || block.is_empty() {
                return Ok(block);
            }
        }
    }

    /// A copy, since a chunk from a socket would pin its whole buffer in the cache.
    async fn take(&mut self, len: usize) -> Result<Bytes> {
        let mut block = BytesMut::with_capacity(len);
        while block.len() < len {
            if self.received.is_empty() {
                let short = || Error::new(ErrorKind::Corrupt, "the object ended early");
                self.received = self.stream.try_next().await?.ok_or_else(short)?;
            }
            let count = self.received.len().min(len - block.len());
            block.extend_from_slice(&self.received.split_to(count));
        }
        self.unread.start += len as u64;
        Ok(block.freeze())
    }
}
