//! The Azure backend on Azurite, which checks signatures.

mod lost_replies;
mod other_clients;

use storage_azure as _;
use storage_io::{Bytes, ErrorKind, Storage};
use storage_test_servers::external::{self, Bucket};
use storage_test_servers::{Fault, FaultProxy, Reply};
use storage_testkit::{check_keys, check_model, conformance};

fn handle(container: &Bucket, more: &[(&str, &str)]) -> Storage {
    Storage::builder()
        .properties(container.properties.clone())
        .properties([("retry.min-wait", "5ms"), ("retry.max-wait", "50ms")])
        .property("io.part-size", "5MiB")
        .properties(more.iter().copied())
        .build()
        .unwrap()
}

/// A proxy in front of Azurite, and a handle that goes through it.
fn proxied(container: &Bucket) -> (FaultProxy, Storage) {
    let azurite = external::azurite();
    let proxy = FaultProxy::start(&azurite.endpoint());
    let endpoint = format!("{}/{}", proxy.url(), azurite.access_key());
    let storage = handle(container, &[("adls.endpoint", &endpoint)]);
    (proxy, storage)
}

/// Bytes for an upload of two blocks, in which a misplaced piece shows.
fn two_blocks() -> Bytes {
    (0..251).collect::<Vec<u8>>().repeat(21_000).into()
}

#[tokio::test(flavor = "multi_thread")]
async fn conforms() {
    let container = external::azurite().bucket().await;
    let prefix = format!(
        "abfss://{}@devstoreaccount1.dfs.core.windows.net/",
        container.name
    );
    conformance(&handle(&container, &[]), prefix)
        .await
        .assert_passed();
}

#[tokio::test]
async fn any_key_round_trips_or_is_refused() {
    let container = external::azurite().bucket().await;
    check_keys(&handle(&container, &[]), &container.url, 1, 120)
        .await
        .unwrap();
}

#[tokio::test]
async fn random_operations_agree_with_the_model() {
    let container = external::azurite().bucket().await;
    for seed in 0..3 {
        check_model(&handle(&container, &[]), &container.url, seed, 120)
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn a_damaged_body_is_not_stored() {
    let container = external::azurite().bucket().await;
    let (proxy, storage) = proxied(&container);
    let at = format!("{}k", container.url);
    for data in ["small".into(), two_blocks()] {
        proxy.set_rule(Fault::Damage.once(|request| request.method == "PUT"));
        // Azurite's code for this is not Azure's `Md5Mismatch`.
        let error = storage.write(&at, data).await.unwrap_err();
        assert_eq!(error.status(), Some(400), "{error}");
        assert!(!storage.exists(&at).await.unwrap());
    }
}

#[tokio::test]
async fn odd_metadata_names_are_signed_and_round_trip() {
    let container = external::azurite().bucket().await;
    let storage = handle(&container, &[]);
    let at = format!("{}k", container.url);
    let names = ["1st", "a", "a-b", "a0", "a_", "a_b", "ab"];
    let write = storage.write(&at, "x");
    let write = names
        .iter()
        .fold(write, |write, name| write.metadata(*name, "v  w"));
    write.await.unwrap();
    let user = storage.stat(&at).await.unwrap().attributes.user;
    assert_eq!(user.keys().collect::<Vec<_>>(), names);
}

#[tokio::test]
async fn a_wrong_key_and_a_missing_container_have_their_kinds() {
    let container = external::azurite().bucket().await;
    let wrong = handle(&container, &[("adls.account-key", "d3Jvbmc=")]);
    let refused = wrong.list(&container.url).await.unwrap_err();
    assert_eq!(refused.status(), Some(403));

    let storage = handle(&container, &[]);
    let errors = [
        storage.list("az://no-such-container/").await.unwrap_err(),
        storage.stat("az://no-such-container/k").await.unwrap_err(),
        storage
            .delete("az://no-such-container/k")
            .await
            .unwrap_err(),
    ];
    for error in errors {
        assert_eq!(error.kind(), ErrorKind::BucketNotFound, "{error}");
    }
}

#[tokio::test]
async fn an_abandoned_upload_shows_nothing_and_is_no_obstacle() {
    let container = external::azurite().bucket().await;
    let (proxy, storage) = proxied(&container);
    let at = format!("{}k", container.url);
    proxy.set_rule(|request| match request.query("comp").as_deref() {
        Some("blocklist") => Fault::Answer(Reply::xml_error(403, "AuthorizationFailure")),
        _ => Fault::None,
    });
    storage.write(&at, two_blocks()).await.unwrap_err();
    assert!(!storage.exists(&at).await.unwrap());
    assert!(storage.list(&container.url).await.unwrap().is_empty());
    proxy.heal().await;
    storage.write(&at, two_blocks()).if_absent().await.unwrap();
}

#[tokio::test]
async fn a_damaged_download_is_corrupt() {
    let container = external::azurite().bucket().await;
    let (proxy, storage) = proxied(&container);
    let storage = storage.to_builder().property("io.hedge-reads", "false");
    let (storage, at) = (storage.build().unwrap(), format!("{}k", container.url));
    for data in ["small".into(), two_blocks().slice(..3 << 20), two_blocks()] {
        storage.write(&at, data.clone()).await.unwrap();
        let (read, metadata) = storage.read(&at).with_metadata().await.unwrap();
        assert!(read == data && metadata.attributes.user.is_empty());
        proxy.set_rule(Fault::damage_reply().once(|_| true));
        let error = storage.read(&at).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt, "{} bytes", data.len());
    }
    let commit = proxy
        .requests()
        .into_iter()
        .find_map(|request| Some(request.header("x-ms-meta-esc1_crc32c")?.to_owned()));
    assert_eq!(
        commit.unwrap(),
        include_str!("../../golden/checksum-1.txt").trim()
    );
}
