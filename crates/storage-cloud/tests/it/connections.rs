//! Stalls, cuts, cancellation and runtimes.

use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::Method;
use storage_cloud::Request;
use storage_core::{Body, Effect, ErrorKind, Payload};
use storage_test_servers::{Reply, Scripted};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::support::toy::{HEADERS, at, client, fetch, get, put};
use crate::support::{PATIENCE, closed_port, listen};

const STALL: [(&str, &str); 1] = [("io.stall-timeout", "1s")];

fn mebibytes(count: usize) -> Payload {
    std::iter::repeat_n(Bytes::from(vec![7; 1 << 20]), count).collect()
}

async fn bytes_until_closed(socket: &mut TcpStream) -> u64 {
    let (mut total, mut buffer) = (0, vec![0; 1 << 16]);
    loop {
        let read = timeout(PATIENCE, socket.read(&mut buffer)).await;
        match read.expect("the client closes the connection") {
            Ok(0) | Err(_) => return total,
            Ok(count) => total += count as u64,
        }
    }
}

#[tokio::test]
async fn a_refused_connection_applied_nothing() {
    let (_port, url) = closed_port();
    let error = client(&[]).send(&put(&url)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Connection);
    assert_eq!(error.effect(), Effect::NotApplied);
}

#[tokio::test]
async fn a_failure_after_sending_has_an_unknown_effect_and_is_not_resent() {
    for (reply, kind) in [
        (Reply::close(), ErrorKind::Connection),
        (Reply::never(), ErrorKind::Timeout),
        (Reply::raw("not HTTP at all\r\n\r\n"), ErrorKind::Corrupt),
    ] {
        let server = Scripted::replies([reply]);
        let error = client(&STALL).send(&put(&server.url())).await.unwrap_err();
        assert_eq!((error.kind(), error.effect()), (kind, Effect::Unknown));
        assert_eq!(server.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_request_with_no_body_stalls_without_waiting_out_the_connect_timeout() {
    let server = Scripted::replies([Reply::never()]);
    let client = client(&[STALL[0], ("http.connect-timeout", "1h")]);
    let outcome = timeout(PATIENCE, fetch(&client, &server.url())).await;
    assert_eq!(outcome.unwrap().unwrap_err().kind(), ErrorKind::Timeout);
}

#[tokio::test]
async fn a_handshake_that_hangs_applied_nothing() {
    let (_silent, address) = listen();
    let client = client(&[("io.stall-timeout", "100ms"), ("http.connect-timeout", "1")]);
    let request = put(&format!("https://{address}"));
    let error = client.send(&request).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    assert_eq!(error.effect(), Effect::NotApplied);
}

#[tokio::test]
async fn a_slow_download_completes_and_a_stalled_one_fails() {
    let body = "x".repeat(30);
    let server = Scripted::replies([
        Reply::ok(body.clone()).drip(1, Duration::from_millis(100)),
        Reply::ok(body.clone()).stall_after(5),
    ]);
    let client = client(&STALL);
    assert_eq!(fetch(&client, &server.url()).await.unwrap(), body);
    let error = fetch(&client, &server.url()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
}

#[tokio::test]
async fn a_slow_consumer_is_not_a_stall() {
    let server = Scripted::replies([Reply::ok("ab").drip(1, Duration::from_millis(100))]);
    let reply = client(&STALL).send(&get(&server.url())).await.unwrap();
    let mut body = reply.into_read(&HEADERS).await.unwrap().body;
    let first = body.try_next().await.unwrap().unwrap();
    sleep(Duration::from_millis(1500)).await;
    let rest: Vec<_> = body.try_collect().await.unwrap();
    assert_eq!([&first[..], &rest.concat()].concat(), b"ab");
}

#[tokio::test]
async fn a_piece_keeps_arriving_while_its_callers_thread_is_busy() {
    use std::io::{BufRead, BufReader, Write};

    // More than the system buffers for a receiver that does not read.
    const SIZE: usize = 8 << 20;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (report, sent) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        let mut lines = BufReader::new(&socket).lines();
        while !lines.next().unwrap().unwrap().is_empty() {}
        write!(socket, "HTTP/1.1 200 OK\r\ncontent-length: {SIZE}\r\n\r\n").unwrap();
        socket.write_all(&vec![7; SIZE]).unwrap();
        report.send(socket).unwrap();
    });
    let reply = client(&[]).send(&get(&url)).await.unwrap();
    let body = reply.into_read(&HEADERS).await.unwrap().body;
    let _socket = sent.recv_timeout(Duration::from_secs(60)).unwrap();
    let chunks: Vec<_> = body.try_collect().await.unwrap();
    assert_eq!(chunks.concat().len(), SIZE);
}

#[tokio::test]
async fn a_slow_upload_completes_and_a_stalled_one_fails() {
    const SIZE: usize = 32;
    let (listener, address) = listen();
    let request = put(&format!("http://{address}")).body(mebibytes(SIZE));
    let client = client(&STALL);
    let slow_server = async {
        let (mut socket, _) = listener.accept().await.unwrap();
        let mut buffer = vec![0; 1 << 20];
        for _ in 0..SIZE {
            socket.read_exact(&mut buffer).await.unwrap();
            sleep(Duration::from_millis(80)).await;
        }
        let reply = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";
        socket.write_all(reply).await.unwrap();
        socket
    };
    let (sent, _socket) = tokio::join!(client.send(&request), slow_server);
    assert_eq!(sent.unwrap().status(), 200);

    let (sent, _unread) = tokio::join!(client.send(&request), listener.accept());
    let error = sent.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    assert_eq!(error.effect(), Effect::Unknown);
}

#[tokio::test]
async fn dropping_a_request_stops_its_upload() {
    let (listener, address) = listen();
    let request = put(&format!("http://{address}")).body(mebibytes(256));
    let client = client(&[]);
    let mut socket = tokio::select! {
        sent = client.send(&request) => panic!("nothing answers, but got {sent:?}"),
        socket = async {
            let (mut socket, _) = listener.accept().await.unwrap();
            socket.read_u8().await.unwrap();
            socket
        } => socket,
    };
    assert!(bytes_until_closed(&mut socket).await < 256 << 20);
}

/// A body of `length` bytes, of which the server has sent none yet.
async fn begun_download(length: usize) -> (Body, TcpStream) {
    let (listener, address) = listen();
    let (client, request) = (client(&[]), get(&format!("http://{address}")));
    let (reply, socket) = tokio::join!(client.send(&request), async {
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.read_u8().await.unwrap();
        let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n");
        socket.write_all(head.as_bytes()).await.unwrap();
        socket
    });
    (
        reply.unwrap().into_read(&HEADERS).await.unwrap().body,
        socket,
    )
}

#[tokio::test]
async fn dropping_a_body_closes_its_connection() {
    for length in [1000, 1 << 20, 1 << 30] {
        let (mut body, mut socket) = begun_download(length).await;
        socket.write_all(b"start").await.unwrap();
        assert_eq!(body.next().await.unwrap().unwrap(), "start");
        drop(body);
        assert!(bytes_until_closed(&mut socket).await < 1000);
    }
}

#[tokio::test]
async fn a_piece_of_a_transfer_arrives_while_nobody_polls_it() {
    let piece = vec![7; 8 << 20];
    let (body, mut socket) = begun_download(piece.len()).await;
    let sent = timeout(PATIENCE, socket.write_all(&piece)).await;
    sent.expect("the client takes more than its buffers hold")
        .unwrap();
    let chunks: Vec<_> = body.try_collect().await.unwrap();
    assert!(chunks.concat() == piece);

    let (body, socket) = begun_download(piece.len()).await;
    drop(socket);
    let error = body.try_collect::<Vec<_>>().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Connection);
}

#[tokio::test]
async fn a_payload_of_many_pieces_arrives_whole_with_its_length() {
    let server = Scripted::always(Reply::new(204));
    let mut random = fastrand::Rng::with_seed(5);
    let payload: Payload = [1, 300_000, 131_072, 7, 131_073]
        .map(|size| (0..size).map(|_| random.u8(..)).collect::<Bytes>())
        .into_iter()
        .collect();
    let client = client(&[]);
    for body in [payload, Payload::default()] {
        let request = put(&server.url()).body(body.clone());
        client.send(&request).await.unwrap().finish().await.unwrap();
        let seen = server.take_requests().remove(0);
        assert!(seen.body == body.to_bytes());
        let length = body.len().to_string();
        assert_eq!(seen.header("content-length"), Some(&*length));
        assert_eq!(seen.header("transfer-encoding"), None);
    }
}

#[tokio::test]
async fn redirects_are_not_followed_and_bodies_are_not_decoded() {
    let elsewhere = Scripted::always(Reply::ok("elsewhere"));
    let server = Scripted::replies([Reply::ok("not gzip").header("content-encoding", "gzip")]);
    let client = client(&[]);
    assert_eq!(fetch(&client, &server.url()).await.unwrap(), "not gzip");
    for status in [301, 302, 303, 307, 308] {
        server.push(Reply::new(status).header("location", elsewhere.url()));
        let error = client.send(&put(&server.url())).await.unwrap_err();
        assert_eq!(error.status(), Some(status));
        assert_eq!(error.effect(), Effect::NotApplied);
    }
    assert_eq!(elsewhere.connections(), 0);
}

#[tokio::test]
async fn a_request_that_would_change_on_the_way_is_never_sent() {
    let server = Scripted::always(Reply::ok(""));
    let client = client(&[]);
    for path in ["a/../secret", "a/%2e%2E/secret", "a b"] {
        let request = Request::new(Method::GET, format!("{}/{path}", server.url()), &at());
        let error = client.send(&request).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidLocation, "{path}");
    }
    let request = get(&server.url()).header("x-note", "a\r\nx-other: b");
    let error = client.send(&request).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_connection_serves_any_runtime_whatever_became_of_the_first() {
    let server = Scripted::always(Reply::ok("data"));
    let client = client(&[]);
    let runtime = || {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_all().build().unwrap()
    };
    let read = || async {
        let data = timeout(PATIENCE, fetch(&client, &server.url())).await;
        assert_eq!(data.unwrap().unwrap(), "data");
        // Lets the connection return to the pool.
        sleep(Duration::from_millis(200)).await;
    };
    let first = runtime();
    first.block_on(read());
    // The first runtime now idles, as it would while its thread computes.
    runtime().block_on(read());
    drop(first);
    runtime().block_on(read());
    assert_eq!(server.connections(), 1);
}

#[tokio::test]
async fn an_upload_goes_on_while_its_callers_thread_is_busy() {
    use std::io::Read;

    const SIZE: u64 = 64 << 20;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let request = put(&format!("http://{}", listener.local_addr().unwrap())).body(mebibytes(64));
    let (report, begun) = tokio::sync::oneshot::channel();
    let server = std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.read_exact(&mut [0]).unwrap();
        report.send(()).unwrap();
        std::io::copy(&mut socket.take(SIZE), &mut std::io::sink()).unwrap()
    });
    let client = client(&[]);
    let mut sending = std::pin::pin!(client.send(&request));
    tokio::select! {
        biased;
        _ = begun => assert_eq!(server.join().unwrap(), SIZE),
        sent = &mut sending => panic!("nothing answers, but got {sent:?}"),
    }
}

