//! Writing an object bit by bit.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, io, mem};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use storage_core::{Effect, Error, ErrorKind, Result};
use tokio::io::AsyncWrite;
use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::Written;
use super::settle::EarlierAttempt;
use super::transfer::Transfer;
use crate::call::Call;

/// The most that one `poll_write` copies, so that a huge slice is not held twice.
const MAX_COPY: usize = 1 << 20;

/// Writes one object, from [`Storage::writer`](crate::Storage::writer).
///
/// Nothing is visible until [`close`](Self::close), or `AsyncWrite`'s `shutdown`. A writer that
/// fails or is dropped before then publishes nothing and aborts its upload. `flush` makes
/// nothing durable.
#[must_use = "a writer publishes nothing until it is closed"]
pub struct Writer {
    state: State,
    call: Call,
    earlier: EarlierAttempt,
    span: Span,
    started: Instant,
}

enum State {
    Open(Box<Transfer>),
    /// Kept here, so that a cancelled call loses nothing.
    Busy(BoxFuture<'static, State>),
    /// An earlier call with this id has landed, so further bytes are not needed.
    Landed(Written),
    Ended(Result<Written>),
}

impl Writer {
    pub(super) fn new(call: Call, transfer: Transfer, earlier: EarlierAttempt) -> Self {
        Self {
            state: State::Open(Box::new(transfer)),
            span: call.span(),
            call,
            earlier,
            started: Instant::now(),
        }
    }

    /// Appends `data`, without copying it if it is large. Waits while the upload is behind.
    pub async fn put(&mut self, data: impl Into<Bytes>) -> Result<()> {
        let mut data = Some(data.into());
        poll_fn(|cx| {
            if let Some(transfer) = ready!(self.poll_open(cx))? {
                transfer.buffer.push(data.take().unwrap_or_default());
            }
            Poll::Ready(Ok::<_, Error>(()))
        })
        .await?;
        poll_fn(|cx| self.poll_open(cx).map_ok(drop)).await
    }

    /// Publishes the object. After `shutdown`, gives the result of that.
    pub async fn close(mut self) -> Result<Written> {
        poll_fn(|cx| self.poll_close(cx)).await
    }

    /// Discards what was written, and waits until the store has dropped its parts.
    pub async fn abort(mut self) -> Result<()> {
        poll_fn(|cx| self.poll_idle(cx)).await;
        match self.state {
            State::Open(transfer) => {
                let aborted = transfer.abort().instrument(self.span).await;
                aborted.map_err(|error| self.call.label(error))
            }
            State::Ended(Ok(_)) | State::Landed(_) => Err(self.call.label(closed())),
            State::Ended(Err(error)) if error.effect() == Effect::Unknown => Err(error),
            State::Ended(Err(_)) | State::Busy(_) => Ok(()),
        }
    }

    fn poll_idle(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let State::Busy(work) = &mut self.state {
            self.state = match ready!(work.poll_unpin(cx)) {
                State::Ended(result) => {
                    self.call.finished(self.started, result.as_ref().err());
                    State::Ended(result.map_err(|error| self.call.label(error)))
                }
                state => state,
            };
        }
        Poll::Ready(())
    }

    /// Ready once there is room for more bytes.
    fn poll_open(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<&mut Transfer>>> {
        if matches!(&self.state, State::Open(transfer) if transfer.is_full()) {
            let earlier = self.earlier.clone();
            self.start(|mut transfer| async move {
                match transfer.send_full_parts().await {
                    Ok(()) => State::Open(transfer),
                    Err(error) => match earlier.check(Err(error)).await {
                        Ok(written) => State::Landed(written),
                        Err(error) => State::Ended(Err(error)),
                    },
                }
            });
        }
        ready!(self.poll_idle(cx));
        Poll::Ready(match &mut self.state {
            State::Open(transfer) => Ok(Some(transfer)),
            State::Landed(_) => Ok(None),
            State::Ended(Err(error)) => Err(error.clone()),
            State::Ended(Ok(_)) | State::Busy(_) => Err(self.call.label(closed())),
        })
    }

    fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<Result<Written>> {
        loop {
            ready!(self.poll_idle(cx));
            if let State::Ended(result) = &self.state {
                return Poll::Ready(result.clone());
            }
            if let State::Landed(written) = &self.state {
                let ended = State::Ended(Ok(written.clone()));
                self.state = State::Busy(std::future::ready(ended).boxed());
            }
            let earlier = self.earlier.clone();
            self.start(|transfer| async move {
                State::Ended(earlier.check(transfer.close().await).await)
            });
        }
    }

    /// Hands the open transfer to `work`.
    fn start<F>(&mut self, work: impl FnOnce(Box<Transfer>) -> F)
    where
        F: Future<Output = State> + Send + 'static,
    {
        self.state = match mem::replace(&mut self.state, State::Ended(Err(closed()))) {
            State::Open(transfer) => {
                let (resources, work) = (self.call.router.resources.clone(), work(transfer));
                let work = async move {
                    let state = resources.connections.run_call(Box::pin(work.map(Ok))).await;
                    state.unwrap_or_else(|error| State::Ended(Err(error)))
                };
                State::Busy(work.instrument(self.span.clone()).boxed())
            }

            state => state,
        };
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::InvalidConfig, "the writer is already closed")
}

impl AsyncWrite for Writer {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let bytes = &bytes[..bytes.len().min(MAX_COPY)];
        if let Some(transfer) = ready!(self.poll_open(cx))? {
            transfer.buffer.copy_in(bytes);
        }
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !matches!(self.state, State::Ended(Ok(_))) {
            ready!(self.poll_open(cx))?;
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_close(cx))?;
        Poll::Ready(Ok(()))
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Writer").field(&self.call).finish()
    }
}
