//! A reply's body, which fails if it stalls.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use http_body::Body;
use hyper::body::Incoming;
use storage_core::{Error, ErrorKind, Result};
use tokio::runtime::Handle;
use tokio::time::Sleep;

use super::failure;
use super::pool::Lease;
use crate::runtime;

/// The body of a reply, as a stream.
///
/// Only time spent waiting for the server counts as a stall, never a slow consumer's.
/// Dropping it before the end closes the connection.
pub struct Download {
    /// Gone once it has ended or failed.
    body: Option<Incoming>,
    lease: Option<Lease>,
    runtime: &'static Handle,
    stall: Duration,
    /// Made at the first wait, which most small replies never have.
    timer: Option<Pin<Box<Sleep>>>,
    is_waiting: bool,
}

impl Download {
    pub(super) fn new(
        body: Incoming,
        lease: Lease,
        runtime: &'static Handle,
        stall: Duration,
    ) -> Self {
        let mut download = Self {
            body: Some(body),
            lease: Some(lease),
            runtime,
            stall,
            timer: None,
            is_waiting: false,
        };
        download.release_if_ended();
        download
    }

    /// A consumer that knows the length need not poll for the end to free the connection.
    fn release_if_ended(&mut self) {
        if self.body.as_ref().is_none_or(Incoming::is_end_stream) {
            self.body = None;
            self.lease.take().into_iter().for_each(Lease::release);
        }
    }

    /// The runtime that drives its connection.
    pub fn runtime(&self) -> &'static Handle {
        self.runtime
    }

    /// The whole body, or `Corrupt` as soon as it is known to be longer than `limit`.
    pub async fn whole(&mut self, limit: usize) -> Result<Bytes> {
        let too_long = || {
            let why = format!("the reply is longer than the limit of {limit} bytes");
            Error::new(ErrorKind::Corrupt, why)
        };
        let promised = self.body.as_ref().map(|body| body.size_hint().lower());
        if promised.is_some_and(|length| length > limit as u64) {
            return Err(too_long());
        }
        let mut all = Vec::new();
        while let Some(chunk) = self.try_next().await? {
            if all.len() + chunk.len() > limit {
                return Err(too_long());
            }
            all.extend_from_slice(&chunk);
        }
        Ok(all.into())
    }

    fn poll_stall(&mut self, cx: &mut Context<'_>) -> Poll<Error> {
        let deadline = Instant::now() + self.stall;
        let timer = self
            .timer
            .get_or_insert_with(|| Box::pin(runtime::timer(self.runtime, deadline)));
        if !std::mem::replace(&mut self.is_waiting, true) {
            timer.as_mut().reset(deadline.into());
        }
        ready!(timer.as_mut().poll(cx));
        Poll::Ready(failure::stalled(self.stall))
    }
}

impl std::fmt::Debug for Download {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Download").finish_non_exhaustive()
    }
}

impl Stream for Download {
    type Item = Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let failure = loop {
            let Some(body) = &mut self.body else {
                return Poll::Ready(None);
            };
            match Pin::new(body).poll_frame(cx) {
                Poll::Ready(Some(Ok(frame))) => {
                    if let Some(data) = frame.into_data().ok().filter(|data| !data.is_empty()) {
                        self.is_waiting = false;
                        self.release_if_ended();
                        return Poll::Ready(Some(Ok(data)));
                    }
                }
                Poll::Ready(None) => {
                    self.body = None;
                    self.release_if_ended();
                }
                Poll::Ready(Some(Err(error))) => break failure::of_body(error),
                Poll::Pending => break ready!(self.poll_stall(cx)),
            }
        };
        (self.body, self.lease) = (None, None);
        Poll::Ready(Some(Err(failure)))
    }
}
