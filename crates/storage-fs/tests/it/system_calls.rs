//! The system calls of the disk backend, watched and made to fail by strace.

use crate::common;

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::{env, fs};

use common::on_disk;
use storage_io::{Bytes, Error, Location, Storage};
use tempfile::TempDir;

const CALL: &str = "STORAGE_FS_TEST_CALL";

/// Under strace, this makes one call and prints its outcome.
async fn perform(call: &str) {
    let (verb, at) = call.split_once(' ').unwrap();
    let (storage, at) = (Storage::new(), at.parse::<Location>().unwrap());
    let write = || storage.write(&at, "new");
    let result = match verb {
        "write" => write().await.map(drop),
        "create" => write().if_absent().await.map(drop),
        "typed" => write().content_type("text/plain").await.map(drop),
        "read" => storage.read(&at).await.map(drop),
        "stat" => storage.stat(&at).await.map(drop),
        "list" => storage.list(&at).await.map(drop),
        "upload" => {
            let parts = futures::stream::iter([Ok::<_, Error>(Bytes::from(vec![0; 6 << 20]))]);
            storage.write_stream(&at, parts).await.map(drop)
        }
        "copy" => storage
            .copy(&at, format!("{at}2"))
            .if_absent()
            .await
            .map(drop),
        "delete" => storage.delete(&at).await,
        "rename" => storage.rename(&at, format!("{at}2")).await.map(drop),
        _ => panic!("no such call: {verb}"),
    };
    match result {
        Ok(()) => println!("outcome: ok"),
        Err(error) => println!("outcome: {} {}", error.kind(), error.effect()),
    }
}

struct Traced {
    outcome: String,
    /// With the folder's path written as `ROOT`.
    calls: Vec<String>,
    folder: TempDir,
}

/// Makes `call`, such as `write d/k`, in a folder that holds the private file `old`.
fn traced(call: &str, options: &[&str]) -> Traced {
    let (folder, log) = (
        TempDir::new().unwrap(),
        tempfile::NamedTempFile::new().unwrap(),
    );
    let root = folder.path().canonicalize().unwrap().display().to_string();
    fs::write(folder.path().join("old"), "old").unwrap();
    fs::set_permissions(folder.path().join("old"), PermissionsExt::from_mode(0o600)).unwrap();
    let output = Command::new("strace")
        .args(["-f", "-y", "-qq", "-o"])
        .arg(log.path())
        .args(options.iter().map(|option| option.replace("ROOT", &root)))
        .arg(env::current_exe().unwrap())
        .args([
            "--exact",
            "system_calls::a_write_is_synced_published_and_then_acknowledged",
            "--nocapture",
        ])
        .env(CALL, call.replace(' ', &format!(" {root}/")))
        .output()
        .expect("these tests need `strace`");
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8(output.stdout).unwrap();
    let (_, outcome) = printed.split_once("outcome: ").unwrap();
    let calls = fs::read_to_string(log.path())
        .unwrap()
        .replace(&root, "ROOT");
    Traced {
        outcome: outcome.lines().next().unwrap().to_owned(),
        calls: calls.lines().map(Into::into).collect(),
        folder,
    }
}

impl Traced {
    /// Each step is the name of a call and a part of its arguments.
    #[track_caller]
    fn assert_order(&self, steps: &[(&str, &str)]) {
        let mut calls = self.calls.iter();
        for (name, part) in steps {
            let found = calls.any(|call| call.contains(&format!(" {name}")) && call.contains(part));
            assert!(found, "no {name} of {part} in its turn: {:#?}", self.calls);
        }
    }
}

#[tokio::test]
async fn a_write_is_synced_published_and_then_acknowledged() {
    if let Ok(call) = env::var(CALL) {
        return perform(&call).await;
    }
    for (call, publish) in [
        ("write d/e/k", "\"k\""),
        ("create d/e/k", "RENAME_NOREPLACE"),
    ] {
        traced(call, &[]).assert_order(&[
            ("writev", "ROOT/d/e/.storage~tmp-"),
            ("fsync", "ROOT/d/e/.storage~tmp-"),
            ("fsync", "ROOT/d>"),
            ("fsync", "ROOT>"),
            ("flock", "ROOT/d/e>, LOCK_EX"),
            ("rename", publish),
            ("flock", "ROOT/d/e>, LOCK_UN"),
            ("fsync", "ROOT/d/e>"),
            ("write", "outcome: ok"),
        ]);
    }
}

#[test]
fn deletes_and_renames_are_synced_before_they_are_acknowledged() {
    for (call, change) in [("delete old", "unlink"), ("rename old", "rename")] {
        traced(call, &[]).assert_order(&[
            ("flock", "ROOT>, LOCK_EX"),
            (change, "\"old\""),
            ("fsync", "ROOT>"),
            ("write", "outcome: ok"),
        ]);
    }
}

#[test]
fn a_small_read_is_five_system_calls() {
    let run = traced("read old", &["-P", "ROOT/old", "-e", "trace=!fcntl"]);
    assert_eq!(
        (&*run.outcome, run.calls.len()),
        ("ok", 5),
        "{:#?}",
        run.calls
    );
}

