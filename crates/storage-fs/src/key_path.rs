//! Which keys a file system can hold, and where each lives.

use std::path::{Path, PathBuf};

use storage_core::{Location, Result};

use crate::errors::invalid_key;
use crate::sys;

/// Temporary files and lock files start with this, in any case. No key may.
const RESERVED: &str = ".storage~";

const MAX_NAME: usize = 255;

/// The path of a valid key.
#[derive(Debug, Clone)]
pub(crate) struct KeyPath {
    path: PathBuf,
    name: String,
}

impl KeyPath {
    /// The path of an object or, for a key that ends in `/`, of a directory in its parent.
    pub(crate) fn of(at: &Location) -> Result<Self> {
        let key = at.key().strip_suffix('/').unwrap_or(at.key());
        if !fits(key.len()) {
            let why = format!("a path has at most {} bytes", sys::MAX_PATH);
            return Err(invalid_key(why));
        }
        let names = key.split('/').skip(sys::drive_segments(key));
        if let Some(why) = names.filter_map(why_invalid).next() {
            return Err(invalid_key(why));
        }
        let name = key.rsplit_once('/').map_or(key, |(_, name)| name);
        Ok(Self {
            path: at.with_key(key).to_path()?,
            name: name.to_owned(),
        })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }
}

/// Whether a key of this many bytes makes a path that the system takes.
pub(crate) fn fits(key_len: usize) -> bool {
    key_len < sys::MAX_PATH
}

fn is_reserved(name: &str) -> bool {
    name.get(..RESERVED.len())
        .is_some_and(|start| start.eq_ignore_ascii_case(RESERVED))
}

/// Why `name` cannot be a segment of a key, if it cannot.
pub(crate) fn why_invalid(name: &str) -> Option<&'static str> {
    match name {
        "" => Some("a path cannot hold an empty segment (`//`)"),
        "." | ".." => Some("a path cannot hold `.` or `..` as a name"),
        _ if name.contains('\0') => Some("a path cannot hold a NUL character"),
        _ if name.len() > MAX_NAME => Some("a name in a path has at most 255 bytes"),
        _ if is_reserved(name) => Some("names that start with `.storage~` are reserved"),
        _ => sys::why_invalid(name),
    }
}
