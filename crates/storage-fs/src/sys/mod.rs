//! The calls that differ between operating systems.

use std::path::PathBuf;
use std::time::SystemTime;

// Built with the tests everywhere, so that it cannot stop compiling unnoticed.
#[cfg(any(not(unix), test))]
#[cfg_attr(unix, allow(dead_code))]
mod portable;
#[cfg(unix)]
mod unix;
#[cfg_attr(
    not(any(target_os = "linux", target_os = "android", target_vendor = "apple")),
    path = "no_xattr.rs"
)]
pub(crate) mod xattr;

#[cfg(not(unix))]
pub(crate) use portable::*;
#[cfg(unix)]
pub(crate) use unix::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    Directory,
    Link,
    /// A pipe, socket or device.
    Special,
}

impl From<std::fs::FileType> for Kind {
    fn from(kind: std::fs::FileType) -> Self {
        match kind {
            _ if kind.is_file() => Self::File,
            _ if kind.is_dir() => Self::Directory,
            _ if kind.is_symlink() => Self::Link,
            _ => Self::Special,
        }
    }
}

/// What the system says of a file. Numbers that it does not have are 0.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stat {
    pub(crate) kind: Kind,
    pub(crate) size: u64,
    pub(crate) modified: SystemTime,
    pub(crate) changed: Option<SystemTime>,
    pub(crate) inode: u64,
    pub(crate) names: u64,
    pub(crate) mode: u32,
    pub(crate) group: u32,
}

/// Tells directories apart, and orders them alike in every process.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Identity {
    pub(crate) device: u64,
    inode: u64,
    born: Option<SystemTime>,
    /// Only where there are no inodes.
    real_path: Option<PathBuf>,
}
