//! What a write, an upload or a copy asks of a backend.

use std::collections::BTreeMap;
use std::fmt::Debug;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Attributes, Error, ErrorKind, Metadata, Payload, Result, Version};

/// What must be true of the destination for a write to apply.
///
/// This enum is closed, so that no backend can ignore a condition that it has not heard of.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// Nothing: the write replaces whatever is there.
    #[default]
    None,
    /// There is no object.
    IfAbsent,
    /// The object has this version.
    IfVersion(Version),
}

impl Condition {
    /// Checks the condition against the version now there (`None` if there is no object), for a
    /// backend that holds a lock.
    pub fn check(&self, current: Option<&Version>) -> Result<()> {
        let kind = match self {
            Self::IfAbsent if current.is_some() => ErrorKind::AlreadyExists,
            Self::IfVersion(expected) if current != Some(expected) => ErrorKind::VersionMismatch,
            _ => return Ok(()),
        };
        Err(Error::new(kind, ""))
    }

    /// The kind of error that a failure of this condition is.
    pub fn refusal(&self) -> Option<ErrorKind> {
        match self {
            Self::None => None,
            Self::IfAbsent => Some(ErrorKind::AlreadyExists),
            Self::IfVersion(_) => Some(ErrorKind::VersionMismatch),
        }
    }
}

/// The condition of a delete, from its `if_version`.
impl From<Option<&Version>> for Condition {
    fn from(if_version: Option<&Version>) -> Self {
        if_version.cloned().map_or(Self::None, Self::IfVersion)
    }
}

/// The options of one write or upload.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct WriteRequest {
    /// What must be true at the moment of publishing.
    pub condition: Condition,
    /// What to store with the object. Values are printable ASCII with no outer spaces. Names of
    /// user metadata are lower-case letters, digits, `_` and `-`.
    pub attributes: Attributes,
    /// Tags to put on the object.
    pub tags: BTreeMap<String, String>,
}

/// The options of one copy.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CopyRequest {
    /// The source as the handle just saw it. Only this version may be copied.
    pub source: Metadata,
    /// The condition, attributes and tags of the destination.
    pub write: WriteRequest,
}

impl CopyRequest {
    /// A copy of `source`.
    pub fn new(source: Metadata, write: WriteRequest) -> Self {
        Self { source, write }
    }
}

/// One piece of an upload.
///
/// Every part but the last is a whole number of MiB, and at least 5 MiB. An upload has between
/// 1 and 10,000 parts, none empty.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Part {
    /// The position among the parts, from 0.
    pub index: u32,
    /// The offset in the object.
    pub offset: u64,
    /// The bytes.
    pub data: Payload,
    /// Whether no part follows.
    pub is_last: bool,
}

impl Part {
    /// Part `index` of an upload.
    pub fn new(index: u32, offset: u64, data: Payload, is_last: bool) -> Self {
        Self {
            index,
            offset,
            data,
            is_last,
        }
    }
}

/// Whatever a backend needs to know of a part in order to complete, such as its ETag.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PartReceipt(pub String);

/// A write in parts. Like [`Backend`](crate::Backend), each method makes one attempt, and may be
/// called again with the same arguments.
///
/// Once the store no longer knows the upload or its parts (S3's `NoSuchUpload`, Azure's
/// `InvalidBlockList`), give `NotFound`. The handle works out whether that is the echo of its own
/// completion.
#[async_trait]
pub trait Upload: Debug + Send + Sync + 'static {
    /// Whether parts must be sent one at a time, in order.
    fn is_sequential(&self) -> bool {
        false
    }

    /// Whether a sequential upload goes on unharmed if a `write_part` is dropped halfway, and
    /// called again. The handle then does that to a part that is unusually slow.
    fn can_restart_part(&self) -> bool {
        false
    }

    /// Stores one part. Never publishes the object, not even for the last part.
    ///
    /// On a [`Remote`](crate::Capability::Remote) store whose uploads are not sequential, the
    /// handle may send a slow part a second time while the first call is still running.
    async fn write_part(&self, part: &Part) -> Result<PartReceipt>;

    /// Publishes the object under the condition that the upload started with. `receipts` has
    /// one entry for each part, in order.
    async fn complete(&self, receipts: &[PartReceipt]) -> Result<Option<Version>>;

    /// Discards the parts. Never touches a published object.
    async fn abort(&self) -> Result<()>;
}
