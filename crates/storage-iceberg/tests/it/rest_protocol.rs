//! What a REST catalog's configuration, or a table's, asks of its clients.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use iceberg::{Catalog, CatalogBuilder, ErrorKind, NamespaceIdent};
use parking_lot::Mutex;
use serde_json::{Value, json};
use storage_iceberg::{
    Change, RestCatalog, RestCatalogBuilder, TableFile, WritableCatalog, was_refused,
};
use storage_test_servers::{Catalog as Server, Fault, FaultProxy, Reply, Request, Scripted};

use crate::rest_server::{connect, start};
use crate::tables::*;
use crate::warehouse::set_property;

const TABLE: &str = "/v1/{prefix}/namespaces/{namespace}/tables/{table}";

fn in_memory() -> String {
    format!("mem://{}", uuid::Uuid::new_v4())
}

fn headers(requests: &[Request], name: &str) -> Vec<String> {
    let value = |request: &Request| request.header(name).unwrap_or("none").to_owned();
    requests.iter().map(value).collect()
}

async fn append_by_writer(catalog: &RestCatalog) {
    let writer = catalog.writer(&named("t")).await.unwrap();
    let table = writer.load().await.unwrap();
    let file = write(&table, 0..5).await.unwrap().remove(0);
    let change = Change::append([TableFile::new(&table, file).unwrap()]);
    writer.commit(&table, [change]).await.unwrap();
}

#[tokio::test]
async fn paths_follow_the_prefix_and_the_separator() {
    let (arn, escaped) = (
        "arn:aws:s3tables:r:1:bucket/b",
        "arn%3Aaws%3As3tables%3Ar%3A1%3Abucket%2Fb",
    );
    for (prefix, separator, root, levels) in [
        ("", "", "/v1".to_owned(), "a%1Fb"),
        (
            "catalogs/1:b",
            "%2E",
            "/v1/catalogs/1:b".to_owned(),
            "a%2Eb",
        ),
        (arn, "::", format!("/v1/{escaped}"), "a%3A%3Ab"),
        (escaped, ".", format!("/v1/{escaped}"), "a.b"),
    ] {
        let overrides = json!({"prefix": prefix, "namespace-separator": separator});
        let reply = json!({"overrides": overrides, "namespaces": [], "identifiers": []});
        let server = Scripted::always(Reply::ok(reply.to_string()));
        let given = map(&[("uri", &server.url()), ("warehouse", arn)]);
        let catalog = RestCatalogBuilder::default()
            .load("test", given)
            .await
            .unwrap();
        let nested = NamespaceIdent::from_strs(["a", "b"]).unwrap();
        catalog.list_tables(&nested).await.unwrap();
        catalog.list_namespaces(Some(&nested)).await.unwrap();
        let sent = Vec::from_iter(server.requests().iter().map(|it| it.uri.to_string()));
        let expected = [
            format!("/v1/config?warehouse={escaped}"),
            format!("{root}/namespaces/{levels}/tables"),
            format!("{root}/namespaces?parent={levels}"),
        ];
        assert_eq!(sent, expected);
        let ambiguous = catalog
            .drop_namespace(&NamespaceIdent::new("a.b::c".into()))
            .await;
        assert_eq!(ambiguous.is_ok(), separator.is_empty());
    }
}

#[tokio::test]
async fn a_table_whose_scans_the_server_must_plan_is_refused() {
    for (of_catalog, of_table, is_refused) in [
        ("", "server", true),
        ("client", "SERVER", true),
        ("server", "", true),
        ("server", "client", false),
    ] {
        let config = json!({"config": {"scan-planning-mode": of_table}});
        let server = start(&in_memory(), move |_| config.clone());
        server.configure("defaults", json!({"scan-planning-mode": of_catalog}));
        let catalog = connect(&server, &[]).await;
        let created = catalog.create_table(&db(), creation("t", &[])).await;
        for outcome in [created, catalog.load_table(&named("t")).await] {
            let kind = outcome.err().map(|error| error.kind());
            assert_eq!(kind, is_refused.then_some(ErrorKind::FeatureUnsupported));
        }
        assert!(catalog.table_exists(&named("t")).await.unwrap());
    }
}

#[tokio::test]
async fn a_tables_token_serves_its_reloads_and_commits_until_it_is_refused() {
    let token = Arc::new(Mutex::new(Value::Null));
    let given = token.clone();
    let server = start(&in_memory(), move |_| {
        std::mem::replace(&mut *given.lock(), json!({}))
    });
    let own = server.new_token();
    *token.lock() = json!({"config": {"token": own}});
    let catalog = connect(&server, &[("token", Server::TOKEN)]).await;
    let table = catalog
        .create_table(&db(), creation("t", &[]))
        .await
        .unwrap();
    let (own, catalogs) = (format!("Bearer {own}"), format!("Bearer {}", Server::TOKEN));
    let sent = || headers(&server.requests_to("/t"), "authorization");

    append_by_writer(&catalog).await;
    let before = sent();
    assert_eq!(before[0], catalogs);
    assert_eq!(HashSet::<&String>::from_iter(&before[1..]), [&own].into());

    server.expire_tokens();
    set_property(&catalog, &table, "k", "v").await.unwrap();
    assert_eq!(sent()[before.len()..], [&*catalogs, &own, &catalogs]);
}