#[test]
fn a_create_works_without_a_no_replace_rename_and_without_hard_links() {
    let no_flag = "--inject=renameat2:error=EINVAL:when=1";
    let by_link = traced("create k", &[no_flag]);
    by_link.assert_order(&[("linkat", "\"k\"")]);
    let by_lock = traced("create k", &[no_flag, "--inject=linkat:error=EPERM"]);
    by_lock.assert_order(&[
        ("linkat", "INJECTED"),
        ("rename", "\"k\""),
        ("flock", "LOCK_UN"),
    ]);
    for run in [by_link, by_lock] {
        assert_eq!(run.outcome, "ok");
        assert_eq!(on_disk(run.folder.path()), ["k", "old"]);
    }
}

#[test]
fn only_the_users_attributes_need_extended_attributes() {
    let lacking = ["--inject=fsetxattr,fgetxattr:error=EOPNOTSUPP"];
    assert_eq!(traced("create k", &lacking).outcome, "ok");
    assert_eq!(traced("read old", &lacking).outcome, "ok");
    let typed = traced("typed k", &lacking);
    assert_eq!(typed.outcome, "unsupported not_applied");
    assert_eq!(on_disk(typed.folder.path()), ["old"]);
}

#[test]
fn only_conditions_need_locks() {
    let lacking = ["--inject=flock:error=ENOLCK"];
    assert_eq!(traced("write k", &lacking).outcome, "ok");
    assert_eq!(
        traced("create k", &lacking).outcome,
        "unsupported not_applied"
    );
}

#[test]
fn each_error_has_its_kind_and_leaves_the_old_bytes() {
    const OPEN: &str = "?open,openat";
    for (call, failing, errno, kind) in [
        ("read old", OPEN, "ENOENT", "not_found"),
        ("read old", OPEN, "EISDIR", "not_found"),
        ("stat old", OPEN, "ENOTDIR", "not_found"),
        ("read old", OPEN, "EACCES", "permission_denied"),
        ("read old", OPEN, "ENAMETOOLONG", "invalid_location"),
        ("read old", "pread64", "EIO", "unknown"),
        ("list ", "getdents64", "EIO", "unknown"),
        ("list ", OPEN, "EACCES", "permission_denied"),
        ("write old", OPEN, "EROFS", "permission_denied"),
        ("write d/k", "?mkdir,mkdirat", "EACCES", "permission_denied"),
        ("write old", "writev", "ENOSPC", "storage_full"),
        ("write old", "writev", "EDQUOT", "storage_full"),
        ("write old", "writev", "EFBIG", "too_large"),
        ("write old", "fsync", "EIO", "unknown"),
        ("write old", "?renameat,renameat2", "ENOSPC", "storage_full"),
        ("delete old", "unlinkat", "EROFS", "permission_denied"),
    ] {
        let inject = format!("--inject={failing}:error={errno}");
        // The program's own start-up opens and reads files too.
        let only_ours = ["-P", "ROOT", "-P", "ROOT/old"];
        let filter = if [OPEN, "pread64"].contains(&failing) {
            &only_ours[..]
        } else {
            &[]
        };
        let run = traced(call, &[filter, &[&inject]].concat());
        assert_eq!(
            run.outcome,
            format!("{kind} not_applied"),
            "{call}: {inject}"
        );
        assert_eq!(on_disk(run.folder.path()), ["old"]);
        assert_eq!(fs::read(run.folder.path().join("old")).unwrap(), b"old");
    }
}

#[test]
fn a_change_that_may_not_be_durable_has_an_unknown_effect() {
    for call in [
        "write old",
        "create k",
        "upload k",
        "copy old",
        "delete old",
        "rename old",
    ] {
        let sync_fails = |errno| {
            let inject = format!("--inject=fsync:error={errno}");
            traced(call, &["-P", "ROOT", &inject]).outcome
        };
        for errno in ["EIO", "EROFS", "ETIMEDOUT", "EBUSY", "EACCES", "ENOENT"] {
            assert_eq!(sync_fails(errno), "unknown unknown", "{call}: {errno}");
        }
        assert_eq!(sync_fails("ENOSPC"), "storage_full unknown", "{call}");
        assert_eq!(sync_fails("EINVAL"), "ok", "{call}");
    }
    let run = traced("write old", &["--inject=?renameat,renameat2:error=EIO"]);
    assert_eq!(run.outcome, "unknown unknown");
}

#[test]
fn nothing_is_published_in_a_directory_that_could_not_be_made_durable() {
    for call in ["write d/k", "upload d/k"] {
        let run = traced(call, &["-P", "ROOT", "--inject=fsync:error=EROFS"]);
        assert_eq!(run.outcome, "permission_denied not_applied", "{call}");
        assert_eq!(on_disk(run.folder.path()), ["d/", "old"]);
    }
}

#[test]
fn a_private_files_successor_or_copy_is_private_from_its_first_moment() {
    for call in ["write old", "copy old"] {
        let run = traced(call, &[]);
        let made: Vec<_> = run.calls.iter().filter(|c| c.contains("O_CREAT")).collect();
        assert!(made.len() == 1 && made[0].contains(", 0600"), "{made:?}");
    }
}
