//! From a location to the cached backend for its scheme, authority and scope.

mod index;

use std::collections::HashMap;
use std::sync::Arc;

use index::ScopeIndex;
use lru::LruCache;
use parking_lot::Mutex;
use storage_core::__private::Registration;
use storage_core::{
    Backend, Context, Error, ErrorKind, Key, Location, Printable, Properties, Registry, Result,
    keys,
};

use crate::buckets::BucketList;
use crate::cache::StoreCache;
use crate::config::{AccessConfig, Config, Plugins, Prefix, Scope, Settings};
use crate::layered;
use crate::request::{CanonicalStore, Resources, Store, StoreId};

/// The most backends that one handle keeps open.
const CACHED_STORES: usize = 1024;

pub(crate) struct Router {
    pub(crate) config: Config,
    pub(crate) registry: Registry,
    pub(crate) resources: Arc<Resources>,
    allowed_schemes: Option<String>,
    allowed_prefix: Option<Location>,
    cache: Arc<Mutex<Cache>>,
    _evict_on_unregister: Arc<dyn Fn(&Registration) + Send + Sync>,
}

struct Cache {
    /// By registration, root and innermost scope.
    stores: LruCache<(u64, Location, Option<usize>), Arc<Store>>,
    indexes: HashMap<u64, Arc<ScopeIndex>>,
}

/// Where a location leads, before any backend is opened.
struct Route {
    registration: Arc<Registration>,
    canonical: CanonicalStore,
    scopes: Vec<usize>,
}

impl Route {
    fn keys(&self) -> Vec<Key> {
        [keys::COMMON, &self.registration.factory().keys()].concat()
    }

    /// Refuses to open a store without a property that was meant for it.
    fn refuse_dropped(&self, access: &AccessConfig, keys: &[Key]) -> Result<()> {
        let factory = self.registration.factory();
        let mut unfollowed = access.unfollowed(keys);
        let unfollowed =
            unfollowed.find(|(name, _)| !factory.is_for_other_stores(name, &self.canonical.name));
        let why = match (unfollowed, access.left_out(keys)) {
            (Some((name, key)), _) => format!(
                "`{}` is not followed, and ignoring it would change the outcome; set `{}` in its \
                 place, or remove it",
                Printable(name),
                key.name()
            ),
            (_, Some(name)) => format!(
                "`{}` was left out of this handle by a process that does not link this backend; \
                 link it there too",
                Printable(name)
            ),
            (None, None) => return Ok(()),
        };
        Err(Error::new(ErrorKind::InvalidConfig, why))
    }
}

impl Router {
    pub(crate) fn new(
        config: Config,
        registry: Registry,
        resources: Arc<Resources>,
    ) -> Result<Self> {
        let allowed_prefix = config.allowed_prefix()?;
        Ok(Self::within(allowed_prefix, config, registry, resources))
    }

    /// A router with the same limits, for `config`, which is this one's less some properties.
    pub(crate) fn with_fewer_properties(&self, config: Config) -> Self {
        let (registry, resources) = (self.registry.clone(), self.resources.clone());
        Self::within(self.allowed_prefix.clone(), config, registry, resources)
    }

    fn within(
        allowed_prefix: Option<Location>,
        config: Config,
        registry: Registry,
        resources: Arc<Resources>,
    ) -> Self {
        let cache = Arc::new(Mutex::new(Cache {
            // Bounded by hand: a bounded cache allocates all its room up front.
            stores: LruCache::unbounded(),
            indexes: HashMap::new(),
        }));
        let evict: Arc<dyn Fn(&Registration) + Send + Sync> = {
            let cache = cache.clone();
            Arc::new(move |removed| cache.lock().evict(removed.id()))
        };
        registry.on_unregister(&evict);
        Self {
            allowed_schemes: config.allowed_schemes(),
            allowed_prefix,
            config,
            registry,
            resources,
            cache,
            _evict_on_unregister: evict,
        }
    }

    /// The schemes that this handle serves.
    pub(crate) fn schemes(&self) -> Vec<String> {
        let mut schemes = self.registry.schemes();
        schemes.retain(|scheme| self.registry.get(scheme).is_some_and(|r| self.allows(&r)));
        schemes
    }

    pub(crate) fn store(&self, location: &Location) -> Result<Arc<Store>> {
        let route = self.route(location)?;
        let innermost = route.scopes.last().copied();
        let slot = (route.registration.id(), location.with_key(""), innermost);
        if let Some(store) = self.cache.lock().stores.get(&slot) {
            return Ok(store.clone());
        }
        // Opened unlocked, as a factory may be slow. Of racing callers, all use the first.
        let open = |context| route.registration.factory().open(&context);
        let opened = Arc::new(self.open(location, &route, open)?);
        let mut cache = self.cache.lock();
        if !self.serves(location.scheme(), &route.registration) {
            return Ok(opened);
        }
        let store = cache.stores.get_or_insert(slot, || opened).clone();
        if cache.stores.len() > CACHED_STORES {
            cache.stores.pop_lru();
        }
        Ok(store)
    }

