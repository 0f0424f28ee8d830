//! Serializing a handle for another process, and narrowing it first.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::fmt;
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use storage_core::{
    AuthMethod, Error, ErrorKind, IntoLocation, Key, Properties, Registry, Result, keys,
};

use crate::config::{Config, Grant, KnownKeys, Plugins};
use crate::router::Router;
use crate::{Storage, StorageBuilder};

const FORMAT: u32 = 1;
/// How many received handles stay warm after their last user has dropped them, so that splits
/// that run one after another share a client too.
const KEPT_WARM: usize = 16;

/// Scopes are flattened into the properties, so this layout never needs to change.
#[derive(Serialize, Deserialize)]
struct Wire {
    format: u32,
    #[serde(default)]
    properties: Option<Pairs>,
}

/// When it is read, it keeps only enough pairs to show that there are too many.
#[derive(Default, Serialize)]
#[serde(transparent)]
struct Pairs(BTreeMap<String, String>);

impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Pairs {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of properties")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry()? {
            if self.0.len() <= Properties::MAX_COUNT {
                self.0.insert(name, value);
            }
        }
        Ok(self)
    }
}

impl Pairs {
    fn within_limits(self) -> Result<Self> {
        if self.0.len() > Properties::MAX_COUNT {
            return Err(too_large(Properties::MAX_COUNT, "properties"));
        }
        check_size(
            self.0
                .iter()
                .map(|(name, value)| name.len() + value.len())
                .sum(),
        )?;
        Ok(self)
    }
}

impl Storage {
    /// The largest serialized handle, in bytes.
    pub const MAX_SERIALIZED_SIZE: usize = 64 << 20;

    /// A handle that holds only what is needed under `prefix`, and gives `PermissionDenied`
    /// anywhere else. It shares this handle's connections and budgets.
    ///
    /// This is no security boundary: the credentials that it keeps may reach further, and one
    /// that renews from a catalog keeps the catalog's token.
    pub fn scoped(&self, prefix: impl IntoLocation) -> Result<Self> {
        let prefix = prefix.to_location()?.to_prefix();
        let router = self.router.narrowed(&prefix).map_err(|e| e.at(&prefix))?;
        Ok(Self::with_router(router))
    }

    /// A handle without keys, tokens or foreign properties, for a worker that has credentials of
    /// its own. It neither renews from a catalog nor signs there.
    #[must_use]
    pub fn without_secrets(&self) -> Self {
        let known = KnownKeys::of(&self.router.registry);
        let mut config = self.router.config.clone();
        config.leave_out(|name| known.find(name).is_none());
        config.retain(|name| match known.find(name) {
            Some(key) if Plugins::KEYS.contains(key) => name == key.name(),
            Some(key) => !key.is_secret() && !key.calls_catalog(),
            None => false,
        });
        Self::with_router(self.router.with_fewer_properties(config))
    }

    /// The handle as JSON, which is what `serde_json` gives too. The bytes are secret.
    ///
    /// A handle with a layer, or with a provider or signer that is not named, is `Unsupported`.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let bytes = serde_json::to_vec(&self.to_wire()?);
        let bytes = bytes.map_err(|error| corrupt("cannot be written").with_source(error))?;
        check_size(bytes.len())?;
        Ok(bytes)
    }

    /// Reads [`to_bytes`](Self::to_bytes), on the global registry. Equal handles that arrive in
    /// one process share their clients and credentials.
    ///
    /// Unlike deserializing, this gives a typed error, which never quotes the bytes.
    ///
    /// The bytes must be trusted: they name the endpoints that credentials are sent to.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        // serde's own message would quote the value, which may be a secret.
        let malformed = |error: serde_json::Error| match error.is_eof() {
            true => corrupt("is cut short"),
            false => corrupt(&format!(
                "is malformed at {}:{}",
                error.line(),
                error.column()
            )),
        };
        check_size(bytes.len())?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let header: Header = serde_json::from_slice(bytes).map_err(malformed)?;
        check_format(header.format)?;
        Self::from_wire(serde_json::from_slice(bytes).map_err(malformed)?)
    }

    fn to_wire(&self) -> Result<Wire> {
        let mut config = self.router.config.clone();
        let stays = |why: &str| Err(Error::new(ErrorKind::Unsupported, why));
        if !config.layers.is_empty() {
            return stays("a layer cannot be serialized; add it on the worker, with `to_builder`");
        }
        if config.grants().any(Grant::has_code) {
            return stays(
                "a provider or signer given as a value cannot be serialized; register it with \
                 `register_credential_provider!` or `register_signer!`, and set its name as \
                 `credentials.provider` or `credentials.signer`",
            );
        }
        let known = KnownKeys::of(&self.router.registry);
        let relayed = config.relayed.clone();
        config.leave_out(|name| known.find(name).is_none() && !relayed.contains(name));
        let mut backends = known.factories.iter();
        // What is relayed may be a way to renew.
        if relayed.is_empty() && !backends.any(|(_, keys)| calls_catalog(&config, keys)) {
            config.retain(|name| !keys::CATALOG.iter().any(|key| key.matches(name)));
        }
        let properties = Pairs(config.flatten().into_iter().collect()).within_limits()?;
        Ok(Wire {
            format: FORMAT,
            properties: Some(properties),
        })
    }

    fn from_wire(wire: Wire) -> Result<Self> {
        static RECEIVED: LazyLock<Mutex<Received>> = LazyLock::new(Mutex::default);
        check_format(wire.format)?;
        let properties = wire
            .properties
            .ok_or_else(|| corrupt("has no properties"))?;
        let properties: Properties = properties.within_limits()?.0.into_iter().collect();
        let known = RECEIVED.lock().find(&properties);
        let router = match known {
            Some(router) => router,
            None => {
                let mut config = Config {
                    base: Grant::of(properties.clone()),
                    ..Config::default()
                };
                config.gather_scopes()?;
                let known = KnownKeys::of(Registry::global());
                let names = config.grants().flat_map(|grant| grant.properties.iter());
                let unknown = names.filter(|(name, _)| known.find(name).is_none());
                config.relayed = Arc::new(unknown.map(|(name, _)| name.to_owned()).collect());
                let builder = StorageBuilder::resume(config, Registry::global().clone());
                let built = builder.build()?.router;
                RECEIVED.lock().keep(properties, built)
            }
        };
        if let Some(prefix) = router.config.allowed_prefix()? {
            Registry::global().resolve(&prefix)?;
        }
        Ok(Self { router })
    }
}

