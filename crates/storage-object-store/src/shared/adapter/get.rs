//! Gets and heads, with their conditions.

use std::ops::Range;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use storage_io::{ByteRange, Capability, Error, ErrorKind, Location, Metadata, Operation, Result};

use super::super::attributes;
use super::super::errors::to_peer;
use super::super::object_store::path::Path;
use super::super::object_store::{GetOptions, GetRange, GetResult, GetResultPayload};
use super::etag::Tags;
use super::modified::is_unchanged_since;
use super::{Adapter, object_meta};

impl Adapter {
    pub(super) async fn read(&self, path: &Path, options: &GetOptions) -> Result<GetResult> {
        let at = self.location(path);
        let operation = match options.head {
            true => Operation::Stat,
            false => Operation::Read,
        };
        let label = |error: Error| error.during(operation).at(&at);
        let range = wanted(&at, options).map_err(label)?;
        let conditions = Conditions::new(options);
        if options.head {
            let metadata = self.storage.stat(&at).await?;
            conditions.check(&at, &metadata).map_err(label)?;
            let range = range.resolve(metadata.size).map_err(label)?;
            return Ok(found(path, &at, &metadata, range, stream::empty().boxed()));
        }
        let mut read = self.storage.read(&at);
        read = match range {
            ByteRange::All => read,
            ByteRange::Between { start, end } => read.range(start..end),
            ByteRange::From(start) => read.range(start..),
            ByteRange::Last(count) => read.last(count),
        };
        if let Some(version) = conditions.if_match.as_ref().and_then(Tags::only) {
            read = read.if_version(version);
        } else if let Some(version) = conditions.lone_if_none_match()
            && self.has(&at, Capability::Versions)
        {
            read = read.if_changed(version);
        }
        let body = read.stream().await?;
        // The reply says which version it is of, so the other conditions need no request.
        let (metadata, range) = (body.metadata().clone(), body.range());
        conditions.check(&at, &metadata).map_err(label)?;
        Ok(found(path, &at, &metadata, range, body.boxed()))
    }
}

/// The range to read, unless the get is one that cannot succeed.
fn wanted(at: &Location, options: &GetOptions) -> Result<ByteRange> {
    if at.is_prefix() {
        return Err(Error::new(ErrorKind::NotFound, "this is a folder"));
    }
    if options.version.is_some() {
        let why = "only an object's current version can be read; pin it with `if_match`";
        return Err(Error::new(ErrorKind::Unsupported, why));
    }
    match &options.range {
        None => Ok(ByteRange::All),
        Some(GetRange::Bounded(range)) if range.is_empty() => {
            let why = format!("the range {range:?} holds no bytes");
            Err(Error::new(ErrorKind::RangeNotSatisfiable, why))
        }
        Some(GetRange::Bounded(range)) => Ok(ByteRange::new(range.clone())),
        Some(GetRange::Offset(start)) => Ok(ByteRange::new(*start..)),
        Some(GetRange::Suffix(count)) => Ok(ByteRange::Last(*count)),
    }
}

fn found(
    path: &Path,
    at: &Location,
    metadata: &Metadata,
    range: Range<u64>,
    body: BoxStream<'static, Result<Bytes>>,
) -> GetResult {
    let meta = object_meta(path.clone(), at, metadata);
    let path = path.clone();
    let body = body.map_err(move |error| to_peer(error, &path));
    reply!(GetResult {
        payload: GetResultPayload::Stream(body.boxed()),
        attributes: attributes::to_peer(&metadata.attributes),
        meta,
        range,
    })
}

struct Conditions<'a> {
    if_match: Option<Tags>,
    if_none_match: Option<Tags>,
    options: &'a GetOptions,
}

impl<'a> Conditions<'a> {
    fn new(options: &'a GetOptions) -> Self {
        Self {
            if_match: options.if_match.as_deref().map(Tags::parse),
            if_none_match: options.if_none_match.as_deref().map(Tags::parse),
            options,
        }
    }

    /// The version to send as `if_changed`, unless another condition's failure would go first.
    fn lone_if_none_match(&self) -> Option<&storage_io::Version> {
        let is_alone = self.if_match.is_none() && self.options.if_unmodified_since.is_none();
        self.if_none_match.as_ref()?.only().filter(|_| is_alone)
    }

    /// As in HTTP, a tag takes the place of the date beside it.
    fn check(&self, at: &Location, object: &Metadata) -> Result<()> {
        let version = object.version.as_ref();
        let is_expected = match (&self.if_match, self.options.if_unmodified_since) {
            (Some(tags), _) => tags.matches(version),
            (None, Some(since)) => is_unchanged_since(at, object, since)?,
            (None, None) => true,
        };
        if !is_expected {
            return Err(Error::new(ErrorKind::VersionMismatch, ""));
        }
        let is_known = match (&self.if_none_match, self.options.if_modified_since) {
            (Some(tags), _) => tags.matches(version),
            (None, Some(since)) => is_unchanged_since(at, object, since)?,
            (None, None) => false,
        };
        match is_known {
            true => Err(Error::new(ErrorKind::NotModified, "")),
            false => Ok(()),
        }
    }
}
