//! One handle for each set of properties, all on the same connections.

use lru::LruCache;
use parking_lot::Mutex;
use storage_io::{Key, Properties, Result, Storage, keys};

use super::precedence::overruled_by;

/// Vended credentials make each load of a table a new set of properties.
const KEPT: usize = 256;

/// Handles share their budgets only if they agree on these.
const BUDGETS: &[Key] = &[
    keys::MAX_CONNECTIONS,
    keys::MAX_BYTES_IN_FLIGHT,
    keys::RETRY_BUDGET,
];

pub(super) struct Handles {
    base: Storage,
    recent: Mutex<LruCache<Properties, Storage>>,
}

impl Handles {
    pub(super) fn new(base: Storage) -> Self {
        Self {
            base,
            // Bounded by hand: a bounded cache allocates all its room up front.
            recent: Mutex::new(LruCache::unbounded()),
        }
    }

    pub(super) fn base(&self) -> &Storage {
        &self.base
    }

    /// The base, with `properties` for what it leaves unset.
    pub(super) fn get(&self, properties: Properties) -> Result<Storage> {
        if properties.is_empty() {
            return Ok(self.base.clone());
        }
        if let Some(known) = self.recent.lock().get(&properties) {
            return Ok(known.clone());
        }
        let added = self.not_overruled(properties.clone());
        let mut builder = self.base.to_builder().properties(added.iter());
        let mut budgets = added;
        budgets.retain(|name| BUDGETS.iter().any(|key| key.matches(name)));
        if budgets != properties {
            builder = builder.sharing(&self.get(budgets)?);
        }
        let built = builder.build()?;

        let mut recent = self.recent.lock();
        let first = recent.get_or_insert(properties, || built).clone();
        if recent.len() > KEPT {
            recent.pop_lru();
        }
        Ok(first)
    }

    fn not_overruled(&self, mut properties: Properties) -> Properties {
        let given = self.base.base_properties();
        // One catalog's token must not be sent to another.
        let uri = keys::CATALOG_URI;
        let uris = given.get(uri.name()).zip(properties.get(uri.name()));
        if uris.is_some_and(|(a, b)| a.trim_end_matches('/') != b.trim_end_matches('/')) {
            properties.retain(|name| !keys::CATALOG.iter().any(|key| key.matches(name)));
        }
        // A server's properties come mixed with the user's, and it has no say over the cache.
        if properties.iter().any(|(name, _)| uri.matches(name)) {
            properties.retain(|name| !name.starts_with("cache.") && !name.contains(".cache."));
        }
        let is_overruled = overruled_by(given, &self.base);
        properties.retain(|name| !is_overruled(name));
        properties
    }
}
