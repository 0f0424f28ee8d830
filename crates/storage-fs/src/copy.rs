//! Copies of one version of a file.

use std::time::Duration;

use storage_core::{CopyRequest, Error, ErrorKind, Result, Version};

use crate::draft::Draft;
use crate::errors::Step;
use crate::place::Place;
use crate::{read, sys};

/// How much is copied between two looks at whether the caller still waits.
const STRETCH: u64 = 32 << 20;

/// Stops once it is no longer wanted: a process that is ending cannot wait for a large file, and
/// would leave its temporary copy behind.
pub(crate) fn copy(
    from: &Place,
    to: Place,
    request: &CopyRequest,
    patience: Duration,
    is_wanted: impl Fn() -> bool,
) -> Result<Version> {
    let (source, metadata) = read::open(from)?;
    let replaced = || Error::new(ErrorKind::NotFound, "the source was replaced");
    if metadata.version != request.source.version {
        return Err(replaced());
    }
    let (write, stat) = (
        &request.write,
        sys::stat_file(&source).step("look at the file")?,
    );
    let mut draft = Draft::start(to, &write.attributes, &write.condition, Some((from, &stat)))?;
    while draft.append_file(&source, STRETCH)? == STRETCH {
        if !is_wanted() {
            return Err(Error::new(ErrorKind::Unknown, "the copy was cancelled").not_applied());
        }
    }
    if !read::is_unchanged(&source, metadata.version.as_ref())? {
        return Err(replaced());
    }
    draft.sync()?;
    draft.publish(&write.condition, patience)
}
