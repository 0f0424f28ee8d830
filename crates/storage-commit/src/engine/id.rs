//! The names by which a commit is found again.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use storage_io::{Error, ErrorKind, Printable, Result, WriteId};

/// The id of a commit: its idempotency key if it has one, or else 32 random hexadecimal digits.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct CommitId(Arc<str>);

impl CommitId {
    /// The longest id, in bytes.
    pub const MAX_LEN: usize = 128;

    pub(crate) fn random() -> Self {
        Self(WriteId::random().to_string().into())
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for CommitId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let why = if text.is_empty() || text.len() > Self::MAX_LEN {
            format!("it must have 1 to {} bytes", Self::MAX_LEN)
        } else if text.trim() != text {
            "it starts or ends with white space".to_owned()
        } else if Printable(text).to_string() != text {
            "it holds a control character".to_owned()
        } else {
            return Ok(Self(text.into()));
        };
        let message = format!("`{text:.40}` is not a commit id or key: {why}");
        Err(Error::new(ErrorKind::InvalidConfig, message))
    }
}

impl TryFrom<String> for CommitId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for CommitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// All that is needed to learn later, in any process, whether a commit landed. It prints, parses
/// and serializes as `ID@VERSION`.
///
/// That is format 1. A later one will end in `@format=N`, which is `Unsupported` here.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub struct PendingCommit {
    /// The id of the commit.
    pub id: CommitId,
    /// The only version at which it can have landed.
    pub version: u64,
}

impl fmt::Display for PendingCommit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.id, self.version)
    }
}

impl FromStr for PendingCommit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = text.trim().rsplit_once('@');
        if let Some(format) = parts.and_then(|(_, last)| last.strip_prefix("format=")) {
            let why = format!(
                "the pending commit has format {format:.20}, and this release reads format 1; upgrade"
            );
            return Err(Error::new(ErrorKind::Unsupported, why));
        }
        match parts.map(|(id, version)| (id, version.parse())) {
            Some((id, Ok(version @ 1..))) => Ok(Self {
                id: id.parse()?,
                version,
            }),
            _ => Err(Error::new(
                ErrorKind::InvalidConfig,
                format!("`{text:.60}` does not name a pending commit, which is `ID@VERSION`"),
            )),
        }
    }
}

impl TryFrom<String> for PendingCommit {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<PendingCommit> for String {
    fn from(pending: PendingCommit) -> Self {
        pending.to_string()
    }
}
