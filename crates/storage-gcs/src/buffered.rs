//! A conditional upload to an emulator, which is held in memory and sent in one request.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use storage_core::{
    Error, ErrorKind, Location, Part, PartReceipt, Payload, Result, Upload, Version, WriteRequest,
    async_trait,
};

use crate::bucket::Bucket;
use crate::insert;

const MAX_SIZE: u64 = 1 << 30;

#[derive(Debug)]
pub(crate) struct BufferedUpload {
    bucket: Arc<Bucket>,
    at: Location,
    write: WriteRequest,
    parts: Mutex<BTreeMap<u32, Payload>>,
}

impl BufferedUpload {
    pub(crate) fn new(bucket: Arc<Bucket>, at: &Location, write: &WriteRequest) -> Self {
        Self {
            bucket,
            at: at.clone(),
            write: write.clone(),
            parts: Mutex::default(),
        }
    }
}

#[async_trait]
impl Upload for BufferedUpload {
    async fn write_part(&self, part: &Part) -> Result<PartReceipt> {
        if part.offset.saturating_add(part.data.len()) > MAX_SIZE {
            let why = "on a store that is not Google's, a conditional write has at most 1 GiB";
            return Err(Error::new(ErrorKind::TooLarge, why));
        }
        self.parts.lock().insert(part.index, part.data.clone());
        Ok(PartReceipt::default())
    }

    async fn complete(&self, receipts: &[PartReceipt]) -> Result<Option<Version>> {
        let parts = self.parts.lock().clone();
        if parts.len() != receipts.len() {
            return Err(Error::new(
                ErrorKind::NotFound,
                "the upload's parts are gone",
            ));
        }
        let data = parts.values().flat_map(Payload::chunks).cloned().collect();
        insert::whole(&self.bucket, &self.at, data, &self.write).await
    }

    async fn abort(&self) -> Result<()> {
        self.parts.lock().clear();
        Ok(())
    }
}
