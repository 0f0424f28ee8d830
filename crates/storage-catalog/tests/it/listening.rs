//! On a port, with this project's own client.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::pending;
use iceberg::{Catalog, CatalogBuilder, TableIdent};
use storage_catalog::Access;
use storage_iceberg::{RestCatalogBuilder, Storage};
use storage_io::ErrorKind;
use storage_test_servers::tls::{CA_FILE, CERTIFICATE_FILE, KEY_FILE};
use storage_testkit::{Call, Fault, Faults, Script};

use crate::client::*;

#[tokio::test]
async fn a_client_logs_in_over_tls() {
    let warehouse = Client::new().await.warehouse;
    let (chain, key) = (
        std::fs::read(CERTIFICATE_FILE).unwrap(),
        std::fs::read(KEY_FILE).unwrap(),
    );
    let new = async || server(&Storage::new(), &warehouse).await;
    for (chain, key) in [
        (&key, &key),
        (&chain, &chain),
        (&std::fs::read(CA_FILE).unwrap(), &key),
    ] {
        assert_eq!(
            new().await.tls(chain, key).unwrap_err().kind(),
            ErrorKind::InvalidConfig
        );
    }
    let server = new().await.token("secret", Access::ReadWrite).unwrap();
    let listening = server
        .tls(&chain, &key)
        .unwrap()
        .listen("127.0.0.1:0")
        .unwrap();
    let uri = listening.uri();
    assert!(uri.starts_with("https://127.0.0.1:"));
    tokio::spawn(listening.serve_until(pending()));
    for (credential, is_let_in) in [("me:secret", true), ("me:guess", false)] {
        let set = [
            ("uri", &*uri),
            ("credential", credential),
            ("http.ca-file", CA_FILE),
        ];
        let set = HashMap::from(set.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let catalog = RestCatalogBuilder::default().load("c", set).await.unwrap();
        let loaded = catalog
            .load_table(&TableIdent::from_strs(["db", "t"]).unwrap())
            .await;
        assert_eq!(loaded.is_ok(), is_let_in, "{loaded:?}");
    }
}

#[tokio::test]
async fn any_address_but_loopback_needs_a_token() {
    for address in ["0.0.0.0:0", "[::]:0"] {
        let error = server(&Storage::new(), "mem://unused")
            .await
            .listen(address)
            .unwrap_err();
        assert!(error.message().contains("needs a token"), "{error}");
    }
}

#[tokio::test]
async fn a_stop_answers_the_commit_that_is_under_way() {
    let (client, faults) = (Client::new().await, Faults::new(0));
    let storage = Storage::builder().layer(faults.clone()).build().unwrap();
    let listening = server(&storage, &client.warehouse)
        .await
        .listen("127.0.0.1:0")
        .unwrap();
    faults.script(
        Script::new(Fault::Delay)
            .on(Call::Write)
            .delay(Duration::from_millis(300)),
    );
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let commit = http
        .post(listening.uri() + TABLE)
        .header("content-type", "application/json");
    let commit = commit.body(client.append(1, None, 1).to_string()).send();
    let (reply, stopped) = tokio::join!(
        commit,
        listening.serve_until(async {
            while faults.injected().is_empty() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        })
    );
    stopped.unwrap();
    assert_eq!(reply.unwrap().status(), 200);
    assert_eq!(client.snapshots("t").await, [1]);
}

#[tokio::test]
async fn metrics_count_requests_by_route_and_calls_to_the_store() {
    let client = Client::new().await;
    client.get(&format!("{TABLES}/private-name")).await.is(404);
    let text = client
        .get("/metrics")
        .await
        .is(200)
        .as_str()
        .unwrap()
        .to_owned();
    for series in [
        r#"storage_catalog_requests_total{method="GET",route="/v1/namespaces/{namespace}/tables/{table}",status="404"}"#,
        "storage_catalog_request_duration_seconds_bucket{",
        r#"storage_written_bytes_total{operation="write",error="none"}"#,
        r#"storage_calls_total{operation="read",error="not_found"}"#,
    ] {
        assert!(text.contains(series), "{series} is not in {text}");
    }
    assert!(!text.contains("private-name"));
}
