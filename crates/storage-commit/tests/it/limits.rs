//! Documents and transactions past a limit, and checksummed documents that claim too much.

use std::collections::BTreeMap;
use std::iter;

use futures::future::join_all;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use storage_commit::{
    Action, Clash, DataFile, Engine, FileSet, Log, Pointer, State, Table, Transaction,
};
use storage_io::{Error, ErrorKind, Storage};

use crate::fixtures::*;

const POINTER: &str = "mem://lake/pointer";

async fn latest_checkpoint(store: &Storage) -> String {
    urls(store).await.manifest("latest-checkpoint")
}

/// Two versions, and a checkpoint of the second.
async fn checkpointed() -> Storage {
    let store = private_store();
    let table = open(&store).await;
    grow(&table, 2).await;
    table.log().checkpoint().await.unwrap();
    store
}

/// Changes a stored document, and gives it the checksum that then fits.
async fn forge(store: &Storage, at: &str, change: impl FnOnce(&mut Value)) {
    let sealed = store.read(at).await.unwrap();
    let mut lines = serde_json::Deserializer::from_slice(&sealed).into_iter::<Value>();
    let mut next = || lines.next().unwrap().unwrap();
    let (mut header, mut body) = (next(), next());
    change(&mut body);
    header["crc32c"] = crc_fast::crc32_iscsi(body.to_string().as_bytes()).into();
    store
        .write(at, format!("{header}\n{body}\n"))
        .await
        .unwrap();
}

async fn refusal(store: &Storage) -> Error {
    Table::open(store, TABLE).await.unwrap_err()
}

#[tokio::test]
async fn an_oversized_manifest_or_pointer_is_refused() {
    let store = checkpointed().await;
    let too_long = |limit: usize| vec![0; limit + 1];
    let manifest = store.write(latest_checkpoint(&store).await, too_long(16 << 10));
    manifest.await.unwrap();
    assert_eq!(refusal(&store).await.kind(), ErrorKind::TooLarge);

    store.write(POINTER, too_long(64 << 20)).await.unwrap();
    let pointer = Pointer::<FileSet>::open(&store, POINTER).await;
    assert_eq!(pointer.unwrap_err().kind(), ErrorKind::TooLarge);
}

#[tokio::test]
async fn an_oversized_state_is_not_read() {
    let store = checkpointed().await;
    let claim = |manifest: &mut Value| {
        manifest["base"]["length"] = ((4_u64 << 30) + 1).into();
        manifest["receipts"] = json!([]);
    };
    forge(&store, &latest_checkpoint(&store).await, claim).await;
    // Were it read, the error would be about the missing object.
    let objects = urls(&store).await.folder("checkpoints");
    assert_eq!(store.delete_prefix(objects).await.unwrap().deleted, 1);
    let error = refusal(&store).await;
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    assert!(error.message().contains("damaged"), "{error}");
}

#[tokio::test]
async fn a_version_that_cannot_be_counted_on_from_is_refused() {
    const LAST: u64 = i64::MAX as u64;
    for version in [0, LAST + 1, u64::MAX] {
        let store = checkpointed().await;
        forge(&store, &latest_checkpoint(&store).await, |m| {
            m["version"] = version.into()
        })
        .await;
        assert_eq!(refusal(&store).await.kind(), ErrorKind::Corrupt);
    }
    let store = checkpointed().await;
    forge(&store, &latest_checkpoint(&store).await, |m| {
        m["version"] = LAST.into()
    })
    .await;
    let outcome = open(&store).await.commit(adding("a")).await;
    assert_eq!(failure(outcome), ErrorKind::InvalidConfig);
}

#[tokio::test]
async fn history_that_a_checkpoint_only_claims_is_given_up_on_at_its_first_gap() {
    let store = checkpointed().await;
    let planned = open(&store).await.transaction().replace(["f1"], ["g"]);
    let far = json!(1_u64 << 60);
    forge(&store, &latest_checkpoint(&store).await, |m| {
        m["version"] = far
    })
    .await;
    let outcome = open(&store).await.commit(planned).await;
    assert_eq!(failure(outcome), ErrorKind::Corrupt);
}

#[tokio::test]
async fn a_transaction_past_the_size_of_an_entry_is_not_written() {
    let store = private_store();
    let huge = Transaction::blind().set_property("a", "x".repeat(64 << 20));
    let outcome = open(&store).await.commit(huge).await;
    assert_eq!(failure(outcome), ErrorKind::TooLarge);
    assert!(store.list(TABLE).recursive().await.unwrap().is_empty());
}

