//! What a disk cannot hold.

use rustix::fs::AtFlags;
use storage_io::ErrorKind;

use crate::Disk;

#[tokio::test]
async fn oversized_attributes_are_refused_with_nothing_written() {
    let (disk, long) = (Disk::new(), "x".repeat(1000));
    let write = disk.storage.write(disk.at("d/k"), "x");
    let write = write.content_type(&long).content_language(&long);
    let error = write.cache_control(&long).metadata("a", &long).await;
    assert_eq!(error.unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(disk.on_disk(), [""; 0]);
}

#[tokio::test]
async fn the_longest_path_is_held_and_a_longer_one_is_reported() {
    let disk = Disk::new();
    let room = 4095 - disk.at("").to_string().len();
    let folder = "d".repeat(99) + "/";
    let folder = folder.repeat((room - 100) / 100);
    let name = "n".repeat(room - folder.len());
    let key = format!("{folder}{name}");
    disk.storage.write(disk.at(&key), "x").await.unwrap();
    let error = disk.storage.write(disk.at(&format!("{key}n")), "x").await;
    assert_eq!(error.unwrap_err().kind(), ErrorKind::InvalidLocation);

    let dir = std::fs::File::open(disk.path(&folder)).unwrap();
    rustix::fs::linkat(&dir, &name, &dir, format!("{name}n"), AtFlags::empty()).unwrap();
    let (keys, errors) = disk.listing("", true).await;
    assert_eq!((keys, errors.len()), (vec![key], 1));
    let deleted = disk.storage.delete_prefix(disk.at("")).await;
    assert!(deleted.unwrap_err().message().contains("too long"));
}
