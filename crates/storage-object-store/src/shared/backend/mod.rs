//! An `ObjectStore` as a scheme.

mod list;
mod read;
mod store;
mod upload;

use std::fmt;
use std::sync::Arc;

use storage_io::{Backend, Capabilities, Capability, Context, Error, ErrorKind, Factory, Result};

use super::object_store::{self, ObjectStore};
use store::{Bridge, failure};

type Open = dyn Fn(&str) -> Result<Arc<dyn ObjectStore>> + Send + Sync;

/// What `ObjectStore` requires of every implementation.
const PROMISED: [Capability; 5] = {
    use Capability::*;
    [Write, AtomicWrite, Upload, Delete, List]
};

/// What an implementation may have, and cannot be asked about.
const OPTIONAL: [Capability; 9] = {
    use Capability::*;
    [
        CreateIfAbsent,
        CompareAndSwap,
        Versions,
        Attributes,
        Tags,
        OrderedList,
        StartAfter,
        Remote,
        OwnTimeouts,
    ]
};

const DELETE_BATCH: usize = 1000;

/// Serves an [`ObjectStore`] under a scheme. Give it to
/// [`Registry::register`](storage_io::Registry::register).
///
/// An `ObjectStore` cannot be asked what it supports. The scheme therefore starts with what the
/// trait requires: atomic writes, uploads, deletes and listing. Claim the rest
/// [`with`](Self::with), and test the claims with `storage-testkit`.
///
/// These claims pass its conformance suite:
///
/// | store | `with` | also |
/// |---|---|---|
/// | `InMemory` | `CreateIfAbsent`, `CompareAndSwap`, `Attributes`, `OrderedList`, `StartAfter` | `never_retries()` |
/// | `LocalFileSystem` | `CreateIfAbsent` | `never_retries()`; the store's `with_automatic_cleanup(true)`, or emptied folders stay listed |
///
/// For a cloud store, claim `Remote` and `Versions` to have reads split. Set its `max_retries` to 0
/// and say `never_retries()`: otherwise a write that loses a race has an unknown effect, unless
/// `Attributes` lets the handle read back who won. The suite's races need `never_retries()` either
/// way.
///
/// - A swap makes a `head` request first. So does a create, without `never_retries()`.
/// - A multipart upload takes no condition, so a conditional write is held in memory and put whole,
///   up to 1 GiB.
/// - Copies and renames stream through the handle. There are no conditional deletes and no
///   presigned URLs.
/// - The handle can retry only what it can classify. It cannot resend a part, nor resume a failed
///   listing without `OrderedList` and `StartAfter`.
/// - A key that is no `Path` is `InvalidLocation`, and fails the store's listing if it exists.
/// - A cloud store's folder marker `d/` lists as an empty object `d`, which cannot be read, and
///   which `delete_prefix` leaves.
/// - `LocalFileSystem` follows links, also for `delete_prefix`, and does not sync by default:
///   prefer `file://`.
#[derive(Clone)]
pub struct ObjectStoreFactory {
    scheme: String,
    open: Arc<Open>,
    capabilities: Capabilities,
    may_retry: bool,
}

impl ObjectStoreFactory {
    /// Serves `store` as `SCHEME:///KEY`.
    pub fn new(scheme: impl Into<String>, store: Arc<dyn ObjectStore>) -> Self {
        let open = move |authority: &str| match authority {
            "" => Ok(store.clone()),
            _ => {
                let why = "this scheme is a single store, written `SCHEME:///KEY`";
                Err(Error::new(ErrorKind::InvalidLocation, why))
            }
        };
        Self::opening(scheme.into(), Arc::new(open))
    }

    /// Serves `SCHEME://BUCKET/KEY` from the store that `open` gives for each bucket. A handle
    /// keeps the stores that it has opened. `open` must not wait on a network.
    pub fn per_bucket(
        scheme: impl Into<String>,
        open: impl Fn(&str) -> object_store::Result<Arc<dyn ObjectStore>> + Send + Sync + 'static,
    ) -> Self {
        let open = move |bucket: &str| open(bucket).map_err(|e| failure(e).not_applied());
        Self::opening(scheme.into(), Arc::new(open))
    }

    fn opening(scheme: String, open: Arc<Open>) -> Self {
        Self {
            scheme,
            open,
            capabilities: Capabilities::new(PROMISED).with_max_delete_batch(DELETE_BATCH),
            may_retry: true,
        }
    }

    /// Claims more of the store.
    ///
    /// | capability | the store must |
    /// |---|---|
    /// | `CreateIfAbsent` | honour `PutMode::Create` |
    /// | `Versions` | give an `e_tag` that changes with the content |
    /// | `CompareAndSwap` | honour `PutMode::Update`; this claims `Versions` too |
    /// | `Attributes`, `Tags` | store them |
    /// | `OrderedList` | list in key order |
    /// | `StartAfter` | start `list_with_offset` at the offset |
    /// | `Remote` | be slow for one request, and fast for many at once |
    /// | `OwnTimeouts` | never hang |
    ///
    /// `ObjectStore` has no call that keeps the promise of any other capability. With one of
    /// those, every use of the scheme is `InvalidConfig`.
    #[must_use]
    pub fn with(mut self, capabilities: impl IntoIterator<Item = Capability>) -> Self {
        let all = capabilities.into_iter();
        self.capabilities = all.fold(self.capabilities, Capabilities::with);
        self
    }

    /// Withdraws capabilities, such as `Write` and `Delete` for a read-only store.
    #[must_use]
    pub fn without(mut self, capabilities: impl IntoIterator<Item = Capability>) -> Self {
        let all = capabilities.into_iter();
        self.capabilities = all.fold(self.capabilities, Capabilities::without);
        self
    }

    /// Says that the store never sends a request twice: it is local, or has `max_retries: 0`.
    ///
    /// Without this, a refused write may be the echo of its own first attempt. Its effect is then
    /// unknown, unless the store has `Attributes` and the handle can read back who won.
    #[must_use]
    pub fn never_retries(mut self) -> Self {
        self.may_retry = false;
        self
    }
}

impl Factory for ObjectStoreFactory {
    fn schemes(&self) -> Vec<String> {
        vec![self.scheme.clone()]
    }

    fn open(&self, context: &Context) -> Result<Arc<dyn Backend>> {
        let mut capabilities = self.capabilities;
        let is_possible = |claim: &Capability| PROMISED.contains(claim) || OPTIONAL.contains(claim);
        if let Some(claim) = capabilities.iter().find(|claim| !is_possible(claim)) {
            let why = format!("an `ObjectStore` cannot have the capability `{claim:?}`");
            return Err(Error::new(ErrorKind::InvalidConfig, why));
        }
        if capabilities.has(Capability::CompareAndSwap) {
            capabilities = capabilities.with(Capability::Versions);
        }
        Ok(Arc::new(Bridge {
            store: (self.open)(context.root.authority())?,
            capabilities,
            may_retry: self.may_retry,
            listings: Arc::default(),
        }))
    }
}

impl fmt::Debug for ObjectStoreFactory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ObjectStoreFactory")
            .field("scheme", &self.scheme)
            .field("capabilities", &self.capabilities)
            .finish_non_exhaustive()
    }
}
