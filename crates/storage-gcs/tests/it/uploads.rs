//! Multipart and resumable uploads.

use std::time::Duration;

use storage_io::ErrorKind;
use storage_test_servers::{Fault, FaultProxy, GcsServer, Reply, Request, Scripted};

use crate::support::{
    AT, MIB, PART, data, handle, is_piece, proxied, publishes, refused, server, shown,
};

const QUANTUM: usize = 256 << 10;

/// A dropped writer aborts in the background.
async fn until_no_upload_is_open(gcs: &GcsServer) {
    let aborted = async {
        while gcs.open_uploads() > 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), aborted)
        .await
        .unwrap();
}

fn count(proxy: &FaultProxy, matches: impl Fn(&Request) -> bool) -> usize {
    proxy
        .requests()
        .iter()
        .filter(|request| matches(request))
        .count()
}

#[tokio::test]
async fn a_plain_stream_goes_in_equal_parts() {
    let (gcs, proxy, storage) = proxied(&[]);
    let all = data(19 * MIB);
    let mut writer = storage.writer(AT).await.unwrap();
    for span in [0..6 * MIB, 6 * MIB..13 * MIB, 13 * MIB..19 * MIB] {
        writer.put(all.slice(span)).await.unwrap();
    }
    let written = writer.close().await.unwrap();
    let mut parts: Vec<_> = (proxy.requests().iter())
        .filter_map(|r| Some((r.query("partNumber")?, r.body.len())))
        .collect();
    parts.sort();
    assert_eq!(
        Vec::from_iter(parts.into_iter().map(|p| p.1)),
        [PART, PART, PART, 4 * MIB]
    );
    assert!(gcs.object("b", "k").unwrap() == all);
    assert_eq!(written.version, storage.stat(AT).await.unwrap().version);
}

#[tokio::test]
async fn a_conditional_stream_is_whole_at_every_boundary() {
    let gcs = server();
    let storage = handle(&gcs.url(), &[]);
    let mut version = storage.write(AT, "").await.unwrap().version;
    for extra in [
        1,
        QUANTUM - 1,
        QUANTUM,
        QUANTUM + 1,
        3 * QUANTUM,
        PART,
        PART + 1,
    ] {
        let all = data(PART + extra);
        let mut writer = storage
            .writer(AT)
            .if_version(version.unwrap())
            .await
            .unwrap();
        for piece in all.chunks(100_003) {
            writer.put(all.slice_ref(piece)).await.unwrap();
        }
        version = writer.close().await.unwrap().version;
        assert!(gcs.object("b", "k").unwrap() == all, "{extra} past a part");
        assert_eq!(version, storage.stat(AT).await.unwrap().version);
    }
}

#[tokio::test]
async fn what_the_store_did_not_keep_is_sent_again() {
    for limit in [2 * MIB, MIB + 1000] {
        let gcs = server();
        gcs.set_persist_limit(limit);
        let all = data(PART + 3 * MIB + 5);
        let storage = handle(&gcs.url(), &[("retry.max-attempts", "1")]);
        storage.write(AT, all.clone()).if_absent().await.unwrap();
        assert!(gcs.object("b", "k").unwrap() == all);
    }
}

#[tokio::test]
async fn a_store_that_keeps_nothing_ends_the_upload() {
    let gcs = server();
    gcs.set_persist_limit(0);
    let write = handle(&gcs.url(), &[])
        .write(AT, data(PART + 1))
        .if_absent();
    refused(write.await, ErrorKind::Unavailable);
    until_no_upload_is_open(&gcs).await;
}

#[tokio::test]
async fn the_condition_is_checked_when_the_upload_ends() {
    let (gcs, proxy, storage) = proxied(&[]);
    let rival = handle(&gcs.url(), &[]);
    let create = async move { drop(rival.write(AT, "rival").await.unwrap()) };
    proxy.set_rule(Fault::After(Box::pin(create)).once(publishes));
    refused(
        storage.write(AT, data(PART + MIB)).if_absent().await,
        ErrorKind::AlreadyExists,
    );
    assert_eq!(gcs.object("b", "k").unwrap(), "rival");
}

#[tokio::test]
async fn a_refused_piece_gives_its_error_one_abort_and_no_object() {
    for is_conditional in [false, true] {
        let (gcs, proxy, storage) = proxied(&[]);
        let mut pieces = 0;
        proxy.set_rule(move |request| {
            pieces += usize::from(is_piece(request));
            match is_piece(request) && pieces == 2 {
                true => Fault::Answer(Reply::xml_error(403, "AccessDenied")),
                false => Fault::None,
            }
        });
        let write = storage.write(AT, data(2 * PART + 1));
        let write = if is_conditional {
            write.if_absent()
        } else {
            write
        };
        refused(write.await, ErrorKind::PermissionDenied);
        until_no_upload_is_open(&gcs).await;
        assert_eq!(
            (count(&proxy, |r| r.method == "DELETE"), gcs.keys("b").len()),
            (1, 0)
        );
    }
}

