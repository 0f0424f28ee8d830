//! Listing buckets, as the folders of a store, so that retries, paging and layers apply.

use std::fmt;
use std::sync::Arc;

use storage_core::__private::Registration;
use storage_core::{
    Backend, Capabilities, Capability, Context, ErrorKind, ListEntry, ListPage, ListRequest,
    Location, Metadata, Operation, Payload, ReadReply, ReadRequest, Result, Version, WriteRequest,
    async_trait,
};

use crate::Storage;
use crate::list::Lister;
use crate::request::Target;

impl Storage {
    /// The buckets or containers that the credentials for `scheme` may list, sorted. GCS needs
    /// `gcs.project-id`, and Azure `adls.account-name`.
    ///
    /// ```no_run
    /// # use storage_io::*;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// for bucket in storage.list_buckets("s3").await? {
    ///     println!("{}", bucket.authority());
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `Unsupported` if the scheme has no buckets to list, or those of [any call](Self#errors).
    pub async fn list_buckets(&self, scheme: &str) -> Result<Vec<Location>> {
        let call = self.call(Operation::List, format!("{scheme}://"));
        let buckets = async {
            let location = call.location.clone()?;
            let target = Target {
                store: Arc::new(self.router.bucket_list(&location)?),
                location,
                operation: call.operation,
            };
            let mut lister = Lister::new(target, ListRequest::default(), false);
            let mut buckets = Vec::new();
            while let Some(page) = lister.next_page().await? {
                for row in page {
                    buckets.push(Location::parse(&format!("{scheme}://{}", row.key()))?);
                }
            }
            buckets.sort();
            Ok(buckets)
        };
        call.observe(buckets).await
    }
}

pub(crate) struct BucketList {
    pub(crate) factory: Arc<Registration>,
    pub(crate) context: Context,
}

#[async_trait]
impl Backend for BucketList {
    fn capabilities(&self) -> Capabilities {
        Capabilities::new([Capability::List])
    }

    async fn list(&self, _: &Location, request: &ListRequest) -> Result<ListPage> {
        let (factory, token) = (self.factory.factory(), request.token.as_deref());
        let (names, next) = factory.list_buckets(&self.context, token).await?;
        let rows = names.into_iter().map(|name| ListEntry::Prefix(name + "/"));
        Ok(ListPage::new(rows.collect(), next))
    }

    async fn read(&self, _: &Location, _: &ReadRequest) -> Result<ReadReply> {
        Err(ErrorKind::Unsupported.into())
    }

    async fn stat(&self, _: &Location) -> Result<Metadata> {
        Err(ErrorKind::Unsupported.into())
    }

    async fn write(&self, _: &Location, _: Payload, _: &WriteRequest) -> Result<Option<Version>> {
        Err(ErrorKind::Unsupported.into())
    }

    async fn delete(&self, _: &Location, _: Option<&Version>) -> Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}

impl fmt::Debug for BucketList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BucketList").field(&self.context).finish()
    }
}
