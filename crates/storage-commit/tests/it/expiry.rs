//! Expiry, against writers that stall and readers that fall behind.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use storage_commit::{ClashKind, CommitStatus};
use storage_io::{ErrorKind, Storage};
use storage_testkit::{Call, Fault, Script};
use tokio::time::sleep;

use crate::fixtures::*;

async fn count(store: &Storage, folder: &str) -> usize {
    store
        .list(format!("{TABLE}/_log/{folder}"))
        .recursive()
        .await
        .unwrap()
        .len()
}

/// Commits `versions` more and expires all but the last, a moment from now.
async fn overtake(store: &Storage, versions: u64) {
    sleep(Duration::from_secs(1)).await;
    let table = open(store).await;
    grow(&table, versions).await;
    table.log().expire(table.current().version()).await.unwrap();
}

#[tokio::test]
async fn expiry_deletes_what_is_older_and_keeps_the_rest_readable() {
    let store = private_store();
    let table = open(&store).await;
    grow(&table, 330).await;
    let before = count(&store, "").await;
    let expired = table.log().expire(215).await.unwrap();
    assert_eq!(expired.boundary, 215);
    assert_eq!(count(&store, "entries").await, 116);
    // Expiry adds the boundary's checkpoint.
    assert_eq!(
        count(&store, "").await,
        before + 1 - expired.deleted as usize
    );

    let reader = open(&store).await;
    for version in 215..=330 {
        assert_eq!(
            reader.log().at(version).await.unwrap().state().len() as u64,
            version
        );
    }
    assert_eq!(
        reader.log().at(214).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
    assert_eq!(
        reader
            .log()
            .commits(..)
            .try_collect::<Vec<_>>()
            .await
            .unwrap()
            .len(),
        116
    );
    let too_old = reader.log().commits(214..).next().await.unwrap();
    assert_eq!(too_old.unwrap_err().kind(), ErrorKind::NotFound);

    assert_eq!(table.log().expire(100).await.unwrap().boundary, 215);
    assert_eq!(
        table.log().expire(331).await.unwrap_err().kind(),
        ErrorKind::InvalidConfig
    );
    table.log().expire(330).await.unwrap();
    assert_eq!(
        (
            count(&store, "entries").await,
            count(&store, "checkpoints").await
        ),
        (1, 1)
    );
    grow(&table, 30).await;
    assert_eq!(open(&store).await.current().state().len(), 360);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_writer_that_recreates_an_expired_version_commits_again() {
    let store = private_store();
    let (stalled, faults) = faulty(&store).await;
    faults.script(on_entry_write(Fault::Delay).delay(Duration::from_secs(20)));
    let (done, ()) = tokio::join!(stalled.commit(adding("mine")), overtake(&store, 5));
    assert!(store.exists(urls(&store).await.entry(1)).await.unwrap());
    assert_eq!(done.unwrap().version, 6);
    assert!(stored_paths(&store).await.contains(&"mine".into()));

    assert_eq!(stalled.log().expire(5).await.unwrap().deleted, 1);
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_expired_before_its_writer_looked_is_still_acknowledged_once() {
    let store = private_store();
    grow(&open(&store).await, 1).await;
    let (stalled, faults) = faulty(&store).await;
    faults.script(
        Script::new(Fault::Delay)
            .on(Call::List)
            .key_contains("_log/")
            .delay(Duration::from_secs(20)),
    );
    let (done, ()) = tokio::join!(stalled.commit(adding("mine")), overtake(&store, 5));
    assert_eq!(done.unwrap().version, 2);
    assert_eq!(open(&store).await.current().version(), 7);
}

#[tokio::test(start_paused = true)]
async fn past_the_id_window_the_outcome_is_unknown() {
    let store = with(&private_store(), &[("commit.log.id-window", "3")]);
    let (stalled, faults) = faulty(&store).await;
    faults.script(on_entry_write(Fault::Delay).delay(Duration::from_secs(20)));
    let (done, ()) = tokio::join!(stalled.commit(adding("mine")), overtake(&store, 9));
    let status = open(&store).await.settle(&unknown(done)).await;
    assert_eq!(status.unwrap(), CommitStatus::Unknown);
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_was_idle_looks_before_it_writes() {
    let store = with(&private_store(), &[("commit.log.id-window", "3")]);
    let idle = open(&store).await;
    overtake(&store, 9).await;
    sleep(Duration::from_secs(60)).await;
    assert_eq!(idle.commit(adding("mine")).await.unwrap().version, 10);
}

#[tokio::test(start_paused = true)]
async fn a_stale_reader_is_not_fooled_by_a_recreated_version() {
    let store = private_store();
    let (crashing, faults) = warm(&store).await;
    let (reader, watcher) = (open(&store).await, open(&store).await);
    overtake(&store, 4).await;
    faults.script(unreadable());
    unknown(crashing.commit(adding("ghost")).await);
    assert!(store.exists(urls(&store).await.entry(2)).await.unwrap());

    assert_eq!(
        paths(&reader.latest().await.unwrap()),
        ["f1", "f2", "f3", "f4", "f5"]
    );
    let seen: Vec<_> = watcher
        .log()
        .watch(1, Duration::from_secs(1))
        .collect()
        .await;
    assert!(matches!(&seen[..], [Err(error)] if error.kind() == ErrorKind::NotFound));
}

#[tokio::test(start_paused = true)]
async fn a_reader_whose_checkpoint_is_deleted_under_it_starts_again() {
    let store = private_store();
    let (reader, faults) = faulty(&store).await;
    overtake(&store, 5).await;
    faults.script(
        Script::new(Fault::Delay)
            .key_contains("checkpoints/")
            .delay(Duration::from_secs(20)),
    );
    let (latest, ()) = tokio::join!(reader.latest(), overtake(&store, 5));
    assert_eq!(latest.unwrap().version(), 10);
}

#[tokio::test(start_paused = true)]
async fn a_transaction_whose_history_has_expired_aborts() {
    let store = private_store();
    let table = open(&store).await;
    grow(&table, 1).await;
    let planned = table.transaction().rewrite(["f1"], ["g"]);
    overtake(&store, 5).await;
    let refused = conflict(table.commit(planned).await);
    assert_eq!(
        (refused.clash.kind(), refused.against),
        (ClashKind::HistoryExpired, None)
    );
    assert_eq!(open(&store).await.current().version(), 6);
}

#[tokio::test(start_paused = true)]
async fn an_expiry_that_stops_at_any_request_leaves_a_good_log_and_can_be_finished() {
    for last_request in 1.. {
        let store = with(&private_store(), &[("commit.log.checkpoint-interval", "4")]);
        let (table, faults) = faulty(&store).await;
        grow(&table, 14).await;
        faults.script(Script::new(Fault::FailBefore).nth(last_request).always());
        let outcome = table.log().expire(13).await;

        let other = open(&store).await;
        assert_eq!(other.log().at(13).await.unwrap().state().len(), 13);
        other.log().expire(13).await.unwrap();
        assert_eq!(count(&store, "entries").await, 2);
        if outcome.is_ok() {
            assert!(last_request > 10 && faults.calls(Call::Delete) > 0);
            break;
        }
    }
}
