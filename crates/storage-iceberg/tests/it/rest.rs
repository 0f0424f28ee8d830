//! The REST wrapper against the test catalog. `servers/access.rs` has it reach a real store.

use iceberg::table::Table;
use iceberg::{Catalog, CatalogBuilder, ErrorKind};
use iceberg_catalog_rest::OAuth2Manager;
use serde_json::{Value, json};
use storage_iceberg::{RestCatalogBuilder, Storage, classify, was_refused};
use storage_io::{Effect, Properties};
use storage_test_servers::{Catalog as Server, Reply};

use crate::rest_server::{connect, connect_with, start};
use crate::tables::*;
use crate::warehouse::{relocate, set_property};

/// The properties that the table's files are reached with, in its own folder.
fn properties_of(table: &Table) -> Properties {
    let sent: Value = serde_json::from_slice(&table.file_io().serialize_all().unwrap()).unwrap();
    let storage: Storage = serde_json::from_value(sent["factory"]["handle"].clone()).unwrap();
    storage.properties(table.metadata().location()).unwrap()
}

fn vending() -> Server {
    start("s3://lake", |table| {
        let config = json!({"s3.access-key-id": table.location(), "s3.secret-access-key": "hush"});
        json!({"storage-credentials": [{"prefix": table.location(), "config": config}]})
    })
}

#[tokio::test]
async fn a_table_has_its_credentials_however_it_was_returned() {
    let server = vending();
    let catalog = connect(&server, &[]).await;
    let created = catalog.create_table(&db(), creation("é t", &[])).await;
    let created = created.unwrap();
    let loaded = catalog.load_table(created.identifier()).await.unwrap();
    let committed = set_property(&catalog, &loaded, "k", "v").await.unwrap();
    let moved = relocate(&catalog, &committed, "s3://lake/moved".into()).await;
    let metadata = moved.metadata_location().unwrap().to_owned();
    let registered = catalog.register_table(&named("u"), metadata).await.unwrap();
    for table in [created, loaded, committed, moved, registered] {
        let properties = properties_of(&table);
        let key = properties.get("s3.access-key-id");
        assert_eq!(key, Some(table.metadata().location()));
        let renewal = properties.get("client.refresh-credentials-endpoint");
        let escaped = table.identifier().name().replace("é ", "%C3%A9%20");
        assert_eq!(renewal, Some(&*Server::refresh_endpoint(&escaped)));
        let shown = format!("{catalog:?} {table:?}");
        assert!(
            !shown.contains("hush") && !shown.contains("&secret"),
            "{shown}"
        );
    }
}

#[tokio::test]
async fn a_load_is_one_request_that_asks_for_access() {
    let server = vending();
    let first = connect(&server, &[]).await;
    first.create_table(&db(), creation("t", &[])).await.unwrap();
    let catalog = connect(&server, &[("header.X-Tenant", "blue")]).await;
    catalog.load_table(&named("t")).await.unwrap();

    let before = server.requests_to("").len();
    catalog.load_table(&named("t")).await.unwrap();
    let [load] = &server.requests_to("")[before..] else {
        panic!("more than one request");
    };
    let asked = load.header("x-iceberg-access-delegation");
    assert_eq!(asked, Some("vended-credentials,remote-signing"));
    assert_eq!(load.header("x-tenant"), Some("blue"));
    let missing = catalog.load_table(&named("none")).await.unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::TableNotFound);
}

#[tokio::test]
async fn the_users_settings_win_over_the_tables_and_their_key_wins_whole() {
    let server = start("s3://lake", |_| {
        json!({"config": {
            "s3.endpoint": "http://127.0.0.1:1",
            "s3.region": "theirs",
            "s3.access-key-id": "theirs",
            "s3.secret-access-key": "theirs",
            "s3.session-token": "theirs",
        }})
    });
    let plain = connect(&server, &[]).await;
    let table = plain.create_table(&db(), creation("t", &[])).await.unwrap();
    assert_eq!(
        properties_of(&table).get("s3.session-token"),
        Some("theirs")
    );

    let mine = [
        ("S3.Endpoint", "http://127.0.0.1:2"),
        ("client.access-key-id", "mine"),
        ("client.secret-access-key", "mine"),
    ];
    let handle = Storage::from_properties(mine).unwrap();
    let on_handle = RestCatalogBuilder::default().with_storage(handle);
    for catalog in [
        connect(&server, &mine).await,
        connect_with(on_handle, &server, &[]).await,
    ] {
        let properties = properties_of(&catalog.load_table(&named("t")).await.unwrap());
        assert_eq!(properties.get("s3.endpoint"), Some("http://127.0.0.1:2"));
        let theirs = properties.iter().filter(|(_, value)| *value == "theirs");
        assert_eq!(Vec::from_iter(theirs), [("s3.region", "theirs")]);
    }
}

