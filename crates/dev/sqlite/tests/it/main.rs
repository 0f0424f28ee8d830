//! The SQLite backend, through the handle.

mod vended;

use std::process::{Command, Stdio};
use std::time::{Duration, UNIX_EPOCH};
use std::{env, fs};

use rusqlite::Connection;
use storage_commit::Table;
use storage_io::{Effect, ErrorKind, Storage, Version};
use storage_sqlite as _;
use storage_testkit::{check_keys, check_model, conformance};
use tempfile::TempDir;

fn database() -> (TempDir, String) {
    let folder = TempDir::new().unwrap();
    let url = format!("sqlite://{}/lake.db", folder.path().display());
    (folder, url)
}

#[tokio::test(flavor = "multi_thread")]
async fn passes_conformance() {
    let (_folder, url) = database();
    conformance(&Storage::new(), url).await.assert_passed();
}

#[tokio::test]
async fn agrees_with_the_model_and_holds_any_key() {
    let ((_folder, url), storage) = (database(), Storage::new());
    check_model(&storage, &url, 1, 300).await.unwrap();
    check_keys(&storage, &url, 1, 160).await.unwrap();
}

/// The test runs itself again as each of its writers.
#[tokio::test]
async fn racing_processes_lose_no_commit_and_no_swap() {
    const URL: &str = "STORAGE_SQLITE_TEST_URL";
    const WRITERS: usize = 3;
    const ROUNDS: usize = 15;
    let storage = Storage::new();
    if let Ok(url) = env::var(URL) {
        let table = Table::open(&storage, format!("{url}/table")).await.unwrap();
        for round in 0..ROUNDS {
            let file = format!("{}-{round}", std::process::id());
            table
                .commit(table.transaction().append([file]))
                .await
                .unwrap();
            lengthen(&storage, &format!("{url}/tally")).await;
        }
        return table.log().flush().await;
    }
    let (_folder, url) = database();
    storage.write(format!("{url}/tally"), "").await.unwrap();
    let mut writer = Command::new(env::current_exe().unwrap());
    writer.args([
        "--exact",
        "racing_processes_lose_no_commit_and_no_swap",
        "--nocapture",
    ]);
    writer.env(URL, &url).stdout(Stdio::null());
    let writers: Vec<_> = (0..WRITERS).map(|_| writer.spawn().unwrap()).collect();
    for mut writer in writers {
        assert!(writer.wait().unwrap().success());
    }
    let table = Table::open(&storage, format!("{url}/table")).await.unwrap();
    assert_eq!(
        table.latest().await.unwrap().state().len(),
        WRITERS * ROUNDS
    );
    let tally = storage.read(format!("{url}/tally")).await.unwrap();
    assert_eq!(tally.len(), WRITERS * ROUNDS);
}

async fn lengthen(storage: &Storage, at: &str) {
    loop {
        let (tally, seen) = storage.read(at).with_metadata().await.unwrap();
        let swap = storage.write(at, vec![b'|'; tally.len() + 1]);
        match swap.if_version(seen.version.unwrap()).await {
            Ok(_) => return,
            Err(error) => assert_eq!(error.kind(), ErrorKind::VersionMismatch),
        }
    }
}

#[tokio::test]
async fn reads_the_golden_database_and_never_repeats_its_versions() {
    let ((folder, url), storage) = (database(), Storage::new());
    let other = Connection::open(folder.path().join("lake.db")).unwrap();
    other
        .execute_batch(include_str!("../golden/v1.sql"))
        .unwrap();
    let at = format!("{url}/t/a");
    let (data, seen) = storage.read(&at).with_metadata().await.unwrap();
    assert_eq!(
        (&*data, seen.version),
        (&b"hi"[..], Some(Version::new("7")))
    );
    assert_eq!(
        seen.modified,
        Some(UNIX_EPOCH + Duration::from_secs(1_700_000_000))
    );
    assert_eq!(seen.attributes.content_type.as_deref(), Some("text/plain"));
    assert_eq!(seen.attributes.user["owner"], "x");
    storage.delete(&at).await.unwrap();
    assert_eq!(
        storage.write(&at, "hi").await.unwrap().version,
        Some(Version::new("8"))
    );
}

