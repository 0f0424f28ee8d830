//! The XML API's multipart uploads: parallel, but only for writes with no condition.

use std::sync::Arc;

use http::Method;
use storage_cloud::{Request, checksum, s3_xml};
use storage_core::{
    Location, Mark, Part, PartReceipt, Result, Upload, Version, WriteRequest, async_trait,
};

use crate::bucket::{ATTRIBUTE_HEADERS, Bucket, with_crc};
use crate::{generation, read};

#[derive(Debug)]
pub(crate) struct MultipartUpload {
    bucket: Arc<Bucket>,
    at: Location,
    id: String,
    mark: Option<String>,
}

impl MultipartUpload {
    pub(crate) async fn start(
        bucket: Arc<Bucket>,
        at: &Location,
        write: &WriteRequest,
    ) -> Result<Self> {
        let request = bucket.xml_object(Method::POST, at)?;
        let request = request.attributes(&write.attributes, &ATTRIBUTE_HEADERS);
        let request = bucket.encryption.new_xml_object(request);
        let reply = bucket.send(&request.query_flag("uploads")).await?;
        Ok(Self {
            id: s3_xml::upload_id(reply).await?,
            mark: write.attributes.user.get(Mark::KEY).cloned(),
            at: at.clone(),
            bucket,
        })
    }

    fn request(&self, method: Method) -> Result<Request> {
        Ok(self
            .bucket
            .xml_object(method, &self.at)?
            .query("uploadId", &self.id))
    }

    /// The generation now there, if it is this upload's. Google's reference does not promise one
    /// in the reply to a completion.
    async fn look_up_generation(&self) -> Option<Version> {
        let mark = self.mark.as_ref()?;
        let found = read::metadata(&self.bucket, &self.at).await.ok()?;
        let is_ours = found.attributes.user.get(Mark::KEY) == Some(mark);
        found.version.filter(|_| is_ours)
    }
}

#[async_trait]
impl Upload for MultipartUpload {
    async fn write_part(&self, part: &Part) -> Result<PartReceipt> {
        let number = part.index + 1;
        let request = self
            .request(Method::PUT)?
            .query("partNumber", number.to_string());
        let request = self.bucket.encryption.upload(request);
        let request = with_crc(request, checksum::crc32c(&part.data).await).body(part.data.clone());
        s3_xml::part_receipt(self.bucket.send(&request).await?, number, "").await
    }

    async fn complete(&self, receipts: &[PartReceipt]) -> Result<Option<Version>> {
        let request = self
            .request(Method::POST)?
            .header("content-type", "application/xml")
            .body(s3_xml::completion_document(receipts));
        let reply = self
            .bucket
            .send(&self.bucket.encryption.upload(request))
            .await?;
        let version = generation::of(&reply);
        reply.xml("CompleteMultipartUploadResult").await?;
        Ok(match version {
            Some(version) => Some(version),
            None => self.look_up_generation().await,
        })
    }

    async fn abort(&self) -> Result<()> {
        s3_xml::removed(self.bucket.send(&self.request(Method::DELETE)?).await).await
    }
}
