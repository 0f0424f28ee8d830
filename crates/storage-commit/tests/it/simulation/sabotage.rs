//! Taking a safeguard away from the outside, to show that the simulation would miss it.

use std::sync::Arc;

use storage_commit::{
    CommitId, Entry, FileChange, FileSet, Freshness, Log, LogHead, Publication, Publisher, Receipt,
    Snapshot,
};
use storage_io::{
    Backend, Error, ErrorKind, Layer, ListPage, ListRequest, Location, ReadReply, ReadRequest,
    Result, WriteId, async_trait,
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Sabotage {
    Nothing,
    NoBoundaryCheck,
    NoIdCheck,
    SnapshotIsolation,
}

/// Makes every check of the boundary pass.
#[derive(Debug)]
pub(super) struct HiddenBoundary;

#[async_trait]
impl Layer for HiddenBoundary {
    async fn read(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        request: &ReadRequest,
    ) -> Result<ReadReply> {
        if at.key().contains("boundary") {
            return Err(Error::new(ErrorKind::NotFound, ""));
        }
        next.read(at, request).await
    }

    /// The entries that follow a re-creation would give it away too.
    async fn list(&self, _: &Arc<dyn Backend>, _: &Location, _: &ListRequest) -> Result<ListPage> {
        Ok(ListPage::default())
    }
}

/// The log. With `NoIdCheck`, a version that is taken always seems to be someone else's.
pub(super) struct Tampered(pub(super) Log<FileSet>, pub(super) Sabotage);

#[async_trait]
impl Publisher for Tampered {
    type State = FileSet;
    type Head = LogHead<FileSet>;

    fn current(&self) -> Snapshot<FileSet> {
        self.0.current()
    }

    async fn head(&self, freshness: Freshness) -> Result<Self::Head> {
        self.0.head(freshness).await
    }

    async fn history(
        &self,
        head: &Self::Head,
        after: u64,
    ) -> Result<Option<Vec<Arc<Entry<FileChange>>>>> {
        self.0.history(head, after).await
    }

    async fn receipt(&self, head: &Self::Head, version: u64) -> Result<Option<Receipt>> {
        let mut receipt = self.0.receipt(head, version).await?;
        if let (Some(receipt), Sabotage::NoIdCheck) = (&mut receipt, self.1) {
            receipt.entry = WriteId::random();
        }
        Ok(receipt)
    }

    async fn find(&self, head: &Self::Head, id: &CommitId) -> Result<Option<u64>> {
        self.0.find(head, id).await
    }

    async fn publish(
        &self,
        head: &Self::Head,
        entry: &Arc<Entry<FileChange>>,
        next: &Snapshot<FileSet>,
    ) -> Publication {
        self.0.publish(head, entry, next).await
    }
}
