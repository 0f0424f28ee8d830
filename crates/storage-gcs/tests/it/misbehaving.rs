//! Servers that answer wrongly give the right result or a typed error.

use storage_io::{Effect, ErrorKind};
use storage_test_servers::{Fault, Reply, Request, Scripted};

use crate::support::{AT, PART, data, gzip, handle, is_piece, proxied, publishes, refused};

fn page(rest: &str) -> Reply {
    Reply::ok(format!("<ListBucketResult>{rest}</ListBucketResult>"))
}

fn object(body: &'static str) -> Reply {
    Reply::ok(body).header("x-goog-generation", 7)
}

#[tokio::test]
async fn a_web_page_or_an_error_in_a_200_is_never_success() {
    let web_page = Reply::ok("<html>Sign in</html>").header("content-type", "text/html");
    let error = Reply::xml_error(200, "InternalError");
    for (reply, kind) in [
        (web_page.clone(), ErrorKind::Corrupt),
        (error, ErrorKind::Unavailable),
    ] {
        let server = Scripted::always(reply);
        let storage = handle(&server.url(), &[]);
        refused(storage.list("gs://b/").await, kind);
        refused(storage.write(AT, data(PART + 1)).await, kind);
        refused(storage.write(AT, data(PART + 1)).if_absent().await, kind);
        let mut errors = storage
            .delete_many([AT, "gs://b/other"])
            .await
            .unwrap_or_else(storage_io::DeleteReport::from)
            .failed;
        errors.push(storage.write(AT, "x").await.unwrap_err());
        errors.push(storage.delete(AT).await.unwrap_err());
        let found: Vec<_> = errors.iter().map(|e| (e.kind(), e.effect())).collect();
        assert_eq!(found, [(kind, Effect::Unknown); 4]);
    }
    let server = Scripted::always(web_page);
    refused(
        handle(&server.url(), &[]).read(AT).await,
        ErrorKind::Corrupt,
    );
    refused(
        handle(&server.url(), &[]).stat(AT).await,
        ErrorKind::Corrupt,
    );
}

#[tokio::test]
async fn an_error_in_the_200_of_a_completion_or_copy_is_retried() {
    let (gcs, proxy, storage) = proxied(&[]);
    let hidden = || Fault::Answer(Reply::xml_error(200, "InternalError")).once(publishes);
    proxy.set_rule(hidden());
    storage.write(AT, data(PART + 1)).await.unwrap();
    proxy.set_rule(hidden());
    storage.copy(AT, "gs://b/copy").await.unwrap();
    assert_eq!((gcs.keys("b").len(), proxy.faults()), (2, 2));
}

#[tokio::test]
async fn an_ignored_range_or_condition_is_caught() {
    let server = Scripted::always(object("0123456789"));
    let storage = handle(&server.url(), &[]);
    assert_eq!(storage.read(AT).range(2..5).await.unwrap(), "234");
    assert_eq!(storage.read(AT).last(2).await.unwrap(), "89");
    let version = storage_io::Version::new;
    refused(
        storage.read(AT).if_version(version("8")).await,
        ErrorKind::VersionMismatch,
    );
    refused(
        storage.read(AT).if_changed(version("7")).await,
        ErrorKind::NotModified,
    );
}

#[tokio::test]
async fn a_cut_read_resumes_pinned_to_its_generation() {
    let (_gcs, proxy, storage) = proxied(&[]);
    let version = storage
        .write(AT, "0123456789")
        .await
        .unwrap()
        .version
        .unwrap();
    proxy.set_rule(Fault::Cut(5).once(|_| true));
    assert_eq!(storage.read(AT).await.unwrap(), "0123456789");
    let resumed = proxy.requests().pop().unwrap();
    assert!(resumed.header("range").unwrap().starts_with("bytes=5-"));
    assert_eq!(
        resumed.header("x-goog-if-generation-match"),
        Some(version.as_str())
    );
}

#[tokio::test]
async fn a_body_in_another_encoding_than_the_stored_one_is_refused() {
    let decompressed = object("plain").header("x-goog-stored-content-encoding", "gzip");
    let compressed = (object("").body(gzip(b"plain")))
        .header("content-encoding", "gzip")
        .header("x-goog-stored-content-encoding", "identity");
    for (reply, encoding) in [(decompressed, Some("gzip")), (compressed, None)] {
        let server = Scripted::always(reply.header("x-goog-stored-content-length", 99).chunked());
        let storage = handle(&server.url(), &[]);
        refused(storage.read(AT).await, ErrorKind::Corrupt);
        let metadata = storage.stat(AT).await.unwrap();
        assert_eq!(
            (
                metadata.size,
                metadata.attributes.content_encoding.as_deref()
            ),
            (99, encoding)
        );
    }
}

