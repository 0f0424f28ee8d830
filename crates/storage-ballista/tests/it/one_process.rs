//! DataFusion with no cluster.

use std::sync::Arc;

use datafusion::object_store::memory::InMemory;
use datafusion::object_store::{ObjectStore, ObjectStoreExt};
use storage_ballista::{Storage, context};
use storage_io::ErrorKind;
use storage_test_servers::external::minio;
use storage_test_servers::{Reply, Scripted};
use url::Url;

use crate::{declare, kind, rows};

#[tokio::test]
async fn one_query_reads_and_writes_several_schemes_and_buckets() {
    let (first, second) = (minio().bucket().await, minio().bucket().await);
    let folder = tempfile::tempdir().unwrap();
    let storage = Storage::from_properties(first.properties).unwrap();
    let context = context(storage.clone());
    let locations = [
        format!("{}t/", first.url),
        format!("s3a://{}/t/", second.name),
        "mem://several/t/".to_owned(),
        format!("{}/bare path/", folder.path().display()),
        format!("file://{}/url/", folder.path().display()),
    ];
    for (n, location) in locations.iter().enumerate() {
        let select = format!("SELECT value AS id, {n} AS v{n} FROM range(100)");
        let copy = format!("COPY ({select}) TO '{location}' STORED AS PARQUET");
        assert_eq!(rows(&context, &copy).await.unwrap(), ["100"]);
        declare(&context, &format!("t{n}"), location).await.unwrap();
        assert_eq!(storage.list(location).await.unwrap().len(), 1);
    }
    let join = "SELECT sum(t0.id), sum(v0), sum(v1), sum(v2), sum(v3), sum(v4) FROM t0 \
                JOIN t1 ON t0.id = t1.id JOIN t2 ON t0.id = t2.id \
                JOIN t3 ON t0.id = t3.id JOIN t4 ON t0.id = t4.id";
    let sums = rows(&context, join).await.unwrap();
    assert_eq!(sums, ["4950,0,100,200,300,400"]);
}

#[tokio::test]
async fn one_path_in_two_buckets_is_two_tables() {
    let storage = Storage::new();
    let context = context(storage.clone());
    for (bucket, count) in [("twin-a", 1), ("twin-b", 2)] {
        let (file, text) = (format!("mem://{bucket}/t/{count}.csv"), "1\n".repeat(count));
        storage.write(file, format!("n\n{text}")).await.unwrap();
        let table = context.read_csv(format!("mem://{bucket}/t/"), Default::default());
        assert_eq!(table.await.unwrap().count().await.unwrap(), count);
    }
}

#[tokio::test]
async fn a_scan_sees_the_files_that_are_there_now() {
    let storage = Storage::new();
    let context = context(storage.clone());
    let create = "CREATE EXTERNAL TABLE t (n INT) STORED AS CSV LOCATION 'mem://growing/t/'";
    rows(&context, create).await.unwrap();
    for count in ["1", "2"] {
        let file = format!("mem://growing/t/{count}.csv");
        storage.write(file, "n\n1\n").await.unwrap();
        let found = rows(&context, "SELECT count(*) FROM t").await;
        assert_eq!(found.unwrap(), [count]);
    }
}

#[tokio::test]
async fn a_failed_table_leaves_no_listing_for_its_retry_on_another_bucket() {
    let storage = Storage::new();
    let context = context(storage.clone());
    storage
        .write("mem://wrong/data/a.parquet", "no Parquet")
        .await
        .unwrap();
    assert!(declare(&context, "t", "mem://wrong/data/").await.is_err());

    let copy = "COPY (SELECT 7 AS n) TO 'mem://right/data/b.parquet'";
    rows(&storage_ballista::context(storage), copy)
        .await
        .unwrap();
    declare(&context, "t", "mem://right/data/").await.unwrap();
    assert_eq!(rows(&context, "SELECT n FROM t").await.unwrap(), ["7"]);
}

#[tokio::test]
async fn azure_containers_of_one_account_stay_apart() {
    let azure = Scripted::always(Reply::new(404).header("x-ms-error-code", "BlobNotFound"));
    let storage = Storage::from_properties([
        ("adls.endpoint", format!("{}/lake", azure.url()).as_str()),
        ("adls.account-name", "lake"),
        ("adls.sas-token", "sv=2023-11-03&sig=c2ln"),
    ]);
    let context = context(storage.unwrap());
    let root = |container| format!("abfss://{container}@lake.dfs.core.windows.net");
    let own = Arc::new(InMemory::new());
    own.put(&"a.csv".into(), "n\n1\n".into()).await.unwrap();
    context.register_object_store(&Url::parse(&root("own")).unwrap(), own);

    let read = |container| context.read_csv(root(container) + "/a.csv", Default::default());
    assert_eq!(read("own").await.unwrap().count().await.unwrap(), 1);
    assert!(azure.requests().is_empty());
    for container in ["raw", "gold"] {
        assert!(read(container).await.is_err());
        let asked = azure.take_requests();
        assert_eq!(asked[0].path(), format!("/lake/{container}/a.csv"));
    }
}

#[tokio::test]
async fn a_registered_store_wins_until_it_is_removed() {
    let storage = Storage::new();
    let location = "mem://registered/a.csv";
    storage.write(location, "n\n1\n").await.unwrap();
    let context = context(storage);
    let count = async || {
        let table = context.read_csv(location, Default::default()).await;
        table.unwrap().count().await.unwrap()
    };
    let own: Arc<dyn ObjectStore> = Arc::new(InMemory::new());
    own.put(&"a.csv".into(), "n\n1\n2\n".into()).await.unwrap();
    let url = Url::parse("mem://registered").unwrap();

    assert!(context.register_object_store(&url, own).is_none());
    assert_eq!(count().await, 2);
    context.deregister_object_store(&url).unwrap();
    assert_eq!(count().await, 1);
    let again = context.deregister_object_store(&url);
    assert_eq!(kind(again), ErrorKind::InvalidConfig);
}

#[tokio::test]
async fn a_location_that_the_handle_does_not_serve_is_a_typed_error() {
    let context = context(Storage::builder().allow_schemes(["mem"]).build().unwrap());
    let folder = tempfile::tempdir().unwrap();
    for (location, expected) in [
        (folder.path().to_str().unwrap(), ErrorKind::PermissionDenied),
        ("nothing://bucket/t/", ErrorKind::UnknownScheme),
        ("mem://user:canary@bucket/t/", ErrorKind::InvalidLocation),
    ] {
        let refused = declare(&context, "t", location).await;
        assert!(!format!("{refused:?}").contains("canary"), "{refused:?}");
        assert_eq!(kind(refused), expected, "{location}");
    }
}
