//! The `storage` binary, on disk and against scripted servers.

#![cfg(unix)]

mod copying;
mod help;
#[cfg(feature = "iceberg")]
mod iceberg;
mod limits;
#[cfg(feature = "servers")]
mod minio;
mod objects;
#[cfg(feature = "servers")]
mod operating;
mod scripted;
#[cfg(feature = "servers")]
mod servers;
mod settings;
mod shell;
mod slips;
mod streams;
mod syncing;
mod tables;
