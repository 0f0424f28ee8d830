//! Making one request to a backend: its turn, its time limit, its retries and its counters.

mod backpressure;
mod connections;
mod hedge;
mod resources;
mod retry;
mod store;
mod stragglers;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

pub(crate) use connections::{Connection, Lane};
pub(crate) use resources::{Reservation, Resources};
pub(crate) use retry::{Attempts, Replay};
use storage_core::{
    Backend, Capability, Effect, Error, ErrorKind, Location, Mark, Metadata, Operation, Result,
};
pub(crate) use store::{CanonicalStore, Store, StoreId};
pub(crate) use stragglers::{Stragglers, Watch, unless_late};
use tokio::task::JoinError;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::Counters;

/// The slowest link, in bytes a second, that is not taken for a stall when a backend cannot
/// report progress.
const SLOWEST_UPLOAD: u64 = 64 << 10;

/// A location, the store that it is in, and what is being done there.
#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) store: Arc<Store>,
    pub(crate) location: Location,
    pub(crate) operation: Operation,
}

impl Target {
    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.store.backend
    }

    pub(crate) fn has(&self, capability: Capability) -> bool {
        self.store.capabilities().has(capability)
    }

    pub(crate) fn require(&self, capability: Capability, what: &str) -> Result<()> {
        if self.has(capability) {
            return Ok(());
        }
        let why = format!("this store does not support {what}");
        Err(Error::new(ErrorKind::Unsupported, why))
    }

    /// Says what failed and where, unless the error already does.
    pub(crate) fn label(&self, error: Error) -> Error {
        label(error, self.operation, Some(&self.location))
    }

    pub(crate) fn count(&self, kind: Option<ErrorKind>, change: impl FnOnce(&mut Counters)) {
        let meter = &self.store.resources.meter;
        meter.count(self.operation, kind, change);
    }

    /// Makes a request that carries `bytes` of data, with retries.
    pub(crate) async fn request<T, F>(
        &self,
        replay: Replay,
        lane: Lane,
        bytes: u64,
        attempt: impl Fn() -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut attempts = Attempts::new(replay);
        loop {
            let sent = async { self.send(bytes, attempt()).await };
            match attempts.make(self, lane, sent).await {
                Ok((value, _)) => return Ok(value),
                Err(error) => attempts.failed(self, error).await?,
            }
        }
    }

    /// The object's metadata, and the mark of the write that made it.
    pub(crate) async fn stat(&self) -> Result<(Metadata, Option<Mark>)> {
        let stat = || self.backend().stat(&self.location);
        let mut metadata = self
            .request(Replay::Harmless, Lane::Single, 0, stat)
            .await?;
        let mark = Mark::take(&mut metadata.attributes);
        Ok((metadata, mark))
    }

    /// Makes one attempt.
    pub(crate) async fn send<T>(
        &self,
        bytes: u64,
        attempt: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        // Counted when dropped, so that a cancelled request counts too.
        let mut sent = CountOnDrop(self, None);
        let result = self.with_stall_timeout(bytes, attempt).await;
        match &result {
            Ok(_) if bytes > 0 => self.count(None, |row| row.bytes_written += bytes),
            Ok(_) => {}
            Err(error) => sent.1 = Some(error.kind()),
        }
        if sent.1 == Some(ErrorKind::RateLimited) {
            self.store.note_throttled();
        }
        result
    }

    /// Applies the stall timeout for a backend that does not do so itself.
    pub(crate) async fn with_stall_timeout<T>(
        &self,
        bytes: u64,
        step: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if self.has(Capability::OwnTimeouts) {
            return step.await;
        }
        let store = &self.store;
        let _sending = UploadGuard::new(&store.sending, bytes);
        let (started, mut step) = (Instant::now(), pin!(step));
        let mut limit = store.settings.stall_timeout;
        loop {
            if let Ok(result) = timeout_at(started + limit, &mut step).await {
                return result;
            }
            // Uploads share the link, so each may take as long as all together.
            let shared = store.sending.load(Ordering::Relaxed) * u64::from(bytes > 0);
            let longer =
                store.settings.stall_timeout + Duration::from_secs(shared / SLOWEST_UPLOAD);
            if longer <= limit {
                return Err(Error::new(
                    ErrorKind::Timeout,
                    format!("no answer for {limit:?}"),
                ));
            }
            limit = longer;
        }
    }
}

struct UploadGuard<'a>(&'a AtomicU64, u64);

impl<'a> UploadGuard<'a> {
    fn new(total: &'a AtomicU64, bytes: u64) -> Self {
        total.fetch_add(bytes, Ordering::Relaxed);
        Self(total, bytes)
    }
}

impl Drop for UploadGuard<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

struct CountOnDrop<'a>(&'a Target, Option<ErrorKind>);

impl Drop for CountOnDrop<'_> {
    fn drop(&mut self) {
        self.0.count(self.1, |row| row.requests += 1);
    }
}

/// Whether the store left the job to the handle.
pub(crate) fn is_declined(error: &Error) -> bool {
    error.kind() == ErrorKind::Unsupported && error.effect() == Effect::NotApplied
}

pub(crate) fn label(mut error: Error, operation: Operation, at: Option<&Location>) -> Error {
    if error.operation().is_none() {
        error = error.during(operation);
    }
    if matches!(
        operation,
        Operation::Read | Operation::Stat | Operation::List
    ) {
        error = error.not_applied();
    }
    match at {
        Some(at) if error.location().is_none() => error.at(at),
        _ => error,
    }
}

/// Runs a piece of a transfer beside the caller, until its handle is dropped.
pub(crate) fn spawn<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> AbortOnDropHandle<T> {
    AbortOnDropHandle::new(tokio::spawn(work.in_current_span()))
}

/// The result of a spawned piece. A backend's panic is passed on.
pub(crate) fn joined<T>(result: Result<Result<T>, JoinError>) -> Result<T> {
    result.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => {
            let why = "the runtime that this call ran on has shut down";
            Err(Error::new(ErrorKind::Unknown, why))
        }
    })
}
