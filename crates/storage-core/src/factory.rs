//! How a backend is opened.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::{
    Backend, CredentialProvider, Error, ErrorKind, Key, Location, Properties, RequestSigner, Result,
};

/// Opens the backends of some schemes.
#[async_trait]
pub trait Factory: Send + Sync + 'static {
    /// The schemes that this serves. They are aliases: `s3://b/k` and `s3a://b/k` are one object.
    fn schemes(&self) -> Vec<String>;

    /// Opens the store at [`Context::root`]. The handle caches the result. This must not wait
    /// on a network: connect on first use.
    fn open(&self, context: &Context) -> Result<Arc<dyn Backend>>;

    /// The properties that its backends read, besides [`keys::COMMON`](crate::keys::COMMON).
    /// Only declared properties are checked up front and travel in a serialized handle.
    fn keys(&self) -> Vec<Key> {
        Vec::new()
    }

    /// The key of its own that does the job of an undeclared property, if that says where data
    /// goes, who writes it or how it is encrypted. `name` is in lower case. Unless that key is set
    /// too, the handle refuses the store with `InvalidConfig`, and names both.
    fn key_for(&self, name: &str, value: &str) -> Option<Key> {
        let _ = (name, value);
        None
    }

    /// Whether a property that [`key_for`](Self::key_for) claimed is only for other stores than
    /// the one named `store`, as another bucket's endpoint is.
    fn is_for_other_stores(&self, name: &str, store: &str) -> bool {
        let _ = (name, store);
        false
    }

    /// One name for all spellings of the store that `location` is in. Locations with equal store
    /// names and keys are one object, and share a backend.
    fn store_name(&self, location: &Location, properties: &Properties) -> String {
        let _ = properties;
        location.authority().to_owned()
    }

    /// Whether `folder` is a whole store even though it has a key, such as a database file. The
    /// handle deletes it only when told to explicitly, as it does a bucket.
    fn is_root(&self, folder: &Location) -> bool {
        let _ = folder;
        false
    }

    /// Removes the properties that are meant for other stores than the one that `location` is
    /// in, such as another account's key, when a handle is scoped to it.
    fn narrow(&self, location: &Location, properties: &mut Properties) {
        let _ = (location, properties);
    }

    /// One attempt at a page of the buckets that the credentials may see: their names, as
    /// authorities, and the token for the next page. [`Context::root`] has no authority.
    async fn list_buckets(
        &self,
        context: &Context,
        token: Option<&str>,
    ) -> Result<(Vec<String>, Option<String>)> {
        let _ = (context, token);
        let why = "this scheme has no buckets to list";
        Err(Error::new(ErrorKind::Unsupported, why))
    }
}

/// What a [`Factory`] is given.
#[derive(Clone)]
#[non_exhaustive]
pub struct Context {
    /// The scheme and authority of the store, with an empty key.
    pub root: Location,
    /// The factory's schemes.
    pub schemes: Arc<[String]>,
    /// The factory's keys.
    pub keys: Arc<[Key]>,
    /// The properties in force: the handle's, overlaid with those of each matching scope.
    pub properties: Properties,
    /// The user's source of credentials. It takes the place of the environment's.
    pub credential_provider: Option<Arc<dyn CredentialProvider>>,
    /// The user's signer. It takes the place of credentials.
    pub signer: Option<Arc<dyn RequestSigner>>,
    /// State shared with the handle's other backends.
    pub shared: SharedState,
}

impl Context {
    /// A context for the store that `location` is in, with no provider, signer or keys.
    pub fn new(location: &Location, properties: Properties) -> Self {
        Self {
            root: location.with_key(""),
            schemes: [location.scheme().to_owned()].into(),
            keys: Arc::default(),
            properties,
            credential_provider: None,
            signer: None,
            shared: SharedState::default(),
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("root", &self.root)
            .field("properties", &self.properties)
            .finish_non_exhaustive()
    }
}

/// Values that the backends of one handle share, such as a connection pool or a token. Each
/// lives for as long as some backend holds it.
#[derive(Clone, Default)]
pub struct SharedState(Arc<Mutex<SharedValues>>);

#[derive(Default)]
struct SharedValues {
    by_name: HashMap<(TypeId, String), Weak<dyn Any + Send + Sync>>,
    sweep_at: usize,
}

impl SharedState {
    /// The live value of type `T` under `name`, or a new one from `make`. The name may hold
    /// secrets. Racing callers may each run `make`, and all get the same value.
    pub fn get_or_make<T: Send + Sync + 'static>(
        &self,
        name: &str,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let slot = (TypeId::of::<T>(), name.to_owned());
        let find = |values: &SharedValues| values.by_name.get(&slot)?.upgrade()?.downcast().ok();
        if let Some(value) = find(&self.0.lock()) {
            return Ok(value);
        }
        // Unlocked, as `make` may ask for other shared values.
        let made = Arc::new(make()?);
        let mut values = self.0.lock();
        if let Some(value) = find(&values) {
            return Ok(value);
        }
        if values.by_name.len() >= values.sweep_at {
            values.by_name.retain(|_, value| value.strong_count() > 0);
            values.sweep_at = 2 * values.by_name.len() + 16;
        }
        values.by_name.insert(slot, Arc::downgrade(&made) as _);
        Ok(made)
    }
}

impl fmt::Debug for SharedState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedState").finish_non_exhaustive()
    }
}
