use futures::future::join_all;
use serde_json::{Value, json};
use storage_iceberg::Storage;

use crate::client::*;

const TRANSACTION: &str = "/v1/transactions/commit";

#[tokio::test]
async fn a_table_is_created_renamed_dropped_registered_and_purged() {
    let (client, u) = (Client::new().await, &format!("{TABLES}/u"));
    let again = json!({"name": "t", "schema": schema()});
    client
        .post(TABLES, again.clone())
        .await
        .fails(409, "AlreadyExistsException");
    client
        .post("/v1/namespaces/no/tables", again)
        .await
        .fails(404, "NoSuchNamespaceException");
    let file = client.get(TABLE).await.is(200)["metadata-location"].take();
    assert!(file.as_str().unwrap().contains("/metadata/00000-"));

    let rename = json!({"source": name("t"), "destination": name("u")});
    client
        .post("/v1/tables/rename", rename.clone())
        .await
        .is(204);
    client
        .post("/v1/tables/rename", rename)
        .await
        .fails(404, "NoSuchTableException");
    assert_eq!(
        client.get(TABLES).await.is(200)["identifiers"],
        json!([name("u")])
    );
    client.post(u, set("k", "v")).await.is(200);

    let register = async |file: &Value, overwrite| {
        let body = json!({"name": "u", "metadata-location": file, "overwrite": overwrite});
        client.post("/v1/namespaces/db/register", body).await
    };
    register(&file, false)
        .await
        .fails(409, "AlreadyExistsException");
    assert_eq!(
        register(&file, true).await.is(200)["metadata-location"],
        file
    );
    assert_eq!(client.metadata("u").await["properties"]["k"], Value::Null);
    client.delete(u).await.is(204);
    client.send("HEAD", u, "").await.is(404);
    register(&file, false).await.is(200);
    client
        .delete(&format!("{u}?purgeRequested=True"))
        .await
        .is(204);
    assert_eq!(client.files().await, [""; 0]);
    assert!(
        register(&file, false)
            .await
            .refuses()
            .contains("there is no file")
    );
}

#[tokio::test]
async fn the_format_version_comes_from_the_properties() {
    let client = Client::new().await;
    for format in 1..=4 {
        let properties = json!({"format-version": format.to_string()});
        let body =
            json!({"name": format!("v{format}"), "schema": schema(), "properties": properties});
        match (format, client.post(TABLES, body).await) {
            (4, reply) => drop(reply.refuses()),
            (_, reply) => assert_eq!(reply.is(200)["metadata"]["format-version"], format),
        }
    }
}

#[tokio::test]
async fn a_staged_table_is_stored_by_its_commit_and_keeps_its_field_ids() {
    let client = Client::new().await;
    for format in 1..=3 {
        let (table, before) = (format!("s{format}"), client.files().await.len());
        let path = format!("{TABLES}/{table}");
        let stage = json!({"name": table, "schema": schema(), "stage-create": true});
        let staged = client.post(TABLES, stage).await.is(200);
        assert_eq!(staged.get("metadata-location"), None);
        assert_eq!(client.files().await.len(), before);
        client.get(&path).await.fails(404, "NoSuchTableException");

        let mut columns = schema();
        columns["fields"][0]["id"] = json!(7);
        let by_id =
            json!({"source-id": 7, "field-id": 1000, "name": "id", "transform": "identity"});
        let order = json!({"source-id": 7, "transform": "identity", "direction": "asc", "null-order": "nulls-first"});
        let commit = json!({"requirements": [{"type": "assert-create"}], "updates": [
            {"action": "assign-uuid", "uuid": staged["metadata"]["table-uuid"]},
            {"action": "upgrade-format-version", "format-version": format},
            {"action": "add-schema", "schema": columns},
            {"action": "set-current-schema", "schema-id": -1},
            {"action": "add-spec", "spec": {"spec-id": 0, "fields": [by_id]}},
            {"action": "set-default-spec", "spec-id": -1},
            {"action": "add-sort-order", "sort-order": {"order-id": 1, "fields": [order]}},
            {"action": "set-default-sort-order", "sort-order-id": -1},
            {"action": "set-location", "location": staged["metadata"]["location"]},
        ]});
        client.post(&path, commit.clone()).await.is(200);
        client.post(&path, commit).await.conflicts();
        let made = client.metadata(&table).await;
        for same in ["table-uuid", "location"] {
            assert_eq!(made[same], staged["metadata"][same]);
        }
        assert_eq!(
            (&made["format-version"], &made["last-column-id"]),
            (&json!(format), &json!(7))
        );
        assert_eq!(made["schemas"][0]["fields"], columns["fields"]);
        assert_eq!(
            made["partition-specs"],
            json!([{"spec-id": 0, "fields": [by_id]}])
        );
        assert_eq!(
            made["sort-orders"],
            json!([{"order-id": 1, "fields": [order]}])
        );
    }
}

#[tokio::test]
async fn snapshots_are_listed_in_order_and_a_stale_commit_conflicts() {
    let client = Client::new().await;
    let (ids, mut parent) = ([5, 90, 3, 41, 7, 66], None);
    for (id, number) in ids.into_iter().zip(1..) {
        client
            .post(TABLE, client.append(id, parent, number))
            .await
            .is(200);
        parent = Some(id);
    }
    let files = client.files().await.len();
    client
        .post(TABLE, client.append(8, Some(7), 7))
        .await
        .conflicts();
    client
        .post(TABLE, client.append(8, parent, 6))
        .await
        .conflicts();
    let mut first_of_a_branch = client.append(8, None, 6);
    first_of_a_branch["requirements"] = json!([]);
    client.post(TABLE, first_of_a_branch).await.conflicts();
    let mut of_another_table = set("k", "v");
    of_another_table["requirements"] =
        json!([{"type": "assert-table-uuid", "uuid": uuid::Uuid::nil()}]);
    client.post(TABLE, of_another_table).await.conflicts();
    assert_eq!(client.snapshots("t").await, ids);
    assert_eq!(client.files().await.len(), files);
}

