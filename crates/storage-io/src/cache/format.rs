//! Format 1 of the cache's files: their names, what they hold, and their checksum.

use std::fmt;
use std::time::SystemTime;

use crc_fast::{CrcAlgorithm, Digest as Crc};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use storage_core::{Attributes, Checksum, ChecksumAlgorithm, Metadata, Version, WriteId};

/// The folder in `cache.dir` that holds this format.
pub(super) const FOLDER: &str = "storage-cache-1";
/// Objects are kept in blocks of this size, one to a file. No file holds more, but for its checksum.
pub(crate) const BLOCK: u64 = 256 << 10;
pub(super) const CHECKSUM_SIZE: usize = 8;

/// A hash, so that no name on disk shows a key or a secret.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Id(u128);

impl Id {
    pub(super) fn of<'a>(parts: impl IntoIterator<Item = &'a str>) -> Self {
        let mut hash = Sha256::new();
        for part in parts {
            hash.update((part.len() as u64).to_be_bytes());
            hash.update(part);
        }
        let start = hash.finalize().into_iter().take(16);
        Self(start.fold(0, |id, byte| id << 8 | u128::from(byte)))
    }

    pub(super) fn and(self, part: &str) -> Self {
        Self::of([&*self.to_string(), part])
    }

    pub(super) fn random() -> Self {
        Self::of([&*WriteId::random().to_string()])
    }

    /// One of about a million values.
    pub(super) fn bucket(self) -> u32 {
        self.0 as u32 >> 12
    }

    pub(super) fn is_name(text: &str) -> bool {
        text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// A file: the folder of its object, and its name there.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Slot {
    pub(super) object: Id,
    pub(super) name: Id,
}

impl Slot {
    /// What follows `content` in the file. It covers the names, so a misplaced file fails it too.
    pub(super) fn checksum(self, content: &[u8]) -> [u8; CHECKSUM_SIZE] {
        let mut crc = Crc::new(CrcAlgorithm::Crc64Nvme);
        crc.update(&self.object.0.to_be_bytes());
        crc.update(&self.name.0.to_be_bytes());
        crc.update(content);
        crc.finalize().to_be_bytes()
    }
}

/// Names the blocks of one state of an object.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Series(pub(super) Id);

impl Series {
    pub(super) fn of(address: Id, metadata: &Metadata) -> Self {
        let state = (metadata.size, &metadata.version, time(metadata));
        Self(address.and(&serde_json::json!(state).to_string()))
    }

    pub(super) fn block(self, index: u64) -> Id {
        self.0.and(&index.to_string())
    }
}

/// What the store last said of an object. It is stored as JSON.
#[derive(Serialize, Deserialize)]
pub(crate) struct Head {
    pub(super) address: Id,
    pub(crate) series: Series,
    pub(crate) size: u64,
    pub(crate) version: Option<Version>,
    /// Nanoseconds since 1970.
    modified: Option<i64>,
    attributes: Attributes,
    /// Whether a read has asked the store for the object's checksum.
    pub(crate) was_checksum_asked: bool,
    /// Its algorithms, and its digest.
    pub(super) checksum: Option<(Vec<String>, Vec<u8>)>,
    /// The credentials that the store has let read this state, if the key is immutable.
    pub(super) readers: Vec<Id>,
}

impl Head {
    pub(super) fn new(address: Id, series: Series, metadata: &Metadata) -> Self {
        Self {
            address,
            series,
            size: metadata.size,
            version: metadata.version.clone(),
            modified: time(metadata),
            attributes: metadata.attributes.clone(),
            was_checksum_asked: false,
            checksum: None,
            readers: Vec::new(),
        }
    }

    pub(crate) fn is_of(&self, metadata: &Metadata) -> bool {
        (self.size, &self.version, self.modified)
            == (metadata.size, &metadata.version, time(metadata))
    }

    pub(crate) fn metadata(&self) -> Metadata {
        let modified = self.modified.and_then(|nanos| {
            let distance = std::time::Duration::from_nanos(nanos.unsigned_abs());
            match nanos {
                0.. => SystemTime::UNIX_EPOCH.checked_add(distance),
                _ => SystemTime::UNIX_EPOCH.checked_sub(distance),
            }
        });
        Metadata::new(self.size)
            .with_version(self.version.clone())
            .with_modified(modified)
            .with_attributes(self.attributes.clone())
    }

    pub(super) fn set_checksum(&mut self, checksum: &Checksum) {
        let algorithms = std::iter::once(checksum.algorithm()).chain(checksum.or_by);
        let names = algorithms.map(|algorithm| algorithm.to_string());
        self.checksum = Some((names.collect(), checksum.digest().to_vec()));
    }

    pub(crate) fn checksum(&self) -> Option<Checksum> {
        use ChecksumAlgorithm::{Crc32, Crc32c, Crc64Nvme, Md5, Sha1, Sha256};
        let all = [Crc32, Crc32c, Crc64Nvme, Md5, Sha1, Sha256];
        let named = |name: &String| all.into_iter().find(|it| it.to_string() == *name);
        let (names, digest) = self.checksum.as_ref()?;
        let mut checksum = Checksum::new(named(names.first()?)?, digest.clone())?;
        checksum.or_by = names.get(1).and_then(named);
        Some(checksum)
    }
}

fn time(metadata: &Metadata) -> Option<i64> {
    match metadata.modified?.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => i64::try_from(after.as_nanos()).ok(),
        Err(before) => Some(-i64::try_from(before.duration().as_nanos()).ok()?),
    }
}
