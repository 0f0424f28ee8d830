//! What two releases that share a disk must agree on. `unix.rs` has the attributes.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, UNIX_EPOCH};

use storage_io::{ErrorKind, Storage};

use crate::Disk;

const RESERVED: &str = include_str!("../golden/reserved-v1.txt");

#[tokio::test]
async fn a_stored_version_still_names_its_file() {
    let disk = Disk::new();
    fs::write(disk.path("k"), [0; 26]).unwrap();
    let file = File::options().write(true).open(disk.path("k")).unwrap();
    let time = UNIX_EPOCH + Duration::new(1_700_000_000, 123_456_789);
    file.set_modified(time).unwrap();
    let inode = format!("{:x}", file.metadata().unwrap().ino());
    let golden = include_str!("../golden/version-v1.txt").replace("INODE", &inode);
    let seen = disk.storage.stat(disk.at("k")).await.unwrap();
    assert_eq!(seen.version.unwrap().as_str(), golden.trim());
}

#[tokio::test]
async fn reserved_names_are_hidden_and_refused() {
    let disk = Disk::new();
    for name in RESERVED.lines() {
        fs::write(disk.path(name), "").unwrap();
        let error = disk.storage.write(disk.at(name), "x").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidLocation, "{name}");
    }
    let (keys, errors) = disk.listing("", true).await;
    assert_eq!((keys.len(), errors.len()), (0, 1));
    assert!(errors[0].message().contains("of-a-later-release"));
}

#[tokio::test]
async fn a_temporary_file_is_live_while_it_is_locked() {
    let disk = Disk::new();
    let temporary = format!("d/{}", RESERVED.lines().next().unwrap());
    disk.plant(&[&temporary]);
    let writer = File::open(disk.path(&temporary)).unwrap();
    writer.lock().unwrap();
    let sweep = || async {
        let report = disk.storage.delete_prefix(disk.at("d")).await.unwrap();
        assert_eq!(report.deleted, 0);
        disk.path(&temporary).exists()
    };
    assert!(sweep().await);
    writer.unlock().unwrap();
    assert!(!sweep().await);
}

#[tokio::test]
async fn the_lock_of_a_key_is_that_of_its_directory() {
    let disk = Disk::new();
    let impatient = [("io.stall-timeout", "20ms"), ("retry.max-attempts", "1")];
    let storage = Storage::from_properties(impatient).unwrap();
    let holder = File::open(disk.folder.path()).unwrap();
    holder.lock().unwrap();
    let error = storage.write(disk.at("k"), "x").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Contended);
    holder.unlock().unwrap();
    storage.write(disk.at("k"), "x").await.unwrap();
}
