//! Reading in order, with later pieces fetched ahead as far as the memory budget allows.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use futures::{Stream, StreamExt, stream};
use storage_core::{Body, ByteRange, Capability, Metadata, Result};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span};

use super::cached;
use super::fetch::Fetch;
use super::pace::{MIN_PIECE, Pace};
use super::plan::{FIRST_PIECE, Plan, ReadStart, SHORT, begin, confirm, start_piece};
use super::source::Source;
use crate::request::{Lane, Reservation, is_declined, joined, spawn};

/// The bytes of one version of an object, in order. Dropping it stops its requests.
///
/// If the object is replaced before all has been fetched, the stream ends in `VersionMismatch`.
/// If a whole object fails its checksum, `Corrupt` comes in place of the last bytes.
pub struct ReadStream {
    metadata: Metadata,
    range: Range<u64>,
    body: Body,
}

impl ReadStream {
    /// The metadata of the version being read.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The offsets that the stream covers in all.
    pub fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    pub(super) fn of(metadata: Metadata, range: Range<u64>, body: Body) -> Self {
        Self {
            metadata,
            range,
            body,
        }
    }

    /// Returns once the first bytes are here. Until then, the read can start again unnoticed.
    pub(crate) async fn open(source: Arc<Source>, range: ByteRange, plan: Plan) -> Result<Self> {
        if cached::has_part_in(&source, range, plan) {
            return cached::stream(&source, range, plan).await;
        }
        let (feed, wanted) = match begin(&source, range, plan).await? {
            ReadStart::Empty(wanted) => (Feed::Ended, wanted),
            ReadStart::Whole(fetch) => {
                let wanted = fetch.remaining.clone();
                let len = wanted.end - wanted.start;
                // The transport receives such a body unasked, so it keeps its connection slot meanwhile.
                let is_piece = source.target.has(Capability::Remote)
                    && !source.lacks_version()
                    && (SHORT..=FIRST_PIECE).contains(&len);
                let feed = if is_piece {
                    let pace = Pace::full(&source.target.store, len);
                    Feed::Pieces(Pieces::new(
                        source.clone(),
                        Some(fetch),
                        wanted.clone(),
                        pace,
                    ))
                } else {
                    Feed::Direct(Box::new(fetch.outside_budget()))
                };
                (feed, wanted)
            }
            ReadStart::Split(first, wanted, pace) => {
                let pieces = Pieces::new(source.clone(), first, wanted.clone(), pace);
                (Feed::Pieces(pieces), wanted)
            }
        };
        let mut cursor = Cursor {
            source: source.clone(),
            feed,
            remaining: wanted.clone(),
        };
        let first = cursor.next().await?;
        confirm(&source, range, &wanted).await?;
        if matches!(cursor.feed, Feed::Pieces(_)) {
            source.metadata().await?.require_version()?;
        }
        let metadata = source.metadata().await?.clone();
        let span = Span::current();
        let rest = stream::try_unfold(cursor, move |mut cursor| {
            let next = async move {
                let bytes = cursor.next().await;
                let bytes = bytes.map_err(|error| cursor.source.target.label(error))?;
                Ok(bytes.map(|bytes| (bytes, cursor)))
            };
            next.instrument(span.clone())
        });
        Ok(Self {
            metadata,
            range: wanted,
            body: stream::iter(first.map(Ok)).chain(rest).fuse().boxed(),
        })
    }
}

impl Stream for ReadStream {
    type Item = Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.body.poll_next_unpin(cx)
    }
}

impl fmt::Debug for ReadStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadStream")
            .field("metadata", &self.metadata)
            .field("range", &self.range)
            .finish_non_exhaustive()
    }
}

enum Feed {
    Ended,
    Direct(Box<Fetch>),
    Pieces(Pieces),
}

struct Cursor {
    source: Arc<Source>,
    feed: Feed,
    /// The offsets not yet handed over.
    remaining: Range<u64>,
}

