//! A raced part on each cloud's server, with the copy that lost landing at the worst times.

use std::sync::{Arc, OnceLock};

use futures::stream;
use storage_bundle::{
    Bytes, Condition, Error, Layer, Location, Part, PartReceipt, Result, Storage, Upload, Version,
    async_trait,
};
use storage_test_servers::GcsServer;
use storage_test_servers::external::{MINIO_KMS_KEY, azurite, minio};

/// Never answers the first copy of the second part, and delivers it around the first completion.
#[derive(Debug, Default)]
struct LateCopy {
    held: OnceLock<Part>,
    has_landed: OnceLock<()>,
}

#[async_trait]
impl Layer for LateCopy {
    async fn write_part(
        &self,
        next: &Arc<dyn Upload>,
        _: &Location,
        part: &Part,
    ) -> Result<PartReceipt> {
        if part.index == 1 && self.held.set(part.clone()).is_ok() {
            std::future::pending::<()>().await;
        }
        next.write_part(part).await
    }

    async fn complete_upload(
        &self,
        next: &Arc<dyn Upload>,
        _: &Location,
        receipts: &[PartReceipt],
    ) -> Result<Option<Version>> {
        let late = self.held.get().unwrap();
        if self.has_landed.set(()).is_ok() {
            next.write_part(late).await.ok();
        }
        let version = next.complete(receipts).await?;
        next.write_part(late).await.ok();
        Ok(version)
    }
}

async fn survives_a_late_copy(properties: Vec<(String, String)>, at: String, condition: Condition) {
    let builder = Storage::builder().properties(properties);
    let storage = builder.layer(LateCopy::default()).build().unwrap();
    let data = Bytes::from(Vec::from_iter(0..251u8).repeat(44_000));
    let write = storage.write_stream(&at, stream::iter([Ok::<_, Error>(data.clone())]));
    let written = write.condition(condition).await.unwrap();
    assert!(storage.metrics().total().hedges >= 1);
    let (bytes, metadata) = storage.read(&at).with_metadata().await.unwrap();
    assert!(bytes == data);
    assert_eq!(metadata.version, written.version);
}

#[tokio::test]
async fn on_s3_also_when_each_copy_has_its_own_etag() {
    let bucket = minio().bucket().await;
    let kms = [("s3.sse.type", "kms"), ("s3.sse.key", MINIO_KMS_KEY)];
    for (key, more) in [("plain", &[][..]), ("encrypted", &kms)] {
        let mut properties = bucket.properties.clone();
        properties.extend(
            more.iter()
                .map(|&(name, value)| (name.into(), value.into())),
        );
        survives_a_late_copy(properties, bucket.url.clone() + key, Condition::IfAbsent).await;
    }
}

#[tokio::test]
async fn on_azure() {
    let container = azurite().bucket().await;
    survives_a_late_copy(
        container.properties,
        container.url + "k",
        Condition::IfAbsent,
    )
    .await;
}

#[tokio::test]
async fn on_gcs_in_parallel_and_resumable_uploads() {
    let server = GcsServer::start();
    let bucket = server.bucket("bucket");
    for (key, condition) in [
        ("parallel", Condition::None),
        ("resumable", Condition::IfAbsent),
    ] {
        survives_a_late_copy(server.properties(), bucket.clone() + key, condition).await;
    }
    assert_eq!(server.open_uploads(), 0);
}
