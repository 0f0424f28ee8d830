//! From the operating system's errors to kinds and effects.

use std::io;

use storage_core::{Effect, Error, ErrorClass, ErrorKind, Result};

use crate::sys;

/// Whether a path leads to nothing that could be an object.
pub(crate) fn is_absent(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(error.kind(), NotFound | NotADirectory | IsADirectory) || sys::leads_nowhere(error)
}

/// A failure that changed no object. `step` finishes the phrase "cannot …".
pub(crate) fn failed(step: &str, error: io::Error) -> Error {
    let kind = match ErrorKind::from(&error) {
        // Only a failed condition may look like one.
        ErrorKind::AlreadyExists => ErrorKind::Unknown,
        kind => kind,
    };
    let failure = Error::new(kind, format!("cannot {step}")).not_applied();
    match sys::error_name(&error) {
        Some(name) => failure.with_code(name),
        None => failure,
    }
    .with_source(error)
}

/// A failure of the very call that changes an object. Only a refusal proves that it did not.
pub(crate) fn failed_to_change(step: &str, error: io::Error) -> Error {
    let failure = failed(step, error);
    match failure.kind() {
        ErrorKind::Unknown | ErrorKind::Timeout | ErrorKind::Connection => in_doubt(failure),
        _ => failure,
    }
}

/// A failure to make durable a change that can already be seen.
pub(crate) fn not_durable(error: io::Error) -> Error {
    in_doubt(failed("make the change durable", error))
}

/// The handle retries or reads back after any other kinds than these, and would take a change that
/// it can see for one that is durable.
fn in_doubt(failure: Error) -> Error {
    let kind = match failure.kind() {
        ErrorKind::StorageFull => ErrorKind::StorageFull,
        _ => ErrorKind::Unknown,
    };
    failure.with_kind(kind).with_effect(Effect::Unknown)
}

/// For a step that may be done without, but not merely because the moment is bad.
pub(crate) fn unless_transient<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.class() == ErrorClass::Transient => Err(error),
        other => Ok(other.ok()),
    }
}

pub(crate) fn not_found() -> Error {
    Error::new(ErrorKind::NotFound, "")
}

pub(crate) fn invalid_key(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidLocation, why)
}

/// A prefix was deleted between two steps of a write into it.
pub(crate) fn swept_away() -> Error {
    Error::new(ErrorKind::Contended, "its directory was being deleted")
}

/// Names the step that an I/O result came from.
pub(crate) trait Step<T> {
    /// See [`failed`].
    fn step(self, step: &str) -> Result<T>;

    /// Like `step`, but gives `None` if the path [is absent](is_absent).
    fn if_present(self, step: &str) -> Result<Option<T>>;
}

impl<T> Step<T> for io::Result<T> {
    fn step(self, step: &str) -> Result<T> {
        self.map_err(|error| failed(step, error))
    }

    fn if_present(self, step: &str) -> Result<Option<T>> {
        match self {
            Err(error) if is_absent(&error) => Ok(None),
            other => other.map(Some).step(step),
        }
    }
}
