//! Who may call, and which locations they may name.

use serde_json::json;
use storage_catalog::Access;
use storage_iceberg::{BucketCatalog, Storage};

use crate::client::*;
use crate::views::{VIEW, VIEWS, view};

const TOKENS: &str = "/v1/oauth/tokens";

#[tokio::test]
async fn a_web_page_cannot_drive_it() {
    let client = Client::new().await;
    for (header, value) in [
        ("origin", "https://page.test"),
        ("origin", "null"),
        ("origin", "http://localhost:3000"),
        ("sec-fetch-site", "cross-site"),
        ("host", "rebound.test:8181"),
        ("host", "127.0.0.1.page.test"),
    ] {
        let page = client.with(header, value);
        page.get(TABLE).await.fails(403, "ForbiddenException");
        page.delete(TABLE).await.is(403);
        page.send("OPTIONS", TABLE, "").await.is(403);
        page.send("POST", TOKENS, "grant_type=client_credentials")
            .await
            .is(403);
    }
    client
        .with("content-type", "text/plain")
        .post(TABLE, set("k", "v"))
        .await
        .is(415);
    for host in ["localhost:8181", "LOCALHOST", "127.0.0.1:1", "[::1]:8181"] {
        client.with("host", host).get(TABLE).await.is(200);
    }
    let mounted = server(&Storage::new(), &client.warehouse)
        .await
        .behind_own_authentication();
    let mut mounted = Client::of(&mounted, "").with("host", "catalog.test");
    mounted.router = axum::Router::new().nest("/iceberg", mounted.router);
    mounted.get(&format!("/iceberg{TABLE}")).await.is(200);
}

#[tokio::test]
async fn tokens_give_their_own_access() {
    let warehouse = Client::new().await.warehouse;
    let server = server(&Storage::new(), &warehouse).await;
    let server = server.token("w+rite", Access::ReadWrite).unwrap();
    let server = server.token("look", Access::ReadOnly).unwrap();
    assert!(!format!("{server:?}").contains("look"));
    let nobody = Client::of(&server, &warehouse).with("host", "catalog.test");
    let with = |value| nobody.with("authorization", value);
    for client in [
        nobody.clone(),
        with("Bearer "),
        with("Bearer loo"),
        with("Basic look"),
    ] {
        for path in [TABLE, "/v1/config", "/metrics", "/v1/none"] {
            client.get(path).await.fails(401, "NotAuthorizedException");
        }
    }
    nobody.get("/health").await.is(200);
    let reader = with("bearer look");
    let config = reader.get("/v1/config").await.is(200);
    for endpoint in config["endpoints"].as_array().unwrap() {
        let (method, path) = endpoint.as_str().unwrap().split_once(' ').unwrap();
        let path = path.replace("/{prefix}", "").replace(['{', '}'], "");
        let is_refused = reader.send(method, &path, "{}").await.status == 403;
        assert_eq!(
            is_refused,
            ["POST", "DELETE"].contains(&method),
            "{endpoint}"
        );
    }
    with("Bearer w+rite")
        .post(TABLE, set("k", "v"))
        .await
        .is(200);

    let exchange = "grant_type=urn:ietf:params:oauth:grant-type:token-exchange&subject_token=look";
    for (client, form, token) in [
        (
            &nobody,
            "grant_type=client_credentials&client_id=any&client_secret=w%2Brite",
            "w+rite",
        ),
        (
            &with("Basic YW55Omxvb2s="),
            "grant_type=client_credentials",
            "look",
        ),
        (&nobody, exchange, "look"),
    ] {
        assert_eq!(
            client.send("POST", TOKENS, form).await.is(200)["access_token"],
            token
        );
    }
    let wrong = nobody.send(
        "POST",
        TOKENS,
        "grant_type=client_credentials&client_secret=no",
    );
    assert_eq!(wrong.await.is(401)["error"], "invalid_client");
    assert!(server.token("look", Access::ReadWrite).is_err());
}

