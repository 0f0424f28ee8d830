//! The handle and its verbs.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use storage_core::{
    Capabilities, Capability, Error, ErrorKind, IntoLocation, Key, Metadata, Operation, Payload,
    PendingWrite, PresignMethod, Presigned, Properties, Result,
};

use crate::call::Call;
use crate::request::{Lane, Replay, Target};
use crate::router::Router;
use crate::{
    CopyObject, Delete, DeletePrefix, DeleteReport, Incremental, List, Metrics, Read, Rename,
    Settlement, StorageBuilder, Streamed, Write,
};

/// Reads and writes any location whose scheme has a backend.
///
/// A handle is cheap to clone, serves any number of buckets, and may be used from several
/// runtimes. Clones share connections, credentials, budgets and counters. Most verbs give a
/// builder: set its options, then await it.
#[derive(Clone)]
pub struct Storage {
    pub(crate) router: Arc<Router>,
}

impl Storage {
    /// A handle with default settings, on the global registry. Cloud credentials come from the
    /// environment.
    pub fn new() -> Self {
        Self::builder().build().expect("the defaults are valid")
    }

    /// A handle configured by Iceberg-style properties. Foreign ones are ignored.
    pub fn from_properties(
        properties: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self> {
        Self::builder().properties(properties).build()
    }

    /// Starts configuring a handle.
    pub fn builder() -> StorageBuilder {
        StorageBuilder::default()
    }

    /// Starts configuring a handle from this one's settings, layers and registry.
    pub fn to_builder(&self) -> StorageBuilder {
        StorageBuilder::resume(self.router.config.clone(), self.router.registry.clone())
    }

    /// Reads an object, or parts of it.
    pub fn read(&self, location: impl IntoLocation) -> Read {
        Read::new(self.call(Operation::Read, location))
    }

    /// Writes an object from bytes in memory.
    pub fn write(&self, location: impl IntoLocation, data: impl Into<Payload>) -> Write<Payload> {
        Write::new(self.call(Operation::Write, location), data.into())
    }

    /// Writes an object from a stream. If the stream fails, nothing is published.
    pub fn write_stream<E: Into<Error> + 'static>(
        &self,
        location: impl IntoLocation,
        data: impl Stream<Item = Result<Bytes, E>> + Send + 'static,
    ) -> Write<Streamed> {
        let source = Streamed(data.map_err(Into::into).boxed());
        Write::new(self.call(Operation::Write, location), source)
    }

    /// Opens a [`Writer`](crate::Writer), to write an object bit by bit.
    pub fn writer(&self, location: impl IntoLocation) -> Write<Incremental> {
        Write::new(self.call(Operation::Write, location), Incremental)
    }

    /// Finds out what became of a write whose effect was unknown. Costs one request.
    pub async fn settle(&self, write: &PendingWrite) -> Result<Settlement> {
        let call = self.call(Operation::Settle, &write.location);
        let write = write.clone();
        call.on_object(|target| async move { crate::write::settle(&target, &write).await })
            .await
    }

    /// The size, version and attributes of an object. A folder is `NotFound`.
    pub async fn stat(&self, location: impl IntoLocation) -> Result<Metadata> {
        let call = self.call(Operation::Stat, location);
        call.on_object(|target| async move { Ok(target.stat().await?.0) })
            .await
    }

