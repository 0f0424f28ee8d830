//! An HTTP/1 server on a free loopback port, for the other servers to build on.

mod reply;
mod request;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
pub use reply::Reply;
pub use request::Request;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinHandle, JoinSet};

/// Servers have a runtime of their own, so they answer while a test blocks or pauses its clock.
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("test-server")
        .enable_all()
        .build()
        .expect("a runtime for test servers")
});

/// A running server. Dropping it closes the port and every connection.
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    connections: Arc<AtomicUsize>,
    task: JoinHandle<()>,
}

impl Server {
    /// Answers each request, once its whole body has arrived, with `handler`.
    pub fn start<F, Fut>(handler: F) -> Self
    where
        F: Fn(Request) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Reply> + Send + 'static,
    {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        listener.set_nonblocking(true).expect("a socket option");
        let address = listener.local_addr().expect("the bound address");
        let connections = Arc::new(AtomicUsize::new(0));
        let (handler, accepted) = (Arc::new(handler), connections.clone());
        let task = RUNTIME.spawn(async move {
            let listener = TcpListener::from_std(listener).expect("a listener");
            let mut open = JoinSet::new();
            loop {
                if let Ok((socket, _)) = listener.accept().await {
                    accepted.fetch_add(1, Ordering::SeqCst);
                    open.spawn(serve_connection(socket, handler.clone()));
                }
                while open.try_join_next().is_some() {}
            }
        });
        Self {
            address,
            connections,
            task,
        }
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// `http://127.0.0.1:PORT`, with no slash at the end.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve_connection<F, Fut>(mut socket: TcpStream, handler: Arc<F>)
where
    F: Fn(Request) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Reply> + Send + 'static,
{
    let _ = socket.set_nodelay(true);
    let last_words = Arc::new(Mutex::new(bytes::Bytes::new()));
    let slot = last_words.clone();
    let service = service_fn(move |request: http::Request<Incoming>| {
        let (handler, slot) = (handler.clone(), slot.clone());
        async move {
            let request = Request::receive(request).await?;
            // A real store finishes what it has started, even if the client has gone.
            let reply = tokio::spawn(handler(request)).await?;
            reply.into_response().await.map_err(|raw| {
                *slot.lock() = raw;
                io::Error::other("the script closes this connection")
            })
        }
    });
    // Broken connections are what these servers are for.
    let _ = http1::Builder::new()
        .serve_connection(TokioIo::new(&mut socket), service)
        .await;
    let raw = last_words.lock().clone();
    let _ = socket.write_all(&raw).await;
}
