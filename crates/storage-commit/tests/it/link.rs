//! Private stores in memory, behind a link that takes time and counts what crosses it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use storage_io::{
    Backend, Layer, ListPage, ListRequest, Location, Metadata, Part, PartReceipt, Payload,
    ReadReply, ReadRequest, Registry, Result, Storage, Upload, Version, WriteRequest, async_trait,
};
use storage_mem::MemFactory;

pub(crate) const TABLE: &str = "mem://lake/t";

/// A handle on a new, empty store. Handles made by `to_builder` share the store.
pub(crate) fn private_store() -> Storage {
    let registry = Registry::new();
    registry.register(MemFactory::isolated());
    Storage::builder().registry(registry).build().unwrap()
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Traffic {
    pub(crate) requests: u64,
    pub(crate) bytes_read: u64,
    pub(crate) bytes_written: u64,
}

/// Each request takes the latency, and has its effect halfway through.
#[derive(Debug, Clone, Default)]
pub(crate) struct Link {
    latency: Duration,
    traffic: Arc<Mutex<Traffic>>,
}

type Next = Arc<dyn Backend>;

impl Link {
    pub(crate) fn new(latency_ms: u64) -> Self {
        Self {
            latency: Duration::from_millis(latency_ms),
            traffic: Arc::default(),
        }
    }

    /// Another handle on `store`, through this link.
    pub(crate) fn to(&self, store: &Storage) -> Storage {
        store.to_builder().layer(self.clone()).build().unwrap()
    }

    /// The traffic since the last call.
    pub(crate) fn take(&self) -> Traffic {
        std::mem::take(&mut self.traffic.lock())
    }

    async fn cross<T>(&self, request: impl Future<Output = T>) -> T {
        self.traffic.lock().requests += 1;
        if self.latency.is_zero() {
            return request.await;
        }
        tokio::time::sleep(self.latency / 2).await;
        let reply = request.await;
        tokio::time::sleep(self.latency / 2).await;
        reply
    }
}

#[async_trait]
impl Layer for Link {
    async fn read(&self, next: &Next, at: &Location, request: &ReadRequest) -> Result<ReadReply> {
        let reply = self.cross(next.read(at, request)).await?;
        self.traffic.lock().bytes_read += reply.range.end - reply.range.start;
        Ok(reply)
    }

    async fn stat(&self, next: &Next, at: &Location) -> Result<Metadata> {
        self.cross(next.stat(at)).await
    }

    async fn write(
        &self,
        next: &Next,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>> {
        self.traffic.lock().bytes_written += data.len();
        self.cross(next.write(at, data, request)).await
    }

    async fn list(&self, next: &Next, at: &Location, request: &ListRequest) -> Result<ListPage> {
        self.cross(next.list(at, request)).await
    }

    async fn delete(&self, next: &Next, at: &Location, version: Option<&Version>) -> Result<()> {
        self.cross(next.delete(at, version)).await
    }

    async fn delete_many(&self, next: &Next, locations: &[Location]) -> Result<Vec<Result<()>>> {
        self.cross(next.delete_many(locations)).await
    }

    async fn start_upload(
        &self,
        next: &Next,
        at: &Location,
        request: &WriteRequest,
    ) -> Result<Box<dyn Upload>> {
        self.cross(next.start_upload(at, request)).await
    }

    async fn write_part(
        &self,
        next: &Arc<dyn Upload>,
        _: &Location,
        part: &Part,
    ) -> Result<PartReceipt> {
        self.traffic.lock().bytes_written += part.data.len();
        self.cross(next.write_part(part)).await
    }

    async fn complete_upload(
        &self,
        next: &Arc<dyn Upload>,
        _: &Location,
        receipts: &[PartReceipt],
    ) -> Result<Option<Version>> {
        self.cross(next.complete(receipts)).await
    }

    async fn abort_upload(&self, next: &Arc<dyn Upload>, _: &Location) -> Result<()> {
        self.cross(next.abort()).await
    }
}
