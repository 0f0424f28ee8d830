//! The seeded simulation, on a paused clock. `cargo xtask simulate` runs more seeds.

mod actors;
mod judge;
mod rows;
mod sabotage;
mod world;

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use futures::FutureExt;
use futures::future::join_all;
use judge::{Breach, Breaches};
use rows::Intent;
use sabotage::Sabotage;
use storage_commit::{ClashKind, CommitError, CommitStatus, Table};
use tokio::time::timeout;
use world::World;

use crate::fixtures::TABLE;

const SIMULATED_TIME: Duration = Duration::from_secs(25);

/// How often each thing happened.
type Tally = BTreeMap<&'static str, u64>;

fn simulate(seed: u64, sabotage: Sabotage) -> (Breaches, Tally) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let mut rng = Rng::with_seed(seed);
    let world = World::new(&mut rng, sabotage);
    runtime.block_on(async {
        let actors = [
            actors::writer(&world, rng.fork(), 4, Intent::random).boxed_local(),
            actors::writer(&world, rng.fork(), 2, Intent::random).boxed_local(),
            actors::writer(&world, rng.fork(), 1, Intent::random).boxed_local(),
            actors::writer(&world, rng.fork(), 1, Intent::compaction).boxed_local(),
            actors::reader(&world, rng.fork()).boxed_local(),
            actors::reader(&world, rng.fork()).boxed_local(),
            actors::expirer(&world, rng.fork()).boxed_local(),
            actors::expirer(&world, rng.fork()).boxed_local(),
        ];
        timeout(SIMULATED_TIME, join_all(actors)).await.unwrap_err();
        // Long enough for all that is stalled or late to arrive.
        tokio::time::sleep(Duration::from_secs(600)).await;
        look_afterwards(&world).await;
    });
    let (record, created) = (world.record.lock(), world.truth.0.lock());
    let mut tally = Tally::from([("crash", record.crashes), ("recreated", created.recreated)]);
    let shared = created
        .entries
        .values()
        .filter(|entry| entry.commits.len() > 1);
    tally.insert("shared write", shared.count() as u64);
    for attempt in &record.attempts {
        *tally.entry(name_of(attempt)).or_default() += 1;
    }
    (
        judge::judge(&record, &created.entries, world.id_window),
        tally,
    )
}

/// Opens the table with no faults, and settles all that is still in doubt.
async fn look_afterwards(world: &World) {
    let last = world.truth.0.lock().entries.len() as u64;
    let table = match Table::open(&world.store, TABLE).await {
        Ok(table) => table,
        Err(error) => return world.record.lock().surprises.push(error),
    };
    world.record.lock().snapshots.push((last, table.current()));
    let count = world.record.lock().attempts.len();
    for tag in 0..count {
        let pending = match &world.record.lock().attempts[tag] {
            world::Attempt {
                outcome: Some(Err(CommitError::Unknown(unknown))),
                settled: None,
                ..
            } => unknown.pending.clone(),
            _ => continue,
        };
        let settled = world.tolerate(table.settle(&pending).await);
        world.record.lock().attempts[tag].settled = settled;
    }
}

fn name_of(attempt: &world::Attempt) -> &'static str {
    match (&attempt.outcome, &attempt.settled) {
        (None, _) => "unanswered",
        (Some(Ok(done)), _) if done.repeated => "repeated",
        (Some(Ok(_)), _) => "committed",
        (Some(Err(CommitError::Conflict(conflict))), _) => match conflict.clash.kind() {
            ClashKind::HistoryExpired => "history expired",
            _ => "conflict",
        },
        (Some(Err(CommitError::OutOfRetries(_))), _) => "out of retries",
        (_, Some(CommitStatus::Committed(_))) => "unknown, landed",
        (_, Some(CommitStatus::NotApplied)) => "unknown, not applied",
        (Some(Err(CommitError::Unknown(_))), _) => "unknown for good",
        (Some(Err(_)), _) => "failed",
    }
}

const DEFAULT_SEEDS: u64 = 30;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

#[test]
fn seeds() {
    let first = setting("STORAGE_SIM_FIRST_SEED", 0);
    let count = setting("STORAGE_SIM_SEEDS", DEFAULT_SEEDS);
    let mut total = Tally::new();
    for seed in first..first + count {
        let (breaches, tally) = simulate(seed, Sabotage::Nothing);
        assert!(breaches.is_empty(), "seed {seed}: {breaches:#?}");
        tally
            .into_iter()
            .for_each(|(name, n)| *total.entry(name).or_default() += n);
    }
    println!("{count} seeds from {first}: {total:#?}");
    if first == 0 && count >= DEFAULT_SEEDS {
        total.retain(|_, count| *count > 0);
        assert_eq!(total.len(), 13, "some case never came up: {total:#?}");
    }
}

#[test]
fn a_seed_replays() {
    assert_eq!(
        simulate(1, Sabotage::Nothing),
        simulate(1, Sabotage::Nothing)
    );
}

fn is_caught(sabotage: Sabotage, breach: Breach) -> bool {
    (0..DEFAULT_SEEDS).any(|seed| simulate(seed, sabotage).0.contains_key(&breach))
}

#[test]
fn without_the_boundary_check_an_acknowledged_commit_is_lost() {
    assert!(is_caught(
        Sabotage::NoBoundaryCheck,
        Breach::AcknowledgedButAbsent
    ));
}

#[test]
fn without_the_id_check_a_refused_commit_is_applied() {
    assert!(is_caught(Sabotage::NoIdCheck, Breach::RefusedButApplied));
}

#[test]
fn snapshot_isolation_is_not_serializable() {
    assert!(is_caught(
        Sabotage::SnapshotIsolation,
        Breach::NotSerializable
    ));
}
