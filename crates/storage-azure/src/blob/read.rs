//! Get Blob and Get Blob Properties.

use http::Method;
use storage_cloud::{Reply, wire};
use storage_core::{
    ByteRange, Bytes, Error, ErrorKind, Location, Mark, Metadata, ReadReply, ReadRequest, Result,
};

use super::{ATTRIBUTE_HEADERS, BlobStore, stored_checksum};
use crate::names;

pub(super) async fn stat(store: &BlobStore, at: &Location) -> Result<Metadata> {
    let reply = head(store, at).await?;
    let state = State::of(&reply)?;
    Ok(state.describe(reply.metadata(&ATTRIBUTE_HEADERS)?))
}

pub(super) async fn is_directory(store: &BlobStore, at: &Location) -> Result<bool> {
    Ok(shows_directory(&head(store, at).await?))
}

pub(super) async fn read(
    store: &BlobStore,
    at: &Location,
    request: &ReadRequest,
) -> Result<ReadReply> {
    match request.range {
        ByteRange::Last(_) => read_suffix(store, at, request).await,
        _ => get(store, at, request).await,
    }
}

/// Azure has no suffix ranges, so this learns the size first, and pins the read to that version.
async fn read_suffix(store: &BlobStore, at: &Location, request: &ReadRequest) -> Result<ReadReply> {
    let metadata = stat(store, at).await?;
    let range = request.resolve(&metadata)?;
    if range.is_empty() {
        return Ok(ReadReply::from_bytes(metadata, 0, Bytes::new()));
    }
    let mut pinned = request.clone();
    pinned.range = ByteRange::new(range);
    pinned.if_version = metadata.version;
    pinned.if_changed = None;
    get(store, at, &pinned).await.map_err(|error| {
        if error.kind() == ErrorKind::VersionMismatch && request.if_version.is_none() {
            let error = error.with_kind(ErrorKind::Contended);
            return error.context("the blob was replaced after its size was read");
        }
        error
    })
}

async fn get(store: &BlobStore, at: &Location, options: &ReadRequest) -> Result<ReadReply> {
    let request = store
        .on_blob(Method::GET, at)?
        .etag_read(options, wire::etag);
    let reply = store.send(&store.encryption.on_read(request)).await?;
    let state = State::of(&reply)?;
    if let Some(size) = size_if_range_is_past_end(&reply) {
        options.range.resolve(size)?;
    }
    let checksum = stored_checksum::of(&reply);
    let mut read = reply.into_read(&ATTRIBUTE_HEADERS).await?;
    read.checksum = checksum;
    read.metadata = state.describe(read.metadata);
    Ok(read)
}

async fn head(store: &BlobStore, at: &Location) -> Result<Reply> {
    let request = store.on_blob(Method::HEAD, at)?;
    store.send(&store.encryption.on_read(request)).await
}

/// Azurite answers a range that starts right at the end with no bytes, not with 416.
fn size_if_range_is_past_end(reply: &Reply) -> Option<u64> {
    let (_, size) = reply.header("content-range")?.rsplit_once('/')?;
    let is_empty = reply.header("content-length") == Some("0");
    size.parse().ok().filter(|_| is_empty)
}

fn shows_directory(reply: &Reply) -> bool {
    let is = |name: &str, value| {
        reply
            .header(name)
            .is_some_and(|v| v.eq_ignore_ascii_case(value))
    };
    let flag = format!("x-ms-meta-{}", names::DIRECTORY_FLAG);
    is("x-ms-resource-type", "directory") || is(&flag, "true") && is("content-length", "0")
}

/// What a successful reply says of the blob besides its metadata.
struct State {
    is_failed_copy: bool,
}

impl State {
    fn of(reply: &Reply) -> Result<Self> {
        if shows_directory(reply) {
            return Err(Error::new(ErrorKind::NotFound, "it is a directory"));
        }
        match reply.header("x-ms-copy-status") {
            // Until the copy ends the blob is an empty stand-in, which is no version of anything.
            Some("pending") => Err(Error::new(
                ErrorKind::Contended,
                "a copy into it is pending",
            )),
            status => Ok(Self {
                is_failed_copy: matches!(status, Some("aborted" | "failed")),
            }),
        }
    }

    fn describe(self, mut metadata: Metadata) -> Metadata {
        metadata.attributes.user.remove(stored_checksum::NAME);
        let stored = std::mem::take(&mut metadata.attributes.user).into_iter();
        let named = stored.map(|(name, value)| (names::user_metadata_name(name), value));
        metadata.attributes.user = named.collect();
        if self.is_failed_copy {
            // Azure keeps the metadata of a copy that failed, and the mark would prove it landed.
            Mark::take(&mut metadata.attributes);
        }
        metadata
    }
}