/// A store that takes only the session token that the catalog gave last.
fn expiring_store() -> (Scripted, Arc<AtomicUsize>, impl Fn() -> Value + Clone) {
    let valid = Arc::new(AtomicUsize::new(0));
    let (for_store, for_catalog) = (valid.clone(), valid.clone());
    let store = Scripted::with(move |request| {
        match request.header("x-amz-security-token") == Some(&for_store.load(SeqCst).to_string()) {
            true => Reply::ok("data").header("etag", "\"1\""),
            false => Reply::xml_error(400, "ExpiredToken"),
        }
    });
    let endpoint = store.url();
    let config = move || {
        json!({
            "s3.endpoint": endpoint,
            "s3.region": "us-east-1",
            "s3.access-key-id": "id",
            "s3.secret-access-key": "secret",
            "s3.session-token": for_catalog.load(SeqCst).to_string(),
        })
    };
    (store, valid, config)
}

#[tokio::test]
async fn without_a_route_for_credentials_they_renew_by_a_load_with_the_tables_token() {
    for is_by_prefix in [true, false] {
        let (_store, valid, config) = expiring_store();
        let token = Arc::new(Mutex::new(String::new()));
        let given = token.clone();
        let server = start("s3://lake", move |_| {
            let mut reply = match is_by_prefix {
                true => {
                    json!({"storage-credentials": [{"prefix": "s3://lake/t", "config": config()}]})
                }
                false => json!({"config": config()}),
            };
            reply["config"]["token"] = json!(*given.lock());
            reply
        });
        server.configure("endpoints", Value::Null);
        *token.lock() = server.new_token();
        let catalog = connect(&server, &[("token", Server::TOKEN)]).await;
        let table = catalog
            .create_table(&db(), creation("t", &[]))
            .await
            .unwrap();
        let file = table.file_io().new_input("s3://lake/t/f").unwrap();
        for _ in 0..2 {
            valid.fetch_add(1, SeqCst);
            assert_eq!(file.read().await.unwrap(), "data");
            server.expire_tokens();
        }
        let own = format!("Bearer {}", token.lock());
        let sent = headers(&server.requests_to("/t"), "authorization");
        assert_eq!(sent, [&*own, &own, &format!("Bearer {}", Server::TOKEN)]);
        assert!(server.requests_to("/credentials").is_empty());
    }
}

#[tokio::test]
async fn a_catalog_that_lists_the_tables_signer_is_asked_there() {
    let store = Scripted::always(Reply::new(404));
    let config =
        json!({"s3.endpoint": store.url(), "s3.region": "r", "s3.remote-signing-enabled": "true"});
    let server = start("s3://lake", move |_| json!({"config": config}));
    server.configure("endpoints", json!([format!("POST {TABLE}/sign")]));
    server.sign_with("id", "secret", "lake/t/");
    let catalog = connect(&server, &[]).await;
    let table = catalog
        .create_table(&db(), creation("t", &[]))
        .await
        .unwrap();
    assert!(!table.file_io().exists("s3://lake/t/f").await.unwrap());
    assert_eq!(server.requests_to(&Server::sign_endpoint("t")).len(), 1);
}

/// The keys of the commits to `t` that `test` makes, which meet `faults` in turn.
async fn keys_sent(
    lifetime: Value,
    faults: Vec<Fault>,
    test: impl AsyncFnOnce(&RestCatalog, &iceberg::table::Table),
) -> Vec<String> {
    let server = start(&in_memory(), |_| json!({}));
    server.configure("idempotency-key-lifetime", lifetime);
    let proxy = FaultProxy::start(server.url().trim_end_matches("/catalog"));
    let is_commit = |request: &Request| request.method == "POST" && request.path().ends_with("/t");
    let mut faults = faults.into_iter();
    proxy.set_rule(move |request| {
        let fault = is_commit(request).then(|| faults.next());
        fault.flatten().unwrap_or(Fault::None)
    });
    let catalog = connect(&server, &[("uri", &format!("{}/catalog", proxy.url()))]).await;
    let quick = creation("t", &[("commit.status-check.min-wait-ms", "1")]);
    test(&catalog, &catalog.create_table(&db(), quick).await.unwrap()).await;
    let mut requests = proxy.requests();
    requests.retain(is_commit);
    headers(&requests, "idempotency-key")
}

#[tokio::test]
async fn a_resend_keeps_its_key_and_a_rebuilt_attempt_gets_a_new_one() {
    let faults = || vec![Fault::Answer(Reply::new(409)), Fault::Refuse];
    let by_writer = keys_sent(json!("PT30M"), faults(), async |catalog, _| {
        append_by_writer(catalog).await;
    });
    let by_transaction = keys_sent(json!("P1D"), faults(), async |catalog, table| {
        set_property(catalog, table, "k", "v").await.unwrap();
    });
    for keys in [by_writer.await, by_transaction.await] {
        assert!(
            keys.len() == 3 && keys[0] != keys[1] && keys[1] == keys[2],
            "{keys:?}"
        );
        for key in keys {
            assert_eq!(key.parse::<uuid::Uuid>().unwrap().get_version_num(), 7);
        }
    }
}

#[tokio::test]
async fn a_lost_commit_stays_unknown_without_a_live_key_or_if_its_resend_is_refused() {
    for (lifetime, count, has_key) in [
        (Value::Null, 1, false),
        (json!("soon"), 1, false),
        (json!("PT0.01S"), 1, true),
        (json!("PT1H"), 2, true),
    ] {
        let faults = vec![Fault::LoseReply, Fault::Answer(Reply::new(409))];
        let keys = keys_sent(lifetime, faults, async |catalog, table| {
            let failure = set_property(catalog, table, "k", "v").await.unwrap_err();
            assert!(!was_refused(&failure) && !failure.retryable(), "{failure}");
        });
        let keys = keys.await;
        assert_eq!((keys.len(), keys[0] != "none"), (count, has_key));
    }
}
