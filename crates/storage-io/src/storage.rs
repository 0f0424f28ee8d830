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
///
/// # Errors
///
/// Besides the kinds that it names, any call that takes a location can give these:
///
/// - `InvalidLocation`, or `UnknownScheme` if no backend for the scheme is linked.
/// - `PermissionDenied` outside the handle's allowed schemes or prefix, or from the store.
/// - Another kind of the class `Configuration`, for a wrong setting, bucket or credential.
/// - `Unsupported` for what the store cannot do: see [`capabilities`](Self::capabilities).
/// - A `Transient` kind, once retries have run out, or `Corrupt` for a malformed reply.
///
/// After a failed change, look at [`Error::effect`] first: `Unknown` means that it may have landed.
#[derive(Clone)]
pub struct Storage {
    pub(crate) router: Arc<Router>,
}

impl Storage {
    /// A handle with default settings, on the global registry. Cloud credentials come from the
    /// environment.
    ///
    /// It cannot fail: credentials are looked for at the first request.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// let storage = Storage::new();
    /// storage.write("mem://lake/a", "hello").await?;
    /// # Ok(()) }
    /// ```
    pub fn new() -> Self {
        Self::builder().build().expect("the defaults are valid")
    }

    /// A handle configured by Iceberg-style properties. Foreign ones are ignored, unless one says
    /// where a store's data goes, who writes it or how it is encrypted: calls to that store are
    /// then `InvalidConfig`.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # fn main() -> Result<()> {
    /// let storage = Storage::from_properties([("retry.max-attempts", "3")])?;
    /// assert!(Storage::from_properties([("retry.max-attempts", "many")]).is_err());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `InvalidConfig`, which names the key, for a bad value or two spellings of a key that
    /// disagree.
    pub fn from_properties(
        properties: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self> {
        Self::builder().properties(properties).build()
    }

    /// Starts configuring a handle.
    ///
    /// It cannot fail: [`StorageBuilder::build`] checks the settings.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # fn main() -> Result<()> {
    /// let storage = Storage::builder().allow_schemes(["mem"]).build()?;
    /// # Ok(()) }
    /// ```
    pub fn builder() -> StorageBuilder {
        StorageBuilder::default()
    }

    /// Starts configuring a handle from this one's settings, layers and registry.
    ///
    /// It cannot fail: [`StorageBuilder::build`] checks the settings.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// let impatient = storage.to_builder().properties([("retry.max-attempts", "1")]).build()?;
    /// # Ok(()) }
    /// ```
    pub fn to_builder(&self) -> StorageBuilder {
        StorageBuilder::resume(self.router.config.clone(), self.router.registry.clone())
    }

    /// Reads an object, or parts of it.
    ///
    /// A read gives bytes of one version: if the object is replaced before any byte is handed over,
    /// the read starts again. A range over the end is trimmed, and an empty one is empty.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// storage.write("mem://lake/a", "hello").await?;
    /// assert_eq!(storage.read("mem://lake/a").await?, "hello");
    /// assert_eq!(storage.read("mem://lake/a").range(1..3).await?, "el");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - `NotFound` if there is no such object.
    /// - `RangeNotSatisfiable` if a range starts at or past the end.
    /// - `VersionMismatch` if `if_version` fails, or the object is replaced under a stream.
    /// - `NotModified` if `if_changed` names the current version.
    /// - `Corrupt` if a whole object fails its checksum. A stream gives that in place of its last
    ///   bytes.
    /// - `TooLarge` if one buffer for the result cannot be allocated.
    /// - Those of [any call](Self#errors).
    pub fn read(&self, location: impl IntoLocation) -> Read {
        Read::new(self.call(Operation::Read, location))
    }

    /// Writes an object from bytes in memory.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// storage.write("mem://lake/head", "1").if_absent().await?;
    /// let again = storage.write("mem://lake/head", "2").if_absent().await;
    /// assert_eq!(again.unwrap_err().kind(), ErrorKind::AlreadyExists);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - `AlreadyExists` if `if_absent` fails, and `VersionMismatch` if `if_version` does. The
    ///   write did not apply.
    /// - `Unsettled` if a refusal may be the echo of this very write: see [`settle`](Self::settle).
    /// - `TooLarge` if the object, its metadata or its tags pass a limit.
    /// - Those of [any call](Self#errors), whose effect may be `Unknown`.
    pub fn write(&self, location: impl IntoLocation, data: impl Into<Payload>) -> Write<Payload> {
        Write::new(self.call(Operation::Write, location), data.into())
    }

    /// Writes an object from a stream. If the stream fails, nothing is published.
    ///
    /// Each item is a `Result<Bytes, E>`, where `E` is `std::io::Error` or this crate's [`Error`].
    /// For a stream of plain `Bytes`, pass `stream.map(Ok::<_, Error>)`.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// let items: [std::io::Result<Bytes>; 2] = [Ok("hel".into()), Ok("lo".into())];
    /// let written = storage.write_stream("mem://lake/a", futures::stream::iter(items)).await?;
    /// assert_eq!(written.size, 5);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The first error of the stream, or those of [`write`](Self::write). `Contended` if the store
    /// discarded the upload, as a stream cannot be sent again.
    pub fn write_stream<E: Into<Error> + 'static>(
        &self,
        location: impl IntoLocation,
        data: impl Stream<Item = Result<Bytes, E>> + Send + 'static,
    ) -> Write<Streamed> {
        let source = Streamed(data.map_err(Into::into).boxed());
        Write::new(self.call(Operation::Write, location), source)
    }

