//! Commits to the bucket catalog that race, fail, or lose their replies.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use iceberg::table::Table;
use iceberg::{Catalog, Error, ErrorKind, Result};
use storage_iceberg::{
    BucketCatalog, CommitStatus, Storage, classify, pending_commit, was_refused,
};
use storage_io::{Backend, Condition, Effect, Layer, Location, Payload, Version, WriteRequest};
use storage_testkit::{Call, Fault, Script};
use tokio::time::sleep;

use crate::tables::*;
use crate::warehouse::{Warehouse, set_property};

const NO_RETRY: &[(&str, &str)] = &[("commit.retry.num-retries", "0")];
const ENTRY: &str = "_log/entries";

fn on_writes_to(key: &str, fault: Fault) -> Script {
    Script::new(fault).on(Call::Write).key_contains(key)
}

async fn metadata_files(warehouse: &Warehouse) -> usize {
    let files = warehouse.files().await;
    files.iter().filter(|f| f.ends_with(".json")).count()
}

/// Appends 10 to 19 from another process, while `rival` runs just before that write to `key`.
async fn append_around(
    warehouse: &Warehouse,
    key: &str,
    rival: impl Future<Output = ()>,
) -> Result<Table> {
    let (catalog, faults) = warehouse.faulty(&[]).await;
    let table = catalog.load_table(&named("t")).await.unwrap();
    faults.script(on_writes_to(key, Fault::Delay).delay(Duration::from_secs(10)));
    let rival = async {
        sleep(Duration::from_secs(5)).await;
        assert_eq!(faults.injected().len(), 1);
        rival.await;
    };
    tokio::join!(append(&catalog, &table, 10..20), rival).0
}

#[tokio::test(start_paused = true)]
async fn a_lost_race_is_retryable_and_leaves_no_metadata() {
    for key in ["snap-", ENTRY] {
        let warehouse = Warehouse::new().await;
        let table = warehouse.table("t", NO_RETRY).await;
        let rival = async { drop(append(&warehouse.catalog, &table, 10..11).await.unwrap()) };
        let error = append_around(&warehouse, key, rival).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::CatalogCommitConflicts);
        assert!(error.retryable() && was_refused(&error) && pending_commit(&error).is_none());
        assert_eq!(metadata_files(&warehouse).await, 3);
        let latest = warehouse.catalog.load_table(&named("t")).await.unwrap();
        assert_holds(&latest, 0..11).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_a_rename_overtakes_is_not_applied() {
    let warehouse = Warehouse::new().await;
    let (catalog, t, u) = (&warehouse.catalog, named("t"), named("u"));
    warehouse.table("t", &[]).await;
    let rival = async { catalog.rename_table(&t, &u).await.unwrap() };
    let error = append_around(&warehouse, ENTRY, rival).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TableNotFound);
    assert_eq!(catalog.list_tables(&db()).await.unwrap(), [named("u")]);
    assert_holds(&catalog.load_table(&u).await.unwrap(), 0..10).await;
}

#[tokio::test(start_paused = true)]
async fn a_rename_or_purge_that_a_commit_overtakes_takes_the_commit_along() {
    let warehouse = Warehouse::new().await;
    let (t, u) = (named("t"), named("u"));
    warehouse.table("t", &[]).await;
    let (slow, faults) = warehouse.faulty(&[]).await;
    let overtake = async |name, ids| {
        faults.script(on_writes_to(ENTRY, Fault::Delay).delay(Duration::from_secs(10)));
        let table = warehouse.catalog.load_table(name).await.unwrap();
        sleep(Duration::from_secs(5)).await;
        append(&warehouse.catalog, &table, ids).await.unwrap();
    };
    let ((), renamed) = tokio::join!(overtake(&t, 10..20), slow.rename_table(&t, &u));
    renamed.unwrap();
    assert_holds(&slow.load_table(&u).await.unwrap(), 0..20).await;

    let ((), purged) = tokio::join!(overtake(&u, 20..30), slow.purge_table(&u));
    purged.unwrap();
    assert_eq!(warehouse.files().await, [].into());
}

