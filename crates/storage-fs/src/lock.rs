//! The lock that every change to a directory's objects takes.
//!
//! It belongs to the operating system, so it holds across processes and a killed holder frees it.
//! It is held from the check of a condition to the rename, and never while data is written.

use std::time::{Duration, Instant};
use std::{io, thread};

use storage_core::{Condition, Error, ErrorKind, Result};

use crate::errors::failed;
use crate::sys::{Dir, Lock};

const FIRST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

/// Takes the lock of `dir`, or gives `Contended` once `lock_timeout` has passed. On a file system
/// with no locks, a change with no condition goes ahead without one.
pub(crate) fn lock<'a>(
    dir: &'a Dir,
    condition: &Condition,
    lock_timeout: Duration,
) -> Result<Option<Lock<'a>>> {
    let started = Instant::now();
    let mut pause = FIRST_PAUSE;
    // Polling, as a blocking wait has no deadline, and would last as long as a stopped holder.
    loop {
        match dir.try_lock() {
            Ok(Some(lock)) => return Ok(Some(lock)),
            Ok(None) if started.elapsed() < lock_timeout => thread::sleep(pause),
            Ok(None) => {
                let why =
                    format!("another writer has held its directory's lock for {lock_timeout:?}");
                return Err(Error::new(ErrorKind::Contended, why));
            }
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                return match condition {
                    Condition::None => Ok(None),
                    _ => Err(failed("keep a condition without file locks", error)),
                };
            }
            Err(error) => return Err(failed("lock the directory", error)),
        }
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
    }
}
