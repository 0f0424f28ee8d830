//! The stored formats, against `tests/golden`. Those files never
//! change: a new format gets new ones beside them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use storage_commit::{
    DataFile, DeleteFile, Engine, FileSet, PendingCommit, Pointer, Publisher, Retries, Table,
    Transaction,
};
use storage_io::Storage;

use crate::fixtures::*;

const POINTER: &str = "mem://lake/t/pointer.jsonl";

type Objects = BTreeMap<String, String>;

/// One commit of each sort, on a base large enough for later checkpoints to add layers to.
async fn commit_samples<P: Publisher<State = FileSet>>(engine: &Engine<P>) {
    let file = |path: &str| DataFile::new(path).in_partition(&path[..1]).with_size(7);
    let steps: [&dyn Fn(Transaction<FileSet>) -> Transaction<FileSet>; 8] = [
        &|t| t.append(["p/1", "p/2", "q/1"].map(file)).append(["plain"]),
        &|t| {
            t.set_property("note", "long ".repeat(800))
                .set_property("gone", "soon")
        },
        &|t| t.delete_rows([DeleteFile::new("p/deletes", ["p/1", "p/2"])]),
        &|t| t.rewrite(["p/1"], [file("p/3")]),
        &|t| t.overwrite(["q"], [file("q/2")]),
        &|t| t.replace(["p/3"], [file("p/4")]),
        &|t| t.delete_files(["plain"]).remove_property("gone"),
        &|t| t,
    ];
    for (step, version) in steps.into_iter().zip(1..) {
        engine
            .commit(step(engine.transaction()).key(format!("key-{version}")))
            .await
            .unwrap();
    }
}

async fn written_now() -> Objects {
    let store = private_store();
    let table = open(&store).await;
    commit_samples(&table).await;
    table.log().expire(2).await.unwrap();
    let pointer = Pointer::open(&store, POINTER).await.unwrap();
    commit_samples(&Engine::new(pointer, Retries::default())).await;
    table.log().checkpoint().await.unwrap();

    let mut objects = Objects::new();
    for row in store.list(TABLE).recursive().await.unwrap() {
        let bytes = store.read(&row.location).await.unwrap();
        let key = row.location.key_within("t").unwrap().to_owned();
        objects.insert(key, String::from_utf8(bytes.into()).unwrap());
    }
    objects
}

fn golden_folder(format: u8) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/golden/v{format}"))
}

async fn golden(format: u8) -> Objects {
    let (mut objects, folder) = (Objects::new(), golden_folder(format));
    for row in Storage::new().list(&folder).recursive().await.unwrap() {
        let path = row.location.to_path().unwrap();
        let key = path
            .strip_prefix(&folder)
            .unwrap()
            .to_str()
            .unwrap()
            .replace('\\', "/");
        objects.insert(key, fs::read_to_string(path).unwrap());
    }
    objects
}

/// Blanks random ids, times, and the checksums that depend on them.
fn blanked(text: &str) -> String {
    let mut previous = "";
    let words = text.split_inclusive(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let words = words.map(|word| {
        let length = word
            .trim_end_matches(|c: char| !c.is_ascii_alphanumeric())
            .len();
        let varies = length == 32 || ["crc32c\"", "time_ms\""].contains(&previous) && length > 0;
        if length > 0 {
            previous = word;
        }
        if varies { &word[length..] } else { word }
    });
    words.collect()
}

#[tokio::test]
async fn what_is_written_matches_the_golden_files() {
    let blank = |objects: Objects| -> Objects {
        objects
            .iter()
            .map(|(key, text)| (blanked(key), blanked(text)))
            .collect()
    };
    assert_eq!(blank(written_now().await), blank(golden(2).await));
}

#[tokio::test]
async fn the_golden_files_are_read_and_built_on() {
    read_and_build_on(1).await;
    read_and_build_on(2).await;
}

async fn read_and_build_on(format: u8) {
    let store = private_store();
    for (key, text) in golden(format).await {
        store.write(format!("{TABLE}/{key}"), text).await.unwrap();
    }
    let table = Table::open_existing(&store, TABLE).await.unwrap();
    let snapshot = table.current();
    assert_eq!(paths(&snapshot), ["p/2", "p/4", "q/2"]);
    assert!(
        snapshot
            .state()
            .deletes()
            .eq([&DeleteFile::new("p/deletes", ["p/2"])])
    );
    assert_eq!(snapshot.state().file("q/2").unwrap().size(), Some(7));
    assert_eq!(
        paths(&table.log().at(4).await.unwrap()),
        ["p/2", "p/3", "plain", "q/1"]
    );
    assert_eq!(
        table
            .log()
            .commits(..)
            .try_collect::<Vec<_>>()
            .await
            .unwrap()
            .len(),
        7
    );
    assert_eq!(
        table
            .commit(adding("x").key("key-1"))
            .await
            .unwrap()
            .version,
        1
    );
    assert_eq!(table.commit(adding("x")).await.unwrap().version, 9);
    grow(&table, 40).await;
    table.log().expire(30).await.unwrap();
    assert_eq!(stored_paths(&store).await.len(), 44);
    // A log keeps its format, so that earlier releases can go on using it.
    assert_eq!(store.exists(ROOT).await.unwrap(), format == 2);

    let pointer = Pointer::<FileSet>::open(&store, POINTER).await.unwrap();
    assert_eq!(pointer.current().state(), snapshot.state());
}

#[tokio::test]
async fn a_pointer_keeps_the_receipts_of_entries_that_did_not_fit() {
    let store = private_store();
    let golden = include_str!("../golden/pointer-with-receipts-1.jsonl");
    store.write(POINTER, golden).await.unwrap();
    let pointer = Pointer::<FileSet>::open(&store, POINTER).await.unwrap();
    let engine = Engine::new(pointer, Retries::default());
    assert_eq!(engine.commit(adding("c")).await.unwrap().version, 3);
    let repeat = engine.commit(adding("a").key("key-1")).await.unwrap();
    assert_eq!((repeat.version, repeat.repeated), (1, true));

    let receipts = |sealed: &str| {
        let body = serde_json::from_str::<serde_json::Value>(sealed.lines().nth(1).unwrap());
        body.unwrap()["receipts"].take()
    };
    let rewritten = store.read(POINTER).await.unwrap();
    assert_eq!(
        receipts(str::from_utf8(&rewritten).unwrap()),
        receipts(golden)
    );
}

#[test]
fn a_stored_pending_commit_stays_readable() {
    let golden = include_str!("../golden/pending-commit-1.json").trim();
    let pending: PendingCommit = serde_json::from_str(golden).unwrap();
    assert_eq!((pending.id.as_str(), pending.version), ("job@7", 12));
    assert_eq!(serde_json::to_string(&pending).unwrap(), golden);
}