#[tokio::test]
async fn a_connection_that_the_server_closed_while_it_idled_is_not_used() {
    let (listener, address) = listen();
    let (client, request) = (client(&[]), put(&format!("http://{address}")));
    for _ in 0..2 {
        let (reply, socket) = tokio::join!(client.send(&request), async {
            let accepted = timeout(PATIENCE, listener.accept()).await;
            let (mut socket, _) = accepted.unwrap().unwrap();
            assert!(socket.read(&mut [0; 4096]).await.unwrap() > 0);
            socket.write_all(b"HTTP/1.1 204 OK\r\n\r\n").await.unwrap();
            socket
        });
        assert_eq!(reply.unwrap().status(), 204);
        drop(socket);
        sleep(Duration::from_millis(500)).await;
    }
}

#[tokio::test]
async fn spare_connections_are_opened_once_and_used() {
    let server = Scripted::always(Reply::ok("data").after(Duration::from_millis(200)));
    let client = client(&[]);
    let send = async |spares| {
        let reply = client
            .send(&get(&server.url()).spare_connections(spares))
            .await;
        assert_eq!(reply.unwrap().bytes().await.unwrap(), "data");
    };
    send(3).await;
    let opened = async {
        while server.connections() < 4 {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, opened).await.unwrap();
    send(3).await;
    tokio::join!(send(0), send(0), send(0), send(0));
    assert_eq!(server.connections(), 4);
}
