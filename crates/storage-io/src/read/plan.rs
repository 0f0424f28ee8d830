//! How a read begins, and whether the rest of it is read in pieces.

use std::ops::Range;
use std::sync::Arc;

use storage_core::{ByteRange, Capability, Error, ErrorKind, Result};
use tokio::time::Instant;

use super::fetch::Fetch;
use super::pace::Pace;
use super::source::Source;
use crate::request::{Lane, Target};

/// What the first request asks for while the size is unknown. Its headers bring the size, and
/// the other pieces start then.
pub(super) const FIRST_PIECE: u64 = 2 << 20;
/// A reply up to this long takes about a round trip, and fits the system's buffers.
pub(super) const SHORT: u64 = 128 << 10;

/// What a read may assume. A read that starts again assumes less.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Plan {
    pub(crate) known_size: Option<u64>,
    /// Whether replies carry versions, without which a read is one request.
    pub(crate) has_versions: bool,
    pub(crate) lane: Lane,
    /// Whether the caller wants the range in one buffer.
    pub(crate) is_buffered: bool,
    /// Whether this is the cache's own request to the store.
    pub(crate) skips_cache: bool,
}

impl Plan {
    pub(crate) fn new(target: &Target, known_size: Option<u64>) -> Self {
        Self {
            known_size,
            has_versions: target.has(Capability::Versions),
            lane: Lane::Single,
            is_buffered: false,
            skips_cache: false,
        }
    }

    pub(super) fn past_cache(mut self) -> Self {
        self.skips_cache = true;
        self
    }
}

/// The start of a read.
pub(super) enum ReadStart {
    /// No bytes are wanted.
    Empty(Range<u64>),
    /// One request brings it all.
    Whole(Fetch),
    /// The range is read in pieces. The first may be under way already.
    Split(Option<Fetch>, Range<u64>, Pace),
}

pub(super) async fn begin(source: &Arc<Source>, range: ByteRange, plan: Plan) -> Result<ReadStart> {
    if let ByteRange::Between { start, end } = range
        && start > end
    {
        range.resolve(u64::MAX)?;
    }
    if range.is_empty() {
        return Ok(ReadStart::Empty(
            range.resolve(source.metadata().await?.size)?,
        ));
    }
    let start = |range| {
        let lane = match plan.lane {
            Lane::Single if !is_short(range, plan.known_size) => Lane::Opening,
            lane => lane,
        };
        Fetch::start(source.clone(), range, lane, plan.is_buffered)
    };
    let store = &source.target.store;
    let size = source.seen().map(|seen| seen.size).or(plan.known_size);
    let expected = size.and_then(|size| range.resolve(size).ok());
    let first = match (range, expected) {
        _ if !plan.has_versions || !source.target.has(Capability::Remote) => range,
        (_, Some(expected)) if expected.end - expected.start > FIRST_PIECE => {
            let pace = Pace::full(store, expected.end - expected.start);
            return Ok(ReadStart::Split(None, expected, pace));
        }
        // A store with no suffix ranges would need a second request to learn the size.
        (ByteRange::Last(_), Some(expected)) if !expected.is_empty() => ByteRange::new(expected),
        (ByteRange::Last(count), _) => ByteRange::Last(count.min(FIRST_PIECE)),
        (ByteRange::All, _) => ByteRange::new(0..FIRST_PIECE),
        (ByteRange::From(start), _) => ByteRange::new(start..start.saturating_add(FIRST_PIECE)),
        (ByteRange::Between { start, end }, _) => {
            ByteRange::new(start..end.min(start.saturating_add(FIRST_PIECE)))
        }
    };
    let asked_at = Instant::now();
    let mut fetch = match start(first).await {
        // No range can be asked of an empty object, though all of it or its end can be read.
        Err(error)
            if error.kind() == ErrorKind::RangeNotSatisfiable
                && matches!(range, ByteRange::All | ByteRange::Last(_)) =>
        {
            if source.seen().is_some_and(|seen| seen.size == 0) {
                return Ok(ReadStart::Empty(0..0));
            }
            start(ByteRange::All).await?
        }
        other => other?,
    };
    let wanted = range.resolve(source.metadata().await?.size)?;
    let len = wanted.end - wanted.start;
    if fetch.remaining == wanted || fetch.widen(&wanted) {
        Ok(ReadStart::Whole(fetch))
    } else if source.lacks_version() {
        let why = "the store gave no version, so this read cannot be split";
        Err(Error::new(ErrorKind::Unsupported, why))
    } else if fetch.remaining.start == wanted.start {
        fetch.watch_since(asked_at);
        let pace = Pace::after(&mut fetch, asked_at.elapsed(), store, len).await;
        Ok(ReadStart::Split(Some(fetch), wanted, pace))
    } else {
        Ok(ReadStart::Split(None, wanted, Pace::full(store, len)))
    }
}

fn is_short(range: ByteRange, known_size: Option<u64>) -> bool {
    let longest = range.resolve(known_size.unwrap_or(u64::MAX));
    longest.is_ok_and(|range| range.end - range.start <= SHORT)
}

/// Starts reading one piece, which must turn out exactly as planned.
pub(super) async fn start_piece(source: Arc<Source>, piece: Range<u64>) -> Result<Fetch> {
    let fetch = Fetch::start(source, ByteRange::new(piece.clone()), Lane::Bulk, false).await?;
    if fetch.remaining != piece {
        return Err(wrong_size());
    }
    if fetch.was_range_ignored() {
        let why = "the store ignores ranges, so this read cannot be split";
        return Err(Error::new(ErrorKind::Unsupported, why));
    }
    Ok(fetch)
}

/// Checks a read that was planned on a size that the caller gave.
pub(super) async fn confirm(source: &Source, range: ByteRange, planned: &Range<u64>) -> Result<()> {
    if range.resolve(source.metadata().await?.size)? != *planned {
        return Err(wrong_size());
    }
    Ok(())
}

fn wrong_size() -> Error {
    let why = "the object does not have the size that was given";
    Error::new(ErrorKind::VersionMismatch, why)
}
