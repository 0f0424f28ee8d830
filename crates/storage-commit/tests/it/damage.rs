//! Objects that are damaged, missing, or from a later release.

use futures::TryStreamExt;
use storage_commit::{Engine, Log, Table};
use storage_io::{Effect, Error, ErrorKind, Storage};

use crate::fixtures::*;
use crate::groups::Sum;

async fn log_of(versions: u64) -> Storage {
    let store = private_store();
    grow(&open(&store).await, versions).await;
    store
}

async fn refusal(store: &Storage) -> Error {
    let error = Table::open(store, TABLE).await.unwrap_err();
    assert_eq!(error.effect(), Effect::NotApplied);
    error
}

async fn edit(store: &Storage, url: &str, change: impl FnOnce(String) -> String) {
    let text = String::from_utf8(store.read(url).await.unwrap().into()).unwrap();
    store.write(url, change(text)).await.unwrap();
}

#[tokio::test]
async fn an_entry_that_is_cut_or_changed_anywhere_is_refused() {
    let store = log_of(3).await;
    let url = urls(&store).await.entry(2);
    let good = store.read(&url).await.unwrap();
    for at in 0..good.len() {
        let mut flipped = good.to_vec();
        flipped[at] ^= 1;
        for bad in [good.slice(..at), flipped.into()] {
            store.write(&url, bad).await.unwrap();
            let error = refusal(&store).await;
            assert!(matches!(
                error.kind(),
                ErrorKind::Corrupt | ErrorKind::Unsupported
            ));
            assert_eq!(error.location().unwrap().to_string(), url);
        }
    }
}

#[tokio::test]
async fn an_entry_from_elsewhere_is_refused() {
    let (store, other) = (log_of(3).await, log_of(3).await);
    for (from, why) in [(2, "does not follow"), (3, "holds another version")] {
        store
            .write(
                urls(&store).await.entry(2),
                other.read(urls(&other).await.entry(from)).await.unwrap(),
            )
            .await
            .unwrap();
        let error = refusal(&store).await;
        assert_eq!(error.kind(), ErrorKind::Corrupt);
        assert!(error.message().contains(why), "{error}");
    }
}

#[tokio::test]
async fn a_missing_entry_is_never_taken_for_the_end() {
    let sparse = with(
        &private_store(),
        &[("commit.log.checkpoint-interval", "1000")],
    );
    grow(&open(&sparse).await, 205).await;
    for (store, gap) in [
        (log_of(5).await, 1..2),
        (log_of(39).await, 21..39),
        (sparse.clone(), 90..190),
        (sparse, 2..204),
    ] {
        let urls = urls(&store).await;
        store
            .delete_many(gap.clone().map(|version| urls.entry(version)))
            .await
            .unwrap();
        let error = refusal(&store).await;
        assert_eq!(error.kind(), ErrorKind::Corrupt);
        assert!(
            error
                .message()
                .contains(&format!("version {} is missing", gap.start)),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_warm_reader_and_the_history_notice_a_missing_entry_too() {
    let store = log_of(1).await;
    let warm = open(&store).await;
    grow(&open(&store).await, 24).await;
    store.delete(urls(&store).await.entry(2)).await.unwrap();
    assert_eq!(warm.latest().await.unwrap_err().kind(), ErrorKind::Corrupt);

    let table = open(&store).await;
    let history = table.log().commits(..).try_collect::<Vec<_>>().await;
    assert_eq!(history.unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(
        table.log().at(3).await.unwrap_err().kind(),
        ErrorKind::Corrupt
    );
}

#[tokio::test]
async fn a_newer_format_asks_for_an_upgrade() {
    for object in 0..4 {
        let store = log_of(4).await;
        open(&store).await.log().expire(3).await.unwrap();
        let urls = urls(&store).await;
        let manifests = ["boundary", "latest-checkpoint"].map(|name| urls.manifest(name));
        let url = [ROOT, &manifests[0], &manifests[1], &urls.entry(4)][object].to_owned();
        store.write(&url, "{\"format\":3}\nanything").await.unwrap();
        let error = refusal(&store).await;
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.message().contains("format 3"), "{error}");
    }
}

#[tokio::test]
async fn a_log_that_has_lost_its_root_is_not_taken_for_empty() {
    let store = log_of(3).await;
    store.delete(ROOT).await.unwrap();
    assert_eq!(refusal(&store).await.kind(), ErrorKind::Corrupt);
    let copy = format!("{TABLE}/_log/boundary.jsonl");
    store.copy(copy, ROOT).await.unwrap();
    assert_eq!(stored_paths(&store).await.len(), 3);
}

#[tokio::test]
async fn a_log_of_another_state_is_refused() {
    let error = Engine::<Log<Sum>>::open(&log_of(1).await, TABLE)
        .await
        .unwrap_err();
    assert!(
        error.message().contains("`file-set/1`, not `sum/1`"),
        "{error}"
    );
}

#[tokio::test]
async fn a_damaged_or_missing_checkpoint_is_an_error_until_its_pointer_is_deleted() {
    let store = log_of(25).await;
    let listed = store
        .list(urls(&store).await.folder("checkpoints"))
        .await
        .unwrap();
    let url = listed[0].location.to_string();
    edit(&store, &url, |text| text.replacen("f1", "g1", 1)).await;
    assert_eq!(refusal(&store).await.kind(), ErrorKind::Corrupt);
    store.delete(&url).await.unwrap();
    assert_eq!(refusal(&store).await.kind(), ErrorKind::Corrupt);

    store
        .delete(urls(&store).await.manifest("latest-checkpoint"))
        .await
        .unwrap();
    assert_eq!(stored_paths(&store).await.len(), 25);
}

#[tokio::test]
async fn after_expiry_the_boundary_stands_in_for_the_latest_checkpoint() {
    let store = log_of(50).await;
    open(&store).await.log().expire(30).await.unwrap();
    store
        .delete(urls(&store).await.manifest("latest-checkpoint"))
        .await
        .unwrap();
    grow(&open(&store).await, 15).await;
    assert_eq!(stored_paths(&store).await.len(), 65);
}

#[tokio::test]
async fn a_deleted_boundary_is_noticed() {
    let store = log_of(5).await;
    let table = open(&store).await;
    table.log().expire(4).await.unwrap();
    store
        .delete(urls(&store).await.manifest("boundary"))
        .await
        .unwrap();
    assert_eq!(table.latest().await.unwrap_err().kind(), ErrorKind::Corrupt);
}

#[tokio::test]
async fn an_oversized_entry_is_refused() {
    let store = log_of(1).await;
    store
        .write(urls(&store).await.entry(2), vec![0; (64 << 20) + 1])
        .await
        .unwrap();
    assert_eq!(refusal(&store).await.kind(), ErrorKind::TooLarge);
}
