//! An expiry beside other commits, and with lost replies.

use iceberg::spec::{SnapshotReference, SnapshotRetention, TableMetadata};
use iceberg::transaction::{ApplyTransactionAction, Transaction};
use iceberg::{ErrorKind, TableUpdate};
use iceberg_catalog_rest::CommitTableRequest;
use parking_lot::Mutex;
use serde_json::json;
use storage_test_servers::{Catalog as Server, Reply};
use storage_testkit::{Call, Fault, Faults, Script};
use tokio::time::sleep;

use super::*;
use crate::rest_server;
use crate::tables::assert_holds;
use crate::warehouse::{Warehouse, set_property};

/// A table whose first snapshot has 0 to 4, and whose second has 5 to 9 in their place.
async fn replaced_once(catalog: &dyn WritableCatalog) -> (TableWriter, i64) {
    let writer = create(catalog, "t", &[]).await;
    let first = add(&writer, 0..5).await;
    replace(&writer, 5..10).await;
    (writer, first)
}

#[tokio::test(start_paused = true)]
async fn a_tag_that_is_made_meanwhile_keeps_its_snapshot() {
    for is_stock in [false, true] {
        let warehouse = Warehouse::new().await;
        let (catalog, (writer, first)) =
            (&warehouse.catalog, replaced_once(&warehouse.catalog).await);
        let (table, (slow, faults)) = (writer.load().await.unwrap(), warehouse.faulty(&[]).await);
        let slow_writer = slow.writer(&named("t")).await.unwrap();
        // Each is held up after it has learned which metadata is current.
        let call = if is_stock { Call::Read } else { Call::Write };
        let delay = Script::new(Fault::Delay).delay(Duration::from_secs(10));
        faults.script(delay.on(call).key_contains(".metadata.json"));
        let expiry = async {
            if is_stock {
                let transaction = Transaction::new(&table);
                let all = transaction
                    .expire_snapshots()
                    .expire_older_than_ms(i64::MAX);
                all.apply(transaction).unwrap().commit(&slow).await.unwrap();
            } else {
                assert_eq!(expire(&slow_writer, all_but_heads()).await.snapshots, 0);
            }
        };
        let tag = async {
            sleep(Duration::from_secs(5)).await;
            set_property(catalog, &table, "k", "v").await.unwrap();
            let tag = json!({"type": "tag", "snapshot-id": first});
            edit(catalog, |table| table["refs"]["late"] = tag).await;
        };
        tokio::join!(expiry, tag);
        let table = catalog.load_table(&named("t")).await.unwrap();
        assert!(table.metadata().snapshot_for_ref("late").is_some());
        assert_eq!(warehouse.files().await, in_use(&table).await);
    }
}

/// Serves `table`, and points the tag `late` at `snapshot` just before the first commit.
fn serve_and_tag(table: &Table, snapshot: i64) -> Server {
    type State = (String, TableMetadata);
    fn apply((path, metadata): &mut State, updates: Vec<TableUpdate>) {
        let builder = metadata.clone().into_builder(Some(path.clone()));
        let builder = updates.into_iter().try_fold(builder, |b, it| it.apply(b));
        *metadata = builder.unwrap().build().unwrap().metadata;
        *path = format!("{path}.next.metadata.json");
        std::fs::write(path, json!(metadata).to_string()).unwrap();
    }
    let reference = SnapshotReference::new(
        snapshot,
        SnapshotRetention::Tag {
            max_ref_age_ms: None,
        },
    );
    let ref_name = "late".to_owned();
    let tag = Mutex::new(Some(TableUpdate::SetSnapshotRef {
        ref_name,
        reference,
    }));
    let path = table.metadata_location().unwrap().to_owned();
    let (server, state) = (
        Server::start(),
        Mutex::new((path, table.metadata().clone())),
    );
    server.serve_tables_with(move |request| {
        let mut state = state.lock();
        if let Ok(asked) = serde_json::from_slice::<CommitTableRequest>(&request.body) {
            if let Some(tag) = tag.lock().take() {
                apply(&mut state, vec![tag]);
            }
            if asked
                .requirements
                .iter()
                .any(|it| it.check(Some(&state.1)).is_err())
            {
                return Reply::new(409);
            }
            apply(&mut state, asked.updates);
        }
        Reply::ok(json!({"metadata-location": state.0, "metadata": state.1}).to_string())
    });
    server
}

#[tokio::test]
async fn over_rest_a_tag_that_moves_is_kept_and_a_new_one_keeps_its_files() {
    for is_new in [false, true] {
        let disk = tempfile::tempdir().unwrap();
        let warehouse = Warehouse::at(disk.path().display().to_string()).await;
        let (catalog, (_, first)) = (&warehouse.catalog, replaced_once(&warehouse.catalog).await);
        if !is_new {
            let tag =
                |table: &Value| json!({"type": "tag", "snapshot-id": table["current-snapshot-id"]});
            edit(catalog, |table| table["refs"]["late"] = tag(table)).await;
        }
        let server = serve_and_tag(&catalog.load_table(&named("t")).await.unwrap(), first);
        let (before, rest) = (
            warehouse.files().await,
            rest_server::connect(&server, &[]).await,
        );
        let writer = rest.writer(&named("t")).await.unwrap();
        let expired = writer.expire_snapshots(all_but_heads()).await.unwrap();
        assert!(warehouse.files().await.is_superset(&before));
        assert_eq!(snapshots(&writer).await.contains(&first), !is_new);
        let reported = expired.clean_up_error.map(|error| error.kind());
        assert_eq!(
            reported,
            is_new.then_some(ErrorKind::CatalogCommitConflicts)
        );
    }
}