    /// Opens a [`Writer`](crate::Writer), to write an object bit by bit.
    ///
    /// A writer that fails or is dropped before `close` publishes nothing, and aborts its upload.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// let mut writer = storage.writer("mem://lake/a").await?;
    /// writer.put("hel").await?;
    /// writer.put("lo").await?;
    /// assert_eq!(writer.close().await?.size, 5);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Opening gives those of [any call](Self#errors). The writer's `put` and `close` give those of
    /// [`write_stream`](Self::write_stream).
    pub fn writer(&self, location: impl IntoLocation) -> Write<Incremental> {
        Write::new(self.call(Operation::Write, location), Incremental)
    }

    /// Finds out what became of a write whose effect was unknown. Costs one request.
    ///
    /// Take `write` from [`Error::pending_write`]. To settle after a cancel or a crash, choose the
    /// id yourself and record it before you write.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// let (at, id) = (Location::parse("mem://lake/v7")?, WriteId::random());
    /// storage.write(&at, "7").if_absent().id(id).await?;
    ///
    /// let outcome = storage.settle(&PendingWrite::new(at, id, Condition::IfAbsent)).await?;
    /// assert!(matches!(outcome, Settlement::Landed(_)));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [any call](Self#errors). A store that cannot tell gives [`Settlement::Unknown`],
    /// which is no error.
    pub async fn settle(&self, write: &PendingWrite) -> Result<Settlement> {
        let call = self.call(Operation::Settle, &write.location);
        let write = write.clone();
        call.on_object(|target| async move { crate::write::settle(&target, &write).await })
            .await
    }

    /// The size, version and attributes of an object. A folder is `NotFound`.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// storage.write("mem://lake/a", "hello").await?;
    /// assert_eq!(storage.stat("mem://lake/a").await?.size, 5);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `NotFound` if there is no such object, or those of [any call](Self#errors).
    pub async fn stat(&self, location: impl IntoLocation) -> Result<Metadata> {
        let call = self.call(Operation::Stat, location);
        call.on_object(|target| async move { Ok(target.stat().await?.0) })
            .await
    }

