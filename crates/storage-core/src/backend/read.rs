//! What a read asks of a backend, and what it gets.

use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};

use crate::{ByteRange, Checksum, Error, ErrorKind, Metadata, Result, Version};

/// The bytes of a read, as they arrive.
pub type Body = BoxStream<'static, Result<Bytes>>;

/// The options of one read attempt.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ReadRequest {
    /// The bytes wanted. Never an empty or reversed range.
    pub range: ByteRange,
    /// The backend may give `VersionMismatch` if the object has another version.
    pub if_version: Option<Version>,
    /// The backend may give `NotModified` if the object has this version.
    pub if_changed: Option<Version>,
    /// Whether the caller wants all of the range in one buffer. A body of one chunk is then
    /// handed over without a copy.
    pub buffered: bool,
    /// Whether the range starts a read of the whole object, so that [`ReadReply::checksum`] is
    /// worth some cost.
    pub wants_checksum: bool,
}

impl ReadRequest {
    /// The offsets to read from `object`, for a backend that evaluates requests itself. The
    /// version conditions are checked before the range, as in HTTP.
    pub fn resolve(&self, object: &Metadata) -> Result<Range<u64>> {
        if self.if_version.is_some() && self.if_version != object.version {
            return Err(Error::new(ErrorKind::VersionMismatch, ""));
        }
        if self.if_changed.is_some() && self.if_changed == object.version {
            return Err(Error::new(ErrorKind::NotModified, ""));
        }
        self.range.resolve(object.size)
    }
}

/// The start of a read.
#[non_exhaustive]
pub struct ReadReply {
    /// The metadata of the version being read.
    pub metadata: Metadata,
    /// The offsets in the object that `body` holds.
    pub range: Range<u64>,
    /// The bytes, all of that one version.
    pub body: Body,
    /// The checksum of the whole object, if the store gave one. The handle checks a whole read
    /// against it, so a layer that changes the bytes must clear it.
    pub checksum: Option<Checksum>,
}

impl ReadReply {
    /// A reply whose `body` holds the bytes `range` of the object.
    pub fn new(metadata: Metadata, range: Range<u64>, body: Body) -> Self {
        Self {
            metadata,
            range,
            body,
            checksum: None,
        }
    }

    /// A reply whose bytes are already in memory, and start at `offset` in the object.
    pub fn from_bytes(metadata: Metadata, offset: u64, data: impl Into<Bytes>) -> Self {
        let data = data.into();
        let range = offset..offset.saturating_add(data.len() as u64);
        Self::new(metadata, range, stream::iter([Ok(data)]).boxed())
    }
}

impl fmt::Debug for ReadReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadReply")
            .field("metadata", &self.metadata)
            .field("range", &self.range)
            .finish_non_exhaustive()
    }
}
