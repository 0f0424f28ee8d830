//! The backend for Google Cloud Storage: `gs://` and `gcs://`.
//!
//! Linking this crate registers the schemes: `use storage_gcs as _;` is enough. A private
//! [`Registry`](storage_core::Registry) takes [`GcsFactory`]. Its `keys()` are the properties.
//!
//! It speaks the JSON API, and the XML API for reads, parallel uploads and signed URLs. A
//! [`Version`](storage_core::Version) is an object's generation.

mod address;
mod auth;
mod backend;
mod bucket;
mod buffered;
mod copy;
mod delete;
mod encryption;
mod endpoint;
mod errors;
mod foreign;
mod generation;
mod insert;
mod keys;
mod list;
mod list_buckets;
mod multipart;
mod presign;
mod read;
mod resource;
mod resumable;

use std::sync::Arc;

use storage_core::{Backend, Context, Factory, Key, Result, async_trait};

const SCHEMES: &[&str] = &["gs", "gcs"];

/// Opens Google Cloud Storage buckets.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct GcsFactory;

impl GcsFactory {
    /// The factory of `gs` and `gcs`.
    pub fn new() -> Self {
        Self
    }
}

#[async_trait]
impl Factory for GcsFactory {
    fn schemes(&self) -> Vec<String> {
        SCHEMES.iter().map(|&scheme| scheme.to_owned()).collect()
    }

    fn open(&self, context: &Context) -> Result<Arc<dyn Backend>> {
        Ok(Arc::new(backend::GcsBackend::open(context)?))
    }

    fn keys(&self) -> Vec<Key> {
        storage_cloud::with_shared_keys(keys::GCS)
    }

    fn key_for(&self, name: &str, value: &str) -> Option<Key> {
        foreign::FOREIGN.key_for(name, value)
    }

    async fn list_buckets(
        &self,
        context: &Context,
        token: Option<&str>,
    ) -> Result<(Vec<String>, Option<String>)> {
        list_buckets::page(context, token).await
    }
}

storage_core::register_factory!(GcsFactory::new());
