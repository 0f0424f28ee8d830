//! Where an object is.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::text::excerpt;
use crate::{Error, ErrorKind, Result};

const FILE: &str = "file";

/// `scheme://authority/key`, or an absolute path.
///
/// The key is literal: never decoded, trimmed or normalised. A location prints as it was
/// spelled, and two are equal when scheme (in any case), authority and key are.
///
/// ```
/// # use storage_core::Location;
/// let location: Location = "S3://lake/t/a%41#1".parse()?;
/// assert_eq!((location.scheme(), location.authority()), ("s3", "lake"));
/// assert_eq!(location.key(), "t/a%41#1");
/// # Ok::<(), storage_core::Error>(())
/// ```
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Location {
    root: Arc<Root>,
    key: Arc<str>,
}

struct Root {
    scheme: String,
    authority: String,
    /// All that comes before the key, as typed.
    spelling: String,
    is_drive: bool,
}

impl Location {
    /// The longest location, in bytes.
    pub const MAX_LEN: usize = 16 * 1024;

    /// Reads a URL or an absolute path.
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > Self::MAX_LEN {
            let why = format!("it is longer than {} bytes", Self::MAX_LEN);
            return Err(invalid(text, &why));
        }
        if let Some(key) = text.strip_prefix('/') {
            return Ok(Self::new(FILE, "", "/", key));
        }
        if starts_with_drive(text) {
            return Ok(Self::drive(text));
        }
        let Some((scheme, rest)) = text.split_once(':').filter(|(s, _)| is_scheme(s)) else {
            let why = if text.starts_with(char::is_whitespace) {
                "it starts with white space"
            } else {
                "it is neither `scheme://authority/key` nor an absolute path"
            };
            return Err(invalid(text, why));
        };
        let scheme = scheme.to_ascii_lowercase();
        let (authority, key) = match (rest.strip_prefix("//"), rest.strip_prefix('/')) {
            (Some(rest), _) => rest.split_once('/').unwrap_or((rest, "")),
            (None, Some(key)) if scheme == FILE => ("", key),
            _ => return Err(invalid(text, "the scheme must be followed by `://`")),
        };
        if authority.starts_with("arn:") {
            let why = "it is an ARN; name a bucket, or an access point by its alias";
            return Err(invalid(text, why));
        }
        if has_password(authority) {
            let why = "it holds a password; give secrets as properties";
            return Err(invalid(text, why));
        }
        if authority.contains(|c: char| c.is_control() || c.is_whitespace()) {
            return Err(invalid(text, "its authority holds white space"));
        }
        let spelling = &text[..text.len() - key.len()];
        let spelling = if authority.is_empty() && rest == "//" || !spelling.ends_with('/') {
            &format!("{spelling}/")
        } else {
            spelling
        };
        match (scheme == FILE, authority) {
            (false, _) => Ok(Self::new(&scheme, authority, spelling, key)),
            (true, host) if host.is_empty() || host.eq_ignore_ascii_case("localhost") => {
                Ok(Self::new(FILE, "", spelling, key))
            }
            (true, _) => Err(invalid(
                text,
                "it names another host; a local path is written `file:///path`",
            )),
        }
    }

    fn new(scheme: &str, authority: &str, spelling: &str, key: &str) -> Self {
        let root = Root {
            scheme: scheme.to_owned(),
            authority: authority.to_owned(),
            spelling: spelling.to_owned(),
            is_drive: spelling.is_empty(),
        };
        Self {
            root: Arc::new(root),
            key: key.into(),
        }
    }

    fn drive(path: &str) -> Self {
        Self::new(FILE, "", "", &path.replace('\\', "/"))
    }

    /// The scheme, in lower case. A bare path has the scheme `file`.
    pub fn scheme(&self) -> &str {
        &self.root.scheme
    }

    /// The bucket, container or host. Empty for a local path.
    pub fn authority(&self) -> &str {
        &self.root.authority
    }

    /// All that follows the slash after the authority.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Another key of the same store, in the same spelling.
    #[must_use]
    pub fn with_key(&self, key: impl AsRef<str>) -> Self {
        Self {
            root: self.root.clone(),
            key: key.as_ref().into(),
        }
    }

    /// Whether this can only name a folder: its key is empty or ends in `/`.
    pub fn is_prefix(&self) -> bool {
        self.key.is_empty() || self.key.ends_with('/')
    }

    /// This location as a folder: `t` and `t/` both give `t/`.
    #[must_use]
    pub fn to_prefix(&self) -> Self {
        self.join("")
    }

    /// `relative`, taken literally, inside this folder.
    #[must_use]
    pub fn join(&self, relative: impl AsRef<str>) -> Self {
        let separator = if self.is_prefix() { "" } else { "/" };
        self.with_key(format!("{}{separator}{}", self.key, relative.as_ref()))
    }

    /// The rest of the key inside the folder `prefix_key`, which matches whole segments only:
    /// `t` holds `t` and `t/a`, but not `t2/a`.
    pub fn key_within(&self, prefix_key: &str) -> Option<&str> {
        let folder = prefix_key.strip_suffix('/').unwrap_or(prefix_key);
        match self.key.strip_prefix(folder)? {
            rest if prefix_key.is_empty() || rest.is_empty() => Some(rest),
            rest => rest.strip_prefix('/'),
        }
    }

    /// The local path of a `file` location.
    pub fn to_path(&self) -> Result<PathBuf> {
        let refuse = |why| Err(Error::new(ErrorKind::InvalidLocation, why).at(self));
        match (self.scheme() == FILE, cfg!(windows)) {
            (false, _) => refuse("this is not a local path"),
            (true, true) if starts_with_drive(&self.key) => Ok(PathBuf::from(&*self.key)),
            (true, false) if self.root.is_drive => refuse("this system has no drive letters"),
            (true, _) => Ok(PathBuf::from(format!("/{}", self.key))),
        }
    }

    /// What is printed before the key. After `with_key`, a short form of `file:///` might be read
    /// back as another object.
    fn spelling(&self) -> &str {
        let Root {
            spelling, is_drive, ..
        } = &*self.root;
        let carries_key = match is_drive {
            true => starts_with_drive(&self.key) && !self.key.contains('\\'),
            false => !(self.key.starts_with('/') && spelling.eq_ignore_ascii_case("file:/")),
        };
        if carries_key { spelling } else { "file:///" }
    }

    fn identity(&self) -> (&str, &str, &str) {
        (self.scheme(), self.authority(), self.key())
    }
}

