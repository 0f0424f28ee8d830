//! The read cache in front of each backend.

use std::path::Path;

use storage_bundle::{ErrorKind, Storage};
use storage_test_servers::{Reply, Scripted};

fn cached<N: AsRef<str>, V: AsRef<str>>(
    dir: &Path,
    properties: impl IntoIterator<Item = (N, V)>,
) -> Storage {
    let builder = Storage::builder().properties(properties);
    let builder = builder.property("cache.dir", dir.to_str().unwrap());
    builder
        .property("cache.immutable", "**/*.parquet")
        .build()
        .unwrap()
}

/// The requests of a read, and its hits. The handle goes, and its memory with it.
async fn cost(storage: Storage, at: &str) -> (u64, u64) {
    assert_eq!(storage.read(at).await.unwrap(), "hello");
    let total = storage.metrics().total();
    (total.requests, total.cache_hits)
}

#[tokio::test]
async fn a_file_that_is_edited_within_one_tick_is_never_stale() {
    let dir = tempfile::tempdir().unwrap();
    let storage = cached::<&str, &str>(dir.path(), []);
    let path = dir.path().join("a.csv");
    for text in ["one", "two"] {
        std::fs::write(&path, text).unwrap();
        let file = std::fs::File::options().write(true).open(&path).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        assert_eq!(storage.read(&path).await.unwrap(), text);
    }
    let path = dir.path().join("a.parquet");
    assert_eq!(
        storage.read(&path).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
    std::fs::write(&path, "hello").unwrap();
    storage.read(&path).await.unwrap();
    assert_eq!(cost(storage, path.to_str().unwrap()).await, (4, 1));
}

#[tokio::test]
async fn each_cloud_tells_its_credentials_apart_and_keeps_a_customers_key_off_the_disk() {
    const KEY: &str = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";
    let server = Scripted::always(
        Reply::new(200)
            .header("etag", "\"1\"")
            .header("x-goog-generation", "1")
            .header("x-ms-blob-type", "BlockBlob")
            .body("hello"),
    );
    let url = server.url();
    let s3 = [
        ("s3.endpoint", &*url),
        ("s3.region", "us-east-1"),
        ("s3.access-key-id", "id"),
    ];
    let azure = [("adls.endpoint", &*url), ("adls.account-name", "account")];
    let clouds = [
        (
            "s3",
            &s3[..],
            "s3.secret-access-key",
            &[("s3.sse.type", "custom"), ("s3.sse.key", KEY)][..],
        ),
        (
            "gs",
            &[("gcs.service.host", &*url)],
            "gcs.oauth2.token",
            &[("gcs.encryption-key", KEY)],
        ),
        (
            "az",
            &azure,
            "adls.sas-token",
            &[("adls.encryption-key", KEY)],
        ),
    ];
    for (scheme, store, secret, customer_key) in clouds {
        let (dir, at) = (
            tempfile::tempdir().unwrap(),
            format!("{scheme}://lake/a.parquet"),
        );
        let read_as = async |user: &str, more: &[(&str, &str)]| {
            let login = format!("sv=1&sig={user}");
            cost(
                cached(dir.path(), [store, &[(secret, &*login)], more].concat()),
                &at,
            )
            .await
        };
        assert_eq!(read_as("ann", customer_key).await, (1, 0));
        assert_eq!(dir.path().read_dir().unwrap().count(), 0, "{scheme}");
        assert_eq!(read_as("ann", &[]).await, (1, 0));
        assert_eq!(read_as("ann", &[]).await, (0, 1), "{scheme}");
        assert_eq!(read_as("bob", &[]).await, (1, 1), "{scheme}");
        let check = server.requests().pop().unwrap();
        let range = check.header("range").or(check.header("x-ms-range"));
        assert_eq!(range, Some("bytes=1-1"), "{scheme}");
    }
}

#[cfg(feature = "servers")]
#[tokio::test(flavor = "multi_thread")]
async fn it_holds_on_real_servers() {
    use storage_test_servers::external::{azurite, fake_gcs, minio, moto};

    let dir = tempfile::tempdir().unwrap();
    for server in [minio(), moto(), azurite(), fake_gcs()] {
        let bucket = server.bucket().await;
        let handle = || cached(dir.path(), bucket.properties.clone());
        for (name, requests) in [("a.csv", 1), ("a.parquet", 0)] {
            let at = format!("{}{name}", bucket.url);
            handle().write(&at, "hello").await.unwrap();
            assert_eq!(cost(handle(), &at).await, (1, 0), "{at}");
            assert_eq!(cost(handle(), &at).await, (requests, 1), "{at}");
        }
    }

    let bucket = minio().bucket().await;
    let at = format!("{}a.parquet", bucket.url);
    let storage = cached(dir.path(), bucket.properties);
    storage.write(&at, "hello").await.unwrap();
    storage.read(&at).await.unwrap();
    let wrong = storage
        .to_builder()
        .property("s3.secret-access-key", "wrong");
    let refused = wrong.build().unwrap().read(&at).await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::CredentialsInvalid);
}

#[cfg(feature = "servers")]
#[tokio::test(flavor = "multi_thread")]
async fn conformance_passes_on_azurite() {
    let dir = tempfile::tempdir().unwrap();
    let bucket = storage_test_servers::external::azurite().bucket().await;
    let storage = cached(dir.path(), bucket.properties);
    let suite = storage_testkit::conformance(&storage, &bucket.url);
    suite.skip(["list"]).await.assert_passed();
}
