//! The test kit, tested on the in-memory backend and on broken versions of it.

mod broken;
mod check;
mod conformance;
mod defects;
mod effects;
mod faults;
#[cfg(feature = "servers")]
mod minio;
mod race;
mod random;
#[cfg(feature = "servers")]
mod servers;
mod simulation;

use storage_io::{Layer, Registry, Storage, StorageBuilder};
use storage_mem::MemFactory;

const PREFIX: &str = "mem://store/scratch";

/// A handle on an empty store of its own.
fn mem() -> Storage {
    let registry = Registry::new();
    registry.register(MemFactory::isolated());
    StorageBuilder::default()
        .registry(registry)
        .jitter_seed(1)
        .build()
        .unwrap()
}

/// The same store, seen through one more layer.
fn through(storage: &Storage, layer: impl Layer) -> Storage {
    storage.to_builder().layer(layer).build().unwrap()
}

/// The keys of all that the store holds.
async fn contents(storage: &Storage) -> Vec<String> {
    let entries = storage
        .list("mem://store/")
        .recursive()
        .ordered()
        .await
        .unwrap();
    entries
        .iter()
        .map(|entry| entry.location.key().to_owned())
        .collect()
}
