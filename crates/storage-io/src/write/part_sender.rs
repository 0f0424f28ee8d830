//! Sending one part of an upload, and again if it falls far behind the others.
//!
//! The copies of a part have the same bytes, so the object is right whichever the store keeps.

use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use storage_core::{Capability, Part, PartReceipt, Result, Upload};
use tokio::time::Instant;

use crate::request::{Attempts, Lane, Replay, Stragglers, Target, Watch, unless_late};

pub(super) struct PartSender {
    target: Target,
    upload: Arc<dyn Upload>,
    stragglers: Option<Arc<Stragglers>>,
    /// The parts of which a copy that lost a race may still reach the store.
    raced: Mutex<Vec<Part>>,
}

impl PartSender {
    pub(super) fn new(target: &Target, upload: &Arc<dyn Upload>) -> Self {
        let may_resend = target.store.settings.hedge_writes
            && target.has(Capability::Remote)
            && (!upload.is_sequential() || upload.can_restart_part());
        let stragglers = may_resend.then(|| Stragglers::new(target));
        // Until the last part is under way a slow one holds nobody up, unless they go in order.
        stragglers
            .iter()
            .for_each(|all| all.set_paused(!upload.is_sequential()));
        Self {
            target: target.clone(),
            upload: upload.clone(),
            stragglers,
            raced: Mutex::default(),
        }
    }

    pub(super) fn allow_races(&self, is_allowed: bool) {
        self.stragglers
            .iter()
            .for_each(|all| all.set_paused(!is_allowed));
    }

    pub(super) fn raced(&self) -> Vec<Part> {
        self.raced.lock().clone()
    }

    pub(super) async fn send(&self, part: &Part) -> Result<PartReceipt> {
        let (target, mut attempts) = (&self.target, Attempts::new(Replay::Harmless));
        loop {
            match attempts.make(target, Lane::Bulk, self.attempt(part)).await {
                Ok((receipt, _)) => return Ok(receipt),
                Err(error) => attempts.failed(target, error).await?,
            }
        }
    }

    /// The first copy to be stored wins, and the others are dropped.
    async fn attempt(&self, part: &Part) -> Result<PartReceipt> {
        let (target, len) = (&self.target, part.data.len());
        let copy = |connection| async move {
            let _connection = connection;
            target.send(len, self.upload.write_part(part)).await
        };
        let stragglers = self.stragglers.as_ref();
        let mut watch = stragglers.map(|all| all.watch(len, Instant::now()));
        let mut copies = FuturesUnordered::from_iter([copy(None)]);
        loop {
            let ended = unless_late(&mut watch, pin!(copies.select_next_some())).await;
            let connection = match ended {
                Some(Ok(receipt)) => {
                    watch.into_iter().for_each(Watch::finish);
                    return Ok(receipt);
                }
                Some(Err(error)) if copies.is_empty() => return Err(error),
                Some(Err(_)) => continue,
                None if self.upload.is_sequential() => {
                    copies.clear();
                    None
                }
                None => match target.store.resources.connections.try_acquire() {
                    None => continue,
                    connection => {
                        self.raced.lock().push(part.clone());
                        connection
                    }
                },
            };
            target.count(None, |row| row.hedges += 1);
            copies.push(copy(connection));
        }
    }
}
