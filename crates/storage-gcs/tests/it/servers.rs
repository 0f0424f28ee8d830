//! The backend on fake-gcs-server, which we did not write.

use storage_gcs as _;
use storage_io::{Bytes, ErrorKind, Storage};
use storage_test_servers::external::{ODD_KEYS, fake_gcs};
use storage_test_servers::{FaultProxy, Request};
use storage_testkit::{check, check_model, conformance};

const PART: usize = 5 << 20;

/// The server ignores the condition of a delete, and our check before it cannot settle a race.
const NOT_ATOMIC: [&str; 1] = ["delete.race"];

/// A handle and a new bucket's URL.
async fn direct() -> (Storage, String) {
    let bucket = fake_gcs().bucket().await;
    (
        Storage::from_properties(bucket.properties).unwrap(),
        bucket.url,
    )
}

/// The same under another host name, as in a container. The server then has no XML API at all.
async fn proxied() -> (FaultProxy, Storage, String) {
    let (storage, url) = direct().await;
    let proxy = FaultProxy::start(&fake_gcs().endpoint());
    let storage = storage
        .to_builder()
        .property("gcs.service.host", proxy.url())
        .property("io.part-size", "5MiB");
    (proxy, storage.build().unwrap(), url)
}

#[tokio::test]
async fn conforms() {
    let (storage, url) = direct().await;
    conformance(&storage, &url)
        .skip(NOT_ATOMIC)
        .await
        .assert_passed();
}

#[tokio::test]
async fn conforms_under_another_host_name() {
    let (proxy, storage, url) = proxied().await;
    let report = conformance(&storage, &url)
        .skip(NOT_ATOMIC)
        .listing_size(20)
        .await;
    report.assert_passed();
    assert!(proxy.requests().iter().any(|r| r.query("alt").is_some()));
}

#[tokio::test]
async fn agrees_with_the_model_and_passes_the_operators_check() {
    let (storage, url) = direct().await;
    for seed in 0..2 {
        check_model(&storage, &url, seed, 150).await.unwrap();
    }
    let report = check(&storage, &url).await.unwrap();
    assert!(report.safe_for_commits(), "{report}");
}

#[tokio::test]
async fn a_large_plain_write_is_resumable() {
    let (proxy, storage, url) = proxied().await;
    let (at, all) = (
        url + "k",
        Bytes::from(Vec::from_iter(0..251u8).repeat(50_000)),
    );
    storage.write(&at, all.clone()).await.unwrap();
    let chunks = proxy
        .take_requests()
        .into_iter()
        .filter(|r| r.query("upload_id").is_some());
    assert_eq!(chunks.map(|r| r.body.len()).max(), Some(PART));
    assert!(storage.read(&at).await.unwrap() == all);
}

#[tokio::test]
async fn deletes_go_in_batches_of_100() {
    let (proxy, storage, url) = proxied().await;
    let odd = ODD_KEYS.iter().map(|key| format!("{url}{key}"));
    let doomed = Vec::from_iter(odd.chain((0..).map(|n| format!("{url}{n}"))).take(230));
    // The rest are not there, which is no failure.
    for at in doomed[..20].iter().chain([&format!("{url}spaced")]) {
        storage.write(at, "x").await.unwrap();
    }
    proxy.take_requests();
    assert_eq!(storage.delete_many(&doomed).await.unwrap().deleted, 230);
    let size = |request: &Request| request.text().matches("\nDELETE ").count();
    let mut sizes = Vec::from_iter(proxy.requests().iter().map(size).filter(|&n| n > 0));
    sizes.sort_unstable();
    assert_eq!(sizes, [30, 100, 100]);
    let left = storage.list(&url).recursive().await.unwrap();
    assert_eq!(
        Vec::from_iter(left.iter().map(|row| row.location.key())),
        ["spaced"]
    );
}

#[tokio::test]
async fn a_gzip_object_is_read_as_stored() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, &[b'x'; 1000]).unwrap();
    let stored = encoder.finish().unwrap();
    let (_proxy, through_proxy, url) = proxied().await;
    let at = url + "k";
    for storage in [direct().await.0, through_proxy] {
        storage
            .write(&at, stored.clone())
            .content_encoding("gzip")
            .await
            .unwrap();
        assert_eq!(storage.read(&at).await.unwrap(), stored);
        assert_eq!(storage.read(&at).range(4..9).await.unwrap(), stored[4..9]);
    }
}

#[tokio::test]
async fn a_missing_bucket_is_told_from_a_missing_object() {
    let (storage, url) = direct().await;
    assert_eq!(
        storage.read(url + "k").await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
    let at = "gs://no-such-bucket/k";
    for outcome in [
        storage.read(at).await.map(drop),
        storage.write(at, "x").await.map(drop),
        storage.list(at).await.map(drop),
        storage.delete(at).await,
    ] {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::BucketNotFound);
    }
}
