//! Resends, and a store that fails.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use storage_iceberg::Storage;
use storage_testkit::{Call, Fault, Faults, Script};
use tokio::time::sleep;

use crate::client::*;
use crate::views::{VIEW, VIEWS, replace, view};

fn on_log_write(fault: Fault) -> Script {
    Script::new(fault).on(Call::Write).key_contains("entries/")
}

#[tokio::test]
async fn every_change_is_replayed_by_another_server() {
    let first = Client::new().await;
    let rename = json!({"source": name("u"), "destination": name("w")});
    let changes = [
        ("POST", "/v1/namespaces", json!({"namespace": ["other"]})),
        (
            "POST",
            "/v1/namespaces/db/properties",
            json!({"updates": {"k": "v"}}),
        ),
        ("DELETE", "/v1/namespaces/other", json!({})),
        ("POST", TABLES, json!({"name": "u", "schema": schema()})),
        ("POST", TABLE, set("k", "old")),
        ("POST", TABLE, first.append(1, None, 1)),
        (
            "POST",
            "/v1/transactions/commit",
            transaction([("t", set("a", "b")), ("u", set("a", "b"))]),
        ),
        ("POST", "/v1/tables/rename", rename),
        (
            "DELETE",
            "/v1/namespaces/db/tables/w?purgeRequested=true",
            json!({}),
        ),
        ("POST", VIEWS, view("v")),
        ("POST", VIEW, replace("select 2")),
        ("DELETE", VIEW, json!({})),
    ];
    for ((method, path, body), key) in changes.into_iter().zip(1..) {
        let reply = first.keyed(key).send(method, path, body.to_string()).await;
        assert!(reply.status < 300, "{reply:?}");
        let (second, files) = (
            first.other(&Storage::new()).await,
            first.files().await.len(),
        );
        let replay = second
            .keyed(key)
            .send(method, path, format!("{body:#}"))
            .await;
        assert_eq!(replay.is(reply.status), reply.body);
        assert_eq!(first.files().await.len(), files);
    }
    first.post(TABLE, set("k", "new")).await.is(200);
    first.keyed(5).post(TABLE, set("k", "old")).await.is(200);
    first
        .keyed(5)
        .post(TABLE, set("k", "other"))
        .await
        .refuses();
    assert_eq!(first.metadata("t").await["properties"]["k"], "new");
    first
        .with("idempotency-key", "1")
        .post(TABLE, set("k", "v"))
        .await
        .refuses();
}