#[tokio::test]
async fn transactions_past_one_writes_share_wait_for_the_next() {
    let table = open(&private_store()).await;
    let commits = (0..1030).map(|n| table.commit(adding(n.to_string())));
    let mut shared = BTreeMap::new();
    for committed in join_all(commits).await {
        *shared.entry(committed.unwrap().version).or_insert(0) += 1;
    }
    assert_eq!(shared.into_values().max(), Some(1024));
}

/// A state that is the last value committed to it.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
struct Last(Value);

impl State for Last {
    const NAME: &'static str = "last/1";
    type Change = Value;

    fn apply(&mut self, change: &Value) -> Result<(), Clash> {
        self.0 = change.clone();
        Ok(())
    }
}

impl Action<Last> for Last {
    fn name(&self) -> &str {
        "set"
    }

    fn plan(&self, _: &Last) -> Result<Option<Value>, Clash> {
        Ok(Some(self.0.clone()))
    }
}

#[tokio::test]
async fn a_change_that_nests_too_deep_to_be_read_back_is_not_written() {
    let store = private_store();
    let engine = Engine::<Log<Last>>::open(&store, TABLE).await.unwrap();
    let nested = |depth| Last((0..depth).fold(json!(0), |inner, _| json!([inner])));
    let commit = |depth| engine.commit(Transaction::blind().action(nested(depth)));
    assert_eq!(failure(commit(128).await), ErrorKind::InvalidConfig);
    assert_eq!(commit(120).await.unwrap().version, 1);
}

#[tokio::test]
async fn a_manifest_that_names_bytes_twice_is_not_read() {
    for list in ["changes", "receipts"] {
        let (store, link) = (checkpointed().await, Link::new(0));
        let repeat =
            |manifest: &mut Value| manifest[list] = vec![manifest["base"].clone(); 50].into();
        forge(&store, &latest_checkpoint(&store).await, repeat).await;
        assert_eq!(refusal(&link.to(&store)).await.kind(), ErrorKind::Corrupt);
        assert_eq!(link.take().requests, 2);
    }
}

/// A state whose JSON has just over 4 GiB, though it takes no memory.
#[derive(Clone, Default, serde::Deserialize)]
struct Vast;

impl serde::Serialize for Vast {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mebibyte = RawValue::from_string("1".repeat(1 << 20)).unwrap();
        serializer.collect_seq(iter::repeat_n(&mebibyte, 4096))
    }
}

impl State for Vast {
    const NAME: &'static str = "vast/1";
    type Change = ();

    fn apply(&mut self, (): &()) -> Result<(), Clash> {
        Ok(())
    }
}

#[tokio::test]
async fn a_state_over_4_gib_is_not_checkpointed_and_still_takes_commits() {
    let engine = Engine::<Log<Vast>>::open(&private_store(), TABLE).await;
    let engine = engine.unwrap();
    engine.commit(Transaction::blind()).await.unwrap();
    let error = engine.log().checkpoint().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    assert_eq!(
        engine.commit(Transaction::blind()).await.unwrap().version,
        2
    );
}

#[tokio::test]
async fn an_entry_that_nests_too_deep_is_not_read() {
    let store = private_store();
    let engine = Engine::<Log<Last>>::open(&store, TABLE).await.unwrap();
    engine.commit(Transaction::blind()).await.unwrap();
    let nested = (0..128).fold(json!(0), |inner, _| json!([inner]));
    let deepen = |entry: &mut Value| entry["commits"][0]["changes"] = nested;
    forge(&store, &urls(&store).await.entry(1), deepen).await;
    let error = Engine::<Log<Last>>::open(&store, TABLE).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
}

#[tokio::test]
async fn a_group_past_the_size_of_an_entry_is_split() {
    let table = open(&private_store()).await;
    let half = |name| table.commit(Transaction::blind().set_property(name, "x".repeat(32 << 20)));
    let (first, second) = tokio::try_join!(half("a"), half("b")).unwrap();
    assert_eq!((first.version, second.version), (1, 2));
}

#[tokio::test]
async fn a_partition_or_property_name_has_at_most_16_kib() {
    let table = open(&private_store()).await;
    let naming = |bytes| {
        let name = "n".repeat(bytes);
        let file = DataFile::new("a").in_partition(&name);
        [
            Transaction::blind().append([file]),
            Transaction::blind().set_property(name, "v"),
        ]
    };
    for (fits, too_long) in naming(16 << 10).into_iter().zip(naming((16 << 10) + 1)) {
        assert_eq!(failure(table.commit(too_long).await), ErrorKind::TooLarge);
        table.commit(fits).await.unwrap();
    }
}
