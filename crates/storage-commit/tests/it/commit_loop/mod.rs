//! The commit loop, under an operation that is nothing like the engine's.

mod catalog;

use std::time::Duration;

use catalog::Reply::{self, Applies, Hangs, Late, Refuses, RivalFirst};
use catalog::{Catalog, Commit, Failure, Insert, OURS, timeout};
use storage_commit::Freshness::{Cached, Latest, Recent};
use storage_commit::{CommitLoop, OperationError, Publication, Retries};
use storage_io::{Effect, Error, ErrorClass, ErrorKind, classify};
use storage_testkit::{Call, Fault, Faults, Script};
use tokio::time::{Instant, sleep};

use crate::fixtures::{NO_FILES, TABLE, private_store, through, with};

type Outcome = Result<Commit, OperationError<Commit, Failure>>;

async fn run_with(insert: Insert, properties: &[(&str, &str)]) -> Outcome {
    let properties = with(&private_store(), properties).properties(TABLE);
    let retries = Retries::from_properties(&properties.unwrap()).unwrap();
    // Spawned, as callers need the future to be `Send`.
    let task = tokio::spawn(async { CommitLoop::new(retries).run(insert).await });
    task.await.unwrap()
}

async fn run(catalog: &Catalog) -> Outcome {
    run_with(catalog.insert("ours"), &[]).await
}

fn never_arrives() -> Reply {
    Refuses(Publication::Unknown(timeout()))
}

/// `main` holds `keys`, and only the files of the attempt that landed are left.
#[track_caller]
fn assert_landed(catalog: &Catalog, outcome: Outcome, keys: &[&str]) {
    let (landed, world) = (outcome.unwrap(), catalog.0.lock());
    assert_eq!(world.keys(), keys);
    assert_eq!(world.our_files(), [&landed.list, &landed.manifest]);
    assert_eq!(world.clean_ups, [Some(landed)]);
}

#[track_caller]
fn assert_cleaned_up(catalog: &Catalog) {
    let world = catalog.0.lock();
    assert_eq!(world.clean_ups, [None]);
    assert_eq!(world.our_files(), NO_FILES);
    assert!(!world.keys().contains(&"ours"));
}

/// It is no conflict, one attempt was ever sent, and nothing is cleaned up.
#[track_caller]
fn assert_unknown(catalog: &Catalog, outcome: Outcome) {
    let (error, world) = (outcome.unwrap_err(), catalog.0.lock());
    let class = classify(&error).unwrap();
    assert_eq!(class.effect(), Effect::Unknown);
    assert_ne!(class.class(), ErrorClass::Precondition);
    let OperationError::Unknown { prepared, .. } = error else {
        panic!("expected an unknown outcome, got {error:?}");
    };
    assert!(world.sent.iter().all(|sent| *sent == prepared));
    assert_eq!(world.clean_ups, []);
    assert_eq!(world.our_files(), ["list-1", "manifest"]);
}

#[tokio::test(start_paused = true)]
async fn a_warm_commit_is_one_request() {
    let catalog = Catalog::default();
    assert_landed(&catalog, run(&catalog).await, &["ours"]);
    let world = catalog.0.lock();
    assert_eq!((&world.loads[..], world.sent.len()), (&[Cached][..], 1));
}

#[tokio::test(start_paused = true)]
async fn a_retry_keeps_its_work_and_checks_only_what_is_new() {
    let catalog = Catalog::new(["a", "b", "c"].map(RivalFirst));
    assert_landed(&catalog, run(&catalog).await, &["a", "b", "c", "ours"]);
    let world = catalog.0.lock();
    assert_eq!((world.manifests_written, world.manifests_read), (1, 3));
    assert_eq!(world.loads, [Cached, Recent, Recent, Recent]);
}