#[tokio::test]
async fn a_refusal_under_a_key_is_final() {
    let (client, path) = (Client::new().await, format!("{TABLES}/late"));
    client
        .keyed(1)
        .delete(&path)
        .await
        .fails(404, "NoSuchTableException");
    client.create("late").await;
    let other = client.other(&Storage::new()).await;
    other
        .keyed(1)
        .delete(&path)
        .await
        .fails(404, "NoSuchTableException");
    client.get(&path).await.is(200);
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_is_overtaken_by_its_resend_applies_nothing() {
    let (client, faults) = (Client::new().await, Faults::new(0));
    let slow = client.faulty(&faults).await.keyed(1);
    faults.script(on_log_write(Fault::Delay).delay(Duration::from_secs(5)));
    let (first, resent) = tokio::join!(slow.post(TABLE, set("k", "old")), async {
        sleep(Duration::from_secs(1)).await;
        let resent = client.keyed(1).post(TABLE, set("k", "old")).await;
        client.post(TABLE, set("k", "new")).await.is(200);
        resent
    });
    assert_eq!(first.is(200), resent.is(200));
    assert_eq!(client.metadata("t").await["properties"]["k"], "new");
}

#[tokio::test]
async fn a_resend_with_no_key_is_known_by_its_snapshot() {
    let client = Client::new().await;
    let commit = client.append(1, None, 1);
    client.post(TABLE, commit.clone()).await.is(200);
    client
        .post(TABLE, client.append(2, Some(1), 2))
        .await
        .is(200);
    assert_eq!(
        client.post(TABLE, commit).await.is(200)["metadata"]["current-snapshot-id"],
        2
    );
    assert_eq!(client.snapshots("t").await, [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn an_unknown_outcome_is_a_500_and_deletes_nothing() {
    let (client, faults) = (Client::new().await, Faults::new(0));
    let unlucky = client.faulty(&faults).await.keyed(1);
    unlucky.keyed(2).post(TABLE, set("k", "v")).await.is(200);
    faults.script(on_log_write(Fault::FailAfter));
    for call in [Call::Read, Call::Stat, Call::List] {
        faults.script(Script::new(Fault::FailBefore).on(call).always());
    }
    let commit = client.append(1, None, 1);
    unlucky
        .post(TABLE, commit.clone())
        .await
        .fails(500, "CommitStateUnknownException");
    assert!(unlucky.post(TABLE, commit.clone()).await.status >= 500);
    unlucky
        .get(TABLE)
        .await
        .fails(503, "ServiceUnavailableException");
    client.keyed(1).post(TABLE, commit).await.is(200);
    assert_eq!(client.snapshots("t").await, [1]);
}

/// Clients resend nothing. A 2xx must be there once, and a 4xx never, in both tables alike.
#[tokio::test(start_paused = true)]
async fn answers_are_true_under_faults() {
    for seed in 0..4 {
        let reader = Client::new().await;
        reader.create("u").await;
        let faults = Faults::new(seed).with_all(0.03);
        faults.set_enabled(false);
        let servers = [reader.faulty(&faults).await, reader.faulty(&faults).await];
        faults.set_enabled(true);
        let work = async |writer: i64| {
            let mut answers = Vec::new();
            for id in (0..6).map(|n| 1 + writer + 10 * n) {
                let landed = reader.snapshots("t").await;
                let commit = reader.append(id, landed.last().copied(), landed.len() as i64 + 1);
                let both = transaction([("t", commit.clone()), ("u", commit)]);
                let server = servers[writer as usize % 2].keyed(id as u128);
                answers.push((
                    id,
                    server.post("/v1/transactions/commit", both).await.status,
                ));
            }
            answers
        };
        let answers = join_all((0..3).map(work)).await.concat();
        faults.drain().await;
        let landed = reader.snapshots("t").await;
        assert_eq!(reader.snapshots("u").await, landed);
        assert!(!landed.is_empty() && !faults.injected().is_empty());
        for (id, status) in answers.into_iter().filter(|answer| answer.1 < 500) {
            assert_eq!(
                landed.contains(&id),
                status == 204,
                "seed {seed}: {id} got {status}"
            );
        }
    }
}

#[tokio::test]
async fn a_known_snapshot_with_updates_that_do_not_show_is_neither_success_nor_refusal() {
    let client = Client::new().await;
    let mut commit = client.append(1, None, 1);
    commit["updates"]
        .as_array_mut()
        .unwrap()
        .push(set("k", "old")["updates"][0].take());
    client.keyed(1).post(TABLE, commit.clone()).await.is(200);
    client.post(TABLE, set("k", "new")).await.is(200);
    client
        .post(TABLE, commit.clone())
        .await
        .fails(500, "CommitStateUnknownException");
    client.keyed(1).post(TABLE, commit).await.is(200);

    client.create("u").await;
    let mixed = transaction([("t", client.append(1, None, 1)), ("u", set("k", "v"))]);
    client.post("/v1/transactions/commit", mixed).await.is(500);
    let dropped = transaction([("t", client.append(1, None, 1)), ("gone", set("k", "v"))]);
    client
        .post("/v1/transactions/commit", dropped)
        .await
        .is(500);
    let mut retained = client.append(1, None, 1);
    retained["updates"][1]["max-ref-age-ms"] = 5000.into();
    client.post(TABLE, retained).await.is(500);
}
