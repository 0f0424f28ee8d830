//! Multipart uploads.

use std::sync::Arc;

use http::Method;
use storage_cloud::{Reply, Request, s3_xml, wire};
use storage_core::{
    Condition, Location, Part, PartReceipt, Result, Upload, Version, WriteRequest, async_trait,
};

use crate::bucket::{Bucket, Target};
use crate::checksum::{self, Checksum, Digest};

#[derive(Debug)]
pub(crate) struct MultipartUpload {
    bucket: Arc<Bucket>,
    at: Location,
    id: String,
    condition: Condition,
}

impl MultipartUpload {
    pub(crate) async fn start(
        bucket: Arc<Bucket>,
        at: &Location,
        write: &WriteRequest,
    ) -> Result<Self> {
        let (to, options) = (&*bucket, &bucket.options);
        let start = |checksum, condition| {
            to.send(Method::POST, Target::Object(at), move |request| {
                let request = options.describe(request.query_flag("uploads"), write);
                let request = request.etag_condition(condition, options.etag);
                match checksum {
                    // The default type is a checksum of the parts' checksums, which no read can check.
                    Checksum::Crc32c => request
                        .header("x-amz-checksum-algorithm", "CRC32C")
                        .header("x-amz-checksum-type", "FULL_OBJECT"),
                    Checksum::Md5 | Checksum::None => request,
                }
            })
        };
        // S3 takes a condition on the completion, and R2 on the start.
        let is_early = write.condition != Condition::None && !to.address.is_aws();
        let sent = checksum::sending(to, |checksum| async move {
            let start = |is_early| {
                start(
                    checksum,
                    if is_early {
                        &write.condition
                    } else {
                        &Condition::None
                    },
                )
            };
            match is_early {
                true => to.extras.early_condition.try_with(start).await,
                false => start(false).await,
            }
        });
        let id = s3_xml::upload_id(sent.await?).await?;
        Ok(Self {
            id,
            at: at.clone(),
            condition: write.condition.clone(),
            bucket,
        })
    }

    async fn send(
        &self,
        method: Method,
        finish: impl Fn(Request) -> Request + Sync,
    ) -> Result<Reply> {
        let with_id = |request: Request| finish(request.query("uploadId", &self.id));
        let target = Target::Object(&self.at);
        self.bucket.send(method, target, with_id).await
    }
}

#[async_trait]
impl Upload for MultipartUpload {
    async fn write_part(&self, part: &Part) -> Result<PartReceipt> {
        let options = &self.bucket.options;
        let number = part.index + 1;
        let sent = checksum::sending(&self.bucket, |checksum| async move {
            let digest = checksum.of(&part.data).await;
            let sent = self.send(Method::PUT, |request| {
                digest
                    .attach(request.query("partNumber", number.to_string()))
                    .headers(&options.encryption.access)
                    .body(part.data.clone())
            });
            let checksum = match &digest {
                Digest::Crc32c(sum) => format!("<ChecksumCRC32C>{sum}</ChecksumCRC32C>"),
                Digest::Md5(_) | Digest::None => String::new(),
            };
            s3_xml::part_receipt(sent.await?, number, &checksum).await
        });
        sent.await
    }

    async fn complete(&self, receipts: &[PartReceipt]) -> Result<Option<Version>> {
        let options = &self.bucket.options;
        let body = s3_xml::completion_document(receipts);
        let sent = self.send(Method::POST, |request| {
            request
                .etag_condition(&self.condition, options.etag)
                .headers(&options.encryption.access)
                .header("content-type", "application/xml")
                .body(body.clone())
        });
        let reply = sent.await?;
        let in_header = reply.etag();
        let result = reply
            .xml_having("CompleteMultipartUploadResult", "ETag")
            .await?;
        Ok(result.text_of("ETag").and_then(wire::version).or(in_header))
    }

    async fn abort(&self) -> Result<()> {
        s3_xml::removed(self.send(Method::DELETE, |request| request).await).await
    }
}
