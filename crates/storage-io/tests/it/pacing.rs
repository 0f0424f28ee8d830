//! Large reads from a store that is near.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use storage_io::*;
use tokio::time::{Instant, sleep};

use crate::support::{MIB, pattern, private, repeated};

const K: &str = "mem://b/k";
const CHUNK: usize = 64 << 10;

#[derive(Debug, Default)]
struct Gauge {
    now: AtomicU64,
    most: AtomicU64,
}

/// Counts on a gauge for as long as it lives.
struct Held<T>(T, Arc<Gauge>, u64);

impl<T> Held<T> {
    fn new(value: T, gauge: &Arc<Gauge>, amount: u64) -> Self {
        let now = gauge.now.fetch_add(amount, SeqCst) + amount;
        gauge.most.fetch_max(now, SeqCst);
        Self(value, gauge.clone(), amount)
    }
}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        self.1.now.fetch_sub(self.2, SeqCst);
    }
}

impl AsRef<[u8]> for Held<Bytes> {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Answers in 1 ms. The first `cached` replies then take no time, and the others 4 ms a chunk.
#[derive(Debug, Clone, Default)]
struct Near {
    cached: u64,
    replies: Arc<AtomicU64>,
    requests: Arc<Gauge>,
    chunk_bytes: Arc<Gauge>,
}

#[async_trait]
impl Layer for Near {
    fn capabilities(&self, next: &Arc<dyn Backend>) -> Capabilities {
        next.capabilities().with(Capability::Remote)
    }

    async fn read(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        request: &ReadRequest,
    ) -> Result<ReadReply> {
        let flight = Held::new((), &self.requests, 1);
        sleep(Duration::from_millis(1)).await;
        let is_slow = self.replies.fetch_add(1, SeqCst) >= self.cached;
        let mut reply = next.read(at, request).await?;
        let chunks = reply.body.flat_map(|bytes| {
            let bytes = bytes.unwrap();
            let starts = (0..bytes.len()).step_by(CHUNK);
            stream::iter(starts.map(move |at| bytes.slice(at..bytes.len().min(at + CHUNK))))
        });
        let gauge = self.chunk_bytes.clone();
        let paced = chunks.then(move |chunk| {
            let (_in_flight, gauge) = (&flight, gauge.clone());
            async move {
                if is_slow {
                    sleep(Duration::from_millis(4)).await;
                }
                let len = chunk.len() as u64;
                Ok(Bytes::from_owner(Held::new(chunk, &gauge, len)))
            }
        });
        reply.body = paced.boxed();
        Ok(reply)
    }
}

async fn behind(cached: u64, mebibytes: usize) -> (Near, Storage) {
    let near = Near {
        cached,
        ..Near::default()
    };
    let storage = private().layer(near.clone()).build().unwrap();
    storage.write(K, repeated(mebibytes)).await.unwrap();
    (near, storage)
}

async fn most_requests_at_once(cached: u64, is_streamed: bool) -> u64 {
    let (near, storage) = behind(cached, 96).await;
    let bytes = if is_streamed {
        let stream = storage.read(K).stream().await.unwrap();
        let chunks: Vec<_> = stream.try_collect().await.unwrap();
        chunks.concat().into()
    } else {
        storage.read(K).await.unwrap()
    };
    assert!(bytes == pattern(MIB, 0).repeat(96));
    near.requests.most.load(SeqCst)
}

#[tokio::test(start_paused = true)]
async fn a_read_is_narrow_only_while_a_few_connections_are_fast_enough() {
    let cores = std::thread::available_parallelism().unwrap().get() as u64;
    for is_streamed in [false, true] {
        let few = most_requests_at_once(u64::MAX, is_streamed).await;
        assert!((2..=(3 * cores).div_ceil(2)).contains(&few), "{few}");
        assert!(most_requests_at_once(0, is_streamed).await >= 50);
        assert!(most_requests_at_once(1, is_streamed).await >= 50);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cached_first_piece_delays_a_read_by_little() {
    let mut times = Vec::new();
    for cached in [0, 1] {
        let started = Instant::now();
        most_requests_at_once(cached, false).await;
        times.push(started.elapsed());
    }
    assert!(
        times[1] < times[0] + Duration::from_millis(100),
        "{times:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_stream_far_ahead_of_its_consumer_lets_go_of_the_stores_buffers() {
    let (near, storage) = behind(0, 640).await;
    let _stream = storage.read(K).stream().await.unwrap();
    sleep(Duration::from_secs(60)).await;
    assert!(near.replies.load(SeqCst) >= 50);
    assert!((MIB..=64 * MIB).contains(&near.chunk_bytes.now.load(SeqCst)));
}
