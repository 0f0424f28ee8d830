//! Which properties are ours, among all that a catalog passes.

use std::collections::{BTreeSet, HashMap};

use storage_core::{Key, Printable, Properties, Registry, Result, keys};

const LONGEST_KEY: usize = 256;
/// Short names such as `uri` are near too many innocent ones.
const SHORTEST: usize = 8;
/// Looking for a near miss is slow, and nobody has typed more names than this by hand.
const MOST_JUDGED: usize = 2000;

/// The keys of this workspace, and of every factory in a registry, by each of their spellings.
pub(crate) struct KnownKeys(HashMap<String, Key>);

impl KnownKeys {
    pub(crate) fn of(registry: &Registry) -> Self {
        let built_in = [
            keys::COMMON,
            keys::HTTP,
            keys::CATALOG,
            keys::S3,
            keys::GCS,
            keys::AZURE,
        ];
        let mut seen = BTreeSet::new();
        let schemes = registry.schemes();
        let registrations = schemes.iter().filter_map(|scheme| registry.get(scheme));
        let declared = registrations
            .filter(|registration| seen.insert(registration.id()))
            .flat_map(|registration| registration.factory().keys());
        let mut by_spelling: HashMap<String, Key> = HashMap::new();
        for key in built_in.into_iter().flatten().cloned().chain(declared) {
            for spelling in key.spellings() {
                if by_spelling
                    .get(spelling)
                    .is_none_or(|held| !held.is_secret())
                {
                    by_spelling.insert(spelling.to_owned(), key.clone());
                }
            }
        }
        Self(by_spelling)
    }

    /// The key that `name` spells, or whose family it is in.
    pub(crate) fn find(&self, name: &str) -> Option<&Key> {
        let dots = name
            .match_indices('.')
            .take_while(|(at, _)| *at <= LONGEST_KEY);
        let families = dots.filter_map(|(at, _)| self.0.get(&name[..at]));
        let narrowest = || families.filter(|key| key.matches(name)).last();
        self.0.get(name).or_else(narrowest)
    }

    pub(crate) fn checker(&self) -> Checker<'_> {
        let spellings = self.0.keys().map(|spelling| (plain(spelling), &**spelling));
        Checker {
            known: self,
            spellings: spellings
                .filter(|(plain, _)| plain.len() >= SHORTEST)
                .collect(),
            judged: BTreeSet::new(),
        }
    }
}

/// Checks the properties of one handle, scope by scope.
pub(crate) struct Checker<'a> {
    known: &'a KnownKeys,
    /// Each without its punctuation, and as it is.
    spellings: Vec<(String, &'a str)>,
    /// The names that have had their chance of a warning.
    judged: BTreeSet<String>,
}

impl Checker<'_> {
    /// Refuses a bad value of one of our keys. Warns of a near miss, once for each name.
    pub(crate) fn check(&mut self, given: &Properties) -> Result<()> {
        let mut checked = BTreeSet::new();
        for (name, value) in given.iter() {
            let key = self.known.find(name);
            if let Some(key) = key.filter(|key| checked.insert(key.name())) {
                given.check(key)?;
            }
            let is_suspect = key.is_none() || is_quoted(value);
            let has_room = self.judged.len() < MOST_JUDGED && name.len() <= LONGEST_KEY;
            if !(is_suspect && has_room && self.judged.insert(name.to_owned())) {
                continue;
            }
            let shown = Printable(name);
            if key.is_some() {
                tracing::warn!("the quotes around `{shown}` count as part of its value");
            } else if let Some(meant) = self.near_miss(name) {
                tracing::warn!("the property `{shown}` is ignored; did you mean `{meant}`?");
            }
        }
        Ok(())
    }

    fn near_miss(&self, name: &str) -> Option<&str> {
        // How `object_store` begins its options, and how we do.
        const CLOUDS: [(&str, &str); 4] = [
            ("aws", "s3"),
            ("google", "gcs"),
            ("azurestorage", "adls"),
            ("azure", "adls"),
        ];
        let typed = plain(name);
        let ours = |(theirs, ours)| Some(format!("{ours}{}", typed.strip_prefix(theirs)?));
        let typed = CLOUDS.into_iter().find_map(ours).unwrap_or(typed);
        let near = self.spellings.iter().filter_map(|(right, spelling)| {
            let allowed = if right.len() < 2 * SHORTEST { 1 } else { 2 };
            if right.len().abs_diff(typed.len()) > allowed {
                return None;
            }
            let distance = strsim::osa_distance(right, &typed);
            (distance <= allowed).then_some((distance, *spelling))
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
