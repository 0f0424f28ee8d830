//! Stored warehouses, from `tests/golden` here and in storage-iceberg. Those files never change.

use std::path::Path;

use serde_json::json;
use storage_iceberg::Storage;

use crate::client::*;
use crate::views::{VIEW, VIEWS, view};

async fn copy_of(golden: &str, warehouse: &str) -> Client {
    let (storage, folder) = (
        Storage::new(),
        Path::new(env!("CARGO_MANIFEST_DIR")).join(golden),
    );
    let folder = folder.canonicalize().unwrap();
    for file in storage.list(&folder).recursive().await.unwrap() {
        let path = file.location.to_path().unwrap();
        let name = path.strip_prefix(&folder).unwrap().display();
        storage
            .copy(&file.location, format!("{warehouse}/{name}"))
            .await
            .unwrap();
    }
    Client::of(&server(&storage, warehouse).await, warehouse)
}

#[tokio::test]
async fn a_warehouse_from_before_views_opens_whole_and_takes_them() {
    let client = copy_of(
        "../storage-iceberg/tests/golden/v1/warehouse",
        "mem://first/lake",
    )
    .await;
    client.keyed(1).post(VIEWS, view("w")).await.is(200);
    client.create("t").await;
    let client = client.other(&Storage::new()).await;
    assert_eq!(
        client.get(TABLES).await.is(200)["identifiers"],
        json!(["t", "u", "v"].map(name))
    );
    assert_eq!(
        client.get(VIEWS).await.is(200)["identifiers"],
        json!([name("w")])
    );
    assert_eq!(
        client.get("/v1/namespaces/db").await.is(200)["properties"],
        json!({"owner": "etl"})
    );
}

/// A view is in its checkpoint, and each change of a view and both sorts of note in its entries.
#[tokio::test]
async fn views_and_idempotency_keys_of_version_1_are_still_read() {
    let client = copy_of("tests/golden/v1/warehouse", "mem://golden/lake").await;
    assert_eq!(
        client.get(VIEWS).await.is(200)["identifiers"],
        json!([name("v")])
    );
    assert_eq!(
        client.get(VIEW).await.is(200)["metadata"]["properties"],
        json!({"k": "v"})
    );
    client
        .keyed(1)
        .delete(&format!("{VIEWS}/gone"))
        .await
        .is(204);
    client
        .keyed(2)
        .delete(VIEW)
        .await
        .fails(404, "NoSuchViewException");
}
