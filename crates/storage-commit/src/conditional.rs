//! What both publishers need of a store's conditional writes.

use storage_io::{
    Capability, Condition, Effect, Error, ErrorClass, ErrorKind, Location, Result, Storage, Version,
};

use crate::Publication;

/// Refuses a store that lacks any of `needed`.
pub(crate) fn require(
    storage: &Storage,
    at: &Location,
    purpose: &str,
    needed: &[Capability],
) -> Result<()> {
    let capabilities = storage.capabilities(at)?;
    let lacking: Vec<_> = needed.iter().filter(|&&c| !capabilities.has(c)).collect();
    if lacking.is_empty() {
        return Ok(());
    }
    let why = format!("{purpose} needs {lacking:?}, which this store lacks");
    Err(Error::new(ErrorKind::Unsupported, why).at(at))
}

/// What the failure of a conditional write proves.
pub(crate) fn failed_publication(error: Error) -> Publication {
    let refused = error.class() == ErrorClass::Precondition;
    // After a resend, the handle's answer assumes that the object was not deleted meanwhile.
    // Expiry breaks that assumption, so only the history can tell.
    if error.effect() == Effect::Unknown || refused && error.attempts() > 1 {
        Publication::Unknown(error)
    } else if refused {
        Publication::Lost(error)
    } else {
        not_published(error)
    }
}

/// The outcome of a failure that left the entry unwritten.
pub(crate) fn not_published(error: Error) -> Publication {
    match error.kind() {
        ErrorKind::Contended | ErrorKind::RateLimited => Publication::Lost(error),
        _ => Publication::Failed(error),
    }
}

/// What a handle says once the history that it was opened on is gone.
pub(crate) fn deleted(at: &Location) -> Error {
    let why = "the table was deleted or replaced after it was opened; open it again";
    Error::new(ErrorKind::NotFound, why).not_applied().at(at)
}

/// The condition that replaces an object which was read at `version`.
pub(crate) fn swap(version: Option<Version>) -> Result<Condition> {
    let why = "the store gave no version for an object that must be swapped";
    version
        .map(Condition::IfVersion)
        .ok_or_else(|| Error::new(ErrorKind::Unsupported, why))
}
