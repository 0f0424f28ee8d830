//! The S3 backend against moto, which keeps every condition and every odd key.

use crate::common;
#[cfg(unix)]
mod settings;

use std::time::Duration;

use common::{handle, odd_keys, two_parts};
use storage_io::ErrorKind;
use storage_test_servers::external::moto;
use storage_test_servers::{Fault, FaultProxy};
use storage_testkit::{check, check_keys, check_model, conformance, race};

#[tokio::test]
async fn conforms() {
    let bucket = moto().bucket().await;
    conformance(&handle(&bucket, &[]), &bucket.url)
        .await
        .assert_passed();
}

#[tokio::test]
async fn check_finds_it_safe_for_commits() {
    let bucket = moto().bucket().await;
    let report = check(&handle(&bucket, &[]), &bucket.url).await.unwrap();
    assert!(report.safe_for_commits(), "{report}");
}

#[tokio::test]
async fn random_keys_round_trip_or_are_refused() {
    let bucket = moto().bucket().await;
    check_keys(&handle(&bucket, &[]), &bucket.url, 1, 60)
        .await
        .unwrap();
}

#[tokio::test]
async fn random_operations_match_the_model() {
    let bucket = moto().bucket().await;
    for seed in 0..2 {
        check_model(&handle(&bucket, &[]), &bucket.url, seed, 100)
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn boto3_reads_what_we_wrote() {
    common::boto3_reads_what_we_wrote(moto(), &moto().bucket().await).await;
}

#[tokio::test]
async fn we_read_what_boto3_wrote() {
    let keys = [&*odd_keys(), &["f", "/f", "e//f"]].concat();
    common::we_read_what_boto3_wrote(moto(), &moto().bucket().await, &keys).await;
}

#[tokio::test]
async fn a_key_with_dot_segments_is_listed_and_deleted_but_never_followed() {
    let bucket = moto().bucket().await;
    let script = "for key in ['p/../secret', 'secret']: s3.put_object(Bucket=sys.argv[1], Key=key)";
    moto().python(script, &[&bucket.name]);
    let (storage, folder) = (handle(&bucket, &[]), format!("{}p", bucket.url));
    let listed = storage.list(&folder).recursive().await.unwrap();
    assert_eq!(listed[0].location.key(), "p/../secret");
    let read = storage.read(&listed[0].location).await;
    assert_eq!(read.unwrap_err().kind(), ErrorKind::InvalidLocation);
    storage.delete_prefix(&folder).await.unwrap();
    let left = storage.list(&bucket.url).recursive().await.unwrap();
    assert_eq!(
        left.iter().map(|e| e.location.key()).collect::<Vec<_>>(),
        ["secret"]
    );
}

#[tokio::test]
async fn a_refused_upload_leaves_the_old_bytes_and_no_parts() {
    let bucket = moto().bucket().await;
    let (storage, at) = (handle(&bucket, &[]), format!("{}k", bucket.url));
    storage.write(&at, "old").await.unwrap();
    let error = storage
        .write(&at, two_parts())
        .if_absent()
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AlreadyExists);
    assert_eq!(storage.read(&at).await.unwrap(), "old");
    let script = "print(s3.list_multipart_uploads(Bucket=sys.argv[1]).get('Uploads', []))";
    assert_eq!(moto().python(script, &[&bucket.name]), "[]\n");
}

#[tokio::test]
async fn lost_replies_settle() {
    common::lost_replies_settle(moto(), &moto().bucket().await).await;
}

#[tokio::test]
async fn racing_writers_keep_a_true_history_under_faults() {
    let bucket = moto().bucket().await;
    let proxy = FaultProxy::start(&moto().endpoint());
    let direct = handle(&bucket, &[]);
    // Few attempts, so that some outcomes stay unknown.
    let settings = [("s3.endpoint", &*proxy.url()), ("retry.max-attempts", "3")];
    let mut acknowledged = 0;
    for (seed, is_multipart) in [(1, false), (2, false), (3, false), (4, true)] {
        proxy.set_rule(Fault::seeded(seed, 0.25));
        let summary = race(&handle(&bucket, &settings), &bucket.url)
            .multipart(is_multipart)
            .writes(if is_multipart { 2 } else { 5 })
            .equal_bytes(seed == 3)
            .observer(&direct)
            .linger(Duration::from_secs(1))
            .await;
        acknowledged += summary
            .unwrap_or_else(|violation| panic!("seed {seed}: {violation}"))
            .acknowledged;
        proxy.heal().await;
        proxy.take_requests();
    }
    assert!(acknowledged > 0 && proxy.faults() > 20);
}

#[tokio::test]
async fn a_damaged_download_is_corrupt() {
    common::a_damaged_download_is_corrupt(moto(), &moto().bucket().await).await;
}
