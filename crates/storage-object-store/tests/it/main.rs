//! Both directions, on memory, disk and our own servers.

#![cfg(any(feature = "v0_13", feature = "v0_14"))]
#![allow(clippy::duplicate_mod)]

#[macro_use]
mod releases;
#[macro_use]
mod suite;
#[cfg(feature = "servers")]
mod minio;
#[cfg(feature = "servers")]
mod servers;

use storage_io::{Registry, Storage, StorageBuilder};
use storage_mem::MemFactory;
use tempfile::TempDir;
use {storage_fs as _, storage_gcs as _, storage_s3 as _};

each_release!("each/mod.rs");

#[cfg(feature = "v0_14")]
mod since_0_14 {
    use storage_object_store::v0_14::{Adapter, object_store};

    parts!(memory, crate::in_memory(Adapter::new), |store| {
        multipart_with_opts(&store, &store);
        multipart_put_part_out_of_order(&store, &store);
    });
    parts!(disk, crate::on_disk(Adapter::new), |store| {
        multipart_with_opts(&store, &store);
        multipart_put_part_out_of_order(&store, &store);
    });
}

/// A handle whose `mem://` is its own.
fn memory() -> StorageBuilder {
    let registry = Registry::new();
    registry.register(MemFactory::isolated());
    Storage::builder().registry(registry)
}

type New<A> = fn(Storage, String) -> storage_io::Result<A>;

async fn in_memory<A>(new: New<A>) -> (A, ()) {
    let storage = memory().build().unwrap();
    (new(storage, "mem://lake/t".to_owned()).unwrap(), ())
}

async fn on_disk<A>(new: New<A>) -> (A, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let prefix = folder.path().display().to_string();
    (new(Storage::new(), prefix).unwrap(), folder)
}