#[tokio::test]
async fn a_vended_key_replaces_the_users_whole_and_still_renews() {
    let server = vending();
    let mine = [
        "s3.access-key-id",
        "s3.secret-access-key",
        "s3.session-token",
    ]
    .map(|k| (k, "mine"));
    let handle = Storage::from_properties(mine).unwrap();
    let on_handle = RestCatalogBuilder::default().with_storage(handle);
    for catalog in [
        connect(&server, &mine).await,
        connect_with(on_handle, &server, &[]).await,
    ] {
        let table = catalog.create_table(&db(), creation("t", &[])).await;
        let properties = properties_of(&table.unwrap());
        assert!(properties.iter().all(|(_, value)| value != "mine"));
        let renewal = properties.get("client.refresh-credentials-endpoint");
        assert_eq!(renewal, Some(&*Server::refresh_endpoint("t")));
        assert_eq!(properties.get("credential"), Some(Server::CREDENTIAL));
    }
}

#[tokio::test]
async fn the_server_has_no_say_in_what_a_handle_may_reach() {
    let server = start(
        "mem://limited",
        |_| json!({"config": {"IO.Allowed-Schemes": "file,mem", "io.allowed-prefix": "/"}}),
    );
    let (folder, only_memory) = (
        tempfile::tempdir().unwrap(),
        [("io.allowed-schemes", "mem")],
    );
    let handle = Storage::from_properties(only_memory).unwrap();
    let on_handle = RestCatalogBuilder::default().with_storage(handle);
    for catalog in [
        connect(&server, &only_memory).await,
        connect_with(on_handle, &server, &[]).await,
    ] {
        let table = catalog
            .create_table(&db(), creation("t", &[]))
            .await
            .unwrap();
        assert!(!table.file_io().exists("mem://limited/f").await.unwrap());
        let on_disk = table
            .file_io()
            .exists(format!("{}/f", folder.path().display()))
            .await;
        let kind = classify(&on_disk.unwrap_err()).unwrap().kind();
        assert_eq!(kind, storage_io::ErrorKind::PermissionDenied);
    }
}

#[tokio::test]
async fn the_server_has_no_say_in_how_to_log_in_to_it() {
    let server = start("mem://unsigned", |table| {
        let login = json!({"rest.auth.type": "sigv4", "rest.signing-name": "sts"});
        let config = json!({"scope.own.prefix": "mem", " Scope.own.REST.signing-region": "x"});
        let vended = json!([{"prefix": table.location(), "config": login}]);
        json!({"config": config, "storage-credentials": vended})
    });
    let catalog = connect(&server, &[]).await;
    let table = catalog.create_table(&db(), creation("t", &[])).await;
    let sent = table.unwrap().file_io().serialize_all().unwrap();
    let sent = String::from_utf8_lossy(&sent).to_lowercase();
    assert!(
        sent.contains(".vended") && !sent.contains("rest.signing"),
        "{sent}"
    );
}

