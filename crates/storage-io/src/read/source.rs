//! What all the requests of one read must agree on: the version, and the checksum.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use storage_core::{
    ByteRange, Capability, Checksum, Error, ErrorKind, Mark, Metadata, ReadRequest, Result,
};
use tokio::time::Instant;

use super::ReadOptions;
use super::cached::CachedRead;
use super::verify::{Crc, Verifier};
use crate::request::{Stragglers, Target, Watch};

/// One version of an object. The first reply decides which, and every other must agree.
pub(crate) struct Source {
    pub(crate) target: Target,
    options: ReadOptions,
    pub(super) cached: Option<Box<CachedRead>>,
    seen: OnceLock<Metadata>,
    verifier: OnceLock<Mutex<Verifier>>,
    stragglers: OnceLock<Arc<Stragglers>>,
}

impl Source {
    pub(super) fn new(target: Target, options: ReadOptions) -> Arc<Self> {
        let mut source = Self {
            cached: None,
            target,
            options,
            seen: OnceLock::new(),
            verifier: OnceLock::new(),
            stragglers: OnceLock::new(),
        };
        source.cached = CachedRead::new(&source, &source.options);
        Arc::new(source)
    }

    pub(crate) fn seen(&self) -> Option<&Metadata> {
        self.seen.get()
    }

    /// Whether the store has answered without a version, so that no second request is safe.
    pub(crate) fn lacks_version(&self) -> bool {
        self.seen().is_some_and(|seen| seen.version.is_none())
    }

    /// The metadata of the version, by a request of its own if no read has brought it.
    pub(crate) async fn metadata(&self) -> Result<&Metadata> {
        match self.seen() {
            Some(seen) => Ok(seen),
            // Boxed, to keep the future of every read small.
            None => self.check_metadata(Box::pin(self.target.stat()).await?.0),
        }
    }

    /// Times a piece against the others of this read, if a slow one may be asked for again.
    pub(super) fn watch(&self, len: u64, started: Instant) -> Option<Watch> {
        let target = &self.target;
        (target.store.settings.hedge_reads && target.has(Capability::Remote)).then(|| {
            let stragglers = self.stragglers.get_or_init(|| Stragglers::new(target));
            stragglers.watch(len, started)
        })
    }

    pub(super) fn request(&self, range: ByteRange) -> ReadRequest {
        let mut request = ReadRequest::default();
        request.range = range;
        request.wants_checksum =
            matches!(range, ByteRange::All | ByteRange::Between { start: 0, .. })
                && self.is_to_be_verified();
        match self.seen() {
            Some(seen) => request.if_version.clone_from(&seen.version),
            None => {
                request.if_version.clone_from(&self.options.if_version);
                request.if_changed.clone_from(&self.options.if_changed);
            }
        }
        request
    }

    /// Whether the read is of the whole object, as far as is known.
    pub(super) fn is_to_be_verified(&self) -> bool {
        let size = self.seen().map(|seen| seen.size);
        let size = size.or(self.options.known_size).unwrap_or(u64::MAX);
        let is_whole = self
            .options
            .range
            .resolve(size)
            .is_ok_and(|r| r == (0..size));
        is_whole && self.target.store.settings.verify_checksums
    }

    /// Notes the checksum that came with a reply whose metadata has been checked.
    pub(super) fn expect(&self, checksum: Checksum, size: u64) {
        if let Some(cached) = &self.cached {
            cached.checksum.get_or_init(|| checksum.clone());
        }
        if self.verifier.get().is_none()
            && self.is_to_be_verified()
            && let Some(verifier) = Verifier::new(checksum, size)
        {
            self.verifier.get_or_init(|| Mutex::new(verifier));
        }
    }

    pub(super) fn piece_crc(&self) -> Option<Crc> {
        self.verifier.get()?.lock().piece_crc()
    }

    /// Call this with bytes before handing them over. It fails for the last of a damaged object.
    pub(super) fn verify(&self, offset: u64, bytes: &[u8], crc: Option<&Crc>) -> Result<()> {
        match self.verifier.get() {
            Some(verifier) => verifier.lock().update(offset, bytes, crc),
            None => Ok(()),
        }
    }

    /// Checks a reply's metadata, since a store may ignore the conditions that it was sent.
    pub(super) fn check_metadata(&self, mut metadata: Metadata) -> Result<&Metadata> {
        Mark::take(&mut metadata.attributes);
        let (size, version) = (metadata.size, metadata.version.clone());
        let unversioned = || {
            let why = "the store gave no version, so this read cannot be pinned to one";
            Err(Error::new(ErrorKind::Unsupported, why))
        };
        match (&version, &self.options.if_version) {
            (None, Some(_)) => return unversioned(),
            (Some(found), Some(wanted)) if found != wanted => {
                return Err(Error::new(ErrorKind::VersionMismatch, ""));
            }
            _ if version.is_some() && version == self.options.if_changed => {
                return Err(Error::new(ErrorKind::NotModified, ""));
            }
            _ => {}
        }
        let mut is_first = false;
        let seen = self.seen.get_or_init(|| {
            is_first = true;
            metadata
        });
        if is_first {
            Ok(seen)
        } else if version.is_none() || seen.version.is_none() {
            unversioned()
        } else if (&version, size) != (&seen.version, seen.size) {
            Err(replaced(Error::new(ErrorKind::VersionMismatch, "")))
        } else {
            Ok(seen)
        }
    }
}

pub(super) fn replaced(error: Error) -> Error {
    let error = error.with_kind(ErrorKind::VersionMismatch);
    error.context("the object changed while it was being read")
}
