//! Reading one range of one version, through cuts, slow connections and careless servers.

use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::{Buf, Bytes};
use futures::{StreamExt, stream};
use storage_core::{Body, ByteRange, Error, ErrorClass, ErrorKind, ReadReply, Result, Version};
use tokio::time::{Instant, timeout_at};

use super::source::{Source, replaced};
use crate::request::{Attempts, Connection, Lane, Replay, Target, Watch, is_declined, unless_late};

/// After so many internal errors, a read asks whether the object is empty: some stores fail on any
/// range of such a one.
const ERRORS_BEFORE_STAT: u32 = 3;

/// The bytes of one range, in order. A cut is resumed where it happened, and so is a piece that
/// falls far behind the others.
pub(crate) struct Fetch {
    source: Arc<Source>,
    lane: Lane,
    is_buffered: bool,
    attempts: Attempts,
    /// The offsets not yet handed over.
    pub(crate) remaining: Range<u64>,
    open: Option<Open>,
    keeps_connection: bool,
    watch: Option<Watch>,
}

struct Open {
    body: Body,
    /// The offsets that the body has yet to give.
    unread: Range<u64>,
    connection: Option<Connection>,
}

impl Fetch {
    /// Makes the first request, which tells what `range` comes to.
    pub(crate) async fn start(
        source: Arc<Source>,
        range: ByteRange,
        lane: Lane,
        is_buffered: bool,
    ) -> Result<Self> {
        let mut fetch = Self {
            source,
            lane,
            is_buffered,
            attempts: Attempts::new(Replay::Harmless),
            remaining: 0..0,
            open: None,
            keeps_connection: true,
            watch: None,
        };
        fetch.open(range).await?;
        Ok(fetch)
    }

    /// For a first request that has turned out to be one piece of many.
    pub(crate) fn watch_since(&mut self, started: Instant) {
        let len = self.remaining.end - self.remaining.start;
        self.watch = self
            .watch
            .take()
            .or_else(|| self.source.watch(len, started));
    }

    /// Takes all of `wanted` from the open reply, if the store sent that much.
    pub(crate) fn widen(&mut self, wanted: &Range<u64>) -> bool {
        let unread = self.open.as_ref().map(|open| &open.unread);
        let covers = unread.is_some_and(|has| has.start <= wanted.start && wanted.end <= has.end);
        if covers {
            self.remaining = wanted.clone();
        }
        covers
    }

    /// Whether the store answered a later range with the object from its start.
    pub(crate) fn was_range_ignored(&self) -> bool {
        let is_from_start = |open: &Open| open.unread.start == 0;
        self.remaining.start > 0 && self.open.as_ref().is_some_and(is_from_start)
    }

    /// For a fetch that the caller pulls at its own pace, which may be never: it must not keep
    /// other calls from their turn meanwhile.
    pub(crate) fn outside_budget(mut self) -> Self {
        self.keeps_connection = false;
        if let Some(open) = &mut self.open {
            open.connection = None;
        }
        self
    }

