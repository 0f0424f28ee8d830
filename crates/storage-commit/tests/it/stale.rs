//! Writers whose table was deleted under them, or whose log has a gap.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::TryStreamExt;
use storage_commit::{Engine, FileSet, Pointer, Retries, Table};
use storage_io::{Backend, ErrorKind, Layer, Location, Metadata, Result, Storage, async_trait};
use storage_testkit::{Call, Fault, Faults, Script};
use tokio::time::sleep;

use crate::fixtures::*;
use crate::log::CarelessListing;

const HOLD: Duration = Duration::from_secs(20);

/// A table of `versions` in each format, on each sort of store, with a warm writer.
async fn tables(versions: u64) -> Vec<(Storage, Table, Faults)> {
    let mut tables = Vec::new();
    for format in [1, 2] {
        for store in [
            one_version(format).await,
            through(&one_version(format).await, CarelessListing),
            through(&one_version(format).await, Careless::SwapCreates),
        ] {
            let (table, faults) = faulty(&store).await;
            grow(&table, versions - 1).await;
            tables.push((store, table, faults));
        }
    }
    tables
}

/// Deletes the table, and makes one of `versions` in its place.
async fn replace(store: &Storage, versions: u64) {
    store.delete_prefix(TABLE).await.unwrap();
    grow(&open(store).await, versions).await;
}

async fn replace_soon(store: &Storage, versions: u64) {
    sleep(HOLD / 2).await;
    replace(store, versions).await;
}

/// The successor has its own `versions` and no more, and goes on past all of the old table's.
async fn assert_unharmed(store: &Storage, versions: u64) {
    // This runs hundreds of times. Version 10 is still past the end of every old table.
    let store = &with(store, &[("commit.log.checkpoint-interval", "10")]);
    let table = open(store).await;
    assert_eq!(table.current().version(), versions);
    assert_eq!(table.current().state().len() as u64, versions);
    grow(&table, 13).await;
    let reader = open(store).await;
    let commits: Vec<_> = reader.log().commits(..).try_collect().await.unwrap();
    let added = commits.iter().map(|c| c.changes[0].added[0].path());
    assert!(added.eq((1..=versions + 13).map(|n| format!("f{n}"))));
    assert_eq!(reader.log().at(11).await.unwrap().state().len(), 11);
    reader.log().expire(12).await.unwrap();
    assert_eq!(stored_paths(store).await.len() as u64, versions + 13);
}