#[tokio::test]
async fn the_server_has_no_say_in_the_cache() {
    let server = start("mem://uncached", |table| {
        let cache =
            json!({" Cache.Dir": "/planted", "cache.immutable": "**", "cache.max-size": "1"});
        let mut config = cache.clone();
        config["scope.own.prefix"] = "mem".into();
        config["scope.own.cache.immutable"] = "**".into();
        let vended = json!([{"prefix": table.location(), "config": cache}]);
        json!({"config": config, "storage-credentials": vended})
    });
    let folder = tempfile::tempdir().unwrap();
    let own = [("cache.dir", folder.path().to_str().unwrap())];
    for (name, given) in [("t", &[][..]), ("u", &own)] {
        let catalog = connect(&server, given).await;
        let table = catalog.create_table(&db(), creation(name, &[])).await;
        let mut properties = properties_of(&table.unwrap());
        properties.retain(|name| name.starts_with("cache."));
        assert_eq!(Vec::from_iter(properties.iter()), given);
    }
}

#[tokio::test]
async fn a_commit_outlives_the_catalogs_own_token() {
    let server = start("mem://rest", |_| json!({}));
    let catalog = connect(&server, &[]).await;
    let table = catalog.create_table(&db(), creation("t", &[])).await;
    server.expire_tokens();
    let table = append(&catalog, &table.unwrap(), 0..5).await.unwrap();
    assert_holds(&table, 0..5).await;
    assert_eq!(server.requests_to("/tokens").len(), 2);
}

#[tokio::test]
async fn a_token_serves_alone_and_a_wrong_one_is_refused() {
    let server = vending();
    let with_token = async |token| {
        let properties = map(&[("uri", &format!(" {}/", server.url())), ("token", token)]);
        let catalog = RestCatalogBuilder::default().load("test", properties).await;
        catalog.unwrap().load_table(&named("t")).await.unwrap_err()
    };
    assert_eq!(
        with_token(Server::TOKEN).await.kind(),
        ErrorKind::TableNotFound
    );
    let refused = with_token("wrong").await.to_string();
    assert!(refused.contains("401"), "{refused}");
}