pub(crate) fn is_scheme(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '+' | '-' | '.'))
}

fn starts_with_drive(text: &str) -> bool {
    matches!(text.as_bytes(), [letter, b':', b'\\' | b'/', ..] if letter.is_ascii_alphabetic())
}

/// A secret key may hold a slash, so `id:sec` with no port number is taken for a password too.
fn has_password(authority: &str) -> bool {
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let after_address = host.rsplit_once(']').map_or(host, |(_, rest)| rest);
    let is_number = |port: &str| !port.is_empty() && port.chars().all(|c| c.is_ascii_digit());
    let port = after_address.split_once(':').map(|(_, port)| port);
    user.contains(':') || port.is_some_and(|port| !is_number(port))
}

fn invalid(text: &str, why: &str) -> Error {
    let (scheme, rest) = text.split_at(text.find("://").map_or(0, |at| at + 3));
    let shown = match (rest.find(':'), rest.rfind('@')) {
        (Some(colon), Some(at)) if colon < at => format!("{scheme}…{}", &rest[at..]),
        (Some(colon), None) if !scheme.is_empty() => format!("{scheme}{}…", &rest[..=colon]),
        _ => text.to_owned(),
    };
    let message = format!("`{}` is not a location: {why}", excerpt(&shown));
    Error::new(ErrorKind::InvalidLocation, message)
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.spelling(), self.key)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string(), f)
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Location {}

impl PartialOrd for Location {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Location {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl Hash for Location {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl FromStr for Location {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

impl TryFrom<String> for Location {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        Self::parse(&text)
    }
}

impl From<Location> for String {
    fn from(location: Location) -> Self {
        location.to_string()
    }
}

/// What the handle takes as a location: text, a [`Location`], a path or a [`url::Url`].
pub trait IntoLocation {
    /// Converts by the type's own rules: text is literal, and a `Url` is percent-decoded.
    fn to_location(&self) -> Result<Location>;
}

impl<T: IntoLocation + ?Sized> IntoLocation for &T {
    fn to_location(&self) -> Result<Location> {
        (**self).to_location()
    }
}

impl IntoLocation for Location {
    fn to_location(&self) -> Result<Location> {
        Ok(self.clone())
    }
}

impl IntoLocation for str {
    fn to_location(&self) -> Result<Location> {
        Location::parse(self)
    }
}

impl IntoLocation for String {
    fn to_location(&self) -> Result<Location> {
        Location::parse(self)
    }
}

impl IntoLocation for Path {
    fn to_location(&self) -> Result<Location> {
        match self.to_str() {
            Some(text) if self.is_absolute() => Location::parse(text),
            Some(text) => Err(invalid(text, "a path must be absolute")),
            None => Err(invalid(&self.to_string_lossy(), "it is not UTF-8")),
        }
    }
}

impl IntoLocation for PathBuf {
    fn to_location(&self) -> Result<Location> {
        self.as_path().to_location()
    }
}

impl IntoLocation for url::Url {
    fn to_location(&self) -> Result<Location> {
        let root = &self[..url::Position::BeforePath];
        if self.query().is_some() || self.fragment().is_some() {
            let why = "its query or fragment would be lost; escape `?` and `#`, or pass text";
            return Err(invalid(&self[..url::Position::AfterPath], why));
        }
        // Decoding could otherwise turn the start of its path into an authority.
        if !self.has_authority() {
            let why = "the scheme must be followed by `://`";
            return Err(invalid(self.as_str(), why));
        }
        match percent_decode_str(self.path()).decode_utf8() {
            Ok(path) => Location::parse(&format!("{root}{path}")),
            Err(_) => Err(invalid(self.as_str(), "its path is not UTF-8")),
        }
    }
}
