//! Transactions that share a write.

use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use storage_commit::{
    Action, Clash, CommitError, Engine, FileChange, FileSet, Log, State, Table, Transaction,
};
use storage_io::{ErrorKind, Storage};
use storage_testkit::{Call, Fault, Faults, Script};
use tokio::runtime::{Builder, Runtime};
use tokio::time::{sleep, timeout};

use crate::fixtures::*;

/// A table with an empty first version, so that the next commit is a warm one.
async fn created(storage: &Storage) -> Table {
    let table = open(storage).await;
    table.commit(Transaction::blind()).await.unwrap();
    table
}

/// Queues all of `group` before anything else runs, so that they share a write.
async fn together<S: State>(
    engine: &Engine<Log<S>>,
    group: impl IntoIterator<Item = Transaction<S>>,
) -> Vec<Result<storage_commit::Committed, CommitError>> {
    join_all(
        group
            .into_iter()
            .map(|transaction| engine.commit(transaction)),
    )
    .await
}

#[tokio::test(start_paused = true)]
async fn waiting_transactions_share_one_write() {
    let (table, faults) = warm(&private_store()).await;
    let writes = faults.calls(Call::Write);
    let outcomes = together(&table, (0..100).map(|n| adding(n.to_string()))).await;
    assert!(
        outcomes
            .into_iter()
            .all(|outcome| outcome.unwrap().version == 2)
    );
    assert_eq!(faults.calls(Call::Write), writes + 1);
    assert_eq!(table.current().state().len(), 101);
}

struct Panics;

impl Action<FileSet> for Panics {
    fn name(&self) -> &str {
        "panic"
    }

    fn plan(&self, _: &FileSet) -> Result<Option<FileChange>, Clash> {
        panic!("a bug in an action")
    }
}

#[tokio::test(start_paused = true)]
async fn each_member_is_checked_against_earlier_ones_and_fails_alone() {
    let store = private_store();
    let table = open(&store).await;
    grow(&table, 1).await;
    let group = [
        table.transaction().rewrite(["f1"], ["first"]).key("k"),
        table
            .transaction()
            .append(["partial"])
            .rewrite(["f1"], ["second"]),
        table.transaction().action(Panics),
        adding("repeat").key("k"),
        adding("last"),
    ];
    let outcomes = together(&table, group).await;
    let [first, second, panicked, repeat, last] = outcomes.try_into().unwrap();
    assert_eq!(conflict(second).against.unwrap().id, first.unwrap().id);
    assert_eq!(failure(panicked), ErrorKind::Unknown);
    assert!(repeat.unwrap().repeated);
    assert_eq!(last.unwrap().version, 2);
    assert_eq!(stored_paths(&store).await, ["first", "last"]);
}

