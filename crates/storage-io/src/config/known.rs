//! Which properties are ours, among all that a catalog passes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use storage_core::__private::Registration;
use storage_core::{Key, Printable, Registry, Result, keys};

use super::Grant;

pub(super) const LONGEST_KEY: usize = 256;
/// Short names such as `uri` are near too many innocent ones.
const SHORTEST: usize = 8;
/// Looking for a near miss is slow, and nobody has typed more names than this by hand.
const MOST_JUDGED: usize = 2000;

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
        let spellings = self.by_spelling.keys();
        let spellings = spellings.map(|spelling| (plain(spelling), &**spelling));
        Checker {
            known: self,
            spellings: spellings
                .filter(|(plain, _)| plain.len() >= SHORTEST)
                .collect(),
            near_misses: HashMap::new(),
        }
    }
}

/// Checks the properties of one handle, scope by scope.
pub(crate) struct Checker<'a> {
    known: &'a KnownKeys,
    /// Each without its punctuation, and as it is.
    spellings: Vec<(String, &'a str)>,
    /// The names that have had their chance of a warning, and the spelling that each is near.
    near_misses: HashMap<String, Option<&'a str>>,
}

impl<'a> Checker<'a> {
    /// Refuses a bad value of one of our keys, and warns of a near miss. Notes each property that
    /// must not be ignored, for the store that it concerns to refuse: others can still be used.
    pub(crate) fn check(&mut self, grant: &mut Grant) -> Result<()> {
        let before = grant.clone();
        for (_, keys) in &self.known.factories {
            // The notes of an earlier build, as with `to_builder`, may be settled by now. For a
            // misspelt key, no other will do.
            grant.settle_unfollowed(keys, |name, key| {
                before.stands_for(key, keys)
                    && (before.properties.contains(key) || self.near_miss(name).is_none())
            });
        }
        let given = grant.properties.clone();
        let mut checked = BTreeSet::new();
        for (name, value) in given.iter() {
            let key = self.known.find(name);
            if let Some(key) = key.filter(|key| checked.insert(key.name())) {
                given.check(key)?;
            }
            if name.len() > LONGEST_KEY || key.is_some() && !is_quoted(value) {
                continue;
            }
            let near = self.judge(name, key.is_some());
            if key.is_none() && !value.is_empty() {
                for ours in self.keys_to_set(name, value, near, grant) {
                    let note = format!("{}.{name}", keys::UNFOLLOWED.name());
                    let others = grant.properties.get(&note).unwrap_or_default();
                    if !others.split(' ').any(|other| other == ours.name()) {
                        let all = format!("{others} {}", ours.name());
                        grant.properties.set(note, all);
                    }
                }
            }
        }
        Ok(())
    }

    /// The keys that `grant` lacks, and that the unknown property `name` is meant to do the job of.
    fn keys_to_set(&self, name: &str, value: &str, near: Option<&str>, grant: &Grant) -> Vec<Key> {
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
                (Some(key), _) if grant.properties.contains(key) => {}
                (Some(key), _) => lacking.push(key.clone()),
                (None, key) => lacking.extend(key.filter(|key| !grant.stands_for(key, keys))),
            }
        }
        lacking
    }

    /// Warns once for each name, and gives the spelling that an unknown one is near.
    fn judge(&mut self, name: &str, is_known: bool) -> Option<&'a str> {
        if self.near_misses.len() >= MOST_JUDGED || self.near_misses.contains_key(name) {
            return self.near_misses.get(name).copied().flatten();
        }
        let (near, shown) = (self.near_miss(name).filter(|_| !is_known), Printable(name));
        if is_known {
            tracing::warn!("the quotes around `{shown}` count as part of its value");
        } else if let Some(meant) = near {
            tracing::warn!("the property `{shown}` is not known; did you mean `{meant}`?");
        }
        self.near_misses.insert(name.to_owned(), near);
        near
    }

    fn near_miss(&self, name: &str) -> Option<&'a str> {
        let typed = plain(name);
        let family = |name: &'_ str| plain(name.split(['.', '_', '-']).next().unwrap_or(name));
        let near = self.spellings.iter().filter_map(|(right, spelling)| {
            let allowed = if right.len() < 2 * SHORTEST { 1 } else { 2 };
            if right.len().abs_diff(typed.len()) > allowed {
                return None;
            }
            let distance = strsim::osa_distance(right, &typed);
            // `oss.secret-access-key` is another store's.
            let is_foreign = || strsim::osa_distance(&family(name), &family(spelling)) == 2;
            (distance <= allowed && !(distance == 2 && is_foreign()))
                .then_some((distance, *spelling))
        });
        near.min().map(|(_, spelling)| spelling)
    }
}

fn plain(name: &str) -> String {
    name.replace(['.', '-', '_', ' '], "")
}

fn is_quoted(value: &str) -> bool {
    matches!(value.as_bytes(), [b'"', .., b'"'] | [b'\'', .., b'\''])
}
