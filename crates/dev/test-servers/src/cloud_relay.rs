//! A TCP relay with the benchmark's cloud shape: a round trip of 30 ms, 20 MB/s on a connection,
//! two round trips to open one, and five for a page of a listing.

use std::io::{Error, Result};
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

const ONE_WAY: Duration = Duration::from_millis(15);
const BYTES_PER_SECOND: f64 = 20e6;

/// Relays to `server` on the current runtime, and gives its own address.
pub fn cloud_relay(server: SocketAddr) -> Result<SocketAddr> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let (address, listener) = (listener.local_addr()?, TcpListener::from_std(listener)?);
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, server));
        }
    });
    Ok(address)
}

async fn relay(client: TcpStream, server: SocketAddr) -> Result<()> {
    sleep(4 * ONE_WAY).await;
    let server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) =
        (client.into_split(), server.into_split());
    tokio::try_join!(carry(from_client, to_server), carry(from_server, to_client)).map(drop)
}

async fn carry(mut from: OwnedReadHalf, mut to: OwnedWriteHalf) -> Result<()> {
    let (sender, mut under_way) = mpsc::channel(64);
    let read = async move {
        let (mut buffer, mut sent) = (vec![0; 64 << 10], Instant::now());
        while let length @ 1.. = from.read(&mut buffer).await? {
            sent = sent.max(Instant::now())
                + Duration::from_secs_f64(length as f64 / BYTES_PER_SECOND);
            let bytes = buffer[..length].to_vec();
            let first_line = bytes
                .split(|byte| *byte == b'\r')
                .next()
                .unwrap_or_default();
            let is_listing = first_line.starts_with(b"GET ")
                && String::from_utf8_lossy(first_line).contains("list-type=");
            let delay = ONE_WAY * if is_listing { 9 } else { 1 };
            sender
                .send((sent + delay, bytes))
                .await
                .map_err(Error::other)?;
        }
        Result::Ok(())
    };
    let write = async move {
        while let Some((due, bytes)) = under_way.recv().await {
            sleep_until(due).await;
            to.write_all(&bytes).await?;
        }
        Result::Ok(())
    };
    tokio::try_join!(read, write).map(drop)
}