#[tokio::test(start_paused = true)]
async fn a_conflict_is_final() {
    let catalog = Catalog::new([RivalFirst("key")]);
    let outcome = run_with(catalog.insert("key"), &[]).await;
    assert!(matches!(
        outcome,
        Err(OperationError::Aborted(Failure::Conflict))
    ));
    assert_cleaned_up(&catalog);
    let world = catalog.0.lock();
    assert_eq!(world.loads, [Cached, Recent, Latest]);
    assert_eq!(world.sent.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_conflict_on_a_cached_head_is_not_believed() {
    // The cache holds a snapshot that has since been rolled back.
    let (catalog, before) = (Catalog::default(), Catalog::default());
    before.0.lock().rival("main", "ours");
    catalog.0.lock().files = before.0.lock().files.clone();
    let mut insert = catalog.insert("ours");
    insert.cached = before.insert("ours").cached;

    assert_landed(&catalog, run_with(insert, &[]).await, &["ours"]);
    assert_eq!(catalog.0.lock().loads, [Cached, Latest]);
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_is_there_already_sends_nothing() {
    let catalog = Catalog::default();
    let first = run(&catalog).await.unwrap();
    assert_eq!(run(&catalog).await.unwrap(), first);
    let world = catalog.0.lock();
    assert_eq!((world.keys(), world.sent.len()), (vec!["ours"], 1));
    assert_eq!(world.clean_ups, [Some(first.clone()), Some(first)]);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_or_a_failed_load_is_final() {
    let forbidden = Error::new(ErrorKind::PermissionDenied, "403");
    let catalog = Catalog::new([Refuses(Publication::Failed(forbidden))]);
    let error = run(&catalog).await.unwrap_err();
    assert!(matches!(error, OperationError::Failed(_)));
    assert_eq!(classify(&error).unwrap().effect(), Effect::NotApplied);
    assert_cleaned_up(&catalog);

    let catalog = Catalog::new([RivalFirst("a")]);
    catalog.0.lock().loads_left = Some(0);
    let outcome = run(&catalog).await;
    assert!(matches!(
        outcome,
        Err(OperationError::Aborted(Failure::Down))
    ));
    assert_cleaned_up(&catalog);
}

#[tokio::test(start_paused = true)]
async fn the_count_or_the_deadline_ends_the_retries() {
    for (limit, expected, seconds) in [
        (("commit.retry.num-retries", "2"), 3, 60),
        (("commit.retry.total-timeout-ms", "90000"), 4, 90),
    ] {
        let catalog = Catalog::new((0..9).map(|_| RivalFirst("a")));
        let (properties, start) = (
            [limit, ("commit.retry.min-wait-ms", "60000")],
            Instant::now(),
        );
        let outcome = run_with(catalog.insert("ours"), &properties).await;
        let Err(OperationError::OutOfRetries(out)) = outcome else {
            panic!("expected to run out of retries, got {outcome:?}");
        };
        assert_eq!(
            (out.attempts, start.elapsed().as_secs()),
            (expected, seconds)
        );
        assert_cleaned_up(&catalog);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_as_long_as_the_catalog_asks() {
    let busy = Error::new(ErrorKind::RateLimited, "429").with_retry_after(Duration::from_secs(7));
    let (catalog, start) = (
        Catalog::new([Refuses(Publication::Lost(busy))]),
        Instant::now(),
    );
    assert_landed(&catalog, run(&catalog).await, &["ours"]);
    assert_eq!(start.elapsed().as_secs(), 7);
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_commits_once_whenever_the_request_arrives() {
    // Before the check, between the check and the resend, which it gets refused, and after both.
    for (ms, sent) in [(5, 1), (15, 2), (500, 2)] {
        let catalog = Catalog::new([Late(ms)]);
        let outcome = run(&catalog).await;
        sleep(Duration::from_secs(1)).await;
        assert_landed(&catalog, outcome, &["ours"]);
        let world = catalog.0.lock();
        assert_eq!(world.sent, vec![world.sent[0].clone(); sent]);
    }
}

#[tokio::test(start_paused = true)]
async fn another_writers_commit_does_not_prove_a_loss() {
    let catalog = Catalog::new([Applies(timeout())]);
    catalog.after(15, |world| world.rival("main", "on top"));
    assert_landed(&catalog, run(&catalog).await, &["ours", "on top"]);

    let catalog = Catalog::new([Late(500), never_arrives()]);
    catalog.after(15, |world| world.rival("audit", "beside"));
    assert_landed(&catalog, run(&catalog).await, &["ours"]);
    assert_eq!(catalog.0.lock().loads, [Cached]);
}

#[tokio::test(start_paused = true)]
async fn a_proven_loss_is_prepared_again() {
    let catalog = Catalog::new([Late(500)]);
    catalog.after(15, |world| world.rival("main", "a"));
    let outcome = run(&catalog).await;
    sleep(Duration::from_secs(1)).await;
    assert_landed(&catalog, outcome, &["a", "ours"]);
}

#[tokio::test(start_paused = true)]
async fn no_refusal_of_a_resend_proves_anything() {
    let refusal = || Error::new(ErrorKind::VersionMismatch, "409");
    for reply in [Publication::Lost, Publication::Failed] {
        let catalog = Catalog::new([Late(3_600_000)]);
        let resends = (0..4).map(|_| Refuses(reply(refusal())));
        catalog.0.lock().script.extend(resends);
        // A deadline that has passed does not make it a refusal either.
        let properties = [("commit.retry.total-timeout-ms", "1")];
        assert_unknown(
            &catalog,
            run_with(catalog.insert("ours"), &properties).await,
        );
        assert_eq!(catalog.0.lock().sent.len(), 5);

        sleep(Duration::from_secs(3_600)).await;
        assert_eq!(catalog.0.lock().keys(), ["ours"]);
    }
}

#[tokio::test(start_paused = true)]
async fn checks_that_fail_resend_nothing_and_end_at_their_deadline() {
    // A client that resent by itself, and was refused by its own first copy.
    let catalog = Catalog::new([Applies(Error::new(ErrorKind::VersionMismatch, "409"))]);
    catalog.0.lock().loads_left = Some(0);
    let properties = [
        ("commit.status-check.num-retries", "1000"),
        ("commit.status-check.max-wait-ms", "1000"),
        ("commit.status-check.total-timeout-ms", "20500"),
    ];
    let start = Instant::now();
    assert_unknown(
        &catalog,
        run_with(catalog.insert("ours"), &properties).await,
    );
    assert_eq!(start.elapsed().as_secs(), 20);
    assert_eq!(catalog.0.lock().sent.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn history_that_has_expired_is_unknown_and_no_conflict() {
    let (catalog, start) = (Catalog::new([Applies(timeout())]), Instant::now());
    catalog.after(15, |world| {
        world.rival("main", "ours");
        world.expire_all_but_the_head();
    });
    assert_unknown(&catalog, run(&catalog).await);
    assert_eq!(start.elapsed().as_secs(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_resend_that_a_disk_could_not_sync_is_not_acknowledged() {
    let faults = Faults::new(0);
    let fault = Script::new(Fault::FailAfter).on(Call::Write);
    faults.script(fault.kind(ErrorKind::StorageFull));
    let disk = through(&private_store(), faults);
    let unsynced = disk.write(TABLE, "x").if_absent().await.unwrap_err();

    let catalog = Catalog::new([never_arrives(), Applies(unsynced)]);
    assert_unknown(&catalog, run(&catalog).await);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_commit_cleans_up_nothing() {
    // While it waits for a reply, and between two checks.
    for script in [vec![Hangs], vec![Late(1_000), never_arrives()]] {
        let (catalog, commits) = (Catalog::new(script), CommitLoop::new(Retries::default()));
        let commit = commits.run(catalog.insert("ours"));
        let cancelled = tokio::time::timeout(Duration::from_millis(500), commit);
        cancelled.await.unwrap_err();
        assert_eq!(catalog.0.lock().keys(), NO_FILES);

        sleep(Duration::from_secs(7_200)).await;
        let world = catalog.0.lock();
        assert_eq!((world.keys(), world.sent[0].id), (vec!["ours"], OURS));
        assert_eq!(world.clean_ups, []);
    }
}
