//! Where iceberg-rust alone would refuse, lose or damage what other engines commit.

use serde_json::{Value, json};
use storage_iceberg::Storage;

use crate::client::*;

fn field(id: i32, name: &str, transform: &str) -> Value {
    json!({"source-id": 1, "field-id": id, "name": name, "transform": transform})
}

fn respec(fields: &[Value]) -> Value {
    json!({"requirements": [], "updates": [
        {"action": "add-spec", "spec": {"fields": fields}},
        {"action": "set-default-spec", "spec-id": -1},
    ]})
}

async fn create(client: &Client, name: &str, format: &str, column: Value) -> Reply {
    let schema = json!({"type": "struct", "fields": [column]});
    let properties = json!({"format-version": format});
    client
        .post(
            TABLES,
            json!({"name": name, "schema": schema, "properties": properties}),
        )
        .await
}

fn time_column() -> Value {
    json!({"id": 1, "name": "ts", "type": "timestamptz", "required": false})
}

#[tokio::test]
async fn partitions_evolve_as_in_other_engines() {
    let client = Client::new().await;
    let day = field(1000, "ts_day", "day");
    for (format, first, second) in [
        (
            "2",
            day.clone(),
            [day.clone(), field(1001, "ts_hour", "hour")],
        ),
        (
            "1",
            field(1000, "ts", "identity"),
            [field(1000, "ts", "void"), field(1001, "b", "void")],
        ),
    ] {
        let path = &format!("{TABLES}/{format}");
        create(&client, format, format, time_column()).await.is(200);
        for fields in [&[first][..], &second, &second] {
            client.post(path, respec(fields)).await.is(200);
        }
        client
            .post(path, client.append(1, None, (format == "2").into()))
            .await
            .is(200);
        client
            .post(
                path,
                update(json!({"action": "remove-partition-specs", "spec-ids": [0]})),
            )
            .await
            .is(200);
        let table = client.other(&Storage::new()).await.metadata(format).await;
        assert_eq!(table["partition-specs"].as_array().unwrap().len(), 2);
        assert_eq!(
            table["partition-specs"][1],
            json!({"spec-id": 2, "fields": second})
        );
        assert_eq!(
            (&table["default-spec-id"], &table["last-partition-id"]),
            (&json!(2), &json!(1001))
        );
    }
    let of_no_column = json!({"source-id": 9, "name": "x", "transform": "identity"});
    for bad in [
        respec(&[day.clone(), day]),
        respec(&[of_no_column]),
        respec(&[field(1002, "x", "truncate[2]")]),
        respec(&[field(1002, "x", "bucket[4294967295]")]),
        respec(&[field(1000, "x", "year")]),
        update(json!({"action": "set-default-spec", "spec-id": -1})),
        update(json!({"action": "remove-partition-specs", "spec-ids": [2]})),
    ] {
        client.post(&format!("{TABLES}/2"), bad).await.refuses();
    }
}

#[tokio::test]
async fn a_spec_that_no_engine_could_write_with_is_refused() {
    let client = Client::new().await;
    let other = json!({"id": 2, "name": "n", "type": "int", "required": false});
    let schema = json!({"type": "struct", "fields": [time_column(), other]});
    let creation =
        |fields| json!({"name": "u", "schema": schema, "partition-spec": {"fields": fields}});
    client
        .post(TABLES, creation(json!([field(1000, "b", "bucket[0]")])))
        .await
        .refuses();
    client.post(TABLES, creation(json!([]))).await.is(200);
    let named_like_a_column = respec(&[field(1000, "n", "day")]);
    client
        .post(&format!("{TABLES}/u"), named_like_a_column)
        .await
        .refuses();
    create(&client, "old", "1", time_column()).await.is(200);
    client
        .post(&format!("{TABLES}/old"), respec(&[field(1005, "d", "day")]))
        .await
        .refuses();
}

#[tokio::test]
async fn a_fast_clock_leaves_the_table_writable() {
    let client = Client::new().await;
    for (lead_ms, status) in [(600_000, 400), (55_000, 200)] {
        let mut commit = client.append(1, None, 1);
        commit["updates"][0]["snapshot"]["timestamp-ms"] = json!(now_ms() + lead_ms);
        commit["updates"][1]["ref-name"] = json!("side");
        client.post(TABLE, commit).await.is(status);
    }
    for value in ["a", "b", "c"] {
        client.post(TABLE, set("k", value)).await.is(200);
    }
}

#[tokio::test]
async fn what_would_be_lost_or_cannot_be_stored_is_refused() {
    let client = Client::new().await;
    let mut early = time_column();
    early["write-default"] = json!("1960-11-16T22:31:08.5+00:00");
    create(&client, "early", "3", early).await.refuses();

    create(&client, "old", "1", time_column()).await.is(200);
    let mut with_retention = client.append(1, None, 0);
    with_retention["updates"][1]["min-snapshots-to-keep"] = json!(5);
    let key = json!({"key-id": "k", "encrypted-key-metadata": "AA=="});
    for commit in [
        with_retention,
        update(json!({"action": "add-encryption-key", "encryption-key": key})),
    ] {
        client
            .post(&format!("{TABLES}/old"), commit)
            .await
            .fails(406, "UnsupportedOperationException");
    }
}

#[tokio::test]
async fn a_removed_snapshot_takes_its_statistics_along() {
    let client = Client::new().await;
    client.post(TABLE, client.append(1, None, 1)).await.is(200);
    client
        .post(TABLE, client.append(2, Some(1), 2))
        .await
        .is(200);
    let file = json!({"snapshot-id": 1, "statistics-path": format!("{}/s", client.warehouse), "file-size-in-bytes": 1});
    let set = update(json!({"action": "set-partition-statistics", "partition-statistics": file}));
    assert_eq!(
        client.post(TABLE, set).await.is(200)["metadata"]["partition-statistics"],
        json!([file])
    );
    client
        .post(
            TABLE,
            update(json!({"action": "remove-snapshots", "snapshot-ids": [1]})),
        )
        .await
        .is(200);
    assert_eq!(
        client.metadata("t").await["partition-statistics"],
        Value::Null
    );
}

#[tokio::test]
async fn deleting_old_metadata_spares_another_tables_current_file() {
    let (client, storage) = (Client::new().await, Storage::new());
    let Value::Object(mut loaded) = client.get(TABLE).await.is(200) else {
        panic!()
    };
    let mut copy = loaded["metadata"].take();
    copy["table-uuid"] = json!(uuid::Uuid::new_v4());
    copy["metadata-log"] =
        json!([{"metadata-file": loaded["metadata-location"], "timestamp-ms": now_ms()}]);
    copy["properties"] = json!({
        "write.metadata.delete-after-commit.enabled": "true",
        "write.metadata.previous-versions-max": "1",
    });
    let file = format!("{}/copy.json", copy["location"].as_str().unwrap());
    storage.write(&file, copy.to_string()).await.unwrap();
    client
        .post(
            "/v1/namespaces/db/register",
            json!({"name": "u", "metadata-location": file}),
        )
        .await
        .is(200);
    let u = &format!("{TABLES}/u");
    for (key, value) in [(1, "a"), (2, "b"), (3, "c")] {
        client.keyed(key).post(u, set("k", value)).await.is(200);
    }
    assert!(!storage.exists(&file).await.unwrap());
    let other = client.other(&storage).await;
    other.get(TABLE).await.is(200);
    // Its own file is gone, so the replay gives the current one.
    assert_eq!(
        other.keyed(1).post(u, set("k", "a")).await.is(200)["metadata"]["properties"]["k"],
        "c"
    );
}
