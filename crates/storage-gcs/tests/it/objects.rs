//! Keys, generations, stored bytes, copies and deletes.

use storage_io::{Entry, ErrorKind, Version};
use storage_test_servers::{Fault, Reply, Scripted};

use crate::support::{AT, PART, batch, data, gzip, handle, proxied, refused, server};

fn keys(entries: &[Entry]) -> Vec<&str> {
    let mut keys: Vec<_> = entries.iter().map(|entry| entry.location.key()).collect();
    keys.sort_unstable();
    keys
}

#[tokio::test]
async fn keys_are_literal() {
    let gcs = server();
    let storage = handle(&gcs.url(), &[]);
    let mut names = [
        "ä.txt",
        "[a]",
        "A",
        "%41",
        "c#1=x/f",
        "a?b",
        "a+b c",
        "d/f",
        "d//f",
        "/lead",
        "bell\u{7}",
        "t=2020-01-01 00%3A00/f",
        "<&>",
        "back\\slash",
    ];
    names.sort_unstable();
    for name in names {
        storage.write(format!("gs://b/{name}"), name).await.unwrap();
    }
    assert_eq!(gcs.keys("b"), names);
    assert_eq!(
        keys(&storage.list("gs://b/").recursive().await.unwrap()),
        names
    );
    for name in names {
        assert_eq!(storage.read(format!("gcs://b/{name}")).await.unwrap(), name);
        storage
            .copy(format!("gs://b/{name}"), "gs://b/copy")
            .await
            .unwrap();
        assert_eq!(gcs.object("b", "copy").unwrap(), name);
    }
    storage.delete_prefix("gs://b/").allow_root().await.unwrap();
    assert_eq!(gcs.keys("b"), [""; 0]);
}

#[tokio::test]
async fn names_that_gcs_cannot_hold_are_refused_with_no_request() {
    let (_gcs, proxy, storage) = proxied(&[]);
    let long = "x".repeat(1025);
    for key in [
        "a\nb",
        "a\rb",
        ".",
        "..",
        "a/../k",
        ".well-known/acme-challenge/x",
        &long,
    ] {
        refused(
            storage.write(format!("gs://b/{key}"), "x").await,
            ErrorKind::InvalidLocation,
        );
        refused(
            storage.read(format!("gs://b/{key}")).await,
            ErrorKind::InvalidLocation,
        );
    }
    for bucket in ["", "..", "b?x", "b#", "b%2fk", "u@b", "b:80"] {
        refused(
            storage.read(format!("gs://{bucket}/k")).await,
            ErrorKind::InvalidLocation,
        );
    }
    assert!(proxy.requests().is_empty());
    storage
        .write(format!("gs://b/{}", &long[1..]), "x")
        .await
        .unwrap();
}

#[tokio::test]
async fn a_prefix_goes_with_its_markers_and_nothing_else() {
    let (gcs, proxy, storage) = proxied(&[]);
    for key in ["t/", "t/x", "t/s/", "t2/x", "t"] {
        gcs.insert("b", key, "");
    }
    assert_eq!(
        keys(&storage.list("gs://b/t").recursive().await.unwrap()),
        ["t/x"]
    );
    storage.delete_prefix("gs://b/t").await.unwrap();
    assert_eq!(gcs.keys("b"), ["t", "t2/x"]);
    let listed = proxy
        .requests()
        .into_iter()
        .filter_map(|r| r.query("prefix"));
    assert_eq!(listed.collect::<Vec<_>>(), ["t/"; 3]);
}

#[tokio::test]
async fn where_there_are_no_batches_each_key_is_deleted_alone() {
    let gcs = server();
    for key in ["k", "k ", " k", "k\u{a0}", "other"] {
        gcs.insert("b", key, "x");
    }
    let doomed = ["k ", " k", "bad\nname", "k\u{a0}", "other"].map(|key| format!("gs://b/{key}"));
    let report = handle(&gcs.url(), &[])
        .delete_many(doomed)
        .await
        .unwrap_or_else(storage_io::DeleteReport::from);
    assert_eq!(gcs.keys("b"), ["k"]);
    let [error] = &report.failed[..] else {
        panic!("{report:?}")
    };
    assert_eq!(error.kind(), ErrorKind::InvalidLocation);
    assert_eq!(error.location().unwrap().key(), "bad\nname");
}

#[tokio::test]
async fn one_handle_keeps_buckets_apart() {
    let gcs = server();
    gcs.insert("a", "k", "of a");
    gcs.insert("b", "k", "of b");
    let storage = handle(&gcs.url(), &[]);
    assert_eq!(storage.read("gs://a/k").await.unwrap(), "of a");
    storage.delete(AT).await.unwrap();
    assert_eq!((gcs.keys("a").len(), gcs.keys("b").len()), (1, 0));
    refused(
        storage.read("gs://missing/k").await,
        ErrorKind::BucketNotFound,
    );
    refused(
        storage.delete("gs://missing/k").await,
        ErrorKind::BucketNotFound,
    );
}

#[tokio::test]
async fn equal_bytes_get_a_new_version() {
    let gcs = server();
    let storage = handle(&gcs.url(), &[]);
    let first = storage.write(AT, "A").await.unwrap().version.unwrap();
    storage.write(AT, "B").await.unwrap();
    let last = storage.write(AT, "A").await.unwrap().version;
    refused(
        storage.write(AT, "C").if_version(first).await,
        ErrorKind::VersionMismatch,
    );
    let listed = storage.list("gs://b/").await.unwrap();
    assert_eq!(listed[0].metadata.as_ref().unwrap().version, last);
}

