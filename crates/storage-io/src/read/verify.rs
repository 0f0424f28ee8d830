//! Checking a whole read against the checksum that the store holds.

use crc_fast::CrcAlgorithm;
use md5::Digest;
use storage_core::{Checksum, ChecksumAlgorithm, Error, ErrorKind, Result};

/// Takes an object's bytes in order, and compares once it has had the last.
pub(crate) struct Verifier {
    expected: Checksum,
    size: u64,
    hashed: u64,
    /// Any one of them may match.
    hashers: Vec<Hasher>,
}

#[derive(Clone)]
enum Hasher {
    Crc(Box<Crc>),
    Md5(md5::Md5),
    Sha1(sha1::Sha1),
    Sha256(sha2::Sha256),
}

/// The CRCs of pieces can be worked out side by side, and joined afterwards.
pub(crate) type Crc = crc_fast::Digest;

impl Verifier {
    pub(crate) fn new(expected: Checksum, size: u64) -> Option<Self> {
        let algorithms = std::iter::once(expected.algorithm()).chain(expected.or_by);
        Some(Self {
            hashers: algorithms.map(Hasher::new).collect::<Option<_>>()?,
            expected,
            size,
            hashed: 0,
        })
    }

    /// An empty CRC for a piece, if the checksum is one.
    pub(super) fn piece_crc(&self) -> Option<Crc> {
        let [Hasher::Crc(crc)] = &self.hashers[..] else {
            return None;
        };
        let mut piece = **crc;
        piece.reset();
        Some(piece)
    }

    /// Takes the `bytes` at `offset`, whose `crc` may be known. A reader that seeks may bring
    /// some again, or skip ahead, and so only those that come next count.
    pub(crate) fn update(&mut self, offset: u64, bytes: &[u8], crc: Option<&Crc>) -> Result<()> {
        let end = offset + bytes.len() as u64;
        if (offset..end).contains(&self.hashed) {
            let new = &bytes[(self.hashed - offset) as usize..];
            let crc = crc.filter(|_| offset == self.hashed);
            self.hashers.iter_mut().for_each(|all| all.update(new, crc));
            self.hashed = end;
        }
        // A CRC of 32 bits comes in the low half of 64.
        let matches = |all: &Hasher| all.digest().ends_with(self.expected.digest());
        if self.hashed < self.size || self.hashers.iter().any(matches) {
            return Ok(());
        }
        let algorithm = self.expected.algorithm();
        let why = format!("the bytes received do not have the {algorithm} that the store holds");
        Err(Error::new(ErrorKind::Corrupt, why).not_applied())
    }
}

impl Hasher {
    fn new(algorithm: ChecksumAlgorithm) -> Option<Self> {
        let crc = |algorithm| Self::Crc(Box::new(Crc::new(algorithm)));
        Some(match algorithm {
            ChecksumAlgorithm::Crc32 => crc(CrcAlgorithm::Crc32IsoHdlc),
            ChecksumAlgorithm::Crc32c => crc(CrcAlgorithm::Crc32Iscsi),
            ChecksumAlgorithm::Crc64Nvme => crc(CrcAlgorithm::Crc64Nvme),
            ChecksumAlgorithm::Md5 => Self::Md5(Digest::new()),
            ChecksumAlgorithm::Sha1 => Self::Sha1(Digest::new()),
            ChecksumAlgorithm::Sha256 => Self::Sha256(Digest::new()),
            _ => return None,
        })
    }

    fn update(&mut self, bytes: &[u8], crc: Option<&Crc>) {
        match (self, crc) {
            (Self::Crc(all), Some(crc)) => all.combine(crc),
            (Self::Crc(all), None) => all.update(bytes),
            (Self::Md5(all), _) => all.update(bytes),
            (Self::Sha1(all), _) => all.update(bytes),
            (Self::Sha256(all), _) => all.update(bytes),
        }
    }

    fn digest(&self) -> Vec<u8> {
        match self.clone() {
            Self::Crc(all) => all.finalize().to_be_bytes().to_vec(),
            Self::Md5(all) => all.finalize().to_vec(),
            Self::Sha1(all) => all.finalize().to_vec(),
            Self::Sha256(all) => all.finalize().to_vec(),
        }
    }
}
