//! Versions that differ on purpose.
//!
//! A version is a file's inode, modification time and size. Left alone all three can repeat:
//! inodes are reused at once, and the kernel's file clock ticks in milliseconds. So a writer sets
//! the time itself, to the nanosecond, and under the lock moves it past that of the file replaced.

use std::fs::File;
use std::io;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use storage_core::{Metadata, Version};

use crate::sys::{self, Stat};

pub(crate) fn of(stat: &Stat) -> Version {
    let (sign, since) = match stat.modified.duration_since(UNIX_EPOCH) {
        Ok(after) => ("", after),
        Err(before) => ("-", before.duration()),
    };
    let (inode, nanos, size) = (stat.inode, since.as_nanos(), stat.size);
    Version::new(format!("{inode:x}-{sign}{nanos:x}-{size:x}"))
}

pub(crate) fn metadata(stat: &Stat) -> Metadata {
    let mut metadata = Metadata::new(stat.size).with_modified(stat.modified);
    metadata.changed = stat.changed;
    metadata.with_version(of(stat))
}

/// The time now, but later than any that this process was given before.
pub(crate) fn unique_now() -> SystemTime {
    static LAST: Mutex<SystemTime> = Mutex::new(UNIX_EPOCH);
    let mut last = LAST.lock();
    *last = SystemTime::now().max(*last + Duration::from_nanos(100));
    *last
}

fn stamp(file: &File, time: SystemTime) -> io::Result<Stat> {
    file.set_modified(time)?;
    sys::stat_file(file)
}

/// Stamps `file` later than `time`, by the least step that its file system can store.
pub(crate) fn stamp_after(file: &File, time: SystemTime) -> io::Result<Stat> {
    const STEPS_IN_NANOS: [u64; 5] = [100, 1_000, 10_000_000, 1_000_000_000, 2_000_000_000];
    for step in STEPS_IN_NANOS.map(Duration::from_nanos) {
        let Some(later) = time.checked_add(step) else {
            break;
        };
        let stat = stamp(file, later)?;
        if stat.modified > time {
            return Ok(stat);
        }
    }
    // `time` is the last that the file system can store, and so far from the present.
    stamp(file, unique_now())
}
