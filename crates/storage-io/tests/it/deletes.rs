use std::sync::{Arc, Mutex};

use storage_io::*;
use storage_test_servers::Link;

use crate::support::private;

/// Throttles keys named `busy` once, always refuses `locked`, and notes each batch's size.
#[derive(Debug, Clone, Default)]
struct Fussy(Arc<Mutex<Vec<usize>>>);

#[async_trait]
impl Layer for Fussy {
    async fn delete_many(
        &self,
        next: &Arc<dyn Backend>,
        locations: &[Location],
    ) -> Result<Vec<Result<()>>> {
        let is_first = self.0.lock().unwrap().is_empty();
        self.0.lock().unwrap().push(locations.len());
        let mut results = Vec::new();
        for at in locations {
            results.push(match at.key() {
                "busy" if is_first => Err(Error::new(ErrorKind::RateLimited, "")),
                "locked" => {
                    Err(Error::new(ErrorKind::PermissionDenied, "").with_code("AccessDenied"))
                }
                _ => next.delete(at, None).await,
            });
        }
        Ok(results)
    }
}

#[tokio::test(start_paused = true)]
async fn each_key_of_a_batch_has_its_own_outcome() {
    let store = Fussy::default();
    let storage = private().layer(store.clone()).build().unwrap();
    let all = [
        "mem://b/a",
        "mem://b/busy",
        "mem://b/locked",
        "mem://other/a",
    ];
    for at in all {
        storage.write(at, "").await.unwrap();
    }
    let error = storage
        .delete_many(all.into_iter().chain(["relative", "nope://b/k"]))
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::InvalidLocation, Effect::Unknown)
    );
    let report = DeleteReport::from(error);
    let failed: Vec<_> = report
        .failed
        .iter()
        .map(|e| (e.kind(), e.location().map(Location::key)))
        .collect();
    assert_eq!(report.deleted, 3);
    assert_eq!(
        failed,
        [
            (ErrorKind::InvalidLocation, None),
            (ErrorKind::UnknownScheme, Some("k")),
            (ErrorKind::PermissionDenied, Some("locked")),
        ]
    );
    assert_eq!(*store.0.lock().unwrap(), [3, 1]);
    assert_eq!(storage.list("mem://b").await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_folder_that_keeps_an_object_is_an_error_with_the_whole_report() {
    let storage = private().layer(Fussy::default()).build().unwrap();
    for key in ["a", "b", "locked"] {
        storage.write(format!("mem://b/{key}"), "").await.unwrap();
    }
    let error = storage
        .delete_prefix("mem://b")
        .allow_root()
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.effect(), error.code()),
        (
            ErrorKind::PermissionDenied,
            Effect::Unknown,
            Some("AccessDenied")
        )
    );
    let wrapped = std::io::Error::from(error);
    let report = DeleteReport::from(Error::from(wrapped));
    assert_eq!((report.deleted, report.failed.len()), (2, 1));
    assert_eq!(report.failed[0].location().unwrap().key(), "locked");
    assert_eq!(report.failed[0].effect(), Effect::NotApplied);

    let error = storage
        .delete_many(["mem://b/locked"; 2000])
        .await
        .unwrap_err();
    assert_eq!(error.effect(), Effect::NotApplied);
    assert!(format!("{error:?}").len() < 1000);
    assert_eq!(DeleteReport::from(error).failed.len(), 2000);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_lacks_batches_after_all_gets_single_deletes() {
    #[derive(Debug)]
    struct NoBatches;
    #[async_trait]
    impl Layer for NoBatches {
        async fn delete_many(
            &self,
            _: &Arc<dyn Backend>,
            _: &[Location],
        ) -> Result<Vec<Result<()>>> {
            Err(Error::new(ErrorKind::Unsupported, "").with_status(501))
        }
    }
    let storage = private()
        .layer(NoBatches)
        .layer(Link::cloud())
        .build()
        .unwrap();
    for n in 0..5000 {
        storage.write(format!("mem://b/t/{n}"), "").await.unwrap();
    }
    storage.write("mem://b/t2/x", "").await.unwrap();
    assert_eq!(
        storage
            .delete_prefix("mem://b/t")
            .await
            .unwrap()
            .into_result()
            .unwrap(),
        5000
    );
    assert_eq!(storage.list("mem://b").recursive().await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_whole_store_goes_only_when_told_explicitly() {
    let storage = private().build().unwrap();
    storage.write("mem://b/k", "").await.unwrap();
    for root in ["mem://b", "mem://b/", "mem://b//"] {
        assert_eq!(
            storage.delete_prefix(root).await.unwrap_err().kind(),
            ErrorKind::InvalidLocation
        );
    }
    assert_eq!(
        storage
            .delete_prefix("mem://b")
            .allow_root()
            .await
            .unwrap()
            .deleted,
        1
    );
}