#[tokio::test]
async fn a_stale_first_row_id_conflicts() {
    let client = Client::new().await;
    let upgrade = update(json!({"action": "upgrade-format-version", "format-version": 3}));
    client.post(TABLE, upgrade).await.is(200);
    for (id, parent, first_row, status) in [
        (1, None, 0, 200),
        (2, Some(1), 5, 409),
        (2, Some(1), 10, 200),
    ] {
        let mut commit = client.append(id, parent, id);
        commit["updates"][0]["snapshot"]["first-row-id"] = json!(first_row);
        commit["updates"][0]["snapshot"]["added-rows"] = json!(10);
        client.post(TABLE, commit).await.is(status);
    }
}

#[tokio::test]
async fn a_lost_race_is_tried_again_while_the_requirements_hold() {
    let first = Client::new().await;
    let servers = [first.other(&Storage::new()).await, first];
    let commits = (0..8).map(|n| servers[n % 2].post(TABLE, set(&n.to_string(), "v")));
    assert!(
        join_all(commits)
            .await
            .iter()
            .all(|reply| reply.status == 200)
    );
    assert_eq!(
        servers[0].metadata("t").await["properties"]
            .as_object()
            .unwrap()
            .len(),
        8
    );
    assert_eq!(servers[0].files().await.len(), 9);
}

#[tokio::test]
async fn a_transaction_applies_to_all_its_tables_or_none() {
    let client = Client::new().await;
    client.create("u").await;
    let (good, stale) = (client.append(1, None, 1), client.append(2, Some(9), 1));
    let only_requires = json!({"requirements": stale["requirements"], "updates": []});
    for second in [stale, only_requires] {
        client
            .post(
                TRANSACTION,
                transaction([("t", good.clone()), ("u", second)]),
            )
            .await
            .conflicts();
    }
    let missing = transaction([("t", good.clone()), ("no", good.clone())]);
    client
        .post(TRANSACTION, missing)
        .await
        .fails(404, "NoSuchTableException");
    client
        .post(
            TRANSACTION,
            transaction([("t", good.clone()), ("t", set("k", "v"))]),
        )
        .await
        .refuses();
    assert_eq!(client.files().await.len(), 2);

    let new = json!({"requirements": [{"type": "assert-create"}], "updates": [{"action": "add-schema", "schema": schema()}]});
    let all = transaction([("t", good), ("u", client.append(2, None, 1)), ("new", new)]);
    client.post(TRANSACTION, all).await.is(204);
    let reader = client.other(&Storage::new()).await;
    for (table, ids) in [("t", &[1][..]), ("u", &[2]), ("new", &[])] {
        assert_eq!(reader.snapshots(table).await, ids);
    }
}

#[tokio::test]
async fn a_load_gives_the_file_as_it_is_stored() {
    let client = Client::new().await;
    let mut metadata = client.metadata("t").await;
    metadata["from-a-later-spec"] = json!([1]);
    let file = format!("{}/other/v1.metadata.json", client.warehouse);
    Storage::new()
        .write(&file, metadata.to_string())
        .await
        .unwrap();
    let register = json!({"name": "u", "metadata-location": file});
    client
        .post("/v1/namespaces/db/register", register)
        .await
        .is(200);
    assert_eq!(
        client.other(&Storage::new()).await.metadata("u").await,
        metadata
    );
}

#[tokio::test]
async fn bad_bodies_get_the_error_of_the_protocol() {
    let client = Client::new().await;
    let deep = "[".repeat(100_000);
    for body in ["", "null", "{}", "{\"requirements\":[]", &deep] {
        for path in [
            TABLE,
            TABLES,
            TRANSACTION,
            "/v1/namespaces",
            "/v1/views/rename",
        ] {
            client.send("POST", path, body.to_owned()).await.refuses();
        }
    }
    for bad in [
        json!({"action": "no-such-update"}),
        json!({"action": "set-current-schema", "schema-id": 9}),
        json!({"action": "assign-uuid", "uuid": uuid::Uuid::nil()}),
        json!({"action": "upgrade-format-version", "format-version": 1}),
        json!({"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": 1}),
    ] {
        client.post(TABLE, update(bad)).await.refuses();
    }
    client
        .post(
            TABLE,
            json!({"requirements": [{"type": "assert-luck"}], "updates": []}),
        )
        .await
        .refuses();
    client.get(&format!("{TABLES}/%FF")).await.refuses();
    client
        .send("POST", TABLE, vec![b' '; (16 << 20) + 1])
        .await
        .fails(413, "BadRequestException");
}

#[tokio::test]
async fn a_body_that_would_cost_far_more_than_its_size_is_refused() {
    let client = Client::new().await;
    let column = |id| json!({"id": id, "name": format!("c{id}"), "type": "int", "required": false});
    let inner = json!({"type": "struct", "fields": Vec::from_iter((2..1500).map(column))});
    let outer = json!({"id": 1, "name": "n".repeat(20_000), "type": inner, "required": false});
    let wide = json!({"name": "u", "schema": {"type": "struct", "fields": [outer]}});
    assert!(
        client
            .post(TABLES, wide)
            .await
            .refuses()
            .contains("column names")
    );
    let many = vec![json!({"action": "add-schema", "schema": schema()}); 101];
    let many = client.post(TABLE, json!({"requirements": [], "updates": many}));
    assert!(many.await.refuses().contains("at most 100"));
}
