//! Copies of one version of a file.

use std::time::Duration;

use snafu::ResultExt;
use storage_core::{CopyRequest, Error, ErrorKind, Result, Version};

use crate::errors::cannot;
use crate::key_path::KeyPath;
use crate::temp_file::TempFile;
use crate::{read, sys};

/// How much is copied between two looks at whether the caller still waits.
const CHUNK: u64 = 32 << 20;

/// Stops once it is no longer wanted: a process that is ending cannot wait for a large file, and
/// would leave its temporary copy behind.
pub(crate) fn copy(
    from: &KeyPath,
    to: KeyPath,
    request: &CopyRequest,
    lock_timeout: Duration,
    is_wanted: impl Fn() -> bool,
) -> Result<Version> {
    let (source, metadata) = read::open(from)?;
    let replaced = || Error::new(ErrorKind::NotFound, "the source was replaced");
    if metadata.version != request.source.version {
        return Err(replaced());
    }
    let (write, stat) = (
        &request.write,
        sys::stat_file(&source).context(cannot("look at the file"))?,
    );
    let mut temp = TempFile::start(to, &write.attributes, &write.condition, Some((from, &stat)))?;
    while temp.append_file(&source, CHUNK)? == CHUNK {
        if !is_wanted() {
            return Err(Error::new(ErrorKind::Unknown, "the copy was cancelled").not_applied());
        }
    }
    if !read::is_unchanged(&source, metadata.version.as_ref())? {
        return Err(replaced());
    }
    temp.sync()?;
    temp.publish(&write.condition, lock_timeout)
}
