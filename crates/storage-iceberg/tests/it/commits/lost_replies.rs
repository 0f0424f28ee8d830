//! Commits whose reply, or whose request, is lost.

use iceberg::spec::FormatVersion::V2;
use serde_json::json;
use storage_iceberg::{PendingSnapshot, SnapshotStatus, classify, was_refused};
use storage_io::Effect;
use storage_test_servers::{Fault as Loss, FaultProxy};
use storage_testkit::{Call, Fault, Script};

use super::*;
use crate::rest_server::{connect, start};
use crate::warehouse::set_property;

const QUICK: &[(&str, &str)] = &[("commit.status-check.min-wait-ms", "1")];

/// A writer for a filled table, whose commits to a REST catalog meet `losses` in turn; and a rival.
async fn on_rest(losses: Vec<Loss>, test: impl AsyncFnOnce(TableWriter, TableWriter, Table)) {
    let server = start(&format!("mem://{}", uuid::Uuid::new_v4()), |_| json!({}));
    let rival = create(&connect(&server, &[]).await, V2, QUICK).await;
    let proxy = FaultProxy::start(server.url().trim_end_matches("/catalog"));
    let mut losses = losses.into_iter();
    proxy.set_rule(move |request| {
        let is_commit = request.method == "POST" && request.path().ends_with("/t");
        is_commit
            .then(|| losses.next())
            .flatten()
            .unwrap_or(Loss::None)
    });
    let catalog = connect(&server, &[("uri", &format!("{}/catalog", proxy.url()))]).await;
    let read = fill(&rival).await;
    test(catalog.writer(&named("t")).await.unwrap(), rival, read).await;
}

fn pending(outcome: WriteResult<Committed>) -> PendingSnapshot {
    let error = outcome.unwrap_err();
    let WriteError::Unknown {
        pending: Some(pending),
        ..
    } = &error
    else {
        panic!("{error}");
    };
    let pending = serde_json::from_value(json!(pending)).unwrap();
    let error = iceberg::Error::from(error);
    assert!(!was_refused(&error) && classify(&error).unwrap().effect() == Effect::Unknown);
    pending
}

#[tokio::test]
async fn a_rest_commit_lands_once_whichever_way_is_cut() {
    use Loss::*;
    let late = || ApplyLate(std::time::Duration::from_millis(2));
    for losses in [
        vec![LoseReply],
        vec![FailAfter],
        vec![late(), late()],
        vec![Refuse, Throttle, LoseReply],
    ] {
        on_rest(losses, async |writer, _, read| {
            append(&writer, &read, "d").await.unwrap();
            assert_eq!(live(&writer).await, "a b c d");
        })
        .await;
    }
}

#[tokio::test]
async fn settling_fences_a_commit_that_could_still_land() {
    on_rest(
        Vec::from_iter((0..9).map(|_| Loss::Refuse)),
        async |writer, rival, read| {
            let pending = pending(append(&writer, &read, "d").await);
            assert_eq!(
                rival.settle(&pending).await.unwrap(),
                SnapshotStatus::NotApplied
            );
            assert_eq!(
                rival.settle(&pending).await.unwrap(),
                SnapshotStatus::NotApplied
            );
            assert_eq!(rival.load().await.unwrap().metadata().snapshots().len(), 2);
            assert_eq!(live(&rival).await, "a b c");
        },
    )
    .await;
}

#[tokio::test]
async fn a_conflict_with_its_own_first_copy_is_success() {
    let server = start("mem://own-copy", |_| json!({}));
    let catalog = connect(&server, &[]).await;
    let writer = create(&catalog, V2, &[("commit.retry.num-retries", "0")]).await;
    let read = fill(&writer).await;
    set_property(&catalog, &read, "reply-with", "409")
        .await
        .unwrap_err();
    append(&writer, &read, "d").await.unwrap();
    assert_eq!(live(&writer).await, "a b c d");
}

#[tokio::test(start_paused = true)]
async fn after_an_outage_nothing_is_deleted_and_the_commit_can_be_settled() {
    for (fault, status, files) in [
        (Fault::FailAfter, SnapshotStatus::Committed, "a b c d"),
        (Fault::FailBefore, SnapshotStatus::NotApplied, "a b c"),
    ] {
        let (warehouse, other, read) = filled(V2, &[]).await;
        let (catalog, faults) = warehouse.faulty(&[]).await;
        let writer = catalog.writer(&named("t")).await.unwrap();
        let on_the_log = |fault| Script::new(fault).key_contains("_log/entries");
        faults.script(on_the_log(fault).on(Call::Write));
        faults.script(on_the_log(Fault::FailBefore).always());
        let pending = pending(append(&writer, &read, "d").await);
        assert_eq!(faults.calls(Call::Delete), 0);
        assert_eq!(other.settle(&pending).await.unwrap(), status);
        assert_eq!(live(&other).await, files);
    }
}

#[tokio::test(start_paused = true)]
async fn a_manifest_that_cannot_be_written_commits_nothing_and_leaves_nothing() {
    let (warehouse, other, read) = filled(V2, &[]).await;
    let before = warehouse.files().await;
    let (catalog, faults) = warehouse.faulty(&[]).await;
    let writer = catalog.writer(&named("t")).await.unwrap();
    let script = Script::new(Fault::FailAfter).on(Call::Write);
    faults.script(script.key_contains("-m0.avro").always());
    let error = iceberg::Error::from(append(&writer, &read, "d").await.unwrap_err());
    assert!(was_refused(&error) && classify(&error).unwrap().effect() == Effect::NotApplied);
    assert_eq!(
        (warehouse.files().await, &*live(&other).await),
        (before, "a b c")
    );
}
