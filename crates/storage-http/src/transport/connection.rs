//! Opening one connection: TCP, a proxy's tunnel, TLS and HTTP/1.1.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::RemoteHandle;
use http::header::{ACCEPT, HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Request, Uri};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Intercept;
use rustls::ClientConfig;
use storage_core::{Error, ErrorKind, Result};
use tokio::net::TcpStream;
use tower_service::Service;

use super::failure;
use super::proxy::is_https;
use super::upload::Upload;

/// Each piece of user metadata is a header. With hyper's limit of 100, an object could be written
/// and never read.
const MAX_REPLY_HEADERS: usize = 2048;
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const AGENT: &str = concat!("storage/", env!("CARGO_PKG_VERSION"));

/// Dropping it closes the socket. It is never HTTP/2, where one connection would carry all
/// parallel ranges at one connection's speed.
pub(super) struct Connection {
    pub(super) sender: SendRequest<Upload>,
    /// The proxy at the other end, unless it only tunnels.
    proxy: Option<Intercept>,
    _task: RemoteHandle<hyper::Result<()>>,
}

impl Connection {
    /// The socket and its task belong to the runtime that is entered while this is polled.
    pub(super) async fn open(
        origin: &Uri,
        proxy: Option<Intercept>,
        tls: &Arc<ClientConfig>,
        timeout: Duration,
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
                Self::handshake(stream, None).await
            }
            proxy => {
                let peer = proxy.as_ref().map_or(origin, Intercept::uri);
                let opened = direct.call(peer.clone());
                let stream = opened.await.map_err(failure::of_connecting)?;
                limit_unsent(beneath_tls(&stream).inner());
                Self::handshake(stream, proxy).await
            }
        }
    }

    async fn handshake<S>(stream: S, proxy: Option<Intercept>) -> Result<Self>
    where
        S: hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    {
        let opened = Builder::new()
            .max_headers(MAX_REPLY_HEADERS)
            .handshake(stream);
        let (sender, driver) = opened.await.map_err(|e| failure::of_connecting(e.into()))?;
        let (driver, task) = driver.remote_handle();
        tokio::spawn(driver);
        Ok(Self {
            sender,
            proxy,
            _task: task,
        })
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
