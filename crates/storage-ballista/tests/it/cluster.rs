//! Queries on a scheduler and two executors that are processes of their own.

use std::fs::{self, File};

use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use storage_ballista::{Cluster, Storage};
use storage_test_servers::external::minio;

use crate::lake::Lake;
use crate::nodes::{Nodes, Setup, serve_if_asked};
use crate::seals::received;
use crate::{KEY, OTHER_KEY, declare, rows};

const JOIN: &str = "SELECT region, count(*) AS sales, sum(cents) AS total, max(o.id) AS latest \
                    FROM orders o JOIN customers c ON o.customer = c.id GROUP BY region";
/// Needs the columns, so an executor must read.
const SCAN: &str = "SELECT sum(cents) FROM orders";
/// The scheduler can answer this from footers.
const COUNT: &str = "SELECT count(*) FROM orders";

#[track_caller]
fn assert_refused(result: Result<Vec<String>>, expected: &[&str]) {
    // A kind comes as `Debug` or as `Display` shows it, as DataFusion pleases.
    let plain = |text: &str| text.to_lowercase().replace(' ', "");
    let error = result.unwrap_err().to_string();
    let says = |text: &&str| plain(&error).contains(&plain(text));
    assert!(expected.iter().all(says), "{error}");
}

fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}

async fn with_tables(nodes: &Nodes, lake: &Lake) -> SessionContext {
    let context = nodes.client(&lake.vended()).await;
    for table in ["orders", "customers"] {
        declare(&context, table, &lake.url(table)).await.unwrap();
    }
    context
}

/// A client without `Cluster::client`, which knows the tables of `other`.
async fn bare_client(
    nodes: &Nodes,
    other: &SessionContext,
    config: SessionConfig,
) -> SessionContext {
    let session = SessionStateBuilder::new_with_default_features();
    let config = config.with_create_default_catalog_and_schema(false);
    let tables = other.state().catalog_list().clone();
    let session = session.with_config(config).with_catalog_list(tables);
    nodes.connect(session.build()).await
}

