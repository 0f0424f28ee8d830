//! Opening, history, time travel, and the stores that a log runs on.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use storage_commit::Table;
use storage_io::{
    Backend, Capabilities, Capability, ErrorKind, Layer, ListPage, ListRequest, Location, Result,
    async_trait,
};
use storage_testkit::Claims;

use crate::fixtures::*;

#[tokio::test]
async fn the_first_commit_creates_the_table() {
    let store = private_store();
    let table = open(&store).await;
    assert_eq!(
        Table::open_existing(&store, TABLE)
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::NotFound
    );
    assert_eq!(table.commit(table.transaction()).await.unwrap().version, 1);
    let again = Table::open_existing(&store, format!("{TABLE}/"))
        .await
        .unwrap();
    assert_eq!(again.current().version(), 1);
}

#[tokio::test]
async fn a_store_without_atomic_create_only_writes_is_refused() {
    for lacking in [Capability::AtomicWrite, Capability::CreateIfAbsent] {
        let storage = through(&private_store(), Claims::new().without(lacking));
        let error = Table::open(&storage, TABLE).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(
            error.to_string().contains(&format!("{lacking:?}")),
            "{error}"
        );
    }
}

#[tokio::test]
async fn create_only_writes_are_enough_for_all_but_expiry() {
    use Capability::*;
    let lacking = [CompareAndSwap, Versions, Attributes, List, Delete];
    let claims = lacking.into_iter().fold(Claims::new(), Claims::without);
    let storage = through(&private_store(), claims);
    grow(&open(&storage).await, 70).await;

    let link = Link::new(0);
    let table = open(&link.to(&storage)).await;
    assert_eq!(table.current().version(), 70);
    assert!(link.take().requests <= 40);
    assert_eq!(table.log().at(33).await.unwrap().state().len(), 33);
    assert_eq!(
        table.log().expire(9).await.unwrap_err().kind(),
        ErrorKind::Unsupported
    );
}

/// Lists in no order, and ignores start-after.
#[derive(Debug)]
pub(crate) struct CarelessListing;

#[async_trait]
impl Layer for CarelessListing {
    fn capabilities(&self, next: &Arc<dyn Backend>) -> Capabilities {
        next.capabilities()
            .without(Capability::OrderedList)
            .without(Capability::StartAfter)
    }

    async fn list(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        request: &ListRequest,
    ) -> Result<ListPage> {
        let mut request = request.clone();
        request.start_after = None;
        let mut page = next.list(at, &request).await?;
        fastrand::Rng::with_seed(0).shuffle(&mut page.entries);
        Ok(page)
    }
}

#[tokio::test]
async fn the_latest_version_is_found_whatever_the_listing_is_like() {
    let store = private_store();
    let table = open(&store).await;
    store
        .write(format!("{}.bak", urls(&store).await.entry(7)), "no entry")
        .await
        .unwrap();
    for count in [1, 98, 1, 1, 110] {
        grow(&table, count).await;
        let found = open(&through(&store, CarelessListing)).await.current();
        assert_eq!(found.state(), table.current().state());
    }
}

#[tokio::test]
async fn every_version_can_be_travelled_to() {
    let store = with(&private_store(), &[("commit.log.checkpoint-interval", "3")]);
    let table = open(&store).await;
    let mut snapshots = vec![table.current()];
    for n in 0..120u64 {
        let mut transaction = table.transaction().append([format!("f{n}")]);
        if n % 4 == 3 {
            transaction = transaction.delete_files([format!("f{}", n - 2)]);
        }
        table.commit(transaction).await.unwrap();
        table.log().flush().await;
        snapshots.push(table.current());
    }
    let reader = open(&store).await;
    for expected in &snapshots {
        let found = reader.log().at(expected.version()).await.unwrap();
        assert_eq!(
            (found.entry_id(), found.state()),
            (expected.entry_id(), expected.state())
        );
    }
    assert_eq!(
        reader.log().at(121).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
}

#[tokio::test]
async fn commits_are_listed_by_range() {
    let store = private_store();
    grow(&open(&store).await, 75).await;
    let table = open(&store).await;
    let log = table.log();
    for (commits, expected) in [
        (log.commits(..), 1..76),
        (log.commits(0..3), 1..3),
        (log.commits(30..=70), 30..71),
        (log.commits(74..=u64::MAX), 74..76),
        (log.commits(u64::MAX..), 0..0),
    ] {
        let added = commits.map_ok(|commit| commit.changes[0].added[0].path().to_owned());
        let added: Vec<_> = added.try_collect().await.unwrap();
        assert_eq!(added, expected.map(|n| format!("f{n}")).collect::<Vec<_>>());
    }
}

#[tokio::test(start_paused = true)]
async fn a_watcher_sees_each_new_commit_once_in_order() {
    let store = private_store();
    let writer = open(&Link::new(30).to(&store)).await;
    grow(&writer, 3).await;
    let watch = open(&store)
        .await
        .log()
        .watch(2, Duration::from_millis(250));
    let versions = watch
        .take(48)
        .map_ok(|commit| commit.version)
        .try_collect::<Vec<_>>();
    let (versions, ()) = tokio::join!(versions, grow(&writer, 47));
    assert_eq!(versions.unwrap(), Vec::from_iter(3..=50));
}
