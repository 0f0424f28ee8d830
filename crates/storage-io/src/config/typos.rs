//! Finding the key that a misspelt property was meant to be.

use storage_core::{Key, Printable, Properties};

/// Short names such as `uri` are near too many innocent ones.
const SHORTEST: usize = 8;

/// The spellings of some keys, each without its punctuation and as it is.
pub(super) struct TypoCheck<'a>(Vec<(String, &'a str)>);

impl<'a> TypoCheck<'a> {
    pub(super) fn new(keys: &'a [Key]) -> Self {
        let spellings = keys.iter().flat_map(Key::spellings);
        let spellings = spellings.map(|spelling| (without_punctuation(spelling), spelling));
        Self(Vec::from_iter(
            spellings.filter(|(letters, _)| letters.len() >= SHORTEST),
        ))
    }

    /// The spelling that the unknown property `name` is a near miss of.
    pub(super) fn suggest(&self, name: &str) -> Option<&'a str> {
        let typed = without_punctuation(name);
        let near = self.0.iter().filter_map(|(right, spelling)| {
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

    /// Like [`suggest`](Self::suggest), and logs the suggestion.
    pub(super) fn warn(&self, name: &str) -> Option<&'a str> {
        let (meant, shown) = (self.suggest(name)?, Printable(name));
        tracing::warn!("the property `{shown}` is not known; did you mean `{meant}`?");
        Some(meant)
    }
}

/// Warns of each property that is almost one of `keys`, for a crate that reads keys which the
/// handle does not know one by one.
#[doc(hidden)]
pub fn warn_of_typos(properties: &Properties, keys: &[Key]) {
    let check = TypoCheck::new(keys);
    for (name, _) in properties.iter() {
        if !keys.iter().any(|key| key.matches(name)) {
            check.warn(name);
        }
    }
}

fn without_punctuation(name: &str) -> String {
    name.replace(['.', '-', '_', ' '], "")
}

fn family(name: &str) -> String {
    without_punctuation(name.split(['.', '_', '-']).next().unwrap_or(name))
}