    /// Whether there is an object at `location`. Any failure but `NotFound` is an error.
    pub async fn exists(&self, location: impl IntoLocation) -> Result<bool> {
        match self.stat(location).await {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Lists a folder: `t` and `t/` both mean `t/`. A missing one has nothing in it.
    pub fn list(&self, prefix: impl IntoLocation) -> List {
        List::new(self.call(Operation::List, prefix))
    }

    /// Deletes an object. Deleting what is absent succeeds.
    pub fn delete(&self, location: impl IntoLocation) -> Delete {
        Delete::new(self.call(Operation::Delete, location))
    }

    /// Deletes objects of any stores, in batches where a store has them. One failure does not
    /// stop the rest, and the error then carries the [`DeleteReport`].
    pub fn delete_many<L: IntoLocation, I: IntoIterator<Item = L>>(
        &self,
        locations: I,
    ) -> impl Future<Output = Result<DeleteReport>> + Send + use<L, I> {
        let locations = locations.into_iter().map(|at| at.to_location()).collect();
        crate::delete::many(self.router.clone(), locations)
    }

    /// Deletes everything in a folder, markers included. It follows no symbolic link.
    pub fn delete_prefix(&self, prefix: impl IntoLocation) -> DeletePrefix {
        DeletePrefix::new(self.call(Operation::Delete, prefix))
    }

    /// Copies an object with its attributes, within a store or between any two.
    pub fn copy(&self, from: impl IntoLocation, to: impl IntoLocation) -> CopyObject {
        let operation = Operation::Copy;
        CopyObject::new(self.call(operation, from), self.call(operation, to))
    }

    /// Moves an object: in one step where the store can, or else by a copy and a delete.
    pub fn rename(&self, from: impl IntoLocation, to: impl IntoLocation) -> Rename {
        let operation = Operation::Rename;
        Rename::new(self.call(operation, from), self.call(operation, to))
    }

    /// A request that anyone can make, without credentials, for the next `valid_for`.
    pub async fn presign(
        &self,
        location: impl IntoLocation,
        method: PresignMethod,
        valid_for: Duration,
    ) -> Result<Presigned> {
        let presign = move |target: Target| async move {
            target.require(Capability::Presign, "presigned URLs")?;
            let attempt = || {
                target
                    .backend()
                    .presign(&target.location, method, valid_for)
            };
            target
                .request(Replay::Harmless, Lane::Single, 0, attempt)
                .await
        };
        self.call(Operation::Presign, location)
            .on_object(presign)
            .await
    }

    /// What the store at `location` can do. Makes no request.
    pub fn capabilities(&self, location: impl IntoLocation) -> Result<Capabilities> {
        let location = location.to_location()?;
        let store = self.router.store(&location).map_err(|e| e.at(&location))?;
        Ok(store.capabilities())
    }

    /// The properties in force at `location`, secrets included.
    pub fn properties(&self, location: impl IntoLocation) -> Result<Properties> {
        let location = location.to_location()?;
        self.router
            .properties(&location)
            .map_err(|e| e.at(&location))
    }

    /// Whether `location` is `folder` or lies in it, under any alias of the scheme and any
    /// spelling that the backend knows for the store. It makes no request, so follows no link.
    pub fn is_within(
        &self,
        location: impl IntoLocation,
        folder: impl IntoLocation,
    ) -> Result<bool> {
        self.router
            .is_within(&location.to_location()?, &folder.to_location()?)
    }

    /// The properties that hold outside every scope, secrets included.
    pub fn base_properties(&self) -> &Properties {
        &self.router.config.base.properties
    }

    /// The keys that each backend declares.
    pub fn declared_keys(&self) -> Vec<Vec<Key>> {
        let declared = self.router.registry.declared_keys();
        declared.into_iter().map(|(_, keys)| keys).collect()
    }

    /// The schemes that this handle serves, sorted.
    pub fn schemes(&self) -> Vec<String> {
        self.router.schemes()
    }

    /// The counters of this handle, its clones, and the handles scoped from it.
    pub fn metrics(&self) -> Metrics {
        self.router.resources.metrics.lock().clone()
    }

    pub(crate) fn with_router(router: Router) -> Self {
        Self {
            router: Arc::new(router),
        }
    }

    fn call(&self, operation: Operation, location: impl IntoLocation) -> Call {
        Call {
            router: self.router.clone(),
            operation,
            location: location.to_location(),
        }
    }
}

impl Default for Storage {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage")
            .field("schemes", &self.schemes())
            .field("properties", &self.router.config.base.properties)
            .field("scopes", &self.router.config.scopes.len())
            .finish_non_exhaustive()
    }
}
