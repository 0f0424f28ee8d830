//! What most tests start from.

use std::fmt::Debug;
use std::sync::Arc;

use storage_commit::{CommitError, Conflict, FileSet, PendingCommit, Snapshot, Table, Transaction};
use storage_io::{
    Backend, Condition, Effect, ErrorKind, Layer, Location, Payload, Storage, Version,
    WriteRequest, async_trait, classify,
};
use storage_testkit::{Call, Fault, Faults, Script};

pub(crate) use storage_test_servers::Link;

pub(crate) use crate::store::{TABLE, private_store};

pub(crate) const NO_FILES: [&str; 0] = [];

pub(crate) async fn open(storage: &Storage) -> Table {
    Table::open(storage, TABLE).await.unwrap()
}

pub(crate) fn with(storage: &Storage, properties: &[(&str, &str)]) -> Storage {
    let builder = storage.to_builder().properties(properties.iter().copied());
    builder.build().unwrap()
}

pub(crate) fn through(storage: &Storage, layer: impl Layer) -> Storage {
    storage.to_builder().layer(layer).build().unwrap()
}

/// A table whose handle makes one attempt at each request, and the faults that it suffers.
pub(crate) async fn faulty(storage: &Storage) -> (Table, Faults) {
    let faults = Faults::new(0);
    let storage = with(storage, &[("retry.max-attempts", "1")]);
    (open(&through(&storage, faults.clone())).await, faults)
}

/// Like [`faulty`], once the table has version 1, so that its next commit is a warm one.
pub(crate) async fn warm(storage: &Storage) -> (Table, Faults) {
    let (table, faults) = faulty(storage).await;
    grow(&table, 1).await;
    (table, faults)
}

pub(crate) fn on_entry_write(fault: Fault) -> Script {
    Script::new(fault).on(Call::Write).key_contains("entries/")
}

pub(crate) fn unreadable() -> Script {
    Script::new(Fault::FailBefore)
        .on(Call::Read)
        .on(Call::Stat)
        .on(Call::List)
        .always()
}

pub(crate) fn adding(path: impl Into<String>) -> Transaction<FileSet> {
    Transaction::blind().append([path.into()])
}

/// Commits `count` versions. Version N adds the file `fN`.
pub(crate) async fn grow(table: &Table, count: u64) {
    let start = table.latest().await.unwrap().version();
    for version in start + 1..=start + count {
        table.commit(adding(format!("f{version}"))).await.unwrap();
        table.log().flush().await;
    }
}

pub(crate) fn paths(snapshot: &Snapshot<FileSet>) -> Vec<String> {
    snapshot
        .state()
        .files()
        .map(|file| file.path().into())
        .collect()
}

/// The paths that a new reader sees.
pub(crate) async fn stored_paths(storage: &Storage) -> Vec<String> {
    paths(&open(storage).await.current())
}

/// The places of the log that is in the store now.
pub(crate) struct Urls(Option<String>);

pub(crate) const ROOT: &str = "mem://lake/t/_log/root.jsonl";

pub(crate) async fn urls(store: &Storage) -> Urls {
    let root = store.read(ROOT).await.ok();
    Urls(root.map(|root| {
        let body = root.split(|&byte| byte == b'\n').nth(1).unwrap();
        let body: serde_json::Value = serde_json::from_slice(body).unwrap();
        body["id"].as_str().unwrap().to_owned()
    }))
}

impl Urls {
    /// The folder `entries` or `checkpoints`.
    pub(crate) fn folder(&self, name: &str) -> String {
        match &self.0 {
            Some(id) => format!("{TABLE}/_log/{name}/{id}"),
            None => format!("{TABLE}/_log/{name}"),
        }
    }

    pub(crate) fn entry(&self, version: u64) -> String {
        let (entries, shard) = (self.folder("entries"), version / 100);
        format!("{entries}/{shard:018}/{version:020}.jsonl")
    }

    /// The object `boundary` or `latest-checkpoint`.
    pub(crate) fn manifest(&self, name: &str) -> String {
        match &self.0 {
            Some(id) => format!("{TABLE}/_log/manifests/{id}/{name}.jsonl"),
            None => format!("{TABLE}/_log/{name}.jsonl"),
        }
    }
}

/// A store whose table has one version, in the given format.
pub(crate) async fn one_version(format: u8) -> Storage {
    let store = private_store();
    grow(&open(&store).await, 1).await;
    if format == 1 {
        let first = store.read(urls(&store).await.entry(1)).await.unwrap();
        store.delete_prefix(TABLE).await.unwrap();
        store.write(Urls(None).entry(1), first).await.unwrap();
    }
    store
}

/// Changes the condition of each write, as a careless store would.
#[derive(Debug)]
pub(crate) enum Careless {
    IgnoresCreateOnly,
    IgnoresSwap,
    SwapCreates,
}

#[async_trait]
impl Layer for Careless {
    async fn write(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> storage_io::Result<Option<Version>> {
        let mut request = request.clone();
        let is_ignored = match (self, &request.condition) {
            (Self::IgnoresCreateOnly, Condition::IfAbsent) => true,
            (Self::IgnoresSwap, Condition::IfVersion(_)) => true,
            (Self::SwapCreates, Condition::IfVersion(_)) => next.stat(at).await.is_err(),
            _ => false,
        };
        if is_ignored {
            request.condition = Condition::None;
        }
        next.write(at, data, &request).await
    }
}

#[track_caller]
pub(crate) fn conflict(outcome: Result<impl Debug, CommitError>) -> Conflict {
    match outcome {
        Err(CommitError::Conflict(conflict)) => conflict,
        other => panic!("expected a conflict, got {other:?}"),
    }
}

#[track_caller]
pub(crate) fn failure(outcome: Result<impl Debug, CommitError>) -> ErrorKind {
    match outcome {
        Err(CommitError::Failed(error)) if error.effect() == Effect::NotApplied => error.kind(),
        other => panic!("expected a failure with no effect, got {other:?}"),
    }
}

#[track_caller]
pub(crate) fn unknown(outcome: Result<impl Debug, CommitError>) -> PendingCommit {
    let error = outcome.unwrap_err();
    assert_eq!(classify(&error).map(|c| c.effect()), Some(Effect::Unknown));
    match error {
        CommitError::Unknown(unknown) => unknown.pending,
        other => panic!("expected an unknown outcome, got {other:?}"),
    }
}
