//! Which properties are ours, among all that a catalog passes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use storage_core::__private::Registration;
use storage_core::{Key, Printable, Registry, Result, keys};

use super::AccessConfig;
use super::typos::TypoCheck;

pub(super) const LONGEST_KEY: usize = 256;
/// Looking for a near miss is slow, and nobody has typed more names than this by hand.
const MAX_TYPO_CHECKS: usize = 2000;

/// The keys of the handle, and of every factory in a registry.
pub(crate) struct KnownKeys {
    pub(crate) all: Vec<Key>,
    by_spelling: HashMap<String, Key>,
    /// Each with its keys.
    pub(crate) factories: Vec<(Arc<Registration>, Vec<Key>)>,
}

impl KnownKeys {
    pub(crate) fn of(registry: &Registry) -> Self {
        let factories = registry.declared_keys();
        let mut all = [keys::COMMON, keys::CATALOG].concat();
        all.extend(factories.iter().flat_map(|(_, keys)| keys).cloned());
        let mut by_spelling: HashMap<String, Key> = HashMap::new();
        for key in &all {
            for spelling in key.spellings() {
                if by_spelling
                    .get(spelling)
                    .is_none_or(|held| !held.is_secret())
                {
                    by_spelling.insert(spelling.to_owned(), key.clone());
                }
            }
        }
        Self {
            all,
            by_spelling,
            factories,
        }
    }

    /// The key that `name` spells, or whose family it is in.
    pub(crate) fn find(&self, name: &str) -> Option<&Key> {
        let dots = name
            .match_indices('.')
            .take_while(|(at, _)| *at <= LONGEST_KEY);
        let families = dots.filter_map(|(at, _)| self.by_spelling.get(&name[..at]));
        let narrowest = || families.filter(|key| key.matches(name)).last();
        self.by_spelling.get(name).or_else(narrowest)
    }

    pub(crate) fn checker(&self) -> Checker<'_> {
        Checker {
            known: self,
            typos: TypoCheck::new(&self.all),
            near_misses: HashMap::new(),
        }
    }
}

/// Checks the properties of one handle, scope by scope.
pub(crate) struct Checker<'a> {
    known: &'a KnownKeys,
    typos: TypoCheck<'a>,
    /// The names that have had their chance of a warning, and the spelling that each is near.
    near_misses: HashMap<String, Option<&'a str>>,
}

impl<'a> Checker<'a> {
    /// Refuses a bad value of one of our keys, and warns of a near miss. Notes each property that
    /// must not be ignored, for the store that it concerns to refuse: others can still be used.
    pub(crate) fn check(&mut self, access: &mut AccessConfig) -> Result<()> {
        let before = access.clone();
        for (_, keys) in &self.known.factories {
            // The notes of an earlier build, as with `to_builder`, may be settled by now. For a
            // misspelt key, no other will do.
            access.settle_unfollowed(keys, |name, key| {
                before.satisfies(key, keys)
                    && (before.properties.contains(key) || self.typos.suggest(name).is_none())
            });
        }
        let given = access.properties.clone();
        let mut checked = BTreeSet::new();
        for (name, value) in given.iter() {
            let key = self.known.find(name);
            if let Some(key) = key.filter(|key| checked.insert(key.name())) {
                given.check(key)?;
            }
            if name.len() > LONGEST_KEY || key.is_some() && !is_quoted(value) {
                continue;
            }
            let near = self.warn_once(name, key.is_some());
            if key.is_none() && !value.is_empty() {
                for ours in self.keys_to_set(name, value, near, access) {
                    let note = format!("{}.{name}", keys::UNFOLLOWED.name());
                    let others = access.properties.get(&note).unwrap_or_default();
                    if !others.split(' ').any(|other| other == ours.name()) {
                        let all = format!("{others} {}", ours.name());
                        access.properties.set(note, all);
                    }
                }
            }
        }
        Ok(())
    }

    /// The keys that `access` lacks, and that the unknown property `name` is meant to do the job of.
    fn keys_to_set(
        &self,
        name: &str,
        value: &str,
        near: Option<&str>,
        access: &AccessConfig,
    ) -> Vec<Key> {
        let mut lacking = Vec::new();
        for (registration, keys) in &self.known.factories {
            let factory = registration.factory();
            let misspelt = near.and_then(|near| {
                let key = keys.iter().find(|key| key.matches(near))?;
                let is_endpoint = near == key.name() && near.ends_with("endpoint");
                let matters = key.is_credential() || factory.key_for(near, value).is_some();
                (is_endpoint || matters).then_some(key)
            });
            match (misspelt, factory.key_for(name, value)) {
                (Some(key), _) if access.properties.contains(key) => {}
                (Some(key), _) => lacking.push(key.clone()),
                (None, key) => lacking.extend(key.filter(|key| !access.satisfies(key, keys))),
            }
        }
        lacking
    }

    /// Warns once for each name, and gives the spelling that an unknown one is near.
    fn warn_once(&mut self, name: &str, is_known: bool) -> Option<&'a str> {
        if self.near_misses.len() >= MAX_TYPO_CHECKS || self.near_misses.contains_key(name) {
            return self.near_misses.get(name).copied().flatten();
        }
        let near = if is_known {
            let shown = Printable(name);
            tracing::warn!("the quotes around `{shown}` count as part of its value");
            None
        } else {
            self.typos.warn(name)
        };
        self.near_misses.insert(name.to_owned(), near);
        near
    }
}

fn is_quoted(value: &str) -> bool {
    matches!(value.as_bytes(), [b'"', .., b'"'] | [b'\'', .., b'\''])
}
