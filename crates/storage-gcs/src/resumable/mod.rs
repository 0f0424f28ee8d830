//! Resumable uploads: one chunk at a time, with the precondition checked at the end.
//!
//! The request that gives the object's size publishes it. So the last part keeps back its final
//! bytes, and the completion sends those, with the size and the checksum of the whole. The
//! service ignores bytes that it already has, so any request can be sent again.

mod session;

use std::ops::Range;
use std::sync::Arc;

use http::Method;
use parking_lot::Mutex;
use storage_cloud::{Reply, checksum, s3_xml};
use storage_core::{
    Bytes, Condition, Error, ErrorKind, Location, Part, PartReceipt, Payload, Result, Upload,
    Version, WriteRequest, async_trait,
};

use self::session::{Session, explain};
use crate::bucket::{Bucket, with_crc};
use crate::{insert, resource};

/// Every chunk but the last is a multiple of this.
const QUANTUM: u64 = 256 << 10;

const RESUME_INCOMPLETE: u16 = 308;

#[derive(Debug)]
pub(crate) struct ResumableUpload {
    bucket: Arc<Bucket>,
    session: Session,
    condition: Condition,
    /// The last bytes of the last part: at least one, and at most a [`QUANTUM`].
    tail: Mutex<Payload>,
}

impl ResumableUpload {
    pub(crate) async fn start(
        bucket: Arc<Bucket>,
        at: &Location,
        write: &WriteRequest,
    ) -> Result<Self> {
        let (request, resource) = insert::start(&bucket, at, write, "resumable")?;
        let request = resource::attach(request, &resource);
        let reply = bucket.send_to_bucket(&request, at).await?;
        Ok(Self {
            session: Session::from_reply(reply, &bucket, at).await?,
            condition: write.condition.clone(),
            tail: Mutex::default(),
            bucket,
        })
    }

    /// Sends the first `length` bytes of `part`. The service may keep less than it is sent.
    async fn send_chunks(&self, part: &Part, length: u64) -> Result<()> {
        let end = part.offset + length;
        let mut start = part.offset;
        while start < end {
            let chunk = slice(&part.data, start - part.offset..length);
            let request = self.session.request(Method::PUT).accept(RESUME_INCOMPLETE);
            let request = self.bucket.encryption.upload(request);
            let request = request.header("content-range", format!("bytes {start}-{}/*", end - 1));
            let reply = self.bucket.send(&request.body(chunk)).await?;
            let stored = stored_bytes(reply, part.offset..end).await?;
            let next = stored - stored % QUANTUM;
            if next <= start {
                return Err(not_kept());
            }
            start = next;
        }
        Ok(())
    }

    async fn finalise(&self, receipts: &[PartReceipt]) -> Result<Option<Version>> {
        let (size, crc) = checksum::total(receipts)?;
        let tail = self.tail.lock().clone();
        let start = size.saturating_sub(tail.len());
        let span = match tail.len() {
            0 => format!("bytes */{size}"),
            _ => format!("bytes {start}-{}/{size}", size.saturating_sub(1)),
        };
        let request = self.session.request(Method::PUT).accept(RESUME_INCOMPLETE);
        let request = with_crc(self.bucket.encryption.upload(request), crc)
            .condition(&self.condition)
            .header("content-range", span)
            .body(tail);
        let reply = self.bucket.send(&request).await?;
        if reply.status() != RESUME_INCOMPLETE {
            return insert::published(&self.bucket, &self.session.at, reply, (size, crc)).await;
        }
        // With every byte there, the service may be about to publish.
        Err(match stored_bytes(reply, start..size).await? == size {
            true => Error::new(
                ErrorKind::Unavailable,
                "the store has not finished the upload",
            ),
            false => not_kept(),
        })
    }
}

#[async_trait]
impl Upload for ResumableUpload {
    fn is_sequential(&self) -> bool {
        true
    }

    /// An emulator may append a chunk that it already has.
    fn can_restart_part(&self) -> bool {
        self.bucket.is_googles()
    }

    async fn write_part(&self, part: &Part) -> Result<PartReceipt> {
        let length = part.data.len();
        let sent = match part.is_last {
            true => length.saturating_sub(1) / QUANTUM * QUANTUM,
            false => length,
        };
        let (stored, receipt) =
            futures::join!(self.send_chunks(part, sent), checksum::receipt(&part.data));
        stored.map_err(explain)?;
        if part.is_last {
            // Copied, so that the part's memory is freed when the handle counts it as such.
            let tail = Bytes::copy_from_slice(&slice(&part.data, sent..length).to_bytes());
            *self.tail.lock() = tail.into();
        }
        Ok(receipt)
    }

    async fn complete(&self, receipts: &[PartReceipt]) -> Result<Option<Version>> {
        self.finalise(receipts).await.map_err(explain)
    }

    async fn abort(&self) -> Result<()> {
        let request = self.session.request(Method::DELETE);
        match self.bucket.send(&request).await {
            // A session that failed its precondition or checksum repeats that answer for good.
            Err(error) if matches!(error.status(), Some(400 | 412)) => Ok(()),
            // So does one that published its object.
            Ok(reply)
                if reply
                    .header("content-type")
                    .is_some_and(|it| it.contains("json")) =>
            {
                reply.json().await.map(drop)
            }
            sent => s3_xml::removed(sent.map_err(explain)).await,
        }
    }
}

/// How many bytes the session holds after a chunk. Anything outside `expected`, its end included,
/// means that the object would not be what was written.
async fn stored_bytes(reply: Reply, expected: Range<u64>) -> Result<u64> {
    let stored = match reply.header("range") {
        None => Some(0),
        Some(range) => (range.trim().strip_prefix("bytes=0-"))
            .and_then(|last| last.parse::<u64>().ok()?.checked_add(1)),
    };
    let result = match stored {
        _ if reply.status() != RESUME_INCOMPLETE => {
            Err(reply.malformed("the store ended the upload before its last byte"))
        }
        Some(stored) if (expected.start..=expected.end).contains(&stored) => Ok(stored),
        _ => Err(reply.malformed("the store holds other bytes of the upload than it was sent")),
    };
    reply.bytes().await?;
    result
}

fn not_kept() -> Error {
    Error::new(ErrorKind::Unavailable, "the store did not keep the chunk")
        .with_status(RESUME_INCOMPLETE)
        .not_applied()
}

fn slice(data: &Payload, range: Range<u64>) -> Payload {
    let mut offset = 0;
    let pieces = data.chunks().iter().map(|chunk| {
        let length = chunk.len() as u64;
        let within = |position: u64| position.saturating_sub(offset).min(length) as usize;
        let piece = chunk.slice(within(range.start)..within(range.end));
        offset += length;
        piece
    });
    pieces.collect()
}
