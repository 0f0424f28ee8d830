//! `AsyncRead` and `AsyncSeek` over one version of an object.

use std::fmt;
use std::io::{self, SeekFrom};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use futures::{StreamExt, TryStreamExt, stream};
use storage_core::{Body, ByteRange, Metadata, Result};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncSeek, ReadBuf};
use tracing::{Instrument, Span};

use super::ReadStream;
use super::plan::Plan;
use super::source::Source;

/// How far the reader fetches after a seek. Each window read to its end makes the next larger.
const FIRST_WINDOW: u64 = 256 << 10;
const WINDOW_GROWTH: u64 = 8;

/// One version of an object, as a seekable Tokio reader.
///
/// It reads further ahead the longer it is read in order. Its `io::Error`s wrap storage errors,
/// which `classify` finds.
pub struct Reader {
    source: Arc<Source>,
    metadata: Metadata,
    /// The object's offsets that this reader shows, from its own position 0.
    start: u64,
    len: u64,
    position: u64,
    /// The bytes at `position`.
    buffer: Bytes,
    /// The bytes after `buffer`.
    window: Option<Body>,
    window_size: u64,
    span: Span,
}

impl Reader {
    /// `first`, if given, holds the bytes at the start of `range`.
    pub(super) async fn new(
        source: Arc<Source>,
        range: ByteRange,
        first: Option<ReadStream>,
    ) -> Result<Self> {
        let metadata = source.metadata().await?.clone();
        let range = range.resolve(metadata.size)?;
        Ok(Self {
            source,
            metadata,
            start: range.start,
            len: range.end - range.start,
            position: 0,
            buffer: Bytes::new(),
            window: first.map(StreamExt::boxed),
            window_size: FIRST_WINDOW,
            span: Span::current(),
        })
    }

    /// The metadata of the version being read.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn open_window(&self) -> Body {
        let start = self.start + self.position;
        let end = start + self.window_size.min(self.len - self.position);
        let source = self.source.clone();
        let open = async move {
            let plan = Plan::new(&source.target, None);
            let open = ReadStream::open(source.clone(), ByteRange::new(start..end), plan);
            let opened = source
                .target
                .store
                .resources
                .connections
                .run_call(Box::pin(open))
                .await;
            opened.map_err(|error| source.target.label(error))
        };
        let open = open.instrument(self.span.clone());
        stream::once(open).try_flatten().boxed()
    }
}

impl AsyncBufRead for Reader {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let this = self.get_mut();
        while this.buffer.is_empty() && this.position < this.len {
            let Some(window) = &mut this.window else {
                this.window = Some(this.open_window());
                continue;
            };
            match ready!(window.poll_next_unpin(cx)) {
                Some(Ok(bytes)) => this.buffer = bytes,
                Some(Err(error)) => {
                    this.window = None;
                    return Poll::Ready(Err(error.into()));
                }
                None => {
                    this.window = None;
                    this.window_size = this.window_size.saturating_mul(WINDOW_GROWTH);
                }
            }
        }
        Poll::Ready(Ok(&this.buffer))
    }

    fn consume(mut self: Pin<&mut Self>, amount: usize) {
        let amount = amount.min(self.buffer.len());
        self.buffer.advance(amount);
        self.position += amount as u64;
    }
}

impl AsyncRead for Reader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let bytes = ready!(self.as_mut().poll_fill_buf(cx))?;
        let amount = bytes.len().min(into.remaining());
        into.put_slice(&bytes[..amount]);
        self.consume(amount);
        Poll::Ready(Ok(()))
    }
}

impl AsyncSeek for Reader {
    fn start_seek(mut self: Pin<&mut Self>, to: SeekFrom) -> io::Result<()> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
            SeekFrom::End(delta) => self.len.checked_add_signed(delta),
        };
        let outside = || io::Error::new(io::ErrorKind::InvalidInput, "seek before the start");
        let position = position.ok_or_else(outside)?;
        match position.checked_sub(self.position) {
            Some(skip) if skip <= self.buffer.len() as u64 => self.consume(skip as usize),
            _ => {
                self.position = position;
                self.buffer.clear();
                self.window = None;
                self.window_size = FIRST_WINDOW;
            }
        }
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<u64>> {
        Poll::Ready(Ok(self.position))
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader")
            .field("location", &self.source.target.location)
            .field("position", &self.position)
            .finish_non_exhaustive()
    }
}
