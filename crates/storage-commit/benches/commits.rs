//! The cost of commits at 30 ms a request: `cargo bench -p storage-commit`.
//!
//! The store is in memory, behind a layer that delays each request. Figures that depend on request
//! latency alone are taken on a paused clock, and the rest on the real one.

#[path = "../tests/it/store.rs"]
mod store;
#[path = "../tests/it/workloads.rs"]
mod workloads;

use std::time::{Duration, Instant};

use storage_commit::Table;
use storage_io::Storage;
use storage_test_servers::Link;
use store::{TABLE, private_store};
use tokio::runtime::{Builder, Runtime};
use workloads::*;

const WARM_COMMITS: u64 = 1000;

fn main() {
    let paused = Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    println!("paused clock, {LATENCY_MS} ms a request");
    paused.block_on(async {
        open_after(600).await;
        open_after(100_000).await;
        one_process().await;
        separate_writers().await;
    });
    println!("real clock, {LATENCY_MS} ms a request");
    let real = Runtime::new().unwrap();
    for files in [1_000, 100_000, 1_000_000] {
        real.block_on(large_table(files));
    }
}

/// Each commit is a version of its own. The worst of the last 20 versions is reported.
async fn open_after(commits: u64) {
    let (store, link) = (private_store(), Link::new(LATENCY_MS));
    let table = Table::open(&link.to(&store), TABLE).await.unwrap();
    link.take();
    let (mut requests, mut ratio, mut time) = (0, 0f64, Duration::ZERO);
    for number in 0..commits {
        append_one(&table, number).await;
        if commits - number <= 20 {
            table.log().flush().await;
            let (reader, start) = (Link::new(LATENCY_MS), tokio::time::Instant::now());
            let opened = Table::open(&reader.to(&store), TABLE)
                .await
                .unwrap()
                .current();
            time = time.max(start.elapsed());
            let state_size = serde_json::to_vec(opened.state()).unwrap().len();
            let traffic = reader.take();
            requests = requests.max(traffic.requests);
            ratio = ratio.max(traffic.bytes_read as f64 / state_size as f64);
        }
    }
    let traffic = link.take();
    println!(
        "  {commits} commits: {:.3} requests and {} bytes each; opening takes up to {requests} \
         requests and {time:.0?}, and reads {ratio:.2} times the state, entries included",
        traffic.requests as f64 / commits as f64,
        traffic.bytes_written / commits,
    );
}

async fn one_process() {
    let mut best = (Duration::MAX, (0, 0));
    for first in [0, 10, 30, 100, 300, 1000, 3000] {
        for longest in [100, 300, 1000, 3000, 10_000] {
            let time = time_of_reload_and_retry(64, 10, (first.min(longest), longest)).await;
            best = best.min((time, (first, longest)));
        }
    }
    let (ours, (theirs, (first, longest))) = (time_of_commits(1, 64, 10).await, best);
    println!(
        "  64 writers in one process, 10 commits each: {ours:.2?}; reload and retry at its best \
         backoff ({first} to {longest} ms): {theirs:.2?}, or {:.1} times as long",
        theirs.div_duration_f64(ours),
    );
}

async fn separate_writers() {
    let serial = time_of_commits(1, 1, 320).await;
    let mut ratios = Vec::new();
    for _ in 0..21 {
        ratios.push(time_of_commits(32, 32, 10).await.div_duration_f64(serial));
    }
    ratios.sort_by(f64::total_cmp);
    println!(
        "  32 separate writers, 10 commits each: {:.2} times the {serial:.1?} in a row \
         (median of 21; {:.2} to {:.2})",
        ratios[10], ratios[0], ratios[20],
    );
}

async fn large_table(files: u64) {
    let store = private_store();
    let table = Table::open(&store, TABLE).await.unwrap();
    for first in (0..files).step_by(50_000) {
        let some = (first..files.min(first + 50_000)).map(data_file);
        table
            .commit(table.transaction().append(some))
            .await
            .unwrap();
    }
    table.log().checkpoint().await.unwrap();
    drop(table);

    let times = commit_times(&store, files).await;
    let [p50, p99, max] = [50, 99, 100].map(|share| times[(times.len() - 1) * share / 100]);
    let bytes = bytes_per_commit(&store, files + WARM_COMMITS, files / 4).await;
    println!(
        "  {files} files: p50 {p50:.1?}, p99 {p99:.1?}, max {max:.1?}; {bytes} bytes a commit"
    );
}

/// The sorted times of warm commits. An expiry runs beside them, because it loads and checkpoints
/// a whole state, which is the most work that a log ever does in the background.
async fn commit_times(store: &Storage, first: u64) -> Vec<Duration> {
    let table = Table::open(&Link::new(LATENCY_MS).to(store), TABLE)
        .await
        .unwrap();
    let (log, version) = (table.log().clone(), table.current().version());
    append_one(&table, first).await;
    let expiry = tokio::spawn(async move { log.expire(version).await });
    let mut times = Vec::new();
    for number in first + 1..first + WARM_COMMITS {
        let start = Instant::now();
        append_one(&table, number).await;
        times.push(start.elapsed());
    }
    expiry.await.unwrap().unwrap();
    times.sort();
    times
}

/// Adding a quarter to the files, one a commit, is a whole cycle of checkpoints: it includes
/// writing the state again.
async fn bytes_per_commit(store: &Storage, first: u64, commits: u64) -> u64 {
    let link = Link::new(0);
    let table = Table::open(&link.to(store), TABLE).await.unwrap();
    for number in first..first + commits {
        append_one(&table, number).await;
        table.log().flush().await;
    }
    link.take().bytes_written / commits
}
