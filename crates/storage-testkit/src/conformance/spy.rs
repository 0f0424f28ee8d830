//! The suite's view below the handle, where a lying capability cannot hide.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use storage_io::{
    Backend, Capabilities, Condition, CopyRequest, Error, ErrorKind, Layer, Location, Part,
    PartReceipt, Payload, Result, Upload, Version, WriteRequest, async_trait,
};

/// The spy refuses the second part of an upload to a key that ends in this.
pub(super) const REFUSED_PART: &str = "second-part-refused";

type Next = Arc<dyn Backend>;

/// The outermost layer of the suite's handle.
#[derive(Clone, Default)]
pub(super) struct Spy(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    backend: Option<Next>,
    written: BTreeSet<Location>,
    uploads: BTreeMap<Location, UploadLog>,
    /// Those that were neither completed nor aborted.
    open: Vec<Arc<dyn Upload>>,
}

/// What was done in the uploads to one key.
#[derive(Debug, Clone, Default)]
pub(super) struct UploadLog {
    /// The size of each stored part, by its index.
    pub(super) parts: BTreeMap<u32, u64>,
    /// How many aborts have ended.
    pub(super) aborts: usize,
}

impl Spy {
    /// The backend under the spy, once the handle has asked for its capabilities.
    pub(super) fn backend(&self) -> Option<Next> {
        self.0.lock().backend.clone()
    }

    /// Where objects may have been put.
    pub(super) fn written(&self) -> Vec<Location> {
        self.0.lock().written.iter().cloned().collect()
    }

    pub(super) fn uploads_to(&self, at: &Location) -> UploadLog {
        self.0.lock().uploads.get(at).cloned().unwrap_or_default()
    }

    pub(super) fn open_uploads(&self) -> Vec<Arc<dyn Upload>> {
        self.0.lock().open.clone()
    }

    fn set_open(&self, upload: &Arc<dyn Upload>, is_open: bool) {
        let open = &mut self.0.lock().open;
        open.retain(|other| !Arc::ptr_eq(other, upload));
        open.extend(is_open.then(|| upload.clone()));
    }

    /// Remembers that an object may have been put at `at`.
    pub(super) fn note(&self, at: &Location) {
        self.0.lock().written.insert(at.clone());
    }

    fn log(&self, at: &Location, change: impl FnOnce(&mut UploadLog)) {
        change(self.0.lock().uploads.entry(at.clone()).or_default());
    }

    fn note_write<T>(&self, at: &Location, result: Result<T>) -> Result<T> {
        if !matches!(&result, Err(error) if error.kind() == ErrorKind::InvalidLocation) {
            self.note(at);
        }
        result
    }
}

impl fmt::Debug for Spy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spy").finish_non_exhaustive()
    }
}

#[async_trait]
impl Layer for Spy {
    fn is_transparent(&self) -> bool {
        true
    }

    fn capabilities(&self, next: &Next) -> Capabilities {
        self.0.lock().backend.get_or_insert_with(|| next.clone());
        next.capabilities()
    }

    async fn write(
        &self,
        next: &Next,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>> {
        self.note_write(at, next.write(at, data, request).await)
    }

    async fn start_upload(
        &self,
        next: &Next,
        at: &Location,
        request: &WriteRequest,
    ) -> Result<Box<dyn Upload>> {
        self.note_write(at, next.start_upload(at, request).await)
    }

    async fn write_part(
        &self,
        next: &Arc<dyn Upload>,
        at: &Location,
        part: &Part,
    ) -> Result<PartReceipt> {
        self.set_open(next, true);
        if part.index == 1 && at.key().ends_with(REFUSED_PART) {
            return Err(Error::new(ErrorKind::TooLarge, "refused by the suite"));
        }
        let receipt = next.write_part(part).await?;
        self.log(at, |log| log.parts.extend([(part.index, part.data.len())]));
        Ok(receipt)
    }

    async fn complete_upload(
        &self,
        next: &Arc<dyn Upload>,
        _: &Location,
        receipts: &[PartReceipt],
    ) -> Result<Option<Version>> {
        let version = next.complete(receipts).await?;
        self.set_open(next, false);
        Ok(version)
    }

    async fn abort_upload(&self, next: &Arc<dyn Upload>, at: &Location) -> Result<()> {
        let result = next.abort().await;
        let stays = matches!(&result, Err(error) if error.kind() != ErrorKind::NotFound);
        self.set_open(next, stays);
        self.log(at, |log| log.aborts += 1);
        result
    }

    async fn copy(
        &self,
        next: &Next,
        from: &Location,
        to: &Location,
        request: &CopyRequest,
    ) -> Result<Option<Version>> {
        self.note_write(to, next.copy(from, to, request).await)
    }

    async fn rename(
        &self,
        next: &Next,
        from: &Location,
        to: &Location,
        condition: &Condition,
    ) -> Result<()> {
        self.note_write(to, next.rename(from, to, condition).await)
    }
}
