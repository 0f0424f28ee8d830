//! Vended keys and remote signatures, checked by MinIO.

use std::time::Duration;

use bytes::Bytes;
use storage_io::{ErrorKind, Storage, StorageBuilder};
use storage_s3 as _;
use storage_test_servers::Catalog;
use storage_test_servers::external::{Bucket, minio};

/// Prints, a line for each, temporary keys whose policy covers one folder.
const ASSUME_ROLE: &str = r#"
import json, sys
import boto3

endpoint, key, secret, bucket, folder, count = sys.argv[1:]
sts = boto3.client("sts", endpoint_url=endpoint, region_name="us-east-1",
                   aws_access_key_id=key, aws_secret_access_key=secret)
policy = {"Version": "2012-10-17", "Statement": [
    {"Effect": "Allow", "Action": ["s3:*"], "Resource": [f"arn:aws:s3:::{bucket}/{folder}/*"]},
    {"Effect": "Allow", "Action": ["s3:ListBucket"], "Resource": [f"arn:aws:s3:::{bucket}"],
     "Condition": {"StringLike": {"s3:prefix": [f"{folder}/*"]}}},
]}
for _ in range(int(count)):
    keys = sts.assume_role(RoleArn="arn:aws:iam::000000000000:role/table", RoleSessionName="test",
                           Policy=json.dumps(policy), DurationSeconds=900)["Credentials"]
    print(json.dumps([["s3.access-key-id", keys["AccessKeyId"]],
                      ["s3.secret-access-key", keys["SecretAccessKey"]],
                      ["s3.session-token", keys["SessionToken"]]]))
"#;

fn temporary_keys(bucket: &Bucket, folder: &str, count: usize) -> Vec<Vec<(String, String)>> {
    let (server, count) = (minio(), count.to_string());
    let (endpoint, key, secret) = (server.endpoint(), server.access_key(), server.secret_key());
    let arguments = [&*endpoint, key, secret, &bucket.name, folder, &count];
    let printed = server.python(ASSUME_ROLE, &arguments);
    let parse = |line| serde_json::from_str(line).unwrap();
    printed.lines().map(parse).collect()
}

/// A handle that has no keys for the store.
fn with_catalog(catalog: &Catalog) -> StorageBuilder {
    Storage::builder()
        .property("s3.endpoint", minio().endpoint())
        .property("s3.region", "us-east-1")
        .property("s3.disable-ec2-metadata", "true")
        .property("io.part-size", "5MiB")
        .property("uri", catalog.url())
        .property("credential", Catalog::CREDENTIAL)
}

fn mebibytes(count: usize) -> Bytes {
    let mut data = vec![0; count << 20];
    fastrand::Rng::with_seed(3).fill(&mut data);
    data.into()
}

