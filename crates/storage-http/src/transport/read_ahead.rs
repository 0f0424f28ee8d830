//! Receiving a body while its consumer's runtime is busy.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use storage_core::{Body, Bytes, Result};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

/// A shorter body fits the system's buffers. A longer one is no piece of a transfer, so the
/// handle has not set memory aside for it.
const LENGTHS: RangeInclusive<u64> = 128 << 10..=8 << 20;

/// Bounds the overhead of a body that arrives a few bytes at a time.
const MAX_CHUNKS: usize = 2048;

/// The system's buffers cover a consumer that stays away for less than this.
const ABSENCE: Duration = Duration::from_millis(20);

struct Shared {
    body: stream::Fuse<Body>,
    chunks: VecDeque<Result<Bytes>>,
    consumer: Option<Waker>,
    was_polled: bool,
}

/// A body moves only while it is polled. For a `length` that is worth it, `runtime` does that
/// whenever the consumer stays away, until the body is dropped.
pub fn read_ahead(body: Body, length: u64, runtime: &Handle) -> Body {
    if !LENGTHS.contains(&length) {
        return body;
    }
    let shared = Arc::new(Mutex::new(Shared {
        body: body.fuse(),
        chunks: VecDeque::new(),
        consumer: None,
        was_polled: true,
    }));
    let (stand_in, task) = stand_in(shared.clone()).remote_handle();
    runtime.spawn(stand_in);
    stream::poll_fn(move |cx| {
        let _stops_on_drop = &task;
        let mut shared = shared.lock();
        shared.was_polled = true;
        if let Some(chunk) = shared.chunks.pop_front() {
            return Poll::Ready(Some(chunk));
        }
        let next = shared.body.poll_next_unpin(cx);
        shared.consumer = next.is_pending().then(|| cx.waker().clone());
        next
    })
    .boxed()
}

async fn stand_in(shared: Arc<Mutex<Shared>>) {
    while !shared.lock().body.is_done() {
        if std::mem::take(&mut shared.lock().was_polled) {
            sleep(ABSENCE).await;
        } else {
            // A consumer that comes back takes the body's wake-ups with it.
            let _ = timeout(ABSENCE, poll_fn(|cx| shared.lock().poll_receive(cx))).await;
        }
    }
}

impl Shared {
    /// Takes one chunk for the consumer, unless that is back.
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.chunks.len() >= MAX_CHUNKS {
            return Poll::Pending;
        }
        if !self.was_polled {
            let next = ready!(self.body.poll_next_unpin(cx));
            self.chunks.extend(next);
            self.consumer.take().into_iter().for_each(Waker::wake);
        }
        Poll::Ready(())
    }
}
