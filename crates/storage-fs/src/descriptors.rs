//! Which files may stay open between calls when file descriptors are short.
//!
//! Jobs that each keep one descriptor while they wait for another could use up all, and wait for
//! ever. So streamed reads leave half of them alone, and uploads the last few. The system gives out
//! the lowest free number, so a descriptor's number tells how many the whole process has in use.

use std::fs::File;

use storage_core::{Error, ErrorKind, Result};

use crate::sys;

const MOST_LEFT_BY_UPLOADS: u64 = 32;

/// If not, a stream opens its file again for each chunk.
pub(crate) fn may_keep_for_read(file: &File) -> bool {
    sys::descriptor_and_limit(file).is_none_or(|(number, limit)| number < limit / 2)
}

/// An upload cannot close its file, whose lock shows it to be alive, so it waits to start.
pub(crate) fn keep_for_upload(file: &File) -> Result<()> {
    match sys::descriptor_and_limit(file) {
        Some((number, limit)) if number + MOST_LEFT_BY_UPLOADS.min(limit / 8) >= limit => {
            let why = format!("the process has nearly all of its {limit} file descriptors in use");
            Err(Error::new(ErrorKind::RateLimited, why).with_code("EMFILE"))
        }
        _ => Ok(()),
    }
}