async fn every_operation(storage: &Storage, folder: &str) {
    let at = |name: &str| format!("{folder}/{name}");
    let odd = at("a b+%41#ä=?.txt");
    let first = storage.write(&odd, "one").if_absent().await.unwrap();
    let again = storage.write(&odd, "two").if_absent().await.unwrap_err();
    assert_eq!(again.kind(), ErrorKind::AlreadyExists);
    let swap = storage.write(&odd, "three").content_type("text/plain");
    let swap = swap.metadata("owner", "a b").tag("tier", "hot");
    swap.if_version(first.version.unwrap()).await.unwrap();
    assert_eq!(storage.stat(&odd).await.unwrap().size, 5);
    assert_eq!(storage.read(&odd).last(2).await.unwrap(), "ee");
    assert!(!storage.exists(at("absent")).await.unwrap());

    let (big, data) = (at("big"), mebibytes(11));
    storage.write(&big, data.clone()).if_absent().await.unwrap();
    assert!(storage.read(&big).await.unwrap() == data);
    let mut abandoned = storage.writer(at("abandoned")).await.unwrap();
    abandoned.put(data).await.unwrap();
    abandoned.abort().await.unwrap();

    storage.copy(&odd, at("copy")).await.unwrap();
    storage.rename(at("copy"), at("sub/moved")).await.unwrap();
    assert_eq!(storage.read(at("sub/moved")).await.unwrap(), "three");
    assert_eq!(storage.list(folder).recursive().await.unwrap().len(), 3);
    storage.delete(&big).await.unwrap();
    let report = storage.delete_prefix(folder).await.unwrap();
    assert_eq!(report.deleted, 2);
    assert!(storage.list(folder).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_catalog_signs_every_operation() {
    let (server, bucket) = (minio(), minio().bucket().await);
    let (within, folder) = (format!("{}/t/", bucket.name), format!("{}t", bucket.url));
    for is_cacheable in [false, true] {
        let catalog = Catalog::start();
        catalog.set_cacheable(is_cacheable);
        catalog.sign_with(server.access_key(), server.secret_key(), &within);
        let storage = with_catalog(&catalog).property("s3.remote-signing-enabled", "true");
        let storage = storage.build().unwrap();
        every_operation(&storage, &folder).await;
        let asked = catalog.requests_to("/sign");
        for sign in ["?uploads", "partNumber=", "<Delete", "x-amz-copy-source"] {
            assert!(asked.iter().any(|r| r.text().contains(sign)), "{sign}");
        }

        catalog.sign_with(server.access_key(), "not the secret", &within);
        let error = storage.write(format!("{folder}/f"), "x").await.unwrap_err();
        assert_eq!(error.code(), Some("SignatureDoesNotMatch"));
    }
}

#[tokio::test]
async fn keys_for_one_folder_do_everything_there_and_nothing_elsewhere() {
    let bucket = minio().bucket().await;
    let keys = temporary_keys(&bucket, "t", 1).remove(0);
    let storage = with_catalog(&Catalog::start()).properties(keys);
    let storage = storage.build().unwrap();
    every_operation(&storage, &format!("{}t", bucket.url)).await;
    let outside = format!("{}t2/f", bucket.url);
    for error in [
        storage.write(&outside, "x").await.unwrap_err(),
        storage.stat(&outside).await.unwrap_err(),
        storage.list(&bucket.url).await.unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::PermissionDenied);
    }
}

#[tokio::test]
async fn an_upload_goes_on_under_each_of_several_vended_keys() {
    const KEYS: usize = 3;
    let bucket = minio().bucket().await;
    let folder = format!("{}t", bucket.url);
    let (catalog, prefix) = (Catalog::start(), folder.clone());
    let mut keys = temporary_keys(&bucket, "t", KEYS);
    let mut revoked = keys[0].clone();
    revoked[0].1 = "NOLONGERKNOWN".into();
    // MinIO's shortest keys last 15 minutes, so the catalog understates all but the last.
    keys.reverse();
    let keys = parking_lot::Mutex::new(keys);
    catalog.vend_with(move |_| {
        let mut keys = keys.lock();
        let mut config = keys.pop().unwrap();
        if !keys.is_empty() {
            let end = std::time::UNIX_EPOCH.elapsed().unwrap() + Duration::from_millis(500);
            let end = end.as_millis().to_string();
            config.push(("s3.session-token-expires-at-ms".into(), end));
        }
        vec![(prefix.clone(), config)]
    });
    let endpoint = Catalog::refresh_endpoint("t");
    let storage = with_catalog(&catalog)
        .property("client.refresh-credentials-endpoint", endpoint)
        .vended(&folder, revoked);
    let storage = storage.build().unwrap();

    let (location, piece) = (format!("{folder}/big"), mebibytes(5));
    let mut writer = storage.writer(&location).await.unwrap();
    let mut pieces = 0;
    while catalog.requests_to("/credentials").len() < KEYS {
        assert!(pieces < 20, "the keys are not renewed");
        writer.put(piece.clone()).await.unwrap();
        pieces += 1;
        tokio::time::sleep(Duration::from_millis(600)).await;
    }
    writer.close().await.unwrap();
    assert!(storage.read(&location).await.unwrap() == piece.repeat(pieces));
}
