//! A DataFusion runtime, and a session, over one handle.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::cache::cache_manager::{CacheManager, CacheManagerConfig};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::{SessionConfig, SessionContext};
use storage_io::Storage;

use crate::registry::{Schemes, StoreRegistry};

/// A DataFusion session with default settings, which reads and writes through `storage`.
pub fn context(storage: Storage) -> SessionContext {
    let runtime = runtime(&RuntimeEnv::default(), storage).expect("the defaults are valid");
    SessionContext::new_with_config_rt(SessionConfig::new(), runtime)
}

/// A runtime that serves every URL through `storage`, `file://` included. It has the memory pool,
/// the spill folders and the limits for footers and statistics of `base`, but none of its stores
/// or cached entries. Each scan lists its table, and so sees the files that are there now.
///
/// A store that is registered for a scheme and authority is used there in place of the handle.
/// The runtime then caches nothing, as DataFusion could take that store's files for another's.
pub fn runtime(base: &RuntimeEnv, storage: Storage) -> Result<Arc<RuntimeEnv>> {
    limited_runtime(base, storage, Schemes::All)
}

pub(crate) fn limited_runtime(
    base: &RuntimeEnv,
    storage: Storage,
    allowed_schemes: Schemes,
) -> Result<Arc<RuntimeEnv>> {
    let caches = &base.cache_manager;
    let empty = CacheManagerConfig::default()
        .with_file_statistics_cache_limit(caches.get_file_statistic_cache_limit())
        // DataFusion would keep a listing for ever, under a path with no bucket.
        .with_list_files_cache_limit(0)
        .with_metadata_cache_limit(caches.get_metadata_cache_limit());
    let cache_manager = CacheManager::try_new(&empty)?;
    let stores = StoreRegistry::new(storage, allowed_schemes, cache_manager.clone());
    Ok(Arc::new(RuntimeEnv {
        cache_manager,
        object_store_registry: Arc::new(stores),
        ..base.clone()
    }))
}
