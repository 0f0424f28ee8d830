//! Tables of a REST catalog on MinIO, for a client with no credentials of its own.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use iceberg::io::FileIO;
use iceberg::table::Table;
use iceberg::{Catalog, CatalogBuilder};
use serde_json::{Value, json};
use storage_iceberg::{
    FileIoFactory, OrphanSearch, RestCatalog, RestCatalogBuilder, WritableCatalog, classify,
};
use storage_io::ErrorKind;
use storage_test_servers::external::{Bucket, minio};
use storage_test_servers::{Catalog as Server, Fault, FaultProxy, Reply, Request};

use crate::rest_server::{connect, connect_with, start};
use crate::tables::*;

/// Prints temporary keys whose policy covers the folder `t` alone.
const ASSUME_ROLE: &str = r#"
import json
sts = boto3.client("sts", endpoint_url=os.environ["ENDPOINT"], region_name="us-east-1",
    aws_access_key_id=os.environ["ACCESS_KEY"], aws_secret_access_key=os.environ["SECRET_KEY"])
policy = {"Version": "2012-10-17", "Statement": [
    {"Effect": "Allow", "Action": ["s3:*"], "Resource": [f"arn:aws:s3:::{sys.argv[1]}/t/*"]},
    {"Effect": "Allow", "Action": ["s3:ListBucket"], "Resource": [f"arn:aws:s3:::{sys.argv[1]}"],
        "Condition": {"StringLike": {"s3:prefix": ["t/*"]}}}]}
leases = [sts.assume_role(RoleArn="arn:aws:iam::000000000000:role/table", RoleSessionName="test",
    Policy=json.dumps(policy), DurationSeconds=900)["Credentials"] for _ in range(4)]
print(json.dumps([{
    "s3.access-key-id": lease["AccessKeyId"],
    "s3.secret-access-key": lease["SecretAccessKey"],
    "s3.session-token": lease["SessionToken"],
    "s3.session-token-expires-at-ms": str(int(lease["Expiration"].timestamp() * 1000)),
} for lease in leases]))
"#;

/// A mistake must not send the client looking for credentials on this machine.
const NO_ENVIRONMENT: &[(&str, &str)] = &[
    ("s3.disable-config-load", "true"),
    ("s3.disable-ec2-metadata", "true"),
];

/// MinIO's keys last 15 minutes at the least, so a proxy in front of it ends them when told.
struct Vending {
    server: Server,
    proxy: FaultProxy,
    keys: Arc<Vec<Value>>,
    /// The one key that is valid.
    current: Arc<AtomicUsize>,
}

impl Vending {
    async fn start() -> Self {
        let (bucket, proxy) = (
            minio().bucket().await,
            FaultProxy::start(&minio().endpoint()),
        );
        let keys = minio().python(ASSUME_ROLE, &[&bucket.name]);
        let keys = Arc::new(serde_json::from_str::<Vec<Value>>(&keys).unwrap());
        let current = Arc::new(AtomicUsize::new(0));
        let (prefix, endpoint) = (format!("{}t", bucket.url), proxy.url());
        let valid = {
            let (keys, current) = (keys.clone(), current.clone());
            move || (prefix.clone(), keys[current.load(SeqCst)].clone())
        };
        let for_loads = valid.clone();
        let server = start(warehouse(&bucket), move |_| {
            let (prefix, config) = for_loads();
            json!({
                "config": {"s3.endpoint": endpoint, "s3.region": "us-east-1"},
                "storage-credentials": [{"prefix": prefix, "config": config}],
            })
        });
        server.vend_with(move |_| {
            let (prefix, config) = valid();
            let config: std::collections::HashMap<_, _> = serde_json::from_value(config).unwrap();
            vec![(prefix, config.into_iter().collect())]
        });
        let vending = Self {
            server,
            proxy,
            keys,
            current,
        };
        vending.expire_at(|_| false);
        vending
    }

