//! A write in parts, each at its offset in one temporary file.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use storage_core::{
    Condition, Error, ErrorClass, ErrorKind, Part, PartReceipt, Result, Upload, Version,
    async_trait,
};

use crate::backend::blocking;
use crate::draft::Draft;

#[derive(Debug)]
pub(crate) struct FileUpload {
    /// `None` once completed or aborted.
    draft: Arc<Mutex<Option<Draft>>>,
    condition: Condition,
    patience: Duration,
}

impl FileUpload {
    pub(crate) fn new(draft: Draft, condition: Condition, patience: Duration) -> Self {
        Self {
            draft: Arc::new(Mutex::new(Some(draft))),
            condition,
            patience,
        }
    }
}

fn gone() -> Error {
    Error::new(ErrorKind::NotFound, "the upload is over")
}

#[async_trait]
impl Upload for FileUpload {
    /// One file takes one write at a time, so more would only hold threads and memory.
    fn is_sequential(&self) -> bool {
        true
    }

    async fn write_part(&self, part: &Part) -> Result<PartReceipt> {
        let (slot, part) = (self.draft.clone(), part.clone());
        blocking(move || {
            let mut slot = slot.lock();
            let draft = slot.as_mut().ok_or_else(gone)?;
            draft.write_at(part.offset, &part.data)?;
            Ok(PartReceipt::default())
        })
        .await
    }

    async fn complete(&self, _: &[PartReceipt]) -> Result<Option<Version>> {
        let (slot, condition) = (self.draft.clone(), self.condition.clone());
        let patience = self.patience;
        blocking(move || {
            let mut slot = slot.lock();
            let mut draft = slot.take().ok_or_else(gone)?;
            draft.sync()?;
            let result = draft.publish(&condition, patience);
            if matches!(&result, Err(error) if error.class() == ErrorClass::Transient) {
                *slot = Some(draft);
            }
            result.map(Some)
        })
        .await
    }

    async fn abort(&self) -> Result<()> {
        let slot = self.draft.clone();
        blocking(move || {
            *slot.lock() = None;
            Ok(())
        })
        .await
    }
}
