//! Replies that no good store sends give the right result or a typed error.

use storage_io::{Effect, ErrorKind};
use storage_test_servers::{Reply, Request, Scripted};

use crate::support::Call::{Complete, Copy, Delete, Get, Head, List, Part, Put, Start};
use crate::support::*;

/// The calls whose success is a document. A batch delete can do without one.
const DOCUMENTS: [Call; 4] = [List, Copy, Start, Complete];

async fn assert_fails(call: Call, reply: &Reply, kinds: &[ErrorKind], settings: &[(&str, &str)]) {
    let server = Scripted::with(answering(call, reply.clone()));
    let outcome = call.make(&handle(&server, settings)).await;
    let Err(error) = outcome else {
        panic!("{call:?} took this for success: {reply:?}");
    };
    assert!(
        kinds.contains(&error.kind()),
        "{call:?} on {reply:?}: {error}"
    );
    assert_eq!(
        error.effect() == Effect::Unknown,
        call.publishes(),
        "{call:?}: {error}"
    );
}

#[tokio::test]
async fn a_web_page_is_no_success() {
    let page = Reply::ok("<!DOCTYPE html><html><body>Please log in</body></html>");
    let page = page.header("content-type", "text/html");
    for call in DOCUMENTS.into_iter().chain([Put, Part, Delete]) {
        assert_fails(call, &page, &[ErrorKind::Corrupt], &[]).await;
    }
}

#[tokio::test]
async fn a_damaged_document_is_no_success() {
    let entities = "<!DOCTYPE r [<!ENTITY a \"aaaa\"><!ENTITY b \"&a;&a;\">]><r>&b;</r>";
    for call in DOCUMENTS {
        let root = match call {
            List => "ListBucketResult",
            Copy => "CopyObjectResult",
            Start => "InitiateMultipartUploadResult",
            _ => "CompleteMultipartUploadResult",
        };
        for reply in [
            Reply::ok(""),
            Reply::ok("   \n  "),
            Reply::ok("{\"ok\": true}"),
            Reply::ok(vec![0xff, 0xfe, 0, 1]),
            Reply::ok(entities),
            Reply::ok(format!("<{root}><ETag>v</ETag><UploadId>u</UploadId>")),
            Reply::ok(format!("<{root}><a></b></{root}>")),
            Reply::ok(format!("<{root}>")).then_repeat("<a>".repeat(1000), 100),
        ] {
            assert_fails(call, &reply, &[ErrorKind::Corrupt], &[ONE_ATTEMPT]).await;
        }
    }
}

#[tokio::test]
async fn a_broken_connection_is_no_success() {
    let kinds = [ErrorKind::Connection, ErrorKind::Corrupt];
    for call in Call::ALL {
        for reply in [
            Reply::close(),
            Reply::raw("HTTP/1.1 200 OK\r\nContent-Le"),
            Reply::raw("SSH-2.0-OpenSSH\r\n"),
            Reply::raw("HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n"),
        ] {
            assert_fails(call, &reply, &kinds, &[ONE_ATTEMPT]).await;
        }
    }
}

#[tokio::test]
async fn silence_is_a_timeout() {
    let settings = [ONE_ATTEMPT, ("io.stall-timeout", "2s")];
    let (never, stalled) = (
        Reply::never(),
        Reply::ok("<ListBucketResult/>").stall_after(1),
    );
    let cases = Call::ALL.map(|call| (call, &never));
    let cases = cases
        .into_iter()
        .chain([(Get, &stalled), (List, &stalled), (Copy, &stalled)]);
    let checks = cases.map(|(call, r)| assert_fails(call, r, &[ErrorKind::Timeout], &settings));
    futures::future::join_all(checks).await;
}

#[tokio::test]
async fn a_reply_without_end_is_given_up_on() {
    let filler = " ".repeat(MIB);
    for call in [List, Put, Complete] {
        let endless = Reply::ok("<ListBucketResult>").endless(filler.clone());
        assert_fails(call, &endless, &[ErrorKind::Corrupt], &[ONE_ATTEMPT]).await;
    }
    let server = Scripted::always(Reply::new(403).endless(filler));
    let error = Get.make(&handle(&server, &[])).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::PermissionDenied);
}

#[tokio::test]
async fn an_upload_needs_its_id_and_each_part_its_etag() {
    for inner in ["", "<UploadId></UploadId>"] {
        let reply = xml("InitiateMultipartUploadResult", inner);
        assert_fails(Start, &reply, &[ErrorKind::Corrupt], &[]).await;
    }
    assert_fails(Part, &Reply::new(200), &[ErrorKind::Corrupt], &[]).await;
}