    /// Ends the current key when a request first satisfies `is_the_moment`.
    fn expire_at(&self, mut is_the_moment: impl FnMut(&Request) -> bool + Send + 'static) {
        let (keys, current, mut is_due) = (self.keys.clone(), self.current.clone(), true);
        self.proxy.set_rule(move |request| {
            if is_due && is_the_moment(request) {
                is_due = false;
                current.fetch_add(1, SeqCst);
            }
            let valid = keys[current.load(SeqCst)]["s3.session-token"].as_str();
            match request.header("x-amz-security-token") == valid {
                true => Fault::None,
                false => Fault::Answer(Reply::xml_error(400, "ExpiredToken")),
            }
        });
    }

    fn renewals(&self) -> usize {
        self.server.requests_to("/credentials").len()
    }
}

fn warehouse(bucket: &Bucket) -> &str {
    bucket.url.trim_end_matches('/')
}

/// The table `t`, with the ids 0 to 29 in three files, each added to what the last call returned.
async fn filled(server: &Server) -> (RestCatalog, Table) {
    let catalog = connect(server, NO_ENVIRONMENT).await;
    let mut table = catalog
        .create_table(&db(), creation("t", &[]))
        .await
        .unwrap();
    for first in [0, 10, 20] {
        table = append(&catalog, &table, first..first + 10).await.unwrap();
    }
    (catalog, table)
}

#[tokio::test]
async fn a_scan_and_an_append_outlive_their_credentials() {
    let vending = Vending::start().await;
    let (catalog, table) = filled(&vending.server).await;
    assert_eq!(vending.renewals(), 0);

    let mut first_file = None;
    vending.expire_at(move |request| {
        let path = request.path();
        path.ends_with(".parquet") && first_file.get_or_insert_with(|| path.to_owned()) != path
    });
    assert_holds(&table, 0..30).await;
    assert_eq!(vending.renewals(), 1);

    let table = catalog.load_table(&named("t")).await.unwrap();
    vending.expire_at(|request| request.path().ends_with(".parquet"));
    let files = write(&table, 30..40).await.unwrap();
    vending.expire_at(|request| request.method == "PUT" && request.path().contains("/snap-"));
    let table = commit(&catalog, &table, files).await.unwrap();
    assert_eq!(vending.renewals(), 3);
    assert_holds(&table, 0..40).await;

    let outside = format!("{}2/file", table.metadata().location());
    let refused = table.file_io().exists(outside).await.unwrap_err();
    assert_eq!(
        classify(&refused).unwrap().kind(),
        ErrorKind::CredentialsMissing
    );
}

#[tokio::test]
async fn orphans_are_found_and_deleted_with_the_tables_credentials() {
    let vending = Vending::start().await;
    let (catalog, table) = filled(&vending.server).await;
    let stray = write(&table, 30..40).await.unwrap();
    let search = OrphanSearch::default().older_than(Duration::ZERO);
    let writer = catalog.writer(&named("t")).await.unwrap();
    let deleted = writer.delete_orphans(search.allow_recent()).await.unwrap();
    let deleted: Vec<_> = deleted.iter().map(|it| &*it.location).collect();
    assert_eq!(deleted, [stray[0].file_path()]);
    assert!(!table.file_io().exists(deleted[0]).await.unwrap());
    assert_holds(&table, 0..30).await;
}

/// If this fails, the stock catalog has learned to vend, and the wrapper may be able to go.
#[tokio::test]
async fn the_stock_catalog_leaves_those_credentials_unused() {
    let vending = Vending::start().await;
    filled(&vending.server).await;
    let mut properties = map(&[("uri", &vending.server.url()), ("token", Server::TOKEN)]);
    properties.extend(map(&[("credentials.vended-only", "true")]));
    let stock = iceberg_catalog_rest::RestCatalogBuilder::default()
        .with_storage_factory(Arc::new(FileIoFactory::new()))
        .load("stock", properties);
    let table = stock.await.unwrap().load_table(&named("t")).await.unwrap();
    let error = scan(&table).await.unwrap_err();
    assert_eq!(
        classify(&error).unwrap().kind(),
        ErrorKind::CredentialsMissing
    );
}

