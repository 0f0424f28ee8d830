//! Reading: the options, and starting again when the object changes underfoot.

mod buffer;
mod cached;
mod cached_blocks;
mod collect;
mod fetch;
mod pace;
mod plan;
mod ranges;
mod reader;
mod source;
mod stream;
pub(crate) mod verify;

use std::ops::{Range, RangeBounds};
use std::sync::Arc;

use bytes::Bytes;
use cached::CacheUse;
use futures::future::BoxFuture;
use plan::Plan;
pub use reader::Reader;
use source::Source;
use storage_core::{ByteRange, Capability, ErrorKind, Metadata, Result, Version};
pub use stream::ReadStream;

use crate::call::Call;
use crate::request::{Attempts, Replay, Target};

/// A read, from [`Storage::read`](crate::Storage::read). Await it for the bytes.
///
/// The bytes are always of one version. If the object is replaced before any is handed over,
/// the read starts again. A read of a whole object is `Corrupt` unless it has the checksum that
/// the store holds.
#[derive(Debug)]
#[must_use = "a read does nothing until it is awaited"]
pub struct Read {
    call: Call,
    options: ReadOptions,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct ReadOptions {
    range: ByteRange,
    if_version: Option<Version>,
    if_changed: Option<Version>,
    known_size: Option<u64>,
    cache: CacheUse,
}

impl Read {
    pub(crate) fn new(call: Call) -> Self {
        Self {
            call,
            options: ReadOptions::default(),
        }
    }

    /// Reads only these offsets. A range over the end is trimmed, and an empty one is empty. One
    /// that starts at or past the end is `RangeNotSatisfiable`.
    pub fn range(mut self, range: impl RangeBounds<u64>) -> Self {
        self.options.range = ByteRange::new(range);
        self
    }

    /// Reads only the last `count` bytes, or all of a smaller object.
    pub fn last(mut self, count: u64) -> Self {
        self.options.range = ByteRange::Last(count);
        self
    }

    /// Fails with `VersionMismatch` if the object has another version.
    pub fn if_version(mut self, version: impl Into<Version>) -> Self {
        self.options.if_version = Some(version.into());
        self
    }

    /// Fails with `NotModified` if the object still has this version.
    pub fn if_changed(mut self, version: impl Into<Version>) -> Self {
        self.options.if_changed = Some(version.into());
        self
    }

    /// Gives the object's size, which saves a large read one round trip. A wrong size costs
    /// time, not correctness.
    pub fn known_size(mut self, size: u64) -> Self {
        self.options.known_size = Some(size);
        self
    }

    /// Has the store confirm any cached bytes, even if the key matches `cache.immutable`.
    pub fn fresh(mut self) -> Self {
        self.options.cache = CacheUse::Checked;
        self
    }

    /// The bytes, and the metadata of the version that they are from.
    pub async fn with_metadata(self) -> Result<(Bytes, Metadata)> {
        let range = self.options.range;
        self.run(move |source, plan| async move {
            let bytes = collect::collect(&source, range, plan).await?;
            Ok((bytes, source.metadata().await?.clone()))
        })
        .await
    }

    /// The bytes of each range, in the order given, in place of any [`range`](Self::range).
    /// Ranges may overlap, and near neighbours share a request.
    pub fn ranges<I: IntoIterator<Item = Range<u64>>>(
        mut self,
        ranges: I,
    ) -> impl Future<Output = Result<Vec<Bytes>>> + Send + use<I> {
        let ranges: Arc<[Range<u64>]> = ranges.into_iter().collect();
        self.options.range = ranges::sole_span(&ranges);
        self.run(move |source, plan| {
            let ranges = ranges.clone();
            async move { ranges::read(&source, &ranges, plan).await }
        })
    }

    /// The bytes as a stream, in bounded memory.
    pub async fn stream(self) -> Result<ReadStream> {
        let range = self.options.range;
        self.run(move |source, plan| ReadStream::open(source, range, plan))
            .await
    }

    /// The bytes as a seekable reader, whose position 0 is the start of the range. On a store
    /// that gives no versions it can only be read in order.
    pub async fn reader(self) -> Result<Reader> {
        let range = self.options.range;
        self.run(move |source, plan| async move {
            let only_request = match plan.has_versions {
                true => None,
                false => Some(ReadStream::open(source.clone(), range, plan).await?),
            };
            if plan.has_versions {
                Box::pin(cached::pin(&source, plan)).await?;
                source.metadata().await?.require_version()?;
            }
            Reader::new(source, range, only_request).await
        })
        .await
    }

    async fn run<T, F, R>(self, read: R) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
        R: Fn(Arc<Source>, Plan) -> F + Send + 'static,
    {
        let options = self.options;
        let work = |target| of_one_version(target, options, read);
        self.call.on_object(work).await
    }
}

impl IntoFuture for Read {
    type Output = Result<Bytes>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let range = self.options.range;
        Box::pin(
            self.run(
                move |source, plan| async move { collect::collect(&source, range, plan).await },
            ),
        )
    }
}

/// Streams a whole object, for a copy.
pub(crate) async fn stream_whole(target: Target) -> Result<ReadStream> {
    let open = |source, plan| ReadStream::open(source, ByteRange::All, plan);
    // Its source may be deleted next, so only a version is proof enough.
    let has_proof = target.has(Capability::Versions) && target.has(Capability::Remote);
    let options = ReadOptions {
        cache: if has_proof {
            CacheUse::Checked
        } else {
            CacheUse::None
        },
        ..ReadOptions::default()
    };
    of_one_version(target, options, open).await
}

/// Runs `read`, and again with fewer assumptions whenever one of them fails.
async fn of_one_version<T, F>(
    target: Target,
    mut given: ReadOptions,
    read: impl Fn(Arc<Source>, Plan) -> F,
) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    use ErrorKind::{Contended, RangeNotSatisfiable, TooLarge, Unsupported, VersionMismatch};

    if given.if_version.is_some() || given.if_changed.is_some() {
        target.require(Capability::Versions, "reads by version")?;
    }
    let mut plan = Plan::new(&target, given.known_size);
    let mut restarts = Attempts::new(Replay::Harmless);
    loop {
        let options = ReadOptions {
            known_size: plan.known_size,
            ..given.clone()
        };
        let source = Source::new(target.clone(), options.clone());
        let error = match read(source.clone(), plan).await {
            Ok(value) => return Ok(value),
            Err(error) => error.not_applied(),
        };
        match error.kind() {
            _ if cached::is_to_blame(&source) => given.cache = CacheUse::None,
            VersionMismatch | RangeNotSatisfiable | TooLarge if plan.known_size.is_some() => {
                plan.known_size = None;
            }
            Unsupported if plan.has_versions && source.seen().is_some() => {
                plan.has_versions = false
            }
            // Only the object's own churn stands in the way, so a later try may succeed.
            VersionMismatch if options.if_version.is_none() => {
                let error = error.with_kind(Contended);
                restarts.failed(&target, error).await?;
            }
            _ => return Err(error),
        }
    }
}
