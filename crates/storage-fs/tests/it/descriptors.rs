//! Work in a process that may open few files.

use std::fs::{self, File};

use futures::future::try_join_all;
use rustix::process::{Resource, Rlimit, setrlimit};
use storage_io::{Effect, ErrorKind, Location, Storage};

use crate::Disk;
use crate::processes::{again, folder_of_parent};

/// Gives the folder, in a process of its own with a limit of 64. The first process gets `None`
/// once that has passed.
fn limited(test: &str) -> Option<Location> {
    let folder = folder_of_parent();
    if folder.is_some() {
        let (current, maximum) = (Some(64), Some(64));
        setrlimit(Resource::Nofile, Rlimit { current, maximum }).unwrap();
    } else {
        let output = again(&format!("descriptors::{test}"), &Disk::new()).output();
        let output = output.unwrap();
        assert!(
            String::from_utf8_lossy(&output.stdout).contains("1 passed"),
            "{output:?}"
        );
    }
    folder
}

#[tokio::test(flavor = "multi_thread")]
async fn many_copies_and_streams_at_once_all_finish() {
    let Some(folder) = limited("many_copies_and_streams_at_once_all_finish") else {
        return;
    };
    let (storage, small, large) = (Storage::new(), folder.join("small"), folder.join("large"));
    let bytes: Vec<u8> = (0..=250).cycle().take((5 << 20) + 1).collect();
    storage.write(&small, "x").await.unwrap();
    storage.write(&large, bytes.clone()).await.unwrap();

    let copy = |n| storage.copy(&small, folder.join(format!("to/{}/{n}", n % 20)));
    try_join_all((0..600).map(|n| copy(n).into_future()))
        .await
        .unwrap();
    let copies = storage.list(folder.join("to")).recursive().await.unwrap();
    assert_eq!(copies.len(), 600);

    // More sources than descriptors are open before the first upload starts.
    let sources = try_join_all((0..70).map(|_| storage.read(&large).stream())).await;
    let streams = sources.unwrap().into_iter().enumerate();
    let pour = |(n, source)| storage.write_stream(folder.join(format!("{n}")), source);
    for written in try_join_all(streams.map(|stream| pour(stream).into_future()))
        .await
        .unwrap()
    {
        assert!(fs::read(written.location.to_path().unwrap()).unwrap() == bytes);
    }
}

#[tokio::test]
async fn with_any_number_left_a_change_is_made_or_is_to_be_tried_later() {
    let test = "with_any_number_left_a_change_is_made_or_is_to_be_tried_later";
    let Some(folder) = limited(test) else {
        return;
    };
    let storage = Storage::from_properties([("retry.max-attempts", "1")]).unwrap();
    for left in 0..6 {
        let at = |key| folder.join(format!("{left}/{key}"));
        storage.write(at("k"), "x").await.unwrap();
        let mut taken: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
        taken.truncate(taken.len() - left);
        let errors = [
            storage.list(at("")).await.err(),
            storage.write(at("a/k"), "x").await.err(),
            storage.copy(at("k"), at("b/k")).await.err(),
            storage.rename(at("k"), at("c/k")).await.err(),
            storage.delete(at("k")).await.err(),
        ];
        let errors: Vec<_> = errors.into_iter().flatten().collect();
        assert!(errors.len() == 5 || left > 0, "{errors:?}");
        assert!(errors.is_empty() || left < 5, "{errors:?}");
        for error in errors {
            let said = (error.kind(), error.effect(), error.code());
            assert_eq!(
                said,
                (ErrorKind::RateLimited, Effect::NotApplied, Some("EMFILE"))
            );
        }
    }
}