    /// Receives what comes before `deadline`, keeps it for `next`, and gives its size.
    pub(crate) async fn look_ahead(&mut self, deadline: Instant) -> u64 {
        let Some(open) = &mut self.open else { return 0 };
        let mut body = std::mem::replace(&mut open.body, stream::empty().boxed()).fuse();
        let (mut chunks, mut received) = (Vec::new(), 0);
        while received < self.remaining.end - self.remaining.start
            && let Ok(Some(chunk)) = timeout_at(deadline, body.next()).await
        {
            let len = chunk.as_ref().map_or(0, Bytes::len);
            chunks.push(chunk);
            received += len as u64;
            if len == 0 {
                break;
            }
        }
        open.body = stream::iter(chunks).chain(body).boxed();
        received
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>> {
        while !self.remaining.is_empty() {
            let Some(open) = &mut self.open else {
                let Range { start, end } = self.remaining;
                self.open(ByteRange::Between { start, end }).await?;
                continue;
            };
            let target = &self.source.target;
            let next = {
                let next = pin!(target.with_stall_timeout(0, open.next(&self.remaining)));
                unless_late(&mut self.watch, next).await
            };
            let Some(next) = next else {
                target.count(None, |row| row.hedges += 1);
                self.open = None;
                continue;
            };
            match next {
                Ok(bytes) => {
                    if !bytes.is_empty() {
                        self.attempts.progressed();
                        self.remaining.start += bytes.len() as u64;
                        target.count(None, |row| row.bytes_read += bytes.len() as u64);
                    }
                    if let Some(watch) = self.watch.take_if(|_| self.remaining.is_empty()) {
                        watch.finish();
                    }
                    if open.unread.is_empty() {
                        open.finish(target).await?;
                        self.open = None;
                    }
                    if !bytes.is_empty() {
                        return Ok(Some(bytes));
                    }
                }
                Err(error) if self.source.lacks_version() => return Err(error.not_applied()),
                Err(error) => {
                    (self.open, self.watch) = (None, None);
                    self.attempts.failed(target, error).await?;
                }
            }
        }
        self.open = None;
        Ok(None)
    }

    async fn open(&mut self, range: ByteRange) -> Result<()> {
        let source = &self.source;
        let target = &source.target;
        let mut internal_errors = 0;
        loop {
            let (mut was_seen, mut pin) = (false, None);
            let attempt = async {
                let mut request = source.request(range);
                request.buffered = self.is_buffered;
                // Each reply's version is checked anyway.
                let is_useless = target.store.refuses_own_versions.load(Relaxed);
                request.if_version.take_if(|_| is_useless);
                (was_seen, pin) = (source.seen().is_some(), request.if_version.clone());
                let read = || target.backend().read(&target.location, &request);
                if let (Lane::Bulk, None, ByteRange::Between { start, end }) =
                    (self.lane, &self.watch, range)
                {
                    self.watch = source.watch(end - start, Instant::now());
                }
                loop {
                    let reply = pin!(target.hedged(self.lane, read));
                    match unless_late(&mut self.watch, reply).await {
                        Some(reply) => break accept(source, range, reply?),
                        None => target.count(None, |row| row.hedges += 1),
                    }
                }
            };
            match self.attempts.make(target, self.lane, attempt).await {
                Ok(((wanted, mut open), connection)) => {
                    open.connection = self.keeps_connection.then_some(connection);
                    self.remaining = wanted;
                    self.open = Some(open);
                    return Ok(());
                }
                Err(error) if was_seen && error.kind() == ErrorKind::NotFound => {
                    return Err(replaced(error));
                }
                Err(error) if pin.is_some() && may_refuse_the_version(&error) => {
                    if !has_version(target, pin).await {
                        return Err(error);
                    }
                    target.store.refuses_own_versions.store(true, Relaxed);
                }
                Err(error) => {
                    self.watch = None;
                    let is_internal = error.status() == Some(500) && !was_seen;
                    internal_errors += u32::from(is_internal);
                    self.attempts.failed(target, error).await?;
                    if is_internal
                        && internal_errors == ERRORS_BEFORE_STAT
                        && let Ok(metadata) = target
                            .send(0, target.backend().stat(&target.location))
                            .await
                        && metadata.size == 0
                    {
                        self.remaining = range.resolve(source.check_metadata(metadata)?.size)?;
                        return Ok(());
                    }
                }
            }
        }
    }
}

fn may_refuse_the_version(error: &Error) -> bool {
    let is_bad_request = error.status() == Some(400) && error.kind() == ErrorKind::Unknown;
    error.status() == Some(412) || is_bad_request || is_declined(error)
}

async fn has_version(target: &Target, version: Option<Version>) -> bool {
    // Boxed, to keep the future of every read small.
    let found = Box::pin(target.stat()).await;
    found.is_ok_and(|(metadata, _)| metadata.version == version)
}

/// Checks that a reply holds the start of what was asked for. It may begin earlier or end
/// anywhere: a store can ignore a range, or cap its size.
fn accept(source: &Source, asked: ByteRange, reply: ReadReply) -> Result<(Range<u64>, Open)> {
    let size = source.check_metadata(reply.metadata)?.size;
    if let Some(checksum) = reply.checksum {
        source.expect(checksum, size);
    }
    let wanted = asked.resolve(size)?;
    let sent = reply.range;
    if sent.end > size || !wanted.is_empty() && !sent.contains(&wanted.start) {
        let why = format!("asked for bytes {wanted:?} of {size}, the store sent {sent:?}");
        return Err(Error::new(ErrorKind::Corrupt, why));
    }
    let open = Open {
        body: reply.body,
        unread: sent,
        connection: None,
    };
    Ok((wanted, open))
}

impl Open {
    /// The part of the next chunk that lies in `wanted`, which may be none of it.
    async fn next(&mut self, wanted: &Range<u64>) -> Result<Bytes> {
        let mut bytes = loop {
            match self.body.next().await.transpose()? {
                Some(bytes) if bytes.is_empty() => tokio::task::yield_now().await,
                Some(bytes) => break bytes,
                None => {
                    let missing = self.unread.end - self.unread.start;
                    let why = format!("the reply ended {missing} bytes early");
                    return Err(Error::new(ErrorKind::Connection, why));
                }
            }
        };
        let start = self.unread.start;
        let len = bytes.len() as u64;
        if len > self.unread.end - start {
            return Err(too_long());
        }
        self.unread.start += len;
        bytes.truncate(wanted.end.saturating_sub(start).min(len) as usize);
        bytes.advance(wanted.start.saturating_sub(start).min(bytes.len() as u64) as usize);
        Ok(bytes)
    }

    /// Reads to the end of a body that has given all it promised. That frees its connection for
    /// reuse, and lets a backend fail a checksum. A cut this late has lost nothing.
    async fn finish(&mut self, target: &Target) -> Result<()> {
        let end = async {
            while let Some(bytes) = self.body.next().await.transpose()? {
                if !bytes.is_empty() {
                    return Err(too_long());
                }
                tokio::task::yield_now().await;
            }
            Ok(())
        };
        match target.with_stall_timeout(0, end).await {
            Err(error) if error.class() != ErrorClass::Transient => Err(error.not_applied()),
            _ => Ok(()),
        }
    }
}

fn too_long() -> Error {
    Error::new(ErrorKind::Corrupt, "the reply is longer than it said")
}
