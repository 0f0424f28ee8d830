//! The two shortcuts that save a round trip or a listing, and the races that they must survive.

use std::time::Duration;

use futures::future::{join_all, try_join_all};
use storage_commit::Table;
use storage_io::ErrorKind;
use storage_testkit::{Call, Fault, Script};
use tokio::time::{Instant, sleep};

use crate::fixtures::*;

#[tokio::test(start_paused = true)]
async fn a_warm_reader_has_the_head_in_one_round_trip() {
    let store = private_store();
    let writer = open(&store).await;
    grow(&writer, 2).await;
    let reader = open(&Link::new(30).to(&store)).await;
    grow(&writer, 1).await;
    let began = Instant::now();
    assert_eq!(reader.latest().await.unwrap().version(), 3);
    assert_eq!(began.elapsed(), Duration::from_millis(30));
}

#[tokio::test(start_paused = true)]
async fn an_expiry_between_the_reads_of_the_head_hides_no_commit() {
    for held_ms in [10, 390, 450, 510, 5000] {
        let store = private_store();
        let (reader, faults) = warm(&store).await;
        let writer = open(&store).await;
        grow(&writer, 5).await;
        let held = Script::new(Fault::Delay)
            .on(Call::Read)
            .key_contains("entries/");
        faults.script(held.delay(Duration::from_millis(held_ms)).times(2));
        let (head, _) = tokio::join!(reader.latest(), async {
            sleep(Duration::from_millis(1)).await;
            writer.log().expire(6).await.unwrap()
        });
        assert_eq!(head.unwrap().version(), 6, "{held_ms}");
    }
}

fn pair(table: &Table, name: &str) -> [storage_commit::Transaction<storage_commit::FileSet>; 2] {
    [1, 2].map(|n| {
        table
            .transaction()
            .append([format!("{name}{n}")])
            .note(name)
    })
}

#[tokio::test(start_paused = true)]
async fn a_busy_writer_lists_again_only_after_a_pause() {
    let (table, faults) = warm(&private_store()).await;
    for (name, pause, listings) in [("a", 0, 0), ("b", 0, 0), ("c", 2, 1), ("d", 0, 0)] {
        sleep(Duration::from_secs(pause)).await;
        let before = faults.calls(Call::List);
        try_join_all(pair(&table, name).map(|it| table.commit(it)))
            .await
            .unwrap();
        assert_eq!(faults.calls(Call::List) - before, listings, "{name}");
    }
    let last = futures::TryStreamExt::try_next(&mut table.log().commits(5..)).await;
    assert_eq!(last.unwrap().unwrap().note.as_deref(), Some("d"));
}

#[tokio::test(start_paused = true)]
async fn a_busy_writer_notices_a_missing_entry_an_expiry_and_a_deleted_table() {
    for mishap in ["gap", "expiry", "deletion"] {
        let store = private_store();
        let (busy, _) = warm(&store).await;
        let other = open(&store).await;
        grow(&other, 4).await;
        match mishap {
            "gap" => store.delete(urls(&store).await.entry(2)).await.unwrap(),
            "expiry" => drop(other.log().expire(5).await.unwrap()),
            _ => drop(store.delete_prefix(TABLE).await.unwrap()),
        }
        let late = ["x", "y"].map(|name| busy.commit(adding(name)));
        for outcome in join_all(late).await {
            match mishap {
                "gap" => assert_eq!(failure(outcome), ErrorKind::Corrupt),
                "expiry" => assert_eq!(outcome.unwrap().version, 6),
                _ => assert_eq!(failure(outcome), ErrorKind::NotFound),
            }
        }
    }
}
