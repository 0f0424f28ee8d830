//! Reading an object, with the checksum that the store holds of it.

use http::Method;
use storage_cloud::{Reply, Request, checksum};
use storage_core::ChecksumAlgorithm::{Crc32, Crc32c, Crc64Nvme, Sha1, Sha256};
use storage_core::{
    ByteRange, Checksum, ChecksumAlgorithm, ErrorKind, Location, Metadata, ReadReply, ReadRequest,
    Result,
};

use crate::bucket::{Bucket, Target};
use crate::list;
use crate::options::ATTRIBUTES;

/// From the quickest to compute.
const CHECKSUM_HEADERS: [(&str, ChecksumAlgorithm); 5] = [
    ("x-amz-checksum-crc32c", Crc32c),
    ("x-amz-checksum-crc64nvme", Crc64Nvme),
    ("x-amz-checksum-crc32", Crc32),
    ("x-amz-checksum-sha1", Sha1),
    ("x-amz-checksum-sha256", Sha256),
];

/// A store leaves the checksum out of the reply to a range. So a whole read starts by asking for
/// everything, and hangs up on what lies past its first piece.
pub(crate) async fn bytes(bucket: &Bucket, at: &Location, read: &ReadRequest) -> Result<ReadReply> {
    if let (true, ByteRange::Between { start: 0, end }) = (read.wants_checksum, read.range) {
        let mut unranged = read.clone();
        unranged.range = ByteRange::All;
        let reply = get(bucket, at, &unranged).await?;
        let has_length = reply.header("content-length").is_some();
        match receive(reply, end).await {
            // Only a range will tell the size.
            Err(error) if !has_length && error.kind() == ErrorKind::Corrupt => {}
            outcome => return outcome,
        }
    }
    receive(get(bucket, at, read).await?, u64::MAX).await
}

pub(crate) async fn metadata(bucket: &Bucket, at: &Location) -> Result<Metadata> {
    let reply = as_stored(bucket, Method::HEAD, at, |request| request);
    reply.await?.metadata(&ATTRIBUTES)
}

async fn get(bucket: &Bucket, at: &Location, read: &ReadRequest) -> Result<Reply> {
    let send = |wants_checksum| {
        as_stored(bucket, Method::GET, at, move |request| {
            let request = request.etag_read(read, bucket.options.etag);
            match wants_checksum {
                true => request.header("x-amz-checksum-mode", "ENABLED"),
                false => request,
            }
        })
    };
    let reply = match read.wants_checksum {
        true => bucket.extras.checksum_mode.try_with(send).await?,
        false => send(false).await?,
    };
    // SeaweedFS sends a folder as an empty object with no version, and only a HEAD tells.
    if reply.header("etag") == Some("\"\"") && reply.header("content-length") == Some("0") {
        Box::pin(metadata(bucket, at)).await?;
    }
    Ok(reply)
}

/// Some look-alikes unpack an object that is stored as gzip unless the client accepts gzip, and
/// some proxies pack any object if it does. Where the two replies differ, the listed size decides.
async fn as_stored(
    bucket: &Bucket,
    method: Method,
    at: &Location,
    finish: impl Fn(Request) -> Request + Sync,
) -> Result<Reply> {
    let finish = &finish;
    let send = |accepts_gzip| {
        bucket.send(method.clone(), Target::Object(at), move |request| {
            let request = request.headers(&bucket.options.encryption.access);
            finish(request.accept_gzip(accepts_gzip))
        })
    };
    let is_gzip = |reply: &Reply| {
        let mut encodings = reply.header_items("content-encoding");
        encodings.any(|encoding| encoding.eq_ignore_ascii_case("gzip"))
    };
    let may_differ = !bucket.address.is_aws();
    let first = send(may_differ).await?;
    if !(may_differ && is_gzip(&first)) {
        return Ok(first);
    }
    // Boxed, to keep the future of every other read small.
    Box::pin(async {
        let size = |reply: &Reply| reply.metadata(&ATTRIBUTES).ok().map(|found| found.size);
        let plain = send(false).await?;
        // What is packed on the way seldom has a known size.
        if is_gzip(&plain) || size(&first).is_none() && size(&plain).is_some() {
            return Ok(plain);
        }
        let listed = list::size_of(bucket, at).await?;
        let unclear = first.malformed("the store packs or unpacks this object on the way");
        let is_stored = |reply: &Reply| listed.is_some() && size(reply) == listed;
        [first, plain].into_iter().find(is_stored).ok_or(unclear)
    })
    .await
}

async fn receive(reply: Reply, end: u64) -> Result<ReadReply> {
    let (checksum, is_range) = (stored_checksum(&reply), reply.status() == 206);
    let mut read = reply.into_read_up_to(end, &ATTRIBUTES).await?;
    // The checksum that comes with a part's range is the part's.
    read.checksum = checksum.filter(|_| !is_range || read.range == (0..read.metadata.size));
    Ok(read)
}

fn stored_checksum(reply: &Reply) -> Option<Checksum> {
    let has_parts = reply.header("etag").is_some_and(|etag| etag.contains('-'));
    let mut checksum = CHECKSUM_HEADERS
        .iter()
        .find_map(|&(name, algorithm)| checksum::parse(algorithm, reply.header(name)?))?;
    // A checksum of the parts' checksums does not always come with its `-COUNT`.
    let is_of_bytes = match reply.header("x-amz-checksum-type") {
        Some(kind) => kind.eq_ignore_ascii_case("FULL_OBJECT"),
        None => !has_parts || checksum.algorithm() == Crc64Nvme,
    };
    // moto, which alone echoes this header, computes a CRC-32 under the name of CRC-32C unless an
    // optional package is installed.
    if checksum.algorithm() == Crc32c && reply.header("x-amz-sdk-checksum-algorithm").is_some() {
        checksum.or_by = Some(Crc32);
    }
    is_of_bytes.then_some(checksum)
}
