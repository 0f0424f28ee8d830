//! Lost races, lost replies, late writes, keys and settings.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use storage_commit::{CommitError, CommitStatus, PendingCommit, Table};
use storage_io::{
    Backend, Effect, ErrorKind, Layer, Location, Payload, Result, Storage, Version, WriteRequest,
    async_trait, classify,
};
use storage_testkit::{Call, Fault, Faults, Script};
use tokio::time::Instant;

use crate::fixtures::*;

/// Lets another writer commit just before each of the next few entries.
#[derive(Debug)]
struct Outrun(Table, AtomicU64);

#[async_trait]
impl Layer for Outrun {
    async fn write(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>> {
        if at.key().contains("entries/") && self.1.load(Ordering::SeqCst) > 0 {
            self.1.fetch_sub(1, Ordering::SeqCst);
            grow(&self.0, 1).await;
        }
        next.write(at, data, request).await
    }
}

async fn losing(store: &Storage, races: u64, properties: &[(&str, &str)]) -> Table {
    let outrun = Outrun(open(store).await, races.into());
    open(&through(&with(store, properties), outrun)).await
}

#[tokio::test(start_paused = true)]
async fn by_default_only_the_deadline_ends_the_retries() {
    let table = losing(&private_store(), 30, &[]).await;
    assert_eq!(
        table
            .commit(table.transaction().append(["mine"]))
            .await
            .unwrap()
            .version,
        31
    );
}

#[tokio::test(start_paused = true)]
async fn out_of_retries_applies_nothing() {
    let store = private_store();
    let properties = [
        ("commit.retry.num-retries", "3"),
        ("commit.retry.min-wait-ms", "5000"),
        ("Commit.Retry.Max-Wait-Ms", " 5s "),
    ];
    let table = losing(&store, 99, &properties).await;
    let start = Instant::now();
    let error = table.commit(adding("mine")).await.unwrap_err();

    assert!(
        matches!(&error, CommitError::OutOfRetries(out) if out.attempts == 4),
        "{error}"
    );
    let class = classify(&error).unwrap();
    assert_eq!(
        (class.kind(), class.effect()),
        (ErrorKind::Contended, Effect::NotApplied)
    );
    // The first retry does not wait.
    assert_eq!(start.elapsed().as_secs(), 10);
    assert_eq!(stored_paths(&store).await, ["f1", "f2", "f3", "f4"]);
}

#[tokio::test(start_paused = true)]
async fn the_deadline_cuts_a_wait_short() {
    let properties = [
        ("commit.retry.total-timeout-ms", "3000"),
        ("commit.retry.min-wait-ms", "60000"),
    ];
    let table = losing(&private_store(), 99, &properties).await;
    let start = Instant::now();
    assert!(matches!(
        table.commit(adding("mine")).await,
        Err(CommitError::OutOfRetries(_))
    ));
    assert_eq!(start.elapsed().as_secs(), 3);
}

#[tokio::test]
async fn a_bad_setting_is_named() {
    for properties in [
        &[("commit.retry.num-retries", "-1")][..],
        &[("commit.status-check.min-wait-ms", "soon")],
        &[
            ("commit.retry.min-wait-ms", "9"),
            ("commit.retry.max-wait-ms", "8"),
        ],
        &[("commit.log.checkpoint-interval", "0")],
        &[("commit.log.id-window", "10000001")],
    ] {
        let error = Table::open(&with(&private_store(), properties), TABLE)
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
        assert!(error.to_string().contains(properties[0].0), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_write_is_final() {
    let (table, faults) = faulty(&private_store()).await;
    let refuse = on_entry_write(Fault::FailBefore).kind(ErrorKind::PermissionDenied);
    faults.script(refuse.always());
    assert_eq!(
        failure(table.commit(adding("a")).await),
        ErrorKind::PermissionDenied
    );
    assert_eq!(faults.injected().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_write_in_doubt_commits_once_whatever_became_of_it() {
    for fault in [Fault::FailBefore, Fault::FailAfter, Fault::ApplyLate] {
        let store = private_store();
        let (table, faults) = warm(&store).await;
        faults.script(on_entry_write(fault));
        // With no mark to read back, only the id in the entry can tell.
        faults.script(Script::new(Fault::FailBefore).on(Call::Stat).always());
        let done = table.commit(adding("a")).await.unwrap();
        faults.drain().await;
        assert_eq!((done.version, done.repeated), (2, false));
        assert_eq!(open(&store).await.current().version(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_in_doubt_whose_version_went_to_another_is_retried() {
    let store = private_store();
    let (table, faults) = warm(&store).await;
    grow(&open(&store).await, 1).await;
    faults.script(on_entry_write(Fault::ApplyLate));
    faults.script(Script::new(Fault::FailBefore).on(Call::Stat).always());
    assert_eq!(table.commit(adding("a")).await.unwrap().version, 3);
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_and_a_failed_read_back_is_unknown_and_settles_elsewhere() {
    let store = private_store();
    let (table, faults) = warm(&store).await;
    let writes = faults.calls(Call::Write);
    faults.script(on_entry_write(Fault::FailAfter));
    faults.script(unreadable());
    let printed = unknown(table.commit(adding("a")).await).to_string();
    assert_eq!(
        (faults.calls(Call::Write), faults.calls(Call::Delete)),
        (writes + 1, 0)
    );

    let elsewhere = open(&store).await;
    let status = elsewhere.settle(&printed.parse().unwrap()).await.unwrap();
    assert!(matches!(status, CommitStatus::Committed(done) if done.version == 2));
    assert_eq!(elsewhere.latest().await.unwrap().version(), 2);
}

#[tokio::test(start_paused = true)]
async fn status_checks_follow_their_settings() {
    let properties = [
        ("commit.status-check.num-retries", "5"),
        ("commit.status-check.min-wait-ms", "2000"),
        ("commit.status-check.max-wait-ms", "2000"),
    ];
    let (table, faults) = warm(&with(&private_store(), &properties)).await;
    faults.script(unreadable());
    let start = Instant::now();
    // The write is answered, but the boundary cannot be read.
    unknown(table.commit(adding("a")).await);
    assert_eq!(start.elapsed().as_secs(), 10);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_a_disk_could_not_sync_is_not_acknowledged() {
    let (table, faults) = faulty(&private_store()).await;
    faults.script(on_entry_write(Fault::FailAfter).kind(ErrorKind::StorageFull));
    unknown(table.commit(adding("a")).await);
}

async fn still_on_its_way(store: &Storage) -> (PendingCommit, Faults) {
    let (table, faults) = faulty(store).await;
    faults.script(
        on_entry_write(Fault::ApplyLate)
            .delay(Duration::from_secs(3600))
            .always(),
    );
    (unknown(table.commit(adding("late")).await), faults)
}

#[tokio::test(start_paused = true)]
async fn status_stays_unknown_while_the_write_can_land() {
    let store = private_store();
    let (pending, faults) = still_on_its_way(&store).await;
    let elsewhere = open(&store).await;
    assert_eq!(
        elsewhere.status(&pending).await.unwrap(),
        CommitStatus::Unknown
    );
    faults.drain().await;
    assert!(matches!(
        elsewhere.status(&pending).await.unwrap(),
        CommitStatus::Committed(_)
    ));
}

#[tokio::test(start_paused = true)]
async fn settling_shuts_a_late_write_out() {
    let store = private_store();
    let (pending, faults) = still_on_its_way(&store).await;
    assert_eq!(
        open(&store).await.settle(&pending).await.unwrap(),
        CommitStatus::NotApplied
    );
    faults.drain().await;
    assert_eq!(stored_paths(&store).await, NO_FILES);
}

#[tokio::test]
async fn what_belongs_to_another_table_is_refused() {
    let (one, other) = (open(&private_store()).await, open(&private_store()).await);
    grow(&one, 2).await;
    for versions in [1, 1, 1] {
        grow(&other, versions).await;
        let foreign = one.transaction().append(["a"]);
        assert_eq!(
            failure(other.commit(foreign).await),
            ErrorKind::InvalidConfig
        );
    }
    let far_ahead = other.settle(&"id@9".parse().unwrap()).await;
    assert_eq!(far_ahead.unwrap_err().kind(), ErrorKind::InvalidConfig);
    assert_eq!(other.current().version(), 3);
}

#[test]
fn a_pending_commit_prints_and_parses() {
    let pending: PendingCommit = " job@night@12\n".parse().unwrap();
    assert_eq!((pending.id.as_str(), pending.version), ("job@night", 12));
    assert_eq!(
        serde_json::to_string(&pending).unwrap(),
        r#""job@night@12""#
    );
    let later = "job@12@format=2".parse::<PendingCommit>().unwrap_err();
    assert_eq!(later.kind(), ErrorKind::Unsupported);
    for bad in ["", "id", "@1", "id@0", "id@x", "id@-1"] {
        assert_eq!(
            bad.parse::<PendingCommit>().unwrap_err().kind(),
            ErrorKind::InvalidConfig
        );
    }
}

#[tokio::test]
async fn a_stale_head_causes_no_false_conflict() {
    let store = private_store();
    let (stale, other) = (open(&store).await, open(&store).await);
    grow(&other, 1).await;
    stale
        .commit(stale.transaction().delete_files(["f1"]))
        .await
        .unwrap();
    grow(&other, 1).await;
    stale
        .commit(other.transaction().rewrite(["f3"], ["g"]))
        .await
        .unwrap();
    assert_eq!(stored_paths(&store).await, ["g"]);
}

#[tokio::test(start_paused = true)]
async fn a_key_applies_once_within_its_window_even_after_expiry() {
    let store = with(&private_store(), &[("commit.log.id-window", "100")]);
    let (table, stale) = (open(&store).await, open(&store).await);
    let keyed = || table.transaction().append(["once"]).key("job-7");
    let first = table.commit(keyed()).await.unwrap();
    assert_eq!((first.id.as_str(), first.repeated), ("job-7", false));
    grow(&table, 99).await;
    table.log().expire(95).await.unwrap();

    for again in [table.clone(), stale, open(&store).await] {
        let second = again.commit(keyed()).await.unwrap();
        assert_eq!((second.version, second.repeated), (1, true));
    }
    grow(&table, 1).await;
    assert_eq!(open(&store).await.find(&first.id).await.unwrap(), None);
}

#[tokio::test]
async fn the_whole_window_is_remembered_at_every_version() {
    let properties = [
        ("commit.log.id-window", "40"),
        ("commit.log.checkpoint-interval", "3"),
    ];
    let store = with(&private_store(), &properties);
    let table = open(&store).await;
    for version in 1..=150u64 {
        table
            .commit(table.transaction().key(version.to_string()))
            .await
            .unwrap();
        table.log().flush().await;
        let oldest = version.saturating_sub(39).max(1);
        let found = open(&store)
            .await
            .find(&oldest.to_string().parse().unwrap())
            .await;
        assert_eq!(found.unwrap().map(|done| done.version), Some(oldest));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_checkpoint_fails_no_commit_and_is_made_up_for() {
    let store = private_store();
    let (table, faults) = faulty(&store).await;
    faults.script(
        Script::new(Fault::FailBefore)
            .on(Call::Write)
            .key_contains("checkpoint")
            .always(),
    );
    grow(&table, 50).await;
    assert!(!faults.injected().is_empty());

    // This writer commits once, and does not wait for anything.
    open(&Link::new(30).to(&store))
        .await
        .commit(adding("a"))
        .await
        .unwrap();
    let link = Link::new(0);
    assert_eq!(open(&link.to(&store)).await.current().version(), 51);
    assert!(link.take().requests < 10);
}