#[tokio::test]
async fn an_abort_leaves_the_published_object() {
    let gcs = server();
    let storage = handle(&gcs.url(), &[]);
    let version = storage.write(AT, "old").await.unwrap().version.unwrap();
    for writer in [storage.writer(AT), storage.writer(AT).if_version(version)] {
        let mut writer = writer.await.unwrap();
        writer.put(data(2 * PART + 1)).await.unwrap();
        let started = async {
            while gcs.open_uploads() == 0 {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), started)
            .await
            .unwrap();
        writer.abort().await.unwrap();
        until_no_upload_is_open(&gcs).await;
        assert_eq!(gcs.object("b", "k").unwrap(), "old");
    }
}

#[tokio::test]
async fn bytes_damaged_on_the_way_are_never_published() {
    let (gcs, proxy, storage) = proxied(&[]);
    proxy.set_rule(|r| match r.method == "PUT" {
        true => Fault::Damage,
        false => Fault::None,
    });
    refused(storage.write(AT, data(PART + 1)).await, ErrorKind::Corrupt);
    // The JSON API has no reason of its own for a wrong checksum.
    let resumable = storage.write(AT, data(PART + 1)).if_absent().await;
    let error = refused(resumable, ErrorKind::Unknown);
    assert!(error.to_string().contains("CRC32C"), "{error}");
    assert_eq!(gcs.keys("b"), [""; 0]);
    storage.write(AT, "abc").await.unwrap();
    let insert = proxy.requests().pop().unwrap().text();
    assert!(insert.contains(r#""crc32c":"Nks/tw==""#), "{insert}");
}

#[tokio::test]
async fn a_session_is_only_followed_on_the_configured_host() {
    let (gcs, proxy, storage) = proxied(&[]);
    let elsewhere = Scripted::always(Reply::new(200));
    let other_host = elsewhere.url();
    let redirect = move |reply: Reply| {
        let given = reply.headers["location"].to_str().unwrap().to_owned();
        reply.header(
            "location",
            format!("{other_host}/b/k?{}", given.split_once('?').unwrap().1),
        )
    };
    proxy.set_rule(Fault::Rewrite(Box::new(redirect)).once(|r| r.method == "POST"));
    storage.write(AT, data(PART + 1)).if_absent().await.unwrap();
    assert_eq!((elsewhere.connections(), gcs.keys("b").len()), (0, 1));
    assert_eq!(
        count(&proxy, |r| r.method == "PUT"
            && r.header("authorization").is_some()),
        0
    );
}

#[tokio::test]
async fn the_session_shows_in_no_error() {
    let quoting = |request: &Request| {
        let body = format!(
            "<Error><Code>Odd</Code><Message>at {}</Message></Error>",
            request.uri
        );
        Fault::Answer(Reply::new(400).body(body))
    };
    let faults: [fn(&Request) -> Fault; 4] = [
        quoting,
        |_| Fault::Refuse,
        |_| Fault::Answer(Reply::ok("<html>Sign in</html>")),
        // The server's own refusal, whose request id is the session's.
        |_| Fault::None,
    ];
    for fault in faults {
        let (gcs, proxy, storage) = proxied(&[]);
        gcs.insert("b", "k", "taken");
        proxy.set_rule(move |r| {
            if r.method == "PUT" {
                fault(r)
            } else {
                Fault::None
            }
        });
        let error = storage
            .write(AT, data(PART + 1))
            .if_absent()
            .await
            .unwrap_err();
        let id = proxy
            .requests()
            .iter()
            .find_map(|r| r.query("upload_id"))
            .unwrap();
        assert!(!shown(&error).contains(&id[..20]), "{}", shown(&error));
    }
}

#[tokio::test]
async fn a_completion_that_names_no_generation_still_gives_the_version() {
    let (_gcs, proxy, storage) = proxied(&[]);
    let strip = |mut reply: Reply| {
        reply.headers.remove("x-goog-generation").unwrap();
        reply
    };
    proxy.set_rule(Fault::Rewrite(Box::new(strip)).once(publishes));
    let written = storage.write(AT, data(PART + 1)).await.unwrap();
    assert_eq!(
        written.version.unwrap(),
        storage.stat(AT).await.unwrap().version.unwrap()
    );
}
