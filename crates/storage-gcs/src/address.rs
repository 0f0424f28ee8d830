//! The URLs of a bucket and its objects.

use storage_cloud::wire;
use storage_core::{Error, ErrorKind, Location, Result};

pub(crate) const MAX_KEY_BYTES: usize = 1024;

/// The bucket is always in the path: a name with dots would not match Google's certificate.
#[derive(Debug)]
pub(crate) struct Address {
    name: String,
    pub(crate) endpoint: String,
}

impl Address {
    pub(crate) fn new(root: &Location, endpoint: String) -> Result<Self> {
        let name = root.authority().to_owned();
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_allowed) {
            return Err(invalid_location(
                "a bucket's name starts with a letter or digit, and holds only those, `-`, `_` and `.`",
            ));
        }
        Ok(Self { name, endpoint })
    }

    /// An object in the XML API.
    pub(crate) fn xml_url(&self, key: &str) -> Result<String> {
        Ok(format!(
            "{}/{}/{}",
            self.endpoint,
            self.name,
            escape_key(key)?
        ))
    }

    pub(crate) fn buckets_url(&self) -> String {
        format!("{}/storage/v1/b", self.endpoint)
    }

    pub(crate) fn list_url(&self) -> String {
        format!("{}/storage/v1/b/{}/o", self.endpoint, self.name)
    }

    pub(crate) fn upload_url(&self) -> String {
        format!("{}/upload/storage/v1/b/{}/o", self.endpoint, self.name)
    }

    pub(crate) fn batch_url(&self) -> String {
        format!("{}/batch/storage/v1", self.endpoint)
    }

    pub(crate) fn object_url(&self, key: &str) -> Result<String> {
        Ok(format!("{}/{}", self.list_url(), segment(key)?))
    }

    pub(crate) fn rewrite_url(&self, from: &str, to: &str) -> Result<String> {
        let (from, to) = (self.object_url(from)?, segment(to)?);
        Ok(format!("{from}/rewriteTo/b/{}/o/{to}", self.name))
    }

    /// An object inside a batch. No proxy resolves a `..` there, so any key will do.
    pub(crate) fn batch_path(&self, key: &str) -> Result<String> {
        check_name(key)?;
        Ok(format!(
            "/storage/v1/b/{}/o/{}",
            self.name,
            wire::escaped(key)
        ))
    }
}

/// A key as a path, if Google allows it and it can be read again.
pub(crate) fn escape_key(key: &str) -> Result<String> {
    check_name(key)?;
    wire::escape_key(key)
}

fn segment(key: &str) -> Result<String> {
    Ok(escape_key(key)?.replace('/', "%2F"))
}

/// Refuses what Google does not allow as an object's name.
fn check_name(key: &str) -> Result<()> {
    let why = if key.len() > MAX_KEY_BYTES {
        "a GCS key has at most 1024 bytes"
    } else if key.contains(['\r', '\n']) {
        "a GCS key cannot hold a line break"
    } else if key.starts_with(".well-known/acme-challenge/") {
        "a GCS key cannot start with `.well-known/acme-challenge/`"
    } else if matches!(key, "" | "." | "..") {
        "a GCS key cannot be empty, `.` or `..`"
    } else {
        return Ok(());
    };
    Err(invalid_location(why))
}

fn invalid_location(why: &str) -> Error {
    Error::new(ErrorKind::InvalidLocation, why)
}
