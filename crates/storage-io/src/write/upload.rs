//! A write in parts, from its start to its completion or abort.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use storage_core::{Effect, Error, ErrorKind, Part, PartReceipt, Payload, Result, Upload};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::Written;
use super::options::{MarkedRequest, WriteOptions};
use super::part_sender::PartSender;
use super::settle::publish;
use crate::request::{Attempts, Lane, Replay, Target, joined, spawn};

const ABORT_TRIES: u32 = 4;
/// A part that a store is still working on can outlive an abort. So an upload that raced one is
/// aborted again after this long.
const SECOND_ABORT: Duration = Duration::from_secs(10);

/// Aborts the upload when dropped, unless it has ended.
pub(super) struct OpenUpload {
    target: Target,
    marked: Arc<MarkedRequest>,
    upload: Arc<dyn Upload>,
    sender: Arc<PartSender>,
    /// Each gives its part's index, size and receipt.
    running: FuturesUnordered<AbortOnDropHandle<Result<(usize, u64, PartReceipt)>>>,
    running_bytes: u64,
    receipts: Vec<PartReceipt>,
    size: u64,
    has_ended: bool,
    is_published: bool,
}

impl OpenUpload {
    pub(super) async fn start(target: &Target, options: &WriteOptions) -> Result<Self> {
        let marked = Arc::new(options.marked(target, true));
        let target = target.clone();
        // Not cancelled with the caller, or the store would keep an upload that nobody knows of.
        let start = async move {
            let attempt = || {
                target
                    .backend()
                    .start_upload(&target.location, &marked.request)
            };
            let upload = target
                .request(Replay::Harmless, Lane::Single, 0, attempt)
                .await?;
            let upload = Arc::from(upload);
            Ok(Self {
                sender: Arc::new(PartSender::new(&target, &upload)),
                upload,
                target,
                marked,
                running: FuturesUnordered::new(),
                running_bytes: 0,
                receipts: Vec::new(),
                size: 0,
                has_ended: false,
                is_published: false,
            })
        };
        joined(tokio::spawn(start.in_current_span()).await).map_err(Error::not_applied)
    }

    pub(super) fn parts(&self) -> u32 {
        self.receipts.len() as u32
    }

    /// Starts sending a part, once there is room. With `is_buffered`, it counts against the
    /// memory budget: otherwise the caller holds the bytes anyway.
    pub(super) async fn send(
        &mut self,
        data: Payload,
        is_last: bool,
        is_buffered: bool,
    ) -> Result<()> {
        let store = self.target.store.clone();
        let len = data.len();
        while let Some(Some(done)) = self.running.next().now_or_never() {
            self.record(joined(done).map_err(Error::not_applied)?);
        }
        let memory = loop {
            let concurrency = if self.upload.is_sequential() {
                1
            } else {
                store.concurrency()
            };
            if self.running.len() < concurrency {
                let wanted = if is_buffered { len } else { 0 };
                let memory = store.resources.memory.reserve(wanted, self.running_bytes);
                if memory.is_some() || !is_buffered || self.running.is_empty() {
                    break memory;
                }
            }
            self.wait_for_one().await?;
        };
        let is_over_budget = is_buffered && memory.is_none();
        let part = Part::new(self.parts(), self.size, data, is_last);
        let sender = self.sender.clone();
        self.running.push(spawn(async move {
            let _memory = memory;
            Ok((part.index as usize, len, sender.send(&part).await?))
        }));
        self.receipts.push(PartReceipt::default());
        self.running_bytes += len;
        self.size += len;
        if is_over_budget {
            self.wait_for_one().await?;
        }
        Ok(())
    }