#[tokio::test]
async fn loads_with_new_credentials_share_their_connection() {
    let store = storage_test_servers::Server::start(|_| async { Reply::new(404) });
    let (endpoint, loads) = (store.url(), AtomicUsize::new(0));
    let server = start("s3://lake", move |_| {
        let config = json!({
            "s3.endpoint": endpoint,
            "s3.access-key-id": loads.fetch_add(1, SeqCst).to_string(),
            "s3.secret-access-key": "secret",
        });
        json!({"storage-credentials": [{"prefix": "s3", "config": config}]})
    });
    for builder in [
        RestCatalogBuilder::default(),
        RestCatalogBuilder::default().with_storage_factory(Arc::new(FileIoFactory::new())),
    ] {
        let (catalog, before) = (
            connect_with(builder, &server, NO_ENVIRONMENT).await,
            store.connections(),
        );
        catalog
            .create_table(&db(), creation("t", &[]))
            .await
            .unwrap();
        for _ in 0..20 {
            let table = catalog.load_table(&named("t")).await.unwrap();
            assert!(!table.file_io().exists("s3://lake/t/f").await.unwrap());
        }
        // A request may start just before the last one's connection is back in the pool.
        let opened = store.connections() - before;
        assert!(opened < 10, "{opened}");
    }
}

#[tokio::test]
async fn remote_signing_alone_serves_a_scan_and_an_append() {
    let bucket = minio().bucket().await;
    let store = json!({"s3.endpoint": minio().endpoint(), "s3.region": "us-east-1"});
    let mut by_flag = store.clone();
    by_flag["s3.remote-signing-enabled"] = json!("true");
    let own_endpoint = Server::sign_endpoint("t");
    for (access, endpoint) in [
        (json!({"config": by_flag}), "v1/aws/s3/sign"),
        (
            json!({"config": store, "remote-signing-config": {}}),
            &own_endpoint,
        ),
    ] {
        let server = start(warehouse(&bucket), move |_| access.clone());
        let within = format!("{}/t/", bucket.name);
        server.sign_with(minio().access_key(), minio().secret_key(), &within);
        let (_, table) = filled(&server).await;
        assert_holds(&table, 0..30).await;
        assert!(server.requests_to(endpoint).len() > 15);

        let outside = table.file_io().exists(format!("{}u/f", bucket.url)).await;
        let refused = classify(&outside.unwrap_err()).unwrap();
        assert_eq!(refused.kind(), ErrorKind::PermissionDenied);
    }
}

/// The test starts itself again as the worker, with nothing but the `FileIO` in its environment.
#[tokio::test]
async fn a_serialized_file_io_works_and_renews_in_another_process() {
    if let (Ok(sent), Ok(path)) = (std::env::var("FILE_IO"), std::env::var("FILE")) {
        for task in ["first", "second"] {
            let io = FileIO::deserialize_all(sent.as_bytes()).unwrap();
            let given = io.new_input(&path).unwrap().read().await.unwrap();
            let copy = io.new_output(format!("{path}.{task}")).unwrap();
            copy.write(given).await.unwrap();
        }
        return;
    }
    let vending = Vending::start().await;
    let (_, table) = filled(&vending.server).await;
    let (io, path) = (
        table.file_io(),
        format!("{}/note", table.metadata().location()),
    );
    io.new_output(&path)
        .unwrap()
        .write("hello".into())
        .await
        .unwrap();

    vending.expire_at(|request| request.method == "PUT");
    let this_test = "servers::access::a_serialized_file_io_works_and_renews_in_another_process";
    let worker = Command::new(std::env::current_exe().unwrap())
        .args([this_test, "--exact"])
        .env_clear()
        .env(
            "FILE_IO",
            String::from_utf8(io.serialize_all().unwrap()).unwrap(),
        )
        .env("FILE", &path)
        .output()
        .unwrap();
    assert!(
        worker.status.success(),
        "{}",
        String::from_utf8_lossy(&worker.stdout)
    );
    assert_eq!(
        vending.renewals(),
        1,
        "the worker's tasks share one renewal"
    );
    let copy = io.new_input(format!("{path}.second")).unwrap();
    assert_eq!(copy.read().await.unwrap(), "hello");
}
