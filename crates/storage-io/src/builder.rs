//! Configuring a handle.

use std::fmt;
use std::sync::Arc;

use storage_core::{CredentialProvider, Error, Registry, RequestSigner, Result, keys};

use crate::cache::CacheSettings;
use crate::config::{AccessConfig, Config, KnownKeys, Plugins, Prefix, Scope, Settings};
use crate::request::Resources;
use crate::router::Router;
use crate::{Layer, Storage};

/// Configures a [`Storage`]. A bad setting is reported by [`build`](Self::build).
#[derive(Clone, Default)]
#[must_use]
pub struct StorageBuilder {
    config: Config,
    registry: Option<Registry>,
    resources: Option<Arc<Resources>>,
    first_error: Option<Error>,
}

impl StorageBuilder {
    pub(crate) fn resume(config: Config, registry: Registry) -> Self {
        Self {
            config,
            registry: Some(registry),
            ..Self::default()
        }
    }

    /// Sets one property.
    pub fn property(mut self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        self.config.base.properties.set(name, value);
        self
    }

    /// Sets many properties. A catalog's can be passed whole: foreign ones are ignored, unless one
    /// says where a store's data goes, who writes it or how it is encrypted, and none of ours
    /// does. Calls to that store are then `InvalidConfig`.
    pub fn properties(
        mut self,
        properties: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        self.config.base.properties.extend(properties);
        self
    }

    /// Sets properties that hold only under `prefix`: a folder, a bucket or a bare scheme.
    ///
    /// They are laid over those of shorter prefixes and of the handle. A scope that sets any
    /// credential inherits none.
    pub fn scope(
        self,
        prefix: impl AsRef<str>,
        properties: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        let access = AccessConfig::of(properties.into_iter().collect());
        self.add_scope(prefix.as_ref(), access, false)
    }

    /// Adds credentials that a catalog vended for `prefix`.
    ///
    /// Like [`scope`](Self::scope), and from now on a cloud location that no scope has
    /// credentials for is `CredentialsMissing`: the environment's are not used instead.
    pub fn vended(
        self,
        prefix: impl AsRef<str>,
        properties: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        let access = AccessConfig::of(properties.into_iter().collect());
        self.add_scope(prefix.as_ref(), access, true)
    }

    /// Takes credentials from `provider`. Such a handle cannot be serialized; one that must
    /// travel names its provider instead, with `register_credential_provider!`.
    pub fn credential_provider(mut self, provider: impl CredentialProvider) -> Self {
        self.config.base.provider = Some(Arc::new(provider));
        self
    }

    /// Like [`credential_provider`](Self::credential_provider), under `prefix` only.
    pub fn credential_provider_for(
        self,
        prefix: impl AsRef<str>,
        provider: impl CredentialProvider,
    ) -> Self {
        let access = AccessConfig {
            provider: Some(Arc::new(provider)),
            ..AccessConfig::default()
        };
        self.add_scope(prefix.as_ref(), access, false)
    }

    /// Has `signer` sign the requests of backends that can use one. Such a handle cannot be serialized; one that must travel
    /// names its signer instead, with `register_signer!`.
    pub fn signer(mut self, signer: impl RequestSigner) -> Self {
        self.config.base.signer = Some(Arc::new(signer));
        self
    }

    /// Uses a private registry in place of the global one.
    pub fn registry(mut self, registry: Registry) -> Self {
        self.registry = Some(registry);
        self
    }

    /// Serves only these schemes and their aliases. Any other is `PermissionDenied`, so that a
    /// server never follows a client's location to local disk.
    pub fn allow_schemes(self, schemes: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let schemes: Vec<_> = schemes.into_iter().map(|s| s.as_ref().to_owned()).collect();
        self.property(keys::ALLOWED_SCHEMES.name(), schemes.join(","))
    }

    /// Wraps every backend in `layer`. A later layer wraps an earlier one. A handle with layers
    /// cannot be serialized.
    pub fn layer(mut self, layer: impl Layer) -> Self {
        self.config.layers.push((None, Arc::new(layer)));
        self
    }

    /// Like [`layer`](Self::layer), for one scheme and its aliases.
    pub fn layer_for(mut self, scheme: impl AsRef<str>, layer: impl Layer) -> Self {
        let scheme = scheme.as_ref().trim().trim_end_matches([':', '/']);
        let entry = (Some(scheme.to_owned()), Arc::new(layer) as _);
        self.config.layers.push(entry);
        self
    }

    /// Uses the connections, budgets and counters of `other`, as a handle for one table's vended
    /// credentials should. Credentials are shared only where the settings for them are equal.
    ///
    /// The budgets stay as `other` set them: `io.max-connections`, `io.max-bytes-in-flight` and
    /// `retry.budget` have no effect here until the handle is serialized.
    pub fn sharing(mut self, other: &Storage) -> Self {
        self.resources = Some(other.router.resources.clone());
        self
    }

    /// Makes the waits between retries repeatable, for simulations. The seed is not serialized.
    pub fn jitter_seed(mut self, seed: u64) -> Self {
        self.config.jitter_seed = Some(seed);
        self
    }

    /// Checks the settings and makes the handle. Nothing is contacted until it is used.
    pub fn build(self) -> Result<Storage> {
        if let Some(error) = self.first_error {
            return Err(error);
        }
        let mut config = self.config;
        let registry = self.registry.unwrap_or_else(|| Registry::global().clone());
        config.gather_scopes()?;
        let known = KnownKeys::of(&registry);
        let mut checker = known.checker();
        let resources = Resources::new(&config.budgets(), config.jitter_seed)?;
        let resources = self.resources.unwrap_or_else(|| Arc::new(resources));
        let mut check = |access: &mut AccessConfig| {
            checker.check(access)?;
            Settings::new(&access.properties, &known.all)?;
            CacheSettings::new(&access.properties)?;
            Plugins::named_by(&access.properties, &resources.shared)
        };
        let mut plugins = vec![check(&mut config.base)?];
        for scope in &mut config.scopes {
            let in_scope = |error: Error| error.context(format!("under `{}`", scope.prefix));
            plugins.push(check(&mut scope.access).map_err(in_scope)?);
        }
        config.plugins = plugins.into();
        let router = Router::new(config, registry, resources)?;
        Ok(Storage::with_router(router))
    }

    fn add_scope(mut self, prefix: &str, access: AccessConfig, is_vended: bool) -> Self {
        match Prefix::parse(prefix) {
            Ok(prefix) => self.config.scopes.push(Scope {
                prefix,
                access,
                is_vended,
            }),
            Err(error) => {
                let error = error.context("the prefix of a scope");
                self.first_error.get_or_insert(error);
            }
        }
        self
    }
}

impl fmt::Debug for StorageBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StorageBuilder")
            .field("properties", &self.config.base.properties)
            .field("scopes", &self.config.scopes.len())
            .finish_non_exhaustive()
    }
}
