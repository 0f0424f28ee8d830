//! The cost goals, as counts, or as time on a paused clock.

use futures::future::try_join_all;
use storage_commit::{DataFile, Table};
use storage_io::Storage;

use crate::fixtures::*;
use crate::log::CarelessListing;
use crate::workloads::*;

#[tokio::test(start_paused = true)]
async fn a_warm_commit_takes_at_most_2_2_requests() {
    for is_keyed in [false, true] {
        let link = Link::new(LATENCY_MS);
        let table = open(&link.to(&private_store())).await;
        link.take();
        for n in 0..600 {
            let plain = table.transaction().append([data_file(n)]);
            table
                .commit(if is_keyed {
                    plain.key(n.to_string())
                } else {
                    plain
                })
                .await
                .unwrap();
        }
        table.log().flush().await;
        let requests = link.take().requests;
        assert!(requests <= 1320, "{requests} requests for 600 commits");
    }
}

/// Opens the table that `writer` has just checkpointed or added to, and checks what that takes.
async fn check_open(store: &Storage, writer: &Table) {
    writer.log().flush().await;
    let expected = writer.current();
    let mut allowed = 2 * serde_json::to_vec(expected.state()).unwrap().len() as u64;
    for version in expected.version() / 20 * 20 + 1..=expected.version() {
        allowed += store
            .stat(urls(store).await.entry(version))
            .await
            .unwrap()
            .size;
    }
    // The root and the manifests are all that does not shrink with the state.
    let manifest = store
        .stat(urls(store).await.manifest("latest-checkpoint"))
        .await
        .unwrap();
    assert!(manifest.size < 4096);
    if expected.state().len() < 100 {
        let boundary = store.stat(urls(store).await.manifest("boundary")).await;
        allowed += manifest.size + boundary.unwrap().size + store.stat(ROOT).await.unwrap().size;
    }

    let link = Link::new(0);
    let opened = open(&link.to(&through(store, CarelessListing)))
        .await
        .current();
    let traffic = link.take();
    assert_eq!(opened.entry_id(), expected.entry_id());
    assert_eq!(opened.state().len(), expected.state().len());
    assert!(
        traffic.requests <= 40 && traffic.bytes_read <= allowed,
        "{traffic:?}, {allowed}"
    );
}

#[tokio::test]
async fn opening_is_cheap_at_every_version_around_600() {
    // The second table stays at one file, so its history is far larger than its state.
    for grows in [true, false] {
        let store = private_store();
        let table = open(&store).await;
        for n in 0..640 {
            let mut transaction = table.transaction().append([data_file(n)]);
            if !grows && n > 0 {
                transaction = transaction.delete_files([data_file(n - 1).path()]);
            }
            table.commit(transaction).await.unwrap();
            table.log().flush().await;
            if n >= 598 {
                check_open(&store, &table).await;
            }
        }
    }
}

/// These commits share 2,000 writes. The benchmark gives each its own.
#[tokio::test]
async fn opening_is_cheap_after_100_000_commits() {
    let store = private_store();
    let table = open(&store).await;
    for round in 0..1000 {
        let commits = (0..100).map(|n| {
            let transaction = table.transaction();
            table.commit(match n % 10 {
                0 => transaction.append([data_file(round * 100 + n)]),
                _ => transaction,
            })
        });
        try_join_all(commits).await.unwrap();
        table.log().flush().await;
    }
    for n in 0..19 {
        append_one(&table, 100_000 + n).await;
    }
    check_open(&store, &table).await;
}

#[tokio::test]
async fn opening_is_cheap_after_a_small_change_shrinks_the_state() {
    let store = private_store();
    let table = open(&store).await;
    table
        .commit(table.transaction().set_property("k", "v".repeat(50_000)))
        .await
        .unwrap();
    grow(&table, 19).await;
    table
        .commit(table.transaction().remove_property("k"))
        .await
        .unwrap();
    grow(&table, 19).await;
    check_open(&store, &table).await;
}

#[tokio::test]
async fn a_reader_that_is_far_behind_jumps_to_a_checkpoint() {
    let (store, link) = (private_store(), Link::new(0));
    let reader = open(&link.to(&store)).await;
    grow(&open(&store).await, 500).await;
    assert_eq!(reader.latest().await.unwrap().state().len(), 500);
    assert!(link.take().requests < 100);
}

/// Over enough commits for each table's base to be rewritten.
#[tokio::test]
async fn bytes_written_do_not_grow_in_step_with_the_table() {
    let mut written = Vec::new();
    for files in [500, 10_000] {
        let link = Link::new(0);
        let table = open(&link.to(&private_store())).await;
        let names = (0..files).map(|n| DataFile::new(format!("old/{n:08}")));
        table
            .commit(table.transaction().append(names))
            .await
            .unwrap();
        table.log().checkpoint().await.unwrap();
        link.take();
        for n in 0..1000 {
            append_one(&table, n).await;
            table.log().flush().await;
        }
        written.push(link.take().bytes_written);
    }
    assert!(written[1] < written[0] * 3 / 2, "{written:?}");
}

#[tokio::test(start_paused = true)]
async fn a_commit_never_waits_for_a_checkpoint_on_a_warm_log() {
    let table = open(&Link::new(LATENCY_MS).to(&private_store())).await;
    append_one(&table, 0).await;
    for n in 1..100 {
        let start = tokio::time::Instant::now();
        append_one(&table, n).await;
        assert_eq!(start.elapsed().as_millis() as u64, 2 * LATENCY_MS);
    }
}

/// A loop that reads and then swaps cannot land more than one commit in half a request there and
/// half a request back. The benchmark sweeps its backoff.
#[tokio::test(start_paused = true)]
async fn writers_in_one_process_are_20_times_as_fast_as_a_loop() {
    let ours = time_of_commits(1, 64, 5).await;
    assert!(ours.as_millis() as u64 * 20 <= 320 * LATENCY_MS, "{ours:?}");
    let theirs = time_of_reload_and_retry(64, 5, (1000, 4000)).await;
    assert!(ours * 20 <= theirs, "{ours:?} against {theirs:?}");
}

#[tokio::test(start_paused = true)]
async fn separate_writers_finish_within_3_times_the_serial_time() {
    let (serial, racing) = (
        time_of_commits(1, 1, 320).await,
        time_of_commits(32, 32, 10).await,
    );
    assert!(racing <= serial * 3, "{racing:?} against {serial:?}");
}
