//! Receiving a body while its consumer's runtime is busy.

use std::ops::RangeInclusive;

use futures::{FutureExt, StreamExt, stream};
use storage_core::Body;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

/// A shorter body fits the system's buffers. A longer one is no piece of a transfer, so the
/// handle has not set memory aside for it.
const LENGTHS: RangeInclusive<u64> = 128 << 10..=8 << 20;

/// Bounds the overhead of a body that arrives a few bytes at a time.
const MAX_CHUNKS: usize = 2048;

/// The connection holds one chunk for its consumer, and then waits. For a `length` that is worth
/// it, this takes each chunk on the connection's own runtime, until the body is dropped.
pub fn read_ahead(mut body: Body, length: u64, runtime: &Handle) -> Body {
    if !LENGTHS.contains(&length) {
        return body;
    }
    let (sender, mut chunks) = mpsc::channel(MAX_CHUNKS);
    let receive = async move {
        while let Some(chunk) = body.next().await
            && sender.send(chunk).await.is_ok()
        {}
    };
    let (receive, task) = receive.remote_handle();
    runtime.spawn(receive);
    stream::poll_fn(move |cx| {
        let _stops_on_drop = &task;
        chunks.poll_recv(cx)
    })
    .boxed()
}