#[tokio::test]
async fn a_lost_reply_is_settled_and_the_files_are_deleted() {
    let warehouse = Warehouse::new().await;
    let server = rest_server::start(&warehouse.url, |_| json!({}));
    let rest = rest_server::connect(&server, &[]).await;
    let (writer, _) = replaced_once(&rest).await;
    let table = writer.load().await.unwrap();
    set_property(&rest, &table, "reply-with", "502")
        .await
        .unwrap_err();
    let expired = expire(&writer, all_but_heads()).await;
    assert_eq!((expired.snapshots, expired.data_files), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_deleted_while_the_outcome_is_unknown() {
    let warehouse = Warehouse::new().await;
    let (catalog, faults) = warehouse.faulty(&[]).await;
    let ((writer, _), before) = (replaced_once(&catalog).await, warehouse.files().await);
    let delay = Script::new(Fault::Delay).delay(Duration::from_secs(10));
    faults.script(delay.on(Call::Write).key_contains(".metadata.json"));
    let cut_off = async {
        sleep(Duration::from_secs(5)).await;
        faults.script(Script::new(Fault::FailAfter).key_contains("_log/").always());
    };
    let (outcome, ()) = tokio::join!(writer.expire_snapshots(all_but_heads()), cut_off);
    assert!(
        matches!(outcome, Err(WriteError::Unknown { .. })),
        "{outcome:?}"
    );
    assert!(warehouse.files().await.is_superset(&before));
}

#[tokio::test(start_paused = true)]
async fn an_expiry_that_another_overtakes_deletes_no_live_file() {
    let warehouse = Warehouse::new().await;
    let writer = create(&warehouse.catalog, "t", &[]).await;
    add(&writer, 0..5).await;
    let kept = add(&writer, 5..10).await;
    let (slow, faults) = warehouse.faulty(&[]).await;
    let slow = slow.writer(&named("t")).await.unwrap();
    let delay = Script::new(Fault::Delay).delay(Duration::from_secs(10));
    faults.script(delay.on(Call::Read).key_contains(format!("snap-{kept}")));
    let overtake = async {
        sleep(Duration::from_secs(5)).await;
        add(&writer, 10..15).await;
        expire(&writer, all_but_heads()).await;
    };
    tokio::join!(expire(&slow, all_but_heads()), overtake);
    let table = writer.load().await.unwrap();
    assert_holds(&table, 0..15).await;
    assert_eq!(warehouse.files().await, in_use(&table).await);
}

/// A writer as another process has it, whose requests each take up to `longest`.
async fn with_latency(warehouse: &Warehouse, longest: Duration) -> TableWriter {
    let faults = Faults::new(7).with(Fault::Delay, 1.0).max_delay(longest);
    let storage = Storage::builder().layer(faults).build().unwrap();
    let catalog = BucketCatalog::open(&storage, &warehouse.url).await.unwrap();
    catalog.writer(&named("t")).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn an_expiry_gets_past_a_writer_that_never_rests() {
    for is_same_process in [true, false] {
        let warehouse = Warehouse::new().await;
        replaced_once(&warehouse.catalog).await;
        let process = async || with_latency(&warehouse, Duration::from_millis(200)).await;
        let busy = process().await;
        let writer = if is_same_process {
            busy.clone()
        } else {
            process().await
        };
        let table = busy.load().await.unwrap();
        let commits = async {
            for key in 0..100 {
                busy.key(key.to_string()).commit(&table, []).await.unwrap();
            }
        };
        tokio::select! {
            () = commits => panic!("the expiry never had its turn"),
            expired = expire(&writer, all_but_heads()) => assert_eq!(expired.data_files, 1),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn writers_lose_no_row_to_expiries_beside_them() {
    let warehouse = Warehouse::new().await;
    let merges = [("commit.manifest.min-count-to-merge", "2")];
    let writer = create(&warehouse.catalog, "t", &merges).await;
    let process = async || with_latency(&warehouse, Duration::from_millis(20)).await;
    let append = async |ids: Range<i64>| {
        let writer = process().await;
        for id in ids {
            add(&writer, id..id + 1).await;
        }
    };
    let expire_often = async {
        let (writer, mut removed) = (process().await, 0);
        while removed < 15 {
            removed += expire(&writer, all_but_heads()).await.snapshots;
        }
    };
    tokio::join!(append(0..8), append(8..16), expire_often);
    let table = writer.load().await.unwrap();
    assert_holds(&table, 0..16).await;
    assert_eq!(warehouse.files().await, in_use(&table).await);
}
