//! Round trips to the store, on a paused clock.

use futures::future::join_all;
use storage_iceberg::Storage;
use storage_test_servers::Link;
use tokio::time::Instant;

use crate::client::*;

const LATENCY_MS: u64 = 30;

async fn round_trips<T>(work: impl Future<Output = T>) -> u64 {
    let began = Instant::now();
    work.await;
    (began.elapsed().as_millis() as u64).div_ceil(LATENCY_MS)
}

#[tokio::test(start_paused = true)]
async fn a_load_takes_one_round_trip_when_warm_and_is_never_stale() {
    let near = Client::new().await;
    let far = near.other(&Link::new(LATENCY_MS).to(&Storage::new())).await;
    assert_eq!(round_trips(far.metadata("t")).await, 2);
    assert_eq!(round_trips(far.metadata("t")).await, 1);
    near.post(TABLE, near.append(1, None, 1)).await.is(200);
    assert_eq!(
        round_trips(async { assert_eq!(far.snapshots("t").await, [1]) }).await,
        2
    );

    far.keyed(1).post(TABLE, set("k", "first")).await.is(200);
    assert_eq!(
        round_trips(far.keyed(2).post(TABLE, set("k", "second"))).await,
        3
    );
    assert_eq!(round_trips(far.metadata("t")).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_crowd_shares_reads_but_none_that_began_before_it_asked() {
    let (near, link) = (Client::new().await, Link::new(LATENCY_MS));
    let far = near.other(&link.to(&Storage::new())).await;
    far.metadata("t").await;
    link.take();
    let crowd = || join_all((0..64).map(|_| far.snapshots("t")));
    let (_, later) = tokio::join!(crowd(), async {
        tokio::time::sleep(std::time::Duration::from_millis(LATENCY_MS - 5)).await;
        near.post(TABLE, near.append(1, None, 1)).await.is(200);
        let before = link.traffic().requests;
        assert!(before <= 12, "{before}");
        crowd().await
    });
    assert!(later.iter().all(|snapshots| snapshots == &[1]));
}
