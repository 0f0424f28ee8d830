//! Conditional requests, and what becomes of them when a reply is lost.

use storage_io::{Bytes, Condition, Effect, ErrorKind, Result, Version, Written};
use storage_test_servers::{Reply, Request, Scripted};

use crate::support::*;

fn swap() -> Condition {
    Condition::IfVersion(Version::new("v1"))
}

/// Each size of write, with the request that publishes it.
fn sizes() -> [(Bytes, Call); 2] {
    [("x".into(), Call::Put), (two_parts(), Call::Complete)]
}

async fn write(server: &Scripted, data: &Bytes, condition: &Condition) -> Result<Written> {
    let storage = handle(server, &[("s3.checksum", "crc32c")]);
    let write = storage.write("s3://b/k", data.clone());
    write.condition(condition.clone()).await
}

fn refused() -> Reply {
    Reply::xml_error(412, "PreconditionFailed")
}

#[tokio::test]
async fn a_refusal_means_what_was_asked() {
    let missing = Reply::xml_error(404, "NoSuchKey");
    let refused_late = Reply::xml_error(200, "PreconditionFailed");
    for (data, call) in sizes() {
        for (condition, reply, kind) in [
            (Condition::IfAbsent, refused(), ErrorKind::AlreadyExists),
            (
                Condition::IfAbsent,
                refused_late.clone(),
                ErrorKind::AlreadyExists,
            ),
            (swap(), refused(), ErrorKind::VersionMismatch),
            (swap(), missing.clone(), ErrorKind::VersionMismatch),
            (
                swap(),
                Reply::xml_error(404, "NoSuchBucket"),
                ErrorKind::BucketNotFound,
            ),
            (
                swap(),
                Reply::xml_error(501, "NotImplemented"),
                ErrorKind::Unsupported,
            ),
        ] {
            let server = Scripted::with(answering(call, reply));
            let error = write(&server, &data, &condition).await.unwrap_err();
            assert_eq!((error.kind(), error.effect()), (kind, Effect::NotApplied));
            let [request] = &sent(&server, call)[..] else {
                panic!("a refusal is final, but saw {:?}", calls(&server));
            };
            let headers = (request.header("if-none-match"), request.header("if-match"));
            match condition {
                Condition::IfAbsent => assert_eq!(headers, (Some("*"), None)),
                _ => assert_eq!(headers, (None, Some("\"v1\""))),
            }
            assert!(sent(&server, Call::Head).is_empty());
        }
    }
}

#[tokio::test]
async fn reads_say_whether_the_version_changed() {
    let newer = Reply::ok("x").header("etag", "\"v2\"");
    let server = Scripted::replies([refused(), newer, Reply::new(304)]);
    let (storage, seen) = (handle(&server, &[]), Version::new("v1"));
    let pinned = storage.read("s3://b/k").if_version(&seen).await;
    assert_eq!(pinned.unwrap_err().kind(), ErrorKind::VersionMismatch);
    let unchanged = storage.read("s3://b/k").if_changed(&seen).await;
    assert_eq!(unchanged.unwrap_err().kind(), ErrorKind::NotModified);
    let requests = server.requests();
    assert_eq!(requests[0].header("if-match"), Some("\"v1\""));
    assert_eq!(requests[2].header("if-none-match"), Some("\"v1\""));
}

#[tokio::test]
async fn a_contended_create_is_sent_again() {
    let server = Scripted::with(agreeable);
    server.push(Reply::xml_error(409, "ConditionalRequestConflict"));
    write(&server, &"x".into(), &Condition::IfAbsent)
        .await
        .unwrap();
    assert_eq!(calls(&server), [Call::Put, Call::Put]);
}

#[tokio::test]
async fn a_contended_completion_stays_contended_when_s3_drops_the_upload() {
    let mut replies = vec![Reply::xml_error(409, "ConditionalRequestConflict")];
    let server = Scripted::with(move |request| match Call::of(request) {
        Call::Complete => replies
            .pop()
            .unwrap_or(Reply::xml_error(404, "NoSuchUpload")),
        _ => agreeable(request),
    });
    let error = write(&server, &two_parts(), &swap()).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::Contended, Effect::NotApplied)
    );
}

#[tokio::test]
async fn a_property_takes_the_quotes_off_etags() {
    let server = Scripted::with(|request| match request.header("if-match") {
        Some("v1") => agreeable(request),
        _ => refused(),
    });
    write(&server, &"x".into(), &swap()).await.unwrap_err();
    let storage = handle(&server, &[("s3.unquoted-etags", "true")]);
    let seen = Version::new("v1");
    storage
        .write("s3://b/k", "x")
        .if_version(&seen)
        .await
        .unwrap();
    storage.read("s3://b/k").if_version(&seen).await.unwrap();
    storage.delete("s3://b/k").if_version(&seen).await.unwrap();
}

