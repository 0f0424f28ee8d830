//! One container, through the Blob API.

mod copy;
mod delegation;
mod delete;
mod list;
pub(crate) mod list_containers;
mod presign;
mod read;
mod stored_checksum;
mod upload;
mod write;

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use storage_cloud::{AttributeHeaders, Client, Reply, Request, Settings, wire};
use storage_core::{
    Backend, Capabilities, Capability, Context, CopyRequest, ListPage, ListRequest, Location,
    Metadata, Origin, Payload, PresignMethod, Presigned, ReadReply, ReadRequest, Result, Secret,
    Upload, Version, WriteRequest, async_trait,
};

use crate::auth::Azure;
use crate::container::Container;
use crate::encryption::Encryption;
use crate::{errors, names};

const API_VERSION: &str = "2023-11-03";
/// The most that one block may hold. A single write may be a little more.
const MAX_BLOCK_SIZE: u64 = 4000 << 20;

const ATTRIBUTE_HEADERS: AttributeHeaders =
    AttributeHeaders::new("x-ms-meta-").with_content_prefix("x-ms-blob-");

/// `OrderedList` is absent: a hierarchical namespace sorts `/` before every other character, and
/// nothing short of a request says whether an account has one.
const CAPABILITIES: [Capability; 14] = [
    Capability::Write,
    Capability::AtomicWrite,
    Capability::CreateIfAbsent,
    Capability::CompareAndSwap,
    Capability::Upload,
    Capability::Versions,
    Capability::Attributes,
    Capability::Tags,
    Capability::Delete,
    Capability::ConditionalDelete,
    Capability::List,
    Capability::Copy,
    Capability::Remote,
    Capability::OwnTimeouts,
];

#[derive(Debug, Clone)]
pub(crate) struct BlobStore {
    client: Client<Azure>,
    encryption: Arc<Encryption>,
}

impl BlobStore {
    pub(crate) fn open(context: &Context) -> Result<Self> {
        let properties = &context.properties;
        let azure = Azure::new(Container::locate(&context.root, properties)?);
        Ok(Self {
            encryption: Arc::new(Encryption::from_properties(properties)?),
            client: Client::open(context, azure, Settings::default())?,
        })
    }

    fn container(&self) -> &Container {
        &self.client.cloud().container
    }

    fn url(&self, at: &Location) -> Result<String> {
        names::check_key(at.key())?;
        let key = wire::escape_key(at.key())?;
        Ok(format!("{}/{key}", self.container().url))
    }

    fn on_blob(&self, method: Method, at: &Location) -> Result<Request> {
        Ok(Request::new(method, self.url(at)?, at).header("x-ms-version", API_VERSION))
    }

    /// `at` is the prefix or a blob that the request is about, and picks the credential.
    fn on_container(&self, method: Method, at: &Location, operation: &str) -> Request {
        Request::new(method, &self.container().url, at)
            .query("restype", "container")
            .query("comp", operation)
            .header("x-ms-version", API_VERSION)
    }

    async fn send(&self, request: &Request) -> Result<Reply> {
        let outcome = self.client.exchange(request).await?;
        outcome.map_err(errors::from_refusal)
    }
}

#[async_trait]
impl Backend for BlobStore {
    fn capabilities(&self) -> Capabilities {
        let capabilities = Capabilities::new(CAPABILITIES)
            .with_max_delete_batch(delete::MAX_BATCH)
            .with_max_write_size(MAX_BLOCK_SIZE);
        // Whoever used the URL would need the key as well.
        if self.encryption.has_customer_key() {
            capabilities
        } else {
            capabilities.with(Capability::Presign)
        }
    }

    fn origin(&self) -> Origin {
        Origin::at(&self.container().url).private_if(self.encryption.has_customer_key())
    }

    async fn identity(&self, at: &Location) -> Option<Secret> {
        self.client.identity(at).await
    }

    async fn read(&self, at: &Location, request: &ReadRequest) -> Result<ReadReply> {
        read::read(self, at, request).await
    }

    async fn stat(&self, at: &Location) -> Result<Metadata> {
        read::stat(self, at).await
    }

    async fn write(
        &self,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>> {
        write::put(self, at, data, request).await
    }

    async fn list(&self, prefix: &Location, request: &ListRequest) -> Result<ListPage> {
        list::page(self, prefix, request).await
    }

    async fn delete(&self, at: &Location, if_version: Option<&Version>) -> Result<()> {
        delete::one(self, at, if_version).await
    }

    async fn start_upload(&self, at: &Location, request: &WriteRequest) -> Result<Box<dyn Upload>> {
        Ok(Box::new(upload::Blocks::start(self, at, request)?))
    }

    async fn delete_many(&self, locations: &[Location]) -> Result<Vec<Result<()>>> {
        delete::many(self, locations).await
    }

    async fn copy(
        &self,
        from: &Location,
        to: &Location,
        request: &CopyRequest,
    ) -> Result<Option<Version>> {
        copy::copy(self, from, to, request).await
    }

    async fn presign(
        &self,
        at: &Location,
        method: PresignMethod,
        valid_for: Duration,
    ) -> Result<Presigned> {
        presign::presign(self, at, method, valid_for).await
    }
}
