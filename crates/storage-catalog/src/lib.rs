//! An Iceberg REST catalog server on a [`BucketCatalog`], with no state of its own.
//!
//! ```
//! use storage_catalog::Server;
//! use storage_iceberg::{BucketCatalog, Storage};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let catalog = BucketCatalog::open(&Storage::new(), "mem://lake/warehouse").await?;
//! let listening = Server::new(catalog).listen("127.0.0.1:0")?;
//! println!("engines connect to {}", listening.uri());
//! # let ctrl_c = async {};
//! listening.serve_until(ctrl_c).await?;
//! # Ok(()) }
//! ```

mod access;
mod call;
mod error;
mod idempotency;
mod limits;
mod listen;
mod oauth;
mod observe;
mod routes;

use std::sync::Arc;

pub use access::Access;
use access::Gate;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{get, post};
use axum::{Json, Router};
pub use listen::Listening;
use rustls::ServerConfig;
use serde_json::json;
use storage_iceberg::BucketCatalog;
use tokio_util::task::TaskTracker;

/// Serves one warehouse over Iceberg's REST protocol.
///
/// Without a token it answers only programs on this machine, and no web page. Clients can name no
/// location outside the warehouse, and never get the catalog's credentials.
#[derive(Debug)]
#[must_use]
pub struct Server {
    catalog: BucketCatalog,
    gate: Gate,
    tls: Option<Arc<ServerConfig>>,
    /// The changes under way. One goes on when its client hangs up.
    changes: TaskTracker,
}

impl Server {
    /// A server of `catalog`, with no token.
    pub fn new(catalog: BucketCatalog) -> Self {
        Self {
            catalog: catalog.confined(),
            gate: Gate::default(),
            tls: None,
            changes: TaskTracker::new(),
        }
    }

    /// Adds a token. Every request then needs one, as a bearer. A client can also give it as the
    /// secret of OAuth2 client credentials, under any client id.
    ///
    /// # Errors
    ///
    /// `InvalidConfig` if it is empty, has anything but visible ASCII, or was added with another
    /// access.
    pub fn token(mut self, token: &str, access: Access) -> storage_io::Result<Self> {
        self.gate.add(token, access)?;
        Ok(self)
    }

    /// Lets every request in, for a program that mounts the [`router`](Self::router) behind checks
    /// of its own. Tokens that were added are still required.
    pub fn behind_own_authentication(mut self) -> Self {
        self.gate.trusts_callers = true;
        self
    }

    /// The routes under `/v1`, and `/health` and `/metrics`.
    ///
    /// Without a token, it refuses a request whose `Host` is not loopback. That stops web pages,
    /// but no other machine that can reach the port: bind to loopback, or add a token.
    ///
    /// Metrics go to the `metrics` crate. If the program has installed no recorder by now, one is
    /// installed, and `/metrics` shows it in Prometheus's format.
    pub fn router(&self) -> Router {
        let gate = Arc::new(self.gate.clone());
        routes::all(&self.catalog, &self.changes)
            .merge(observe::metrics_route())
            .fallback(error::no_such_route)
            .method_not_allowed_fallback(error::wrong_method)
            .layer(from_fn_with_state(gate.clone(), access::admit))
            .route("/v1/oauth/tokens", post(oauth::token).with_state(gate))
            .route("/health", get(async || Json(json!({"status": "ok"}))))
            .layer(from_fn(observe::request))
    }

    /// Waits for the changes under way, and for the catalog's own work in the background. Call it
    /// once a mounted router takes no more requests. Exiting without it loses no commit.
    pub async fn finish(&self) {
        self.changes.close();
        self.changes.wait().await;
        self.catalog.flush().await;
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/catalog-server.md")]
struct ManualPage;

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;
