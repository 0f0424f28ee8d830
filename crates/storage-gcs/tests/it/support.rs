//! What the tests share.

use std::error::Error as StdError;
use std::sync::LazyLock;

use storage_io::{Bytes, Effect, Error, ErrorKind, Result, Storage};
use storage_test_servers::{FaultProxy, GcsServer, Reply, Request};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub(crate) const MIB: usize = 1 << 20;
pub(crate) const PART: usize = 5 * MIB;
pub(crate) const AT: &str = "gs://b/k";

/// 32 bytes in base64.
pub(crate) const KEY: &str = "Y2FuYXJ5LWN1c3RvbWVyLWtleS1vZi0zMi1ieXRlcyE=";

pub(crate) type Pairs<'a> = &'a [(&'a str, &'a str)];

/// A server with the empty bucket `b`.
pub(crate) fn server() -> GcsServer {
    let gcs = GcsServer::start();
    gcs.bucket("b");
    gcs
}

/// A server behind a proxy, and a handle that goes through it.
pub(crate) fn proxied(more: Pairs) -> (GcsServer, FaultProxy, Storage) {
    let gcs = server();
    let proxy = FaultProxy::start(&gcs.url());
    let storage = handle(&proxy.url(), more);
    (gcs, proxy, storage)
}

/// Settings with no credential, which never look for one outside the properties.
pub(crate) fn settings<'a>(url: &'a str, more: Pairs<'a>) -> Vec<(&'a str, &'a str)> {
    let usual = [
        ("gcs.service.host", url),
        ("gcs.disable-vm-metadata", "true"),
        ("gcs.disable-config-load", "true"),
        ("io.part-size", "5MiB"),
        ("io.hedge-reads", "false"),
        ("retry.max-attempts", "4"),
        ("retry.min-wait", "1ms"),
        ("retry.max-wait", "5ms"),
    ];
    [&usual, more].concat()
}

pub(crate) fn without_token(url: &str, more: Pairs) -> Storage {
    Storage::from_properties(settings(url, more)).unwrap()
}

pub(crate) fn handle(url: &str, more: Pairs) -> Storage {
    without_token(
        url,
        &[&[("gcs.oauth2.token", GcsServer::TOKEN)], more].concat(),
    )
}

/// Bytes with a prime period, so that a misplaced chunk shows.
pub(crate) fn data(length: usize) -> Bytes {
    static ALL: LazyLock<Bytes> =
        LazyLock::new(|| Vec::from_iter(0..251u8).repeat(24 * MIB / 251).into());
    ALL.slice(..length)
}

#[track_caller]
pub(crate) fn refused<T>(result: Result<T>, kind: ErrorKind) -> Error {
    let Err(error) = result else {
        panic!("expected {kind}, but the call succeeded");
    };
    assert_eq!(
        (error.kind(), error.effect()),
        (kind, Effect::NotApplied),
        "{error}"
    );
    error
}

/// All that an error and its sources can show.
pub(crate) fn shown(error: &(dyn StdError + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source())
        .map(|error| format!("{error} {error:?} {error:#?}\n"))
        .collect()
}

/// Whether this is the request that publishes an object, by any route.
pub(crate) fn publishes(request: &Request) -> bool {
    match (request.method.as_str(), request.header("content-range")) {
        ("PUT", Some(span)) => !span.ends_with('*'),
        ("PUT", None) => request.query("uploadId").is_none(),
        ("POST", _) => {
            let last_step = request.query("uploadId").or(request.query("rewriteToken"));
            last_step.is_some() || request.query("uploadType").as_deref() == Some("multipart")
        }
        _ => false,
    }
}

/// Whether this carries a piece of an upload, and publishes nothing.
pub(crate) fn is_piece(request: &Request) -> bool {
    request.method == "PUT" && !publishes(request)
}

pub(crate) fn json(value: serde_json::Value) -> Reply {
    Reply::ok(value.to_string()).header("content-type", "application/json")
}

/// Marks a reply as Google's own, which no emulator does.
pub(crate) fn googles(reply: Reply) -> Reply {
    reply.header("x-guploader-uploadid", "request-7")
}

pub(crate) fn json_error(status: u16, reason: &str) -> Reply {
    let error = serde_json::json!({"code": status, "errors": [{"reason": reason}]});
    Reply::new(status).body(serde_json::json!({"error": error}).to_string())
}

/// The reply to a batch, from the status and body of each of its parts.
pub(crate) fn batch(parts: &[(u16, &str)]) -> Reply {
    let parts = parts.iter().enumerate().map(|(id, (status, body))| {
        format!("--b\r\nContent-ID: response-{id}\r\n\r\nHTTP/1.1 {status} X\r\n\r\n{body}\r\n")
    });
    Reply::ok(String::from_iter(parts) + "--b--")
        .header("content-type", "multipart/mixed; boundary=b")
}

/// The reply to a request made by hand.
pub(crate) struct Raw {
    pub(crate) status: u16,
    pub(crate) body: String,
}

/// Sends exactly what it is given, with none of the backend's code.
pub(crate) async fn raw(method: &str, url: &str, headers: Pairs<'_>, body: &[u8]) -> Raw {
    let (host, path) = url
        .strip_prefix("http://")
        .unwrap()
        .split_once('/')
        .unwrap();
    let headers: String = headers
        .iter()
        .map(|(n, v)| format!("{n}: {v}\r\n"))
        .collect();
    let head = format!(
        "{method} /{path} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n\
         content-length: {}\r\n{headers}\r\n",
        body.len()
    );
    let mut socket = TcpStream::connect(host).await.unwrap();
    socket
        .write_all(&[head.as_bytes(), body].concat())
        .await
        .unwrap();
    let mut reply = Vec::new();
    socket.read_to_end(&mut reply).await.unwrap();
    let reply = String::from_utf8_lossy(&reply);
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    Raw {
        status: head[9..12].parse().unwrap(),
        body: body.to_owned(),
    }
}

pub(crate) fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, plain).unwrap();
    encoder.finish().unwrap()
}
