//! The local disk backend, for `file://` URLs and absolute paths.
//!
//! An object is a plain file that other tools can read. A write goes to a temporary file, which
//! is synced and then renamed into place under the lock of its directory. It therefore appears
//! whole and is durable when acknowledged, and its condition holds across processes. These
//! guarantees are for local disks, among writers that use this library.
//!
//! Link the backend with `use storage_fs as _;`.

mod access;
mod attributes;
mod backend;
mod copy;
mod delete;
mod descriptors;
mod directories;
mod draft;
mod errors;
mod list;
mod lock;
mod occupant;
mod place;
mod read;
mod rename;
mod sys;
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
            patience: stall_timeout.unwrap_or(keys::DEFAULT_STALL_TIMEOUT),
        }))
    }
}

storage_core::register_factory!(FsFactory::new());
