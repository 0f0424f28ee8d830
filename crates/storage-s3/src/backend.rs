//! The `Backend` trait for a bucket. Calls of more than one step have files of their own.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use storage_core::{
    Backend, Capabilities, Capability, CopyRequest, ListPage, ListRequest, Location, Metadata,
    Origin, Payload, PresignMethod, Presigned, ReadReply, ReadRequest, Result, Secret, Upload,
    Version, WriteRequest, async_trait,
};

use crate::bucket::{Bucket, Target};
use crate::upload::MultipartUpload;
use crate::{checksum, copy, delete, list, presign, read};

/// The most that one `PUT`, one part or one copy can carry.
pub(crate) const MAX_SINGLE_SIZE: u64 = 5 << 30;

#[derive(Debug)]
pub(crate) struct S3Backend {
    bucket: Arc<Bucket>,
    capabilities: Capabilities,
}

impl S3Backend {
    pub(crate) fn new(bucket: Bucket) -> Self {
        use Capability::*;
        let mut has = vec![
            Write,
            AtomicWrite,
            CreateIfAbsent,
            CompareAndSwap,
            Upload,
            Versions,
            Attributes,
            Delete,
            List,
            Copy,
            Remote,
            OwnTimeouts,
        ];
        if !bucket.address.is_express() {
            has.extend([OrderedList, StartAfter, Tags]);
        }
        if bucket.options.has_conditional_delete {
            has.push(ConditionalDelete);
        }
        if !bucket.client.has_signer() {
            has.push(Presign);
        }
        Self {
            bucket: Arc::new(bucket),
            capabilities: Capabilities::new(has)
                .with_max_delete_batch(delete::MAX_BATCH)
                .with_max_write_size(MAX_SINGLE_SIZE),
        }
    }
}

#[async_trait]
impl Backend for S3Backend {
    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    fn origin(&self) -> Origin {
        let Bucket {
            address, options, ..
        } = &*self.bucket;
        let endpoint = address.endpoint().map_or("", |url| url.as_str());
        Origin::at(endpoint).private_if(!options.encryption.access.is_empty())
    }

    async fn identity(&self, at: &Location) -> Option<Secret> {
        self.bucket.client.identity(at).await
    }

    async fn read(&self, at: &Location, read: &ReadRequest) -> Result<ReadReply> {
        read::bytes(&self.bucket, at, read).await
    }

    async fn stat(&self, at: &Location) -> Result<Metadata> {
        read::metadata(&self.bucket, at).await
    }

    async fn write(
        &self,
        at: &Location,
        data: Payload,
        write: &WriteRequest,
    ) -> Result<Option<Version>> {
        let options = &self.bucket.options;
        let data = &data;
        let sent = checksum::sending(&self.bucket, |checksum| async move {
            let digest = checksum.of(data).await;
            let finish = |request| {
                let request = options
                    .describe(request, write)
                    .etag_condition(&write.condition, options.etag);
                digest.attach(request).body(data.clone())
            };
            self.bucket
                .send(Method::PUT, Target::Object(at), finish)
                .await
        });
        let reply = sent.await?;
        let version = reply.etag();
        reply.finish().await?;
        Ok(version)
    }

    async fn list(&self, prefix: &Location, request: &ListRequest) -> Result<ListPage> {
        list::page(&self.bucket, prefix, request).await
    }

    async fn delete(&self, at: &Location, if_version: Option<&Version>) -> Result<()> {
        delete::one(&self.bucket, at, if_version).await
    }

    async fn start_upload(&self, at: &Location, write: &WriteRequest) -> Result<Box<dyn Upload>> {
        let upload = MultipartUpload::start(self.bucket.clone(), at, write).await?;
        Ok(Box::new(upload))
    }

    async fn delete_many(&self, locations: &[Location]) -> Result<Vec<Result<()>>> {
        delete::many(&self.bucket, locations).await
    }

    async fn copy(
        &self,
        from: &Location,
        to: &Location,
        request: &CopyRequest,
    ) -> Result<Option<Version>> {
        copy::within(&self.bucket, from, to, request).await
    }

    async fn presign(
        &self,
        at: &Location,
        method: PresignMethod,
        valid_for: Duration,
    ) -> Result<Presigned> {
        presign::request(&self.bucket, at, method, valid_for).await
    }
}
