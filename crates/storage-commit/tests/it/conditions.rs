//! Stores that accept a condition and ignore it, and callers with few rights.

use storage_commit::{Engine, FileSet, Pointer, Retries};
use storage_io::{ErrorKind, Storage};
use storage_testkit::{Call, Fault, Faults, Script};

use crate::fixtures::*;

/// Every object but the log's probe, with its version.
async fn objects(store: &Storage) -> Vec<String> {
    let rows = store
        .list("mem://lake")
        .recursive()
        .ordered()
        .await
        .unwrap();
    let rows = rows.iter().map(|row| format!("{row:?}"));
    rows.filter(|row| !row.contains("_log/probe")).collect()
}

fn denying(store: &Storage, call: Call) -> Storage {
    let (faults, deny) = (Faults::new(0), Script::new(Fault::FailBefore).on(call));
    faults.script(deny.kind(ErrorKind::PermissionDenied).always());
    through(store, faults)
}

async fn pointer(storage: &Storage) -> Engine<Pointer<FileSet>> {
    let pointer = Pointer::open(storage, "mem://lake/pointer").await.unwrap();
    Engine::new(pointer, Retries::default())
}

#[tokio::test(start_paused = true)]
async fn a_log_commits_nothing_where_create_only_is_ignored() {
    for store in [private_store(), one_version(1).await, one_version(2).await] {
        let careless = Link::new(30).to(&through(&store, Careless::IgnoresCreateOnly));
        let (one, other) = (open(&careless).await, open(&careless).await);
        let before = objects(&store).await;
        for _ in 0..2 {
            let (a, b) = tokio::join!(one.commit(adding("a")), other.commit(adding("b")));
            assert_eq!([failure(a), failure(b)], [ErrorKind::Unsupported; 2]);
        }
        assert_eq!(objects(&store).await, before);
    }
}

#[tokio::test]
async fn nothing_expires_where_a_condition_is_ignored() {
    for flaw in [Careless::IgnoresCreateOnly, Careless::IgnoresSwap] {
        let store = private_store();
        grow(&open(&store).await, 5).await;
        let before = objects(&store).await;
        let refused = open(&through(&store, flaw)).await.log().expire(4).await;
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Unsupported);
        assert_eq!(objects(&store).await, before);
    }
}

#[tokio::test]
async fn a_pointer_commits_nothing_where_a_condition_is_ignored() {
    for versions in [0, 1] {
        for flaw in [Careless::IgnoresCreateOnly, Careless::IgnoresSwap] {
            let store = private_store();
            for _ in 0..versions {
                pointer(&store).await.commit(adding("a")).await.unwrap();
            }
            let before = objects(&store).await;
            let refused = pointer(&through(&store, flaw))
                .await
                .commit(adding("b"))
                .await;
            assert_eq!(failure(refused), ErrorKind::Unsupported);
            assert_eq!(objects(&store).await, before);
        }
    }
}

#[tokio::test]
async fn the_proof_is_one_request_in_each_process() {
    let link = Link::new(0);
    let table = open(&link.to(&one_version(2).await)).await;
    for (path, requests) in [("a", 3), ("b", 2), ("c", 2)] {
        link.take();
        table.commit(adding(path)).await.unwrap();
        assert_eq!(link.take().requests, requests);
    }
}

#[tokio::test]
async fn a_reader_needs_no_right_to_write() {
    for store in [private_store(), one_version(1).await, one_version(2).await] {
        let (before, reader) = (objects(&store).await, denying(&store, Call::Write));
        let table = open(&reader).await;
        let latest = table.latest().await.unwrap().version();
        table.log().at(latest).await.unwrap();
        table.status(&"id@1".parse().unwrap()).await.unwrap();
        pointer(&reader).await.latest().await.unwrap();
        assert_eq!(
            failure(table.commit(adding("a")).await),
            ErrorKind::PermissionDenied
        );
        assert_eq!(objects(&store).await, before);
    }
}

#[tokio::test]
async fn a_writer_needs_no_right_to_delete() {
    let writer = denying(&private_store(), Call::Delete);
    for version in 1..=3 {
        grow(&open(&writer).await, 15).await;
        let commit = adding(version.to_string());
        assert_eq!(
            pointer(&writer).await.commit(commit).await.unwrap().version,
            version
        );
    }
    assert_eq!(stored_paths(&writer).await.len(), 45);
}
