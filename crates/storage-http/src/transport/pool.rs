//! Connection pools, and the properties that set them up.
//!
//! The pool is our own because it must choose which connections to use again: see
//! [`Lease::close_after_reply`].

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use http::Uri;
use parking_lot::Mutex;
use rustls::ClientConfig;
use storage_core::{Context, ErrorKind, Result};

use super::connection::Connection;
use super::progress::Uplink;
use super::proxy::Proxies;
use super::{TransportSettings, failure, tls};
use crate::{keys, runtime};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LOCAL_CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// S3 closes a connection that has idled for about 20 s, and a write that races such a close
/// has an unknown effect.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Pool {
    proxies: Proxies,
    tls: Arc<ClientConfig>,
    pub(super) connect_timeout: Duration,
    pub(super) uplink: Uplink,
    /// By origin, each with the time when it was last used.
    idle: Mutex<HashMap<Uri, Vec<(Connection, Instant)>>>,
    opening_spares: AtomicUsize,
    has_sweeper: OnceLock<()>,
    local: OnceLock<Arc<Pool>>,
}

/// A connection in use. Dropping it closes the connection.
pub(super) struct Lease {
    pub(super) connection: Connection,
    pub(super) is_reused: bool,
    pool: Weak<Pool>,
    origin: Uri,
}

impl Pool {
    pub(super) fn shared(context: &Context, settings: &TransportSettings) -> Result<Arc<Self>> {
        let properties = &context.properties;
        let proxy = settings.proxy.clone();
        let proxy = proxy.or(properties.url(&keys::HTTP_PROXY)?);
        let no_proxy = properties.text(&keys::HTTP_NO_PROXY)?;
        let ca_file = properties.text(&keys::HTTP_CA_FILE)?;
        let ca_file = ca_file.map(|path| ("http.ca-file", PathBuf::from(path)));
        let ca_file = ca_file.or_else(|| settings.ca_file.clone());
        let ca_pem = properties.text(&keys::HTTP_CA_PEM)?;
        let connect_timeout = settings
            .connect_timeout
            .or(properties.duration(&keys::HTTP_CONNECT_TIMEOUT)?)
            .filter(|timeout| !timeout.is_zero())
            .unwrap_or(CONNECT_TIMEOUT);

        let name = (&proxy, no_proxy, &ca_file, ca_pem, connect_timeout);
        context.shared.get_or_make(&format!("{name:?}"), || {
            let proxies = Proxies::new(proxy.as_ref(), no_proxy);
            let tls = Arc::new(tls::config(ca_file.as_ref(), ca_pem)?);
            Ok(Self::new(proxies, tls, connect_timeout))
        })
    }

    fn new(proxies: Proxies, tls: Arc<ClientConfig>, connect_timeout: Duration) -> Self {
        Self {
            proxies,
            tls,
            connect_timeout,
            uplink: Uplink::default(),
            idle: Mutex::default(),
            opening_spares: AtomicUsize::new(0),
            has_sweeper: OnceLock::new(),
            local: OnceLock::new(),
        }
    }

    pub(super) fn local(&self) -> Arc<Self> {
        let make = || Self::new(Proxies::default(), self.tls.clone(), LOCAL_CONNECT_TIMEOUT);
        self.local.get_or_init(|| Arc::new(make())).clone()
    }

    /// A connection to `origin` that is ready for a request. Poll it with the background runtime
    /// entered.
    pub(super) async fn lease(self: &Arc<Self>, origin: &Uri) -> Result<Lease> {
        let lease = |connection, is_reused| Lease {
            connection,
            is_reused,
            pool: Arc::downgrade(self),
            origin: origin.clone(),
        };
        while let Some((mut connection, since)) = self.take_idle(origin) {
            if since.elapsed() < IDLE_TIMEOUT && connection.sender.ready().await.is_ok() {
                return Ok(lease(connection, true));
            }
        }
        self.has_sweeper
            .get_or_init(|| drop(tokio::spawn(sweep(Arc::downgrade(self)))));
        // Boxed, to keep the future of every other request small.
        match Box::pin(self.connect(origin)).await {
            Ok(connection) => Ok(lease(connection, false)),
            Err(error) => {
                // Out of descriptors, of which connections to other hosts may hold many.
                if error.kind() == ErrorKind::RateLimited {
                    self.idle.lock().clear();
                }
                Err(error.not_applied())
            }
        }
    }

    /// Sees to it that `count` connections will be idle, besides one for the request in hand. Call
    /// it with the background runtime entered.
    pub(super) fn open_spares(self: &Arc<Self>, origin: &Uri, count: usize) {
        let idle = self.idle.lock().get(origin).map_or(0, Vec::len);
        for _ in idle.saturating_sub(1) + self.opening_spares.load(Relaxed)..count {
            self.opening_spares.fetch_add(1, Relaxed);
            let (pool, origin) = (self.clone(), origin.clone());
            tokio::spawn(async move {
                // A failure is left for a request to meet.
                if let Ok(connection) = pool.connect(&origin).await {
                    // Last in line, as one that has carried a reply has a wider window.
                    let mut idle = pool.idle.lock();
                    idle.entry(origin)
                        .or_default()
                        .insert(0, (connection, Instant::now()));
                }
                pool.opening_spares.fetch_sub(1, Relaxed);
            });
        }
    }

    fn put_idle(&self, origin: Uri, connection: Connection) {
        let entry = (connection, Instant::now());
        self.idle.lock().entry(origin).or_default().push(entry);
    }

    fn take_idle(&self, origin: &Uri) -> Option<(Connection, Instant)> {
        self.idle.lock().get_mut(origin)?.pop()
    }

    async fn connect(&self, origin: &Uri) -> Result<Connection> {
        let (proxy, timeout) = (self.proxies.for_origin(origin), self.connect_timeout);
        tokio::select! {
            biased;
            opened = Connection::open(origin, proxy, &self.tls, timeout) => opened,
            () = runtime::timer(runtime::background()?, Instant::now() + timeout) => {
                Err(failure::connect_timed_out())
            }
        }
    }
}

/// Closes connections that have idled too long, until the pool is gone.
async fn sweep(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(IDLE_TIMEOUT / 3).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.idle.lock().retain(|_, idle| {
            idle.retain(|(_, since)| since.elapsed() < IDLE_TIMEOUT);
            !idle.is_empty()
        });
    }
}

impl Lease {
    /// A server that refuses a request without reading its body may close the connection, and
    /// MinIO does so without a word. A write that raced the close would have an unknown effect.
    pub(super) fn close_after_reply(&mut self) {
        self.pool = Weak::new();
    }

    /// Gives back a connection whose reply has been read to its end.
    pub(super) fn release(self) {
        if let Some(pool) = self.pool.upgrade() {
            pool.put_idle(self.origin, self.connection);
        }
    }
}
