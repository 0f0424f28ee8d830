use std::fs;

use storage_io::{ErrorKind, Operation};

use crate::Disk;

/// Hard links are much cheaper to make than files.
fn plant_many(disk: &Disk, keys: &[String]) {
    for batch in keys.chunks(20_000) {
        disk.plant(&batch[..1]);
        for key in &batch[1..] {
            fs::hard_link(disk.path(&batch[0]), disk.path(key)).unwrap();
        }
    }
}

#[tokio::test]
async fn keys_come_in_byte_order_from_any_start() {
    let disk = Disk::new();
    let keys = ["a-", "a.b/c", "a/b-", "a/b/c", "a/b0", "a0", "b", "é"];
    disk.plant(&keys);
    assert_eq!(disk.keys("", true).await, keys);
    let level = ["a-", "a.b/", "a/", "a0", "b", "é"];
    assert_eq!(disk.keys("", false).await, level);
    for start in ["a", "a/", "a/b", "a/b/", "a/b/c", "a/z", "b", "ü"] {
        let list = disk.storage.list(disk.at("")).recursive();
        let listed = list.start_after(start).await.unwrap();
        let expected = keys.iter().filter(|key| **key > start);
        let expected: Vec<_> = expected.map(|key| disk.at(key)).collect();
        let listed: Vec<_> = listed.into_iter().map(|entry| entry.location).collect();
        assert_eq!(listed, expected, "after {start}");
    }
}

#[tokio::test]
async fn pages_resume_inside_nested_directories() {
    let disk = Disk::new();
    let mut keys = Vec::new();
    for folder in 0..9 {
        let names = (0..333).map(|n| format!("t/{}/{folder}/{n}", folder % 3));
        let batch: Vec<_> = names.collect();
        plant_many(&disk, &batch);
        keys.extend(batch);
    }
    keys.sort();
    assert_eq!(disk.keys("t", true).await, keys);
    assert_eq!(
        disk.storage.metrics().operation(Operation::List).requests,
        3
    );
    let report = disk.storage.delete_prefix(disk.at("t")).await.unwrap();
    assert_eq!(report.deleted, keys.len() as u64);
    assert_eq!(disk.on_disk(), [""; 0]);
}

/// Each page reads the directory once, so the count of pages bounds the work.
#[tokio::test]
async fn a_large_flat_directory_is_read_only_a_few_times() {
    let disk = Disk::new();
    let keys: Vec<_> = (0..100_000).map(|n| format!("{n:06}")).collect();
    plant_many(&disk, &keys);
    assert!(disk.keys("", true).await == keys);
    assert!(disk.storage.metrics().operation(Operation::List).requests <= 5);
}

#[tokio::test]
async fn leftover_directories_are_neither_folders_nor_in_the_way() {
    let disk = Disk::new();
    disk.plant(&[
        "a/b/c/",
        "dead/.storage~tmp-1-17979cfe3d85cd15",
        "full/deep/k",
        "moved/x/",
    ]);
    assert_eq!(disk.keys("", false).await, ["full/"]);
    assert_eq!(disk.keys("", true).await, ["full/deep/k"]);
    let storage = &disk.storage;
    storage.write(disk.at("a"), "x").await.unwrap();
    storage
        .write(disk.at("dead"), "x")
        .if_absent()
        .await
        .unwrap();
    let rename = storage.rename(disk.at("full/deep/k"), disk.at("moved"));
    assert!(rename.await.unwrap().atomic);
    assert_eq!(disk.keys("", false).await, ["a", "dead", "moved"]);
}

#[tokio::test]
async fn a_delete_removes_no_directory_above_what_was_asked() {
    let disk = Disk::new();
    disk.plant(&[
        "one/k",
        "up/t/d/k",
        "up/t/empty/",
        "up/t/.storage~tmp-1-17979cfe3d85cd15",
    ]);
    disk.storage.delete(disk.at("one/k")).await.unwrap();
    let report = disk.storage.delete_prefix(disk.at("up/t")).await.unwrap();
    assert_eq!(report.deleted, 1);
    assert_eq!(disk.on_disk(), ["one/", "up/"]);
}

#[tokio::test]
async fn a_users_file_with_a_reserved_name_is_reported_and_never_removed() {
    for name in [
        ".storage~notes",
        ".STORAGE~tmp-1-17979cfe3d85cd15",
        ".storage~tmp-2024-01",
        ".storage~lock",
        ".storage~tmp-1-17979cfe3d85cd15/k",
    ] {
        let (disk, path) = (Disk::new(), format!("d/{name}"));
        disk.plant(&[&path]);
        assert_eq!(disk.keys("", false).await, ["d/"], "{name}");
        let (storage, at) = (&disk.storage, disk.at("d"));
        let errors = [
            storage.list(&at).await.unwrap_err(),
            storage.list(disk.at("")).recursive().await.unwrap_err(),
            storage.write(&at, "x").await.unwrap_err(),
            storage.delete_prefix(&at).await.unwrap_err(),
        ];
        assert_eq!(errors.map(|e| e.kind()), [ErrorKind::InvalidLocation; 4]);
        assert!(disk.path(&path).exists(), "{name}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn each_name_that_is_left_out_is_reported_once_across_pages() {
    use std::os::unix::ffi::OsStrExt;
    let disk = Disk::new();
    let keys: Vec<_> = (0..2500)
        .map(|n| format!("{}/{n:04}\u{fffd}", n / 250))
        .collect();
    keys.chunks(250).for_each(|keys| plant_many(&disk, keys));
    for key in &keys {
        let twin = [&key.as_bytes()[..6], b"\xff"].concat();
        let twin = disk.path("").join(std::ffi::OsStr::from_bytes(&twin));
        fs::hard_link(disk.path(key), twin).unwrap();
    }
    let (listed, errors) = disk.listing("", true).await;
    assert!(listed == keys);
    assert_eq!(errors.len(), keys.len());
    assert!(errors[0].message().contains(r"0000\xFF"), "{}", errors[0]);
    assert_eq!(
        storage_fs::unlisted(&disk.at("")).unwrap().len(),
        keys.len()
    );
}