#[tokio::test]
async fn optional_fields_may_be_missing_and_an_etag_is_no_version() {
    let server = Scripted::replies([
        Reply::new(200).header("etag", "\"7\""),
        Reply::ok("abc").header("etag", "\"7\""),
        Reply::ok("abc")
            .header("x-goog-stored-content-length", 3)
            .chunked(),
        page("<Contents><Key>k</Key><Size>3</Size><ETag>7</ETag></Contents>"),
    ]);
    let storage = handle(&server.url(), &[]);
    assert_eq!(storage.write(AT, "abc").await.unwrap().version, None);
    assert_eq!(storage.stat(AT).await.unwrap().version, None);
    assert_eq!(storage.read(AT).await.unwrap(), "abc");
    let listed = storage
        .list("gs://b/")
        .await
        .unwrap()
        .remove(0)
        .metadata
        .unwrap();
    assert_eq!((listed.size, listed.version), (3, None));
}

#[tokio::test]
async fn an_empty_page_with_a_token_goes_on() {
    let server = Scripted::replies([
        page("<IsTruncated>true</IsTruncated><NextContinuationToken>a+b=</NextContinuationToken>"),
        page("<Contents><Key>k</Key><Size>1</Size></Contents>"),
    ]);
    assert_eq!(
        handle(&server.url(), &[])
            .list("gs://b/")
            .await
            .unwrap()
            .len(),
        1
    );
    assert_eq!(
        server.requests()[1].query("continuation-token").unwrap(),
        "a+b="
    );
}

#[tokio::test]
async fn a_listing_that_never_ends_or_makes_no_sense_is_corrupt() {
    for reply in [
        page("<IsTruncated>true</IsTruncated><NextContinuationToken>same</NextContinuationToken>"),
        page("<IsTruncated>true</IsTruncated>"),
        page("<Contents><Key>k</Key><Size>-1</Size></Contents>"),
        Reply::ok("<ListBucketResult><Contents>"),
        Reply::ok("{\"items\": []}"),
        Reply::ok("<ListBucketResult>").endless(" ".repeat(1 << 20)),
    ] {
        let server = Scripted::always(reply);
        refused(
            handle(&server.url(), &[]).list("gs://b/").await,
            ErrorKind::Corrupt,
        );
    }
}

#[tokio::test]
async fn an_upload_with_no_id_sends_nothing() {
    for location in ["", "/b/k", "/b/k?upload_id=", "not a url"] {
        let started = "<InitiateMultipartUploadResult><UploadId/></InitiateMultipartUploadResult>";
        let server = Scripted::always(Reply::ok(started).header("location", location));
        let storage = handle(&server.url(), &[]);
        refused(storage.write(AT, data(PART + 1)).await, ErrorKind::Corrupt);
        refused(
            storage.write(AT, data(PART + 1)).if_absent().await,
            ErrorKind::Corrupt,
        );
        assert!(
            server
                .requests()
                .iter()
                .all(|request| request.method == "POST")
        );
    }
}

#[tokio::test]
async fn a_session_that_reports_nonsense_is_never_finalised() {
    let stored = |range: &str| Reply::new(308).header("range", range);
    for reply in [
        stored("bytes=0-99999999"),
        stored("bytes=0-18446744073709551615"),
        stored("bytes=5-9"),
        stored("all of it"),
        Reply::new(200).header("x-goog-generation", 7),
    ] {
        let (gcs, proxy, storage) = proxied(&[]);
        proxy.set_rule(move |r| {
            if is_piece(r) {
                Fault::Answer(reply.clone())
            } else {
                Fault::None
            }
        });
        let error = storage
            .write(AT, data(PART + 1))
            .if_absent()
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
        assert!(!proxy.requests().iter().any(publishes) && gcs.keys("b").is_empty());
    }
}

#[tokio::test]
async fn a_completion_answered_as_incomplete_is_sent_again() {
    for last_byte in [PART - 1, PART] {
        let (gcs, proxy, storage) = proxied(&[]);
        let incomplete = Reply::new(308).header("range", format!("bytes=0-{last_byte}"));
        proxy.set_rule(Fault::Answer(incomplete).once(publishes));
        storage.write(AT, data(PART + 1)).if_absent().await.unwrap();
        assert!(gcs.object("b", "k").unwrap() == data(PART + 1));
    }
}

#[tokio::test]
async fn a_redirect_takes_the_token_nowhere() {
    let elsewhere = Scripted::always(object("theirs"));
    let target = elsewhere.url();
    let server = Scripted::with(move |request: &Request| {
        Reply::xml_error(307, "TemporaryRedirect")
            .header("location", format!("{target}{}", request.uri))
    });
    let storage = handle(&server.url(), &[]);
    refused(storage.read(AT).await, ErrorKind::WrongRegion);
    refused(storage.write(AT, "x").await, ErrorKind::WrongRegion);
    assert_eq!(elsewhere.connections(), 0);
}

#[tokio::test]
async fn a_silent_server_times_out() {
    let server = Scripted::always(Reply::never());
    let storage = handle(&server.url(), &[("io.stall-timeout", "50ms")]);
    refused(storage.read(AT).await, ErrorKind::Timeout);
}

#[tokio::test]
async fn a_bare_200_acknowledges_no_change() {
    let server = Scripted::always(Reply::new(200));
    let storage = handle(&server.url(), &[]);
    let written = storage.write(AT, "x").await.map(drop);
    for error in [written, storage.delete(AT).await].map(Result::unwrap_err) {
        assert_eq!(
            (error.kind(), error.effect()),
            (ErrorKind::Corrupt, Effect::Unknown)
        );
    }
}
