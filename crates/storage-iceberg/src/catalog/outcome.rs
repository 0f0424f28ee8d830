//! What the failure of a commit proves.

use std::error::Error as StdError;
use std::fmt;

use iceberg::{Error, ErrorKind};
use storage_io::{Effect, causes};

/// Whether `failure`, which `Transaction::commit` gave, proves that the commit was not applied and
/// never will be. Only then may its files be deleted.
///
/// With any catalog, a conflict or a missing table is proof. This crate's own catalogs
/// prove their other refusals too.
pub fn was_refused(failure: &Error) -> bool {
    use ErrorKind::{CatalogCommitConflicts, TableNotFound};
    matches!(failure.kind(), CatalogCommitConflicts | TableNotFound)
        || causes(failure).any(|cause| cause.is::<Refused>())
}

/// Marks the failure of a commit that is known not to have landed.
pub(crate) fn refused(failure: Error) -> Error {
    match was_refused(&failure) {
        true => failure,
        false => Error::new(failure.kind(), "").with_source(Refused(failure)),
    }
}

/// Gives another catalog's failure to commit the effect `Unknown`, unless it is a refusal, or that
/// catalog asks for a retry.
pub(crate) fn refused_or_unknown(failure: Error) -> Error {
    if was_refused(&failure) || failure.retryable() {
        return failure;
    }
    let why = "the commit's outcome is unknown: delete none of its files";
    let (kind, shown) = (failure.kind(), failure.to_string());
    let cause = storage_io::classify(&failure).map(|found| found.kind());
    let doubt = storage_io::Error::new(cause.unwrap_or(storage_io::ErrorKind::Unknown), why);
    Error::new(kind, shown).with_source(doubt.with_effect(Effect::Unknown).with_source(failure))
}

#[derive(Debug)]
struct Refused(Error);

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "nothing was committed: {}", self.0)
    }
}

impl StdError for Refused {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&self.0)
    }
}
