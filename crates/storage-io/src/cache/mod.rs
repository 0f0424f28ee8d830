//! The read cache: what is kept, under which names, and for whom. `read/cached.rs` reads through it.

mod disk;
mod flights;
mod folder;
mod format;
mod invalidate;
mod memory;
mod object;
mod settings;
mod tiers;

use std::sync::Arc;

pub(crate) use flights::{Flight, Patience, Turn};
use format::Id;
pub(crate) use format::{BLOCK, Head, Series};
use invalidate::Invalidate;
pub(crate) use object::CachedObject;
pub(crate) use settings::CacheSettings;
use storage_core::{Backend, Capability, Context, Location, Result, keys};
use tiers::Tiers;

use crate::layered;

/// The cache, as one open store sees it.
pub(crate) struct StoreCache {
    tiers: Arc<Tiers>,
    settings: CacheSettings,
    /// The scheme and store, the same under every alias, endpoint and credential.
    store: Id,
    /// All that decides which bytes a key leads to. Blocks are shared only where this is equal.
    address: Id,
    /// Stands for the credentials of a backend that cannot name them.
    instance: Id,
    is_on_disk: bool,
    /// Whether an equal version proves equal bytes.
    has_strong_versions: bool,
}

impl StoreCache {
    /// The cache of the store `name`, if it has one. `backend` then tells it of each change.
    pub(crate) fn open(
        context: &Context,
        name: &str,
        backend: &mut Arc<dyn Backend>,
    ) -> Result<Option<Arc<Self>>> {
        let Some(settings) = CacheSettings::new(&context.properties)? else {
            return Ok(None);
        };
        let (origin, instance) = (backend.origin(), Id::random());
        let scheme = context.schemes.iter().min().map_or("", String::as_str);
        // A file's version is its time, which an edit within one tick keeps, and so does `touch -r`.
        let is_disk = context.root.scheme() == "file";
        let cache = Arc::new(Self {
            tiers: Tiers::at(&settings.dir)?,
            is_on_disk: !origin.is_private && settings.max_size > 0,
            settings,
            store: Id::of([scheme, name]),
            address: match origin.is_private {
                true => instance,
                false => address(context, origin.address.as_deref()),
            },
            instance,
            has_strong_versions: backend.capabilities().has(Capability::Versions) && !is_disk,
        });
        *backend = layered(Arc::new(Invalidate(cache.clone())), backend.clone());
        Ok(Some(cache))
    }

    /// For one read of `at`, unless no check could show a copy of it to be current.
    pub(crate) fn object(self: &Arc<Self>, at: &Location) -> Option<CachedObject> {
        let is_immutable = self.settings.immutable.is_match(at.key());
        (is_immutable || self.has_strong_versions)
            .then(|| CachedObject::new(self.clone(), self.id_of(at), is_immutable))
    }

    fn id_of(&self, at: &Location) -> Id {
        self.store.and(at.key())
    }
}

/// A backend's own settings count too, as a proxy may lead anywhere. With no `endpoint`, so does
/// its login, which may choose the files that it sees.
fn address(context: &Context, endpoint: Option<&str>) -> Id {
    let mut keys: Vec<_> = context.keys.iter().collect();
    if endpoint.is_some() {
        keys.retain(|key| !key.is_credential() && !keys::CATALOG.contains(key));
    }
    let properties = context.properties.iter();
    let own = properties.filter(|(name, _)| keys.iter().any(|key| key.matches(name)));
    let own = own.flat_map(|(name, value)| [name, value]);
    Id::of(std::iter::once(endpoint.unwrap_or_default()).chain(own))
}