#[tokio::test]
async fn no_location_leaves_the_warehouse_or_enters_the_catalogs_folder() {
    let client = Client::new().await;
    client.post(VIEWS, view("v")).await.is(200);
    let (lake, files) = (&client.warehouse, client.files().await.len());
    let inside = [
        "",
        "/",
        "2/t",
        "/_catalog",
        "/_catalog/_log/x",
        "/_CATALOG/x",
        "/%5Fcatalog/x",
        "/../x",
        "/a/%2e%2e/_catalog",
        "//_catalog",
        "/./_catalog",
        "/a\\..\\..",
    ];
    let others = [
        "mem://elsewhere/lake/t",
        "/tmp/t",
        "lake/t",
        &lake.replace("mem", "nope"),
    ]
    .map(str::to_owned);
    for at in inside
        .map(|end| format!("{lake}{end}"))
        .iter()
        .chain(&others)
    {
        let (mut append, mut new_view) = (client.append(1, None, 1), view("w"));
        append["updates"][0]["snapshot"]["manifest-list"] = json!(at);
        new_view["location"] = json!(at);
        let relocate = json!({"action": "set-location", "location": at});
        let statistics = json!({"snapshot-id": 1, "statistics-path": at, "file-size-in-bytes": 1});
        let staged = [
            json!({"action": "add-schema", "schema": schema()}),
            relocate.clone(),
        ];
        for (path, body) in [
            (
                TABLES,
                json!({"name": "u", "schema": schema(), "location": at}),
            ),
            (
                TABLES,
                json!({"name": "u", "schema": schema(), "location": at, "stage-create": true}),
            ),
            (
                TABLES,
                json!({"name": "u", "schema": schema(), "properties": {"write.data.path": at}}),
            ),
            (
                &format!("{TABLES}/u"),
                json!({"requirements": [{"type": "assert-create"}], "updates": staged}),
            ),
            (TABLE, update(relocate.clone())),
            (TABLE, set("write.metadata.path", at)),
            (TABLE, append),
            (
                TABLE,
                update(
                    json!({"action": "set-partition-statistics", "partition-statistics": statistics}),
                ),
            ),
            (VIEWS, new_view),
            (VIEW, update(relocate)),
            (VIEW, set("write.metadata.path", at)),
            (
                "/v1/namespaces",
                json!({"namespace": ["n"], "properties": {"location": at}}),
            ),
            (
                "/v1/namespaces/db/properties",
                json!({"updates": {"location": at}}),
            ),
            (
                "/v1/namespaces/db/register",
                json!({"name": "u", "metadata-location": at}),
            ),
        ] {
            let reply = client.post(path, body.clone()).await;
            assert_eq!(reply.status, 400, "{body}");
            assert!(reply.refuses().contains("is not allowed"), "{body}");
        }
    }
    assert_eq!(client.files().await.len(), files);

    let (mut metadata, file) = (client.metadata("t").await, format!("{lake}/planted.json"));
    metadata["location"] = json!(format!("{lake}/_catalog"));
    Storage::new()
        .write(&file, metadata.to_string())
        .await
        .unwrap();
    let register = json!({"name": "u", "metadata-location": file});
    client
        .post("/v1/namespaces/db/register", register)
        .await
        .refuses();
    let alias = lake.replace("mem:", "memory:") + "/own/";
    client
        .post(
            TABLES,
            json!({"name": "u", "schema": schema(), "location": alias}),
        )
        .await
        .is(200);
}

#[tokio::test]
async fn a_table_that_the_library_put_elsewhere_takes_commits() {
    use iceberg::Catalog;
    let client = Client::new().await;
    let library = BucketCatalog::open(&Storage::new(), &client.warehouse)
        .await
        .unwrap();
    let folder = format!("{}-outside", client.warehouse);
    let creation = iceberg::TableCreation::builder()
        .name("far".into())
        .location(folder.clone());
    let creation = creation
        .schema(serde_json::from_value(schema()).unwrap())
        .build();
    library
        .create_table(&iceberg::NamespaceIdent::new("db".into()), creation)
        .await
        .unwrap();
    for (list, status) in [
        (format!("{folder}2/a.avro"), 400),
        (format!("{folder}/a.avro"), 200),
    ] {
        let mut append = client.append(1, None, 1);
        append["updates"][0]["snapshot"]["manifest-list"] = json!(list);
        client
            .post(&format!("{TABLES}/far"), append)
            .await
            .is(status);
    }
}

#[tokio::test]
async fn the_servers_keys_reach_no_client() {
    let keys = [
        ("s3.access-key-id", "canary"),
        ("s3.secret-access-key", "canary"),
    ];
    let client = Client::new()
        .await
        .other(&Storage::from_properties(keys).unwrap())
        .await;
    let client = client.with("x-iceberg-access-delegation", "vended-credentials");
    for path in [
        TABLE,
        "/v1/config",
        "/metrics",
        &format!("{TABLE}/credentials"),
    ] {
        assert!(!client.get(path).await.body.to_string().contains("canary"));
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_link_on_disk_leads_nowhere_else() {
    let root = tempfile::tempdir().unwrap();
    let at = |path: &str| root.path().join(path).to_str().unwrap().to_owned();
    std::fs::create_dir_all(at("real/_catalog")).unwrap();
    for (link, target) in [
        ("lake", "real"),
        ("real/out", ""),
        ("real/log", "real/_catalog"),
    ] {
        std::os::unix::fs::symlink(at(target), at(link)).unwrap();
    }
    let client = Client::of(&server(&Storage::new(), &at("lake")).await, "");
    client
        .post("/v1/namespaces", json!({"namespace": ["db"]}))
        .await
        .is(200);
    for (folder, status) in [("lake/out/t", 400), ("lake/log/t", 400), ("lake/in/t", 200)] {
        let table = json!({"name": "t", "schema": schema(), "location": at(folder)});
        client.post(TABLES, table).await.is(status);
    }
}
