//! Finding a storage failure inside other people's errors.

use std::error::Error as StdError;
use std::io;
use std::sync::Arc;

use super::{Details, Effect, Error, ErrorClass, ErrorKind};

/// How many wrappers [`classify`] looks through.
pub const MAX_CHAIN_DEPTH: usize = 128;

/// The kind, class and effect of a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Classification {
    kind: ErrorKind,
    effect: Effect,
}

impl Classification {
    /// Pairs a kind with an effect, by the rule of [`Error::with_effect`].
    pub fn new(kind: ErrorKind, effect: Effect) -> Self {
        Error::new(kind, "").with_effect(effect).classification()
    }

    /// What went wrong.
    pub fn kind(self) -> ErrorKind {
        self.kind
    }

    /// The broad sort of the failure.
    pub fn class(self) -> ErrorClass {
        self.kind.class()
    }

    /// Whether the call may have changed the store.
    pub fn effect(self) -> Effect {
        self.effect
    }
}

/// Classifies a storage failure through any wrappers.
///
/// The outermost storage error in the chain wins. Failing that, a raw [`io::Error`] is
/// classified, with an unknown effect. A chain deeper than [`MAX_CHAIN_DEPTH`], or a cycle, is
/// `Unknown`. Any other chain is no storage failure, and gives `None`.
///
/// ```
/// use storage_core::{Error, ErrorKind, classify};
///
/// let wrapped = std::io::Error::other(Error::new(ErrorKind::RateLimited, ""));
/// assert_eq!(classify(&wrapped).map(|c| c.kind()), Some(ErrorKind::RateLimited));
/// assert_eq!(classify(&std::fmt::Error), None);
/// ```
pub fn classify(error: &(dyn StdError + 'static)) -> Option<Classification> {
    match walk(error) {
        Found::Ours(details) => Some(Classification::new(details.kind, details.effect)),
        Found::Foreign(kind) => Some(Classification::new(kind, Effect::Unknown)),
        Found::Nothing => None,
    }
}

impl Error {
    /// The kind, class and effect together.
    pub fn classification(&self) -> Classification {
        Classification {
            kind: self.kind(),
            effect: self.effect(),
        }
    }

    /// The outermost storage error in `error`'s chain, with all that it carries.
    pub fn find_in(error: &(dyn StdError + 'static)) -> Option<Self> {
        match walk(error) {
            Found::Ours(details) => Some(Self(Box::new(details.clone()))),
            Found::Foreign(_) | Found::Nothing => None,
        }
    }
}

enum Found<'a> {
    Ours(&'a Details),
    Foreign(ErrorKind),
    Nothing,
}

fn walk<'a>(mut link: &'a (dyn StdError + 'static)) -> Found<'a> {
    let mut raw_kind = None;
    for _ in 0..=MAX_CHAIN_DEPTH {
        if let Some(error) = link.downcast_ref::<Error>() {
            return Found::Ours(&error.0);
        }
        if let Some(details) = link.downcast_ref::<Details>() {
            return Found::Ours(details);
        }
        // An `Other` that only carries another error yields to the evidence inside it.
        if let Some(raw) = link.downcast_ref::<io::Error>()
            && raw_kind.is_none_or(|kind| kind == ErrorKind::Unknown)
        {
            raw_kind = Some(raw.into());
        }
        match next_link(link) {
            Some(next) => link = next,
            None => return raw_kind.map_or(Found::Nothing, Found::Foreign),
        }
    }
    Found::Foreign(ErrorKind::Unknown)
}

/// `error` and what caused it, outermost first, as far as [`MAX_CHAIN_DEPTH`].
///
/// Unlike a walk by `source`, this ends on a cycle, and yields what an [`io::Error`] wraps.
pub fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&link| next_link(link)).take(MAX_CHAIN_DEPTH + 1)
}

/// Like `source`, but steps into the wrappers whose `source` skips what they hold.
fn next_link<'a>(link: &'a (dyn StdError + 'static)) -> Option<&'a (dyn StdError + 'static)> {
    if let Some(raw) = link.downcast_ref::<io::Error>() {
        raw.get_ref().map(|inner| inner as _)
    } else if let Some(shared) = link.downcast_ref::<Arc<io::Error>>() {
        Some(&**shared)
    } else if let Some(boxed) = link.downcast_ref::<Box<io::Error>>() {
        Some(&**boxed)
    } else if let Some(shared) = link.downcast_ref::<Arc<dyn StdError + Send + Sync>>() {
        Some(&**shared)
    } else {
        link.source()
    }
}
