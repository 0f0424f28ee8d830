//! Which log is in a folder: finding it, creating it, and noticing that it is gone.
//!
//! Each log keeps its objects under a random id, which the root names. So what a writer of a
//! deleted log still writes or deletes cannot touch the next log in that folder. Logs of format 1
//! have no root and no id.

use bytes::Bytes;
use futures::{TryStreamExt, future};
use serde::{Deserialize, Serialize};
use storage_io::{Capability, ErrorClass, ErrorKind, Location, Result, Version, WriteId};

use super::checkpoint_manifest::Manifest;
use super::layout::Layout;
use super::store::Store;
use crate::State;
use crate::conditional::deleted;
use crate::envelope::{Envelope, corrupt};

/// It is written once, and never changes.
#[derive(Serialize, Deserialize)]
struct Root {
    id: WriteId,
}

impl<S: State> Store<S> {
    const ROOT: Envelope = Envelope {
        format: 2,
        kind: "root",
        ..Self::CHECKPOINT
    };

    /// Whether the folder has a log. Once it has, this store is bound to that one.
    pub(super) async fn find_log(&self) -> Result<bool> {
        if self.is_found() || self.find_root().await? {
            return Ok(true);
        }
        let old = &self.format_1;
        let (boundary, has_checkpoint, has_first, listed) = future::join4(
            Self::ROOT.read::<Root>(&self.storage, &old.boundary),
            self.storage.exists(&old.latest_checkpoint),
            self.storage.exists(old.entry(1)),
            self.last_listed(0),
        )
        .await;
        let (root_copy, has_boundary) = match boundary {
            Ok(copy) => (copy, false),
            Err(error) if error.kind() == ErrorKind::Unsupported => (None, true),
            Err(error) => return Err(error),
        };
        let is_format_1 = has_boundary || has_checkpoint? || has_first? || listed? > 0;
        let has_lost_root = match root_copy {
            Some((Root { id }, _)) => self.has_entries(id).await?,
            None => false,
        };
        if !is_format_1 && !has_lost_root {
            return Ok(false);
        }
        // A log may have been created meanwhile.
        if self.find_root().await? {
            return Ok(true);
        }
        if has_lost_root {
            let why = format!("the log's root is missing; `{}` is a copy", old.boundary);
            return Err(corrupt(why).at(&old.root));
        }
        self.found.get_or_init(|| old.clone());
        Ok(true)
    }

    async fn find_root(&self) -> Result<bool> {
        let found = Self::ROOT.read(&self.storage, &self.format_1.root).await?;
        Ok(found.is_some_and(|(root, version)| self.bind_to(&root, version)))
    }

    /// Binds this store to the log of `root`, unless it is bound. Gives whether it is bound to that log.
    fn bind_to(&self, root: &Root, version: Option<Version>) -> bool {
        let layout = || Layout::new(&self.format_1.table, Some(root.id));
        let is_ours = self.found.get_or_init(layout).id == Some(root.id);
        if is_ours {
            self.seen.lock().root = version;
        }
        is_ours
    }

    async fn has_entries(&self, id: WriteId) -> Result<bool> {
        let layout = Layout::new(&self.format_1.table, Some(id));
        if !self.can(Capability::List) {
            return self.storage.exists(layout.entry(1)).await;
        }
        let mut entries = self.storage.list(&layout.entries).recursive();
        Ok(entries.try_next().await?.is_some())
    }

    /// Makes all that the first entry needs, unless someone else has.
    pub(super) async fn create_log(&self) -> Result<()> {
        if !self.is_found() {
            let (root, at) = (
                Root {
                    id: WriteId::random(),
                },
                &self.format_1.root,
            );
            match self
                .storage
                .write(at, Self::ROOT.encode(&root)?)
                .if_absent()
                .await
            {
                Ok(written) => _ = self.bind_to(&root, written.version),
                Err(_) if self.find_root().await? => {}
                Err(error) => return Err(error),
            }
        }
        let Some(id) = self.layout().id else {
            return Ok(());
        };
        // Readers of format 1 would take the folder for empty. The copy makes them ask for an upgrade.
        let copy = self.create(&self.format_1.boundary, Self::ROOT.encode(&Root { id })?);
        // With a boundary from the start, one read shows both that the log is there and what expired.
        let nothing_expired = Self::BOUNDARY.encode(&None::<Manifest>)?;
        let boundary = self.create(&self.layout().boundary, nothing_expired);
        let (_, version) = future::try_join(copy, boundary).await?;
        self.seen.lock().boundary = version;
        Ok(())
    }

    /// Gives the object's version, if this call made it.
    async fn create(&self, at: &Location, encoded: Bytes) -> Result<Option<Version>> {
        match self.storage.write(at, encoded).if_absent().await {
            Ok(written) => Ok(written.version),
            Err(error) if error.class() == ErrorClass::Precondition => Ok(None),
            Err(_) if self.storage.exists(at).await? => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// `NotFound` if the root is no longer that of this store's log.
    pub(super) async fn check_root(&self) -> Result<()> {
        let layout = self.layout();
        let is_ours = match Self::ROOT.read(&self.storage, &layout.root).await? {
            Some((root, version)) => self.bind_to(&root, version),
            None => layout.id.is_none(),
        };
        match is_ours {
            true => Ok(()),
            false => Err(deleted(&layout.table)),
        }
    }

    /// Follows the write of `encoded`, a manifest of `version`. In format 1, one that lands after
    /// the log was deleted would pass for a log, so it is taken back.
    pub(super) async fn check_manifest_has_log(
        &self,
        at: &Location,
        encoded: &Bytes,
        version: u64,
    ) -> Result<()> {
        // An expiry that deleted the entries would have replaced the manifest first.
        let is_left_over = self.layout().id.is_none()
            && !self.storage.exists(self.layout().entry(version)).await?
            && self.last_listed(version).await? == version
            && self.storage.read(at).await? == *encoded;
        if !is_left_over {
            return Ok(());
        }
        self.storage.delete(at).await?;
        Err(deleted(&self.layout().table))
    }
}
