//! The backend for Amazon S3 and stores that speak its API: `s3://`, `s3a://` and `s3n://`.
//!
//! Linking this crate registers the schemes: `use storage_s3 as _;` is enough. A private
//! [`Registry`](storage_core::Registry) takes [`S3Factory`]. Its `keys()` are the properties.

mod address;
mod auth;
mod backend;
mod bucket;
mod checksum;
mod config;
mod copy;
mod delete;
mod encryption;
mod environment;
mod errors;
mod extras;
mod foreign;
mod keys;
mod list;
mod list_buckets;
mod options;
mod presign;
mod read;
mod region;
mod start_after;
mod upload;

use std::sync::Arc;

use storage_cloud::ForeignKeys;
use storage_core::{Backend, Context, Factory, Key, Result, async_trait};

const SCHEMES: &[&str] = &["s3", "s3a", "s3n"];

/// Opens S3 buckets.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct S3Factory;

impl S3Factory {
    /// The factory of `s3`, `s3a` and `s3n`.
    pub fn new() -> Self {
        Self
    }
}

#[async_trait]
impl Factory for S3Factory {
    fn schemes(&self) -> Vec<String> {
        SCHEMES.iter().map(|&scheme| scheme.to_owned()).collect()
    }

    fn open(&self, context: &Context) -> Result<Arc<dyn Backend>> {
        let bucket = bucket::Bucket::open(context)?;
        Ok(Arc::new(backend::S3Backend::new(bucket)))
    }

    fn keys(&self) -> Vec<Key> {
        storage_cloud::with_shared_keys(&[keys::S3, storage_core::keys::SIGNER].concat())
    }

    fn key_for(&self, name: &str, value: &str) -> Option<Key> {
        foreign::FOREIGN.key_for(name, value)
    }

    fn is_for_other_stores(&self, name: &str, store: &str) -> bool {
        ForeignKeys::is_for_other_stores(name, store)
    }

    async fn list_buckets(
        &self,
        context: &Context,
        token: Option<&str>,
    ) -> Result<(Vec<String>, Option<String>)> {
        list_buckets::page(context, token).await
    }
}

storage_core::register_factory!(S3Factory::new());
