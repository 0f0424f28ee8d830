//! Customer-supplied keys and Cloud KMS keys.

use storage_io::{Condition, ErrorKind};
use storage_test_servers::Fault;

use crate::support::{AT, KEY, PART, data, handle, proxied, publishes, refused, server, shown};

const OTHER_KEY: &str = "YW5vdGhlci1jdXN0b21lci1rZXktb2YtMzItYnl0ZXM=";
const KMS_KEY: &str = "projects/p/locations/l/keyRings/r/cryptoKeys/k";

fn routes() -> [(usize, Condition); 3] {
    [
        (PART + 1, Condition::IfAbsent),
        (PART + 2, Condition::None),
        (3, Condition::None),
    ]
}

#[tokio::test]
async fn every_sort_of_write_needs_the_key_to_be_read() {
    let gcs = server();
    let keyed = handle(&gcs.url(), &[("gcs.encryption-key", KEY)]);
    let wrong = handle(&gcs.url(), &[("gcs.encryption-key", OTHER_KEY)]);
    let keyless = handle(&gcs.url(), &[]);
    for (length, condition) in routes() {
        keyed
            .write(AT, data(length))
            .condition(condition)
            .await
            .unwrap();
        keyed.copy(AT, "gs://b/copy").await.unwrap();
        for at in [AT, "gs://b/copy"] {
            assert!(keyed.read(at).await.unwrap() == data(length));
            assert_eq!(keyless.stat(at).await.unwrap().size, length as u64);
            refused(keyless.read(at).await, ErrorKind::InvalidConfig);
            let error = shown(&refused(wrong.read(at).await, ErrorKind::InvalidConfig));
            assert!(error.contains("gcs.decryption-key") && !error.contains(OTHER_KEY));
        }
    }
    assert!(!format!("{keyed:#?}").contains(KEY));
}

#[tokio::test]
async fn a_copy_changes_the_key_and_a_write_settles_without_the_new_one() {
    let rotating = [
        ("gcs.decryption-key", KEY),
        ("gcs.encryption-key", OTHER_KEY),
    ];
    let (gcs, proxy, storage) = proxied(&rotating);
    handle(&gcs.url(), &[("gcs.encryption-key", KEY)])
        .write(AT, "abc")
        .await
        .unwrap();
    proxy.set_rule(Fault::LoseReply.once(publishes));
    storage.copy(AT, "gs://b/new").if_absent().await.unwrap();
    let reader = handle(&gcs.url(), &[("gcs.decryption-key", OTHER_KEY)]);
    assert_eq!(reader.read("gs://b/new").await.unwrap(), "abc");
}

#[tokio::test]
async fn a_kms_key_is_named_by_every_request_that_starts_an_object() {
    let (_gcs, proxy, storage) = proxied(&[("gcs.kms-key-name", KMS_KEY)]);
    for (length, condition) in routes() {
        storage
            .write(AT, data(length))
            .condition(condition)
            .await
            .unwrap();
    }
    storage.copy(AT, "gs://b/copy").await.unwrap();
    assert_eq!(storage.read("gs://b/copy").await.unwrap(), data(3));
    for request in proxy.requests() {
        let starts = matches!(request.method.as_str(), "PUT" | "POST")
            && request
                .query("uploadId")
                .or(request.query("upload_id"))
                .is_none();
        let named = match request.path().contains("/rewriteTo/") {
            true => request.query("destinationKmsKeyName"),
            false if request.path().starts_with("/upload/") => request.query("kmsKeyName"),
            false => request
                .header("x-goog-encryption-kms-key-name")
                .map(Into::into),
        };
        assert_eq!(
            named.as_deref(),
            starts.then_some(KMS_KEY),
            "{} {}",
            request.method,
            request.uri
        );
    }
}
