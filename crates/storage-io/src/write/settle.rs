//! Publishing a write, and telling the truth about it when a reply is lost.

use storage_core::{
    Capability, Condition, Effect, Error, ErrorClass, ErrorKind, Metadata, PendingWrite, Result,
    Version,
};

use super::Written;
use super::options::{MarkedRequest, WriteOptions};
use crate::request::{Lane, Replay, Target};

/// What became of a write whose effect was unknown.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Settlement {
    /// The object carries the write's id.
    Landed(Written),
    /// Another write under the same condition won, so this one did not land, and cannot.
    NotApplied,
    /// The object does not tell. The write may have been replaced since, may still be on its
    /// way, or may never have arrived.
    Unknown,
}

/// Reads the mark back. Equal bytes or versions would prove nothing, and neither does absence.
pub(crate) async fn settle(target: &Target, write: &PendingWrite) -> Result<Settlement> {
    let (metadata, mark) = match target.stat().await {
        Ok((metadata, Some(mark))) => (metadata, mark),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => return Ok(Settlement::Unknown),
    };
    // On S3 a swap to equal bytes keeps the version, so that ours could still land.
    let is_decided = match &write.condition {
        Condition::None => false,
        Condition::IfAbsent => true,
        Condition::IfVersion(old) => metadata.version.as_ref().is_some_and(|now| now != old),
    };
    Ok(if mark.id == write.id {
        let Metadata { size, version, .. } = metadata;
        Settlement::Landed(Written::new(target, size, version))
    } else if mark.condition == write.condition && is_decided {
        Settlement::NotApplied
    } else {
        Settlement::Unknown
    })
}

/// Sends the request that makes an object of `size` bytes visible, and carries `bytes` of them.
/// Every attempt has the same content, id and condition.
pub(crate) async fn publish<F>(
    target: &Target,
    marked: &MarkedRequest,
    size: u64,
    bytes: u64,
    attempt: impl Fn() -> F,
) -> Result<Written>
where
    F: Future<Output = Result<Option<Version>>>,
{
    let sent = target.request(Replay::Idempotent, Lane::Single, bytes, attempt);
    let error = match sent.await {
        Ok(version) => return Ok(Written::new(target, size, version)),
        Err(error) => error,
    };
    if error.effect() == Effect::NotApplied {
        return Err(error);
    }
    let Some(write) = &marked.pending else {
        return Err(unsettled(error));
    };
    // A local store that fails to sync has the mark in place, but not durably.
    let is_local_fault = matches!(error.kind(), ErrorKind::Unknown | ErrorKind::StorageFull);
    if is_local_fault && !target.has(Capability::Remote) {
        return Err(error.with_pending_write(write.clone()));
    }
    read_back(target, write, error, true).await
}

/// The outcome of a write that failed with `error`. Unless `may_have_landed`, an object that does
/// not tell leaves the error as it is.
async fn read_back(
    target: &Target,
    write: &PendingWrite,
    error: Error,
    may_have_landed: bool,
) -> Result<Written> {
    match (settle(target, write).await, write.condition.refusal()) {
        (Ok(Settlement::Landed(written)), _) => Ok(written),
        (Ok(Settlement::NotApplied), Some(refusal)) => Err(error.not_applied().with_kind(refusal)),
        (Ok(_), _) if !may_have_landed => Err(error),
        (read_back, _) => {
            if let Err(error) = read_back {
                tracing::warn!(%error, "could not read back a write whose reply was lost");
            }
            Err(unsettled(error).with_pending_write(write.clone()))
        }
    }
}

/// A write whose id the caller supplied, and which an earlier call may therefore have sent too.
#[derive(Clone)]
pub(super) struct EarlierAttempt(Option<(Target, PendingWrite, bool)>);

impl EarlierAttempt {
    pub(super) fn new(target: &Target, options: &WriteOptions) -> Self {
        Self(options.id.map(|id| {
            let condition = options.request.condition.clone();
            let write = PendingWrite::new(target.location.clone(), id, condition);
            (target.clone(), write, options.is_repeat)
        }))
    }

    /// Looks for the earlier call's write, wherever this one failed: a store may refuse an
    /// upload at its start, at a part or at its completion.
    pub(super) async fn check(&self, result: Result<Written>) -> Result<Written> {
        match (&self.0, result) {
            (Some((target, write, is_repeat)), Err(error))
                if error.effect() == Effect::NotApplied
                    && (*is_repeat || error.class() == ErrorClass::Precondition) =>
            {
                read_back(target, write, error, *is_repeat).await
            }
            (_, result) => result,
        }
    }
}

/// An upload that is gone after an ambiguous completion is a refusal like any other.
fn unsettled(error: Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => error.with_kind(ErrorKind::Unsettled),
        _ => error,
    }
}
