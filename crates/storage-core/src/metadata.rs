//! What a store knows about an object.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

/// An opaque token for one state of an object: an ETag, a generation, or the like.
///
/// On S3 it follows from the content, so writing A, B and A again repeats a version.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Version(Arc<str>);

impl Version {
    /// Wraps a store's token, or the printed form of a version.
    pub fn new(token: impl AsRef<str>) -> Self {
        Self(token.as_ref().into())
    }

    /// The printed form.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromStr for Version {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self::new(text))
    }
}

impl From<&Version> for Version {
    fn from(version: &Version) -> Self {
        version.clone()
    }
}

/// What is stored with an object besides its bytes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Attributes {
    /// The `Content-Type`.
    pub content_type: Option<String>,
    /// The `Content-Encoding`. The bytes are never encoded or decoded on its account.
    pub content_encoding: Option<String>,
    /// The `Content-Disposition`.
    pub content_disposition: Option<String>,
    /// The `Content-Language`.
    pub content_language: Option<String>,
    /// The `Cache-Control`.
    pub cache_control: Option<String>,
    /// User metadata. Names are in lower case.
    pub user: BTreeMap<String, String>,
}

impl Attributes {
    /// Whether nothing is set.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The size, version and attributes of an object.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// The size of the whole object in bytes, also when only a range was read.
    pub size: u64,
    /// When it was last written, where the store says.
    pub modified: Option<SystemTime>,
    /// When a file was last written, moved or given other rights. Unlike `modified`, no program
    /// can set it back. Only a disk says.
    pub changed: Option<SystemTime>,
    /// Its version, where the store gives one.
    pub version: Option<Version>,
    /// Its attributes. A listing leaves them empty.
    pub attributes: Attributes,
}

impl Metadata {
    /// An object of `size` bytes, with nothing else known.
    pub fn new(size: u64) -> Self {
        Self {
            size,
            modified: None,
            changed: None,
            version: None,
            attributes: Attributes::default(),
        }
    }

    /// Sets the time of the last write.
    #[must_use]
    pub fn with_modified(mut self, modified: impl Into<Option<SystemTime>>) -> Self {
        self.modified = modified.into();
        self
    }

    /// Sets the version.
    #[must_use]
    pub fn with_version(mut self, version: impl Into<Option<Version>>) -> Self {
        self.version = version.into();
        self
    }

    /// Sets the attributes.
    #[must_use]
    pub fn with_attributes(mut self, attributes: Attributes) -> Self {
        self.attributes = attributes;
        self
    }

    /// The version, for a caller that cannot go on without one. `Unsupported` if there is none.
    pub fn require_version(&self) -> Result<&Version> {
        self.version.as_ref().ok_or_else(|| {
            Error::new(
                ErrorKind::Unsupported,
                "the store gave no version for this object",
            )
        })
    }
}
