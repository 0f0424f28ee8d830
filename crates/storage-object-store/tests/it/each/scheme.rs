//! An `ObjectStore` as a scheme.

use std::sync::Arc;

use Capability::*;
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use storage_io::Registry;
use storage_testkit::{check_keys, check_model, conformance};

use super::*;

const OF_MEMORY: [Capability; 5] = [
    CreateIfAbsent,
    CompareAndSwap,
    Attributes,
    OrderedList,
    StartAfter,
];

fn handle(factory: ObjectStoreFactory) -> Storage {
    let registry = Registry::new();
    registry.register(factory);
    Storage::builder().registry(registry).build().unwrap()
}

fn scheme(store: impl ObjectStore) -> ObjectStoreFactory {
    ObjectStoreFactory::new("mine", Arc::new(store))
}

async fn conforms(factory: ObjectStoreFactory) {
    let storage = handle(factory);
    conformance(&storage, "mine:///t").await.assert_passed();
    check_keys(&storage, "mine:///t", 1, 100).await.unwrap();
    check_model(&storage, "mine:///t", 1, 200).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn memory_conforms() {
    conforms(scheme(InMemory::new()).with(OF_MEMORY).never_retries()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn memory_conforms_as_a_remote_store() {
    let factory = scheme(InMemory::new()).with(OF_MEMORY).with([Remote]);
    conforms(factory.never_retries()).await;
}

/// The suite's races want a definite refusal for each loser, which such a store cannot give.
#[tokio::test(flavor = "multi_thread")]
async fn a_store_that_may_retry_gives_true_answers() {
    let storage = handle(scheme(InMemory::new()).with(OF_MEMORY));
    let alone = ["create.alone", "swap.alone", "swap.missing"];
    let report = conformance(&storage, "mine:///t").only(alone).await;
    report.assert_passed();
    storage_testkit::race(&storage, "mine:///t").await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn memory_conforms_with_nothing_claimed() {
    conforms(scheme(InMemory::new())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn disk_conforms() {
    let folder = tempfile::tempdir().unwrap();
    let disk = LocalFileSystem::new_with_prefix(folder.path()).unwrap();
    let factory = scheme(disk.with_automatic_cleanup(true));
    conforms(factory.with([CreateIfAbsent]).never_retries()).await;
}

#[tokio::test]
async fn each_bucket_is_its_own_store_and_keys_stay_literal() {
    let store = Arc::new(InMemory::new());
    let lake = store.clone();
    let storage = handle(ObjectStoreFactory::per_bucket(
        "mine",
        move |name| match name {
            "lake" => Ok(lake.clone()),
            _ => Ok(Arc::new(LocalFileSystem::new_with_prefix(
                "/no/such/folder",
            )?)),
        },
    ));
    storage.write("mine://lake/a%41 #", "x").await.unwrap();
    assert_eq!(listed(store.list(None)).await, ["a%41 #"]);
    let error = storage.write("mine://other/k", "x").await.unwrap_err();
    assert_eq!(error.effect(), Effect::NotApplied);
}

#[tokio::test]
async fn an_impossible_claim_or_a_bucket_too_many_is_refused() {
    let storage = handle(scheme(InMemory::new()).with([ConditionalDelete]));
    let error = storage.stat("mine:///k").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    assert!(error.message().contains("ConditionalDelete"), "{error}");

    let error = handle(scheme(InMemory::new())).stat("mine://t/k").await;
    assert_eq!(error.unwrap_err().kind(), ErrorKind::InvalidLocation);
}

/// A store whose writes land and are then refused, as when it resends after a lost reply.
fn echoing() -> Adapter {
    #[derive(Debug)]
    struct Resend;

    #[storage_io::async_trait]
    impl storage_io::Layer for Resend {
        async fn write(
            &self,
            next: &Arc<dyn storage_io::Backend>,
            at: &storage_io::Location,
            data: storage_io::Payload,
            request: &storage_io::WriteRequest,
        ) -> storage_io::Result<Option<storage_io::Version>> {
            next.write(at, data.clone(), request).await?;
            next.write(at, data, request).await
        }
    }

    // An adapter would refuse the outer handle's mark as metadata, so none is claimed here.
    Rig::with(|builder| builder.layer(Resend)).store
}

#[tokio::test]
async fn the_echo_of_a_stores_own_retry_is_no_conflict() {
    let storage = handle(scheme(echoing()).with([CreateIfAbsent]));
    let create = || storage.write("mine:///k", "x").if_absent();
    let echo = create().await.unwrap_err();
    assert_eq!(verdict(&echo), (ErrorKind::Unsettled, Effect::Unknown));
    let real = create().await.unwrap_err();
    assert_eq!(
        verdict(&real),
        (ErrorKind::AlreadyExists, Effect::NotApplied)
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_part_publishes_nothing() {
    let rig = Rig::new();
    rig.refuse(Call::WritePart, ErrorKind::StorageFull);
    let storage = handle(scheme(rig.store.clone()));
    let mut writer = storage.writer("mine:///k").await.unwrap();
    let written = async {
        writer.put(pattern(30 * MIB)).await?;
        writer.close().await
    };
    assert_eq!(written.await.unwrap_err().kind(), ErrorKind::StorageFull);
    assert!(listed(rig.store.list(None)).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_listing_outlasts_a_stall_and_fails_with_the_cause_of_a_break() {
    let rig = Rig::with(|builder| {
        builder.properties([("retry.max-attempts", "1"), ("io.stall-timeout", "60s")])
    });
    rig.fill((0..3500).map(|n| format!("t/{n}"))).await;
    // Its pages and ours then end at different rows.
    rig.storage.write("mem://lake/t/0//odd", "").await.unwrap();
    let storage = handle(scheme(rig.store.clone().with_ordered_listings()));
    let third_page = |fault| Script::new(fault).on(Call::List).nth(3);

    let stall = std::time::Duration::from_secs(40);
    rig.faults.script(third_page(Fault::Delay).delay(stall));
    let all = storage.list("mine:///").recursive().await.unwrap();
    assert_eq!((all.len(), storage.metrics().total().retries), (3500, 1));

    rig.faults.script(third_page(Fault::FailBefore));
    let error = storage.list("mine:///").recursive().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
}

#[tokio::test(start_paused = true)]
async fn a_listing_may_pause_for_an_hour_or_for_ever_if_it_can_start_after_a_key() {
    let store = InMemory::new();
    for n in 0..4500 {
        store.put(&path(&format!("t/{n}")), "".into()).await.unwrap();
    }
    for (claims, pause, expected) in [
        (&[][..], 3599, Ok(4499)),
        (&[], 3601, Err(ErrorKind::Unknown)),
        (&[OrderedList, StartAfter], 3601, Ok(4499)),
    ] {
        let storage = handle(scheme(store.fork()).with(claims.iter().copied()));
        let mut rows = storage.list("mine:///t/").recursive();
        rows.try_next().await.unwrap().unwrap();
        tokio::time::sleep(std::time::Duration::from_secs(pause)).await;
        // Idle listings are dropped as another turns a page.
        storage.list("mine:///other/").recursive().await.unwrap();
        let rest = rows.try_collect::<Vec<_>>().await;
        assert_eq!(rest.map(|rest| rest.len()).map_err(|e| e.kind()), expected);
    }
}

#[tokio::test]
async fn a_conditional_write_is_at_most_a_gibibyte() {
    let storage = handle(scheme(InMemory::new()).with([CreateIfAbsent]));
    let data = storage_io::Payload::from_iter(std::iter::repeat_n(pattern(MIB), 1025));
    let error = storage
        .write("mine:///k", data)
        .if_absent()
        .await
        .unwrap_err();
    assert_eq!(verdict(&error), (ErrorKind::TooLarge, Effect::NotApplied));
    assert!(!storage.exists("mine:///k").await.unwrap());
}
