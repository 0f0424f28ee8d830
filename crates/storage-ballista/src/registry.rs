//! DataFusion's stores, all from one handle.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::cache::cache_manager::CacheManager;
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::object_store::ObjectStore;
use parking_lot::RwLock;
use storage_io::{Error, ErrorKind, Storage};
use storage_object_store::v0_13::Adapter;
use url::{Position, Url};

/// What a registry serves, of the schemes that its handle does.
#[derive(Clone, Debug)]
pub(crate) enum Schemes {
    All,
    AllButDisk,
    /// With their aliases.
    Only(Vec<String>),
}

impl Schemes {
    fn check(&self, asked: &str) -> storage_io::Result<()> {
        let rule = match self {
            Self::AllButDisk if asked == "file" => "unless `allow_schemes` names it".to_owned(),
            Self::Only(allowed) if !allowed.iter().any(|scheme| scheme == asked) => {
                format!("only: {}", allowed.join(", "))
            }
            _ => return Ok(()),
        };
        let why = format!("this cluster does not serve `{asked}`, {rule}");
        Err(Error::new(ErrorKind::PermissionDenied, why))
    }
}

pub(crate) struct StoreRegistry {
    storage: Storage,
    allowed_schemes: Schemes,
    registered: RwLock<BTreeMap<String, Arc<dyn ObjectStore>>>,
    caches: Arc<CacheManager>,
}

impl StoreRegistry {
    pub(crate) fn new(
        storage: Storage,
        allowed_schemes: Schemes,
        caches: Arc<CacheManager>,
    ) -> Self {
        Self {
            storage,
            allowed_schemes,
            registered: RwLock::default(),
            caches,
        }
    }

    /// These caches know a file by its path, size and time, but not its bucket. An adapter's times
    /// tell buckets apart; another store's may not.
    fn stop_caching_by_path(&self) {
        self.caches.get_file_metadata_cache().update_cache_limit(0);
        if let Some(statistics) = self.caches.get_file_statistic_cache() {
            statistics.update_cache_limit(0);
        }
    }

    pub(crate) fn find(&self, url: &Url) -> storage_io::Result<Arc<dyn ObjectStore>> {
        if let Some(store) = self.registered.read().get(&root(url)) {
            return Ok(store.clone());
        }
        self.allowed_schemes.check(url.scheme())?;
        // Adapters need no cache: the handle keeps the backends.
        let adapter = Adapter::new(self.storage.clone(), &url[..Position::BeforePath])?;
        Ok(Arc::new(adapter))
    }
}

impl ObjectStoreRegistry for StoreRegistry {
    fn register_store(
        &self,
        url: &Url,
        store: Arc<dyn ObjectStore>,
    ) -> Option<Arc<dyn ObjectStore>> {
        self.stop_caching_by_path();
        self.registered.write().insert(root(url), store)
    }

    fn deregister_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        let root = root(url);
        self.registered.write().remove(&root).ok_or_else(|| {
            let why = format!("no store is registered for {root}");
            external(Error::new(ErrorKind::InvalidConfig, why))
        })
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        self.find(url).map_err(external)
    }
}

impl fmt::Debug for StoreRegistry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreRegistry")
            .field("schemes", &self.storage.schemes())
            .field("registered", &self.registered.read().keys())
            .finish()
    }
}

/// The user is kept, unlike in DataFusion's own registry: on Azure it is the container.
fn root(url: &Url) -> String {
    let (scheme, host) = (
        url.scheme(),
        &url[Position::BeforeHost..Position::AfterPort],
    );
    match url.username() {
        "" => format!("{scheme}://{host}"),
        user => format!("{scheme}://{user}@{host}"),
    }
}

pub(crate) fn external(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error.not_applied()))
}
