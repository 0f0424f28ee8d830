//! Servers that answer wrongly give the right result or a typed error.

use serde_json::json;
use storage_io::{Effect, ErrorKind};
use storage_test_servers::{Fault, Reply, Request, Scripted};

use crate::support::{
    AT, PART, batch, data, googles, gzip, handle, is_piece, json, json_error, proxied, publishes,
    refused,
};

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
    for reply in [decompressed, compressed] {
        let server = Scripted::always(reply.header("x-goog-stored-content-length", 99).chunked());
        refused(
            handle(&server.url(), &[]).read(AT).await,
            ErrorKind::Corrupt,
        );
    }
}

#[tokio::test]
async fn optional_fields_may_be_missing_and_an_etag_is_no_version() {
    let bare = json!({"name": "k", "size": 3, "etag": "7"});
    let unsized_body = Reply::ok("abc")
        .header("x-goog-stored-content-length", 3)
        .chunked();
    let server = Scripted::replies([
        json(bare.clone()),
        json(bare.clone()),
        // With no range, when the first reply may be one.
        unsized_body.clone(),
        unsized_body,
        json(json!({"items": [bare]})),
    ]);
    let storage = handle(&server.url(), &[]);
    assert_eq!(storage.write(AT, "abc").await.unwrap().version, None);
    assert_eq!(storage.stat(AT).await.unwrap().version, None);
    assert_eq!(storage.read(AT).await.unwrap(), "abc");
    let listed = storage.list("gs://b/").await.unwrap().remove(0);
    let listed = listed.metadata.unwrap();
    assert_eq!((listed.size, listed.version), (3, None));
}

#[tokio::test]
async fn an_empty_page_with_a_token_goes_on() {
    let server = Scripted::replies([
        json(json!({"kind": "storage#objects", "nextPageToken": "a+b="})),
        json(json!({"kind": "storage#objects", "prefixes": ["d/"]})),
    ]);
    let listed = handle(&server.url(), &[]).list("gs://b/").await;
    assert_eq!(listed.unwrap().len(), 1);
    assert_eq!(server.requests()[1].query("pageToken").unwrap(), "a+b=");
}

#[tokio::test]
async fn a_listing_that_never_ends_or_makes_no_sense_is_corrupt() {
    for reply in [
        json(json!({"items": [], "nextPageToken": "same"})),
        json(json!({"items": [], "nextPageToken": 7})),
        json(json!({"items": [{"name": "k", "size": "-1"}]})),
        json(json!({"items": [{"size": "1"}]})),
        json(json!({"kind": "storage#objects", "items": {}})),
        json(json!({"status": "ok"})),
        Reply::ok("{\"items\": ["),
        Reply::ok("<ListBucketResult/>"),
        Reply::ok("{").endless(" ".repeat(1 << 20)),
    ] {
        let server = Scripted::always(reply);
        refused(
            handle(&server.url(), &[]).list("gs://b/").await,
            ErrorKind::Corrupt,
        );
    }
}

#[tokio::test]
async fn a_write_that_is_reported_with_other_bytes_is_taken_back() {
    for stored in [
        json!({"generation": "7", "size": "2"}),
        json!({"generation": "7", "size": "3", "crc32c": "AAAAAA=="}),
    ] {
        let server = Scripted::replies([googles(json(stored)), Reply::new(204)]);
        let storage = handle(&server.url(), &[("retry.max-attempts", "1")]);
        let error = storage.write(AT, "abc").await.unwrap_err();
        assert_eq!(
            (error.kind(), error.effect()),
            (ErrorKind::Corrupt, Effect::Unknown)
        );
        let undo = &server.requests()[1];
        assert_eq!(undo.method, "DELETE");
        assert_eq!(undo.query("ifGenerationMatch").unwrap(), "7");
    }
}

