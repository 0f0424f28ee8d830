//! Digests of what is uploaded, and those that a store holds. One that would take over a
//! millisecond or so is worked out off the caller's thread.

use ::base64::Engine;
use crc_fast::CrcAlgorithm::Crc32Iscsi;
use md5::Digest;
use storage_core::{Checksum, ChecksumAlgorithm, Error, ErrorKind, PartReceipt, Payload, Result};
use storage_http::runtime;

/// The longest payloads that are worked on in the caller's thread.
const INLINE_HASH: u64 = 256 << 10;
const INLINE_CRC: u64 = 8 << 20;

/// The MD5 digest, in base64.
pub async fn md5(data: &Payload) -> String {
    compute(data, INLINE_HASH, |data| {
        let mut digest = md5::Md5::new();
        data.chunks().iter().for_each(|chunk| digest.update(chunk));
        base64(&digest.finalize())
    })
    .await
}

/// The CRC-32C.
pub async fn crc32c(data: &Payload) -> u32 {
    compute(data, INLINE_CRC, |data| {
        let mut digest = crc_fast::Digest::new(Crc32Iscsi);
        data.chunks().iter().for_each(|chunk| digest.update(chunk));
        digest.finalize() as u32
    })
    .await
}

/// A part's receipt that holds its length and CRC-32C, for [`total`].
pub async fn receipt(part: &Payload) -> PartReceipt {
    PartReceipt(format!("{} {}", part.len(), crc32c(part).await))
}

/// The size and CRC-32C of all parts together, from each [`receipt`].
pub fn total(receipts: &[PartReceipt]) -> Result<(u64, u32)> {
    let sum = receipts.iter().try_fold((0u64, 0), |(size, crc), receipt| {
        let (length, part_crc) = receipt.0.split_once(' ')?;
        let (length, part_crc) = (length.parse().ok()?, part_crc.parse().ok()?);
        let crc = crc_fast::checksum_combine(Crc32Iscsi, crc.into(), part_crc, length);
        Some((size.checked_add(length)?, crc as u32))
    });
    sum.ok_or_else(|| {
        Error::new(ErrorKind::Corrupt, "a receipt is not this upload's").not_applied()
    })
}

/// Reads a checksum in base64. Anything else, such as a checksum of parts' checksums with its
/// `-COUNT`, is none.
pub fn parse(algorithm: ChecksumAlgorithm, text: &str) -> Option<Checksum> {
    let digest = ::base64::engine::general_purpose::STANDARD.decode(text.trim());
    Checksum::new(algorithm, digest.ok()?)
}

/// Standard base64, padded.
pub fn base64(bytes: &[u8]) -> String {
    ::base64::engine::general_purpose::STANDARD.encode(bytes)
}

pub(crate) fn sha256_of(pieces: &[impl AsRef<[u8]>]) -> [u8; 32] {
    let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
    for piece in pieces {
        digest.update(piece.as_ref());
    }
    let mut bytes = [0; 32];
    bytes.copy_from_slice(digest.finish().as_ref());
    bytes
}

async fn compute<T: Send + 'static>(data: &Payload, inline: u64, digest: fn(&Payload) -> T) -> T {
    if data.len() > inline
        && let Ok(runtime) = runtime::background()
    {
        let shared = data.clone();
        if let Ok(value) = runtime.spawn_blocking(move || digest(&shared)).await {
            return value;
        }
    }
    digest(data)
}