#[tokio::test(start_paused = true)]
async fn a_held_write_is_refused_and_leaves_the_successor_whole() {
    for successor in [0, 1, 3, 4, 6] {
        for (store, stale, faults) in tables(3).await {
            faults.script(on_entry_write(Fault::Delay).delay(HOLD));
            let (held, ()) = tokio::join!(
                stale.commit(adding("stale")),
                replace_soon(&store, successor)
            );
            assert_eq!(failure(held), ErrorKind::NotFound);
            assert_unharmed(&store, successor).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_writer_is_refused_each_time_and_leaves_the_successor_whole() {
    for (successor, idle) in [(0, 0), (0, 100), (1, 0), (3, 0), (3, 100), (6, 0)] {
        for (store, stale, _) in tables(3).await {
            replace(&store, successor).await;
            sleep(Duration::from_secs(idle)).await;
            for _ in 0..2 {
                assert_eq!(
                    failure(stale.commit(adding("stale")).await),
                    ErrorKind::NotFound
                );
            }
            assert_unharmed(&store, successor).await;
            assert_eq!(
                stale.latest().await.unwrap_err().kind(),
                ErrorKind::NotFound
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_write_that_nobody_cleans_up_after_is_harmless() {
    for successor in [0, 1, 3, 6] {
        let store = private_store();
        let (stale, faults) = warm(&store).await;
        faults.script(on_entry_write(Fault::ApplyLate).delay(HOLD).always());
        unknown(stale.commit(adding("stale")).await);
        replace(&store, successor).await;
        faults.drain().await;
        assert_unharmed(&store, successor).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_reply_is_lost_is_not_acknowledged_by_settling() {
    for successor in [0, 3] {
        for (store, stale, faults) in tables(3).await {
            replace(&store, successor).await;
            faults.script(on_entry_write(Fault::FailAfter));
            faults.script(Script::new(Fault::FailBefore).on(Call::Stat).always());
            unknown(stale.commit(adding("stale")).await);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_was_deleted_with_its_table_is_unknown() {
    let store = private_store();
    let (stale, faults) = warm(&store).await;
    faults.script(Script::new(Fault::Delay).on(Call::List).delay(HOLD));
    unknown(tokio::join!(stale.commit(adding("a")), replace_soon(&store, 1)).0);
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_or_expiry_that_is_held_at_any_request_leaves_the_successor_whole() {
    for (successor, expires) in [(0, false), (9, false), (0, true), (3, true), (9, true)] {
        for request in 1.. {
            let mut was_held = false;
            for (store, stale, faults) in tables(6).await {
                faults.script(Script::new(Fault::Delay).delay(HOLD).nth(request));
                let work = async {
                    match expires {
                        true => stale.log().expire(5).await.map(drop),
                        false => stale.log().checkpoint().await,
                    }
                };
                // What the old table's own call then says does not matter.
                let _ = tokio::join!(work, replace_soon(&store, successor));
                was_held |= !faults.injected().is_empty();
                assert_unharmed(&store, successor).await;
            }
            if !was_held {
                assert!(request > 5);
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_first_commit_that_is_held_at_any_request_is_kept_if_it_is_acknowledged() {
    for (successor, request) in [0, 2]
        .into_iter()
        .flat_map(|s| (1..15).map(move |r| (s, r)))
    {
        let store = private_store();
        let (first, faults) = faulty(&store).await;
        faults.script(Script::new(Fault::Delay).delay(HOLD).nth(request));
        let (held, ()) = tokio::join!(
            first.commit(adding("first")),
            replace_soon(&store, successor)
        );
        let is_kept = held.is_ok() && !faults.injected().is_empty();
        let table = open(&store).await;
        assert_eq!(table.current().version(), successor + u64::from(is_kept));
        grow(&table, 2).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_writer_does_not_fill_a_gap() {
    // The last two have a checkpoint past the gap, so readers would not even notice.
    for (end, gap) in [(5, 4..5), (9, 4..8), (25, 4..5), (130, 4..120)] {
        for (store, stale, _) in tables(3).await {
            grow(&open(&store).await, end - 3).await;
            let urls = urls(&store).await;
            for version in gap.clone() {
                store.delete(urls.entry(version)).await.unwrap();
            }
            assert_eq!(
                failure(stale.commit(adding("stale")).await),
                ErrorKind::Corrupt
            );
            assert!(!store.exists(urls.entry(4)).await.unwrap());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_into_a_gap_is_not_acknowledged_by_settling() {
    for (store, stale, faults) in tables(3).await {
        grow(&open(&store).await, 6).await;
        for version in 4..8 {
            store
                .delete(urls(&store).await.entry(version))
                .await
                .unwrap();
        }
        faults.script(on_entry_write(Fault::FailAfter));
        faults.script(Script::new(Fault::FailBefore).on(Call::Stat).always());
        unknown(stale.commit(adding("stale")).await);
    }
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_others_have_built_on_is_never_taken_back() {
    for missing in [None, Some(3), Some(4)] {
        let store = private_store();
        let (slow, faults) = warm(&store).await;
        faults.script(Script::new(Fault::Delay).on(Call::List).delay(HOLD));
        let others = async {
            sleep(HOLD / 2).await;
            // The store's clock is the real one.
            std::thread::sleep(Duration::from_millis(5));
            grow(&open(&store).await, 3).await;
            if let Some(version) = missing {
                store
                    .delete(urls(&store).await.entry(version))
                    .await
                    .unwrap();
            }
        };
        match (tokio::join!(slow.commit(adding("slow")), others).0, missing) {
            (done, None) => assert_eq!(done.unwrap().version, 2),
            (done, Some(_)) => drop(unknown(done)),
        }
        assert!(store.exists(urls(&store).await.entry(2)).await.unwrap());
    }
}

/// Gives all objects one time, as a store does that counts in seconds.
#[derive(Debug)]
struct CoarseClock;

#[async_trait]
impl Layer for CoarseClock {
    async fn stat(&self, next: &Arc<dyn Backend>, at: &Location) -> Result<Metadata> {
        Ok(next
            .stat(at)
            .await?
            .with_modified(Some(SystemTime::UNIX_EPOCH)))
    }
}

#[tokio::test(start_paused = true)]
async fn a_garbled_listing_does_not_take_back_an_entry_that_has_a_successor() {
    let store = through(&private_store(), CoarseClock);
    let (slow, faults) = warm(&store).await;
    let garbled = Script::new(Fault::FailBefore).kind(ErrorKind::Corrupt);
    faults.script(garbled.on(Call::List));
    faults.script(Script::new(Fault::Delay).on(Call::List).delay(HOLD));
    let other = async {
        sleep(HOLD / 2).await;
        grow(&open(&store).await, 1).await;
    };
    let (done, ()) = tokio::join!(slow.commit(adding("slow")), other);
    assert_eq!(done.unwrap().version, 2);
    assert_eq!(open(&store).await.current().state().len(), 3);
}

#[tokio::test]
async fn a_stale_pointer_is_refused_and_leaves_the_successor_whole() {
    for successor in [0, 1, 3, 6, 150] {
        for store in [
            private_store(),
            through(&private_store(), Careless::SwapCreates),
        ] {
            let with_versions = async |versions| {
                let pointer = Pointer::<FileSet>::open(&store, TABLE).await.unwrap();
                let engine = Engine::new(pointer, Retries::default());
                for _ in 0..versions {
                    engine.commit(engine.transaction()).await.unwrap();
                }
                engine
            };
            let stale = with_versions(3).await;
            store.delete(TABLE).await.unwrap();
            with_versions(successor).await;
            assert_eq!(
                failure(stale.commit(adding("stale")).await),
                ErrorKind::NotFound
            );
            assert_eq!(with_versions(1).await.current().version(), successor + 1);
        }
    }
}
