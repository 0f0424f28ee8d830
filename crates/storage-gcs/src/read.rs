//! Reading an object's stored bytes, and its metadata.

use http::Method;
use storage_cloud::{Reply, Request, checksum};
use storage_core::{
    Checksum, ChecksumAlgorithm, Location, Metadata, ReadReply, ReadRequest, Result, Version,
};

use crate::bucket::{ATTRIBUTE_HEADERS, Bucket};
use crate::generation;

const STORED_ENCODING: &str = "x-goog-stored-content-encoding";
const STORED_LENGTH: &str = "x-goog-stored-content-length";

/// What the service serves for a private object that has no `Cache-Control` of its own.
const DEFAULT_CACHE_CONTROL: &str = "private, max-age=0";

/// The XML API has no "if the generation differs", so the handle checks `if_changed` on the reply.
pub(crate) async fn bytes(bucket: &Bucket, at: &Location, read: &ReadRequest) -> Result<ReadReply> {
    let request = as_stored(bucket.object(Method::GET, at)?).range(read.range);
    let mut request = bucket.encryption.read(request);
    let pinned = read.if_version.as_ref().map(Version::as_str);
    if let Some(pinned) = pinned.filter(|version| generation::is_valid(version)) {
        request = request.header(generation::IF_MATCH, pinned);
    }
    let mut reply = bucket.send(&request).await?;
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
    read.metadata = correct(read.metadata, version);
    read.checksum = checksum;
    Ok(read)
}

/// Metadata is not encrypted with a customer's key, so this sends none.
pub(crate) async fn metadata(bucket: &Bucket, at: &Location) -> Result<Metadata> {
    let request = as_stored(bucket.object(Method::HEAD, at)?);
    let mut reply = bucket.send(&request).await?;
    reply.take_length_from(STORED_LENGTH);
    let mut metadata = reply.metadata(&ATTRIBUTE_HEADERS)?;
    if is_transcoded(&reply) {
        metadata.attributes.content_encoding = stored_encoding(&reply).map(str::to_owned);
    }
    Ok(correct(metadata, generation::of(&reply)))
}

/// It is the whole object's, also in the reply to a range.
fn stored_checksum(reply: &Reply) -> Option<Checksum> {
    let find = |name, algorithm| {
        let mut hashes = reply.header_items("x-goog-hash");
        hashes.find_map(|hash| checksum::parse(algorithm, hash.strip_prefix(name)?))
    };
    find("crc32c=", ChecksumAlgorithm::Crc32c).or_else(|| find("md5=", ChecksumAlgorithm::Md5))
}

/// Without this the service decompresses an object stored as gzip, and ignores `Range`.
fn as_stored(request: Request) -> Request {
    request.header("accept-encoding", "gzip")
}

fn is_transcoded(reply: &Reply) -> bool {
    let served = encoding(reply.header("content-encoding")).unwrap_or_default();
    reply.header(STORED_ENCODING).is_some()
        && !served.eq_ignore_ascii_case(stored_encoding(reply).unwrap_or_default())
}

fn stored_encoding(reply: &Reply) -> Option<&str> {
    encoding(reply.header(STORED_ENCODING))
}

fn encoding(header: Option<&str>) -> Option<&str> {
    header.filter(|name| !name.eq_ignore_ascii_case("identity"))
}

fn correct(mut metadata: Metadata, version: Option<Version>) -> Metadata {
    let cache_control = &mut metadata.attributes.cache_control;
    cache_control.take_if(|value| value == DEFAULT_CACHE_CONTROL);
    metadata.with_version(version)
}
