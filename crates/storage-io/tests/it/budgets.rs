use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use storage_io::*;
use storage_test_servers::Link;
use storage_testkit::{Call, Fault, Faults, Script};
use tokio::time::{Instant, sleep};

use crate::support::{MIB, pattern, private, repeated};

const K: &str = "mem://b/k";
const BUDGET: u64 = 32 * MIB;
const A_WHILE: Duration = Duration::from_secs(60);

async fn with_object(mebibytes: usize) -> (Link, Storage) {
    let link = Link::cloud();
    let builder = private()
        .property("io.max-bytes-in-flight", "32MiB")
        .property("io.max-connections", "16");
    let storage = builder.layer(link.clone()).build().unwrap();
    storage.write(K, repeated(mebibytes)).await.unwrap();
    (link, storage)
}

async fn count(stream: ReadStream) -> u64 {
    stream
        .fold(
            0,
            |sum, bytes| async move { sum + bytes.unwrap().len() as u64 },
        )
        .await
}

#[tokio::test(start_paused = true)]
async fn a_slow_consumer_is_never_far_behind_at_any_size() {
    for mebibytes in [64, 640] {
        let (link, storage) = with_object(mebibytes).await;
        let mut stream = storage.read(K).stream().await.unwrap();
        let (mut consumed, mut most_ahead) = (0, 0);
        while let Some(bytes) = stream.next().await {
            consumed += bytes.unwrap().len() as u64;
            sleep(Duration::from_millis(100)).await;
            most_ahead = most_ahead.max(link.traffic().bytes_read - consumed);
        }
        assert_eq!(consumed, mebibytes as u64 * MIB);
        assert!((BUDGET / 2..=BUDGET).contains(&most_ahead), "{most_ahead}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hundred_idle_streams_hold_little_and_block_nobody() {
    let (link, storage) = with_object(64).await;
    let mut streams = join_all((0..100).map(|_| storage.read(K).stream())).await;
    sleep(A_WHILE).await;
    assert!(link.traffic().bytes_read <= BUDGET + 100 * 2 * MIB);
    assert_eq!(count(streams.pop().unwrap().unwrap()).await, 64 * MIB);
    storage.copy(K, "mem://other/k").await.unwrap();
    assert!(link.traffic().most_in_flight <= 16);
}

#[tokio::test(start_paused = true)]
async fn a_small_read_does_not_queue_behind_large_ones() {
    let (link, storage) = with_object(64).await;
    let large = |_| {
        let read = storage.read(K);
        tokio::spawn(async { count(read.stream().await.unwrap()).await })
    };
    let large: Vec<_> = (0..100).map(large).collect();
    sleep(Duration::from_secs(5)).await;
    let started = Instant::now();
    storage.read(K).range(0..4096).await.unwrap();
    assert!(started.elapsed() < 2 * Link::CLOUD_LATENCY && link.traffic().in_flight >= 13);
    assert!(
        join_all(large)
            .await
            .into_iter()
            .all(|size| size.unwrap() == 64 * MIB)
    );
    assert!(link.traffic().most_in_flight <= 16);
}

#[tokio::test(start_paused = true)]
async fn a_short_range_does_not_queue_behind_reads_that_are_opening() {
    let (_, storage) = with_object(64).await;
    let _large: Vec<_> = (0..100)
        .map(|_| tokio::spawn(storage.read(K).stream()))
        .collect();
    sleep(Link::CLOUD_LATENCY / 2).await;
    let started = Instant::now();
    storage.read(K).range(0..4096).await.unwrap();
    assert!(started.elapsed() < 2 * Link::CLOUD_LATENCY);
}

#[tokio::test(start_paused = true)]
async fn streams_of_one_request_keep_to_the_connections() {
    let (link, storage) = with_object(2).await;
    let read = async |_| count(storage.read(K).stream().await.unwrap()).await;
    assert_eq!(join_all((0..100).map(read)).await, [2 * MIB; 100]);
    assert!(link.traffic().most_in_flight <= 16);
}

#[tokio::test(start_paused = true)]
async fn slow_parts_leave_the_places_for_small_calls_free() {
    let link = Link::cloud();
    let builder = private()
        .property("io.part-size", "200MiB")
        .property("io.max-connections", "8");
    let storage = builder.layer(link.clone()).build().unwrap();
    storage.write(K, "small").await.unwrap();
    let write = |to| tokio::spawn(storage.write(to, repeated(1600)).into_future());
    let _large = ["mem://b/1", "mem://b/2"].map(write);
    sleep(Duration::from_secs(5)).await;
    let started = Instant::now();
    storage.read(K).range(0..5).await.unwrap();
    assert!(started.elapsed() < 2 * Link::CLOUD_LATENCY);
    assert_eq!(link.traffic().most_in_flight, 9);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_read_stops_its_requests() {
    let (link, storage) = with_object(64).await;
    drop(storage.read(K).stream().await.unwrap());
    assert!(
        tokio::time::timeout(2 * Link::CLOUD_LATENCY, storage.read(K))
            .await
            .is_err()
    );
    let sent = link.traffic().bytes_read;
    sleep(A_WHILE).await;
    assert_eq!(
        (link.traffic().bytes_read, link.traffic().in_flight),
        (sent, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_fast_producer_is_held_to_the_budget() {
    let (link, storage) = with_object(0).await;
    let (block, most_ahead) = (pattern(MIB, 0), Arc::new(AtomicU64::new(0)));
    let noted = most_ahead.clone();
    let data = stream::iter(0..500).map(move |produced| {
        let stored: u64 = link.traffic().parts.iter().map(|(_, size)| size).sum();
        noted.fetch_max(produced * MIB - stored, SeqCst);
        Ok::<_, Error>(block.clone())
    });
    storage.write_stream(K, data).await.unwrap();
    assert!((BUDGET / 2..=BUDGET + 5 * MIB).contains(&most_ahead.load(SeqCst)));
}

#[tokio::test(start_paused = true)]
async fn transfers_narrow_while_throttled() {
    let (link, faults) = (Link::cloud(), Faults::new(0));
    let storage = private()
        .layer(link.clone())
        .layer(faults.clone())
        .build()
        .unwrap();
    storage.write(K, repeated(128)).await.unwrap();
    let widest = async || {
        link.take();
        count(storage.read(K).stream().await.unwrap()).await;
        link.traffic().most_in_flight
    };
    faults.script(Script::new(Fault::Throttle).on(Call::Read));
    assert!(widest().await <= 8);
    sleep(A_WHILE).await;
    assert!(widest().await >= 32);
}

#[tokio::test(start_paused = true)]
async fn calls_that_their_caller_has_parked_block_nobody() {
    let (_, storage) = with_object(1).await;
    let started = Instant::now();
    let reads = stream::iter(0..200).map(|n| storage.read(K).range(n..=n).into_future());
    let mut reads = reads.buffer_unordered(100);
    while let Some(byte) = reads.next().await {
        byte.unwrap();
        storage.list("mem://b").await.unwrap();
    }
    assert!(started.elapsed() < 2 * 200 * Link::CLOUD_LATENCY);
}

#[test]
fn transfers_left_on_an_idle_runtime_block_no_other() {
    let runtime = || {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_time().start_paused(true).build().unwrap()
    };
    let (idle, busy) = (runtime(), runtime());
    let (link, storage) = idle.block_on(with_object(64));
    let _parked = idle.block_on(join_all([0, 1].map(|_| storage.read(K).stream())));
    assert!(link.traffic().in_flight >= 13);
    busy.block_on(async {
        let read = async { count(storage.read(K).stream().await.unwrap()).await };
        assert_eq!(tokio::time::timeout(A_WHILE, read).await, Ok(64 * MIB));
    });
}