    /// A store whose folders are the buckets of `root`'s scheme.
    pub(crate) fn bucket_list(&self, root: &Location) -> Result<Store> {
        let route = self.route(root)?;
        let factory = route.registration.clone();
        self.open(root, &route, |context| {
            Ok(Arc::new(BucketList { factory, context }))
        })
    }

    pub(crate) fn properties(&self, location: &Location) -> Result<Properties> {
        let route = self.route(location)?;
        Ok(self.access(&route, &route.keys()).properties)
    }

    /// Whether `location` is `folder` or lies in it, however each spells its store.
    pub(crate) fn is_within(&self, location: &Location, folder: &Location) -> Result<bool> {
        let store_of = |at| Ok::<_, Error>(self.canonical(&*self.registry.resolve(at)?, at));
        Ok(store_of(location)? == store_of(folder)? && location.key_within(folder.key()).is_some())
    }

    /// Whether `folder` is a whole store.
    pub(crate) fn is_root(&self, folder: &Location) -> Result<bool> {
        let key = folder.key().trim_matches('/');
        let is_drive = folder.scheme() == "file" && key.len() == 2 && key.ends_with(':');
        Ok(key.is_empty() || is_drive || self.registry.resolve(folder)?.factory().is_root(folder))
    }

    /// A router that knows, and allows, only what lies under `prefix`.
    pub(crate) fn narrowed(&self, prefix: &Location) -> Result<Self> {
        let route = self.route(prefix)?;
        let keys = route.keys();
        let mut base = self.access(&route, &keys);
        let is_covered = self.is_covered(&route, &keys);
        if !is_covered && self.is_vended_only(&keys)? {
            base.drop_credentials(&keys, true);
        }
        let limit = keys::ALLOWED_PREFIX;
        base.properties.set(limit.name(), prefix.to_string());
        // Stands for the scopes that were folded into the base.
        let cover = (is_covered && self.is_vended_only(&keys)?).then(|| Scope {
            prefix: Prefix::Folder(prefix.clone()),
            access: AccessConfig::default(),
            is_vended: true,
        });
        let inside = self.index(&route.registration);
        let inside = inside.inside(&route.canonical.name, prefix);
        let inside = inside.into_iter().map(|at| self.config.scopes[at].clone());
        let mut config = Config {
            base,
            scopes: cover.into_iter().chain(inside).collect(),
            layers: self.config.layers.clone(),
            jitter_seed: self.config.jitter_seed,
            plugins: self.config.plugins.clone(),
            relayed: Arc::default(),
        };
        config.retain(|name| keys.iter().any(|key| key.matches(name)));
        let factory = route.registration.factory();
        factory.narrow(prefix, &mut config.base.properties);
        for scope in &mut config.scopes {
            factory.narrow(prefix, &mut scope.access.properties);
        }
        Self::new(config, self.registry.clone(), self.resources.clone())
    }

    fn route(&self, location: &Location) -> Result<Route> {
        let registration = self.registry.resolve(location)?;
        let refuse = |why| Err(Error::new(ErrorKind::PermissionDenied, why));
        if !self.allows(&registration) {
            let allowed = self.schemes().join(", ");
            return refuse(format!("this handle serves only these schemes: {allowed}"));
        }
        if let Some(prefix) = &self.allowed_prefix
            && !self.is_within(location, prefix).unwrap_or(false)
        {
            return refuse(format!("this handle is scoped to {prefix}"));
        }
        let canonical = self.canonical(&registration, location);
        let scopes = if self.config.scopes.is_empty() {
            Vec::new()
        } else {
            self.index(&registration).around(&canonical.name, location)
        };
        Ok(Route {
            registration,
            canonical,
            scopes,
        })
    }

    fn canonical(&self, registration: &Registration, location: &Location) -> CanonicalStore {
        let factory = registration.factory();
        CanonicalStore {
            registration: registration.id(),
            name: factory.store_name(location, &self.config.base.properties),
        }
    }