impl Cursor {
    async fn next(&mut self) -> Result<Option<Bytes>> {
        let bytes = loop {
            match &mut self.feed {
                Feed::Ended => break None,
                Feed::Direct(fetch) => break fetch.next().await?,
                Feed::Pieces(pieces) => match pieces.next().await {
                    Err(error) if is_declined(&error) && !self.source.lacks_version() => {}
                    bytes => break bytes?,
                },
            }
            // The store serves no pieces, so the rest comes in one request.
            self.feed = Feed::Ended;
            let rest = ByteRange::new(self.remaining.clone());
            let fetch = Fetch::start(self.source.clone(), rest, Lane::Opening, false);
            self.feed = Feed::Direct(Box::new(Box::pin(fetch).await?.outside_budget()));
        };
        if let Some(bytes) = &bytes {
            self.source.verify(self.remaining.start, bytes, None)?;
            self.remaining.start += bytes.len() as u64;
        }
        Ok(bytes)
    }
}

struct Pieces {
    source: Arc<Source>,
    pace: Pace,
    unstarted: Range<u64>,
    queue: VecDeque<Piece>,
    queued_bytes: u64,
}

/// Runs to its end whether or not anyone is reading, so that it gives its connection back.
struct Piece {
    len: u64,
    chunks: mpsc::UnboundedReceiver<Bytes>,
    task: AbortOnDropHandle<Result<()>>,
    _memory: Option<Reservation>,
}

impl Pieces {
    fn new(source: Arc<Source>, first: Option<Fetch>, wanted: Range<u64>, pace: Pace) -> Self {
        let mut pieces = Self {
            pace,
            source,
            unstarted: wanted,
            queue: VecDeque::new(),
            queued_bytes: 0,
        };
        if let Some(fetch) = first {
            let len = fetch.remaining.end - fetch.remaining.start;
            let memory = pieces.source.target.store.resources.memory.reserve(len, 0);
            pieces.push(len, memory, Some(fetch));
        }
        pieces
    }

    async fn next(&mut self) -> Result<Option<Bytes>> {
        loop {
            self.fetch_ahead();
            let Some(piece) = self.queue.front_mut() else {
                return Ok(None);
            };
            if let Some(bytes) = piece.chunks.recv().await {
                return Ok(Some(bytes));
            }
            joined((&mut piece.task).await)?;
            self.pace.piece_done(piece.len);
            self.queued_bytes -= piece.len;
            self.queue.pop_front();
        }
    }

    fn fetch_ahead(&mut self) {
        let store = self.source.target.store.clone();
        while !self.unstarted.is_empty() && self.queue.len() < self.pace.concurrency() {
            let left = self.unstarted.end - self.unstarted.start;
            let len = self.pace.piece_size().min(left);
            match store.resources.memory.reserve(len, self.queued_bytes) {
                Some(memory) => self.push(len, Some(memory), None),
                None if self.queue.is_empty() => self.push(MIN_PIECE.min(left), None, None),
                None => break,
            }
        }
    }

    fn push(&mut self, len: u64, memory: Option<Reservation>, started: Option<Fetch>) {
        let range = self.unstarted.start..self.unstarted.start + len;
        self.unstarted.start = range.end;
        self.queued_bytes += len;
        let source = self.source.clone();
        let (sender, chunks) = mpsc::unbounded_channel();
        let is_packed = memory.as_ref().is_none_or(Reservation::is_tight);
        let task = spawn(async move {
            let mut fetch = match started {
                Some(fetch) => fetch,
                None => start_piece(source, range).await?,
            };
            // A chunk from a socket pins its whole buffer, which may be half empty.
            let mut packed = is_packed.then(|| BytesMut::with_capacity(len as usize));
            while let Some(mut bytes) = fetch.next().await? {
                if let Some(packed) = &mut packed {
                    packed.extend_from_slice(&bytes);
                    bytes = packed.split().freeze();
                }
                if sender.send(bytes).is_err() {
                    break;
                }
            }
            Ok(())
        });
        self.queue.push_back(Piece {
            len,
            chunks,
            task,
            _memory: memory,
        });
    }
}
