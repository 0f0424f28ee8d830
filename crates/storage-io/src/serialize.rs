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

use crate::config::{AccessConfig, Config, KnownKeys, Plugins};
use crate::router::Router;
use crate::{Storage, StorageBuilder};

const FORMAT: u32 = 1;
/// How many received handles stay warm after their last user has dropped them, so that splits
/// that run one after another share a client too.
const KEPT_WARM: usize = 16;

/// Scopes are flattened into the properties, so this layout never needs to change.
#[derive(Serialize, Deserialize)]
struct SerializedHandle {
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
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// let table = storage.scoped("mem://lake/t/")?;
    /// let outside = table.read("mem://lake/other").await.unwrap_err();
    /// assert_eq!(outside.kind(), ErrorKind::PermissionDenied);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `InvalidLocation`, `UnknownScheme`, or `PermissionDenied` if this handle does not serve
    /// `prefix`.
    pub fn scoped(&self, prefix: impl IntoLocation) -> Result<Self> {
        let prefix = prefix.to_location()?.to_prefix();
        let router = self.router.narrowed(&prefix).map_err(|e| e.at(&prefix))?;
        Ok(Self::with_router(router))
    }

    /// A handle without keys, tokens or foreign properties, for a worker that has credentials of
    /// its own. It neither renews from a catalog nor signs there.
    ///
    /// It cannot fail.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # fn main() -> Result<()> {
    /// let storage = Storage::from_properties([("token", "secret")])?;
    /// assert_eq!(storage.without_secrets().base_properties().get("token"), None);
    /// # Ok(()) }
    /// ```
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
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// let for_a_worker = storage.scoped("mem://lake/t/")?.to_bytes()?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `Unsupported` if the handle has a layer, or a provider or signer that is not named.
    /// `TooLarge` past [`MAX_SERIALIZED_SIZE`](Self::MAX_SERIALIZED_SIZE) or 250,000 properties.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let bytes = serde_json::to_vec(&self.to_serialized()?);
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
    ///
    /// Some serde formats, such as postcard, drop the text of an error. Where the cause matters,
    /// put the result of `to_bytes` inside such a format.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// let on_the_worker = Storage::from_bytes(&storage.to_bytes()?)?;
    /// assert_eq!(Storage::from_bytes(b"{").unwrap_err().kind(), ErrorKind::Corrupt);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - `Corrupt` if the bytes are cut or malformed, and `TooLarge` past the limits of `to_bytes`.
    /// - `Unsupported` for a newer format.
    /// - `InvalidConfig` for a bad setting, or a provider or signer that is not linked.
    /// - `UnknownScheme` if the handle is scoped to a scheme that is not linked.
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
        Self::from_serialized(serde_json::from_slice(bytes).map_err(malformed)?)
    }

    fn to_serialized(&self) -> Result<SerializedHandle> {
        let mut config = self.router.config.clone();
        let stays = |why: &str| Err(Error::new(ErrorKind::Unsupported, why));
        if !config.layers.is_empty() {
            return stays("a layer cannot be serialized; add it on the worker, with `to_builder`");
        }
        if config
            .access_configs()
            .any(AccessConfig::has_provider_or_signer)
        {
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
        Ok(SerializedHandle {
            format: FORMAT,
            properties: Some(properties),
        })
    }

    fn from_serialized(serialized: SerializedHandle) -> Result<Self> {
        static RECEIVED: LazyLock<Mutex<DeserializedHandles>> = LazyLock::new(Mutex::default);
        check_format(serialized.format)?;
        let properties = serialized
            .properties
            .ok_or_else(|| corrupt("has no properties"))?;
        let properties: Properties = properties.within_limits()?.0.into_iter().collect();
        let known = RECEIVED.lock().find(&properties);
        let router = match known {
            Some(router) => router,
            None => {
                let mut config = Config {
                    base: AccessConfig::of(properties.clone()),
                    ..Config::default()
                };
                config.gather_scopes()?;
                let known = KnownKeys::of(Registry::global());
                let names = config
                    .access_configs()
                    .flat_map(|access| access.properties.iter());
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
    let calls = |access: &AccessConfig| {
        AuthMethod::chosen_by(&access.properties, declared)
            .is_ok_and(|method| method.calls_catalog())
    };
    let calls_in = |scope| {
        let mut access = base.clone();
        access.overlay(scope, &keys);
        calls(&access)
    };
    declared.iter().any(Key::calls_catalog) && (calls(&base) || config.scopes.iter().any(calls_in))
}

/// The handles that this process has deserialized.
#[derive(Default)]
struct DeserializedHandles {
    live: HashMap<Properties, Weak<Router>>,
    warm: VecDeque<Arc<Router>>,
    sweep_at: usize,
}

impl DeserializedHandles {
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
        let serialized = self.to_serialized().map_err(serde::ser::Error::custom)?;
        serialized.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Storage {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_serialized(SerializedHandle::deserialize(deserializer)?)
            .map_err(serde::de::Error::custom)
    }
}
