//! A request's body, which notes each time that the connection takes more of it.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use storage_core::Payload;

use super::progress::Progress;

/// The connection asks for more only when it has room, so small frames make progress visible.
const FRAME: usize = 128 << 10;

pub(super) struct Upload {
    payload: Payload,
    chunk: usize,
    offset: usize,
    left: u64,
    progress: Progress,
}

impl Upload {
    pub(super) fn new(payload: Payload, progress: Progress) -> Self {
        Self {
            left: payload.len(),
            payload,
            chunk: 0,
            offset: 0,
            progress,
        }
    }

    fn next_frame(&mut self) -> Option<Bytes> {
        let chunk = self.payload.chunks().get(self.chunk)?;
        let end = chunk.len().min(self.offset + FRAME);
        let frame = chunk.slice(self.offset..end);
        (self.chunk, self.offset) = match end == chunk.len() {
            true => (self.chunk + 1, 0),
            false => (self.chunk, end),
        };
        self.left -= frame.len() as u64;
        let sent = self.payload.len() - self.left;
        self.progress.step(sent, self.left == 0);
        Some(frame)
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.next_frame().map(|frame| Ok(Frame::data(frame))))
    }

    fn is_end_stream(&self) -> bool {
        // An empty body is never polled, but the connection asks this as it writes the head.
        if self.payload.is_empty() {
            self.progress.step(0, true);
        }
        self.left == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left)
    }
}