#[tokio::test]
async fn a_version_that_is_no_generation_matches_nothing() {
    let gcs = server();
    let storage = handle(&gcs.url(), &[]);
    let real = storage.write(AT, "old").await.unwrap().version.unwrap();
    for text in [
        "0",
        "",
        "-1",
        "\"etag\"",
        "1\r\nx: y",
        &format!("0{real}"),
        &format!("+{real}"),
    ] {
        let version = &Version::new(text);
        for at in [AT, "gs://b/absent"] {
            for body in [data(1), data(PART + 1)] {
                refused(
                    storage.write(at, body).if_version(version).await,
                    ErrorKind::VersionMismatch,
                );
            }
            refused(
                storage.delete(at).if_version(version).await,
                ErrorKind::VersionMismatch,
            );
        }
        refused(
            storage.read(AT).if_version(version).await,
            ErrorKind::VersionMismatch,
        );
    }
    assert_eq!(gcs.keys("b"), ["k"]);
    assert_eq!(gcs.object("b", "k").unwrap(), "old");
}

#[tokio::test]
async fn a_gzip_object_is_read_as_stored() {
    let gcs = server();
    let storage = handle(&gcs.url(), &[]);
    let stored = gzip(&data(10_000));
    storage
        .write(AT, stored.clone())
        .content_encoding("gzip")
        .await
        .unwrap();
    assert_eq!(storage.read(AT).await.unwrap(), stored);
    assert_eq!(storage.read(AT).range(4..9).await.unwrap(), stored[4..9]);
    let metadata = storage.stat(AT).await.unwrap();
    assert_eq!(metadata.size, stored.len() as u64);
    assert_eq!(
        metadata.attributes.content_encoding.as_deref(),
        Some("gzip")
    );
    assert_eq!(metadata.attributes.cache_control, None);
}

#[tokio::test]
async fn a_copy_stays_in_the_store() {
    let (gcs, proxy, storage) = proxied(&[]);
    storage
        .write(AT, "abc")
        .content_type("text/csv")
        .metadata("a", "1")
        .await
        .unwrap();
    proxy.take_requests();
    let copied = storage.copy(AT, "gs://b/copy").if_absent().await.unwrap();
    assert!(
        proxy
            .requests()
            .iter()
            .all(|r| r.path().starts_with("/storage/v1/") && r.query("alt").is_none())
    );
    let metadata = storage.stat("gs://b/copy").await.unwrap();
    assert_eq!(metadata.version, copied.version);
    assert_eq!(
        metadata.attributes,
        storage.stat(AT).await.unwrap().attributes
    );
    assert_eq!(gcs.object("b", "copy").unwrap(), "abc");
}

#[tokio::test]
async fn a_source_replaced_during_a_copy_is_no_conflict_at_the_destination() {
    let (gcs, proxy, storage) = proxied(&[]);
    storage
        .write(AT, "old")
        .metadata("of", "old")
        .await
        .unwrap();
    let rival = handle(&gcs.url(), &[]);
    let replace = async move { drop(rival.write(AT, "new").metadata("of", "new").await.unwrap()) };
    proxy.set_rule(Fault::After(Box::pin(replace)).once(|r| r.method == "POST"));
    match storage.copy(AT, "gs://b/copy").if_absent().await {
        Ok(_) => {
            let (bytes, metadata) = storage.read("gs://b/copy").with_metadata().await.unwrap();
            assert_eq!(bytes, metadata.attributes.user["of"]);
        }
        failure => drop(refused(failure, ErrorKind::NotFound)),
    }
    assert_eq!(proxy.faults(), 1);
}

#[tokio::test]
async fn a_copy_too_large_for_the_store_is_streamed() {
    let (gcs, proxy, storage) = proxied(&[]);
    gcs.insert("b", "k", "abc");
    let too_large = Fault::Answer(Reply::xml_error(413, "EntityTooLarge"));
    proxy.set_rule(too_large.once(|r| r.path().contains("/rewriteTo/")));
    storage.copy(AT, "gs://b/copy").await.unwrap();
    assert_eq!(
        (gcs.object("b", "copy").unwrap(), proxy.faults()),
        ("abc".into(), 1)
    );
}

#[tokio::test]
async fn a_damaged_download_is_corrupt() {
    let (_gcs, proxy, storage) = crate::support::proxied(&[]);
    for size in [5, 3 * crate::support::PART] {
        storage
            .write("gs://b/k", crate::support::data(size))
            .await
            .unwrap();
        proxy.set_rule(storage_test_servers::Fault::damage_reply().once(|_| true));
        refused(storage.read("gs://b/k").await, ErrorKind::Corrupt);
    }
}

#[tokio::test]
async fn a_key_that_no_url_can_name_is_deleted_in_a_batch() {
    let server = Scripted::always(batch(&[(204, "")]));
    handle(&server.url(), &[])
        .delete("gs://b/t/../y")
        .await
        .unwrap();
    let sent = server.requests()[0].text();
    assert!(
        sent.contains("DELETE /storage/v1/b/b/o/t%2F..%2Fy "),
        "{sent}"
    );
}
