//! Reading an object's stored bytes, and its metadata.

use http::Method;
use storage_cloud::{Reply, Request, checksum};
use storage_core::{
    Checksum, ChecksumAlgorithm, ErrorKind, Location, Metadata, ReadReply, ReadRequest, Result,
    Version,
};

use crate::bucket::{ATTRIBUTE_HEADERS, Bucket};
use crate::{generation, resource};

const STORED_ENCODING: &str = "x-goog-stored-content-encoding";
const STORED_LENGTH: &str = "x-goog-stored-content-length";

/// What the service serves for a private object that has no `Cache-Control` of its own.
const DEFAULT_CACHE_CONTROL: &str = "private, max-age=0";

/// Only the XML API gives an object's attributes with its bytes. It has no "if the generation
/// differs", so the handle checks `if_changed` on the reply.
pub(crate) async fn bytes(bucket: &Bucket, at: &Location, read: &ReadRequest) -> Result<ReadReply> {
    let mut request = bucket.xml_object(Method::GET, at)?;
    let pinned = read.if_version.as_ref().map(Version::as_str);
    if let Some(pinned) = pinned.filter(|version| generation::is_valid(version)) {
        request = request.header("x-goog-if-generation-match", pinned);
    }
    match download(bucket, request, read).await {
        // Boxed, to keep the future of every other read small.
        Err(error) if bucket.lacks_xml_call(&error) => Box::pin(by_json(bucket, at, read)).await,
        outcome => outcome,
    }
}

async fn by_json(bucket: &Bucket, at: &Location, read: &ReadRequest) -> Result<ReadReply> {
    let found = metadata(bucket, at).await;
    if let Err(error) = &found {
        bucket.rule_out_missing(error, at).await?;
    }
    let found = found?;
    let request = bucket.object(Method::GET, at)?.query("alt", "media");
    let downloaded = download(bucket, request, read).await;
    let mut reply = downloaded.map_err(|error| match error.status() {
        // The next attempt finds out whether it has gone since.
        Some(404) => error.with_kind(ErrorKind::Contended),
        _ => error,
    })?;
    let Metadata { size, version, .. } = &reply.metadata;
    if *size == found.size && (version.is_none() || *version == found.version) {
        reply.metadata = found;
    }
    Ok(reply)
}

async fn download(bucket: &Bucket, request: Request, read: &ReadRequest) -> Result<ReadReply> {
    // Without this the service decompresses an object stored as gzip, and ignores `Range`.
    let request = request.accept_gzip(true).range(read.range);
    let mut reply = bucket.send(&bucket.encryption.read(request)).await?;
    if is_transcoded(&reply) {
        return Err(reply.malformed(
            "the body is not in the encoding that the object is stored in; a proxy may have changed it",
        ));
    }
    if reply.status() == 200 && reply.header("content-length").is_none() {
        reply.take_length_from(STORED_LENGTH);
    }
    let (version, checksum) = (generation::of(&reply), stored_checksum(&reply));
    let mut read = reply.into_read(&ATTRIBUTE_HEADERS).await?;
    let cache_control = &mut read.metadata.attributes.cache_control;
    cache_control.take_if(|value| value == DEFAULT_CACHE_CONTROL);
    (read.metadata.version, read.checksum) = (version, checksum);
    Ok(read)
}

/// Metadata is not encrypted with a customer's key, so this sends none.
pub(crate) async fn metadata(bucket: &Bucket, at: &Location) -> Result<Metadata> {
    let reply = bucket.send(&bucket.object(Method::GET, at)?).await?;
    let malformed = reply.malformed("the reply does not describe the object");
    resource::metadata(&reply.json().await?, at.key()).ok_or(malformed)
}

/// The metadata, if there is an object.
pub(crate) async fn find(bucket: &Bucket, at: &Location) -> Result<Option<Metadata>> {
    match metadata(bucket, at).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

/// It is the whole object's, also in the reply to a range.
fn stored_checksum(reply: &Reply) -> Option<Checksum> {
    let find = |name, algorithm| {
        let mut hashes = reply.header_items("x-goog-hash");
        hashes.find_map(|hash| checksum::parse(algorithm, hash.strip_prefix(name)?))
    };
    find("crc32c=", ChecksumAlgorithm::Crc32c).or_else(|| find("md5=", ChecksumAlgorithm::Md5))
}

fn is_transcoded(reply: &Reply) -> bool {
    let served = reply.header("content-encoding").unwrap_or("identity");
    let stored = reply.header(STORED_ENCODING);
    stored.is_some_and(|stored| !stored.eq_ignore_ascii_case(served))
}