#[tokio::test(start_paused = true)]
async fn a_commit_is_not_retried_on_another_table_of_the_same_name() {
    for key in ["snap-", ENTRY] {
        let warehouse = Warehouse::new().await;
        let (catalog, t) = (&warehouse.catalog, named("t"));
        warehouse.table("t", &[]).await;
        let rival = async {
            catalog.drop_table(&t).await.unwrap();
            warehouse.table("t", &[]).await;
        };
        let error = append_around(&warehouse, key, rival).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TableNotFound);
        assert_holds(&catalog.load_table(&t).await.unwrap(), 0..10).await;
    }
}

#[tokio::test(start_paused = true)]
async fn commits_to_different_tables_need_no_retry() {
    let warehouse = Warehouse::new().await;
    let writers = (0..12).map(async |number| {
        let (catalog, faults) = warehouse.faulty(NO_RETRY).await;
        faults.script(on_writes_to(ENTRY, Fault::Delay).always());
        let creation = creation(&format!("t{number}"), NO_RETRY);
        let mut table = catalog.create_table(&db(), creation).await.unwrap();
        for id in 0..3 {
            table = append(&catalog, &table, id..id + 1).await.unwrap();
        }
        assert_holds(&table, 0..3).await;
        faults.injected().len()
    });
    let attempts: usize = join_all(writers).await.into_iter().sum();
    assert!(attempts > 12 * 4, "they never met in the log");
}

