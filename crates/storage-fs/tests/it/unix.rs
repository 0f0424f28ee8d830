//! Links, special files, odd names, modes and extended attributes.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, symlink};
use std::os::unix::net::UnixListener;

use rustix::fs::{CWD, Mode, XattrFlags, getxattr, mkfifoat, setxattr};
use storage_io::{Attributes, Condition, ErrorKind, PendingWrite, Settlement, Storage, WriteId};

use crate::Disk;

const GOLDEN: &[u8] = include_bytes!("../golden/attributes-v1.txt");

fn link(disk: &Disk, name: &str, target: &str) {
    symlink(target, disk.path(name)).unwrap();
}

#[tokio::test]
async fn oddities_neither_break_nor_hang_a_listing() {
    let disk = Disk::new();
    disk.plant(&["t/a", "t/z/k", "outside/o"]);
    mkfifoat(CWD, disk.path("t/pipe"), Mode::RWXU).unwrap();
    let _socket = UnixListener::bind(disk.path("t/socket")).unwrap();
    for (name, target) in [
        ("t/self", "self"),
        ("t/broken", "nowhere"),
        ("t/here", "."),
        ("t/z/up", "../.."),
        ("t/to-pipe", "pipe"),
        ("t/to-file", "a"),
        ("t/to-dir", "../outside"),
        ("outside/back", "../t"),
    ] {
        link(&disk, name, target);
    }
    let all = ["t/a", "t/to-dir/o", "t/to-file", "t/z/k"];
    assert_eq!(disk.keys("t", true).await, all);
    let level = ["t/a", "t/to-dir/", "t/to-file", "t/z/"];
    assert_eq!(disk.keys("t", false).await, level);
    for key in ["t/pipe", "t/to-pipe"] {
        let error = disk.storage.read(disk.at(key)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidLocation, "{key}");
    }
    for key in ["t/socket", "t/self", "t/self/k", "t/broken", "t/to-dir"] {
        let error = disk.storage.read(disk.at(key)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound, "{key}");
    }
}

#[tokio::test]
async fn directories_that_all_link_to_each_other_are_listed_to_a_limit() {
    let disk = Disk::new();
    for from in 0..10 {
        disk.plant(&[format!("{from}/k")]);
        for to in 0..10 {
            link(&disk, &format!("{from}/{to}"), &format!("../{to}"));
        }
    }
    let paths_of_up_to_three_links = 1 + 9 + 9 * 8 + 9 * 8 * 7;
    let (keys, errors) = disk.listing("0", true).await;
    assert_eq!(keys.len(), paths_of_up_to_three_links);
    assert_eq!(errors.len(), 9 * 8 * 7 * 6);
    assert!(errors[0].message().contains("at most 3 links"));
}

#[tokio::test]
async fn deleting_a_prefix_follows_no_link() {
    let disk = Disk::new();
    disk.plant(&["keep/k", "t/d/a"]);
    link(&disk, "t/d/to-dir", "../../keep");
    link(&disk, "t/to-file", "../keep/k");
    link(&disk, "t/broken", "nowhere");
    link(&disk, "itself", "keep");
    mkfifoat(CWD, disk.path("t/pipe"), Mode::RWXU).unwrap();
    for prefix in ["t", "itself"] {
        let report = disk.storage.delete_prefix(disk.at(prefix)).await.unwrap();
        report.into_result().unwrap();
    }
    assert_eq!(disk.on_disk(), ["keep/", "keep/k"]);
}

#[tokio::test]
async fn a_name_that_no_listing_showed_is_kept_and_reported() {
    let disk = Disk::new();
    disk.plant(&["t/a"]);
    fs::write(disk.path("t").join(OsStr::from_bytes(b"\xff")), "").unwrap();
    let report = disk
        .storage
        .delete_prefix(disk.at("t"))
        .await
        .unwrap_or_else(storage_io::DeleteReport::from);
    assert_eq!((report.deleted, report.failed.len()), (1, 1));
    assert_eq!(report.failed[0].kind(), ErrorKind::InvalidLocation);
    assert_eq!(disk.on_disk(), ["t/", "t/\u{fffd}"]);
}

