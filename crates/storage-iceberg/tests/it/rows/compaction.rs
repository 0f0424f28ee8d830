//! Compaction.

use std::time::Duration;

use storage_iceberg::{Compacted, CompactedFiles};

use super::*;

/// Two files in each of two days.
async fn scattered(version: FormatVersion, properties: Properties<'_>) -> Lake {
    let lake = Lake::new(version, properties).await;
    lake.append(&rows(0..4)).await;
    lake.append(&rows(4..8)).await;
    lake
}

/// The results for day 0 and day 1.
async fn prepared(lake: &Lake) -> Vec<CompactedFiles> {
    let mut tasks = lake.writer.plan_compaction().await.unwrap();
    tasks.sort_by_key(|task| task.files()[0].path().to_owned());
    let results = tasks.iter().map(|task| lake.writer.run_compaction(task));
    futures::future::try_join_all(results).await.unwrap()
}

fn counts(done: Compacted) -> [usize; 4] {
    [
        done.removed_files,
        done.added_files,
        done.removed_delete_files,
        done.skipped_tasks,
    ]
}

#[tokio::test]
async fn small_files_are_packed_once_with_one_request_each() {
    for version in [V1, V2, V3] {
        let empty = Lake::new(version, &[]).await;
        assert_eq!(empty.writer.compact().await.unwrap(), Compacted::default());
        let lake = scattered(version, &[]).await;
        lake.append(&[row(8, 2, "alone")]).await;
        let (before, (writer, faults)) = (lake.rows().await, lake.rival().await);
        let noted = Script::new(Fault::Delay)
            .delay(Duration::ZERO)
            .on(Call::Read);
        faults.script(noted.key_contains(".parquet").always());
        let done = tokio::spawn(async move { writer.compact().await });
        assert_eq!(counts(done.await.unwrap().unwrap()), [4, 2, 0, 0]);
        assert_eq!(faults.injected().len(), 4);
        assert_eq!((lake.rows().await, lake.files().await.0.len()), (before, 3));
        assert_eq!(lake.writer.compact().await.unwrap(), Compacted::default());
    }
}

#[tokio::test]
async fn full_files_and_other_formats_are_left_alone() {
    let lake = scattered(V2, &[("write.target-file-size-bytes", "1000")]).await;
    assert_eq!(lake.writer.compact().await.unwrap(), Compacted::default());

    let lake = scattered(V2, &[]).await;
    let (table, mut orc) = (
        lake.writer.load().await.unwrap(),
        like(&lake.files().await.0[0]),
    );
    orc.file_format(DataFileFormat::Orc)
        .file_path("mem://files/a.orc".into());
    let change = Change::append([TableFile::new(&table, orc.build().unwrap()).unwrap()]);
    lake.writer.commit(&table, [change]).await.unwrap();
    assert_eq!(counts(lake.writer.compact().await.unwrap()), [4, 2, 0, 0]);
    assert_eq!(lake.files().await.0.len(), 3);
}

#[tokio::test]
async fn deletes_are_applied_and_dropped() {
    for version in [V2, V3] {
        let lake = Lake::new(version, MERGE).await;
        lake.append(&rows(0..8)).await;
        lake.writer.delete(id_is(1)).await.unwrap();
        lake.delete_equal(1, row(2, 0, "")).await;
        lake.append(&[row(2, 0, "newer than its delete")]).await;
        let before = lake.rows().await;
        assert_eq!(counts(lake.writer.compact().await.unwrap()), [3, 2, 2, 0]);
        assert_eq!(lake.ids().await, [0, 2, 3, 4, 5, 6, 7]);
        assert_eq!((lake.rows().await, lake.files().await.1.len()), (before, 0));
    }
}

#[tokio::test]
async fn a_delete_file_stays_while_it_reaches_a_file_that_stays() {
    // Each file is a task of its own.
    let lake = scattered(V2, &[("write.target-file-size-bytes", "1000")]).await;
    lake.delete_equal(3, row(0, 0, "")).await;
    let mut results = prepared(&lake).await;
    assert_eq!(results.len(), 2);
    let done = lake.writer.commit_compaction(results.pop()).await.unwrap();
    assert_eq!(counts(done), [1, 1, 0, 0]);
    assert_eq!(lake.ids().await, [1, 2, 3, 4, 5, 7]);
    assert_eq!(counts(lake.writer.compact().await.unwrap()), [1, 1, 1, 0]);
    assert_eq!(lake.ids().await, [1, 2, 3, 4, 5, 7]);
}

#[tokio::test]
async fn only_a_task_whose_files_changed_is_left_out() {
    for (version, properties) in [(V2, COPY), (V2, MERGE), (V3, MERGE)] {
        let lake = scattered(version, properties).await;
        let results = prepared(&lake).await;
        lake.append(&rows(8..10)).await;
        lake.delete_equal(1, row(3, 1, "")).await;
        lake.writer.delete(id_is(2)).await.unwrap();
        let done = lake
            .writer
            .commit_compaction(results.clone())
            .await
            .unwrap();
        assert_eq!(counts(done), [2, 1, 0, 1]);

        let again = lake.writer.commit_compaction(results.clone()).await;
        assert!(matches!(again, Err(WriteError::Conflict(_))));
        let twice = [results[0].clone(), results[0].clone()];
        assert_invalid(lake.writer.commit_compaction(twice).await, "twice");
        assert_eq!(lake.ids().await, [0, 1, 4, 5, 6, 7, 8, 9]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_partition_that_conflicts_is_compacted_again() {
    let lake = scattered(V2, MERGE).await;
    let (writer, faults) = lake.rival().await;
    let slow = Script::new(Fault::Delay)
        .delay(Duration::from_secs(2))
        .on(Call::Write);
    faults.script(slow.key_contains(".parquet"));
    let (done, _) = tokio::join!(writer.compact(), async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        lake.writer.delete(id_is(2)).await.unwrap()
    });
    assert_eq!(counts(done.unwrap()), [4, 2, 1, 0]);
    assert_eq!(
        lake.writer
            .load()
            .await
            .unwrap()
            .metadata()
            .snapshots()
            .len(),
        5
    );
    assert_eq!(lake.ids().await, [0, 1, 3, 4, 5, 6, 7]);
    lake.assert_no_litter().await;
}