#[tokio::test(start_paused = true)]
async fn of_racing_creators_one_wins() {
    let warehouse = Warehouse::new().await;
    let creators = (0..6).map(async |_| {
        let (catalog, faults) = warehouse.faulty(&[]).await;
        faults.script(on_writes_to(ENTRY, Fault::Delay));
        let created = catalog.create_table(&db(), creation("t", &[])).await;
        created.err().map(|error| error.kind())
    });
    let refusals: Vec<_> = join_all(creators).await.into_iter().flatten().collect();
    assert_eq!(refusals, [ErrorKind::TableAlreadyExists; 5]);
    assert_eq!(warehouse.files().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_unknown_outcome_is_not_retried_deletes_nothing_and_can_be_settled() {
    for (fault, has_landed) in [(Fault::FailAfter, true), (Fault::FailBefore, false)] {
        let warehouse = Warehouse::new().await;
        warehouse.table("t", &[]).await;
        let (catalog, faults) = warehouse.faulty(&[]).await;
        let table = catalog.load_table(&named("t")).await.unwrap();

        // The log goes dark from the moment of the write.
        faults.script(on_writes_to(".metadata.json", Fault::Delay).delay(Duration::from_secs(10)));
        let outage = async {
            sleep(Duration::from_secs(5)).await;
            faults.script(on_writes_to(ENTRY, fault).always());
            for call in [Call::Read, Call::Stat, Call::List] {
                faults.script(
                    Script::new(Fault::FailBefore)
                        .on(call)
                        .key_contains(ENTRY)
                        .always(),
                );
            }
        };
        let error = tokio::join!(append(&catalog, &table, 10..20), outage).0;
        let error = error.unwrap_err();
        assert!(!error.retryable() && !was_refused(&error));
        assert_eq!(error.kind(), ErrorKind::Unexpected);
        assert_eq!(classify(&error).unwrap().effect(), Effect::Unknown);
        assert_eq!(faults.calls(Call::Delete), 0);
        assert_eq!(metadata_files(&warehouse).await, 3);

        let error = std::io::Error::other(Error::new(ErrorKind::Unexpected, "").with_source(error));
        let pending = pending_commit(&error).unwrap().to_string().parse().unwrap();
        let status = warehouse.catalog.settle(&pending).await.unwrap();
        assert_eq!(matches!(status, CommitStatus::Committed(_)), has_landed);
        assert_eq!(status == CommitStatus::NotApplied, !has_landed);
        let latest = warehouse.catalog.load_table(&named("t")).await.unwrap();
        assert_holds(&latest, 0..if has_landed { 20 } else { 10 }).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_is_no_race_is_not_retryable() {
    for (key, fault) in [
        (ENTRY, Fault::Throttle),
        (".metadata.json", Fault::FailAfter),
    ] {
        let warehouse = Warehouse::new().await;
        let table = warehouse.table("t", NO_RETRY).await;
        let deadline = [("commit.retry.total-timeout-ms", "1000")];
        let (catalog, faults) = warehouse.faulty(&deadline).await;
        faults.script(on_writes_to(key, fault).always());
        let error = append(&catalog, &table, 10..20).await.unwrap_err();
        assert!(!error.retryable() && was_refused(&error), "{error}");
        assert_eq!(classify(&error).unwrap().effect(), Effect::NotApplied);
        assert_holds(&catalog.load_table(&named("t")).await.unwrap(), 0..10).await;
    }
}

#[tokio::test(start_paused = true)]
async fn racing_appends_land_once_each_under_lost_and_late_replies() {
    let warehouse = Warehouse::new().await;
    let patient = [("commit.retry.num-retries", "100")];
    warehouse.table("t", &patient).await;
    let writers = (0..4).map(async |writer| {
        let (catalog, faults) = warehouse.faulty(&[]).await;
        for (offset, fault) in [Fault::FailAfter, Fault::ApplyLate].into_iter().enumerate() {
            faults.script(on_writes_to(ENTRY, fault).nth(1 + 3 * offset as u64));
        }
        faults.script(on_writes_to(".metadata.json", Fault::Delay).always());
        let table = catalog.load_table(&named("t")).await.unwrap();
        for id in (10 + writer * 4..).take(4) {
            append(&catalog, &table, id..id + 1).await.unwrap();
        }
        faults.drain().await;
    });
    join_all(writers).await;
    let latest = warehouse.catalog.load_table(&named("t")).await.unwrap();
    assert_holds(&latest, 0..26).await;
}

#[tokio::test]
async fn a_transaction_on_a_table_that_was_replaced_before_it_is_refused() {
    let warehouse = Warehouse::new().await;
    let (catalog, t) = (&warehouse.catalog, named("t"));
    let old = warehouse.table("t", &[]).await;
    catalog.drop_table(&t).await.unwrap();
    warehouse.table("t", &[]).await;
    for refused in [
        append(catalog, &old, 10..20).await,
        set_property(catalog, &old, "k", "v").await,
    ] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::TableNotFound);
    }
    let new = catalog.load_table(&t).await.unwrap();
    assert_holds(&append(catalog, &new, 10..11).await.unwrap(), 0..11).await;
}

#[derive(Debug)]
struct IgnoresConditions;

#[storage_io::async_trait]
impl Layer for IgnoresConditions {
    async fn write(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> storage_io::Result<Option<Version>> {
        let mut request = request.clone();
        request.condition = Condition::None;
        next.write(at, data, &request).await
    }
}

#[tokio::test]
async fn a_store_that_ignores_create_only_is_read_and_never_committed_to() {
    let warehouse = Warehouse::new().await;
    warehouse.table("t", &[]).await;
    let storage = Storage::builder().layer(IgnoresConditions).build().unwrap();
    let catalog = BucketCatalog::open(&storage, &warehouse.url).await.unwrap();
    let table = catalog.load_table(&named("t")).await.unwrap();
    let error = append(&catalog, &table, 10..20).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::FeatureUnsupported);
    assert!(was_refused(&error));
    assert_holds(&catalog.load_table(&named("t")).await.unwrap(), 0..10).await;
}