#[tokio::test]
async fn a_version_never_becomes_a_wildcard_or_a_list() {
    let server = Scripted::with(agreeable);
    for unquoted in ["true", "false"] {
        let storage = handle(&server, &[("s3.unquoted-etags", unquoted)]);
        for version in ["*", "", "a\", \"v1", "a,v1"] {
            let swap = storage
                .write("s3://b/k", "x")
                .if_version(Version::new(version));
            if swap.await.is_err() {
                continue;
            }
            let request = server.take_requests().pop().unwrap();
            let header = request.header("if-match").unwrap();
            let is_one_quoted_tag = header.starts_with('"') && header.matches('"').count() == 2;
            let is_one_bare_tag = !header.is_empty() && !header.contains(['*', ',', '"']);
            assert!(
                is_one_quoted_tag || is_one_bare_tag,
                "{version} went as {header}"
            );
        }
    }
}

/// A store whose first reply to `call` is `lost`, and whose later ones are `then`. The object's
/// mark is what `mark_now` makes of ours; with `None`, reading it fails.
fn losing(call: Call, lost: Reply, then: Reply, mark_now: fn(&str) -> Option<String>) -> Scripted {
    let (mut ours, mut lost) = (String::new(), Some(lost));
    Scripted::with(move |request: &Request| {
        if let Some(mark) = request.header(MARK) {
            assert!(ours.is_empty() || ours == mark, "a resend keeps its id");
            ours = mark.to_owned();
        }
        match (Call::of(request), mark_now(&ours)) {
            (this, _) if this == call => lost.take().unwrap_or(then.clone()),
            (Call::Head | Call::Get, Some(mark)) => agreeable(request).header(MARK, mark),
            (Call::Head | Call::Get, None) => Reply::xml_error(403, "AccessDenied"),
            _ => agreeable(request),
        }
    })
}

fn rivals(ours: &str) -> Option<String> {
    let condition = ours.rsplit('.').next().unwrap();
    Some(format!("1.{}.{condition}", "ab".repeat(16)))
}

#[tokio::test]
async fn a_write_that_landed_succeeds_however_its_reply_was_lost() {
    for (data, call) in sizes() {
        for lost in [
            Reply::close(),
            Reply::xml_error(500, "InternalError"),
            Reply::xml_error(200, "InternalError"),
            Reply::new(504),
            Reply::ok("<html><body>Gateway</body></html>"),
            Reply::ok("<CompleteMultipartUploadResult/>").cut_after(9),
        ] {
            for condition in [Condition::IfAbsent, swap()] {
                let server = losing(call, lost.clone(), refused(), |ours| Some(ours.into()));
                let outcome = write(&server, &data, &condition).await;
                assert!(outcome.is_ok(), "{call:?} after {lost:?}: {outcome:?}");
            }
        }
    }
}

#[tokio::test]
async fn an_upload_that_is_gone_may_be_our_own_completion() {
    let gone = Reply::xml_error(404, "NoSuchUpload");
    for condition in [Condition::None, Condition::IfAbsent, swap()] {
        let server = losing(Call::Complete, Reply::close(), gone.clone(), |m| {
            Some(m.into())
        });
        let written = write(&server, &two_parts(), &condition).await.unwrap();
        assert_eq!(written.version.unwrap().as_str(), "v1");
    }
}

#[tokio::test]
async fn after_a_lost_reply_only_a_rival_of_the_same_race_is_a_conflict() {
    // The rival has moved the object on, to `v1`.
    let stale = Condition::IfVersion(Version::new("v0"));
    for (data, call) in sizes() {
        for condition in [Condition::IfAbsent, stale.clone()] {
            let server = losing(call, Reply::close(), refused(), rivals);
            let error = write(&server, &data, &condition).await.unwrap_err();
            assert_eq!(Some(error.kind()), condition.refusal());
            assert_eq!(error.effect(), Effect::NotApplied);

            for mark_now in [
                |_: &str| None,
                |_: &str| rivals("n"),
                |_: &str| Some("?".into()),
            ] {
                let server = losing(call, Reply::close(), refused(), mark_now);
                let error = write(&server, &data, &condition).await.unwrap_err();
                assert_eq!(
                    (error.kind(), error.effect()),
                    (ErrorKind::Unsettled, Effect::Unknown)
                );
                assert_eq!(error.pending_write().unwrap().condition, condition);
            }
        }
    }
}
