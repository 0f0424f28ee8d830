use serde_json::{Value, json};
use storage_iceberg::Storage;

use crate::client::*;

pub(crate) const VIEWS: &str = "/v1/namespaces/db/views";
pub(crate) const VIEW: &str = "/v1/namespaces/db/views/v";

fn version(sql: &str) -> Value {
    json!({
        "version-id": 1, "schema-id": 0, "timestamp-ms": now_ms(), "summary": {},
        "default-namespace": ["db"],
        "representations": [{"type": "sql", "sql": sql, "dialect": "spark"}],
    })
}

pub(crate) fn view(name: &str) -> Value {
    json!({"name": name, "schema": schema(), "view-version": version("select 1"), "properties": {}})
}

pub(crate) fn replace(sql: &str) -> Value {
    json!({"updates": [
        {"action": "add-view-version", "view-version": version(sql)},
        {"action": "set-current-view-version", "view-version-id": -1},
    ]})
}

#[tokio::test]
async fn a_view_is_created_replaced_renamed_dropped_and_registered() {
    let client = Client::new().await;
    let uuid = client.post(VIEWS, view("v")).await.is(200)["metadata"]["view-uuid"].take();
    for (uuid, status) in [(json!(uuid::Uuid::nil()), 409), (uuid, 200)] {
        let mut commit = replace("select 2");
        commit["requirements"] = json!([{"type": "assert-view-uuid", "uuid": uuid}]);
        client.post(VIEW, commit).await.is(status);
    }
    let loaded = client.other(&Storage::new()).await.get(VIEW).await.is(200);
    assert_eq!(loaded["metadata"]["current-version-id"], 2);
    assert_eq!(
        loaded["metadata"]["versions"][1]["representations"][0]["sql"],
        "select 2"
    );
    assert!(
        loaded["metadata-location"]
            .as_str()
            .unwrap()
            .contains("/00001-")
    );

    client
        .post(
            "/v1/views/rename",
            json!({"source": name("v"), "destination": name("w")}),
        )
        .await
        .is(204);
    assert_eq!(
        client.get(VIEWS).await.is(200)["identifiers"],
        json!([name("w")])
    );
    client.delete(&format!("{VIEWS}/w")).await.is(204);
    client.send("HEAD", VIEW, "").await.is(404);
    let register = json!({"name": "v", "metadata-location": loaded["metadata-location"]});
    client
        .post("/v1/namespaces/db/register", register.clone())
        .await
        .refuses();
    assert_eq!(
        client
            .post("/v1/namespaces/db/register-view", register)
            .await
            .is(200),
        loaded
    );
}

#[tokio::test]
async fn views_and_tables_share_their_names_and_nothing_else() {
    let client = Client::new().await;
    client.post(VIEWS, view("v")).await.is(200);
    let table = json!({"name": "v", "schema": schema()});
    let rename = json!({"source": name("t"), "destination": name("v")});
    for (path, body) in [
        (VIEWS, view("t")),
        (TABLES, table),
        ("/v1/tables/rename", rename),
    ] {
        client
            .post(path, body)
            .await
            .fails(409, "AlreadyExistsException");
    }
    for method in ["GET", "DELETE"] {
        client
            .send(method, &format!("{VIEWS}/t"), "")
            .await
            .fails(404, "NoSuchViewException");
        client
            .send(method, &format!("{TABLES}/v"), "")
            .await
            .fails(404, "NoSuchTableException");
    }
    assert_eq!(
        client.get(TABLES).await.is(200)["identifiers"],
        json!([name("t")])
    );
    client.delete(TABLE).await.is(204);
    client
        .delete("/v1/namespaces/db")
        .await
        .fails(409, "NamespaceNotEmptyException");
}

#[tokio::test]
async fn a_purge_spares_a_view_in_the_tables_folder() {
    let (client, mut inside) = (Client::new().await, view("v"));
    inside["location"] = client.metadata("t").await["location"].take();
    let file = client.post(VIEWS, inside).await.is(200)["metadata-location"].take();
    let claimed = json!({"snapshot-id": 1, "statistics-path": file, "file-size-in-bytes": 1});
    let claim = json!({"action": "set-partition-statistics", "partition-statistics": claimed});
    client.post(TABLE, update(claim)).await.is(200);
    client
        .delete(&format!("{TABLE}?purgeRequested=true"))
        .await
        .is(204);
    client.other(&Storage::new()).await.get(VIEW).await.is(200);
}