/// Whether a backend that declares `declared` would use the catalog's address and token.
fn calls_catalog(config: &Config, declared: &[Key]) -> bool {
    let keys = [keys::COMMON, declared].concat();
    // It is cloned for each scope, so foreign keys and families of any size are left out, and
    // values are cut short: only flags, and whether the rest are set, decide.
    let mut base = config.base.clone();
    let spellings: HashSet<_> = keys.iter().flat_map(Key::spellings).collect();
    let deciding = config.base.properties.iter();
    let deciding = deciding.filter(|(name, _)| spellings.contains(name));
    let cut = deciding.map(|(name, value)| (name, format!("{value:.32}")));
    base.properties = cut.collect();
    let calls = |grant: &Grant| {
        AuthMethod::chosen_by(&grant.properties, declared)
            .is_ok_and(|method| method.calls_catalog())
    };
    let calls_in = |scope| {
        let mut grant = base.clone();
        grant.overlay(scope, &keys);
        calls(&grant)
    };
    declared.iter().any(Key::calls_catalog) && (calls(&base) || config.scopes.iter().any(calls_in))
}

/// The handles that this process has deserialized.
#[derive(Default)]
struct Received {
    live: HashMap<Properties, Weak<Router>>,
    warm: VecDeque<Arc<Router>>,
    sweep_at: usize,
}

impl Received {
    fn find(&mut self, properties: &Properties) -> Option<Arc<Router>> {
        let router = self.live.get(properties)?.upgrade()?;
        self.touch(&router);
        Some(router)
    }

    fn keep(&mut self, properties: Properties, router: Arc<Router>) -> Arc<Router> {
        if let Some(first) = self.find(&properties) {
            return first;
        }
        if self.live.len() >= self.sweep_at {
            self.live.retain(|_, router| router.strong_count() > 0);
            self.sweep_at = 2 * self.live.len() + KEPT_WARM;
        }
        self.live.insert(properties, Arc::downgrade(&router));
        self.touch(&router);
        router
    }

    fn touch(&mut self, router: &Arc<Router>) {
        self.warm.retain(|warm| !Arc::ptr_eq(warm, router));
        self.warm.push_front(router.clone());
        self.warm.truncate(KEPT_WARM);
    }
}

fn check_size(size: usize) -> Result<()> {
    if size > Storage::MAX_SERIALIZED_SIZE {
        return Err(too_large(Storage::MAX_SERIALIZED_SIZE, "bytes"));
    }
    Ok(())
}

fn too_large(limit: usize, unit: &str) -> Error {
    let why = format!("a serialized handle has at most {limit} {unit}; narrow it with `scoped`");
    Error::new(ErrorKind::TooLarge, why)
}

fn check_format(format: u32) -> Result<()> {
    if format != FORMAT {
        let why = format!("the handle has format {format}, and this release reads {FORMAT}");
        return Err(Error::new(ErrorKind::Unsupported, why));
    }
    Ok(())
}

fn corrupt(problem: &str) -> Error {
    Error::new(
        ErrorKind::Corrupt,
        format!("the serialized handle {problem}"),
    )
    .not_applied()
}

impl Serialize for Storage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let wire = self.to_wire().map_err(serde::ser::Error::custom)?;
        wire.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Storage {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_wire(Wire::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
