//! The checksum of a whole blob.
//!
//! Azure keeps the MD5 of a blob that came in one request, and nothing for one made of blocks. An
//! MD5 cannot be worked out in parallel, so such a blob gets a CRC-32C in its metadata instead.
//! Format 1 of the value is `1.SIZE.CRC`, with the CRC in base64.

use storage_cloud::{Reply, Request, checksum};
use storage_core::{Checksum, ChecksumAlgorithm};

/// No user's name is stored so, as one that starts with `esc1_` is escaped.
pub(super) const NAME: &str = "esc1_crc32c";
const HEADER: &str = "x-ms-meta-esc1_crc32c";

pub(super) fn attach(commit: Request, size: u64, crc: u32) -> Request {
    let crc = checksum::base64(&crc.to_be_bytes());
    commit.header(HEADER, format!("1.{size}.{crc}"))
}

pub(super) fn of(reply: &Reply) -> Option<Checksum> {
    // The `Content-MD5` of a range is the range's.
    let (md5, size) = match reply.header("content-range") {
        Some(range) => ("x-ms-blob-content-md5", range.rsplit('/').next()),
        None => ("content-md5", reply.header("content-length")),
    };
    // Another client may have carried the metadata over to other bytes. If it sent them in one
    // request, there is an MD5; if in blocks, the size tells most such values apart.
    let md5 = reply.header(md5);
    let md5 = md5.and_then(|md5| checksum::parse(ChecksumAlgorithm::Md5, md5));
    md5.or_else(|| {
        let crc = reply
            .header(HEADER)?
            .strip_prefix(&format!("1.{}.", size?))?;
        checksum::parse(ChecksumAlgorithm::Crc32c, crc)
    })
}
