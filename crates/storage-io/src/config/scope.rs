//! Settings that hold under one prefix, and how they combine with those around them.

use std::fmt;
use std::sync::Arc;

use storage_core::{
    CredentialProvider, ErrorKind, Key, Location, Properties, RequestSigner, Result, Role, keys,
};

#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) prefix: Prefix,
    pub(crate) access: AccessConfig,
    pub(crate) is_vended: bool,
}

#[derive(Debug, Clone)]
pub(crate) enum Prefix {
    Scheme(String),
    Folder(Location),
}

impl Prefix {
    /// Reads a location, or a bare scheme as `s3`, `s3:` or `s3://`.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let scheme = text.strip_suffix("://").or(text.strip_suffix(':'));
        let scheme = scheme.unwrap_or(text);
        if !scheme.contains([':', '/'])
            && let Ok(root) = Location::parse(&format!("{scheme}://"))
        {
            return Ok(Self::Scheme(root.scheme().to_owned()));
        }
        match Location::parse(text) {
            Ok(location) => Ok(Self::Folder(location.to_prefix())),
            Err(error) => Err(error.with_kind(ErrorKind::InvalidConfig)),
        }
    }

    pub(crate) fn scheme(&self) -> &str {
        match self {
            Self::Scheme(scheme) => scheme,
            Self::Folder(location) => location.scheme(),
        }
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scheme(scheme) => scheme.fmt(f),
            Self::Folder(location) => location.fmt(f),
        }
    }
}

const CATALOG_AUTH: &[Key] = &[
    keys::CATALOG_TOKEN,
    keys::CATALOG_TABLE_TOKEN,
    keys::CATALOG_CREDENTIAL,
];

/// No scope sets these, not even for a handle that is narrowed to it.
const WHOLE_HANDLE: &[Key] = &[
    keys::ALLOWED_PREFIX,
    keys::ALLOWED_SCHEMES,
    keys::CACHE_DIR,
    keys::CACHE_MAX_SIZE,
    keys::CACHE_MEMORY_SIZE,
    keys::MAX_BYTES_IN_FLIGHT,
    keys::MAX_CONNECTIONS,
    keys::RETRY_BUDGET,
    keys::USE_ENVIRONMENT,
    keys::VENDED_ONLY,
];

fn is_among(keys: &[Key], name: &str) -> bool {
    keys.iter().any(|key| key.matches(name))
}

/// Properties, and the user's code that stands in for credentials.
#[derive(Clone, Default)]
pub(crate) struct AccessConfig {
    pub(crate) properties: Properties,
    pub(crate) provider: Option<Arc<dyn CredentialProvider>>,
    pub(crate) signer: Option<Arc<dyn RequestSigner>>,
}

impl AccessConfig {
    pub(crate) fn of(properties: Properties) -> Self {
        Self {
            properties,
            ..Self::default()
        }
    }

    pub(crate) fn has_provider_or_signer(&self) -> bool {
        self.provider.is_some() || self.signer.is_some()
    }

    pub(crate) fn has_credentials(&self, keys: &[Key]) -> bool {
        let mut credentials = keys.iter().filter(|key| key.is_credential());
        self.has_provider_or_signer() || credentials.any(|key| self.properties.contains(key))
    }

    /// Whether this does the job of `key`. Any credential does that of a secret one, and the value
    /// `none` does not count as set.
    pub(crate) fn satisfies(&self, key: &Key, keys: &[Key]) -> bool {
        let is_off = |name| {
            self.properties
                .get(name)
                .is_some_and(|value| value.eq_ignore_ascii_case("none"))
        };
        self.properties.contains(key) && !key.spellings().any(is_off)
            || key.is_credential() && key.is_secret() && self.has_credentials(keys)
    }

    /// The properties that must not be ignored, each with the one of `keys` to set in its place.
    pub(crate) fn unfollowed<'a>(
        &'a self,
        keys: &'a [Key],
    ) -> impl Iterator<Item = (&'a str, &'a Key)> {
        static UNFOLLOWED: Key = keys::UNFOLLOWED;
        let members = self.properties.members(&UNFOLLOWED);
        members.filter_map(|(name, ours)| {
            let is_named = |key: &&Key| ours.split(' ').any(|ours| ours == key.name());
            Some((name, keys.iter().find(is_named)?))
        })
    }

    /// A property among `keys` that another process did not serialize, and that is still not set.
    pub(crate) fn left_out<'a>(&'a self, keys: &[Key]) -> Option<&'a str> {
        static LEFT_OUT: Key = keys::LEFT_OUT;
        let mut names = self.properties.members(&LEFT_OUT).map(|(name, _)| name);
        names.find(|name| is_among(keys, name) && self.properties.get(name).is_none())
    }

    /// Forgets the unfollowed properties whose job is done.
    pub(crate) fn settle_unfollowed(&mut self, keys: &[Key], is_done: impl Fn(&str, &Key) -> bool) {
        let settled = self.unfollowed(keys);
        let settled = settled.filter(|(name, key)| is_done(name, key));
        let notes = settled.map(|(name, _)| format!("{}.{name}", keys::UNFOLLOWED.name()));
        for note in notes.collect::<Vec<_>>() {
            self.properties.remove(&Key::named(&note));
        }
    }

    /// A catalog gives the way to renew or sign once, beside the credentials that it vends for
    /// each prefix, so that stays if the next credentials are `vended`.
    pub(crate) fn drop_credentials(&mut self, keys: &[Key], vended: bool) {
        self.provider = None;
        self.signer = None;
        let credentials = keys.iter().filter(|key| key.is_credential());
        self.remove(credentials.filter(|key| !key.calls_catalog()));
        self.remove(Role::Delegation.among(keys));
        if !vended {
            self.remove(keys.iter().filter(|key| key.calls_catalog()));
        }
    }

    fn remove<'a>(&mut self, keys: impl IntoIterator<Item = &'a Key>) {
        keys.into_iter().for_each(|key| self.properties.remove(key));
    }

    fn catalog(&self) -> Option<&str> {
        let uri = self.properties.get(keys::CATALOG_URI.name());
        uri.map(|uri| uri.trim_end_matches('/'))
    }

    /// Lays a scope over this. Credentials are replaced as a whole, and so is a catalog, and a
    /// property in any of its spellings. The work grows with the scope, and not with what is here.
    pub(crate) fn overlay(&mut self, scope: &Scope, keys: &[Key]) {
        let inner = &scope.access;
        self.settle_unfollowed(keys, |_, key| inner.satisfies(key, keys));
        if inner.has_credentials(keys) {
            self.drop_credentials(keys, scope.is_vended);
            self.provider.clone_from(&inner.provider);
            self.signer.clone_from(&inner.signer);
        }
        if inner
            .catalog()
            .is_some_and(|own| self.catalog().is_some_and(|outer| outer != own))
        {
            self.remove(keys::CATALOG);
        } else if CATALOG_AUTH
            .iter()
            .any(|key| inner.properties.contains(key))
        {
            self.remove(CATALOG_AUTH);
        }
        let is_set = |key: &&Key| key.spellings().any(|s| inner.properties.get(s).is_some());
        let replaced = keys
            .iter()
            .filter(is_set)
            .filter(|key| !WHOLE_HANDLE.contains(key));
        for spelling in replaced.flat_map(Key::spellings) {
            self.properties.remove(&Key::named(spelling));
        }
        let applies = |(name, _): &(&str, &str)| !is_among(WHOLE_HANDLE, name);
        self.properties
            .extend(inner.properties.iter().filter(applies));
    }
}
