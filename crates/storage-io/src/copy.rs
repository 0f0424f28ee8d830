//! Copying and renaming, within a store where it can and through the handle where not.

use futures::TryStreamExt;
use futures::future::BoxFuture;
use storage_core::{
    Capability, Condition, CopyRequest, Effect, Error, ErrorKind, Metadata, Result, WriteId,
};

use crate::Written;
use crate::call::Call;
use crate::copied_source::CopiedSource;
use crate::read::stream_whole;
use crate::request::{Attempts, Lane, Replay, Target, is_declined};
use crate::same_object::{is_same_object, proves_same_object, share_marks};
use crate::write::{Transfer, WriteOptions, attributes, publish, require_condition};

/// A copy, from [`Storage::copy`](crate::Storage::copy).
///
/// The copy is of one version, and has its attributes if the destination stores any. Tags are
/// not copied.
#[derive(Debug)]
#[must_use = "a copy does nothing until it is awaited"]
pub struct CopyObject(CopyArgs);

/// A rename, from [`Storage::rename`](crate::Storage::rename).
#[derive(Debug)]
#[must_use = "a rename does nothing until it is awaited"]
pub struct Rename(CopyArgs);

/// How a rename was done.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Renamed {
    /// Whether it was one step. If not, both objects existed for a while.
    pub atomic: bool,
}

#[derive(Debug)]
struct CopyArgs {
    from: Call,
    to: Call,
    options: CopyOptions,
}

#[derive(Debug, Default)]
pub(crate) struct CopyOptions {
    pub(crate) condition: Condition,
    /// For a source that has none.
    pub(crate) content_type: Option<&'static str>,
}

impl CopyArgs {
    fn new(from: Call, to: Call) -> Self {
        let options = CopyOptions::default();
        Self { from, to, options }
    }

    fn run<T, F>(self, work: fn(Target, Target, CopyOptions) -> F) -> BoxFuture<'static, Result<T>>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        Box::pin(self.to.on_object(move |to| async move {
            let from = self.from.object()?;
            require_condition(&to, &self.options.condition)?;
            work(from, to, self.options).await
        }))
    }
}

impl CopyObject {
    /// Also gives the source as it was copied.
    pub(crate) async fn with(mut self, options: CopyOptions) -> Result<(Written, Metadata)> {
        self.0.options = options;
        let copy = self.0.run(|from, to, options| async move {
            let (written, source) = copy(&from, &to, &options, None).await?;
            Ok((written, source.metadata))
        });
        copy.await
    }

    pub(crate) fn new(from: Call, to: Call) -> Self {
        Self(CopyArgs::new(from, to))
    }

    /// Fails with `AlreadyExists` if there is an object at the destination.
    pub fn if_absent(mut self) -> Self {
        self.0.options.condition = Condition::IfAbsent;
        self
    }
}

impl IntoFuture for CopyObject {
    type Output = Result<Written>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.0
            .run(|from, to, options| async move { Ok(copy(&from, &to, &options, None).await?.0) })
    }
}

impl Rename {
    pub(crate) fn with(mut self, options: CopyOptions) -> Self {
        self.0.options = options;
        self
    }

    pub(crate) fn new(from: Call, to: Call) -> Self {
        Self(CopyArgs::new(from, to))
    }

    /// Fails with `AlreadyExists` if there is an object at the destination.
    pub fn if_absent(mut self) -> Self {
        self.0.options.condition = Condition::IfAbsent;
        self
    }
}

impl IntoFuture for Rename {
    type Output = Result<Renamed>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.0.run(rename)
    }
}

