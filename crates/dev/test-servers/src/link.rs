//! A slow network link in front of any backend, which counts what crosses it. It is a layer, so it
//! works on a paused clock.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use storage_io::{
    Backend, Capabilities, Capability, Layer, ListPage, ListRequest, Location, Metadata, Part,
    PartReceipt, Payload, ReadReply, ReadRequest, Result, Storage, Upload, Version, WriteRequest,
    async_trait,
};

const FRAME: usize = 256 << 10;

/// What has crossed a [`Link`].
#[derive(Debug, Clone, Default)]
pub struct Traffic {
    /// Requests of every kind.
    pub requests: u64,
    /// Bytes of objects that the store has sent.
    pub bytes_read: u64,
    /// Bytes of objects and parts that it was sent.
    pub bytes_written: u64,
    /// Each read, in order.
    pub reads: Vec<ReadRequest>,
    /// The index and size of each part, in the order of arrival.
    pub parts: Vec<(u32, u64)>,
    /// Requests under way now.
    pub in_flight: u64,
    /// The most that were under way at once.
    pub most_in_flight: u64,
}

/// Each request takes the latency, and has its effect halfway through.
#[derive(Debug, Clone)]
pub struct Link {
    latency: Duration,
    /// Of one connection, for reads and parts.
    time_per_byte: Option<Duration>,
    traffic: Arc<Mutex<Traffic>>,
}

struct InFlight(Arc<Mutex<Traffic>>);

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.lock().in_flight -= 1;
    }
}

type Next = Arc<dyn Backend>;

impl Link {
    /// The latency of [`cloud`](Self::cloud).
    pub const CLOUD_LATENCY: Duration = Duration::from_millis(30);

    /// A link on which bytes take no time.
    pub fn new(latency_ms: u64) -> Self {
        Self {
            latency: Duration::from_millis(latency_ms),
            time_per_byte: None,
            traffic: Arc::default(),
        }
    }

    /// 30 ms a request and 20 MB/s a connection. The store behind it claims `Remote`.
    pub fn cloud() -> Self {
        Self {
            latency: Self::CLOUD_LATENCY,
            time_per_byte: Some(Duration::from_nanos(50)),
            traffic: Arc::default(),
        }
    }

    /// Another handle on `store`, through this link.
    pub fn to(&self, store: &Storage) -> Storage {
        store.to_builder().layer(self.clone()).build().unwrap()
    }

    /// The traffic since the last [`take`](Self::take).
    pub fn traffic(&self) -> Traffic {
        self.traffic.lock().clone()
    }

    /// Like [`traffic`](Self::traffic), and starts counting afresh.
    pub fn take(&self) -> Traffic {
        let mut traffic = self.traffic.lock();
        let taken = std::mem::take(&mut *traffic);
        traffic.in_flight = taken.in_flight;
        taken
    }

    fn start_request(&self) -> InFlight {
        let mut traffic = self.traffic.lock();
        traffic.requests += 1;
        traffic.in_flight += 1;
        traffic.most_in_flight = traffic.most_in_flight.max(traffic.in_flight);
        InFlight(self.traffic.clone())
    }

    async fn round_trip<T>(&self, request: impl Future<Output = T>) -> T {
        wait(self.latency / 2).await;
        let reply = request.await;
        wait(self.latency / 2).await;
        reply
    }

    async fn cross<T>(&self, request: impl Future<Output = T>) -> T {
        let _in_flight = self.start_request();
        self.round_trip(request).await
    }

    fn transfer_time(&self, bytes: u64) -> Duration {
        self.time_per_byte.unwrap_or_default() * u32::try_from(bytes).unwrap()
    }
}

/// A sleep of no time would still let other tasks run.
async fn wait(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}

#[async_trait]
impl Layer for Link {
    fn is_transparent(&self) -> bool {
        true
    }

    fn capabilities(&self, next: &Next) -> Capabilities {
        match self.time_per_byte {
            Some(_) => next.capabilities().with(Capability::Remote),
            None => next.capabilities(),
        }
    }

    async fn read(&self, next: &Next, at: &Location, request: &ReadRequest) -> Result<ReadReply> {
        self.traffic.lock().reads.push(request.clone());
        let in_flight = self.start_request();
        let mut reply = self.round_trip(next.read(at, request)).await?;
        if self.time_per_byte.is_none() {
            self.traffic.lock().bytes_read += reply.range.end - reply.range.start;
            return Ok(reply);
        }
        let frames = reply.body.flat_map(|chunk| {
            let chunk = chunk.unwrap();
            let starts = (0..chunk.len()).step_by(FRAME);
            stream::iter(starts.map(move |at| chunk.slice(at..chunk.len().min(at + FRAME))))
        });
        let link = self.clone();
        let paced = frames.then(move |frame| {
            let (_until_the_body_is_dropped, link) = (&in_flight, link.clone());
            async move {
                wait(link.transfer_time(frame.len() as u64)).await;
                link.traffic.lock().bytes_read += frame.len() as u64;
                Ok(frame)
            }
        });
        reply.body = paced.boxed();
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
        let send = async {
            wait(self.transfer_time(part.data.len())).await;
            let part_and_size = (part.index, part.data.len());
            self.traffic.lock().parts.push(part_and_size);
            next.write_part(part).await
        };
        self.traffic.lock().bytes_written += part.data.len();
        self.cross(send).await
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
