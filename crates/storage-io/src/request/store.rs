//! An open backend, and what the handle has learned of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;
use storage_core::{Backend, Capabilities};
use tokio::time::Instant;

use super::Resources;
use super::backpressure::Backpressure;
use super::hedge::Hedger;
use crate::cache::StoreCache;
use crate::config::{Plugins, Settings};

/// How long after being throttled the handle holds back.
const THROTTLE_MEMORY: Duration = Duration::from_secs(10);

/// One set of objects, whatever alias, spelling or credentials it is reached by.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct CanonicalStore {
    pub(crate) registration: u64,
    pub(crate) name: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct StoreId {
    pub(crate) canonical: CanonicalStore,
    pub(crate) scope: Option<usize>,
}

pub(crate) struct Store {
    pub(crate) id: StoreId,
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) settings: Settings,
    pub(crate) cache: Option<Arc<StoreCache>>,
    pub(crate) resources: Arc<Resources>,
    pub(crate) hedger: Hedger,
    /// Whether it has refused a read on the condition of the very version that it holds.
    pub(crate) refuses_own_versions: AtomicBool,
    pub(super) backpressure: Backpressure,
    /// The bytes that requests in flight carry, if the handle times them.
    pub(super) sending: AtomicU64,
    throttled_at: Mutex<Option<Instant>>,
    _plugins: Arc<Plugins>,
}

impl Store {
    pub(crate) fn new(
        id: StoreId,
        backend: Arc<dyn Backend>,
        settings: Settings,
        resources: Arc<Resources>,
        plugins: Arc<Plugins>,
        cache: Option<Arc<StoreCache>>,
    ) -> Self {
        Self {
            backpressure: Backpressure::new(resources.retry_budget, settings.total_timeout),
            sending: AtomicU64::new(0),
            id,
            backend,
            settings,
            cache,
            resources,
            hedger: Hedger::default(),
            refuses_own_versions: AtomicBool::new(false),
            throttled_at: Mutex::new(None),
            _plugins: plugins,
        }
    }

    pub(crate) fn capabilities(&self) -> Capabilities {
        self.backend.capabilities()
    }

    pub(crate) fn note_throttled(&self) {
        *self.throttled_at.lock() = Some(Instant::now());
    }

    pub(crate) fn is_throttled(&self) -> bool {
        let at = *self.throttled_at.lock();
        at.is_some_and(|at| at.elapsed() < THROTTLE_MEMORY)
    }

    /// How many requests one large job may have in flight now.
    pub(crate) fn concurrency(&self) -> usize {
        let full = self.resources.connections.bulk_count;
        if self.is_throttled() {
            full.div_ceil(8)
        } else {
            full
        }
    }
}
