//! A copy is never more open than its source, nor a file than the one that it replaces.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::{Arc, Once};

use rustix::fs::{XattrFlags, getxattr, setxattr};
use storage_core::{Backend, CopyRequest, Location, Result, Version, async_trait};
use storage_io::{Layer, Storage};

use crate::Disk;
use crate::writing::upload_of_two_parts;

fn chmod(disk: &Disk, modes: &[(&str, u32)]) {
    for (key, mode) in modes {
        fs::set_permissions(disk.path(key), Permissions::from_mode(*mode)).unwrap();
    }
}

fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o777
}

/// The bits that the umask lets through.
fn allowed(disk: &Disk) -> u32 {
    disk.plant(&["probe/"]);
    mode(disk.path("probe"))
}

#[tokio::test]
async fn a_copy_and_its_new_folders_are_as_open_as_their_sources() {
    let disk = Disk::new();
    disk.plant(&["from/d/k"]);
    let scope = disk.at("scoped").to_string();
    let storage = Storage::builder().scope(scope, [("io.stall-timeout", "9s")]);
    let storage = storage.build().unwrap();
    for (to, modes) in [
        ("private", [0o700, 0o700, 0o600]),
        ("scoped", [0o700, 0o755, 0o400]),
        ("public", [0o755, 0o750, 0o777]),
    ] {
        let keys = |root| ["", "/d", "/d/k"].map(|key| format!("{root}{key}"));
        let (from, to) = (keys("from"), keys(to));
        (0..3).for_each(|n| chmod(&disk, &[(&from[n], modes[n])]));
        let copy = storage.copy(disk.at(&from[2]), disk.at(&to[2]));
        copy.if_absent().await.unwrap();
        let expected = modes.map(|mode| mode & allowed(&disk));
        assert_eq!(to.map(|key| mode(disk.path(&key))), expected);
    }
}

#[tokio::test]
async fn a_rename_stays_private_within_a_file_system_and_across_two() {
    let other = Disk {
        storage: Storage::new(),
        folder: tempfile::tempdir_in("/dev/shm").unwrap(),
    };
    for to in [Disk::new(), other] {
        let from = Disk::new();
        from.plant(&["d/k"]);
        chmod(&from, &[("d", 0o700), ("d/k", 0o600)]);
        let rename = from.storage.rename(from.at("d/k"), to.at("a/b/k"));
        rename.await.unwrap();
        let modes = ["a", "a/b", "a/b/k"].map(|key| mode(to.path(key)));
        assert_eq!(modes, [0o700, 0o700, 0o600]);
    }
}

#[tokio::test]
async fn an_overwrite_opens_up_neither_side() {
    let disk = Disk::new();
    let (storage, from, to) = (&disk.storage, disk.at("from"), disk.at("to"));
    for (source, replaced, both) in [
        (0o644, 0o600, 0o600),
        (0o600, 0o666, 0o600),
        (0o664, 0o660, 0o660),
    ] {
        disk.plant(&["from", "to"]);
        chmod(&disk, &[("from", source), ("to", replaced)]);
        storage.write(&to, "new").await.unwrap();
        assert_eq!(mode(disk.path("to")), replaced);
        storage.copy(&from, &to).await.unwrap();
        assert_eq!(mode(disk.path("to")), both);
        storage.rename(&from, &to).await.unwrap();
        assert_eq!(mode(disk.path("to")), both);
    }
}

#[tokio::test]
async fn an_upload_is_as_private_as_its_key_at_its_start_and_at_its_end() {
    let disk = Disk::new();
    disk.plant(&["k"]);
    chmod(&disk, &[("k", 0o640)]);
    let upload = upload_of_two_parts(&disk.at("k")).await;
    assert_eq!(mode(disk.path(&disk.on_disk()[0])), 0o640);
    chmod(&disk, &[("k", 0o600)]);
    let receipts = [Default::default(), Default::default()];
    upload.complete(&receipts).await.unwrap();
    assert_eq!(mode(disk.path("k")), 0o600);
}

/// With an ACL, the group's bits are a mask. Without the ACL they would admit the whole group.
#[tokio::test]
async fn an_acl_stays_with_the_bits_that_it_explains() {
    const ACL: &str = "system.posix_acl_access";
    const NOBODY: u32 = u32::MAX;
    let (owner, user, group, mask, others) = (1u16, 2, 4, 16, 32);
    let mut acl = 2u32.to_le_bytes().to_vec();
    for (tag, rights, id) in [
        (owner, 6u16, NOBODY),
        (user, 4, 12345),
        (group, 0, NOBODY),
        (mask, 4, NOBODY),
        (others, 0, NOBODY),
    ] {
        acl.extend(
            [
                &tag.to_le_bytes()[..],
                &rights.to_le_bytes(),
                &id.to_le_bytes(),
            ]
            .concat(),
        );
    }
    let disk = Disk::new();
    disk.plant(&["k"]);
    setxattr(disk.path("k"), ACL, &acl, XattrFlags::empty()).unwrap();
    disk.storage
        .copy(disk.at("k"), disk.at("copy"))
        .await
        .unwrap();
    disk.storage.write(disk.at("k"), "new").await.unwrap();
    for key in ["k", "copy"] {
        let mut stored = [0; 256];
        let len = getxattr(disk.path(key), ACL, &mut stored).unwrap();
        assert_eq!(&stored[..len], acl, "{key}");
    }
}

#[tokio::test]
async fn a_copy_stays_private_when_its_source_changes_under_it() {
    let disk = Disk::new();
    disk.plant(&["k"]);
    chmod(&disk, &[("k", 0o600)]);
    let storage = Storage::builder()
        .layer(ChangesSource(Once::new()))
        .build()
        .unwrap();
    storage.copy(disk.at("k"), disk.at("copy")).await.unwrap();
    assert_eq!(fs::read(disk.path("copy")).unwrap(), b"changed");
    assert_eq!(mode(disk.path("copy")), 0o600);
}

#[derive(Debug)]
struct ChangesSource(Once);

#[async_trait]
impl Layer for ChangesSource {
    async fn copy(
        &self,
        next: &Arc<dyn Backend>,
        from: &Location,
        to: &Location,
        request: &CopyRequest,
    ) -> Result<Option<Version>> {
        self.0
            .call_once(|| fs::write(from.to_path().unwrap(), "changed").unwrap());
        next.copy(from, to, request).await
    }
}
