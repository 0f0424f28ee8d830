//! What a handle was told: properties, their scopes, and the user's own code.

mod known;
mod plugins;
mod scope;
mod settings;
mod typos;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

pub(crate) use known::KnownKeys;
use known::LONGEST_KEY;
pub(crate) use plugins::Plugins;
pub(crate) use scope::{AccessConfig, Prefix, Scope};
pub(crate) use settings::{Settings, positive};
use storage_core::{Error, ErrorKind, Key, Location, Properties, Result, keys};
pub use typos::warn_of_typos;

use crate::Layer;

/// Everything given to a builder, but for the registry.
#[derive(Clone, Default)]
pub(crate) struct Config {
    pub(crate) base: AccessConfig,
    pub(crate) scopes: Vec<Scope>,
    /// Each with the one scheme that it is for, if any. The first is innermost.
    pub(crate) layers: Vec<(Option<String>, Arc<dyn Layer>)>,
    pub(crate) jitter_seed: Option<u64>,
    /// What the properties name, made when the handle was built and kept for its backends to find.
    pub(crate) plugins: Arc<[Arc<Plugins>]>,
    /// Names that came in a serialized handle, for a backend that is not linked here.
    pub(crate) relayed: Arc<HashSet<String>>,
}

const SCOPE: &str = "scope";
const PREFIX: &str = "prefix";
const VENDED: Key = Key::flag("vended");

impl Config {
    /// Moves each `scope.NAME.*` group out of the base properties, into a scope of its own.
    pub(crate) fn gather_scopes(&mut self) -> Result<()> {
        let mut groups: BTreeMap<&str, Properties> = BTreeMap::new();
        for (name, value) in self.base.properties.iter() {
            if let Some((group, key)) = split_scoped(name) {
                groups.entry(group).or_default().set(key, value);
            }
        }
        for (group, mut properties) in groups {
            let named = |error: Error| error.context(format!("`{SCOPE}.{group}.{PREFIX}`"));
            let missing = || Error::new(ErrorKind::InvalidConfig, "it must be set");
            let prefix = properties.get(PREFIX).ok_or_else(missing);
            let prefix = prefix.and_then(Prefix::parse).map_err(named)?;
            let is_vended = properties.flag(&VENDED)?.unwrap_or(false);
            properties.retain(|name| name != PREFIX && !VENDED.matches(name));
            self.scopes.push(Scope {
                prefix,
                access: AccessConfig::of(properties),
                is_vended,
            });
        }
        let base = &mut self.base.properties;
        base.retain(|name| split_scoped(name).is_none());
        for scope in self.scopes.iter_mut().filter(|scope| scope.is_vended) {
            base.set(keys::VENDED_ONLY.name(), "true");
            // What may be served unchecked is not for a catalog to say.
            scope.access.properties.remove(&keys::CACHE_IMMUTABLE);
        }
        Ok(())
    }

    /// The reverse of [`gather_scopes`](Self::gather_scopes).
    pub(crate) fn flatten(&self) -> Properties {
        let mut flat = self.base.properties.clone();
        // Of two scopes with one prefix the later wins, so their names must sort in order.
        let width = self.scopes.len().to_string().len();
        for (number, scope) in self.scopes.iter().enumerate() {
            let mut set = |key: &str, value: &str| {
                flat.set(format!("{SCOPE}.{number:0width$}.{key}"), value);
            };
            for (key, value) in scope.access.properties.iter() {
                set(key, value);
            }
            set(PREFIX, &scope.prefix.to_string());
            if scope.is_vended {
                set(VENDED.name(), "true");
            }
        }
        flat
    }

    pub(crate) fn access_configs(&self) -> impl Iterator<Item = &AccessConfig> {
        std::iter::once(&self.base).chain(self.scopes.iter().map(|scope| &scope.access))
    }

    /// Removes the properties whose names are `unknown`, and notes those names. Any of them may be
    /// meant for a backend that only another process links, which must not run without it.
    pub(crate) fn leave_out(&mut self, is_unknown: impl Fn(&str) -> bool) {
        let scopes = self.scopes.iter_mut().map(|scope| &mut scope.access);
        for AccessConfig { properties, .. } in scopes.chain([&mut self.base]) {
            let given = properties.clone();
            properties.retain(|name| !is_unknown(name));
            let set = given
                .iter()
                .filter(|(name, value)| !value.is_empty() && is_unknown(name));
            let names = set
                .map(|(name, _)| name)
                .filter(|name| name.len() <= LONGEST_KEY);
            properties.extend(names.map(|name| (format!("{}.{name}", keys::LEFT_OUT.name()), "1")));
        }
    }

    /// Keeps, in every scope, the properties whose names `keep` accepts.
    pub(crate) fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.base.properties.retain(&keep);
        for scope in &mut self.scopes {
            scope.access.properties.retain(&keep);
        }
    }

    pub(crate) fn allowed_prefix(&self) -> Result<Option<Location>> {
        let key = &keys::ALLOWED_PREFIX;
        let prefix = self.base.properties.text(key)?.map(Location::parse);
        prefix.transpose().map_err(|error| {
            let error = error.with_kind(ErrorKind::InvalidConfig);
            error.context(format!("`{}`", key.name()))
        })
    }

    /// An empty list allows nothing: a limit must not vanish because its value did.
    pub(crate) fn allowed_schemes(&self) -> Option<String> {
        let mut properties = self.base.properties.iter();
        let (_, list) = properties.find(|(name, _)| keys::ALLOWED_SCHEMES.matches(name))?;
        Some(list.to_owned())
    }

    /// The base properties, with fewer connections than the default if the process may open only a
    /// few files. Sockets would otherwise take every descriptor, and keep them while idle.
    pub(crate) fn budgets(&self) -> Properties {
        const KEPT_BACK: u64 = 16;
        /// A copy on disk holds its source, its target, and two directories.
        const PER_REQUEST: u64 = 4;
        const DEFAULT: u64 = 64;
        let mut budgets = self.base.properties.clone();
        let room = descriptor_limit().map(|limit| limit.saturating_sub(KEPT_BACK) / PER_REQUEST);
        if let Some(room @ ..DEFAULT) = room
            && !budgets.contains(&keys::MAX_CONNECTIONS)
        {
            budgets.set(keys::MAX_CONNECTIONS.name(), room.max(1).to_string());
        }
        budgets
    }
}

fn descriptor_limit() -> Option<u64> {
    #[cfg(unix)]
    return rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    None
}

fn split_scoped(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix(SCOPE)?.strip_prefix('.')?.split_once('.')
}
