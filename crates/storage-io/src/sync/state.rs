//! What a listing shows of an object, and how far that vouches for its bytes.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use storage_core::{Checksum, ChecksumAlgorithm, Metadata, Version};

use crate::copied_source::is_recent;
use crate::same_object::CLOCK_GRAIN;

/// More than a tick of the clock by which a kernel stamps files.
const KERNEL_TICK: Duration = Duration::from_millis(20);

/// Names one state of a source together with one of its destination.
pub(super) type Fingerprint = [u8; 16];

/// Times are nanoseconds since 1970.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct State {
    pub(super) size: u64,
    modified: Option<i64>,
    changed: Option<i64>,
    version: Option<Version>,
}

impl From<Metadata> for State {
    fn from(metadata: Metadata) -> Self {
        Self {
            size: metadata.size,
            modified: metadata.modified.map(nanos),
            changed: metadata.changed.map(nanos),
            version: metadata.version,
        }
    }
}

impl State {
    /// Whether a read found the object as it was listed. Its time may be less exact there.
    pub(super) fn is_still(&self, read: &Metadata) -> bool {
        (self.size, &self.version, self.changed)
            == (read.size, &read.version, read.changed.map(nanos))
    }

    /// Whether the object has been written since it was listed.
    pub(super) fn is_rewritten(&self, now: Metadata) -> bool {
        let now = Self::from(now);
        self.version != now.version || !self.looks_like(&now)
    }

    /// For how long after it was listed the object could be written again, and list the same.
    /// `None` is for ever.
    pub(super) fn blind_time(&self) -> Option<Duration> {
        let time = match (self.changed, &self.version) {
            (None, Some(_)) => return Some(Duration::ZERO),
            (Some(changed), _) if changed % 1_000_000_000 != 0 => return Some(KERNEL_TICK),
            _ => self.changed.or(self.modified)?,
        };
        Some(
            match is_recent(UNIX_EPOCH + Duration::from_nanos(time.max(0) as u64)) {
                true => CLOCK_GRAIN,
                false => Duration::ZERO,
            },
        )
    }

    /// Whether the next write will show, however soon it comes after one of ours.
    pub(super) fn shows_next_write(&self) -> bool {
        self.version.is_some() && self.blind_time().is_some_and(|time| time < CLOCK_GRAIN)
    }

    pub(super) fn fingerprint(&self, destination: &Self) -> Fingerprint {
        // The reply to a write has a version, but no time.
        let time = destination
            .modified
            .filter(|_| destination.version.is_none());
        let both = (
            self,
            destination.size,
            time,
            destination.changed,
            &destination.version,
        );
        Md5::digest(postcard::to_stdvec(&both).expect("plain data serializes")).into()
    }

    /// Whether the listings alone prove the bytes equal, for objects of one size.
    pub(super) fn has_same_bytes_as(&self, other: &Self) -> bool {
        self.size == 0
            || self
                .digest()
                .is_some_and(|digest| Some(digest) == other.digest())
    }

    /// Whether they could be one object, seen through two stores.
    pub(super) fn looks_like(&self, other: &Self) -> bool {
        let is_near = |(a, b): (i64, i64)| Duration::from_nanos(a.abs_diff(b)) <= CLOCK_GRAIN;
        self.size == other.size && self.modified.zip(other.modified).is_none_or(is_near)
    }

    /// The version as an MD5, if it has that form. It may yet be something else.
    pub(super) fn md5(&self) -> Option<Checksum> {
        let number = u128::from_str_radix(self.digest()?, 16).ok()?;
        Checksum::new(ChecksumAlgorithm::Md5, number.to_be_bytes())
    }

    /// A version of 128 bits, with or without a count of parts. Two are not equal by chance.
    fn digest(&self) -> Option<&str> {
        let text = self.version.as_ref()?.as_str().trim_matches('"');
        let hex = text.split_once('-').map_or(text, |(hex, _)| hex);
        let is_digest = hex.len() == 32 && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
        // Some servers give every object a row of zeroes.
        (is_digest && hex.bytes().any(|byte| byte != b'0')).then_some(text)
    }
}

fn nanos(time: SystemTime) -> i64 {
    match time.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_nanos() as i64,
        Err(before) => (before.duration().as_nanos() as i64).wrapping_neg(),
    }
}
