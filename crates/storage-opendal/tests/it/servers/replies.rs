//! Kinds from statuses, and servers that misbehave.

use std::time::Duration;

use storage_io::{Effect, ErrorKind, Storage};
use storage_test_servers::{Reply, Request, Scripted};

use super::{as_webdav, once};

/// An empty WebDAV server, which answers a `PUT` with `put`.
fn answering_put(put: impl Fn() -> Reply + Send + 'static) -> Scripted {
    Scripted::with(move |request: &Request| match request.method.as_str() {
        "PUT" => put(),
        "GET" => Reply::ok("a page"),
        _ if request.path() == "/" => multistatus(&["/"]),
        _ => Reply::new(404),
    })
}

#[tokio::test]
async fn each_status_has_its_kind_and_effect() {
    use ErrorKind::*;
    let storage = once(&[]);
    for (status, kind, effect) in [
        (303, Unknown, Effect::Unknown),
        (400, Unknown, Effect::NotApplied),
        (401, CredentialsMissing, Effect::NotApplied),
        (403, PermissionDenied, Effect::NotApplied),
        (405, Unsupported, Effect::NotApplied),
        (408, Timeout, Effect::NotApplied),
        (412, Unknown, Effect::NotApplied),
        (413, TooLarge, Effect::NotApplied),
        (414, InvalidLocation, Effect::NotApplied),
        (423, Contended, Effect::NotApplied),
        (429, RateLimited, Effect::NotApplied),
        (500, Unavailable, Effect::Unknown),
        (503, Unavailable, Effect::Unknown),
        (504, Timeout, Effect::Unknown),
        (507, StorageFull, Effect::Unknown),
    ] {
        let server = answering_put(move || {
            let reply = Reply::new(status).header("retry-after", 7);
            reply.header("location", "/page").body("not found: canary")
        });
        let write = storage.write(as_webdav(&server.url()) + "/k", "x");
        let error = write.await.unwrap_err();
        assert_eq!((error.kind(), error.effect()), (kind, effect), "{status}");
        assert_eq!(error.status(), Some(status));
        assert_eq!(error.retry_after(), Some(Duration::from_secs(7)));
        assert!(!format!("{error:?}").contains("canary"));
    }
}

#[tokio::test]
async fn a_cut_write_may_have_landed_and_a_refused_connection_has_not() {
    let server = answering_put(Reply::close);
    let error = once(&[])
        .write(as_webdav(&server.url()) + "/k", "x")
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::Connection, Effect::Unknown)
    );

    // Bound, so that the port is ours, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let at = format!("webdav://{}/k", socket.local_addr().unwrap());
    let error = once(&[]).write(at, "x").await.unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::Connection, Effect::NotApplied)
    );
}

#[tokio::test]
async fn a_page_of_html_is_no_empty_listing() {
    let server = Scripted::always(Reply::ok("<html><body>Sign in</body></html>"));
    let error = once(&[])
        .list(as_webdav(&server.url()) + "/d")
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
}

#[tokio::test]
async fn an_endless_error_body_is_cut_off() {
    let server = Scripted::always(Reply::new(403).endless(vec![b'x'; 65_536]));
    let error = once(&[])
        .read(format!("{}/k", server.url()))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::PermissionDenied);
}

#[tokio::test]
async fn an_ignored_range_gives_the_right_bytes_in_one_request() {
    let server = Scripted::always(Reply::ok("0123456789"));
    let (storage, at) = (once(&[]), format!("{}/k", server.url()));
    assert_eq!(storage.read(&at).range(2..5).await.unwrap(), "234");
    assert_eq!(storage.read(&at).last(2).await.unwrap(), "89");
    assert_eq!(server.requests().len(), 2);
    // Ten bytes could be just this range of a longer object, so the whole is asked for.
    assert_eq!(storage.read(&at).range(8..100).await.unwrap(), "89");
    assert_eq!(server.requests()[3].header("range"), None);
}

#[tokio::test]
async fn a_wrong_or_unnamed_part_is_never_handed_over() {
    let wrong = Reply::new(206).header("content-range", "bytes 5-7/10");
    for reply in [wrong, Reply::new(206)] {
        let server = Scripted::always(reply.body("567"));
        let read = once(&[]).read(format!("{}/k", server.url())).range(2..5);
        assert_eq!(read.await.unwrap_err().kind(), ErrorKind::Corrupt);
    }
}

