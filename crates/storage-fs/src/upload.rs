//! A write in parts, each at its offset in one temporary file.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use storage_core::{
    Condition, Error, ErrorClass, ErrorKind, Part, PartReceipt, Result, Upload, Version,
    async_trait,
};

use crate::backend::blocking;
use crate::temp_file::TempFile;

#[derive(Debug)]
pub(crate) struct FileUpload {
    /// `None` once completed or aborted.
    temp: Arc<Mutex<Option<TempFile>>>,
    condition: Condition,
    lock_timeout: Duration,
}

impl FileUpload {
    pub(crate) fn new(temp: TempFile, condition: Condition, lock_timeout: Duration) -> Self {
        Self {
            temp: Arc::new(Mutex::new(Some(temp))),
            condition,
            lock_timeout,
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
        let (slot, part) = (self.temp.clone(), part.clone());
        blocking(move || {
            let mut slot = slot.lock();
            let temp = slot.as_mut().ok_or_else(gone)?;
            temp.write_at(part.offset, &part.data)?;
            Ok(PartReceipt::default())
        })
        .await
    }

    async fn complete(&self, _: &[PartReceipt]) -> Result<Option<Version>> {
        let (slot, condition) = (self.temp.clone(), self.condition.clone());
        let lock_timeout = self.lock_timeout;
        blocking(move || {
            let mut slot = slot.lock();
            let mut temp = slot.take().ok_or_else(gone)?;
            temp.sync()?;
            let result = temp.publish(&condition, lock_timeout);
            if matches!(&result, Err(error) if error.class() == ErrorClass::Transient) {
                *slot = Some(temp);
            }
            result.map(Some)
        })
        .await
    }

    async fn abort(&self) -> Result<()> {
        let slot = self.temp.clone();
        blocking(move || {
            *slot.lock() = None;
            Ok(())
        })
        .await
    }
}
