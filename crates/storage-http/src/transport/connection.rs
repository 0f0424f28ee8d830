//! Opening one connection: TCP, a proxy's tunnel, TLS and HTTP/1.1.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Request, Response, Uri};
use hyper::body::Incoming;
use hyper::client::conn::TrySendError;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Intercept;
use rustls::ClientConfig;
use storage_core::{Error, ErrorKind, Result};
use tokio::net::TcpStream;
use tower_service::Service;

use super::driver::Driver;
use super::failure;
use super::proxy::is_https;
use super::upload::Upload;

/// Each piece of user metadata is a header. With hyper's limit of 100, an object could be written
/// and never read. But hyper clears room for all of them at each reply, which is a tenth of a small
/// call's cost. So a pool raises the limit only once it has met a long head.
const MAX_REPLY_HEADERS: usize = 2048;
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const AGENT: &str = concat!("storage/", env!("CARGO_PKG_VERSION"));

/// Dropping it closes the socket. It is never HTTP/2, where one connection would carry all
/// parallel ranges at one connection's speed.
pub(super) struct Connection {
    sender: SendRequest<Upload>,
    pub(super) driver: Driver,
    pub(super) takes_long_heads: bool,
    /// The proxy at the other end, unless it only tunnels.
    proxy: Option<Intercept>,
}

impl Connection {
    /// The socket belongs to the runtime that is entered while this is polled.
    pub(super) async fn open(
        origin: &Uri,
        proxy: Option<Intercept>,
        tls: &Arc<ClientConfig>,
        timeout: Duration,
        takes_long_heads: bool,
    ) -> Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEP_ALIVE));
        // Shares the time out among a name's addresses.
        tcp.set_connect_timeout(Some(timeout));
        let mut direct = HttpsConnector::from((tcp, tls.clone()));
        match proxy {
            Some(proxy) if !matches!(proxy.uri().scheme_str(), Some("http" | "https")) => {
                let why = "a SOCKS proxy cannot be used: set `http.proxy-uri` or `http.no-proxy`";
                Err(Error::new(ErrorKind::InvalidConfig, why))
            }
            Some(proxy) if is_https(origin) => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), direct);
                if let Some(login) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(login.clone());
                }
                let opened = HttpsConnector::from((tunnel, tls.clone())).call(origin.clone());
                let stream = opened.await.map_err(failure::of_connecting)?;
                limit_unsent(beneath_tls(beneath_tls(&stream)).inner());
                Self::handshake(stream, None, takes_long_heads).await
            }
            proxy => {
                let peer = proxy.as_ref().map_or(origin, Intercept::uri);
                let opened = direct.call(peer.clone());
                let stream = opened.await.map_err(failure::of_connecting)?;
                limit_unsent(beneath_tls(&stream).inner());
                Self::handshake(stream, proxy, takes_long_heads).await
            }
        }
    }

    async fn handshake<S>(
        stream: S,
        proxy: Option<Intercept>,
        takes_long_heads: bool,
    ) -> Result<Self>
    where
        S: hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    {
        let mut builder = Builder::new();
        if takes_long_heads {
            builder.max_headers(MAX_REPLY_HEADERS);
        }
        let opened = builder.handshake(stream);
        let (sender, driver) = opened.await.map_err(|e| failure::of_connecting(e.into()))?;
        Ok(Self {
            sender,
            driver: Driver::new(driver),
            takes_long_heads,
            proxy,
        })
    }

    /// Whether it can take a request. Nothing reads an idle connection, so a close shows only now.
    pub(super) async fn is_ready(&mut self) -> bool {
        let ready = poll_fn(|task| self.driver.poll(task, |cx| self.sender.poll_ready(cx)));
        ready.await.is_ok()
    }

    pub(super) async fn send(
        &mut self,
        request: Request<Upload>,
    ) -> Result<Response<Incoming>, TrySendError<Request<Upload>>> {
        let mut reply = pin!(self.sender.try_send_request(request));
        poll_fn(|task| self.driver.poll(task, |cx| reply.as_mut().poll(cx))).await
    }

    /// Addresses `request` to `url` as the peer expects it.
    pub(super) fn address(&self, request: &mut Request<Upload>, url: &Uri) {
        *request.uri_mut() = match url.path_and_query() {
            Some(path) if self.proxy.is_none() => path.clone().into(),
            _ => url.clone(),
        };
        let headers = request.headers_mut();
        if let Some(host) = url.authority().and_then(|host| host.as_str().parse().ok()) {
            headers.entry(HOST).or_insert(host);
        }
        for (name, value) in [(USER_AGENT, AGENT), (ACCEPT, "*/*")] {
            headers
                .entry(name)
                .or_insert(HeaderValue::from_static(value));
        }
        if let Some(login) = self.proxy.as_ref().and_then(Intercept::basic_auth) {
            headers.insert(PROXY_AUTHORIZATION, login.clone());
        }
    }
}

fn beneath_tls<T>(stream: &MaybeHttpsStream<T>) -> &T {
    match stream {
        MaybeHttpsStream::Http(plain) => plain,
        MaybeHttpsStream::Https(secure) => secure.inner().get_ref().0.inner(),
    }
}

/// Left alone, the system takes megabytes of an upload at once. They hide its progress, and go on
/// filling the link after the request is given up.
#[cfg(any(target_os = "linux", target_os = "android"))]
fn limit_unsent(socket: &TcpStream) {
    // Not every kernel has the option, and the upload works without it.
    let _ = socket2::SockRef::from(socket).set_tcp_notsent_lowat(512 << 10);
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn limit_unsent(_: &TcpStream) {}