async fn rename(from: Target, to: Target, options: CopyOptions) -> Result<Renamed> {
    let condition = &options.condition;
    from.require(Capability::Delete, "deletes")
        .map_err(|e| from.label(e))?;
    if is_same_object(&from, &to) {
        // A copy and a delete would lose it.
        copy(&from, &to, &options, None).await?;
        return Ok(Renamed { atomic: true });
    }
    let is_one_store = from.store.id == to.store.id;
    if is_one_store && to.has(Capability::AtomicRename) {
        let attempt = || to.backend().rename(&from.location, &to.location, condition);
        match to.request(Replay::Unsafe, Lane::Single, 0, attempt).await {
            Ok(()) => return Ok(Renamed { atomic: true }),
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(from.label(error)),
            Err(error) if !is_declined(&error) => return Err(error),
            Err(_) => {}
        }
    }
    // A store that copies by itself knows its keys apart.
    let may_be_one = !(is_one_store && to.has(Capability::Copy));
    if may_be_one && proves_same_object(&from, &to, condition).await? {
        return Ok(Renamed { atomic: true });
    }
    let id = (may_be_one && share_marks(&from, &to)).then(WriteId::random);
    let (_, copied) = copy(&from, &to, &options, id).await?;
    match copied.delete(&from, id).await {
        Ok(()) => Ok(Renamed { atomic: false }),
        Err(error) => {
            let error = error.context("the copy was made, but its source was not deleted");
            Err(from.label(error.with_effect(Effect::Unknown)))
        }
    }
}

/// Gives the copy, which is marked with `id`, and what it is of.
async fn copy(
    from: &Target,
    to: &Target,
    options: &CopyOptions,
    id: Option<WriteId>,
) -> Result<(Written, CopiedSource)> {
    let mut restarts = Attempts::new(Replay::Harmless);
    if is_same_object(from, to) || from.store.id == to.store.id && to.has(Capability::Copy) {
        let stat = async || from.stat().await.map_err(|error| from.label(error));
        let (mut source, _) = stat().await?;
        loop {
            let error = match copy_within(from, to, options, &source).await {
                Ok(written) => return Ok((written, CopiedSource::new(source))),
                Err(error) if is_declined(&error) => break,
                Err(error) if error.kind() == ErrorKind::NotFound => error,
                Err(error) => return Err(error),
            };
            // Only the store's own copy keeps all that it has, such as a file's mode. But some
            // stores refuse it though the source has not changed.
            let (now, _) = stat().await?;
            if now.version == std::mem::replace(&mut source, now.clone()).version {
                break;
            }
            restarts
                .failed(from, error.with_kind(ErrorKind::Contended))
                .await?;
        }
    }
    loop {
        let stream = stream_whole(from.clone())
            .await
            .map_err(|e| from.label(e))?;
        let mut options = options.to_write(to, stream.metadata());
        options.id = id;
        let mut source = CopiedSource::new(stream.metadata().clone());
        let stream = stream.inspect_ok(|bytes| source.note(bytes));
        match Transfer::new(to.clone(), options)?
            .write_stream(stream)
            .await
        {
            Ok(written) => return Ok((written, source)),
            // The destination has no version condition, so it is the source that changed.
            Err(error) if error.kind() == ErrorKind::VersionMismatch => {
                restarts
                    .failed(from, error.with_kind(ErrorKind::Contended))
                    .await?;
            }
            Err(error) => return Err(error),
        }
    }
}

async fn copy_within(
    from: &Target,
    to: &Target,
    options: &CopyOptions,
    source: &Metadata,
) -> Result<Written> {
    if is_same_object(from, to) {
        return match options.condition.refusal() {
            Some(kind) => Err(Error::new(kind, "")),
            None => Ok(Written::new(to, source.size, source.version.clone())),
        };
    }
    let marked = options.to_write(to, source).marked(to, false);
    let request = CopyRequest::new(source.clone(), marked.request.clone());
    let attempt = || to.backend().copy(&from.location, &to.location, &request);
    publish(to, &marked, source.size, 0, attempt).await
}

impl CopyOptions {
    fn to_write(&self, to: &Target, source: &Metadata) -> WriteOptions {
        let mut options = WriteOptions::default();
        options.request.condition = self.condition.clone();
        if to.has(Capability::Attributes) {
            let mut kept = attributes::for_copy(&source.attributes, &to.location);
            kept.content_type = kept.content_type.or(self.content_type.map(str::to_owned));
            options.request.attributes = kept;
        }
        options.size_hint = Some(source.size);
        options
    }
}
