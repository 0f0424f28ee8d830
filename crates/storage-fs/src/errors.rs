//! From the operating system's errors to kinds and effects.

use std::io;

use snafu::Snafu;
use storage_core::{Effect, Error, ErrorClass, ErrorKind, Result};

use crate::sys;

/// Whether a path leads to nothing that could be an object.
pub(crate) fn is_absent(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(error.kind(), NotFound | NotADirectory | IsADirectory) || sys::leads_nowhere(error)
}

/// Gives `None` in place of the failure of a path that [is absent](is_absent).
pub(crate) fn none_if_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if is_absent(&error) => Ok(None),
        other => other.map(Some),
    }
}

/// An I/O error that changed no object, and what was being done.
#[derive(Debug, Snafu)]
#[snafu(visibility(pub(crate)))]
pub(crate) struct IoError {
    action: &'static str,
    source: io::Error,
}

/// The context of an I/O result, as in `.context(cannot("open the file"))?`.
pub(crate) fn cannot(action: &'static str) -> IoSnafu<&'static str> {
    IoSnafu { action }
}

impl From<IoError> for Error {
    fn from(error: IoError) -> Self {
        failed(error.action, error.source)
    }
}

/// A failure that changed no object. `action` finishes the phrase "cannot …".
pub(crate) fn failed(action: &str, error: io::Error) -> Error {
    let kind = match ErrorKind::from(&error) {
        // Only a failed condition may look like one.
        ErrorKind::AlreadyExists => ErrorKind::Unknown,
        kind => kind,
    };
    let failure = Error::new(kind, format!("cannot {action}")).not_applied();
    match sys::error_name(&error) {
        Some(name) => failure.with_code(name),
        None => failure,
    }
    .with_source(error)
}

/// A failure of the very call that changes an object. Only a refusal proves that it did not.
pub(crate) fn failed_to_change(action: &str, error: io::Error) -> Error {
    let failure = failed(action, error);
    match failure.kind() {
        ErrorKind::Unknown | ErrorKind::Timeout | ErrorKind::Connection => {
            with_unknown_effect(failure)
        }
        _ => failure,
    }
}

/// A failure to make durable a change that can already be seen.
pub(crate) fn not_durable(error: io::Error) -> Error {
    with_unknown_effect(failed("make the change durable", error))
}

/// The handle retries or reads back after any other kinds than these, and would take a change that
/// it can see for one that is durable.
fn with_unknown_effect(failure: Error) -> Error {
    let kind = match failure.kind() {
        ErrorKind::StorageFull => ErrorKind::StorageFull,
        _ => ErrorKind::Unknown,
    };
    failure.with_kind(kind).with_effect(Effect::Unknown)
}

/// For a step that may be done without, but not merely because the moment is bad.
pub(crate) fn unless_transient<T>(result: Result<T, impl Into<Error>>) -> Result<Option<T>> {
    match result.map_err(Into::into) {
        Err(error) if error.class() == ErrorClass::Transient => Err(error),
        other => Ok(other.ok()),
    }
}

pub(crate) fn not_found() -> Error {
    ErrorKind::NotFound.into()
}

pub(crate) fn invalid_key(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidLocation, why)
}

/// A prefix was deleted between two steps of a write into it.
pub(crate) fn directory_deleted() -> Error {
    Error::new(ErrorKind::Contended, "its directory was being deleted")
}
