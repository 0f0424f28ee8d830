//! The engine on its second publisher.

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use storage_commit::{
    Action, Clash, ClashKind, CommitError, CommitStatus, Engine, FileSet, Pointer, Retries, State,
    Transaction,
};
use storage_io::{Capability, ErrorKind, Storage};
use storage_testkit::{Call, Claims, Fault, Faults, Script};

use crate::fixtures::*;

async fn engine(storage: &Storage) -> Engine<Pointer<FileSet>> {
    let pointer = Pointer::open(storage, TABLE).await.unwrap();
    Engine::new(pointer, Retries::default().jitter_seed(1))
}

#[tokio::test]
async fn it_is_one_object_and_one_request_a_commit() {
    let (store, link) = (private_store(), Link::new(0));
    let engine = engine(&link.to(&store)).await;
    engine.commit(adding("a")).await.unwrap();
    link.take();
    engine.commit(adding("b")).await.unwrap();
    assert_eq!(link.take().requests, 1);
    assert_eq!(store.list("mem://lake").recursive().await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_read_cache_hides_no_commit_whatever_it_calls_immutable() {
    let (store, dir) = (private_store(), tempfile::tempdir().unwrap());
    let cache = [
        ("cache.dir", dir.path().to_str().unwrap()),
        ("cache.immutable", "**"),
    ];
    let cached = store.to_builder().properties(cache).build().unwrap();
    let (mine, theirs) = (engine(&cached).await, engine(&store).await);
    for round in 0..3 {
        let version = theirs
            .commit(adding(format!("a{round}")))
            .await
            .unwrap()
            .version;
        engine(&cached).await;
        let next = mine.commit(adding(format!("b{round}"))).await.unwrap();
        assert_eq!(next.version, version + 1);
        engine(&cached).await;
    }
    assert!(cached.metrics().total().cache_hits > 0);
}

#[tokio::test]
async fn it_needs_swaps() {
    let storage = through(
        &private_store(),
        Claims::new().without(Capability::CompareAndSwap),
    );
    let error = Pointer::<FileSet>::open(&storage, TABLE).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}

#[tokio::test]
async fn conflicts_and_keys_reach_back_a_hundred_versions() {
    let store = private_store();
    let (mine, theirs) = (engine(&store).await, engine(&store).await);
    mine.commit(adding("a")).await.unwrap();
    let planned = mine.transaction().rewrite(["a"], ["b"]);
    let removal = theirs.transaction().delete_files(["a"]).key("k");
    theirs.commit(removal.clone()).await.unwrap();
    for _ in 0..99 {
        theirs.commit(theirs.transaction()).await.unwrap();
    }
    assert!(mine.commit(removal).await.unwrap().repeated);
    assert_eq!(
        conflict(mine.commit(planned.clone()).await)
            .against
            .unwrap()
            .version,
        2
    );
    theirs.commit(theirs.transaction()).await.unwrap();
    assert_eq!(
        conflict(mine.commit(planned).await).clash.kind(),
        ClashKind::HistoryExpired
    );
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_is_settled_after_others_have_swapped() {
    let (store, faults) = (private_store(), Faults::new(0));
    let mine = engine(&through(&store, faults.clone())).await;
    mine.commit(adding("first")).await.unwrap();
    faults.script(Script::new(Fault::FailAfter).on(Call::Write));
    faults.script(unreadable());
    let pending = unknown(mine.commit(adding("mine")).await);

    let theirs = engine(&store).await;
    theirs.commit(adding("theirs")).await.unwrap();
    assert!(matches!(
        theirs.settle(&pending).await.unwrap(),
        CommitStatus::Committed(_)
    ));
}

#[tokio::test(start_paused = true)]
async fn racing_writers_are_told_the_truth_under_faults() {
    for seed in 0..10 {
        let store = with(&private_store(), &[("retry.max-attempts", "2")]);
        let faults = Faults::new(seed).with_all(0.05);
        faults.set_enabled(false);
        let storage = through(&Link::new(30).to(&store), faults.clone());
        let engines = join_all((0..4).map(|_| engine(&storage))).await;
        faults.set_enabled(true);
        let writing = engines.iter().zip(0..).map(|(engine, writer)| async move {
            let mut outcomes = Vec::new();
            for path in (0..6).map(|n| format!("{writer}-{n}")) {
                outcomes.push((engine.commit(adding(&path)).await, path));
            }
            outcomes
        });
        let outcomes = join_all(writing).await;
        faults.drain().await;

        let judge = engine(&store).await;
        for (outcome, path) in outcomes.into_iter().flatten() {
            let landed = match outcome {
                Ok(_) => true,
                Err(CommitError::Failed(_)) => false,
                Err(CommitError::Unknown(unknown)) => {
                    judge.settle(&unknown.pending).await.unwrap() != CommitStatus::NotApplied
                }
                Err(other) => panic!("seed {seed}: {other}"),
            };
            assert_eq!(
                judge.current().state().file(&path).is_some(),
                landed,
                "seed {seed}"
            );
        }
    }
}

/// A small state whose changes can be of any size.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Tally(usize);

impl State for Tally {
    const NAME: &'static str = "tally/1";
    type Change = String;

    fn apply(&mut self, change: &String) -> Result<(), Clash> {
        self.0 += change.len();
        Ok(())
    }
}

impl Action<Tally> for usize {
    fn name(&self) -> &str {
        "pad"
    }

    fn plan(&self, _: &Tally) -> Result<Option<String>, Clash> {
        Ok(Some("x".repeat(*self)))
    }
}

#[tokio::test]
async fn old_entries_give_way_to_a_large_one_and_their_keys_stay() {
    const LARGE: usize = 33 << 20;
    let store = private_store();
    let open = || async {
        let pointer = Pointer::<Tally>::open(&store, TABLE).await.unwrap();
        Engine::new(pointer, Retries::default())
    };
    let padding = |size: usize| Transaction::blind().action(size);
    let writer = open().await;
    let before = writer.transaction().action(1);
    writer.commit(padding(LARGE).key("first")).await.unwrap();
    let after = writer.transaction().action(1);
    writer.commit(padding(LARGE)).await.unwrap();

    let reader = open().await;
    assert_eq!(reader.current().state().0, 2 * LARGE);
    let repeat = reader.commit(padding(1).key("first")).await.unwrap();
    assert_eq!((repeat.version, repeat.repeated), (1, true));
    let status = reader.status(&"first@1".parse().unwrap()).await.unwrap();
    assert!(matches!(status, CommitStatus::Committed(_)));
    let expired = conflict(reader.commit(before).await);
    assert_eq!(expired.clash.kind(), ClashKind::HistoryExpired);
    assert_eq!(reader.commit(after).await.unwrap().version, 3);
}
