//! A prefix as an `ObjectStore`.

mod delete;
mod etag;
mod get;
mod list;
mod modified;
mod numbered_parts;
mod put;
mod upload;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use storage_io::{Capability, IntoLocation, Location, Metadata, Printable, Storage};

use super::errors::{put_to_peer, to_peer};
use super::object_store::path::Path;
use super::object_store::{
    CopyMode, CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, RenameOptions,
    RenameTargetMode, Result,
};

/// A prefix of a [`Storage`] as an [`ObjectStore`].
///
/// A path's text is the key below the prefix, as in `object_store`'s own cloud stores. Calls have
/// the handle's retries, credentials and parallel transfers, and need a Tokio runtime with
/// timers. A failure holds the storage error: see [`classify`](crate::classify).
///
/// An adapter is cheap to make and to clone. It is also a `PaginatedListStore`, and a
/// `MultipartStore` whose upload ids are known only to it and its clones.
///
/// | call | what it does |
/// |---|---|
/// | `get`, `get_range`, `get_opts` | Streams. A small read is one request, conditions included; a large one is fetched in parallel. |
/// | `get_ranges` | Reads one version of the object, and joins near ranges. |
/// | `put_opts` | `Create` and `Update` hold at any size, and a lost reply is settled. |
/// | `put_multipart` | Takes parts of any size, polled in any order, and cuts its own. Dropping the upload aborts it. |
/// | `delete_stream` | Deletes in batches, and answers for each path in order. An absent object is no error. |
/// | `list` | Lists in parallel, so in any order. `with_ordered_listings()` gives key order, one page at a time. |
/// | `list_with_offset` | Starts at the offset. Keeps key order where the store lists in order. |
/// | `copy`, `rename` | Take `Create` on every store that has create-only writes, S3 included. |
///
/// A part's future is ready once the handle has taken the bytes, and waits while
/// `io.max-bytes-in-flight` is spent. The failure of a part can therefore surface at a later part
/// or at `complete`. As a `MultipartStore`, it cannot replace a part or leave one out, and parts
/// wait in memory for an earlier one. As a `PaginatedListStore`, its only delimiter is `/`.
///
/// # Metadata
///
/// - `e_tag` is the handle's version in quotes: the ETag on S3 and Azure, and the generation on
///   GCS.
/// - `last_modified` is the store's time to the millisecond, with a fingerprint of the location and
///   version below that. In a date condition, any time in that millisecond but this one and the
///   store's own counts as earlier.
/// - A store that gives no time of writing shows 1970, and a date condition on it is
///   `NotSupported`.
/// - Attributes follow the handle's rules: values are printable ASCII, and metadata names are
///   stored in lower case. `Attribute::StorageClass` is `NotImplemented`.
/// - Tags are ignored where the store has none, as the trait asks.
///
/// # Errors
///
/// | kind | variant |
/// |---|---|
/// | any, if the effect is `Unknown` | `Generic` |
/// | `NotFound`, `AlreadyExists`, `NotModified`, `PermissionDenied` | the same name |
/// | `VersionMismatch` | `Precondition` |
/// | `CredentialsMissing`, `CredentialsExpired`, `CredentialsInvalid` | `Unauthenticated` |
/// | `Unsupported` | `NotImplemented` from a put, where callers look for it; otherwise `NotSupported` |
/// | any other, `BucketNotFound` included | `Generic` |
#[derive(Clone)]
pub struct Adapter {
    storage: Storage,
    root: Location,
    lists_in_order: bool,
    uploads: Arc<numbered_parts::Uploads>,
}

impl Adapter {
    /// Serves what lies under `prefix`, such as `s3://lake`, `s3://lake/t` or `file:///`.
    ///
    /// This fails only if `prefix` is no location. The store is opened on first use.
    pub fn new(storage: Storage, prefix: impl IntoLocation) -> storage_io::Result<Self> {
        Ok(Self {
            storage,
            root: prefix.to_location()?.to_prefix(),
            lists_in_order: false,
            uploads: Arc::default(),
        })
    }

    /// Makes every listing come in key order, for callers that count on it although
    /// `ObjectStore` does not promise it. A long listing is then no longer made in parallel.
    #[must_use]
    pub fn with_ordered_listings(mut self) -> Self {
        self.lists_in_order = true;
        self
    }

    /// Where the object at `path` is.
    pub fn location(&self, path: &Path) -> Location {
        self.root.join(path)
    }

    /// A store that cannot be opened has nothing. The call that follows says why.
    fn has(&self, at: &Location, capability: Capability) -> bool {
        let capabilities = self.storage.capabilities(at);
        capabilities.is_ok_and(|all| all.has(capability))
    }

    /// A failure of a copy or rename is at either of its paths.
    fn blame(
        &self,
        error: storage_io::Error,
        from: &Path,
        to: &Path,
    ) -> super::object_store::Error {
        let is_at_source = error.location() == Some(&self.location(from));
        to_peer(error, if is_at_source { from } else { to })
    }
}

#[async_trait]
impl ObjectStore for Adapter {
    async fn put_opts(&self, path: &Path, data: PutPayload, opts: PutOptions) -> Result<PutResult> {
        let written = self.write(path, data, opts).await;
        written.map_err(|error| put_to_peer(error, path))
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        opts: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(self.start_upload(path, opts).await?))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let found = self.read(path, &options).await;
        found.map_err(|error| to_peer(error, path))
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if ranges.is_empty() {
            return Ok(Vec::new());
        }
        let read = self.storage.read(self.location(path));
        let found = read.ranges(ranges.to_vec()).await;
        found.map_err(|error| to_peer(error, path))
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.delete_in_batches(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.objects(prefix, None)
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.objects(prefix, Some(offset))
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.one_level(prefix.unwrap_or(&Path::default())).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        let copy = self.storage.copy(self.location(from), self.location(to));
        let copied = match options.mode {
            CopyMode::Overwrite => copy.await,
            CopyMode::Create => copy.if_absent().await,
        };
        copied.map(drop).map_err(|e| self.blame(e, from, to))
    }

    async fn rename_opts(&self, from: &Path, to: &Path, options: RenameOptions) -> Result<()> {
        let rename = self.storage.rename(self.location(from), self.location(to));
        let renamed = match options.target_mode {
            RenameTargetMode::Overwrite => rename.await,
            RenameTargetMode::Create => rename.if_absent().await,
        };
        renamed.map(drop).map_err(|e| self.blame(e, from, to))
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Storage({})", Printable(&self.root))
    }
}

impl fmt::Debug for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Adapter").field(&self.root).finish()
    }
}

fn object_meta(location: Path, at: &Location, metadata: &Metadata) -> ObjectMeta {
    ObjectMeta {
        location,
        last_modified: modified::last_modified(at, metadata),
        size: metadata.size,
        e_tag: metadata.version.as_ref().map(etag::from_version),
        // This one would promise that the version can be read after it is replaced.
        version: None,
    }
}
