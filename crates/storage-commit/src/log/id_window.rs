//! The ids of the latest commits, for idempotency keys and settling. They outlive their entries.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use storage_io::Result;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::timeout;

use super::checkpoint_read::lines;
use super::head::RECENT_ENTRIES;
use super::{Inner, LogHead, MAX_RESTARTS};
use crate::{CommitId, Entry, Receipt, State};

/// The receipts of the latest confirmed versions. It is loaded when first needed, so that opening
/// a table does not pay for it.
#[derive(Default)]
struct IdWindow {
    /// The last version that is covered.
    through: u64,
    in_order: VecDeque<Receipt>,
    versions: HashMap<CommitId, u64>,
    commits: u64,
}

impl IdWindow {
    fn push(&mut self, receipt: Receipt, window: u64) {
        self.through = receipt.version;
        self.commits += receipt.commits.len() as u64;
        let ids = receipt.commits.iter().cloned();
        self.versions.extend(ids.map(|id| (id, receipt.version)));
        self.in_order.push_back(receipt);
        while let Some(oldest) = self
            .in_order
            .pop_front_if(|oldest| self.commits - oldest.commits.len() as u64 >= window)
        {
            self.commits -= oldest.commits.len() as u64;
            for id in &oldest.commits {
                if self.versions.get(id) == Some(&oldest.version) {
                    self.versions.remove(id);
                }
            }
        }
    }
}

/// The receipts, behind a lock that is held while they load, so that they load once.
#[derive(Default)]
pub(super) struct SharedIdWindow(parking_lot::Mutex<Arc<Mutex<Option<IdWindow>>>>);

impl SharedIdWindow {
    /// The holder may be on a runtime that has gone idle. After this long, they are loaded anew.
    const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

    async fn lock(&self) -> OwnedMutexGuard<Option<IdWindow>> {
        loop {
            let receipts = self.0.lock().clone();
            if let Ok(held) = timeout(Self::LOCK_TIMEOUT, receipts.clone().lock_owned()).await {
                return held;
            }
            let mut shared = self.0.lock();
            if Arc::ptr_eq(&shared, &receipts) {
                *shared = Arc::default();
            }
        }
    }
}

impl<S: State> Inner<S> {
    pub(super) async fn find(&self, head: &LogHead<S>, id: &CommitId) -> Result<Option<u64>> {
        self.with_receipts(head, |receipts, unconfirmed| {
            let recent = unconfirmed.iter().find(|entry| entry.holds(id));
            receipts
                .versions
                .get(id)
                .copied()
                .or(recent.map(|entry| entry.version))
        })
        .await
    }

    pub(super) async fn receipt(&self, head: &LogHead<S>, version: u64) -> Result<Option<Receipt>> {
        if let Some(entries) = self.entries(head, version..=version).await? {
            return Ok(entries.first().map(|entry| entry.receipt()));
        }
        self.with_receipts(head, |receipts, _| {
            receipts
                .in_order
                .iter()
                .find(|receipt| receipt.version == version)
                .cloned()
        })
        .await
    }

    /// Those receipts in the window of `head` that are not past `version`.
    pub(super) async fn receipts_through(
        &self,
        head: &LogHead<S>,
        version: u64,
    ) -> Result<Vec<Receipt>> {
        self.with_receipts(head, |receipts, _| {
            let wanted = receipts
                .in_order
                .iter()
                .take_while(|r| r.version <= version);
            wanted.cloned().collect()
        })
        .await
    }

    /// Brings the receipts up to `head`, and shows them with its unconfirmed entries.
    async fn with_receipts<T>(
        &self,
        head: &LogHead<S>,
        look: impl FnOnce(&IdWindow, &[Arc<Entry<S::Change>>]) -> T,
    ) -> Result<T> {
        let mut loaded = self.receipts.lock().await;
        loaded.take_if(|receipts| head.confirmed.saturating_sub(receipts.through) > RECENT_ENTRIES);
        for _ in 0..MAX_RESTARTS {
            let receipts = match &mut *loaded {
                Some(receipts) => receipts,
                empty => empty.insert(self.load_receipts().await?),
            };
            let missing = if receipts.through < head.version() {
                self.history(head, receipts.through).await?
            } else {
                Some(Vec::new())
            };
            let Some(missing) = missing else {
                *loaded = None;
                continue;
            };
            let split = missing.partition_point(|entry| entry.version <= head.confirmed);
            for entry in &missing[..split] {
                receipts.push(entry.receipt(), self.id_window);
            }
            return Ok(look(receipts, &missing[split..]));
        }
        Err(self.expired_too_fast())
    }

    async fn load_receipts(&self) -> Result<IdWindow> {
        self.with_latest_checkpoint(|manifest| async {
            let mut receipts = IdWindow::default();
            if let Some(manifest) = manifest {
                for receipt in lines(&self.store.sections(manifest.receipts).await?) {
                    receipts.push(receipt?, self.id_window);
                }
                receipts.through = manifest.version;
            }
            Ok(receipts)
        })
        .await
    }
}
