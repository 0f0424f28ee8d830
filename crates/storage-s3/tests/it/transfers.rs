//! Reads, uploads and copies, as the store sees them.

use std::time::Duration;

use storage_io::{Effect, ErrorKind};
use storage_test_servers::{Reply, Scripted};

use crate::support::*;

#[tokio::test]
async fn ranges_are_trimmed_empty_or_refused() {
    let server = Scripted::with(|request| object(request, "abc"));
    let storage = handle(&server, &[]);
    assert_eq!(storage.read("s3://b/k").range(0..100).await.unwrap(), "abc");
    assert_eq!(storage.read("s3://b/k").range(0..0).await.unwrap(), "");
    let past = storage.read("s3://b/k").range(3..5).await.unwrap_err();
    assert_eq!(past.kind(), ErrorKind::RangeNotSatisfiable);
    server.set_handler(|request| object(request, ""));
    assert_eq!(storage.read("s3://b/k").await.unwrap(), "");
}

#[tokio::test]
async fn a_cut_read_resumes_pinned_to_its_version() {
    let mut cut = Some(5);
    let server = Scripted::with(move |request| match cut.take() {
        Some(bytes) => object(request, "0123456789").cut_after(bytes),
        None => object(request, "0123456789"),
    });
    assert_eq!(
        handle(&server, &[]).read("s3://b/k").await.unwrap(),
        "0123456789"
    );
    let resumed = &server.requests()[1];
    assert!(resumed.header("range").unwrap().starts_with("bytes=5-"));
    assert_eq!(resumed.header("if-match"), Some("\"v1\""));
}

#[tokio::test]
async fn a_slow_read_that_keeps_moving_completes() {
    const DATA: &str = "thirty bytes, one after another";
    let server = Scripted::with(|r| object(r, DATA).drip(1, Duration::from_millis(100)));
    let storage = handle(&server, &[("io.stall-timeout", "2s"), ONE_ATTEMPT]);
    assert_eq!(storage.read("s3://b/k").await.unwrap(), DATA);
    assert_eq!(calls(&server), [Call::Get]);
}

#[tokio::test]
async fn parts_are_equal_whatever_the_pieces() {
    for (pieces, expected) in [
        (
            &[6 * MIB, 7 * MIB, 6 * MIB][..],
            &[5 * MIB, 5 * MIB, 5 * MIB, 4 * MIB][..],
        ),
        (&[5_000_000, 5_000_000], &[5 * MIB, 10_000_000 - 5 * MIB]),
    ] {
        let server = Scripted::with(agreeable);
        let mut writer = handle(&server, &[]).writer("s3://b/k").await.unwrap();
        for &size in pieces {
            writer.put(vec![0; size]).await.unwrap();
        }
        assert_eq!(
            writer.close().await.unwrap().version.unwrap().as_str(),
            "v2"
        );
        let mut parts = sent(&server, Call::Part);
        parts.sort_by_key(|part| part.query("partNumber"));
        assert_eq!(
            parts.iter().map(|p| p.body.len()).collect::<Vec<_>>(),
            expected
        );
        assert_eq!(parts[0].query("partNumber").unwrap(), "1");
        assert!(
            parts
                .iter()
                .all(|part| part.query("uploadId").unwrap() == "u/1+")
        );
    }
}

#[tokio::test]
async fn a_refused_part_gives_its_own_error_and_one_abort() {
    let server = Scripted::with(|request| match Call::of(request) {
        Call::Part if request.query("partNumber").unwrap() == "2" => {
            Reply::xml_error(403, "AccessDenied")
        }
        Call::Abort => Reply::xml_error(404, "NoSuchUpload"),
        _ => agreeable(request),
    });
    let error = Call::Part.make(&handle(&server, &[])).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::PermissionDenied, Effect::NotApplied)
    );
    assert_eq!(sent(&server, Call::Abort).len(), 1);
    assert!(sent(&server, Call::Complete).is_empty());
}

#[tokio::test]
async fn a_writer_with_no_bytes_puts_an_empty_object() {
    let server = Scripted::with(agreeable);
    let writer = handle(&server, &[]).writer("s3://b/k").await;
    assert_eq!(writer.unwrap().close().await.unwrap().size, 0);
    assert_eq!(calls(&server), [Call::Put]);
    assert_eq!(server.requests()[0].header("content-length"), Some("0"));
}

#[tokio::test]
async fn a_copy_is_pinned_and_does_not_inherit_the_sources_mark() {
    let old_mark = format!("1.{}.a", "ab".repeat(16));
    let source = Reply::ok("hello")
        .header("etag", "\"v1\"")
        .header("x-amz-meta-owner", "me")
        .header(MARK, &old_mark);
    let server = Scripted::with(answering(Call::Head, source));
    let written = handle(&server, &[])
        .copy("s3://b/a b?", "s3://b/k")
        .await
        .unwrap();
    assert_eq!(written.version.unwrap().as_str(), "v2");
    assert_eq!(calls(&server), [Call::Head, Call::Copy]);
    let copy = &server.requests()[1];
    assert_eq!(copy.header("x-amz-copy-source"), Some("/b/a%20b%3F"));
    assert_eq!(copy.header("x-amz-copy-source-if-match"), Some("\"v1\""));
    assert_eq!(copy.header("x-amz-metadata-directive"), Some("REPLACE"));
    assert_eq!(copy.header("x-amz-meta-owner"), Some("me"));
    assert_ne!(copy.header(MARK), Some(&*old_mark));
}

#[tokio::test]
async fn a_copy_that_the_store_cannot_do_is_streamed() {
    let server = Scripted::with(answering(
        Call::Copy,
        Reply::xml_error(501, "NotImplemented"),
    ));
    let storage = handle(&server, &[]);
    storage.copy("s3://b/a", "s3://b/k").await.unwrap();
    assert_eq!(sent(&server, Call::Put)[0].body, "hello");

    server.take_requests();
    storage
        .copy("s3://b/a", "s3://b/k")
        .if_absent()
        .await
        .unwrap();
    assert!(sent(&server, Call::Copy).is_empty());
    assert_eq!(
        sent(&server, Call::Put)[0].header("if-none-match"),
        Some("*")
    );
}

#[tokio::test]
async fn only_up_to_five_gib_are_copied_in_the_store() {
    for (size, expected) in [(5_u64 << 30, Call::Copy), ((5 << 30) + 1, Call::Get)] {
        let server = Scripted::always(Reply::xml_error(403, "AccessDenied"));
        server.push(
            Reply::new(200)
                .header("content-length", size)
                .header("etag", "v1"),
        );
        Call::Copy.make(&handle(&server, &[])).await.unwrap_err();
        assert_eq!(calls(&server)[1], expected);
    }
}

#[tokio::test]
async fn a_source_that_changed_is_no_conflict_at_the_destination() {
    let changed = Reply::xml_error(412, "PreconditionFailed");
    let server = Scripted::with(answering(Call::Copy, changed));
    Call::Copy.make(&handle(&server, &[])).await.unwrap();
    assert_eq!(
        calls(&server),
        [Call::Head, Call::Copy, Call::Head, Call::Get, Call::Put]
    );
}
