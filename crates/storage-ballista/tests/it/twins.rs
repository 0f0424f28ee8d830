//! Files that DataFusion's caches cannot tell apart: one path, size and time, in two buckets.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array, RecordBatch};
use datafusion::object_store::ObjectStore;
use datafusion::object_store::aws::AmazonS3Builder;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::prelude::SessionContext;
use storage_ballista::{Storage, context};
use storage_object_store::v0_13::Adapter;
use storage_test_servers::{Reply, Request, Scripted};

use crate::nodes::{Nodes, Setup};
use crate::{declare, rows};

const BUCKETS: [&str; 2] = ["first", "second"];

fn parquet(n: i32) -> Vec<u8> {
    let values: ArrayRef = Arc::new(Int32Array::from(vec![n, n + 1]));
    let batch = RecordBatch::try_from_iter([("n", values)]).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// An S3 in whose buckets `t/f.parquet` holds one of `values` and the number after it. Only the
/// bytes differ between the buckets. `version` is the ETag of both.
fn s3(values: [i32; 2], version: u32) -> impl Fn(&Request) -> Reply {
    let files = values.map(parquet);
    let size = files[0].len();
    assert_eq!(size, files[1].len());
    move |request| {
        if request.query("list-type").is_some() {
            return Reply::ok(format!(
                "<ListBucketResult><IsTruncated>false</IsTruncated><Contents>\
                 <Key>t/f.parquet</Key><Size>{size}</Size><ETag>\"{version}\"</ETag>\
                 <LastModified>2025-01-01T00:00:00.000Z</LastModified>\
                 </Contents></ListBucketResult>"
            ));
        }
        let file = &files[usize::from(request.path().starts_with("/second"))];
        let reply = match request.header("range") {
            None => Reply::ok(file.clone()),
            Some(range) => {
                let (start, end) = range["bytes=".len()..].split_once('-').unwrap();
                let start: usize = start.parse().unwrap();
                let end = end.parse().unwrap_or(size).min(size - 1);
                Reply::new(206)
                    .header("content-range", format!("bytes {start}-{end}/{size}"))
                    .body(file[start..=end].to_vec())
            }
        };
        reply
            .header("etag", format!("\"{version}\""))
            .header("last-modified", "Wed, 01 Jan 2025 00:00:00 GMT")
    }
}

fn start() -> (Scripted, Storage) {
    let server = Scripted::with(s3([10, 20], 1));
    let storage = Storage::from_properties([
        ("s3.endpoint", &*server.url()),
        ("s3.region", "us-east-1"),
        ("s3.allow-anonymous", "true"),
    ]);
    (server, storage.unwrap())
}

/// Reads `path` in each bucket under one table name, and then as a table with no name.
async fn assert_holds(context: &SessionContext, path: &str, values: [i32; 2]) {
    for is_named in [true, false] {
        for (bucket, n) in BUCKETS.into_iter().zip(values) {
            let at = format!("s3://{bucket}/{path}");
            if is_named {
                declare(context, "t", &at).await.unwrap();
            } else {
                let table = context.read_parquet(&at, Default::default()).await;
                let view = table.unwrap().into_view();
                context.register_table("t", view).unwrap();
            }
            // Statistics answer the first, and the footer prunes the second.
            for sql in [
                "SELECT min(n) FROM t",
                &format!("SELECT n FROM t WHERE n = {n}"),
            ] {
                let found = rows(context, sql).await.unwrap();
                assert_eq!(found, [n.to_string()], "{sql}, at {at}");
            }
            context.deregister_table("t").unwrap();
        }
    }
}

async fn assert_right(server: &Scripted, context: &SessionContext, paths: &[&str]) {
    for (version, values) in [(1, [10, 20]), (2, [30, 40])] {
        server.set_handler(s3(values, version));
        for path in paths {
            assert_holds(context, path, values).await;
        }
    }
}

fn register(context: &SessionContext, store: impl Fn(&str) -> Arc<dyn ObjectStore>) {
    for bucket in BUCKETS {
        let url = format!("s3://{bucket}").parse().unwrap();
        context.register_object_store(&url, store(bucket));
    }
}

#[tokio::test]
async fn each_twin_and_each_version_gives_its_own_rows() {
    let (server, storage) = start();
    assert_right(&server, &context(storage), &["t/f.parquet", "t/"]).await;
}

#[tokio::test]
async fn so_they_do_in_a_stock_session_with_adapters() {
    let (server, storage) = start();
    let context = SessionContext::new();
    register(&context, |bucket| {
        Arc::new(Adapter::new(storage.clone(), format!("s3://{bucket}")).unwrap())
    });
    assert_right(&server, &context, &["t/f.parquet"]).await;

    let no_listings = "SET datafusion.runtime.list_files_cache_limit = '0K'";
    rows(&context, no_listings).await.unwrap();
    assert_right(&server, &context, &["t/"]).await;
}

#[tokio::test]
async fn so_they_do_in_registered_stores_of_another_library() {
    let (server, storage) = start();
    let context = context(storage);
    register(&context, |bucket| {
        let s3 = AmazonS3Builder::new()
            .with_bucket_name(bucket)
            .with_endpoint(server.url())
            .with_allow_http(true)
            .with_access_key_id("id")
            .with_secret_access_key("secret");
        Arc::new(s3.build().unwrap())
    });
    assert_right(&server, &context, &["t/f.parquet", "t/"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn so_they_do_on_a_cluster() {
    let (server, storage) = start();
    let nodes = Nodes::start(Setup::default()).await;
    let context = nodes.client(&storage).await;
    assert_right(&server, &context, &["t/f.parquet", "t/"]).await;
}

#[tokio::test]
async fn a_footer_is_read_once_though_a_session_uses_two_buckets() {
    let (server, storage) = start();
    let context = context(storage);
    for bucket in BUCKETS {
        let at = format!("s3://{bucket}/t/");
        declare(&context, bucket, &at).await.unwrap();
    }
    let sql = "SELECT count(*) FROM \"first\"";
    rows(&context, sql).await.unwrap();
    server.take_requests();
    assert_eq!(rows(&context, sql).await.unwrap(), ["2"]);
    let [listing] = &server.requests()[..] else {
        panic!("{:?}", server.requests());
    };
    assert!(listing.query("list-type").is_some());
}