#[tokio::test(start_paused = true)]
async fn a_conflict_with_a_member_that_did_not_land_is_no_conflict() {
    let store = private_store();
    let (table, faults) = faulty(&store).await;
    grow(&table, 1).await;
    faults.script(on_entry_write(Fault::FailBefore).kind(ErrorKind::PermissionDenied));
    let group = ["first", "second"].map(|output| table.transaction().rewrite(["f1"], [output]));
    let [first, second] = together(&table, group).await.try_into().unwrap();
    assert_eq!(failure(first), ErrorKind::PermissionDenied);
    second.unwrap();
    assert_eq!(stored_paths(&store).await, ["second"]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_caller_cancels_only_what_was_not_sent() {
    let store = private_store();
    let table = created(&Link::new(30).to(&store)).await;
    let (table, ms) = (&table, Duration::from_millis);
    let call = |path, start, patience| async move {
        sleep(ms(start)).await;
        timeout(ms(patience), table.commit(adding(path))).await
    };
    // The first write is in flight from 1 ms to 61 ms, and the second until 121 ms.
    let (opener, queued, in_flight, patient) = tokio::join!(
        call("opener", 1, 5),
        call("queued", 10, 5),
        call("in flight", 10, 70),
        call("patient", 10, 1000),
    );
    assert!(opener.is_err() && queued.is_err() && in_flight.is_err());
    assert_eq!(patient.unwrap().unwrap().version, 3);
    assert_eq!(
        stored_paths(&store).await,
        ["in flight", "opener", "patient"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_latecomer_is_not_refused_on_a_head_that_was_read_before_it_came() {
    let store = private_store();
    let table = open(&Link::new(30).to(&store)).await;
    let latecomer = async {
        sleep(Duration::from_millis(40)).await;
        grow(&open(&store).await, 1).await;
        table
            .commit(Transaction::blind().delete_files(["f1"]))
            .await
    };
    let doomed = table.commit(Transaction::blind().delete_files(["absent"]));
    let (doomed, latecomer) = tokio::join!(doomed, latecomer);
    conflict(doomed);
    assert_eq!(latecomer.unwrap().version, 2);
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Sum(f64);

impl State for Sum {
    const NAME: &'static str = "sum/1";
    type Change = f64;

    fn apply(&mut self, change: &f64) -> Result<(), Clash> {
        self.0 += change;
        Ok(())
    }
}

impl Action<Sum> for f64 {
    fn name(&self) -> &str {
        "add"
    }

    fn plan(&self, _: &Sum) -> Result<Option<f64>, Clash> {
        Ok(Some(*self))
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_that_would_not_read_back_fails_alone() {
    let store = private_store();
    let engine = Engine::<Log<Sum>>::open(&store, TABLE).await.unwrap();
    let group = [1.0, 2.0, f64::NAN, 4.0, 8.0].map(|n| Transaction::blind().action(n));
    let mut outcomes = together(&engine, group).await;
    assert_eq!(failure(outcomes.remove(2)), ErrorKind::InvalidConfig);
    let reopened = Engine::<Log<Sum>>::open(&store, TABLE).await.unwrap();
    assert_eq!(reopened.current().state().0, 15.0);
}

fn runtime() -> Runtime {
    Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
}

#[test]
fn a_table_outlives_a_runtime_that_shut_down_in_the_middle_of_a_write() {
    let storage = Link::new(30).to(&private_store());
    let first = runtime();
    let table = first.block_on(created(&storage));
    let mut commit = Box::pin(table.commit(adding("a")));
    assert!(
        first
            .block_on(async { timeout(Duration::from_millis(20), &mut commit).await })
            .is_err()
    );
    drop(first);

    runtime().block_on(async {
        assert_eq!(unknown(commit.await).version, 2);
        assert_eq!(table.commit(adding("b")).await.unwrap().version, 3);
    });
}

#[test]
fn a_checkpoint_left_on_an_idle_runtime_holds_up_nothing_for_good() {
    let store = private_store();
    let idle = runtime();
    let table = idle.block_on(open(&Link::new(30).to(&store)));
    idle.block_on(async {
        grow(&table, 19).await;
        table.commit(adding("starts a checkpoint")).await.unwrap();
    });

    runtime().block_on(async {
        sleep(Duration::from_secs(3600)).await;
        let rest = async {
            grow(&table, 60).await;
            table.log().checkpoint().await.unwrap();
        };
        timeout(Duration::from_secs(3600), rest).await.unwrap();
        let link = Link::new(0);
        assert_eq!(open(&link.to(&store)).await.current().version(), 80);
        assert!(link.take().requests < 15);
    });
}

/// Drives `work` for `ms`, which must not be enough.
fn start_on(runtime: &Runtime, ms: u64, work: impl Future) {
    let started = runtime.block_on(async { timeout(Duration::from_millis(ms), work).await });
    assert!(started.is_err());
}

#[test]
fn a_write_left_on_an_idle_runtime_holds_up_no_other() {
    let (store, idle) = (private_store(), runtime());
    let table = idle.block_on(created(&Link::new(30).to(&store)));
    start_on(&idle, 5, table.commit(adding("abandoned")));

    runtime().block_on(async {
        let commit = timeout(Duration::from_secs(5), table.commit(adding("b")));
        commit.await.unwrap().unwrap();
        assert_eq!(stored_paths(&store).await, ["b"]);
    });
    // Waking up, the idle runtime must not resume the write.
    idle.block_on(async {
        sleep(Duration::from_secs(60)).await;
        assert_eq!(table.commit(adding("c")).await.unwrap().version, 3);
    });
}

#[test]
fn members_of_a_group_on_an_idle_runtime_land_exactly_once() {
    // Before the write arrives, and after it has landed but before it is acknowledged.
    for (ms, version) in [(5, 3), (45, 2)] {
        let (store, idle, live) = (private_store(), runtime(), runtime());
        let table = idle.block_on(created(&Link::new(30).to(&store)));
        let mut frozen = Box::pin(table.commit(adding("frozen")));
        let mut waiting = Box::pin(table.commit(adding("waiting")));
        for (runtime, commit) in [(&idle, &mut frozen), (&live, &mut waiting)] {
            let _entered = runtime.enter();
            assert!(commit.now_or_never().is_none());
        }
        start_on(&idle, ms, &mut frozen);

        let landed = live.block_on(async { timeout(Duration::from_secs(5), waiting).await });
        assert_eq!(landed.unwrap().unwrap().version, version);
        idle.block_on(async {
            frozen.await.unwrap();
            assert_eq!(stored_paths(&store).await, ["frozen", "waiting"]);
        });
    }
}

#[test]
fn a_slow_write_on_a_live_runtime_is_left_alone() {
    let live = || Builder::new_current_thread().enable_time().build().unwrap();
    let (store, faults) = (private_store(), Faults::new(0));
    let table = live().block_on(created(&through(&store, faults.clone())));
    let writes = faults.calls(Call::Write);
    faults.script(on_entry_write(Fault::Delay).delay(Duration::from_secs(3)));
    let mut slow = Box::pin(table.commit(adding("slow")));
    let first = live();
    start_on(&first, 1, &mut slow);
    std::thread::scope(|scope| {
        scope.spawn(|| live().block_on(table.commit(adding("queued"))).unwrap());
        assert_eq!(first.block_on(slow).unwrap().version, 2);
    });
    assert_eq!(faults.calls(Call::Write), writes + 2);
}

#[test]
fn a_lookup_left_on_an_idle_runtime_holds_up_no_keyed_commit() {
    let store = private_store();
    let idle = runtime();
    let faults = Faults::new(0);
    let table = idle.block_on(async {
        grow(&open(&store).await, 20).await;
        open(&through(&store, faults.clone())).await
    });
    let stall = Script::new(Fault::Delay).delay(Duration::from_secs(20));
    faults.script(stall.on(Call::Read).key_contains("checkpoints/"));
    let id = "key".parse().unwrap();
    let mut lookup = Box::pin(table.find(&id));
    start_on(&idle, 1000, &mut lookup);

    runtime().block_on(async {
        let commit = table.commit(adding("keyed").key("key"));
        let landed = timeout(Duration::from_secs(60), commit).await;
        assert_eq!(landed.unwrap().unwrap().version, 21);
    });
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_waits_for_its_turn_keeps_its_deadline() {
    let store = with(
        &private_store(),
        &[("commit.retry.total-timeout-ms", "3000")],
    );
    let (table, faults) = warm(&store).await;
    faults.script(on_entry_write(Fault::Delay).delay(Duration::from_secs(20)));
    let queued = async {
        sleep(Duration::from_secs(1)).await;
        timeout(Duration::from_secs(5), table.commit(adding("queued"))).await
    };
    let (slow, queued) = tokio::join!(table.commit(adding("slow")), queued);
    slow.unwrap();
    assert!(matches!(queued, Ok(Err(CommitError::OutOfRetries(_)))));
    assert_eq!(stored_paths(&store).await, ["f1", "slow"]);
}
