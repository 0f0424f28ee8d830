//! Settings, as the text pairs that catalogs pass around.

mod file;
mod key;
pub mod keys;
mod value;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use key::ValueType;
pub use key::{Key, Role};
use url::Url;

use crate::text::excerpt;
use crate::{Error, ErrorKind, Result, Secret};

/// Names with text values.
///
/// Names ignore case, and outer white space is dropped from names and values. An empty value
/// counts as not set. `Debug` shows names only. Each getter gives `InvalidConfig`, naming the
/// key, for a bad value or for two spellings that disagree.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Properties(Arc<BTreeMap<String, String>>);

impl Properties {
    /// The most properties in a file or a serialized handle, those of all scopes together.
    pub const MAX_COUNT: usize = 250_000;

    /// No properties.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a property, in place of any earlier value.
    pub fn set(&mut self, name: impl AsRef<str>, value: impl AsRef<str>) {
        let name = name.as_ref().trim().to_ascii_lowercase();
        Arc::make_mut(&mut self.0).insert(name, value.as_ref().trim().to_owned());
    }

    /// Removes `key` in each of its spellings, and the members of its family.
    pub fn remove(&mut self, key: &Key) {
        let members = self.family(key).map(|(name, _)| name);
        let held = key.spellings().filter(|name| self.0.contains_key(*name));
        let names: Vec<_> = held.chain(members).map(str::to_owned).collect();
        for name in names {
            Arc::make_mut(&mut self.0).remove(&name);
        }
    }

    /// Keeps the properties whose names `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        // Clones share the map until one of them changes.
        let kept: Vec<bool> = self.0.keys().map(|name| keep(name)).collect();
        if kept.contains(&false) {
            let pairs = self.iter().zip(kept).filter(|(_, is_kept)| *is_kept);
            *self = pairs.map(|(pair, _)| pair).collect();
        }
    }

    /// Every name and value, secrets included, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `key`, or a member of its family, has a value.
    pub fn contains(&self, key: &Key) -> bool {
        key.spellings().any(|name| self.get(name).is_some()) || self.members(key).next().is_some()
    }

    /// The value under exactly this name, in any case.
    pub fn get(&self, name: &str) -> Option<&str> {
        let value = self.0.get(&name.to_ascii_lowercase())?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    }

    /// The members of a [family](Key::family), without its name, and their values.
    pub fn members<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.family(key)
            .filter(|(_, value)| !value.is_empty())
            .filter_map(|(name, value)| Some((key.member_of(name)?, value)))
    }

    /// The members of a family under their whole names, without a look at any other property.
    fn family<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = (&'a str, &'a str)> {
        let families = key.spellings().filter(|_| key.is_family);
        // `/` is the character after `.`.
        let bounds = |name| {
            (
                Bound::Included(format!("{name}.")),
                Bound::Excluded(format!("{name}/")),
            )
        };
        let members = families.flat_map(move |name| self.0.range(bounds(name)));
        members.map(|(name, value)| (&**name, &**value))
    }

    /// The value of `key` as text.
    pub fn text(&self, key: &Key) -> Result<Option<&str>> {
        self.parsed(key, Ok)
    }

    /// The value of `key`, kept from being shown.
    pub fn secret(&self, key: &Key) -> Result<Option<Secret>> {
        Ok(self.text(key)?.map(Secret::from))
    }

    /// `true`, `yes`, `on` or `1`, or their opposites, in any case.
    pub fn flag(&self, key: &Key) -> Result<Option<bool>> {
        self.parsed(key, value::flag)
    }

    /// A whole number.
    pub fn number(&self, key: &Key) -> Result<Option<u64>> {
        self.parsed(key, value::number)
    }

    /// A number of bytes, such as `1024`, `8MiB` or `500 MB`.
    pub fn size(&self, key: &Key) -> Result<Option<u64>> {
        self.parsed(key, value::size)
    }

    /// A time such as `5s`, `1.5m` or `200ms`. A bare number counts seconds, or milliseconds if
    /// the key's name ends in `-ms`.
    pub fn duration(&self, key: &Key) -> Result<Option<Duration>> {
        let bare_millis = if key.name().ends_with("-ms") { 1 } else { 1000 };
        self.parsed(key, |text| {
            value::duration(text, Duration::from_millis(bare_millis))
        })
    }

    /// An `http` or `https` URL.
    pub fn url(&self, key: &Key) -> Result<Option<Url>> {
        self.parsed(key, value::url)
    }

    /// Checks that `key`, if set, has a value of its type.
    pub fn check(&self, key: &Key) -> Result<()> {
        match key.value {
            ValueType::Text => self.text(key).map(drop),
            ValueType::Flag => self.flag(key).map(drop),
            ValueType::Number => self.number(key).map(drop),
            ValueType::Size => self.size(key).map(drop),
            ValueType::Duration => self.duration(key).map(drop),
            ValueType::Url => self.url(key).map(drop),
        }
    }

    fn parsed<'a, T: PartialEq>(
        &'a self,
        key: &Key,
        parse: impl Fn(&'a str) -> value::Parsed<T>,
    ) -> Result<Option<T>> {
        let invalid = |why| Error::new(ErrorKind::InvalidConfig, why);
        let mut found: Option<(&str, T)> = None;
        for name in key.spellings() {
            let Some(text) = self.get(name) else { continue };
            let value = parse(text).map_err(|expected| {
                // A URL can hold a password or a signature.
                if key.is_secret() || key.value == ValueType::Url {
                    invalid(format!("`{name}` must be {expected}"))
                } else {
                    invalid(format!(
                        "`{name}` must be {expected}, not `{}`",
                        excerpt(text)
                    ))
                }
            })?;
            match &found {
                Some((first, earlier)) if *earlier != value => {
                    return Err(invalid(format!(
                        "`{first}` and `{name}` are one setting, but have different values"
                    )));
                }
                _ => found = Some((name, value)),
            }
        }
        Ok(found.map(|(_, value)| value))
    }
}

impl<K: AsRef<str>, V: AsRef<str>> Extend<(K, V)> for Properties {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, pairs: I) {
        for (name, value) in pairs {
            self.set(name, value);
        }
    }
}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Properties {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut properties = Self::new();
        properties.extend(pairs);
        properties
    }
}

impl IntoIterator for Properties {
    type Item = (String, String);
    type IntoIter = std::collections::btree_map::IntoIter<String, String>;

    fn into_iter(self) -> Self::IntoIter {
        Arc::unwrap_or_clone(self.0).into_iter()
    }
}

impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
