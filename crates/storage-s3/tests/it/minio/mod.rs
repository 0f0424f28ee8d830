//! The S3 backend against MinIO, which checks signatures and checksums.

use crate::common;
mod look_alikes;

use std::time::Duration;

use common::{handle, odd_keys, two_parts};
use futures::{StreamExt, stream};
use storage_io::{Capability, ErrorKind, PresignMethod};
use storage_test_servers::external::{self, Bucket, MINIO_KMS_KEY, minio};
use storage_test_servers::{Fault, FaultProxy};
use storage_testkit::{check_keys, conformance};
use tokio::sync::OnceCell;

/// One bucket for all tests, each of which has keys of its own.
async fn bucket() -> &'static Bucket {
    static BUCKET: OnceCell<Bucket> = OnceCell::const_new();
    BUCKET
        .get_or_init(|| async { minio().bucket().await })
        .await
}

#[tokio::test]
async fn conforms_but_for_its_known_deviations() {
    let bucket = bucket().await;
    let report = conformance(&handle(bucket, &[]), &bucket.url).await;
    report.assert_fails_exactly(&[
        "swap.missing",
        "swap.missing-multipart",
        "keys.double-slash",
    ]);
}

#[tokio::test]
async fn random_keys_are_signed_rightly() {
    let bucket = bucket().await;
    check_keys(&handle(bucket, &[]), &bucket.url, 2, 150)
        .await
        .unwrap();
}

#[tokio::test]
async fn boto3_reads_what_we_wrote() {
    common::boto3_reads_what_we_wrote(minio(), bucket().await).await;
}

#[tokio::test]
async fn we_read_what_boto3_wrote() {
    common::we_read_what_boto3_wrote(minio(), bucket().await, &odd_keys()).await;
}

#[tokio::test]
async fn lost_replies_settle() {
    common::lost_replies_settle(minio(), bucket().await).await;
}

#[tokio::test]
async fn a_key_that_minio_cannot_hold_never_reaches_a_neighbour() {
    let bucket = minio().bucket().await;
    let storage = handle(&bucket, &[]);
    let at = |key| format!("{}{key}", bucket.url);
    storage.write(at("n/f"), "neighbour").await.unwrap();
    for key in ["n//f", "/n/f", "n/./f", "n/x/../f", "n\\f"] {
        assert!(storage.read(at(key)).await.is_err(), "read {key}");
        // Each may be refused, or may succeed on a key of its own.
        let outcomes = (
            storage.write(at(key), "intruder").await,
            storage.delete(at(key)).await,
            storage.delete_many([at(key), at("absent")]).await,
        );
        let now = storage.read(at("n/f")).await;
        assert!(
            now.is_ok_and(|data| data == "neighbour"),
            "{key}: {outcomes:?}"
        );
    }
}

#[tokio::test]
async fn refusals_have_their_kinds_on_stat_too() {
    let bucket = bucket().await;
    let at = format!("{}absent", bucket.url);
    for (setting, kind) in [
        (
            ("s3.secret-access-key", "wrong"),
            ErrorKind::CredentialsInvalid,
        ),
        (
            ("s3.access-key-id", "nobody"),
            ErrorKind::CredentialsInvalid,
        ),
        (
            ("s3.session-token", "forged"),
            ErrorKind::CredentialsInvalid,
        ),
        (("s3.allow-anonymous", "true"), ErrorKind::PermissionDenied),
    ] {
        let storage = handle(bucket, &[setting]);
        let read = storage.read(&at).await.unwrap_err();
        let stat = storage.stat(&at).await.unwrap_err();
        assert_eq!([read.kind(), stat.kind()], [kind; 2], "{read}; {stat}");
        assert!(read.request_id().is_some() && stat.code().is_some());
    }
    let error = handle(bucket, &[])
        .list("s3://no-such-bucket")
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BucketNotFound);
}

#[tokio::test]
async fn bytes_that_change_on_the_way_are_refused() {
    let bucket = bucket().await;
    let proxy = FaultProxy::start(&minio().endpoint());
    let at = format!("{}damaged", bucket.url);
    for checksum in ["crc32c", "md5"] {
        let settings = [("s3.endpoint", &*proxy.url()), ("s3.checksum", checksum)];
        let storage = handle(bucket, &settings);
        for data in ["small".into(), two_parts()] {
            proxy.set_rule(|request| match request.method == "PUT" {
                true => Fault::Damage,
                false => Fault::None,
            });
            let error = storage.write(&at, data.clone()).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Corrupt, "{checksum}: {error}");
            assert!(!storage.exists(&at).await.unwrap());
            proxy.heal().await;
            storage.write(&at, data).await.unwrap();
            storage.delete(&at).await.unwrap();
        }
    }
}

