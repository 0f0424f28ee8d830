//! Which factory serves which scheme.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::Location as Caller;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::{Mutex, RwLock};

use crate::linked::LinkedFactory;
use crate::location::is_scheme;
use crate::{Error, ErrorKind, Factory, Key, Location, Result};

/// The crates that serve well-known schemes, with their feature in `storage-bundle`.
const KNOWN_CRATES: &[(&[&str], &str, Option<&str>)] = &[
    (&["s3", "s3a", "s3n"], "storage-s3", Some("s3")),
    (&["gs", "gcs"], "storage-gcs", Some("gcs")),
    (
        &["abfs", "abfss", "wasb", "wasbs", "az"],
        "storage-azure",
        Some("azure"),
    ),
    (&["file"], "storage-fs", Some("fs")),
    (&["mem", "memory"], "storage-mem", Some("mem")),
    (&["http", "https"], "storage-opendal", Some("http")),
    (&["webdav", "webdavs"], "storage-opendal", Some("webdav")),
    (&["sftp"], "storage-opendal", Some("sftp")),
    (&["sqlite"], "storage-sqlite", None),
];

/// A factory in a registry.
#[doc(hidden)]
pub struct Registration {
    id: u64,
    /// The crate that linked it in, or the place in the source that registered it.
    origin: String,
    factory: Arc<dyn Factory>,
}

impl Registration {
    /// Differs from that of every other registration in the process.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The factory.
    pub fn factory(&self) -> &dyn Factory {
        &*self.factory
    }
}

impl fmt::Debug for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Registration").field(&self.origin).finish()
    }
}

type Watcher = dyn Fn(&Registration) + Send + Sync;

/// A thread-safe map from schemes to factories. Clones share one map.
#[derive(Clone, Default)]
pub struct Registry(Arc<Shared>);

#[derive(Default)]
struct Shared {
    by_scheme: RwLock<BTreeMap<String, Arc<Registration>>>,
    watchers: Mutex<Vec<Weak<Watcher>>>,
    is_global: bool,
}

impl Registry {
    /// An empty, private registry. It never sees what was registered at link time.
    pub fn new() -> Self {
        Self::default()
    }

    /// The process's registry, which starts with every linked backend.
    ///
    /// # Panics
    ///
    /// If two linked crates claim one scheme. A private registry is the way out.
    pub fn global() -> &'static Self {
        static GLOBAL: OnceLock<Registry> = OnceLock::new();
        GLOBAL.get_or_init(|| {
            let registry = Self(Arc::new(Shared {
                is_global: true,
                ..Shared::default()
            }));
            // Link order differs between builds; a clash should read the same in all.
            let mut linked: Vec<_> = inventory::iter::<LinkedFactory>().collect();
            linked.sort_by_key(|factory| factory.crate_name);
            for factory in linked {
                let claimed = registry.claim((factory.make)(), factory.crate_name.to_owned());
                claimed.unwrap_or_else(|error| panic!("{}", error.message()));
            }
            registry
        })
    }

    /// Registers all of a factory's schemes at once.
    ///
    /// # Panics
    ///
    /// If a scheme is taken or malformed. The registry is then unchanged.
    #[track_caller]
    pub fn register<F: Factory>(&self, factory: F) {
        if let Err(error) = self.try_register(factory) {
            panic!("{}", error.message());
        }
    }

    /// Like [`register`](Self::register), but gives `InvalidConfig` instead of panicking.
    #[track_caller]
    pub fn try_register<F: Factory>(&self, factory: F) -> Result<()> {
        let origin = format!("{} at {}", std::any::type_name::<F>(), Caller::caller());
        self.claim(Arc::new(factory), origin)
    }

    fn claim(&self, factory: Arc<dyn Factory>, origin: String) -> Result<()> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let refuse = |why| Err(Error::new(ErrorKind::InvalidConfig, why));
        let mut schemes = factory.schemes();
        schemes.iter_mut().for_each(|s| s.make_ascii_lowercase());
        let mut by_scheme = self.0.by_scheme.write();
        for scheme in &schemes {
            // A single letter would be read as a Windows drive.
            if !is_scheme(scheme) || scheme.len() < 2 {
                return refuse(format!(
                    "`{origin}` claims `{scheme}`, but a scheme is a letter followed by one or \
                     more letters, digits, `+`, `-` or `.`"
                ));
            }
            if let Some(holder) = by_scheme.get(scheme) {
                return refuse(format!(
                    "the scheme `{scheme}` is claimed by both `{}` and `{origin}`; remove one, or \
                     give the handle a private `Registry` with the one that you want",
                    holder.origin
                ));
            }
        }
        let registration = Arc::new(Registration {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            origin,
            factory,
        });
        by_scheme.extend(schemes.into_iter().map(|s| (s, registration.clone())));
        Ok(())
    }

    /// Removes the factory of `scheme`, with all its aliases, and says whether there was one.
    /// Handles drop its cached backends; calls under way finish.
    pub fn unregister(&self, scheme: &str) -> bool {
        let mut by_scheme = self.0.by_scheme.write();
        let Some(removed) = by_scheme.remove(&scheme.to_ascii_lowercase()) else {
            return false;
        };
        by_scheme.retain(|_, registration| registration.id != removed.id);
        drop(by_scheme);
        let watchers = self.0.watchers.lock().clone();
        for watcher in watchers.iter().filter_map(Weak::upgrade) {
            watcher(&removed);
        }
        true
    }

    /// The registered schemes, sorted.
    pub fn schemes(&self) -> Vec<String> {
        self.0.by_scheme.read().keys().cloned().collect()
    }

    /// Each factory, with the keys that it declares.
    #[doc(hidden)]
    pub fn declared_keys(&self) -> Vec<(Arc<Registration>, Vec<Key>)> {
        let mut seen = std::collections::BTreeSet::new();
        let schemes = self.schemes();
        let registrations = schemes.iter().filter_map(|scheme| self.get(scheme));
        registrations
            .filter(|registration| seen.insert(registration.id()))
            .map(|registration| (registration.clone(), registration.factory().keys()))
            .collect()
    }
}