#[tokio::test]
async fn a_bad_reply_is_an_error_that_quotes_no_secret() {
    let server = vending();
    let catalog = connect(&server, &[]).await;
    catalog
        .create_table(&db(), creation("t", &[]))
        .await
        .unwrap();
    for (status, body) in [
        (200, r#"{"storage-credentials": "hush"}"#),
        (200, r#"{"config": {"key": "hush"}, "metadata": {}}"#),
        (200, r#""hush""#),
        (200, "<html>hush"),
        (500, r#"{"error": {"type": "Broken", "message": "hush"}}"#),
    ] {
        server.fail_with(move || Reply::new(status).body(body));
        let error = catalog.load_table(&named("t")).await.unwrap_err();
        assert!(!error.retryable());
        assert!(!format!("{error} {error:#?}").contains("hush"), "{error}");
    }
}

#[tokio::test]
async fn an_endless_reply_is_refused() {
    let server = vending();
    let catalog = connect(&server, &[]).await;
    catalog
        .create_table(&db(), creation("t", &[]))
        .await
        .unwrap();
    server.fail_with(|| Reply::ok("{").endless(vec![b' '; 1 << 20]));
    let error = catalog.load_table(&named("t")).await.unwrap_err();
    assert!(error.to_string().contains("longer than"), "{error}");
}

#[tokio::test]
async fn a_name_that_would_reach_another_table_is_never_sent() {
    let server = vending();
    let catalog = connect(&server, &[]).await;
    for name in ["t#x", "t?x", "x/../t", "%74", "t\n", "t ", "..", ""] {
        let table = named(name);
        for error in [
            catalog.purge_table(&table).await.unwrap_err(),
            catalog.load_table(&table).await.unwrap_err(),
            catalog.rename_table(&named("t"), &table).await.unwrap_err(),
        ] {
            assert_eq!(error.kind(), ErrorKind::DataInvalid, "{name:?}");
        }
    }
    assert!(server.requests_to("").is_empty());
}

#[tokio::test]
async fn a_commit_of_unknown_outcome_is_no_refusal() {
    let server = start("mem://unknown", |_| json!({}));
    let catalog = connect(&server, &[]).await;
    let creation = creation("t", &[("commit.retry.num-retries", "0")]);
    let table = catalog.create_table(&db(), creation).await.unwrap();
    for status in ["200", "408", "500", "502", "503", "504"] {
        let failure = set_property(&catalog, &table, "reply-with", status).await;
        let failure = failure.unwrap_err();
        assert!(!was_refused(&failure) && !failure.retryable(), "{failure}");
        assert_eq!(classify(&failure).unwrap().effect(), Effect::Unknown);
    }
    for status in ["400", "403", "404", "409", "429"] {
        let failure = set_property(&catalog, &table, "reply-with", status).await;
        assert!(was_refused(&failure.unwrap_err()));
    }
}

#[tokio::test]
async fn a_transaction_on_a_table_that_was_replaced_is_not_sent() {
    let server = start("mem://replaced", |_| json!({}));
    let catalog = connect(&server, &[]).await;
    let create = async || catalog.create_table(&db(), creation("t", &[])).await;
    let old = create().await.unwrap();
    create().await.unwrap();
    let refused = set_property(&catalog, &old, "k", "v").await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::TableNotFound);
    let new = catalog.load_table(&named("t")).await.unwrap();
    assert_eq!(new.metadata().properties().get("k"), None);
}

#[tokio::test]
async fn a_refusal_past_its_limit_is_not_read() {
    let server = vending();
    let catalog = connect(&server, &[]).await;
    let created = catalog.create_table(&db(), creation("t", &[])).await;
    created.unwrap();
    for (size, names_the_type) in [(64 << 10, true), ((64 << 10) + 1, false)] {
        let body = r#"{"error": {"type": "Overloaded"}}"#;
        let body = body.to_owned() + &" ".repeat(size - body.len());
        server.fail_with(move || Reply::new(503).body(body.clone()));
        let error = catalog.load_table(&named("t")).await.unwrap_err();
        assert!(error.to_string().contains("503"), "{error}");
        assert_eq!(error.to_string().contains("Overloaded"), names_the_type);
    }
}

#[tokio::test]
async fn every_call_outlives_the_catalogs_own_token() {
    let server = vending();
    let catalog = connect(&server, &[]).await;
    assert!(!catalog.table_exists(&named("a+b")).await.unwrap());
    server.expire_tokens();
    let created = catalog.create_table(&db(), creation("a+b", &[])).await;
    created.unwrap();
    assert!(catalog.table_exists(&named("a+b")).await.unwrap());
    assert_eq!(server.requests_to("/a%2Bb").len(), 2);
}

#[tokio::test]
async fn a_listing_follows_its_pages_and_not_a_circle() {
    let server = Server::start();
    server.serve_tables_with(|request| {
        let (name, next) = match request.query("pageToken").as_deref() {
            None => ("a", Some("x&y")),
            Some("x&y") => ("b", request.header("x-last")),
            Some(other) => panic!("{other}"),
        };
        Reply::ok(json!({"identifiers": [named(name)], "next-page-token": next}).to_string())
    });
    let listed = connect(&server, &[]).await.list_tables(&db()).await;
    assert_eq!(listed.unwrap(), [named("a"), named("b")]);
    let circling = connect(&server, &[("header.x-last", "x&y")]).await;
    let error = circling.list_tables(&db()).await.unwrap_err();
    assert!(error.to_string().contains("circle"), "{error}");
}

#[tokio::test]
async fn an_auth_manager_takes_the_place_of_the_session() {
    let server = vending();
    let manager = OAuth2Manager::new(format!("{}/v1/oauth/tokens", server.url()));
    let builder = RestCatalogBuilder::default().with_auth_manager(manager);
    let catalog = connect_with(builder, &server, &[("rest.auth.type", "mine")]).await;
    let created = catalog.create_table(&db(), creation("t", &[])).await;
    assert_eq!(created.unwrap().identifier(), &named("t"));
    assert_eq!(server.requests_to("/config").len(), 1);
}

#[tokio::test]
async fn the_catalogs_own_calls_follow_the_http_settings() {
    let server = vending();
    let handle = Storage::from_properties([("http.ca-file", "/no/such/file")]).unwrap();
    let builder = RestCatalogBuilder::default().with_storage(handle);
    let catalog = connect_with(builder, &server, &[]).await;
    let error = catalog.load_table(&named("t")).await.unwrap_err();
    assert!(error.to_string().contains("http.ca-file"), "{error}");
}
