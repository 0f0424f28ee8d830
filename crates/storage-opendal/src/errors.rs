//! From opendal's errors, and the evidence beside them, to kinds and effects.

use std::error::Error as StdError;
use std::io;

use opendal::ErrorKind as Theirs;
use storage_core::{Effect, Error, ErrorKind, Key, Result};

use crate::evidence::{Evidence, Reply, observe};

/// Runs one call to opendal. A failed precondition comes back as `VersionMismatch`.
pub(crate) async fn call<T>(call: impl Future<Output = opendal::Result<T>>) -> Result<T> {
    let (result, evidence) = observe(call).await;
    result.map_err(|error| translate(error, &evidence))
}

pub(crate) fn translate(error: opendal::Error, evidence: &Evidence) -> Error {
    let refusal = evidence.reply.as_ref().filter(|r| !r.status.is_success());
    let (kind, is_unsent) = match (refusal, evidence.fault) {
        (Some(reply), _) => (of_reply(reply, error.kind()), false),
        (None, Some(_)) => (ErrorKind::Corrupt, false),
        (None, None) => of_error(&error, evidence),
    };
    let message = match (refusal, evidence.fault) {
        (Some(_), _) => "",
        (None, Some(fault)) => fault,
        (None, None) => excerpt(error.message()),
    };
    let mut ours = Error::new(kind, message);
    let is_refused = refusal.is_some_and(|reply| reply.status.is_client_error());
    if evidence.follows_doubt {
        ours = ours.with_effect(Effect::Unknown);
    } else if is_unsent || is_refused {
        ours = ours.not_applied();
    }
    if let Some(reply) = &evidence.reply {
        ours = ours.with_status(reply.status.as_u16());
        if let Some(wait) = reply.retry_after {
            ours = ours.with_retry_after(wait);
        }
    }
    // opendal's error quotes URLs and replies whole, and either can hold a credential.
    match causes(&error).last().filter(|_| refusal.is_none()) {
        Some(cause) => ours.with_source(excerpt(&cause.to_string())),
        None => ours,
    }
}

/// Leaves out opendal's context and source, which can quote the values of options.
pub(crate) fn of_config(error: &opendal::Error, family: &Key) -> Error {
    let (why, family) = (excerpt(error.message()), family.name());
    let why = format!("opendal says `{why}`; check the properties `{family}.*`");
    Error::new(ErrorKind::InvalidConfig, why)
}

fn of_reply(reply: &Reply, theirs: Theirs) -> ErrorKind {
    match (reply.status.as_u16(), theirs) {
        // The service has read a provider's code, which says more than the status.
        (_, Theirs::RateLimited) => ErrorKind::RateLimited,
        (_, Theirs::Conflict) => ErrorKind::Contended,
        (404, Theirs::ConfigInvalid) => ErrorKind::BucketNotFound,
        (409, Theirs::ConditionNotMatch) => ErrorKind::VersionMismatch,
        (409, Theirs::AlreadyExists) => ErrorKind::AlreadyExists,
        _ if reply.is_folder => ErrorKind::NotFound,
        (401, _) if !reply.had_credentials => ErrorKind::CredentialsMissing,
        (405, _) => ErrorKind::Unsupported,
        (409 | 423, _) => ErrorKind::Contended,
        (410, _) => ErrorKind::NotFound,
        (status, _) => storage_http::kind_of_status(status),
    }
}

/// The kind of a failure that no server refused, and whether its request was never sent.
fn of_error(error: &opendal::Error, evidence: &Evidence) -> (ErrorKind, bool) {
    let kind = match error.kind() {
        Theirs::NotFound | Theirs::IsADirectory | Theirs::NotADirectory => ErrorKind::NotFound,
        Theirs::PermissionDenied => ErrorKind::PermissionDenied,
        Theirs::Unsupported => ErrorKind::Unsupported,
        Theirs::ConfigInvalid => ErrorKind::InvalidConfig,
        Theirs::AlreadyExists => ErrorKind::AlreadyExists,
        Theirs::ConditionNotMatch => ErrorKind::VersionMismatch,
        Theirs::RangeNotSatisfied => ErrorKind::RangeNotSatisfiable,
        Theirs::RateLimited => ErrorKind::RateLimited,
        Theirs::Conflict => ErrorKind::Contended,
        _ => return of_causes(error, evidence),
    };
    (kind, false)
}

fn of_causes(error: &opendal::Error, evidence: &Evidence) -> (ErrorKind, bool) {
    if let Some(ours) = causes(error).find_map(|cause| cause.downcast_ref::<Error>()) {
        return (ours.kind(), ours.effect() == Effect::NotApplied);
    }
    let raw = causes(error).filter_map(|cause| cause.downcast_ref::<io::Error>());
    match raw.map(io::Error::kind).last() {
        Some(io::ErrorKind::ConnectionRefused) => (ErrorKind::Connection, true),
        // opendal names a missing object itself. This is a missing program, socket or the like.
        Some(io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists) => (ErrorKind::Unknown, false),
        Some(kind) => (kind.into(), false),
        // The server said yes, in a way that opendal could not read.
        None if evidence.reply.is_some() => (ErrorKind::Corrupt, false),
        // An operator's own transport says no more than this. SFTP says it of any refusal.
        None if evidence.is_transfer && error.is_temporary() => (ErrorKind::Connection, false),
        None => (ErrorKind::Unknown, false),
    }
}

fn causes(error: &opendal::Error) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    storage_core::causes(error).skip(1)
}

fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(200)]
}
