use std::collections::HashSet;
use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use futures::{StreamExt, TryStreamExt, future};
use storage_fs::FsFactory;
use storage_io::{
    Bytes, Context, ErrorKind, Factory, Location, Part, Properties, Upload, Version, WriteRequest,
};

use crate::Disk;

pub(crate) async fn upload_of_two_parts(at: &Location) -> Box<dyn Upload> {
    let backend = FsFactory::new().open(&Context::new(at, Properties::new()));
    let (backend, request) = (backend.unwrap(), WriteRequest::default());
    let upload = backend.start_upload(at, &request).await.unwrap();
    for part in [
        Part::new(1, 3, "def".into(), true),
        Part::new(0, 0, "abc".into(), false),
    ] {
        upload.write_part(&part).await.unwrap();
    }
    upload
}

#[tokio::test]
async fn versions_differ_although_inode_and_size_repeat() {
    let disk = Disk::new();
    let (storage, at, mut seen) = (&disk.storage, disk.at("k"), HashSet::new());
    for round in 0..200 {
        assert!(seen.insert(storage.write(&at, "same").await.unwrap().version));
        if round % 3 == 0 {
            storage.delete(&at).await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_version_advances_when_the_clock_is_behind_the_file() {
    let disk = Disk::new();
    let mut last = SystemTime::now() + Duration::from_secs(3600);
    File::create(disk.path("k"))
        .unwrap()
        .set_modified(last)
        .unwrap();
    for _ in 0..3 {
        let written = disk.storage.write(disk.at("k"), "").await.unwrap();
        let seen = disk.storage.stat(disk.at("k")).await.unwrap();
        assert_eq!(seen.version, written.version);
        assert!(seen.modified.unwrap() > last);
        last = seen.modified.unwrap();
    }
}

#[tokio::test]
async fn a_refused_change_leaves_nothing_behind() {
    let disk = Disk::new();
    disk.plant(&["k"]);
    let (storage, stale) = (&disk.storage, Version::new("stale"));
    let errors = [
        storage.write(disk.at("k"), "x").if_absent().await.err(),
        storage
            .write(disk.at("new/k"), "x")
            .if_version(&stale)
            .await
            .err(),
        storage
            .delete(disk.at("new/k"))
            .if_version(&stale)
            .await
            .err(),
        storage
            .rename(disk.at("gone"), disk.at("new/k"))
            .await
            .err(),
    ];
    use ErrorKind::*;
    let expected = [AlreadyExists, VersionMismatch, VersionMismatch, NotFound];
    assert_eq!(errors.map(|error| error.unwrap().kind()), expected);
    assert_eq!(disk.on_disk(), ["k"]);
}

#[tokio::test]
async fn an_upload_is_hidden_and_its_file_goes_on_drop() {
    let disk = Disk::new();
    let upload = upload_of_two_parts(&disk.at("k")).await;
    assert!(disk.on_disk()[0].starts_with(".storage~tmp-"));
    assert_eq!(disk.keys("", true).await, [""; 0]);
    drop(upload);
    assert_eq!(disk.on_disk(), [""; 0]);
}

#[tokio::test]
async fn a_live_upload_outlasts_a_delete_of_its_prefix() {
    let disk = Disk::new();
    let upload = upload_of_two_parts(&disk.at("d/k")).await;
    let report = disk.storage.delete_prefix(disk.at("d")).await.unwrap();
    assert_eq!(report.deleted, 0);
    upload
        .complete(&[Default::default(), Default::default()])
        .await
        .unwrap();
    assert_eq!(fs::read(disk.path("d/k")).unwrap(), b"abcdef");
}

#[tokio::test(flavor = "multi_thread")]
async fn writes_succeed_while_their_prefix_is_being_deleted() {
    let disk = Disk::new();
    let writes = async {
        for n in 0..100 {
            let write = disk.storage.write(disk.at(&format!("d/{n}/e/k")), "x");
            write.await.unwrap();
        }
    };
    let deletes = async {
        for _ in 0..100 {
            let report = disk.storage.delete_prefix(disk.at("d")).await.unwrap();
            report.into_result().unwrap();
        }
    };
    future::join(writes, deletes).await;
    assert!(!disk.on_disk().iter().any(|path| path.contains(".storage~")));
}

#[tokio::test(flavor = "multi_thread")]
async fn renames_in_opposite_directions_do_not_wait_on_each_other() {
    let disk = Disk::new();
    disk.plant(&["a/1", "b/2"]);
    let shuttle = async |mut from: &'static str, mut to: &'static str| {
        for _ in 0..50 {
            disk.storage
                .rename(disk.at(from), disk.at(to))
                .await
                .unwrap();
            (from, to) = (to, from);
        }
    };
    future::join(shuttle("a/1", "b/1"), shuttle("b/2", "a/2")).await;
    assert_eq!(disk.keys("", true).await, ["a/1", "b/2"]);
    assert_eq!(disk.storage.metrics().total().retries, 0);
}

#[tokio::test]
async fn a_stream_keeps_its_version_or_fails() {
    let disk = Disk::new();
    let (storage, at) = (&disk.storage, disk.at("k"));
    let old = Bytes::from(vec![1; 9 << 20]);
    storage.write(&at, old.clone()).await.unwrap();
    let replaced = storage.read(&at).stream().await.unwrap();
    storage.write(&at, vec![2; 9 << 20]).await.unwrap();
    let chunks: Vec<Bytes> = replaced.try_collect().await.unwrap();
    assert!(chunks.len() > 1 && chunks.concat() == old);

    let mut edited = storage.read(&at).stream().await.unwrap();
    edited.next().await.unwrap().unwrap();
    fs::write(disk.path("k"), vec![3; 9 << 20]).unwrap();
    let error = edited.try_collect::<Vec<_>>().await.map(drop).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::VersionMismatch);
}
