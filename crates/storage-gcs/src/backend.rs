//! The backend's methods, each handed to its module.

use std::sync::Arc;
use std::time::Duration;

use storage_core::{
    Backend, Capabilities, Capability, Condition, Context, CopyRequest, Error, ErrorKind, ListPage,
    ListRequest, Location, Metadata, Origin, Payload, PresignMethod, Presigned, ReadReply,
    ReadRequest, Result, Secret, Upload, Version, WriteRequest, async_trait,
};

use crate::bucket::Bucket;
use crate::buffered::BufferedUpload;
use crate::multipart::MultipartUpload;
use crate::presign::Presigner;
use crate::resumable::ResumableUpload;
use crate::{copy, delete, insert, list, read};

const CAPABILITIES: [Capability; 15] = [
    Capability::Write,
    Capability::AtomicWrite,
    Capability::CreateIfAbsent,
    Capability::CompareAndSwap,
    Capability::Upload,
    Capability::Versions,
    Capability::Attributes,
    Capability::Delete,
    Capability::ConditionalDelete,
    Capability::List,
    Capability::OrderedList,
    Capability::StartAfter,
    Capability::Copy,
    Capability::Remote,
    Capability::OwnTimeouts,
];

/// The service's limit on one part.
const MAX_WRITE_SIZE: u64 = 5 << 30;

#[derive(Debug)]
pub(crate) struct GcsBackend {
    bucket: Arc<Bucket>,
    presigner: Option<Presigner>,
}

impl GcsBackend {
    pub(crate) fn open(context: &Context) -> Result<Self> {
        let bucket = Arc::new(Bucket::open(context)?);
        let presigner = Presigner::new(context, &bucket);
        Ok(Self { bucket, presigner })
    }
}

#[async_trait]
impl Backend for GcsBackend {
    fn capabilities(&self) -> Capabilities {
        let presign = self.presigner.as_ref().map(|_| Capability::Presign);
        Capabilities::new(CAPABILITIES.into_iter().chain(presign))
            .with_max_delete_batch(delete::MAX_BATCH)
            .with_max_write_size(MAX_WRITE_SIZE)
    }

    fn origin(&self) -> Origin {
        let Bucket {
            address,
            encryption,
            ..
        } = &*self.bucket;
        Origin::at(&address.endpoint).private_if(encryption.read_key.is_some())
    }

    async fn identity(&self, at: &Location) -> Option<Secret> {
        self.bucket.client.identity(at).await
    }

    async fn read(&self, at: &Location, request: &ReadRequest) -> Result<ReadReply> {
        read::bytes(&self.bucket, at, request).await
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
        insert::whole(&self.bucket, at, data, write).await
    }

    async fn list(&self, prefix: &Location, request: &ListRequest) -> Result<ListPage> {
        list::page(&self.bucket, prefix, request).await
    }

    async fn delete(&self, at: &Location, if_version: Option<&Version>) -> Result<()> {
        delete::one(&self.bucket, at, if_version).await
    }

    /// Only a multipart upload is parallel, and only a resumable one takes a precondition.
    async fn start_upload(&self, at: &Location, write: &WriteRequest) -> Result<Box<dyn Upload>> {
        let bucket = self.bucket.clone();
        if write.condition == Condition::None {
            match MultipartUpload::start(bucket.clone(), at, write).await {
                Err(error) if bucket.lacks_xml_call(&error) => {}
                started => return Ok(Box::new(started?)),
            }
        } else if !bucket.is_googles() {
            // Any answer shows whose store this is, a denial too.
            let answer = read::find(&bucket, at).await;
            if !bucket.is_googles() {
                answer?;
                return Ok(Box::new(BufferedUpload::new(bucket, at, write)));
            }
        }
        Ok(Box::new(ResumableUpload::start(bucket, at, write).await?))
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
        copy::object(&self.bucket, from, to, request).await
    }

    async fn presign(
        &self,
        at: &Location,
        method: PresignMethod,
        valid_for: Duration,
    ) -> Result<Presigned> {
        let Some(presigner) = &self.presigner else {
            let why = "URLs cannot be signed with a token alone, or with a customer-supplied key";
            return Err(Error::new(ErrorKind::Unsupported, why));
        };
        presigner.presign(&self.bucket, at, method, valid_for).await
    }
}