    /// Whether there is an object at `location`. Any failure but `NotFound` is an error.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// assert!(!storage.exists("mem://lake/missing").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [any call](Self#errors).
    pub async fn exists(&self, location: impl IntoLocation) -> Result<bool> {
        match self.stat(location).await {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Lists a folder: `t` and `t/` both mean `t/`. A missing one has nothing in it.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// storage.write("mem://lake/t/x/a", "").await?;
    /// assert!(storage.list("mem://lake/t").await?[0].is_prefix());
    ///
    /// let objects = storage.list("mem://lake/t").recursive().await?;
    /// assert_eq!(objects[0].location.key(), "t/x/a");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - `InvalidLocation` for what holds data but has no valid key. A stream gives it after its
    ///   last entry.
    /// - `Corrupt` if the store's pages repeat or never end.
    /// - Those of [any call](Self#errors).
    pub fn list(&self, prefix: impl IntoLocation) -> List {
        List::new(self.call(Operation::List, prefix))
    }

    /// Deletes an object. Deleting what is absent succeeds.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// storage.write("mem://lake/a", "").await?;
    /// storage.delete("mem://lake/a").await?;
    /// assert!(!storage.exists("mem://lake/a").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// With `if_version`, `VersionMismatch` if the object has changed or is gone. Otherwise those
    /// of [any call](Self#errors).
    pub fn delete(&self, location: impl IntoLocation) -> Delete {
        Delete::new(self.call(Operation::Delete, location))
    }

    /// Deletes objects of any stores, in batches where a store has them. One failure does not
    /// stop the rest, and the error then carries the [`DeleteReport`].
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// let report = storage.delete_many(["mem://lake/a", "nowhere://lake/b"]).await;
    /// let report = report.unwrap_or_else(DeleteReport::from);
    /// assert_eq!((report.deleted, report.failed.len()), (1, 1));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The first failure, which is one of [any call](Self#errors).
    pub fn delete_many<L: IntoLocation, I: IntoIterator<Item = L>>(
        &self,
        locations: I,
    ) -> impl Future<Output = Result<DeleteReport>> + Send + use<L, I> {
        let locations = locations.into_iter().map(|at| at.to_location()).collect();
        crate::delete::many(self.router.clone(), locations)
    }

    /// Deletes everything in a folder, markers included. It follows no symbolic link.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// storage.write("mem://lake/t/a", "").await?;
    /// storage.write("mem://lake/t2/a", "").await?;
    /// assert_eq!(storage.delete_prefix("mem://lake/t").await?.deleted, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `InvalidLocation` for a whole store without `allow_root`. Otherwise it goes on after a
    /// failure of [`list`](Self::list) or [`delete`](Self::delete), and then gives the first, from
    /// which `DeleteReport::from` takes them all.
    pub fn delete_prefix(&self, prefix: impl IntoLocation) -> DeletePrefix {
        DeletePrefix::new(self.call(Operation::Delete, prefix))
    }

    /// Copies an object with its attributes, within a store or between any two.
    ///
    /// Attributes are kept where the destination stores them. Tags are not copied.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// storage.write("mem://lake/a", "hello").await?;
    /// storage.copy("mem://lake/a", "mem://backup/a").if_absent().await?;
    /// assert_eq!(storage.read("mem://backup/a").await?, "hello");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `NotFound` if there is no source, or those of [`read`](Self::read) and
    /// [`write`](Self::write).
    pub fn copy(&self, from: impl IntoLocation, to: impl IntoLocation) -> CopyObject {
        let operation = Operation::Copy;
        CopyObject::new(self.call(operation, from), self.call(operation, to))
    }

    /// Moves an object: in one step where the store can, or else by a copy and a delete.
    ///
    /// Before it deletes the source, it checks that the source has not changed. A conditional
    /// delete makes those two steps one; without it they are a round trip apart.
    ///
    /// A rename onto another name of the same object, as through a second DNS name, a second user
    /// or a link, never loses it. To tell, a rename between two stores stats its destination first.
    /// If that has the source's size and time, it writes an empty `KEY.probe-ID` beside it, looks
    /// for that beside the source, and deletes it. Where doubt remains and the store has no
    /// metadata, it waits 2 s, so that a copy onto the source would change the source's time.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// storage.write("mem://lake/a", "hello").await?;
    /// assert!(storage.rename("mem://lake/a", "mem://lake/b").await?.atomic);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`copy`](Self::copy) and [`delete`](Self::delete), or `Unsettled` if the source
    /// changed after it was copied: both objects then stay. Any failure after the copy has the
    /// effect `Unknown`.
    pub fn rename(&self, from: impl IntoLocation, to: impl IntoLocation) -> Rename {
        let operation = Operation::Rename;
        Rename::new(self.call(operation, from), self.call(operation, to))
    }

    /// A request that anyone can make, without credentials, for the next `valid_for`.
    ///
    /// ```no_run
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// let hour = std::time::Duration::from_secs(3600);
    /// let request = storage.presign("s3://lake/a", PresignMethod::Get, hour).await?;
    /// println!("GET {} with {:?}", request.url, request.headers);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `Unsupported` if the store or the credential cannot sign, `InvalidConfig` if the store
    /// allows no such lifetime, or those of [any call](Self#errors).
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
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// assert!(storage.capabilities("mem://lake/")?.has(Capability::CreateIfAbsent));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`properties`](Self::properties). `InvalidConfig` if the store's settings are
    /// wrong, and `CredentialsMissing` if credentials were vended for other prefixes only.
    pub fn capabilities(&self, location: impl IntoLocation) -> Result<Capabilities> {
        let location = location.to_location()?;
        let store = self.router.store(&location).map_err(|e| e.at(&location))?;
        Ok(store.capabilities())
    }

    /// The properties in force at `location`, secrets included.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # fn main() -> Result<()> {
    /// let storage = Storage::builder().scope("mem://slow/", [("io.stall-timeout", "2m")]).build()?;
    /// assert_eq!(storage.properties("mem://slow/a")?.get("io.stall-timeout"), Some("2m"));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `InvalidLocation`, `UnknownScheme`, or `PermissionDenied` outside the handle's allowed
    /// schemes or prefix.
    pub fn properties(&self, location: impl IntoLocation) -> Result<Properties> {
        let location = location.to_location()?;
        self.router
            .properties(&location)
            .map_err(|e| e.at(&location))
    }

    /// Whether `location` is `folder` or lies in it, under any alias of the scheme and any
    /// spelling that the backend knows for the store. It makes no request, so follows no link.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// assert!(storage.is_within("memory://lake/t/a", "mem://lake/t")?);
    /// assert!(!storage.is_within("mem://lake/t2/a", "mem://lake/t")?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `InvalidLocation` or `UnknownScheme`, for either argument.
    pub fn is_within(
        &self,
        location: impl IntoLocation,
        folder: impl IntoLocation,
    ) -> Result<bool> {
        self.router
            .is_within(&location.to_location()?, &folder.to_location()?)
    }

    /// The properties that hold outside every scope, secrets included.
    ///
    /// It cannot fail.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # fn main() -> Result<()> {
    /// let storage = Storage::from_properties([("io.part-size", "8MiB")])?;
    /// assert_eq!(storage.base_properties().get("io.part-size"), Some("8MiB"));
    /// # Ok(()) }
    /// ```
    pub fn base_properties(&self) -> &Properties {
        &self.router.config.base.properties
    }

    /// The keys that each backend declares.
    ///
    /// It cannot fail.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// for key in storage.declared_keys().iter().flatten() {
    ///     println!("{}", key.name());
    /// }
    /// # Ok(()) }
    /// ```
    pub fn declared_keys(&self) -> Vec<Vec<Key>> {
        let declared = self.router.registry.declared_keys();
        declared.into_iter().map(|(_, keys)| keys).collect()
    }

    /// The schemes that this handle serves, sorted.
    ///
    /// It cannot fail.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// assert!(storage.schemes().contains(&"mem".to_owned()));
    /// # Ok(()) }
    /// ```
    pub fn schemes(&self) -> Vec<String> {
        self.router.schemes()
    }

    /// The counters of this handle, its clones, and the handles scoped from it.
    ///
    /// It cannot fail. Each accessor of [`Metrics`] gives [`Counters`](crate::Counters).
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// storage.write("mem://lake/a", "hello").await?;
    /// assert!(storage.read("mem://lake/missing").await.is_err());
    ///
    /// let metrics = storage.metrics();
    /// assert_eq!(metrics.total().calls, 2);
    /// assert_eq!(metrics.operation(Operation::Write).bytes_written, 5);
    /// assert_eq!(metrics.errors(Operation::Read, ErrorKind::NotFound).calls, 1);
    /// # Ok(()) }
    /// ```
    pub fn metrics(&self) -> Metrics {
        self.router.resources.meter.snapshot()
    }

    pub(crate) fn with_router(router: Router) -> Self {
        Self {
            router: Arc::new(router),
        }
    }

    pub(crate) fn call(&self, operation: Operation, location: impl IntoLocation) -> Call {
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
