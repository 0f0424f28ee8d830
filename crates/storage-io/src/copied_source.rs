//! Deleting the source of a rename, but only while it is still what was copied.

use std::hash::{DefaultHasher, Hasher};
use std::time::{Duration, SystemTime};

use futures::TryStreamExt;
use storage_core::{Capability, Error, ErrorKind, Mark, Metadata, Result, Version, WriteId};

use crate::read::stream_whole;
use crate::request::{Lane, Replay, Target};

/// How far a store's clock may be behind ours.
const CLOCK_SKEW: Duration = Duration::from_secs(24 * 3600);

/// The state of an object as it was copied.
pub(crate) struct CopiedSource {
    pub(crate) metadata: Metadata,
    /// Of its bytes, where a new write of the same size might not change its metadata.
    hash: Option<DefaultHasher>,
}

impl CopiedSource {
    pub(crate) fn new(metadata: Metadata) -> Self {
        let hash = None;
        Self { metadata, hash }
    }

    /// Takes in the next bytes that are copied.
    pub(crate) fn note(&mut self, bytes: &[u8]) {
        if self.metadata.version.is_none() && self.metadata.modified.is_none_or(is_recent) {
            self.hash.get_or_insert_default().write(bytes);
        }
    }

    /// Deletes it, unless it has changed, which is an error, or is the very copy, marked `copy`.
    pub(crate) async fn delete(&self, source: &Target, copy: Option<WriteId>) -> Result<()> {
        let deleted = async {
            self.compare_bytes(source).await?;
            let version = self.metadata.version.as_ref();
            let guard = version.filter(|_| source.has(Capability::ConditionalDelete));
            match self.look_and_delete(source, copy, guard).await {
                Err(error) if guard.is_some() && error.kind() == ErrorKind::Unsupported => {
                    self.look_and_delete(source, copy, None).await
                }
                other => other,
            }
        };
        unless_gone(deleted.await)
    }

    async fn compare_bytes(&self, source: &Target) -> Result<()> {
        let Some(copied) = &self.hash else {
            return Ok(());
        };
        let (mut bytes, mut now) = (stream_whole(source.clone()).await?, DefaultHasher::new());
        while let Some(bytes) = bytes.try_next().await? {
            now.write(&bytes);
        }
        require_unchanged(now.finish() == copied.finish())
    }

    /// Each attempt looks first: a store may lack the guard, or take it and ignore it.
    async fn look_and_delete(
        &self,
        source: &Target,
        copy: Option<WriteId>,
        guard: Option<&Version>,
    ) -> Result<()> {
        let (backend, at, then) = (source.backend(), &source.location, &self.metadata);
        let attempt = || async move {
            let mut now = source.send(0, backend.stat(at)).await?;
            if Mark::take(&mut now.attributes).is_some_and(|mark| Some(mark.id) == copy) {
                return Ok(());
            }
            // Equal bytes may keep the version, as when the copy has landed on its own source.
            let is_as_old = time_between(then, &now).is_none_or(|gap| gap.as_secs() == 0);
            let is_same_version = then.version.is_none() || then.version == now.version;
            require_unchanged(then.size == now.size && is_same_version && is_as_old)?;
            backend.delete(at, guard).await
        };
        let attempt = || async move { unless_gone(attempt().await) };
        source
            .request(Replay::Idempotent, Lane::Single, 0, attempt)
            .await
    }
}

fn require_unchanged(is_unchanged: bool) -> Result<()> {
    let why = "it has been written since, or is the destination under another name";
    match is_unchanged {
        true => Ok(()),
        false => Err(Error::new(ErrorKind::VersionMismatch, why)),
    }
}

fn unless_gone(result: Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// Whether a write now might get the same time from the store.
pub(crate) fn is_recent(modified: SystemTime) -> bool {
    !modified.elapsed().is_ok_and(|age| age > CLOCK_SKEW)
}

pub(crate) fn time_between(a: &Metadata, b: &Metadata) -> Option<Duration> {
    let since = a.modified?.duration_since(b.modified?);
    Some(since.unwrap_or_else(|earlier| earlier.duration()))
}