#[tokio::test]
async fn a_cut_download_never_mixes_two_versions() {
    let server = Scripted::with(|request: &Request| {
        let reply = match request.header("range") {
            Some(_) => Reply::new(206)
                .header("content-range", "bytes 5-9/10")
                .body("BBBBB"),
            None => Reply::ok("BBBBBBBBBB"),
        };
        reply.header("etag", "\"b\"")
    });
    server.push(Reply::ok("AAAAAAAAAA").header("etag", "\"a\"").cut_after(5));
    let read = Storage::new().read(format!("{}/k", server.url()));
    assert_eq!(read.await.unwrap(), "BBBBBBBBBB");
}

#[tokio::test]
async fn a_redirect_is_followed_unless_it_names_a_folder() {
    let server = Scripted::with(|request: &Request| match request.path() {
        "/moved" => Reply::new(302).header("location", "/k"),
        "/d" => Reply::new(301).header("location", "/d/"),
        _ => Reply::ok("found"),
    });
    let read = |key| once(&[]).read(format!("{}/{key}", server.url()));
    assert_eq!(read("moved").await.unwrap(), "found");
    assert_eq!(read("d").await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_key_is_escaped_once_and_a_token_goes_by_the_proxy() {
    let (proxy, origin) = (
        Scripted::always(Reply::ok("v")),
        Scripted::always(Reply::new(500)),
    );
    let storage = once(&[
        ("http.proxy-uri", &proxy.url()),
        ("scope.s.prefix", &origin.url()),
        ("scope.s.http.token", "t"),
    ]);
    storage
        .read(format!("{}/a%41?b#c d", origin.url()))
        .await
        .unwrap();
    let request = &proxy.requests()[0];
    assert_eq!(request.path(), "/a%2541%3Fb%23c%20d");
    assert_eq!(request.header("authorization"), Some("Bearer t"));
}

/// A listing of the members `hrefs`, of which those that end in `/` are folders.
fn multistatus(hrefs: &[&str]) -> Reply {
    let members = hrefs.iter().map(|href| {
        let sort = match href.ends_with('/') {
            true => "<D:resourcetype><D:collection/></D:resourcetype>",
            false => "<D:getcontentlength>1</D:getcontentlength>",
        };
        format!(
            "<D:response><D:href>{href}</D:href><D:propstat><D:prop>{sort}\
             <D:getlastmodified>Sun, 01 May 2022 06:39:47 GMT</D:getlastmodified></D:prop>\
             <D:status>HTTP/1.1 200 OK</D:status></D:propstat></D:response>"
        )
    });
    let members: String = members.collect();
    Reply::new(207).body(format!(
        "<D:multistatus xmlns:D=\"DAV:\">{members}</D:multistatus>"
    ))
}

#[tokio::test]
async fn members_named_by_whole_url_are_listed() {
    let hrefs = [
        "https://dav.test/d/",
        "https://dav.test/d/a%20b",
        "https://dav.test/d/e/",
    ];
    let server = Scripted::always(multistatus(&hrefs));
    let listed = once(&[]).list(as_webdav(&server.url()) + "/d").ordered();
    let listed = listed.await.unwrap();
    let keys: Vec<_> = listed.iter().map(|entry| entry.location.key()).collect();
    assert_eq!(keys, ["d/a b", "d/e/"]);
}

#[tokio::test]
async fn a_listing_of_other_paths_is_no_empty_listing() {
    let server = Scripted::always(multistatus(&["/inner/d/", "/inner/d/a"]));
    let listed = once(&[]).list(as_webdav(&server.url()) + "/d").await;
    assert_eq!(listed.unwrap_err().kind(), ErrorKind::Corrupt);
}

#[tokio::test]
async fn a_delete_that_is_answered_with_200_succeeds() {
    let server = Scripted::with(|request: &Request| match request.method.as_str() {
        "DELETE" => Reply::ok(""),
        _ => multistatus(&["/k"]),
    });
    let at = as_webdav(&server.url()) + "/k";
    once(&[]).delete(at).await.unwrap();
    assert_eq!(server.requests().last().unwrap().method.as_str(), "DELETE");
}

#[tokio::test]
async fn encoded_bytes_are_neither_asked_for_nor_decoded() {
    let server = Scripted::always(Reply::ok("as stored").header("content-encoding", "gzip"));
    let read = once(&[]).read(format!("{}/k", server.url()));
    assert_eq!(read.await.unwrap(), "as stored");
    assert_eq!(server.requests()[0].header("accept-encoding"), None);
}
