//! The layer that follows a command's changes, to show progress and to stop cleanly.

use std::sync::Arc;
use std::time::Duration;

use indicatif::ProgressBar;
use parking_lot::Mutex;
use storage_bundle::{
    Backend, Condition, CopyRequest, Error, ErrorKind, Layer, Location, Mark, Part, PartReceipt,
    Payload, PendingWrite, Result, Upload, Version, WriteRequest, async_trait,
};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::failure::Failure;
use crate::interrupt::Interrupt;

/// How long the command waits, at its end, for unfinished uploads to be aborted.
const ABORT_WAIT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone)]
pub(crate) struct Watch {
    interrupt: Interrupt,
    bar: ProgressBar,
    /// Counts the bytes that are written. It is `bar`, unless that counts only deletes.
    written: ProgressBar,
    /// Counts the objects that are deleted. It is `bar`, unless that counts only bytes.
    deleted: ProgressBar,
    uploads: TaskTracker,
    changes: Arc<Mutex<Changes>>,
}

/// What the command has asked the store to publish or delete.
#[derive(Debug)]
enum Changes {
    None,
    OneWrite(PendingWrite),
    Other,
}

impl Watch {
    pub(crate) fn new(bar: ProgressBar) -> std::io::Result<Self> {
        Ok(Self {
            interrupt: Interrupt::catch()?,
            written: bar.clone(),
            deleted: bar.clone(),
            bar,
            uploads: TaskTracker::new(),
            changes: Arc::new(Mutex::new(Changes::None)),
        })
    }

    #[cfg(feature = "iceberg")]
    pub(crate) fn counting_only_deletes(mut self) -> Self {
        self.written = ProgressBar::hidden();
        self
    }

    pub(crate) fn counting_only_bytes(mut self) -> Self {
        self.deleted = ProgressBar::hidden();
        self
    }

    pub(crate) fn signal(&self) -> Option<i32> {
        self.interrupt.signal()
    }

    /// Runs `work` until it ends or a signal comes, and then waits for the handle, which aborts
    /// dropped uploads in the background.
    pub(crate) async fn run<T>(
        &self,
        (operation, at): (&'static str, &Location),
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let result = tokio::select! {
            biased;
            signal = self.interrupt.wait() => Err(Failure::interrupted(signal)),
            result = work => result,
        };
        self.bar.finish_and_clear();
        self.uploads.close();
        let aborted = tokio::time::timeout(ABORT_WAIT, self.uploads.wait()).await;
        if aborted.is_err() {
            tracing::warn!("an upload could not be aborted in time; its parts may remain");
        }
        let (Err(_), Some(signal)) = (&result, self.interrupt.signal()) else {
            return result;
        };
        let failure = Failure::interrupted(signal).during(operation, at);
        Err(match &*self.changes.lock() {
            Changes::None => failure.advising("nothing was changed"),
            Changes::OneWrite(write) => failure.unsettled_write(write),
            Changes::Other => failure
                .with_unknown_effect()
                .advising("some of it may be done, each object whole; list the location to see"),
        })
    }

    /// Refuses a change after a signal, and notes any other.
    fn admit(&self, write: Option<PendingWrite>) -> Result<()> {
        let mut changes = self.changes.lock();
        if self.interrupt.signal().is_some() {
            return Err(Error::new(ErrorKind::Unknown, "interrupted").not_applied());
        }
        *changes = match (&*changes, write) {
            (Changes::None, Some(write)) => Changes::OneWrite(write),
            (Changes::OneWrite(first), Some(again)) if *first == again => Changes::OneWrite(again),
            _ => Changes::Other,
        };
        Ok(())
    }

    fn count<T>(&self, amount: u64, result: Result<T>) -> Result<T> {
        result.inspect(|_| self.written.inc(amount))
    }
}

fn pending(at: &Location, request: &WriteRequest) -> Option<PendingWrite> {
    let mark = Mark::take(&mut request.attributes.clone())?;
    Some(PendingWrite::new(at.clone(), mark.id, mark.condition))
}

#[async_trait]
impl Layer for Watch {
    fn is_transparent(&self) -> bool {
        true
    }

    async fn write(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>> {
        self.admit(pending(at, request))?;
        self.count(data.len(), next.write(at, data, request).await)
    }

    async fn start_upload(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        request: &WriteRequest,
    ) -> Result<Box<dyn Upload>> {
        // Taken first: the handle lets this request finish, even after its caller is dropped.
        let unfinished = self.uploads.token();
        Ok(Box::new(WatchedUpload {
            upload: next.start_upload(at, request).await?,
            pending: pending(at, request),
            watch: self.clone(),
            _unfinished: unfinished,
        }))
    }

    async fn copy(
        &self,
        next: &Arc<dyn Backend>,
        from: &Location,
        to: &Location,
        request: &CopyRequest,
    ) -> Result<Option<Version>> {
        self.admit(pending(to, &request.write))?;
        self.count(request.source.size, next.copy(from, to, request).await)
    }

    async fn rename(
        &self,
        next: &Arc<dyn Backend>,
        from: &Location,
        to: &Location,
        condition: &Condition,
    ) -> Result<()> {
        self.admit(None)?;
        next.rename(from, to, condition).await
    }

    async fn delete(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        if_version: Option<&Version>,
    ) -> Result<()> {
        self.admit(None)?;
        next.delete(at, if_version)
            .await
            .inspect(|()| self.deleted.inc(1))
    }

    async fn delete_many(
        &self,
        next: &Arc<dyn Backend>,
        locations: &[Location],
    ) -> Result<Vec<Result<()>>> {
        self.admit(None)?;
        let deleted = next.delete_many(locations).await;
        deleted.inspect(|_| self.deleted.inc(locations.len() as u64))
    }
}

#[derive(Debug)]
struct WatchedUpload {
    upload: Box<dyn Upload>,
    pending: Option<PendingWrite>,
    watch: Watch,
    _unfinished: TaskTrackerToken,
}

#[async_trait]
impl Upload for WatchedUpload {
    fn is_sequential(&self) -> bool {
        self.upload.is_sequential()
    }

    fn can_restart_part(&self) -> bool {
        self.upload.can_restart_part()
    }

    async fn write_part(&self, part: &Part) -> Result<PartReceipt> {
        let result = self.upload.write_part(part).await;
        self.watch.count(part.data.len(), result)
    }

    async fn complete(&self, receipts: &[PartReceipt]) -> Result<Option<Version>> {
        self.watch.admit(self.pending.clone())?;
        self.upload.complete(receipts).await
    }

    async fn abort(&self) -> Result<()> {
        self.upload.abort().await
    }
}
