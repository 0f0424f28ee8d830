//! Under random faults, the calls that the simulation does not make also tell the truth.

use std::collections::BTreeMap;

use bytes::Bytes;
use storage_io::{Capability, Effect, ErrorClass, Result, Storage};
use storage_testkit::{Claims, Faults};

use crate::defects::Defect;
use crate::{contents, mem, through};

const FROM: &str = "mem://store/d/from";
const TO: &str = "mem://store/d/to";

/// A handle on `store` whose faults, retries and capabilities follow from `seed`.
fn faulty(store: &Storage, seed: u64) -> (Storage, Faults) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let optional = [
        Capability::Copy,
        Capability::AtomicRename,
        Capability::Remote,
    ];
    let claim = |claims: Claims, it| {
        if rng.bool() {
            claims.with(it)
        } else {
            claims.without(it)
        }
    };
    let claims = optional.into_iter().fold(Claims::new(), claim);
    let faults = Faults::new(seed).with_all(0.08);
    let builder = store.to_builder().layer(claims).layer(faults.clone());
    let builder = builder.property("retry.max-attempts", rng.u8(1..=4).to_string());
    (builder.build().unwrap(), faults)
}

async fn state(storage: &Storage) -> [Option<Bytes>; 2] {
    [storage.read(FROM).await.ok(), storage.read(TO).await.ok()]
}

/// Success leaves `FROM` and `TO` as `after`, and `NotApplied` leaves them as they were.
async fn tells_the_truth(
    after: [Option<&'static str>; 2],
    call: impl AsyncFn(&Storage) -> Result<()>,
) {
    let mut heard = BTreeMap::<_, u32>::new();
    for seed in 0..300 {
        let store = mem();
        store.write(FROM, "x").await.unwrap();
        let before = state(&store).await;
        let (storage, faults) = faulty(&store, seed);
        let result = call(&storage).await;
        faults.drain().await;
        let now = state(&store).await;
        match &result {
            Ok(()) => assert_eq!(now, after.map(|data| data.map(Bytes::from)), "seed {seed}"),
            Err(error) => {
                assert_ne!(
                    error.class(),
                    ErrorClass::Precondition,
                    "seed {seed}: {error}"
                );
                assert_ne!(error.class(), ErrorClass::NotFound, "seed {seed}: {error}");
                let is_true = error.effect() == Effect::Unknown || now == before;
                assert!(is_true, "seed {seed}: {error}, but the store has {now:?}");
            }
        }
        *heard
            .entry(result.err().map(|error| error.effect()))
            .or_default() += 1;
    }
    assert_eq!(heard.len(), 3, "not every outcome came up: {heard:?}");
}

#[tokio::test(start_paused = true)]
async fn copies() {
    let call = async |storage: &Storage| storage.copy(FROM, TO).if_absent().await.map(drop);
    tells_the_truth([Some("x"), Some("x")], call).await;
}

#[tokio::test(start_paused = true)]
async fn renames() {
    let call = async |storage: &Storage| storage.rename(FROM, TO).if_absent().await.map(drop);
    tells_the_truth([None, Some("x")], call).await;
}

#[tokio::test(start_paused = true)]
async fn conditional_deletes() {
    // The first write to an isolated store has this version.
    let version = storage_io::Version::new("1");
    let call = async |storage: &Storage| storage.delete(FROM).if_version(version.clone()).await;
    tells_the_truth([None, None], call).await;
}

#[tokio::test(start_paused = true)]
async fn batch_deletes() {
    let call = async |storage: &Storage| storage.delete_many([TO, FROM]).await.map(drop);
    tells_the_truth([None, None], call).await;
}

/// With many pages, a failure can come after some objects have gone.
#[tokio::test(start_paused = true)]
async fn listings_and_prefix_deletes() {
    let (mut listed, mut failed_midway) = (0, 0);
    for seed in 0..100 {
        let store = mem();
        for n in 0..50 {
            store
                .write(format!("mem://store/d/{:03}", n * 7), "")
                .await
                .unwrap();
        }
        let all = contents(&store).await;
        let (storage, faults) = faulty(&through(&store, Defect::None), seed);
        if let Ok(entries) = storage.list("mem://store/d").recursive().ordered().await {
            assert!(
                entries.iter().map(|entry| entry.location.key()).eq(&all),
                "seed {seed}"
            );
            listed += 1;
        }

        let result = storage.delete_prefix("mem://store/d").await;
        faults.drain().await;
        let left = contents(&store).await;
        let Err(error) = result else {
            assert!(left.is_empty(), "seed {seed}: {left:?} stayed");
            continue;
        };
        if left != all {
            assert_eq!(error.effect(), Effect::Unknown, "seed {seed}: {error}");
            failed_midway += 1;
        }
        // A listing that failed stands for all that it did not reach.
        let failed = storage_io::DeleteReport::from(error).failed;
        let named = Vec::from_iter(failed.iter().map(|e| e.location().unwrap().key()));
        for key in &left {
            let is_reported =
                named.contains(&key.as_str()) || named.iter().any(|k| matches!(*k, "d" | "d/"));
            assert!(is_reported, "seed {seed}: {key} stayed unreported");
        }
    }
    assert!(
        listed > 10 && failed_midway > 0,
        "{listed} listings ended, and {failed_midway} deletes failed midway"
    );
}
