//! The transport and credentials, on their own and under each cloud's backend.

mod batches;
mod chain;
mod connections;
mod limits;
#[cfg(feature = "servers")]
mod minio;
mod renewal;
mod replies;
mod secrets;
mod serialize;
mod signing;
mod support;
mod text;
mod tls_and_proxies;
#[cfg(unix)]
mod token_services;
mod vending;

use {storage_azure as _, storage_gcs as _, storage_s3 as _};
