//! The contenders, behind one trait.

mod object_store;
mod opendal;
mod ours;

use std::fmt::{self, Display};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

use crate::data::{KIB, MIB};

pub const BUCKET: &str = "bench";
pub const REGION: &str = "us-east-1";
pub const ACCESS_KEY: &str = "bench";
pub const SECRET_KEY: &str = "bench-secret";

/// Our handle's default limits. Every setting of a sweep stays within them.
pub const MAX_CONNECTIONS: usize = 64;
pub const MAX_BYTES_IN_FLIGHT: u64 = 256 * MIB;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Target {
    S3 { endpoint: String },
    Disk { root: PathBuf },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Library {
    Ours,
    ObjectStore,
    Opendal,
    StdFs,
    Rclone,
    S5cmd,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tuning {
    pub at_once: usize,
    /// The size of a range or a part; for many ranges, the widest gap that is read through.
    pub bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contender {
    pub library: Library,
    pub tuning: Option<Tuning>,
}

impl Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.library {
            Library::Ours => "storage",
            Library::ObjectStore => "object_store",
            Library::Opendal => "opendal",
            Library::StdFs => "std::fs",
            Library::Rclone => "rclone",
            Library::S5cmd => "s5cmd",
        })?;
        match self.tuning {
            None => Ok(()),
            Some(Tuning { at_once, bytes: 0 }) => write!(f, ", tuned ({at_once} at once)"),
            Some(Tuning { at_once, bytes }) if bytes < MIB => {
                write!(f, ", tuned ({at_once} × {} KiB)", bytes / KIB)
            }
            Some(Tuning { at_once, bytes }) => {
                write!(f, ", tuned ({at_once} × {} MiB)", bytes / MIB)
            }
        }
    }
}

/// Bytes in whatever pieces the library gives them, so that none pays for a copy of ours.
pub type Pieces = Vec<Bytes>;

#[async_trait]
pub trait Client: Send + Sync {
    async fn exists(&self, key: &str) -> Result<bool>;
    async fn read(&self, key: &str) -> Result<Pieces>;
    async fn stream(&self, key: &str) -> Result<BoxStream<'static, Result<Bytes>>>;
    async fn ranges(&self, key: &str, ranges: Vec<Range<u64>>) -> Result<Vec<Pieces>>;
    async fn write(&self, key: &str, data: Bytes) -> Result<()>;
    async fn write_stream(&self, key: &str, data: BoxStream<'static, Bytes>) -> Result<()>;
    /// Every key under `prefix` with its size, in any order.
    async fn list(&self, prefix: &str) -> Result<Vec<(String, u64)>>;
    async fn delete_prefix(&self, prefix: &str) -> Result<()>;
}

pub fn open(contender: Contender, target: &Target) -> Result<Arc<dyn Client>> {
    // The peers are built without a default provider. Nothing here uses TLS.
    #[allow(deprecated, reason = "the post-quantum alternative is a large C build")]
    rustls::crypto::ring::default_provider()
        .install_default()
        .ok();
    Ok(match contender.library {
        Library::Ours => Arc::new(ours::Ours::open(target)?),
        Library::ObjectStore => Arc::new(object_store::Peer::open(target, contender.tuning)?),
        Library::Opendal => Arc::new(opendal::Peer::open(target, contender.tuning)?),
        Library::StdFs | Library::Rclone | Library::S5cmd => {
            bail!("{contender} is not a client library")
        }
    })
}

pub fn s3_properties(endpoint: &str) -> [(&'static str, &str); 4] {
    [
        ("s3.endpoint", endpoint),
        ("s3.region", REGION),
        ("s3.access-key-id", ACCESS_KEY),
        ("s3.secret-access-key", SECRET_KEY),
    ]
}
