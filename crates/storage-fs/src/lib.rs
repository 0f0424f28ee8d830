//! The local disk backend, for `file://` URLs and absolute paths.
//!
//! An object is a plain file that other tools can read. A write goes to a temporary file, which
//! is synced and then renamed into place under the lock of its directory. It therefore appears
//! whole and is durable when acknowledged, and its condition holds across processes. These
//! guarantees are for local disks, among writers that use this library.
//!
//! Link the backend with `use storage_fs as _;`.
//!
//! # A write
//!
//! 1. Write a temporary file beside the key, and `fsync` it.
//! 2. `fsync` each parent directory on the same file system that this process has not synced yet.
//! 3. Take the lock of the directory, and check the condition.
//! 4. Rename the file into place, and release the lock.
//! 5. `fsync` the directory.
//!
//! The lock is `flock` on the directory itself: a killed holder frees it, it leaves no file, and it
//! is never held while data is written. `if_absent` renames without replacing. Where the file
//! system cannot, it makes a hard link; where links are forbidden too, it rests on the lock alone.
//!
//! # Formats
//!
//! A version is the inode, the modification time and the size. A writer sets the time itself, to
//! the nanosecond, and under the lock moves it past that of the file that it replaces.
//!
//! The extended attribute `user.storage` holds the line `1`, then a line `NAME=VALUE` for each
//! attribute, with `+` before a user's names. A value of another format reads as no attributes.
//!
//! # Errors
//!
//! | error | kind |
//! |---|---|
//! | `ENOENT`; on a read or stat also `EISDIR`, `ENOTDIR`, `ELOOP` | `NotFound` |
//! | `EACCES`, `EPERM`, `EROFS` | `PermissionDenied` |
//! | `ENOSPC`, `EDQUOT` | `StorageFull` |
//! | `EFBIG` | `TooLarge` |
//! | `ENAMETOOLONG` | `InvalidLocation` |
//! | `EBUSY` | `Contended` |
//! | `EMFILE`, `ENFILE` | `RateLimited`, so the call waits and goes again |
//! | `EIO`, and any other | `Unknown` |
//!
//! `code()` gives the name of a common error. The effect is `NotApplied`, unless the rename or
//! unlink itself failed without a refusal, or a sync after it failed. Then the change may be
//! visible and not durable, and the effect is `Unknown`.

mod access;
mod attributes;
mod backend;
mod copy;
mod delete;
mod descriptors;
mod directories;
mod errors;
mod existing_entry;
mod key_path;
mod list;
mod lock;
mod read;
mod rename;
mod sys;
mod temp_cleanup;
mod temp_file;
mod unlisted;
mod upload;
mod version;
mod walk;

use std::sync::Arc;

use storage_core::{Backend, Context, Factory, Result, keys};

pub use crate::unlisted::unlisted;

/// Opens the local disk.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct FsFactory;

impl FsFactory {
    /// The factory, for a private registry.
    pub fn new() -> Self {
        Self
    }
}

impl Factory for FsFactory {
    fn schemes(&self) -> Vec<String> {
        vec!["file".to_owned()]
    }

    fn open(&self, context: &Context) -> Result<Arc<dyn Backend>> {
        let stall_timeout = context.properties.duration(&keys::STALL_TIMEOUT)?;
        Ok(Arc::new(backend::Disk {
            lock_timeout: stall_timeout.unwrap_or(keys::DEFAULT_STALL_TIMEOUT),
        }))
    }
}

storage_core::register_factory!(FsFactory::new());
