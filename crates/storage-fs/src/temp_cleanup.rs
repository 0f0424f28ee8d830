//! Recognising and removing the temporary files that dead writers left.
//!
//! A writer keeps its file locked, so one that can be locked has no writer.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry};
use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use parking_lot::Mutex;
use snafu::ResultExt;
use storage_core::Result;

use crate::errors::{cannot, unless_transient};
use crate::{sys, version};

const PREFIX: &str = ".storage~tmp-";
/// Only on systems that cannot lock a directory.
pub(crate) const LOCK_FILE: &str = ".storage~lock";

/// Directories that this process has cleared.
static CLEARED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
const MAX_REMEMBERED: usize = 16_384;

/// A name for a new temporary file, which [`is_ours`] recognises.
pub(crate) fn new_name() -> String {
    let since = version::unique_now().duration_since(UNIX_EPOCH);
    let nanos = since.unwrap_or_default().as_nanos();
    format!("{PREFIX}{:x}-{nanos:016x}", std::process::id())
}

/// Whether this library made the file. Any other with a reserved name is a user's.
pub(crate) fn is_ours(entry: &DirEntry) -> bool {
    let is_hex = |text: &str| text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
    let name = entry.file_name();
    let name = name.to_str().unwrap_or_default();
    let is_named_so = match name.strip_prefix(PREFIX).and_then(|id| id.split_once('-')) {
        Some((process, time)) => {
            (1..=8).contains(&process.len()) && time.len() == 16 && is_hex(process) && is_hex(time)
        }
        None => name == LOCK_FILE && entry.metadata().is_ok_and(|file| file.len() == 0),
    };
    is_named_so && entry.file_type().is_ok_and(|kind| kind.is_file())
}

/// Clears a directory before this process first writes there, so that a job that is run again
/// leaves nothing of the run that was killed.
pub(crate) fn remove_abandoned_once(dir: &Path) -> Result<()> {
    let mut cleared = CLEARED.lock();
    if cleared.contains(dir) {
        return Ok(());
    } else if cleared.len() >= MAX_REMEMBERED {
        cleared.clear();
    }
    cleared.insert(dir.to_owned());
    drop(cleared);
    let is_temporary = |entry: &DirEntry| is_ours(entry) && entry.file_name() != LOCK_FILE;
    remove_abandoned(dir, is_temporary).inspect_err(|_| {
        CLEARED.lock().remove(dir);
    })
}

/// Removes the `chosen` files that have no writer. What may not be read or removed stays.
pub(crate) fn remove_abandoned(dir: &Path, chosen: impl Fn(&DirEntry) -> bool) -> Result<()> {
    let entries = unless_transient(fs::read_dir(dir).context(cannot("read the directory")))?;
    let entries = entries.into_iter().flatten().map_while(io::Result::ok);
    for path in entries.filter(chosen).map(|entry| entry.path()) {
        if let Some(file) =
            unless_transient(sys::open(&path).context(cannot("open a temporary file")))?
            && file.try_lock().is_ok()
        {
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}
