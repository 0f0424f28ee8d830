//! Finding, keeping and renewing credentials.

mod access;
mod cache;
mod crypto;
mod keyring;
mod probe;
mod source;
mod surroundings;

pub(crate) use access::Access;
pub(crate) use cache::{Cache, Held, Lease};
pub(crate) use crypto::Ring;
use http::Uri;
pub(crate) use keyring::{Grant, Keyring};
pub use source::Source;
use storage_core::{Error, ErrorClass, ErrorKind, Result};
pub(crate) use surroundings::{Surroundings, is_local};

/// The HTTP client would not send a login that is part of a URL, and would log it.
pub(crate) fn refuse_login(uri: &Uri) -> Result<()> {
    if uri.authority().is_some_and(|it| it.as_str().contains('@')) {
        let why = "its URL cannot hold a user or a password";
        return Err(Error::new(ErrorKind::InvalidConfig, why));
    }
    Ok(())
}

/// A failure of a provider, signer or catalog, as the failure of the request that needed it.
///
/// Their kinds describe something else: a provider's `NotFound` must not pass for a missing
/// object, nor its conflict for ours. Those become `otherwise`.
pub(crate) fn failure_to_authorize(error: Error, otherwise: ErrorKind) -> Error {
    use ErrorKind::*;
    let carries_over = error.class() == ErrorClass::Transient
        || matches!(
            error.kind(),
            CredentialsMissing
                | CredentialsExpired
                | CredentialsInvalid
                | PermissionDenied
                | ClockSkew
                | InvalidConfig
        );
    let kind = if carries_over {
        error.kind()
    } else {
        otherwise
    };
    error.not_applied().with_kind(kind)
}
