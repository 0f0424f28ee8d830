//! What a scheduler and an executor both do: give a query the stores and caches of its handle.

mod codec;
#[cfg(feature = "executor")]
mod executor;
#[cfg(feature = "scheduler")]
mod scheduler;
mod stores;

use std::sync::Arc;

use ballista_core::ConfigProducer;
use ballista_core::utils::default_config_producer;
use datafusion::execution::cache::cache_manager::{CacheManager, CacheManagerConfig};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionConfig;
use lru::LruCache;
use parking_lot::Mutex;
use storage_io::{Error, ErrorKind, Result, Storage, keys};
use stores::NodeStores;

use crate::Cluster;
use crate::registry::StoreRegistry;
use crate::seal::Opened;
use crate::setting::HandleSetting;

impl Cluster {
    /// The handle that came with a query or a task.
    fn received<'a>(&self, config: &'a SessionConfig) -> Result<&'a Opened> {
        match config.options().extensions.get() {
            Some(HandleSetting::Received(Some(received))) => received.open(&self.key),
            _ => {
                let why = "the query came with no storage handle; set up its client with \
                           `Cluster::client`, and the scheduler with `Cluster::scheduler`";
                Err(Error::new(ErrorKind::CredentialsMissing, why).not_applied())
            }
        }
    }
}

struct Node {
    cluster: Cluster,
    /// By the handle's own bytes. A session's id proves nothing, as its client chooses it.
    kept: Mutex<LruCache<Arc<[u8]>, Kept>>,
    capacity: usize,
}

/// What outlasts a query: connections, renewed credentials and Parquet footers.
#[derive(Clone)]
struct Kept {
    storage: Storage,
    caches: Arc<CacheManager>,
}

impl Node {
    fn new(cluster: &Cluster, capacity: usize) -> Self {
        Self {
            cluster: cluster.clone(),
            kept: Mutex::new(LruCache::unbounded()),
            // With none, each task would open its own connections and renew for itself.
            capacity: capacity.max(1),
        }
    }

    /// `base`, with no store or cache but the handle's. With no handle, each store gives the error.
    fn runtime(
        &self,
        base: &RuntimeEnv,
        handle: Result<Arc<[u8]>>,
    ) -> datafusion::error::Result<Arc<RuntimeEnv>> {
        // A kept listing would hide new files from later queries. And Ballista shares a cache of
        // statistics among all sessions, unless the first has none.
        let footers_only = CacheManagerConfig::default()
            .with_list_files_cache_limit(0)
            .with_file_statistics_cache_limit(0)
            .with_metadata_cache_limit(base.cache_manager.get_metadata_cache_limit());
        let empty = CacheManager::try_new(&footers_only)?;
        let kept = handle.and_then(|handle| self.keep(handle, &empty));
        let (storage, cache_manager) = match kept {
            Ok(Kept { storage, caches }) => (Ok(storage), caches),
            Err(error) => (Err(error), empty),
        };
        let (allowed, caches) = (self.cluster.allowed_schemes.clone(), cache_manager.clone());
        let stores = NodeStores(storage.map(|it| StoreRegistry::new(it, allowed, caches)));
        Ok(Arc::new(RuntimeEnv {
            cache_manager,
            object_store_registry: Arc::new(stores),
            ..base.clone()
        }))
    }

    fn keep(&self, handle: Arc<[u8]>, empty: &Arc<CacheManager>) -> Result<Kept> {
        if let Some(kept) = self.kept.lock().get(&handle) {
            return Ok(kept.clone());
        }
        let mut storage = Storage::from_bytes(&handle)?;
        if !self.cluster.lends_own_credentials {
            let builder = storage.to_builder();
            storage = builder
                .property(keys::USE_ENVIRONMENT.name(), "false")
                .build()?;
        }
        let new = Kept {
            storage,
            caches: empty.clone(),
        };
        let mut all = self.kept.lock();
        let kept = all.get_or_insert(handle, || new).clone();
        if all.len() > self.capacity {
            all.pop_lru();
        }
        Ok(kept)
    }
}

/// Ballista drops a client's setting unless the receiving config has a place for it.
fn accepting_handles(given: Option<ConfigProducer>) -> ConfigProducer {
    let given = given.unwrap_or_else(|| Arc::new(default_config_producer));
    Arc::new(move || given().with_option_extension(HandleSetting::Received(None)))
}