#[tokio::test]
async fn a_write_replaces_a_link_but_never_a_special_file() {
    let disk = Disk::new();
    disk.plant(&["target"]);
    link(&disk, "link", "target");
    link(&disk, "broken", "nowhere");
    link(&disk, "loop", "loop");
    link(&disk, "dangling", "nowhere");
    mkfifoat(CWD, disk.path("pipe"), Mode::RWXU).unwrap();
    let storage = &disk.storage;
    let seen = storage
        .stat(disk.at("link"))
        .await
        .unwrap()
        .version
        .unwrap();
    storage
        .write(disk.at("link"), "new")
        .if_version(seen)
        .await
        .unwrap();
    storage
        .write(disk.at("broken"), "new")
        .if_absent()
        .await
        .unwrap();
    assert_eq!(fs::read(disk.path("target")).unwrap(), b"target");
    for key in ["pipe", "loop/k", "dangling/k"] {
        let error = storage.write(disk.at(key), "x").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidLocation, "{key}");
    }
    storage.delete(disk.at("pipe")).await.unwrap();
    assert!(
        fs::metadata(disk.path("pipe"))
            .unwrap()
            .file_type()
            .is_fifo()
    );
}

#[tokio::test]
async fn renaming_a_link_of_either_sort_moves_the_bytes() {
    let disk = Disk::new();
    disk.plant(&["a", "b"]);
    fs::hard_link(disk.path("a"), disk.path("hard")).unwrap();
    link(&disk, "soft", "b");
    for (from, to) in [("a", "hard"), ("soft", "d/moved")] {
        disk.storage
            .rename(disk.at(from), disk.at(to))
            .await
            .unwrap();
    }
    assert_eq!(disk.on_disk(), ["b", "d/", "d/moved", "hard"]);
    assert_eq!(fs::read(disk.path("d/moved")).unwrap(), b"b");
}

#[tokio::test]
async fn a_rename_onto_another_path_to_the_same_file_keeps_it() {
    let disk = Disk::new();
    disk.plant(&["d/k"]);
    link(&disk, "alias", "d");
    link(&disk, "pointer", "d/k");
    let scope = disk.at("alias").to_string();
    let scoped = Storage::builder().scope(scope, [("io.stall-timeout", "9s")]);
    for (storage, from, to) in [
        (&disk.storage, "d/k", "alias/k"),
        (&disk.storage, "pointer", "d/k"),
        (&scoped.build().unwrap(), "d/k", "alias/k"),
    ] {
        storage.rename(disk.at(from), disk.at(to)).await.unwrap();
        assert_eq!(storage.read(disk.at(to)).await.unwrap(), "d/k");
    }
}

#[tokio::test]
async fn attributes_match_their_golden_file() {
    let disk = Disk::new();
    let mut attributes = Attributes::default();
    attributes.content_type = Some("text/plain; charset=utf-8".into());
    attributes.content_encoding = Some("gzip".into());
    attributes.content_disposition = Some("inline".into());
    attributes.content_language = Some("en".into());
    attributes.cache_control = Some("max-age=60".into());
    attributes.user.insert("owner".into(), "a=b".into());
    let write = disk.storage.write(disk.at("k"), "x");
    write.attributes(attributes.clone()).await.unwrap();
    let mut stored = [0; 1024];
    let len = getxattr(disk.path("k"), "user.storage", &mut stored).unwrap();
    assert_eq!(&stored[..len], GOLDEN);

    let none = Attributes::default();
    for (value, expected) in [(GOLDEN, &attributes), (b"2\n+a=b", &none), (b"\xff", &none)] {
        setxattr(disk.path("k"), "user.storage", value, XattrFlags::empty()).unwrap();
        let seen = disk.storage.stat(disk.at("k")).await.unwrap();
        assert_eq!(&seen.attributes, expected);
    }
}

#[tokio::test]
async fn a_mark_settles_its_write_and_does_not_follow_a_rename() {
    let disk = Disk::new();
    let (storage, ours) = (&disk.storage, WriteId::random());
    let pending = PendingWrite::new(disk.at("k"), ours, Condition::IfAbsent);
    storage
        .write(disk.at("k"), "ours")
        .if_absent()
        .id(ours)
        .await
        .unwrap();
    assert!(matches!(
        storage.settle(&pending).await,
        Ok(Settlement::Landed(_))
    ));

    // With its mark, this would pass for the winner of the race for `k`.
    let other = storage.write(disk.at("other"), "x").if_absent();
    other.content_type("text/plain").await.unwrap();
    storage
        .rename(disk.at("other"), disk.at("k"))
        .await
        .unwrap();
    assert!(matches!(
        storage.settle(&pending).await,
        Ok(Settlement::Unknown)
    ));
    let moved = storage.stat(disk.at("k")).await.unwrap().attributes;
    assert_eq!(moved.content_type.as_deref(), Some("text/plain"));
}
