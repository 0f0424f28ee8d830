//! Whether two objects of one size hold the same bytes, by the cheapest proof.

use bytes::{Buf, Bytes};
use futures::TryStreamExt;
use storage_core::{ByteRange, Capability, Checksum, ErrorKind, ReadRequest, Result};

use super::state::State;
use crate::ReadStream;
use crate::read::stream_whole;
use crate::read::verify::Verifier;
use crate::request::{Lane, Replay, Target};

/// Up to this size, reading an object costs about as much as asking for its checksum.
const SMALL: u64 = 256 << 10;

/// An object, and how it was listed. One that has changed since is an error.
pub(super) struct Side<'a>(pub(super) Target, pub(super) &'a State);

pub(super) async fn are_equal(a: Side<'_>, b: Side<'_>) -> Result<bool> {
    let (near, far) = if a.is_remote() { (b, a) } else { (a, b) };
    // A mismatch proves nothing, as an encrypted object's version only looks like an MD5.
    if !near.is_remote()
        && let Some(md5) = far.1.md5()
        && near.has(md5).await?
    {
        return Ok(true);
    }
    if let Some(checksum) = far.stored_checksum().await? {
        return match near.stored_checksum().await? {
            Some(other) if other == checksum => Ok(true),
            _ => near.has(checksum).await,
        };
    }
    let (mut near, mut far) = tokio::try_join!(near.open(), far.open())?;
    let mut theirs = Bytes::new();
    while let Some(mut ours) = near.try_next().await? {
        while !ours.is_empty() {
            if theirs.is_empty() {
                theirs = far.try_next().await?.ok_or(ErrorKind::Corrupt)?;
            }
            let len = ours.len().min(theirs.len());
            if ours[..len] != theirs[..len] {
                return Ok(false);
            }
            ours.advance(len);
            theirs.advance(len);
        }
    }
    Ok(true)
}

impl Side<'_> {
    fn is_remote(&self) -> bool {
        self.0.has(Capability::Remote)
    }

    async fn open(&self) -> Result<ReadStream> {
        let stream = stream_whole(self.0.clone()).await?;
        let is_listed = self.1.is_still(stream.metadata());
        Ok(is_listed
            .then_some(stream)
            .ok_or(ErrorKind::VersionMismatch)?)
    }

    async fn has(&self, checksum: Checksum) -> Result<bool> {
        let mut verifier = Verifier::new(checksum, self.1.size).ok_or(ErrorKind::Unsupported)?;
        let (mut stream, mut offset) = (self.open().await?, 0);
        while let Some(bytes) = stream.try_next().await? {
            if verifier.update(offset, &bytes, None).is_err() {
                return Ok(false);
            }
            offset += bytes.len() as u64;
        }
        Ok(offset == self.1.size)
    }

    async fn stored_checksum(&self) -> Result<Option<Checksum>> {
        let Self(target, listed) = self;
        if listed.size <= SMALL || !self.is_remote() || !target.store.settings.verify_checksums {
            return Ok(None);
        }
        let mut request = ReadRequest::default();
        (request.range, request.wants_checksum) = (ByteRange::new(0..1), true);
        let read = || target.backend().read(&target.location, &request);
        let reply = target
            .request(Replay::Harmless, Lane::Single, 0, read)
            .await?;
        Ok(reply.checksum.filter(|_| listed.is_still(&reply.metadata)))
    }
}
