//! The log as a publisher.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future;
use storage_io::{Error, ErrorKind, Result, async_trait};

use super::store::Store;
use super::{Inner, Log, LogHead};
use crate::conditional::{failed_publication, not_published};
use crate::{CommitId, Entry, Freshness, Publication, Publisher, Receipt, Snapshot, State};

#[async_trait]
impl<S: State> Publisher for Log<S> {
    type State = S;
    type Head = LogHead<S>;

    fn current(&self) -> Snapshot<S> {
        self.0.heads.lock().confirmed.snapshot.clone()
    }

    async fn head(&self, freshness: Freshness) -> Result<Self::Head> {
        match freshness {
            Freshness::Cached => self.0.cached().await,
            Freshness::Recent => self.0.recent().await,
            Freshness::Latest => self.0.latest().await,
        }
    }

    async fn history(
        &self,
        head: &Self::Head,
        after: u64,
    ) -> Result<Option<Vec<Arc<Entry<S::Change>>>>> {
        self.0.history(head, after).await
    }

    async fn receipt(&self, head: &Self::Head, version: u64) -> Result<Option<Receipt>> {
        // Settling acknowledges an entry, so it needs the same proof as a write that was answered.
        if let Some(entry) = head.recent.get(&version) {
            self.0.verify(head, entry).await?;
        }
        self.0.receipt(head, version).await
    }

    async fn find(&self, head: &Self::Head, id: &CommitId) -> Result<Option<u64>> {
        self.0.find(head, id).await
    }

    async fn publish(
        &self,
        head: &Self::Head,
        entry: &Arc<Entry<S::Change>>,
        next: &Snapshot<S>,
    ) -> Publication {
        let (log, store) = (&self.0, &self.0.store);
        let encoded = match Store::<S>::ENTRY.encode(entry) {
            Ok(encoded) => encoded,
            Err(error) => return Publication::Failed(error.at(self.location())),
        };
        if let Err(error) = log.prepare(entry.version).await {
            return not_published(error);
        }
        let at = store.layout().entry(entry.version);
        if let Err(error) = store.storage.write(&at, encoded).if_absent().await {
            return failed_publication(error);
        }
        let mut head = head.clone();
        head.push(entry.clone(), next.clone());
        if let Err(refusal) = log.verify(&head, entry).await {
            if !log.is_orphan(entry, &refusal).await.unwrap_or(false) {
                return Publication::Unknown(refusal);
            }
            if let Err(error) = store.storage.delete(&at).await {
                tracing::warn!(%error, "could not delete an entry that is no part of the log");
            }
            return Publication::Failed(refusal);
        }
        // The version may have been free only because it had expired. Or the entry is real, and
        // expired while the reply was on its way: the receipts tell which.
        let boundary = store.known_boundary();
        if boundary > entry.version {
            let why = format!("it was written behind the boundary at version {boundary}");
            return Publication::Unknown(Error::new(ErrorKind::Unsettled, why).at(&at));
        }
        log.heads.lock().confirm(&mut head);
        log.checkpoint_if_due(entry.version).await;
        Publication::Landed
    }
}

impl<S: State> Inner<S> {
    /// What must come before the entry of `version`. For a warm commit that is nothing.
    async fn prepare(&self, version: u64) -> Result<()> {
        future::try_join(self.prove_create_only(), self.store.find_log()).await?;
        if version == 1 {
            self.store.create_log().await?;
        }
        Ok(())
    }

    /// Each process proves it anew, as its way to the store may pass a proxy of its own.
    async fn prove_create_only(&self) -> Result<()> {
        if !self.is_proved.load(Ordering::Relaxed) {
            self.store.probe().create_only().await?;
            self.is_proved.store(true, Ordering::Relaxed);
        }
        Ok(())
    }
}