    fn open(
        &self,
        location: &Location,
        route: &Route,
        open: impl FnOnce(Context) -> Result<Arc<dyn Backend>>,
    ) -> Result<Store> {
        let keys = route.keys();
        if self.is_vended_only(&keys)? && !self.is_covered(route, &keys) {
            let why = "credentials were vended for other prefixes, but none for this one";
            return Err(Error::new(ErrorKind::CredentialsMissing, why));
        }
        let access = self.access(route, &keys);
        self.require_scoped_login(location, route, &access, &keys)?;
        route.refuse_dropped(&access, &keys)?;
        let settings = Settings::new(&access.properties, &keys)?;
        let mut context = Context::new(location, access.properties);
        let plugins = Plugins::named_by(&context.properties, &self.resources.shared)?;
        context.credential_provider = access.provider.or(plugins.provider.clone());
        context.signer = access.signer.or(plugins.signer.clone());
        context.shared = self.resources.shared.clone();
        context.schemes = route.registration.factory().schemes().into();
        context.keys = keys[keys::COMMON.len()..].into();

        let mut backend = open(context.clone())?;
        for (scheme, layer) in &self.config.layers {
            if scheme
                .as_ref()
                .is_none_or(|s| self.serves(s, &route.registration))
            {
                backend = layered(layer.clone(), backend);
            }
        }
        let cache = StoreCache::open(&context, &route.canonical.name, &mut backend)?;
        // No scope changes what the disk lets a process do, so it copies and renames across them.
        let is_disk = location.scheme() == "file";
        let id = StoreId {
            canonical: route.canonical.clone(),
            scope: route.scopes.last().copied().filter(|_| !is_disk),
        };
        let resources = self.resources.clone();
        Ok(Store::new(id, backend, settings, resources, plugins, cache))
    }

    /// A login for every host would go to whichever one a caller names.
    fn require_scoped_login(
        &self,
        location: &Location,
        route: &Route,
        access: &AccessConfig,
        keys: &[Key],
    ) -> Result<()> {
        let is_scoped = |key: &Key| {
            let mut scopes = route.scopes.iter().map(|&at| &self.config.scopes[at]);
            scopes
                .any(|s| matches!(s.prefix, Prefix::Folder(_)) && s.access.properties.contains(key))
        };
        let has_choice = self.allowed_prefix.is_none() && !location.authority().is_empty();
        let mut logins = keys.iter().filter(|key| key.is_for_one_host());
        match logins.find(|key| has_choice && access.properties.contains(key) && !is_scoped(key)) {
            Some(key) => {
                let (name, scheme) = (key.name(), location.scheme());
                let why = format!(
                    "`{name}` would go to any host; tie the login to its own, with \
                     `scope.NAME.prefix={scheme}://HOST/` and `scope.NAME.{name}`"
                );
                Err(Error::new(ErrorKind::InvalidConfig, why))
            }
            None => Ok(()),
        }
    }

    fn access(&self, route: &Route, keys: &[Key]) -> AccessConfig {
        let mut access = self.config.base.clone();
        for &position in &route.scopes {
            access.overlay(&self.config.scopes[position], keys);
        }
        access
    }

    /// Only stores that a catalog can vend for are held to vended credentials.
    fn is_vended_only(&self, keys: &[Key]) -> Result<bool> {
        let is_set = self.config.base.properties.flag(&keys::VENDED_ONLY)?;
        Ok(is_set == Some(true) && keys.contains(&keys::CATALOG_URI))
    }

    fn is_covered(&self, route: &Route, keys: &[Key]) -> bool {
        let mut scopes = route.scopes.iter().map(|&at| &self.config.scopes[at]);
        scopes.any(|scope| scope.is_vended || scope.access.has_credentials(keys))
    }

    fn index(&self, registration: &Registration) -> Arc<ScopeIndex> {
        let mut cache = self.cache.lock();
        let make = || Arc::new(ScopeIndex::new(&self.config, &self.registry, registration));
        let index = cache.indexes.entry(registration.id());
        index.or_insert_with(make).clone()
    }

    fn allows(&self, registration: &Registration) -> bool {
        self.allowed_schemes.as_ref().is_none_or(|list| {
            let schemes = list.split([',', ';', ' ']);
            let mut schemes = schemes.map(|scheme| scheme.trim().trim_end_matches([':', '/']));
            schemes.any(|scheme| self.serves(scheme, registration))
        })
    }

    fn serves(&self, scheme: &str, registration: &Registration) -> bool {
        let serving = self.registry.get(scheme);
        serving.is_some_and(|serving| serving.id() == registration.id())
    }
}

impl Cache {
    fn evict(&mut self, registration: u64) {
        self.indexes.remove(&registration);
        let slots = self.stores.iter().map(|(slot, _)| slot);
        let stale: Vec<_> = slots
            .filter(|slot| slot.0 == registration)
            .cloned()
            .collect();
        for slot in stale {
            self.stores.pop(&slot);
        }
    }
}
