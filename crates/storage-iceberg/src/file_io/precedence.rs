//! Whose setting holds, where a user and a catalog both have one.

use storage_io::{Key, Properties, Storage, keys};

/// These hold even when they are empty.
const LIMITS: [Key; 2] = [keys::ALLOWED_SCHEMES, keys::ALLOWED_PREFIX];

/// Tells whether a property, by its name, must give way to what the user has `given`.
///
/// A setting wins in any spelling, and a credential wins whole: one's key must not be paired with
/// the other's session token.
pub(crate) fn overruled_by(given: &Properties, storage: &Storage) -> impl Fn(&str) -> bool {
    let is_given = |key: &Key| key.spellings().any(|other| given.get(other).is_some());
    let is_given_secret = |key: &Key| key.is_credential() && key.is_secret() && given.contains(key);
    let mut overruled = Vec::from(LIMITS);
    overruled.retain(|key| given.iter().any(|(set, _)| key.matches(set)));
    for group in storage
        .declared_keys()
        .into_iter()
        .chain([keys::COMMON.to_vec()])
    {
        let has_credential = group.iter().any(is_given_secret);
        let gives_way = |key: &Key| is_given(key) || key.is_credential() && has_credential;
        overruled.extend(group.into_iter().filter(gives_way));
    }
    move |name| {
        let name = name.trim().to_ascii_lowercase();
        given.get(&name).is_some() || overruled.iter().any(|key| key.matches(&name))
    }
}
