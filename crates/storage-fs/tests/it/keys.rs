use storage_io::{Effect, ErrorKind};

use crate::Disk;

#[tokio::test]
async fn keys_that_a_disk_cannot_hold_are_refused_by_every_operation() {
    let disk = Disk::new();
    disk.plant(&["a/b"]);
    let (long_name, long_path) = ("n".repeat(256), "d/".repeat(2100) + "f");
    let reserved = [".storage~tmp-1", "a/.STORAGE~lock", ".storage~x/f"];
    let odd = [
        "a//b", "/a/b", "a/./b", "a/../a/b", "..", "a\0", &long_name, &long_path,
    ];
    let storage = &disk.storage;
    for key in odd.into_iter().chain(reserved) {
        let at = disk.at(key);
        let errors = [
            storage.write(&at, "x").await.err(),
            storage.read(&at).await.err(),
            storage.stat(&at).await.err(),
            storage.delete(&at).await.err(),
            storage.list(&at).await.err(),
            storage.delete_prefix(&at).await.err(),
            storage.copy(disk.at("a/b"), &at).await.err(),
            storage.rename(disk.at("a/b"), &at).await.err(),
        ];
        let kinds = errors.map(|error| error.map(|e| e.kind()));
        assert_eq!(kinds, [Some(ErrorKind::InvalidLocation); 8], "{key:?}");
    }
    assert_eq!(disk.on_disk(), ["a/", "a/b"]);
}

#[tokio::test]
async fn the_longest_name_is_held() {
    let (disk, name) = (Disk::new(), "n".repeat(255));
    disk.storage.write(disk.at(&name), "x").await.unwrap();
    assert_eq!(disk.keys("", true).await, [name]);
}

#[tokio::test]
async fn a_file_and_a_directory_cannot_share_a_name() {
    let disk = Disk::new();
    disk.plant(&["d/empty/", "d/k", "f"]);
    for key in ["d", "f/k", "f/deeper/k"] {
        let (storage, at) = (&disk.storage, disk.at(key));
        for write in [storage.write(&at, "x"), storage.write(&at, "x").if_absent()] {
            let error = write.await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidLocation, "{key}");
            assert_eq!(error.effect(), Effect::NotApplied);
        }
        assert_eq!(
            storage.read(&at).await.unwrap_err().kind(),
            ErrorKind::NotFound
        );
        assert_eq!(
            storage.stat(&at).await.unwrap_err().kind(),
            ErrorKind::NotFound
        );
        storage.delete(&at).await.unwrap();
    }
    assert_eq!(disk.keys("f", true).await, [""; 0]);
    let report = disk.storage.delete_prefix(disk.at("f")).await.unwrap();
    assert_eq!(report.deleted, 0);
    assert_eq!(disk.on_disk(), ["d/", "d/empty/", "d/k", "f"]);
}

#[cfg(unix)]
#[tokio::test]
async fn every_spelling_is_one_file() {
    let disk = Disk::new();
    let path = disk.at("%41 #?").to_string();
    disk.storage.write(&path, "x").await.unwrap();
    for root in ["file:", "file://", "FILE://localhost"] {
        let read = disk.storage.read(format!("{root}{path}"));
        assert_eq!(read.await.unwrap(), "x");
    }
    assert_eq!(disk.on_disk(), ["%41 #?"]);
    for elsewhere in [&format!("file://other{path}"), r"C:\w\f"] {
        let error = disk.storage.read(elsewhere).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidLocation);
    }
}