#[tokio::test]
async fn a_bare_200_does_not_acknowledge_a_write() {
    assert_fails(Put, &Reply::new(200), &[ErrorKind::Corrupt], &[]).await;

    let server = Scripted::with(agreeable);
    server.push(Reply::new(200));
    let written = handle(&server, &[]).write("s3://b/k", "x").await.unwrap();
    assert!(written.version.is_some());
    assert_eq!(sent(&server, Put).len(), 2);
}

#[tokio::test]
async fn a_bare_200_does_not_acknowledge_a_delete() {
    let portal = Reply::new(200).header("etag", "\"portal\"");
    for reply in [Reply::new(200), portal, Reply::ok("<blocked/>")] {
        assert_fails(Delete, &reply, &[ErrorKind::Corrupt], &[]).await;
    }
    let server = Scripted::always(Reply::new(200).header("x-amz-request-id", "r1"));
    Delete.make(&handle(&server, &[])).await.unwrap();
}

#[tokio::test]
async fn optional_fields_may_be_missing_or_garbled() {
    let server = Scripted::with(|request| match Call::of(request) {
        Get | Head => Reply::ok("hello").header("last-modified", "yesterday"),
        Put => Reply::new(200).header("x-amz-request-id", "r1"),
        Complete => xml("CompleteMultipartUploadResult", ""),
        _ => agreeable(request),
    });
    let storage = handle(&server, &[]);
    let metadata = storage.stat("s3://b/k").await.unwrap();
    assert_eq!(
        (metadata.size, metadata.version, metadata.modified),
        (5, None, None)
    );
    assert_eq!(storage.read("s3://b/k").await.unwrap(), "hello");
    for data in ["x".into(), two_parts()] {
        assert_eq!(storage.write("s3://b/k", data).await.unwrap().version, None);
    }
}

#[tokio::test]
async fn an_ignored_range_still_gives_the_right_bytes() {
    let server = Scripted::always(Reply::ok("0123456789").header("etag", "\"v1\""));
    let storage = handle(&server, &[]);
    assert_eq!(storage.read("s3://b/k").range(2..5).await.unwrap(), "234");
    assert_eq!(storage.read("s3://b/k").last(2).await.unwrap(), "89");
    let past = storage.read("s3://b/k").range(10..12).await.unwrap_err();
    assert_eq!(past.kind(), ErrorKind::RangeNotSatisfiable);
}

#[tokio::test]
async fn a_wrong_range_never_gives_wrong_bytes() {
    let partial = |range: &str, body: &'static str| {
        let reply = Reply::new(206).header("etag", "\"v1\"").body(body);
        reply.header("content-range", range)
    };
    let kinds = [ErrorKind::Corrupt, ErrorKind::Connection];
    // The request is for bytes 1-2.
    for reply in [
        partial("bytes 5-6/10", "56"),
        partial("bytes 2-1/10", "12"),
        partial("bytes 1-2/2", "12"),
        partial("bytes 1-2/10", "1"),
        partial("bytes 1-2/10", "").chunked(),
        partial("bytes 1-18446744073709551615/18446744073709551615", "12"),
        partial("lines 1-2/10", "12"),
        Reply::new(206).body("12"),
    ] {
        assert_fails(Get, &reply, &kinds, &[]).await;
    }
}

#[tokio::test]
async fn a_store_that_ignores_the_pin_never_gives_halves_of_two_versions() {
    let mut is_first = true;
    let server = Scripted::with(
        move |request: &Request| match std::mem::take(&mut is_first) {
            true => object(request, "aaaaaaaaaa").cut_after(5),
            false => object(request, "bbbbbbbbbb").header("etag", "\"v2\""),
        },
    );
    assert_eq!(
        handle(&server, &[]).read("s3://b/k").await.unwrap(),
        "bbbbbbbbbb"
    );
}

#[tokio::test]
async fn a_size_that_is_only_claimed_is_not_allocated() {
    let claim = Reply::ok("tiny").header("content-length", 1_u64 << 60);
    let server = Scripted::always(claim.cut_after(4));
    let error = handle(&server, &[]).read("s3://b/k").await.unwrap_err();
    let kinds = [
        ErrorKind::TooLarge,
        ErrorKind::Connection,
        ErrorKind::Corrupt,
    ];
    assert!(kinds.contains(&error.kind()), "{error}");
}
