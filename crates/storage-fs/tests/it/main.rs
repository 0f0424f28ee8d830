//! The disk backend, through the handle.

mod common;
mod conformance;
#[cfg(target_os = "linux")]
mod descriptors;
#[cfg(unix)]
mod formats;
mod keys;
#[cfg(target_os = "linux")]
mod limits;
mod listing;
#[cfg(target_os = "linux")]
mod permissions;
mod processes;
#[cfg(feature = "servers")]
mod system_calls;
#[cfg(target_os = "linux")]
mod unix;
mod writing;

use std::fs;

use futures::StreamExt;
use storage_io::{Error, IntoLocation, Location, Storage};
use tempfile::TempDir;

/// A handle, and a folder of its own.
struct Disk {
    storage: Storage,
    folder: TempDir,
}

impl Disk {
    fn new() -> Self {
        Self {
            storage: Storage::new(),
            folder: TempDir::new().unwrap(),
        }
    }

    fn at(&self, key: &str) -> Location {
        self.folder.path().to_location().unwrap().join(key)
    }

    fn path(&self, key: &str) -> std::path::PathBuf {
        self.folder.path().join(key)
    }

    /// Makes files, and directories for keys that end in `/`, as another program would.
    fn plant(&self, keys: &[impl AsRef<str>]) {
        for key in keys.iter().map(AsRef::as_ref) {
            let parent = key.rsplit_once('/').map_or("", |(parent, _)| parent);
            fs::create_dir_all(self.path(parent)).unwrap();
            if !key.ends_with('/') {
                fs::write(self.path(key), key).unwrap();
            }
        }
    }

    fn on_disk(&self) -> Vec<String> {
        common::on_disk(self.folder.path())
    }

    async fn keys(&self, prefix: &str, recursive: bool) -> Vec<String> {
        let (keys, errors) = self.listing(prefix, recursive).await;
        assert!(errors.is_empty(), "{errors:?}");
        keys
    }

    /// The keys of a listing, and the errors that follow them.
    async fn listing(&self, prefix: &str, recursive: bool) -> (Vec<String>, Vec<Error>) {
        let list = self.storage.list(self.at(prefix));
        let mut list = if recursive { list.recursive() } else { list };
        let (root, mut keys, mut errors) = (self.at(""), Vec::new(), Vec::new());
        while let Some(row) = list.next().await {
            match row {
                Ok(entry) => {
                    assert!(errors.is_empty(), "{errors:?}");
                    keys.push(entry.location.key_within(root.key()).unwrap().to_owned());
                }
                Err(error) => errors.push(error),
            }
        }
        (keys, errors)
    }
}
