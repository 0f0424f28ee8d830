//! Serving on a port of its own.

use std::fmt::Display;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::time::Duration;

use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use hyper_util::rt::TokioTimer;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use storage_io::{Error, ErrorKind, Result};
use tokio::time::timeout;

use crate::Server;

/// How long a stop waits for requests, and then again for changes whose clients have gone.
const GRACE: Duration = Duration::from_secs(15);
/// How long a connection may be idle. It is longer than clients and load balancers keep one, as a
/// commit that meets a closing connection has an unknown outcome.
const MAX_IDLE: Duration = Duration::from_mins(11);

/// A [`Server`] that has its port. Connections wait until it [serves](Self::serve_until).
#[derive(Debug)]
#[must_use]
pub struct Listening {
    server: Server,
    socket: TcpListener,
    address: SocketAddr,
}

impl Server {
    /// Makes [`listen`](Self::listen) use TLS, with a chain of certificates and its key in PEM.
    ///
    /// # Errors
    ///
    /// `InvalidConfig` if either cannot be read, or they do not belong together.
    pub fn tls(mut self, certificates: &[u8], key: &[u8]) -> Result<Self> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(certificates).collect();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain = chain.ok_or_else(|| invalid("the TLS certificate is not in PEM"))?;
        let key = PrivateKeyDer::from_pem_slice(key);
        let key = key.map_err(|_| invalid("the TLS key is not an unencrypted key in PEM"))?;
        #[allow(deprecated, reason = "the post-quantum alternative is a large C build")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        let config = config.map_err(|why| invalid(format!("the TLS key cannot be used: {why}")))?;
        self.tls = Some(config.into());
        Ok(self)
    }

    /// Takes `address`, such as `127.0.0.1:8181`. Port 0 picks a free one.
    ///
    /// # Errors
    ///
    /// `InvalidConfig` if the address is malformed or taken, or is not loopback and there is no
    /// [token](Self::token).
    pub fn listen(self, address: impl ToSocketAddrs + Display) -> Result<Listening> {
        let failed = |why: std::io::Error| invalid(format!("cannot listen on `{address}`: {why}"));
        let choices = Vec::from_iter(address.to_socket_addrs().map_err(failed)?);
        let is_local = |choice: &SocketAddr| choice.ip().to_canonical().is_loopback();
        if !choices.iter().all(is_local) && !self.gate.has_tokens() {
            return Err(invalid(format!(
                "`{address}` is not loopback, so the catalog needs a token"
            )));
        }
        let socket = TcpListener::bind(&*choices).map_err(failed)?;
        socket.set_nonblocking(true).map_err(failed)?;
        Ok(Listening {
            address: socket.local_addr().map_err(failed)?,
            socket,
            server: self,
        })
    }
}

impl Listening {
    /// What clients take as their `uri`.
    pub fn uri(&self) -> String {
        let scheme = if self.server.tls.is_some() {
            "https"
        } else {
            "http"
        };
        format!("{scheme}://{}", self.address)
    }

    /// Serves until `stop` ends. Then it takes no more connections, and gives the requests under
    /// way 15 seconds to be answered, and their changes 15 more.
    ///
    /// # Errors
    ///
    /// The system's failure to accept connections.
    pub async fn serve_until(self, stop: impl Future<Output = ()>) -> Result<()> {
        let (handle, service) = (Handle::new(), self.server.router().into_make_service());
        let mut http = axum_server::from_tcp(self.socket)?
            .http1_only()
            .handle(handle.clone());
        let mut connections = http.http_builder().http1();
        connections
            .timer(TokioTimer::new())
            .header_read_timeout(MAX_IDLE);
        let serve = async {
            match self.server.tls.clone().map(RustlsConfig::from_config) {
                Some(tls) => {
                    let acceptor = RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor);
                    http.acceptor(acceptor).serve(service).await
                }
                None => http.acceptor(NoDelayAcceptor).serve(service).await,
            }
        };
        tokio::pin!(serve);
        tokio::select! {
            ended = &mut serve => return Ok(ended?),
            () = stop => handle.graceful_shutdown(Some(GRACE)),
        }
        serve.await?;
        if timeout(GRACE, self.server.finish()).await.is_err() {
            tracing::warn!("stopped with changes under way; each applies whole or not at all");
        }
        Ok(())
    }
}

fn invalid(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidConfig, why.into()).not_applied()
}
