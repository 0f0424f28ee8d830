//! The workloads that the cost goals are stated for. The tests and the benchmark share them.

use std::time::Duration;

use futures::future::join_all;
use storage_commit::{DataFile, Table};
use storage_io::{ErrorClass, Storage};
use storage_test_servers::Link;
use tokio::time::{Instant, sleep};

use crate::store::{TABLE, private_store};

pub(crate) const LATENCY_MS: u64 = 30;

/// A data file with a path of the usual sort.
pub(crate) fn data_file(number: u64) -> DataFile {
    let day = format!("day={:03}", number % 365);
    let scattered = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    DataFile::new(format!("{day}/{scattered:016x}.parquet"))
        .in_partition(day)
        .with_size(128 << 20)
}

pub(crate) async fn append_one(table: &Table, number: u64) {
    let transaction = table.transaction().append([data_file(number)]);
    table.commit(transaction).await.unwrap();
}

/// The time that `commits` from each of `writers` take, spread over `handles` opened apart.
pub(crate) async fn time_of_commits(handles: u64, writers: u64, commits: u64) -> Duration {
    let (store, link) = (private_store(), Link::new(LATENCY_MS));
    let mut tables = Vec::new();
    for _ in 0..handles {
        tables.push(Table::open(&link.to(&store), TABLE).await.unwrap());
    }
    let start = Instant::now();
    let writing = (0..writers)
        .zip(tables.iter().cycle())
        .map(|(writer, table)| {
            let table = table.clone();
            tokio::spawn(async move {
                for commit in 0..commits {
                    append_one(&table, writer * commits + commit).await;
                }
            })
        });
    join_all(writing).await.into_iter().for_each(Result::unwrap);
    let elapsed = start.elapsed();
    let files = tables[0].latest().await.unwrap().state().len();
    assert_eq!(files as u64, writers * commits);
    elapsed
}

/// The same for the loop that people write by hand: read one object, swap it, and on a loss wait
/// a random time of up to `first_wait_ms`, doubled for each loss up to `max_wait_ms`.
pub(crate) async fn time_of_reload_and_retry(
    writers: u64,
    commits: u64,
    (first_wait_ms, max_wait_ms): (u64, u64),
) -> Duration {
    let store = private_store();
    store.write(TABLE, "0").await.unwrap();
    let storage = Link::new(LATENCY_MS).to(&store);
    let start = Instant::now();
    let writing = (0..writers).map(|writer| {
        let storage = storage.clone();
        tokio::spawn(async move {
            let mut rng = fastrand::Rng::with_seed(writer);
            for _ in 0..commits {
                let mut wait = first_wait_ms;
                while !increment(&storage).await {
                    sleep(Duration::from_millis(rng.u64(..=wait))).await;
                    wait = (wait * 2).min(max_wait_ms);
                }
            }
        })
    });
    join_all(writing).await.into_iter().for_each(Result::unwrap);
    let elapsed = start.elapsed();
    assert_eq!(
        store.read(TABLE).await.unwrap(),
        (writers * commits).to_string()
    );
    elapsed
}

async fn increment(storage: &Storage) -> bool {
    let (text, metadata) = storage.read(TABLE).with_metadata().await.unwrap();
    let count: u64 = str::from_utf8(&text).unwrap().parse().unwrap();
    let write = storage.write(TABLE, (count + 1).to_string());
    match write.if_version(metadata.version.unwrap()).await {
        Ok(_) => true,
        Err(error) if error.class() == ErrorClass::Precondition => false,
        Err(error) => panic!("{error}"),
    }
}
