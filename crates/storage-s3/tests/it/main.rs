//! The S3 backend against scripted servers on loopback.

mod addressing;
#[cfg(feature = "servers")]
mod common;
mod conditions;
mod credentials;
mod deleting;
mod errors;
mod headers;
mod listing;
mod look_alikes;
#[cfg(feature = "servers")]
mod minio;
mod misbehaving;
mod r2;
mod region;
#[cfg(feature = "servers")]
mod servers;
mod slow_link;
mod support;
mod transfers;

use storage_s3 as _;
