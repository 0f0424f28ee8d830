//! Replies that Azure would never send give the right result or a typed error.

use storage_io::{Effect, ErrorKind};
use storage_test_servers::{Reply, Scripted};

use crate::support::{AT, batch, blob, handle, listing, row};

const TWO: [&str; 2] = ["az://c/a", "az://c/b"];

#[tokio::test]
async fn a_web_page_is_never_success() {
    let page = Reply::ok("<html><body>Sign in</body></html>").header("content-type", "text/html");
    let server = Scripted::always(page);
    let storage = handle(&server, &[]);
    let errors = [
        storage.read(AT).await.unwrap_err(),
        storage.stat(AT).await.unwrap_err(),
        storage.list("az://c/").await.unwrap_err(),
        storage.write(AT, "x").await.unwrap_err(),
        storage.delete(AT).await.unwrap_err(),
        storage.delete_many(TWO).await.unwrap_err(),
    ];
    for error in errors {
        assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
    }
}

#[tokio::test]
async fn a_bare_200_or_one_with_an_error_in_it_acknowledges_nothing() {
    for (reply, kind) in [
        (Reply::new(200), ErrorKind::Corrupt),
        (
            Reply::xml_error(200, "InternalError"),
            ErrorKind::Unavailable,
        ),
    ] {
        let server = Scripted::always(reply);
        let storage = handle(&server, &[]);
        let errors = [
            storage.write(AT, "x").await.unwrap_err(),
            storage.delete(AT).await.unwrap_err(),
            storage.delete_many(TWO).await.unwrap_err(),
        ];
        for error in errors {
            assert_eq!(
                (error.kind(), error.effect()),
                (kind, Effect::Unknown),
                "{error}"
            );
        }
    }
}

#[tokio::test]
async fn a_batch_reply_must_answer_each_key_once() {
    let done = |id| (Some(id), 202, "");
    let whole = batch(&[done(0), done(1)]);
    for reply in [
        batch(&[]),
        batch(&[done(0)]),
        batch(&[done(0), done(0)]),
        batch(&[done(0), done(1), done(2)]),
        batch(&[(None, 202, ""), (None, 202, "")]),
        whole.clone().body("--b_1\r\nnonsense\r\n--b_1--"),
        whole.clone().body(whole.body.slice(..150)),
        whole.clone().chunked().endless("--b_1\r\n".repeat(10_000)),
    ] {
        let server = Scripted::always(reply);
        let report = handle(&server, &[])
            .delete_many(TWO)
            .await
            .unwrap_or_else(storage_io::DeleteReport::from);
        let failed: Vec<_> = report
            .failed
            .iter()
            .map(|e| (e.kind(), e.effect()))
            .collect();
        assert_eq!(failed, [(ErrorKind::Corrupt, Effect::Unknown); 2]);
    }
}

#[tokio::test]
async fn a_damaged_listing_is_not_an_empty_one() {
    let one = row("d/k", 1);
    for reply in [
        Reply::ok(""),
        Reply::ok("<EnumerationResults />"),
        Reply::ok("<ListBucketResult />"),
        Reply::ok(format!("<EnumerationResults><Blobs>{one}")),
        listing("<Blob><Name>d/k</Name></Blob>", ""),
        listing(&one.replace("Content-Length", "Other"), ""),
        listing(&one.replace(">1<", ">-1<"), ""),
        listing(&one.replace("<Name>d/k</Name>", ""), ""),
        listing(&row("elsewhere", 1), ""),
        listing(&one, "the same marker for ever"),
    ] {
        let server = Scripted::always(reply.clone());
        let error = handle(&server, &[]).list("az://c/d").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt, "{:?}", reply.body);
    }
}

#[tokio::test]
async fn optional_fields_may_be_missing() {
    let least = "<EnumerationResults><Blobs><Blob><Name>k</Name><Properties>\
        <Content-Length>2</Content-Length></Properties></Blob></Blobs></EnumerationResults>";
    let server = Scripted::replies([Reply::ok(least), Reply::ok("hi"), Reply::new(201)]);
    let storage = handle(&server, &[]);
    let entries = storage.list("az://c/").await.unwrap();
    assert_eq!(entries[0].metadata.as_ref().unwrap().size, 2);
    assert_eq!(storage.read(AT).await.unwrap(), "hi");
    assert_eq!(storage.write(AT, "x").await.unwrap().version, None);
}

#[tokio::test]
async fn an_ignored_range_still_gives_the_right_bytes() {
    let server = Scripted::always(blob("0123456789"));
    let storage = handle(&server, &[]);
    assert_eq!(storage.read(AT).range(2..5).await.unwrap(), "234");
    assert_eq!(storage.read(AT).last(2).await.unwrap(), "89");
}

#[tokio::test]
async fn a_cut_read_resumes_on_the_same_version() {
    let rest = Reply::new(206).body("56789").header("etag", "\"0x1\"");
    let rest = rest.header("content-range", "bytes 5-9/10");
    let server = Scripted::replies([blob("0123456789").cut_after(5), rest]);
    let storage = handle(&server, &[("retry.max-attempts", "2")]);
    assert_eq!(storage.read(AT).await.unwrap(), "0123456789");
    assert_eq!(server.requests()[1].header("if-match"), Some("\"0x1\""));
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = Scripted::always(blob("theirs"));
    let server = Scripted::always(Reply::new(307).header("location", elsewhere.url()));
    let error = handle(&server, &[]).read(AT).await.unwrap_err();
    assert_eq!((error.status(), elsewhere.connections()), (Some(307), 0));
}