// For the handle's router. Not public API.
impl Registry {
    /// Calls `watcher` with each registration that is removed, for as long as the caller keeps
    /// the `Arc`.
    #[doc(hidden)]
    pub fn on_unregister(&self, watcher: &Arc<dyn Fn(&Registration) + Send + Sync>) {
        let mut watchers = self.0.watchers.lock();
        if watchers.len() == watchers.capacity() {
            watchers.retain(|watcher| watcher.strong_count() > 0);
            let live = watchers.len();
            watchers.reserve(live);
        }
        watchers.push(Arc::downgrade(watcher));
    }

    /// The registration of `scheme`.
    #[doc(hidden)]
    pub fn get(&self, scheme: &str) -> Option<Arc<Registration>> {
        let by_scheme = self.0.by_scheme.read();
        let found = by_scheme.get(scheme);
        found
            .or_else(|| by_scheme.get(&scheme.to_ascii_lowercase()))
            .cloned()
    }

    /// The registration that serves `location`, or an `UnknownScheme` that says how to get one.
    #[doc(hidden)]
    pub fn resolve(&self, location: &Location) -> Result<Arc<Registration>> {
        let scheme = location.scheme();
        self.get(scheme).ok_or_else(|| {
            let known = match self.schemes().join(", ") {
                none if none.is_empty() => "none".to_owned(),
                some => some,
            };
            let remedy = self.remedy(scheme);
            let why = format!("no backend serves `{scheme}` (known schemes: {known}); {remedy}");
            Error::new(ErrorKind::UnknownScheme, why).at(location)
        })
    }

    fn remedy(&self, scheme: &str) -> String {
        let known = KNOWN_CRATES.iter().find(|(all, ..)| all.contains(&scheme));
        let Some((_, name, feature)) = known else {
            return if self.0.is_global {
                "a backend's crate is linked only once the program names it: add it as a \
                 dependency, and write `use its_name as _;`"
            } else {
                "this is a private registry: `register` a factory in it"
            }
            .to_owned();
        };
        if !self.0.is_global {
            return format!("this is a private registry: `register` the factory of `{name}`");
        }
        let path = name.replace('-', "_");
        let link = format!("depend on `{name}` and link it with `use {path} as _;`");
        match feature {
            Some(feature) => {
                format!("turn on the `{feature}` feature of `storage-bundle`, or {link}")
            }
            None => link,
        }
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Registry").field(&self.schemes()).finish()
    }
}
