use futures::future::join_all;
use serde_json::json;

use crate::client::*;

const ALL: &str = "/v1/namespaces";

#[tokio::test]
async fn every_listed_endpoint_is_a_route() {
    let client = Client::new().await;
    let config = client.get("/v1/config?warehouse=any").await.is(200);
    assert_eq!(
        (&config["defaults"], &config["overrides"]),
        (&json!({}), &json!({}))
    );
    let endpoints = config["endpoints"].as_array().unwrap();
    assert_eq!(endpoints.len(), 23);
    for endpoint in endpoints {
        let (method, path) = endpoint.as_str().unwrap().split_once(' ').unwrap();
        let path = path.replace("/{prefix}", "").replace(['{', '}'], "");
        let reply = client.send(method, &path, "{}").await;
        assert!(
            reply.status != 405 && reply.body["error"]["type"] != "NotFoundException",
            "{endpoint}"
        );
    }
    client
        .get("/v1/other")
        .await
        .fails(404, "NotFoundException");
    client
        .send("PUT", ALL, "")
        .await
        .fails(405, "UnsupportedOperationException");
}

#[tokio::test]
async fn namespaces_nest_and_only_an_empty_one_is_dropped() {
    let client = Client::new().await;
    let inner = json!({"namespace": ["db", "a/b é"], "properties": {"k": "v"}});
    let path = format!("{ALL}/db%1Fa%2Fb%20%C3%A9");
    assert_eq!(client.post(ALL, inner.clone()).await.is(200), inner);
    client
        .post(ALL, inner.clone())
        .await
        .fails(409, "AlreadyExistsException");
    assert_eq!(client.get(&path).await.is(200), inner);
    assert_eq!(
        client.get(&format!("{ALL}?parent=")).await.is(200)["namespaces"],
        json!([["db"]])
    );
    let children = client.get(&format!("{ALL}?parent=db")).await.is(200);
    assert_eq!(children["namespaces"], json!([["db", "a/b é"]]));
    client
        .get(&format!("{ALL}?parent=no"))
        .await
        .fails(404, "NoSuchNamespaceException");
    client
        .delete(&format!("{ALL}/db"))
        .await
        .fails(409, "NamespaceNotEmptyException");
    assert_eq!(client.send("HEAD", &path, "").await.is(204), "");
    client.delete(&path).await.is(204);
    assert_eq!(client.send("HEAD", &path, "").await.is(404), "");
    for levels in [json!([]), json!([""]), json!([".."]), json!(["a\u{1f}b"])] {
        client
            .post(ALL, json!({"namespace": levels}))
            .await
            .refuses();
    }
}

#[tokio::test]
async fn a_plus_is_a_space_only_from_iceberg_java() {
    let client = Client::new().await;
    for name in ["a b", "a+b"] {
        client.post(ALL, json!({"namespace": [name]})).await.is(200);
    }
    let java = client.with("x-client-version", "Apache Iceberg 1.10.2 (commit 0)");
    for (client, path, name) in [
        (&client, "a+b", "a+b"),
        (&java, "a+b", "a b"),
        (&java, "a%2Bb", "a+b"),
    ] {
        assert_eq!(
            client.get(&format!("{ALL}/{path}")).await.is(200)["namespace"],
            json!([name])
        );
    }
}

#[tokio::test]
async fn racing_changes_of_properties_all_hold() {
    let (first, path) = (Client::new().await, "/v1/namespaces/db/properties");
    let servers = [first.other(&Default::default()).await, first];
    let set = |n: usize| servers[n % 2].post(path, json!({"updates": {n.to_string(): "v"}}));
    assert!(
        join_all((0..8).map(set))
            .await
            .iter()
            .all(|reply| reply.status == 200)
    );
    let changed = servers[0].post(
        path,
        json!({"updates": {"k": "v"}, "removals": ["1", "no"]}),
    );
    assert_eq!(
        changed.await.is(200),
        json!({"updated": ["k"], "removed": ["1"], "missing": ["no"]})
    );
    let now = servers[1].get("/v1/namespaces/db").await.is(200);
    assert_eq!(now["properties"].as_object().unwrap().len(), 8);
    let both = servers[0].post(path, json!({"updates": {"k": "v"}, "removals": ["k"]}));
    both.await.fails(422, "UnprocessableEntityException");
}
