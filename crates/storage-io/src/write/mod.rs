//! Writing: the options that bytes, streams and writers share.

pub(crate) mod attributes;
mod options;
mod part_sender;
mod parts;
mod settle;
mod transfer;
mod upload;
mod writer;

use std::fmt;

use futures::future::BoxFuture;
pub(crate) use options::{WriteOptions, require_condition};
pub(crate) use parts::{MAX_PART_SIZE, MIN_PART_SIZE};
use settle::EarlierAttempt;
pub use settle::Settlement;
pub(crate) use settle::{publish, settle};
use storage_core::{
    Attributes, Body, Condition, Location, Payload, PendingWrite, Result, Version, WriteId,
};
pub(crate) use transfer::Transfer;
pub use writer::Writer;

use crate::call::Call;
use crate::request::Target;

/// An object that was written, durably.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Written {
    /// Where it is.
    pub location: Location,
    /// Its size in bytes.
    pub size: u64,
    /// Its version, where the store gives one.
    pub version: Option<Version>,
}

impl Written {
    pub(crate) fn new(target: &Target, size: u64, version: Option<Version>) -> Self {
        Self {
            location: target.location.clone(),
            size,
            version,
        }
    }
}

/// A write whose bytes come from `S`. Set its options, then await it.
///
/// An option that the store cannot honour is `Unsupported` before anything is sent. Once the
/// publishing request has started, a cancelled write may still land.
#[derive(Debug)]
#[must_use = "a write does nothing until it is awaited"]
pub struct Write<S> {
    call: Call,
    options: WriteOptions,
    source: S,
}

/// The source of a [`Write`] from a stream.
pub struct Streamed(pub(crate) Body);

/// The source of a [`Write`] that gives a [`Writer`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Incremental;

impl fmt::Debug for Streamed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Streamed")
    }
}

impl<S> Write<S> {
    pub(crate) fn new(call: Call, source: S) -> Self {
        Self {
            call,
            options: WriteOptions::default(),
            source,
        }
    }

    /// Fails with `AlreadyExists` if there is an object.
    pub fn if_absent(self) -> Self {
        self.condition(Condition::IfAbsent)
    }

    /// Fails with `VersionMismatch` unless the object is there, with this version.
    pub fn if_version(self, version: impl Into<Version>) -> Self {
        self.condition(Condition::IfVersion(version.into()))
    }

    /// Sets the condition, in place of any other.
    pub fn condition(mut self, condition: Condition) -> Self {
        self.options.request.condition = condition;
        self
    }

    /// Says about how many bytes will come, so that parts can be sized. Give it above 40 GiB.
    pub fn size_hint(mut self, bytes: u64) -> Self {
        self.options.size_hint = Some(bytes);
        self
    }

    /// Supplies the write's id, so that it can be settled after a cancel or a crash.
    ///
    /// Use an id for one content only. To send the write again, use [`repeat`](Self::repeat).
    pub fn id(mut self, id: WriteId) -> Self {
        self.options.id = Some(id);
        self
    }

    /// Sends again, with its id and condition, a write whose outcome is unknown. The bytes must
    /// be the same.
    ///
    /// The result covers both calls: success if either landed, and `NotApplied` only if neither
    /// did.
    pub fn repeat(mut self, earlier: &PendingWrite) -> Self {
        self.options.is_repeat = true;
        self.id(earlier.id).condition(earlier.condition.clone())
    }

    /// Sets all attributes at once.
    pub fn attributes(mut self, attributes: Attributes) -> Self {
        self.options.request.attributes = attributes;
        self
    }

    /// Sets the `Content-Type`.
    pub fn content_type(mut self, value: impl Into<String>) -> Self {
        self.options.request.attributes.content_type = Some(value.into());
        self
    }

    /// Sets the `Content-Encoding`. The bytes are stored and read back as given.
    pub fn content_encoding(mut self, value: impl Into<String>) -> Self {
        self.options.request.attributes.content_encoding = Some(value.into());
        self
    }

    /// Sets the `Content-Disposition`.
    pub fn content_disposition(mut self, value: impl Into<String>) -> Self {
        self.options.request.attributes.content_disposition = Some(value.into());
        self
    }

    /// Sets the `Content-Language`.
    pub fn content_language(mut self, value: impl Into<String>) -> Self {
        self.options.request.attributes.content_language = Some(value.into());
        self
    }

    /// Sets the `Cache-Control`.
    pub fn cache_control(mut self, value: impl Into<String>) -> Self {
        self.options.request.attributes.cache_control = Some(value.into());
        self
    }

    /// Adds user metadata. A name is letters, digits, `_` and `-`, and is stored in lower case.
    /// A value is printable ASCII, and is stored without outer spaces.
    pub fn metadata(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let user = &mut self.options.request.attributes.user;
        user.insert(name.into(), value.into());
        self
    }

    /// Adds a tag.
    pub fn tag(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.request.tags.insert(name.into(), value.into());
        self
    }
}

impl IntoFuture for Write<Payload> {
    type Output = Result<Written>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(self.call.on_object(|target| async move {
            self.options.check(&target)?;
            let earlier = EarlierAttempt::new(&target, &self.options);
            let written = transfer::write_payload(target, self.options, self.source).await;
            earlier.check(written).await
        }))
    }
}

impl IntoFuture for Write<Streamed> {
    type Output = Result<Written>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(self.call.on_object(|target| async move {
            self.options.check(&target)?;
            let earlier = EarlierAttempt::new(&target, &self.options);
            let written = Transfer::new(target, self.options)?
                .write_stream(self.source.0)
                .await;
            earlier.check(written).await
        }))
    }
}

impl IntoFuture for Write<Incremental> {
    type Output = Result<Writer>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            let transfer = self.call.object().and_then(|target| {
                self.options.check(&target)?;
                let earlier = EarlierAttempt::new(&target, &self.options);
                Ok((Transfer::new(target, self.options)?, earlier))
            });
            let (transfer, earlier) = transfer.map_err(|error| self.call.label(error))?;
            Ok(Writer::new(self.call, transfer, earlier))
        })
    }
}
