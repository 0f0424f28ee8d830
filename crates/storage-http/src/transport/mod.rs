//! One attempt at one HTTP exchange: no retry, no redirect, no decompression, and no timeout
//! but for stalls.

mod connection;
mod download;
mod failure;
mod pool;
mod progress;
mod proxy;
mod read_ahead;
mod tls;
mod upload;

use std::fmt;
use std::future::poll_fn;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

pub use download::Download;
use http::{Method, Request, Response, Uri};
use pool::Pool;
use progress::{Progress, StallWatch};
pub use read_ahead::read_ahead;
use storage_core::{Context, Error, ErrorKind, Payload, Result, keys};
use tokio::runtime::Handle;
use upload::Upload;
use url::{Position, Url};

use crate::runtime;

/// Settings from a backend's own properties or environment.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct TransportSettings {
    /// The proxy for all requests. It wins over `http.proxy-uri`.
    pub proxy: Option<Url>,
    /// How long a connection may take to open. It wins over `http.connect-timeout`.
    pub connect_timeout: Option<Duration>,
    /// A setting's name, and the file of authorities that it gives, for want of `http.ca-file`.
    pub ca_file: Option<(&'static str, PathBuf)>,
}

/// An extension of a request: this many more connections to its server will soon be wanted.
#[derive(Debug, Clone, Copy)]
pub struct SpareConnections(pub usize);

// The proxy's URL can hold a password.
impl fmt::Debug for TransportSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransportSettings").finish_non_exhaustive()
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}

/// A connection pool, and how long a request on it may make no progress.
#[derive(Clone)]
pub struct Transport {
    pool: Arc<Pool>,
    runtime: &'static Handle,
    stall: Duration,
}

impl Transport {
    /// Shares its pool with each of the handle's backends that has the same settings.
    pub fn open(context: &Context, settings: &TransportSettings) -> Result<Self> {
        let stall = context.properties.duration(&keys::STALL_TIMEOUT)?;
        Ok(Self {
            pool: Pool::shared(context, settings)?,
            runtime: runtime::background()?,
            stall: stall.unwrap_or(keys::DEFAULT_STALL_TIMEOUT),
        })
    }

    /// For services on this machine or its link: never proxied, and quick to give up connecting.
    pub fn local(&self) -> Result<Self> {
        Ok(Self {
            pool: self.pool.local(),
            ..self.clone()
        })
    }

    /// Sets how long a request may make no progress.
    #[must_use]
    pub fn with_stall(self, stall: Duration) -> Self {
        Self { stall, ..self }
    }

    /// How long a request may make no progress.
    pub fn stall(&self) -> Duration {
        self.stall
    }

    /// The runtime that drives its connections.
    pub fn runtime(&self) -> &'static Handle {
        self.runtime
    }

    /// Equal for transports that behave alike, for as long as one of them lives.
    pub(crate) fn identity(&self) -> String {
        format!("{:p} {:?}", Arc::as_ptr(&self.pool), self.stall)
    }

    /// Sends a request, and waits for the head of its reply.
    pub async fn send(
        &self,
        head: http::request::Parts,
        body: Payload,
    ) -> Result<Response<Download>> {
        let (origin, url) = exact_url(&head.uri)?;
        let (pool, progress) = (&self.pool, Progress::default());
        let mut watch = StallWatch::new(
            progress.clone(),
            &pool.uplink,
            self.stall,
            pool.connect_timeout,
        );
        let mut timer = pin!(runtime::timer(self.runtime, Instant::now() + self.stall));
        let mut exchange = pin!(self.exchange(&origin, &url, head, body, progress));
        // The caller polls the exchange itself, which saves a task and two wake-ups a request.
        // Entering the background runtime puts any new socket, and its task, over there.
        let outcome = poll_fn(|cx| {
            let _entered = self.runtime.enter();
            if let Poll::Ready(outcome) = exchange.as_mut().poll(cx) {
                return Poll::Ready(outcome);
            }
            while timer.as_mut().poll(cx).is_ready() {
                let next_check = watch.next_check();
                if next_check <= Instant::now() {
                    return Poll::Ready(Err(failure::stalled(self.stall)));
                }
                timer.as_mut().reset(next_check.into());
            }
            Poll::Pending
        });
        let host = origin.host().unwrap_or_default();
        let reply = outcome.await.map_err(|error| error.context(host))?;
        watch.answered();
        Ok(reply)
    }

    async fn exchange(
        &self,
        origin: &Uri,
        url: &Uri,
        head: http::request::Parts,
        body: Payload,
        progress: Progress,
    ) -> Result<Response<Download>> {
        // A store that refuses a write may hang up without saying so, even if the body is empty.
        let is_write = !body.is_empty() || matches!(head.method, Method::PUT | Method::POST);
        if let Some(SpareConnections(count)) = head.extensions.get() {
            self.pool.open_spares(origin, *count);
        }
        let mut request = Request::from_parts(head, Upload::new(body, progress.clone()));
        loop {
            let mut lease = self.pool.lease(origin).await?;
            lease.connection.address(&mut request, url);
            let mut failed = match lease.connection.sender.try_send_request(request).await {
                Ok(reply) => {
                    if is_write && !(reply.status().is_success() && progress.is_handed_over()) {
                        lease.close_after_reply();
                    }
                    return Ok(
                        reply.map(|body| Download::new(body, lease, self.runtime, self.stall))
                    );
                }
                Err(failed) => failed,
            };
            // A connection hands back a request of which it has sent nothing.
            request = match failed.take_message() {
                Some(unsent) if lease.is_reused => unsent,
                Some(_) => return Err(failure::of_request(failed.into_error()).not_applied()),
                None => return Err(failure::of_request(failed.into_error())),
            };
        }
    }
}

/// The origin and the whole of `uri`, in their usual form. Servers and proxies drop dot segments
/// as `Url` does, and that must never pick another object.
fn exact_url(uri: &Uri) -> Result<(Uri, Uri)> {
    let invalid = |error: &dyn fmt::Display| {
        let why = format!("the endpoint and bucket do not make a URL: {error}");
        Error::new(ErrorKind::InvalidLocation, why)
    };
    let url = Url::parse(&uri.to_string()).map_err(|error| invalid(&error))?;
    if url.path() != uri.path() {
        let why = "the path would not reach the server unchanged";
        return Err(Error::new(ErrorKind::InvalidLocation, why));
    }
    if !matches!(url.scheme(), "http" | "https") {
        let why = "a server's URL must start with `https://` or `http://`";
        return Err(Error::new(ErrorKind::InvalidConfig, why));
    }
    let up_to = |end| {
        let text = format!("{}://{}", url.scheme(), &url[Position::BeforeHost..end]);
        Uri::try_from(text).map_err(|error| invalid(&error))
    };
    Ok((up_to(Position::AfterPort)?, up_to(Position::AfterQuery)?))
}