/// A client with the session id and the tables of `other`, and its own handle.
fn under_the_same_id(other: &SessionContext, storage: &Storage) -> SessionContext {
    let session = SessionStateBuilder::from(other.state()).with_session_id(other.session_id());
    let state = Cluster::new(KEY).unwrap().client(session, storage);
    let context = SessionContext::new_with_state(state.unwrap());
    assert_eq!(context.session_id(), other.session_id());
    context
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_outlives_its_credentials_and_no_log_holds_a_secret() {
    let lake = Lake::new().await;
    let nodes = Nodes::start(Setup {
        traces: true,
        ..Setup::default()
    })
    .await;
    let own_log = tempfile::NamedTempFile::new().unwrap();
    let logs = tracing_subscriber::fmt()
        .with_env_filter("trace")
        .with_ansi(false);
    logs.with_writer(File::create(&own_log).unwrap()).init();
    let expected = sorted(lake.duckdb(JOIN));
    assert_eq!(expected.len(), 37);

    let renewals = || [0, 1, 2].map(|n| nodes.log(n).matches("after_refusal=true").count());
    let expiring = async |sql: &str| {
        let (context, before) = (with_tables(&nodes, &lake).await, renewals());
        lake.expire_keys_mid_query();
        let result = rows(&context, sql).await.unwrap();
        let after = renewals();
        assert!(lake.take_refusals() >= 2);
        assert_eq!(after[0], before[0], "the scheduler was done with the store");
        assert!(after[1] > before[1] && after[2] > before[2], "{after:?}");
        result
    };
    assert_eq!(sorted(expiring(JOIN).await), expected);
    let results = lake.url("results");
    expiring(&format!("COPY ({JOIN}) TO '{results}' STORED AS PARQUET")).await;
    assert_eq!(sorted(lake.duckdb("FROM results")), expected);

    let context = with_tables(&nodes, &lake).await;
    let mut shown = String::new();
    for sql in [
        format!("EXPLAIN VERBOSE {JOIN}"),
        format!("EXPLAIN ANALYZE {SCAN}"),
    ] {
        shown += &rows(&context, &sql).await.unwrap().concat();
    }
    shown += &rows(&context, "SHOW ALL").await.unwrap().concat();
    let outside = format!(
        "COPY ({SCAN}) TO '{}' STORED AS PARQUET",
        lake.url("elsewhere")
    );
    let refused = rows(&context, &outside).await;
    shown += &format!("{refused:?}");
    assert_refused(refused, &["CredentialsMissing"]);

    let own_log = String::from_utf8_lossy(&fs::read(&own_log).unwrap()).into_owned();
    assert!(own_log.contains("TRACE") && own_log.contains("ballista_core"));
    let logs = [0, 1, 2].map(|node| nodes.log(node));
    let logged_seals = logs.each_ref().map(|log| {
        let (_, rest) = log.split_once("`storage.handle`, value: `\"").unwrap();
        rest.split_once('"').unwrap().0
    });
    let mut secrets = lake.secrets();
    secrets.insert(KEY.to_owned());
    for (n, text) in logs.iter().chain([&own_log, &shown]).enumerate() {
        let leaked = secrets.iter().find(|&secret| text.contains(secret));
        assert_eq!(leaked, None, "in text {n}");
    }
    for sealed in logged_seals {
        let reader = bare_client(&nodes, &context, received(Some(sealed))).await;
        assert_refused(rows(&reader, SCAN).await, &["has been used before"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_session_gets_the_credentials_or_the_caches_of_another() {
    let lake = Lake::new().await;
    let total = lake.duckdb(SCAN);
    for pulls_tasks in [false, true] {
        let nodes = Nodes::start(Setup {
            pulls_tasks,
            ..Setup::default()
        })
        .await;
        let first = with_tables(&nodes, &lake).await;
        assert_eq!(rows(&first, SCAN).await.unwrap(), total);
        assert_eq!(rows(&first, COUNT).await.unwrap(), ["16000"]);

        let second = under_the_same_id(&first, &lake.with_keys_for("customers"));
        let own = rows(&second, "SELECT sum(id) FROM customers").await;
        assert_eq!(own.unwrap(), ["499500"]);
        assert_refused(rows(&second, SCAN).await, &["AccessDenied"]);

        // With keys that can list but not read, only a cache could give an answer.
        if !pulls_tasks {
            let third = under_the_same_id(&first, &lake.with_keys_for("names of orders"));
            assert_refused(rows(&third, COUNT).await, &["AccessDenied"]);
            let no_footers = "SET datafusion.execution.collect_statistics = false";
            rows(&third, no_footers).await.unwrap();
            let columns = "CREATE EXTERNAL TABLE unread (cents BIGINT) STORED AS PARQUET LOCATION";
            rows(&third, &format!("{columns} '{}'", lake.url("orders")))
                .await
                .unwrap();
            let scan = rows(&third, "SELECT sum(cents) FROM unread").await;
            assert_refused(scan, &["Task failed", "AccessDenied"]);
        }
        let write = format!("COPY (SELECT 1) TO '{}new.parquet'", lake.url("orders"));
        assert_refused(
            rows(&second, &write).await,
            &["Task failed", "AccessDenied"],
        );
        assert_eq!(rows(&first, SCAN).await.unwrap(), total);
    }
}

/// Keys that open every table.
fn powerful_environment() -> Vec<(String, String)> {
    let variables = [
        ("AWS_ACCESS_KEY_ID", minio().access_key()),
        ("AWS_SECRET_ACCESS_KEY", minio().secret_key()),
        ("AWS_ENDPOINT_URL", &minio().endpoint()),
        ("AWS_REGION", "us-east-1"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ];
    let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
    variables.map(owned).into()
}

#[tokio::test(flavor = "multi_thread")]
async fn where_a_handle_has_no_keys_a_node_lends_its_own_only_if_told_to() {
    let lake = Lake::new().await;
    for executors_lend_credentials in [false, true] {
        let nodes = Nodes::start(Setup {
            environment: powerful_environment(),
            executors_lend_credentials,
            ..Setup::default()
        })
        .await;
        let context = nodes.client(&lake.with_keys_only_under("results")).await;
        let write = async |table| {
            let copy = format!("COPY (SELECT 1) TO '{}new.parquet'", lake.url(table));
            rows(&context, &copy).await
        };
        write("results").await.unwrap();
        let outside = write("orders").await;
        match executors_lend_credentials {
            true => assert_eq!(outside.unwrap(), ["1"]),
            false => assert_refused(outside, &["CredentialsMissing", "use-environment"]),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_never_falls_back_to_its_own_credentials() {
    serve_if_asked().await;
    let lake = Lake::new().await;
    let nodes = Nodes::start(Setup {
        environment: powerful_environment(),
        executor_key: Some(OTHER_KEY.to_owned()),
        ..Setup::default()
    })
    .await;
    let sealing = with_tables(&nodes, &lake).await;
    let expected = ["Task failed", "CredentialsInvalid", "another cluster key"];
    assert_refused(rows(&sealing, SCAN).await, &expected);

    let bare = bare_client(&nodes, &sealing, SessionConfig::new()).await;
    assert_eq!(rows(&bare, "SELECT 1 + 1").await.unwrap(), ["2"]);
    assert_refused(rows(&bare, SCAN).await, &["came with no storage handle"]);
    let write = format!("COPY (SELECT 1) TO '{}new.parquet'", lake.url("orders"));
    assert_refused(
        rows(&bare, &write).await,
        &["Task failed", "CredentialsMissing"],
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_keep_clients_off_their_disks_and_new_files_are_seen() {
    let nodes = Nodes::start(Setup::default()).await;
    let bucket = minio().bucket().await;
    let storage = Storage::from_properties(bucket.properties).unwrap();
    let context = nodes.client(&storage).await;

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.parquet");
    let write = format!("COPY (SELECT 7 AS n) TO '{}'", file.display());
    let expected = ["PermissionDenied", "does not serve `file`"];
    assert_refused(rows(&context, &write).await, &expected);
    assert!(!file.exists());
    rows(&storage_ballista::context(storage), &write)
        .await
        .unwrap();
    declare(&context, "disk", file.to_str().unwrap())
        .await
        .unwrap();
    assert_refused(rows(&context, "SELECT sum(n) FROM disk").await, &expected);

    let table = format!("{}t/", bucket.url);
    let create = format!("CREATE EXTERNAL TABLE t (n BIGINT) STORED AS PARQUET LOCATION '{table}'");
    rows(&context, &create).await.unwrap();
    for total in ["7", "14"] {
        rows(&context, "INSERT INTO t VALUES (7)").await.unwrap();
        assert_eq!(
            rows(&context, "SELECT sum(n) FROM t").await.unwrap(),
            [total]
        );
    }
}
