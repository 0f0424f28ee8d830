//! iceberg-rust's `StorageFactory`, on a handle.

mod files;
mod handles;
mod precedence;
mod redacted;

use std::fmt;
use std::sync::{Arc, LazyLock};

use files::Files;
use handles::Handles;
use iceberg::io::{FileIO, FileIOBuilder, StorageConfig, StorageFactory};
#[cfg(feature = "rest")]
pub(crate) use precedence::overruled_by;
pub(crate) use redacted::redacted_file_io;
use serde::{Deserialize, Serialize};
use storage_io::{Error, ErrorKind, Properties, Storage};

use crate::error::to_iceberg;

const FORMAT: u32 = 1;

/// A `FileIO` that reads and writes through `storage`.
///
/// Its `Debug` shows no secret. Serialized, it carries the handle, which renews where it arrives.
pub fn file_io(storage: &Storage) -> FileIO {
    FileIOBuilder::new(Arc::new(FileIoFactory::from(storage.clone()))).build()
}

/// The one `StorageFactory` for every linked scheme. Give it to any catalog's builder.
///
/// If it was made [from a handle](From), that handle's settings win, and the catalog's properties
/// fill in the rest. All the `FileIO`s of a factory share connections, and those with equal
/// properties share credentials too.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Wire", try_from = "Wire")]
pub struct FileIoFactory {
    handles: Arc<Handles>,
    has_own_handle: bool,
}

#[derive(Serialize, Deserialize)]
struct Wire {
    format: u32,
    handle: Option<Storage>,
}

impl FileIoFactory {
    /// A factory that is configured by the catalog's properties and the environment.
    pub fn new() -> Self {
        Self {
            has_own_handle: false,
            ..Storage::new().into()
        }
    }

    /// The handle that it started from.
    pub(crate) fn base(&self) -> &Storage {
        self.handles.base()
    }

    /// The factory's handle, with `properties` for what it leaves unset.
    pub(crate) fn handle(&self, properties: Properties) -> iceberg::Result<Storage> {
        self.handles.get(properties).map_err(to_iceberg)
    }
}

impl Default for FileIoFactory {
    fn default() -> Self {
        Self::new()
    }
}

impl From<Storage> for FileIoFactory {
    fn from(storage: Storage) -> Self {
        Self {
            handles: Arc::new(Handles::new(storage)),
            has_own_handle: true,
        }
    }
}

#[typetag::serde(name = "storage-iceberg")]
impl StorageFactory for FileIoFactory {
    fn build(&self, config: &StorageConfig) -> iceberg::Result<Arc<dyn iceberg::io::Storage>> {
        let storage = self.handle(config.props().iter().collect())?;
        Ok(Arc::new(Files(storage)))
    }
}

impl fmt::Debug for FileIoFactory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FileIoFactory").field(self.base()).finish()
    }
}

impl From<FileIoFactory> for Wire {
    fn from(factory: FileIoFactory) -> Self {
        let base = || factory.base().clone();
        Self {
            format: FORMAT,
            handle: factory.has_own_handle.then(base),
        }
    }
}

impl TryFrom<Wire> for FileIoFactory {
    type Error = Error;

    fn try_from(Wire { format, handle }: Wire) -> Result<Self, Error> {
        // A worker deserializes a `FileIO` for each task, and they should all share one client.
        static RECEIVED: LazyLock<FileIoFactory> = LazyLock::new(FileIoFactory::new);
        if format != FORMAT {
            let why = format!("the factory has format {format}, and this release reads {FORMAT}");
            return Err(Error::new(ErrorKind::Unsupported, why));
        }
        Ok(handle.map_or_else(|| RECEIVED.clone(), Self::from))
    }
}
