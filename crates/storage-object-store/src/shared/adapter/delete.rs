//! Deleting a stream of paths.

use std::collections::HashMap;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use storage_io::DeleteReport;

use super::super::errors::to_peer;
use super::super::object_store::Result;
use super::super::object_store::path::Path;
use super::Adapter;

/// S3's batch. The handle cuts it again for a store that takes fewer.
const BATCH: usize = 1000;
const BATCHES_AT_ONCE: usize = 64;

impl Adapter {
    /// Gives one result for each path, in their order.
    pub(super) fn delete_in_batches(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let adapter = self.clone();
        let batches = paths.chunks(BATCH);
        let batches = batches.map(move |batch| adapter.clone().delete_batch(batch));
        let results = batches.buffered(BATCHES_AT_ONCE);
        results.flat_map(stream::iter).boxed()
    }

    async fn delete_batch(self, batch: Vec<Result<Path>>) -> Vec<Result<Path>> {
        let locations = Vec::from_iter(batch.iter().flatten().map(|path| self.location(path)));
        let error = match locations.as_slice() {
            // Does not queue behind bulk work.
            [only] => self.storage.delete(only).await.err(),
            several => self.storage.delete_many(several).await.err(),
        };
        let Some(DeleteReport { failed, .. }) = error.map(DeleteReport::from) else {
            return batch;
        };
        let failed: HashMap<_, _> = failed.iter().map(|e| (e.location(), e)).collect();
        let outcome = |path: Path| match failed.get(&Some(&self.location(&path))) {
            Some(&error) => Err(to_peer(error.clone(), &path)),
            None => Ok(path),
        };
        batch.into_iter().map(|path| outcome(path?)).collect()
    }
}