#[tokio::test]
async fn only_a_write_makes_the_file() {
    let ((folder, url), storage) = (database(), Storage::new());
    assert!(!storage.exists(format!("{url}/k")).await.unwrap());
    assert!(storage.list(&url).await.unwrap().is_empty());
    storage.delete(format!("{url}/k")).await.unwrap();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    storage.write(format!("{url}/k"), "v").await.unwrap();
    assert_eq!(Storage::new().read(format!("{url}/k")).await.unwrap(), "v");
    assert!(folder.path().join("lake.db").is_file());
}

#[tokio::test]
async fn each_failure_has_its_kind() {
    let (folder, url) = database();
    let settings = [("sqlite.busy-timeout", "10ms"), ("retry.max-attempts", "1")];
    let storage = Storage::from_properties(settings).unwrap();
    let locker = Connection::open(folder.path().join("lake.db")).unwrap();
    locker.execute_batch("BEGIN EXCLUSIVE").unwrap();
    fs::write(folder.path().join("text.db"), "no database ".repeat(100)).unwrap();
    for (at, kind) in [
        (format!("{url}/k"), ErrorKind::Contended),
        (url.replace("lake.db", "text.db/k"), ErrorKind::Corrupt),
        (
            url.replace("lake.db", "missing/lake.db/k"),
            ErrorKind::BucketNotFound,
        ),
        (url.replace("lake.db", "lake/k"), ErrorKind::InvalidLocation),
        (url.clone(), ErrorKind::InvalidLocation),
        ("sqlite://lake.db/k".to_owned(), ErrorKind::InvalidLocation),
    ] {
        let error = storage.write(&at, "x").await.unwrap_err();
        assert_eq!(
            (error.kind(), error.effect()),
            (kind, Effect::NotApplied),
            "{at}"
        );
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_replaced_database_is_opened_anew_and_a_read_adds_no_table() {
    let ((folder, url), storage) = (database(), Storage::new());
    for key in ["a", "b"] {
        storage.write(format!("{url}/{key}"), "old").await.unwrap();
    }
    for file in fs::read_dir(folder.path()).unwrap() {
        fs::remove_file(file.unwrap().path()).unwrap();
    }
    let theirs = Connection::open(folder.path().join("lake.db")).unwrap();
    theirs.execute_batch("CREATE TABLE other (x)").unwrap();
    assert!(!storage.exists(format!("{url}/a")).await.unwrap());
    assert!(!theirs.table_exists(None, "storage_objects_v1").unwrap());

    storage.write(format!("{url}/a"), "new").await.unwrap();
    assert_eq!(
        Storage::new().read(format!("{url}/a")).await.unwrap(),
        "new"
    );
}

#[tokio::test]
async fn the_whole_file_is_emptied_only_when_told_explicitly() {
    let ((_folder, url), storage) = (database(), Storage::new());
    for key in ["a", "t/b"] {
        storage.write(format!("{url}/{key}"), "v").await.unwrap();
    }
    for whole in [url.clone(), format!("{url}/")] {
        let error = storage.delete_prefix(whole).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidLocation);
    }
    let folder = storage.delete_prefix(format!("{url}/t")).await;
    assert_eq!(folder.unwrap().deleted, 1);
    let rest = storage.delete_prefix(&url).allow_root().await;
    assert_eq!(rest.unwrap().deleted, 1);
}

#[tokio::test]
async fn a_rename_between_two_paths_of_one_file_keeps_the_object() {
    let ((_folder, url), storage) = (database(), Storage::new());
    let (from, to) = (format!("{url}/k"), url.replace("lake.db", "./lake.db/k"));
    storage.write(&from, "v").await.unwrap();
    storage.rename(&from, &to).await.unwrap();
    assert_eq!(storage.read(&to).await.unwrap(), "v");
    assert_eq!(storage.list(&url).await.unwrap().len(), 1);
}

#[tokio::test]
async fn an_object_has_at_most_512_mib() {
    let ((_folder, url), storage) = (database(), Storage::new());
    let (at, largest) = (format!("{url}/k"), 512 << 20);
    let zeros = storage_io::Bytes::from(vec![0; largest + 1]);
    storage.write(&at, zeros.slice(..largest)).await.unwrap();
    let error = storage.write(&at, zeros).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::TooLarge, Effect::NotApplied)
    );
    assert_eq!(storage.stat(&at).await.unwrap().size, largest as u64);
}
