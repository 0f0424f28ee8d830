//! Opening a REST catalog from properties.

use std::collections::HashMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;

use iceberg::encryption::kms::KmsClientFactory;
use iceberg::io::StorageFactory;
use iceberg::{CatalogBuilder, Result, Runtime};
use iceberg_catalog_rest::AuthManager;
use lru::LruCache;
use parking_lot::Mutex;
use storage_io::{Properties, Storage};

use super::RestCatalog;
use super::config::settle_login;
use crate::catalog::tables::{Options, Tables};
use crate::error::invalid;

/// How many tables' access is remembered. A commit to any other costs a load first.
const REMEMBERED_TABLES: NonZeroUsize = NonZeroUsize::new(256).unwrap();

/// Opens a [`RestCatalog`]. It takes the properties of iceberg-rust's builder, and needs no storage factory.
#[derive(Default)]
#[must_use]
pub struct RestCatalogBuilder {
    options: Options,
    auth_manager: Option<Arc<dyn AuthManager>>,
}

impl RestCatalogBuilder {
    /// Starts from this handle, in place of a new one. Its settings win over the properties and
    /// over the server's, but for those vended for a prefix.
    pub fn with_storage(mut self, storage: Storage) -> Self {
        self.options.handles = storage.into();
        self
    }

    /// Authenticates the catalog's own calls with `manager`. Renewal and signing use the
    /// properties `token`, `credential`, `header.*` and `rest.*` alone.
    pub fn with_auth_manager(mut self, manager: impl AuthManager + 'static) -> Self {
        self.auth_manager = Some(Arc::new(manager));
        self
    }

    async fn open(mut self, mut given: HashMap<String, String>) -> Result<RestCatalog> {
        let uri = given.get_mut("uri").filter(|uri| !uri.trim().is_empty());
        let uri = uri.ok_or_else(|| invalid("set the property `uri` to the catalog's URL"))?;
        *uri = uri.trim().trim_end_matches('/').to_owned();
        if self.auth_manager.is_none() {
            settle_login(&mut given)?;
        }
        // Later the user's settings of the cache could not be told from the server's.
        let mut cache: Properties = given.iter().collect();
        cache.retain(|name| name.starts_with("cache."));
        if !cache.is_empty() {
            self.options.handles = self.options.handles.handle(cache)?.into();
        }
        Ok(RestCatalog {
            tables: Arc::new(Tables::new(self.options, &given).await?),
            client: Arc::default(),
            auth_manager: self.auth_manager,
            given: Arc::new(given),
            recent: Arc::new(Mutex::new(LruCache::new(REMEMBERED_TABLES))),
            table_tokens: Arc::new(Mutex::new(LruCache::new(REMEMBERED_TABLES))),
        })
    }
}

impl CatalogBuilder for RestCatalogBuilder {
    type C = RestCatalog;

    /// Sends tables' files through `factory`. Vended credentials reach it as `scope.*` properties,
    /// which only a [`FileIoFactory`](crate::FileIoFactory) reads.
    fn with_storage_factory(mut self, factory: Arc<dyn StorageFactory>) -> Self {
        self.options.factory = Some(factory);
        self
    }

    fn with_kms_client_factory(mut self, factory: Arc<dyn KmsClientFactory>) -> Self {
        self.options.kms = Some(factory);
        self
    }

    fn with_runtime(mut self, runtime: Runtime) -> Self {
        self.options.runtime = Some(runtime);
        self
    }

    fn load(
        self,
        _name: impl Into<String>,
        properties: HashMap<String, String>,
    ) -> impl Future<Output = Result<RestCatalog>> + Send {
        self.open(properties)
    }
}

impl fmt::Debug for RestCatalogBuilder {
    /// An auth manager may hold a secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RestCatalogBuilder")
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
