//! Keeping properties out of `FileIO`'s `Debug`, which prints their values.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use iceberg::io::{FileIO, FileIOBuilder, Storage, StorageConfig, StorageFactory};
use serde::{Deserialize, Serialize};

/// A `FileIO` that gives `factory` these properties, and does not show them.
pub(crate) fn redacted_file_io(
    factory: Arc<dyn StorageFactory>,
    properties: HashMap<String, String>,
) -> FileIO {
    let config = StorageConfig::from_props(properties);
    FileIOBuilder::new(Arc::new(Redacted { factory, config })).build()
}

#[derive(Serialize, Deserialize)]
struct Redacted {
    factory: Arc<dyn StorageFactory>,
    config: StorageConfig,
}

#[typetag::serde(name = "storage-iceberg-veiled/1")]
impl StorageFactory for Redacted {
    fn build(&self, _empty: &StorageConfig) -> iceberg::Result<Arc<dyn Storage>> {
        self.factory.build(&self.config)
    }
}

impl fmt::Debug for Redacted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.factory.fmt(f)
    }
}
