//! The trait that a store implements.

mod capabilities;
mod list;
mod origin;
mod presign;
mod read;
mod write;

use std::fmt::Debug;
use std::time::Duration;

use async_trait::async_trait;
pub use capabilities::{Capabilities, Capability};
pub use list::{ListEntry, ListPage, ListRequest};
pub use origin::Origin;
pub use presign::{PresignMethod, Presigned};
pub use read::{Body, ReadReply, ReadRequest};
pub use write::{Condition, CopyRequest, Part, PartReceipt, Upload, WriteRequest};

use crate::{Error, ErrorKind, Location, Metadata, Payload, Result, Secret, Version};

/// One bucket, container, disk or database.
///
/// Every method makes **one attempt**: it neither retries nor checks what became of a failed
/// request. A failure takes its [`ErrorKind`] from typed evidence, never from message text, and
/// has the effect `NotApplied` only if the attempt can no longer change anything. The handle
/// adds the operation, location and attempt count.
///
/// The handle asks only for what [`capabilities`](Self::capabilities) claims. A key is literal;
/// one that the store cannot hold exactly is `InvalidLocation`. The key of an object is never
/// empty and never ends in `/`. Any returned future may be dropped before it finishes.
#[async_trait]
pub trait Backend: Debug + Send + Sync + 'static {
    /// What this store can do. Must be cheap.
    fn capabilities(&self) -> Capabilities;

    /// Starts reading one version of an object. A missing object, or a folder, is `NotFound`.
    ///
    /// The handle checks the reply against the request. A backend may therefore send more than
    /// the range, and ignore the version conditions, as long as the reply says what it holds.
    async fn read(&self, at: &Location, request: &ReadRequest) -> Result<ReadReply>;

    /// The metadata of an object, attributes included. A folder is `NotFound`.
    async fn stat(&self, at: &Location) -> Result<Metadata>;

    /// Writes a whole object, durably, and gives its new version, or `None` if the store has none.
    ///
    /// A failed condition is `AlreadyExists` or `VersionMismatch`, and a swap on a missing object
    /// is `VersionMismatch`. The check and the write are one atomic step.
    async fn write(
        &self,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>>;

    /// One page of what lies under `prefix`, whose key is empty or ends in `/`. A missing
    /// prefix gives an empty page.
    async fn list(&self, prefix: &Location, request: &ListRequest) -> Result<ListPage>;

    /// Deletes an object, or a [marker](ListEntry::Marker) under the key that it was listed by.
    ///
    /// Deleting what is absent succeeds, unless `if_version` is given: then an absent or changed
    /// object is `VersionMismatch`.
    async fn delete(&self, at: &Location, if_version: Option<&Version>) -> Result<()>;

    /// Starts a write in parts, for [`Capability::Upload`]. Nothing is visible until it
    /// completes, and the request's condition is checked then.
    async fn start_upload(&self, at: &Location, request: &WriteRequest) -> Result<Box<dyn Upload>> {
        let _ = (at, request);
        Err(unsupported("uploads in parts"))
    }

    /// Deletes up to [`Capabilities::max_delete_batch`] objects or markers in one request, and
    /// gives a result for each, in order. On `Unsupported`, the handle deletes them one by one.
    async fn delete_many(&self, locations: &[Location]) -> Result<Vec<Result<()>>> {
        let _ = locations;
        Err(unsupported("batch deletes"))
    }

    /// Copies within this store, for [`Capability::Copy`]. The copy gets exactly the attributes
    /// and tags of the request. A source that is gone or has changed is `NotFound`.
    ///
    /// For a size or a condition that the store cannot copy with, give `Unsupported`: the handle
    /// then streams the object through.
    async fn copy(
        &self,
        from: &Location,
        to: &Location,
        request: &CopyRequest,
    ) -> Result<Option<Version>> {
        let _ = (from, to, request);
        Err(unsupported("copies within the store"))
    }

    /// Moves an object in one atomic step, for [`Capability::AtomicRename`]. The condition is on
    /// `to`. On `Unsupported`, the handle copies and then deletes.
    async fn rename(&self, from: &Location, to: &Location, condition: &Condition) -> Result<()> {
        let _ = (from, to, condition);
        Err(unsupported("atomic renames"))
    }

    /// A request that works without credentials for `valid_for`, for [`Capability::Presign`].
    async fn presign(
        &self,
        at: &Location,
        method: PresignMethod,
        valid_for: Duration,
    ) -> Result<Presigned> {
        let _ = (at, method, valid_for);
        Err(unsupported("presigned URLs"))
    }

    /// Where its bytes come from, for the read cache. Must be cheap.
    fn origin(&self) -> Origin {
        Origin::default()
    }

    /// The credential that a read of `at` would carry now, as text that no other credential has.
    ///
    /// The read cache keeps a hash of it, and gives an immutable object to the same credential
    /// without a request. With `None`, each newly opened backend asks the store once.
    async fn identity(&self, at: &Location) -> Option<Secret> {
        let _ = at;
        None
    }
}

fn unsupported(what: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("this store has no {what}"))
}
