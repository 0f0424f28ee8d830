//! Many writers, in one process and in several.

use futures::future::join_all;
use iceberg::spec::FormatVersion::V2;
use storage_testkit::{Call, Fault, Script};

use super::*;

#[tokio::test(start_paused = true)]
async fn writers_of_one_catalog_share_a_commit_and_each_fails_alone() {
    let (warehouse, _, read) = filled(V2, &[]).await;
    let (catalog, faults) = warehouse.faulty(&[]).await;
    let mut changes: Vec<_> = (0..60)
        .map(|n| Change::append([file(&read, &format!("d{n}"))]))
        .collect();
    let overwrite = |name| Change::overwrite(day(2), [file(&read, name)]);
    changes.extend([overwrite("c1"), overwrite("c2")]);
    let mut writers = Vec::new();
    for _ in &changes {
        writers.push(catalog.clone().writer(&named("t")).await.unwrap());
    }
    append(&writers[0], &read, "e").await.unwrap();
    let before = faults.calls(Call::Write);
    let commits = writers
        .iter()
        .zip(changes)
        .map(|(w, change)| w.commit(&read, [change]));
    let mut outcomes = join_all(commits).await;
    assert!(faults.calls(Call::Write) - before < 10);

    let (second, first) = (outcomes.pop().unwrap(), outcomes.pop().unwrap());
    assert_eq!(conflict(second).snapshot_id, first.unwrap().snapshot_id);
    assert!(outcomes.iter().all(Result::is_ok));
    assert_eq!(live(&writers[0]).await.split(' ').count(), 64);
    assert_no_litter(&warehouse, &writers[0]).await;
}

#[tokio::test(start_paused = true)]
async fn no_append_fails_for_contention_among_processes() {
    let (warehouse, writer, read) = filled(V2, &[]).await;
    let process = async |number| {
        let (catalog, faults) = warehouse.faulty(&[]).await;
        let latency = std::time::Duration::from_millis(30);
        faults.script(Script::new(Fault::Delay).delay(latency).always());
        let writer = catalog.writer(&named("t")).await.unwrap();
        for commit in 0..5 {
            append(&writer, &read, &format!("d{number}-{commit}"))
                .await
                .unwrap();
        }
    };
    join_all((0..8).map(process)).await;
    assert_eq!(live(&writer).await.split(' ').count(), 43);
    assert_no_litter(&warehouse, &writer).await;
}

#[tokio::test]
async fn the_table_can_limit_the_retries() {
    let (warehouse, writer, read) = filled(V2, &[("commit.retry.num-retries", "0")]).await;
    let rival = warehouse
        .faulty(&[])
        .await
        .0
        .writer(&named("t"))
        .await
        .unwrap();
    append(&rival, &read, "d").await.unwrap();
    // That the head which it last saw is old is no race.
    append(&writer, &read, "e").await.unwrap();

    let (catalog, faults) = warehouse.faulty(&[]).await;
    let slow = catalog.writer(&named("t")).await.unwrap();
    tokio::time::pause();
    faults.script(Script::new(Fault::Delay).on(Call::Write).always());
    let keeps_winning = async {
        for number in 0..20 {
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
            append(&rival, &read, &format!("f{number}")).await.unwrap();
        }
    };
    let (outcome, ()) = tokio::join!(append(&slow, &read, "g"), keeps_winning);
    assert!(matches!(outcome, Err(WriteError::Failed(_))));
    assert_no_litter(&warehouse, &writer).await;
}

#[tokio::test(start_paused = true)]
async fn a_retry_writes_no_manifest_again() {
    let (warehouse, rival, read) = filled(V2, &[]).await;
    let (catalog, faults) = warehouse.faulty(&[]).await;
    let writer = catalog.writer(&named("t")).await.unwrap();
    faults.script(
        Script::new(Fault::Delay)
            .on(Call::Write)
            .key_contains("-m0.avro")
            .always(),
    );
    let overwrite = writer.commit(&read, [Change::overwrite(day(2), [file(&read, "c1")])]);
    let meanwhile = async {
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        append(&rival, &read, "d").await
    };
    let (ours, theirs) = tokio::join!(overwrite, meanwhile);
    let parent = ours
        .unwrap()
        .table
        .metadata()
        .current_snapshot()
        .unwrap()
        .parent_snapshot_id();
    assert_eq!(parent, theirs.unwrap().snapshot_id);
    assert_eq!(faults.injected().len(), 2);
    assert_no_litter(&warehouse, &writer).await;
}