#[tokio::test]
async fn objects_are_encrypted_as_asked() {
    let bucket = bucket().await;
    let at = |key: &str| format!("{}sse/{key}", bucket.url);
    for name in ["s3", "kms"] {
        let storage = handle(
            bucket,
            &[("s3.sse.type", name), ("s3.sse.key", MINIO_KMS_KEY)],
        );
        let [small, large, copy] = [1, 2, 3].map(|n| at(&format!("{name}{n}")));
        let first = storage.write(&small, "old").await.unwrap().version.unwrap();
        storage
            .write(&small, "new")
            .if_version(first)
            .await
            .unwrap();
        storage.write(&large, two_parts()).await.unwrap();
        storage.copy(&large, &copy).await.unwrap();
        assert!(storage.read(&copy).await.unwrap() == two_parts());
    }
    let script = r"
for row in s3.list_objects_v2(Bucket=sys.argv[1], Prefix='sse/')['Contents']:
    print(s3.head_object(Bucket=sys.argv[1], Key=row['Key'])['ServerSideEncryption'])";
    let found = minio().python(script, &[&bucket.name]);
    assert_eq!(found, "aws:kms\n".repeat(3) + &"AES256\n".repeat(3));
}

#[tokio::test]
async fn a_role_is_assumed_at_minios_token_service() {
    let bucket = bucket().await;
    let proxy = FaultProxy::start(&minio().endpoint());
    let storage = handle(
        bucket,
        &[
            ("s3.endpoint", &proxy.url()),
            (
                "client.assume-role.arn",
                "arn:aws:iam::123456789012:role/any",
            ),
            ("client.sts.endpoint", &minio().endpoint()),
        ],
    );
    storage
        .write(format!("{}role", bucket.url), "x")
        .await
        .unwrap();
    assert!(proxy.requests()[0].header("x-amz-security-token").is_some());
}

#[tokio::test]
async fn presigned_urls_work_for_a_plain_client_and_for_one_key_only() {
    let bucket = bucket().await;
    let storage = handle(bucket, &[]);
    let script = r"
import sys, urllib.error, urllib.request
open_url = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
for put, get in zip(sys.argv[1::2], sys.argv[2::2]):
    open_url(urllib.request.Request(put, b'sent', {'Content-Type': 'text/plain'}, method='PUT'))
    assert open_url(get).read() == b'sent'
try:
    open_url(get.replace('/presigned/', '/another/'))
except urllib.error.HTTPError as error:
    print(error.code)
";
    let keys = odd_keys();
    let locations = keys
        .iter()
        .map(|key| format!("{}presigned/{key}", bucket.url));
    let mut python = external::python();
    python.args(["-c", script]);
    for at in locations.clone() {
        for method in [PresignMethod::Put, PresignMethod::Get] {
            let presigned = storage.presign(&at, method, Duration::from_secs(600)).await;
            python.arg(presigned.unwrap().url);
        }
    }
    let output = python.output().unwrap();
    assert_eq!(
        output.stdout,
        b"403\n",
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    for at in locations {
        assert_eq!(storage.read(at).await.unwrap(), "sent");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_refusal_of_many_creates_is_definite() {
    let bucket = bucket().await;
    let (storage, data) = (handle(bucket, &[]), two_parts().slice(..2000));
    for expected in [None, Some(ErrorKind::AlreadyExists)] {
        let creates = stream::iter(0..600).map(|n| {
            let create = storage.write(format!("{}many/{n}", bucket.url), data.clone());
            create.if_absent().into_future()
        });
        for created in creates.buffer_unordered(64).collect::<Vec<_>>().await {
            assert_eq!(created.err().map(|error| error.kind()), expected);
        }
    }
}

#[tokio::test]
async fn a_guard_that_minio_ignores_is_not_claimed() {
    let bucket = bucket().await;
    let (storage, at) = (handle(bucket, &[]), format!("{}guarded", bucket.url));
    let stale = storage.write(&at, "old").await.unwrap().version.unwrap();
    storage.write(&at, "new").await.unwrap();
    let capabilities = storage.capabilities(&at).unwrap();
    assert!(!capabilities.has(Capability::ConditionalDelete));
    let error = storage.delete(&at).if_version(stale).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert_eq!(storage.read(&at).await.unwrap(), "new");
}

#[tokio::test]
async fn a_damaged_download_is_corrupt() {
    common::a_damaged_download_is_corrupt(minio(), bucket().await).await;
}
