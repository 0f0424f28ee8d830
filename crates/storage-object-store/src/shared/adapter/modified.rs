//! An object's time of writing, with a fingerprint below the millisecond.
//!
//! DataFusion files footers and statistics under a path with no bucket, and checks an entry by size
//! and time alone. Stores keep that time in seconds. Without the fingerprint, a file would get the
//! footer of its twin in another bucket, or of the version that it replaced.

use std::time::UNIX_EPOCH;

use chrono::{DateTime, TimeDelta, Timelike, Utc};
use storage_io::{Error, ErrorKind, Location, Metadata, Result, Version};

const NANOS_PER_MILLI: u32 = 1_000_000;

/// The same in every process, and through every adapter that reaches `at`.
pub(super) fn last_modified(at: &Location, object: &Metadata) -> DateTime<Utc> {
    let version = object.version.as_ref().map_or("", Version::as_str);
    let fingerprint = crc_fast::crc32_iscsi(format!("{at} {version}").as_bytes()) % NANOS_PER_MILLI;
    let time = stored(object).unwrap_or_default();
    let nanos = time.timestamp_subsec_millis() * NANOS_PER_MILLI + fingerprint;
    time.with_nanosecond(nanos).unwrap_or(time)
}

/// Another time in the object's own millisecond may be an earlier version's, so it is a change.
pub(super) fn is_unchanged_since(
    at: &Location,
    object: &Metadata,
    since: DateTime<Utc>,
) -> Result<bool> {
    let why = "the store does not say when this object was written";
    let time = stored(object).ok_or_else(|| Error::new(ErrorKind::Unsupported, why))?;
    Ok(time.timestamp_millis() < since.timestamp_millis()
        || [time, last_modified(at, object)].contains(&since))
}

/// `DateTime::from` panics on a time that is out of its range, and a store can give one.
fn stored(object: &Metadata) -> Option<DateTime<Utc>> {
    let epoch = DateTime::UNIX_EPOCH;
    match object.modified?.duration_since(UNIX_EPOCH) {
        Ok(after) => epoch.checked_add_signed(TimeDelta::from_std(after).ok()?),
        Err(before) => epoch.checked_sub_signed(TimeDelta::from_std(before.duration()).ok()?),
    }
}
