//! The runtime that drives connections and renewals.
//!
//! A pooled connection belongs to the runtime that opened it. On a caller's runtime it would
//! hang every other caller once that runtime idled, ended or got busy computing.

use std::num::NonZero;
use std::sync::OnceLock;
use std::time::Instant;

use storage_core::{Error, ErrorKind, Result};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::time::Sleep;

/// Enough to decrypt what a fast network card delivers.
const MAX_THREADS: usize = 8;

/// The process's background runtime, started on first use.
pub fn background() -> Result<&'static Handle> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime.handle());
    }
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let started = Builder::new_multi_thread()
        // The callers need the other half. With more threads than cores, small calls queue.
        .worker_threads(cores.div_ceil(2).min(MAX_THREADS))
        .thread_name("storage-io")
        .enable_all()
        .build()
        .map_err(|error| {
            Error::new(ErrorKind::Unknown, "cannot start the I/O threads")
                .with_source(error)
                .not_applied()
        })?;
    let mut spare = Some(started);
    let runtime = RUNTIME.get_or_init(|| spare.take().expect("taken only here"));
    if let Some(lost_the_race) = spare {
        lost_the_race.shutdown_background();
    }
    Ok(runtime.handle())
}

/// A timer on the real clock, whichever runtime polls it.
pub fn timer(runtime: &Handle, deadline: Instant) -> Sleep {
    let _entered = runtime.enter();
    tokio::time::sleep_until(deadline.into())
}
