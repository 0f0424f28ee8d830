//! Azure Blob Storage and Data Lake Storage, through the Blob API.
//!
//! Linking this crate registers `abfs`, `abfss`, `wasb`, `wasbs` and `az`. These name one object:
//!
//! - `abfss://container@account.dfs.core.windows.net/key`
//! - `wasbs://container@account.blob.core.windows.net/key`
//! - `az://container/key`, with the property `adls.account-name` set to `account`
//!
//! ```
//! use storage_azure as _;
//! use storage_io::{Capability, Storage};
//!
//! let storage = Storage::from_properties([("adls.sas-token.lake", "sv=2023-11-03&sig=c2ln")])?;
//! let capabilities = storage.capabilities("abfss://tables@lake.dfs.core.windows.net/")?;
//! assert!(capabilities.has(Capability::CompareAndSwap));
//! # Ok::<(), storage_io::Error>(())
//! ```

mod account;
mod auth;
mod blob;
mod connection_string;
mod container;
mod encryption;
mod errors;
mod foreign;
mod keys;
mod names;

use std::sync::Arc;

use storage_cloud::ForeignKeys;
use storage_core::{Backend, Context, Factory, Key, Location, Properties, Result, async_trait};

use crate::blob::BlobStore;
use crate::container::Container;

const SCHEMES: &[&str] = &["abfs", "abfss", "wasb", "wasbs", "az"];

/// Opens Azure containers. A private [`Registry`](storage_core::Registry) needs it by name; the
/// global one has it once this crate is linked.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct AzureFactory;

impl AzureFactory {
    /// The factory of `abfs`, `abfss`, `wasb`, `wasbs` and `az`.
    pub fn new() -> Self {
        Self
    }
}

#[async_trait]
impl Factory for AzureFactory {
    fn schemes(&self) -> Vec<String> {
        SCHEMES.iter().map(|&scheme| scheme.to_owned()).collect()
    }

    fn open(&self, context: &Context) -> Result<Arc<dyn Backend>> {
        Ok(Arc::new(BlobStore::open(context)?))
    }

    fn keys(&self) -> Vec<Key> {
        storage_cloud::with_shared_keys(keys::AZURE)
    }

    fn key_for(&self, name: &str, value: &str) -> Option<Key> {
        foreign::FOREIGN.key_for(name, value)
    }

    fn is_for_other_stores(&self, name: &str, store: &str) -> bool {
        let account = store.split_once('@').map_or(store, |(_, host)| host);
        ForeignKeys::is_for_other_stores(name, account.split('.').next().unwrap_or(account))
    }

    fn store_name(&self, location: &Location, properties: &Properties) -> String {
        // What cannot be named cannot be opened either, and `open` says why.
        Container::name_of(location, properties).unwrap_or_else(|_| location.authority().to_owned())
    }

    fn narrow(&self, location: &Location, properties: &mut Properties) {
        if let Some(account) = container::account_at(location, properties) {
            auth::keep_only(&account, properties);
        }
    }

    async fn list_buckets(
        &self,
        context: &Context,
        token: Option<&str>,
    ) -> Result<(Vec<String>, Option<String>)> {
        blob::list_containers::page(context, token).await
    }
}

storage_core::register_factory!(AzureFactory::new());
