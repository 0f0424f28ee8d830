//! A private store in memory.

use storage_io::{Registry, Storage};
use storage_mem::MemFactory;

pub(crate) const TABLE: &str = "mem://lake/t";

/// A handle on a new, empty store. Handles made by `to_builder` share the store.
pub(crate) fn private_store() -> Storage {
    let registry = Registry::new();
    registry.register(MemFactory::isolated());
    Storage::builder().registry(registry).build().unwrap()
}
