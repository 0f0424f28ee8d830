//! A version log and a pointer in memory, from a line for each document: a tag, a space and JSON.
//!
//! The target adds the checksums, so that the bodies are parsed. `base`, `change` and `receipt`
//! lines make the sections of one checkpoint, for which `$b`, `$c` and `$r` stand in a manifest.
//! A `header` line replaces the header of the next document.

#![no_main]

use std::time::Duration;

use futures::TryStreamExt;
use storage_commit::{
    CommitError, DataFile, Engine, FileSet, Pointer, Publisher, Retries, Snapshot, State, Table,
};
use storage_fuzz::{check_refusal, memory_handle, run_paused};
use storage_io::{ErrorKind, Result, Storage};

const TABLE: &str = "mem://b/t";
const POINTER: &str = "mem://b/pointer";
const CHECKPOINT: &str = "00000000000000000002-00000000000000000000000000000000";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let storage = memory_handle();
    run_paused(async {
        for (at, bytes) in objects(&String::from_utf8_lossy(input)) {
            storage.write(at, bytes).await.unwrap();
        }
        let checks = async { (check_log(&storage).await, check_pointer(&storage).await) };
        let ended = tokio::time::timeout(Duration::from_secs(24 * 3600), checks).await;
        ended.expect("damage is reported, not waited out");
    });
});

fn objects(input: &str) -> Vec<(String, String)> {
    let lines = || input.lines().filter_map(|line| line.split_once(' '));
    let mut sections = String::new();
    let described = ["base", "change", "receipt"].map(|tag| {
        let own = lines().filter(|(found, _)| *found == tag);
        let text: String = own.map(|(_, json)| format!("{json}\n")).collect();
        let (offset, length, crc) = (
            sections.len(),
            text.len(),
            crc_fast::crc32_iscsi(text.as_bytes()),
        );
        sections.push_str(&text);
        format!(r#""object":"{CHECKPOINT}","offset":{offset},"length":{length},"crc32c":{crc}"#)
    });

    let (mut objects, mut header) = (Vec::new(), None);
    for (tag, json) in lines() {
        let in_log = |name: &str| format!("{TABLE}/_log/{name}.jsonl");
        let (kind, at) = match (tag, tag.parse::<u64>()) {
            (_, Ok(n)) => ("entry", in_log(&format!("entries/{:018}/{n:020}", n / 100))),
            ("latest", _) => ("checkpoint", in_log("latest-checkpoint")),
            ("checkpoint", _) => ("checkpoint", in_log(&format!("checkpoints/{CHECKPOINT}"))),
            ("boundary", _) => ("boundary", in_log("boundary")),
            ("pointer", _) => ("pointer", POINTER.to_owned()),
            ("header", _) => {
                header = Some(json.to_owned());
                continue;
            }
            _ => continue,
        };
        let names = ["$b", "$c", "$r"].iter().zip(&described);
        let json = names.fold(json.to_owned(), |json, (name, by)| json.replace(name, by));
        let (state, crc) = (FileSet::NAME, crc_fast::crc32_iscsi(json.as_bytes()));
        let usual =
            || format!(r#"{{"format":1,"kind":"{kind}","state":"{state}","crc32c":{crc}}}"#);
        let header = header.take().unwrap_or_else(usual);
        let before = if tag == "checkpoint" { &*sections } else { "" };
        objects.push((at, format!("{before}{header}\n{json}\n")));
    }
    objects
}

fn undamaged<T>(result: Result<T>) -> Option<T> {
    use ErrorKind::{Contended, Corrupt, NotFound, TooLarge, Unsupported};
    let kinds = [Corrupt, Unsupported, TooLarge, NotFound, Contended];
    result.inspect_err(|e| check_refusal(e, &kinds)).ok()
}

async fn check_log(storage: &Storage) -> Option<()> {
    let open = || async { undamaged(Table::open(storage, TABLE).await) };
    let table = open().await?;
    let (log, opened) = (table.log(), table.current());
    if opened.version() == 0 {
        return None;
    }
    check_state(opened.state());
    if let Some(commits) = undamaged(log.commits(..).try_collect::<Vec<_>>().await) {
        assert!(commits.is_sorted_by_key(|commit| commit.version));
        assert!(commits.iter().all(|c| c.version <= opened.version()));
    }
    for version in [opened.version() - 1, opened.version() / 2] {
        if let Some(earlier) = undamaged(log.at(version).await) {
            assert_eq!(earlier.version(), version);
            check_state(earlier.state());
        }
    }

    let committed = check_commit(&table).await?;
    check_same(&open().await?.current(), &committed);
    undamaged(log.checkpoint().await)?;
    undamaged(log.expire(committed.version()).await)?;
    check_same(&open().await?.current(), &committed);
    Some(())
}

async fn check_pointer(storage: &Storage) -> Option<()> {
    let open = || Pointer::<FileSet>::open(storage, POINTER);
    let engine = Engine::new(undamaged(open().await)?, Retries::default());
    if engine.current().version() == 0 {
        return None;
    }
    check_state(engine.current().state());
    let committed = check_commit(&engine).await?;
    check_same(&open().await.unwrap().current(), &committed);
    Some(())
}

/// A commit on what was read makes the next version, or is refused with no effect.
async fn check_commit<P: Publisher<State = FileSet>>(
    engine: &Engine<P>,
) -> Option<Snapshot<FileSet>> {
    let before = engine.current();
    let removed = before.state().files().take(1).map(DataFile::path);
    let transaction = engine.transaction().delete_files(removed).append(["new"]);
    match engine.commit(transaction.key("k2")).await {
        Ok(committed) if committed.repeated => None,
        Ok(committed) => {
            assert_eq!(Some(committed.version), before.version().checked_add(1));
            assert!(engine.current().state().file("new").is_some());
            Some(engine.current())
        }
        Err(CommitError::Conflict(_)) => None,
        Err(CommitError::Failed(_)) if before.version() == i64::MAX as u64 => None,
        Err(CommitError::Failed(error)) => undamaged(Err(error)),
        Err(other) => panic!("with no rival and no fault: {other:?}"),
    }
}

fn check_same(found: &Snapshot<FileSet>, committed: &Snapshot<FileSet>) {
    // A later entry that was there already may follow only by guessing a random id.
    assert_eq!(found.version(), committed.version());
    assert_eq!(found.state(), committed.state());
}

/// The indexes agree with the files, and the stored form gives both back.
fn check_state(state: &FileSet) {
    for file in state.files() {
        assert!(state.files_in(file.partition()).any(|found| found == file));
    }
    for delete in state.deletes() {
        assert!(state.file(delete.path()).is_none());
        for target in delete.targets() {
            assert!(state.file(target).is_some());
            assert!(state.deletes_of(target).any(|found| found == delete));
        }
    }
    let stored = serde_json::to_vec(state).unwrap();
    assert_eq!(&serde_json::from_slice::<FileSet>(&stored).unwrap(), state);
}