    pub(super) async fn complete(&mut self) -> Result<Written> {
        self.sender.allow_races(true);
        while !self.running.is_empty() {
            self.wait_for_one().await?;
        }
        self.sender.allow_races(false);
        let mut raced = self.sender.raced();
        let mut late_copies = 0..raced.len();
        raced.sort_unstable_by_key(|part| part.index);
        raced.dedup_by_key(|part| part.index);
        loop {
            let attempt = || self.upload.complete(&self.receipts);
            match publish(&self.target, &self.marked, self.size, 0, attempt).await {
                // A late copy replaces the winner, and under some encryption has another ETag.
                Err(error) if may_refuse_a_receipt(&error) && late_copies.next().is_some() => {}
                result => {
                    (self.has_ended, self.is_published) = (result.is_ok(), result.is_ok());
                    return result;
                }
            }
            let resent = try_join_all(raced.iter().map(|part| self.sender.send(part)));
            for (part, receipt) in raced.iter().zip(resent.await?) {
                self.receipts[part.index as usize] = receipt;
            }
        }
    }

    /// Aborts after `error`, and gives the error that the caller should see.
    pub(super) async fn fail(mut self, error: Error) -> Error {
        self.give_up().await;
        if error.kind() != ErrorKind::NotFound || error.effect() == Effect::Unknown {
            return error;
        }
        // The store dropped the upload. On Azure, that is how the loser of a race finds out.
        let condition = &self.marked.request.condition;
        if condition.refusal().is_some()
            && let Ok((rival, _)) = self.target.stat().await
            && let Err(refusal) = condition.check(rival.version.as_ref())
        {
            return error.with_kind(refusal.kind());
        }
        let error = error.with_kind(ErrorKind::Contended);
        error.context("the store dropped the upload")
    }

    /// Aborts without keeping the caller waiting for long.
    pub(super) async fn give_up(&mut self) {
        self.stop_parts().await;
        abort_briefly(self.target.clone(), self.upload.clone()).await;
        self.has_ended = true;
    }

    pub(super) async fn abort(mut self) -> Result<()> {
        self.stop_parts().await;
        let attempt = || self.upload.abort();
        let aborted = self
            .target
            .request(Replay::Harmless, Lane::Single, 0, attempt);
        let aborted = aborted.await;
        self.has_ended = true;
        match aborted {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    async fn stop_parts(&mut self) {
        self.running.iter().for_each(AbortOnDropHandle::abort);
        while self.running.next().await.is_some() {}
    }

    async fn wait_for_one(&mut self) -> Result<()> {
        if let Some(done) = self.running.next().await {
            self.record(joined(done).map_err(Error::not_applied)?);
        }
        Ok(())
    }

    fn record(&mut self, (index, len, receipt): (usize, u64, PartReceipt)) {
        self.running_bytes -= len;
        self.receipts[index] = receipt;
    }
}

impl Drop for OpenUpload {
    fn drop(&mut self) {
        self.running.clear();
        let Ok(runtime) = Handle::try_current() else {
            return;
        };
        let abort = || abort_briefly(self.target.clone(), self.upload.clone());
        if !self.has_ended {
            runtime.spawn(abort());
        }
        if !self.is_published && !self.sender.raced().is_empty() {
            let again = abort();
            runtime.spawn(async {
                tokio::time::sleep(SECOND_ABORT).await;
                again.await;
            });
        }
    }
}

fn may_refuse_a_receipt(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::NotFound)
        && error.effect() == Effect::NotApplied
}

/// A few attempts only: the caller is waiting for the error that led here, or is gone.
async fn abort_briefly(target: Target, upload: Arc<dyn Upload>) {
    let mut attempts = Attempts::new(Replay::Harmless);
    for tries_left in (0..ABORT_TRIES).rev() {
        let error = match target.send(0, upload.abort()).await {
            Err(error) if error.kind() != ErrorKind::NotFound => error,
            _ => return,
        };
        let outcome = match tries_left == 0 || error.kind() == ErrorKind::Timeout {
            true => Err(error),
            false => attempts.failed(&target, error).await,
        };
        if let Err(error) = outcome {
            let error = target.label(error.not_applied());
            return tracing::warn!(%error, "could not abort an upload; its parts may remain");
        }
    }
}