#[tokio::test]
async fn a_delete_that_leaves_the_object_is_no_success() {
    let (gcs, proxy, storage) = proxied(&[]);
    gcs.insert("b", "k", "abc");
    gcs.insert("b", "other", "abc");
    proxy.set_rule(|request| match request.method.as_str() {
        "DELETE" => Fault::Answer(Reply::new(200)),
        // It says nothing of the second key.
        "POST" => Fault::Answer(batch(&[(204, "")])),
        _ => Fault::None,
    });
    assert_eq!(
        storage.delete(AT).await.unwrap_err().kind(),
        ErrorKind::Corrupt
    );
    assert!(storage.delete_many([AT, "gs://b/other"]).await.is_err());
}

#[tokio::test]
async fn a_plain_404_says_nothing_of_the_object() {
    let server = Scripted::always(Reply::new(404).body("404 page not found"));
    let storage = handle(&server.url(), &[]);
    refused(storage.read(AT).await, ErrorKind::Unknown);
    refused(storage.stat(AT).await, ErrorKind::Unknown);
    refused(storage.list("gs://b/").await, ErrorKind::Unknown);
    refused(storage.delete(AT).await, ErrorKind::Unknown);
    assert!(storage.delete_many([AT, "gs://b/other"]).await.is_err());
}

#[tokio::test]
async fn a_rewrite_goes_on_for_as_long_as_it_gains() {
    for (gain, kind) in [(1, None), (0, Some(ErrorKind::Corrupt))] {
        let server = Scripted::with(move |request: &Request| {
            let step: u64 = request
                .query("rewriteToken")
                .map_or(0, |n| n.parse().unwrap());
            let object = json!({"size": "50", "generation": "7"});
            json(match (request.method.as_str(), step * gain) {
                ("GET", _) => object,
                (_, 50) => json!({"done": true, "resource": object}),
                (_, copied) => json!({
                    "done": false, "totalBytesRewritten": copied.to_string(),
                    "rewriteToken": (step + 1).to_string(),
                }),
            })
        });
        let copied = handle(&server.url(), &[]).copy(AT, "gs://b/copy").await;
        assert_eq!(copied.err().map(|error| error.kind()), kind);
    }
}

#[tokio::test]
async fn an_upload_with_no_id_sends_nothing() {
    for location in ["", "/b/k", "/b/k?upload_id=", "not a url"] {
        let started = "<InitiateMultipartUploadResult><UploadId/></InitiateMultipartUploadResult>";
        let server = Scripted::always(googles(Reply::ok(started)).header("location", location));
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

#[tokio::test]
async fn only_an_object_with_a_generation_may_leave_out_a_size_of_zero() {
    let replies = [
        json!({"name": "k", "generation": "7"}),
        json!({"name": "k"}),
    ];
    let server = Scripted::replies(replies.map(json));
    let storage = handle(&server.url(), &[("retry.max-attempts", "1")]);
    assert_eq!(storage.stat(AT).await.unwrap().size, 0);
    refused(storage.stat(AT).await, ErrorKind::Corrupt);
}

#[tokio::test]
async fn the_services_defaults_are_not_taken_for_attributes() {
    let server = Scripted::with(|request| match request.path() {
        "/b/k" => googles(Reply::ok("abc"))
            .header("x-goog-generation", "7")
            .header("cache-control", "private, max-age=0")
            .header("x-goog-stored-content-encoding", "identity"),
        _ => json(
            json!({"name": "k", "size": "3", "generation": "7", "contentEncoding": "identity"}),
        ),
    });
    let storage = handle(&server.url(), &[]);
    let found = storage.stat("gs://b/k").await.unwrap();
    assert_eq!(found.attributes, Default::default());
    let (_, read) = storage.read("gs://b/k").with_metadata().await.unwrap();
    assert_eq!(read.attributes, Default::default());
}

#[tokio::test]
async fn an_uploads_error_is_read_though_it_is_labelled_as_a_web_page() {
    let mut refusal = googles(json_error(400, "required"));
    let html = "text/html; charset=UTF-8".parse().unwrap();
    refusal.headers.insert("content-type", html);
    let server = Scripted::always(refusal);
    let written = handle(&server.url(), &[]).write("gs://b/k", "x").await;
    assert_eq!(written.unwrap_err().code(), Some("required"));
}
