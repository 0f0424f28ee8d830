//! Reading many ranges of one object. Near neighbours share a request.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use storage_core::{ByteRange, Capability, Result};

use super::collect::collect;
use super::plan::Plan;
use super::source::Source;
use crate::request::{Lane, joined, spawn};

/// A gap this small takes less time to read through than a request does to start.
const MAX_GAP: u64 = 1 << 20;
/// Gaps may add this fraction to the bytes that were asked for.
const WASTE_DIVISOR: u64 = 5;
/// A gap this small is not worth a request, whatever it adds.
const FREE_GAP: u64 = 4 << 10;

pub(super) async fn read(
    source: &Arc<Source>,
    ranges: &[Range<u64>],
    mut plan: Plan,
) -> Result<Vec<Bytes>> {
    let resolve = |range: &Range<u64>, size| ByteRange::new(range.clone()).resolve(size);
    for reversed in ranges.iter().filter(|range| range.start > range.end) {
        resolve(reversed, u64::MAX)?;
    }
    let mut spans = merge_overlaps(ranges);
    if !plan.has_versions {
        // Without versions, only a single request is sure to see a single object.
        spans = Vec::from_iter(spans.into_iter().reduce(|all, next| all.start..next.end));
    } else if source.target.has(Capability::Remote) {
        spans = bridge_gaps(spans, source.target.store.concurrency());
    }
    if spans.len() > 4 {
        plan.lane = Lane::Bulk;
    }
    let reads = spans.clone().into_iter().enumerate().map(|(at, span)| {
        let source = source.clone();
        let read = async move { Ok((at, collect(&source, ByteRange::new(span), plan).await?)) };
        spawn(read).map(joined)
    });
    let reads = stream::iter(reads).buffer_unordered(source.target.store.concurrency());
    let mut data: Vec<(usize, Bytes)> = reads.try_collect().await?;
    data.sort_unstable_by_key(|(at, _)| *at);

    let size = source.metadata().await?.size;
    let slice = |range: &Range<u64>| {
        let range = resolve(range, size)?;
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let at = spans.partition_point(|span| span.end <= range.start);
        let offset = |position: u64| (position - spans[at].start) as usize;
        Ok(data[at].1.slice(offset(range.start)..offset(range.end)))
    };
    ranges.iter().map(slice).collect()
}

/// What `ranges` cover if they leave no gap, and otherwise nothing.
pub(super) fn sole_span(ranges: &[Range<u64>]) -> ByteRange {
    match &merge_overlaps(ranges)[..] {
        [span] => ByteRange::new(span.clone()),
        _ => ByteRange::new(0..0),
    }
}

/// Sorted spans that neither touch nor overlap, and hold every range that is not empty.
fn merge_overlaps(ranges: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut spans: Vec<_> = ranges.iter().filter(|r| !r.is_empty()).cloned().collect();
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    spans
}

/// Joins spans across the smallest gaps first, until one wave of `concurrency` requests is enough or
/// the allowance for unwanted bytes is spent.
fn bridge_gaps(spans: Vec<Range<u64>>, concurrency: usize) -> Vec<Range<u64>> {
    let mut allowance = spans.iter().map(|s| s.end - s.start).sum::<u64>() / WASTE_DIVISOR;
    let gaps = spans.windows(2).map(|pair| pair[1].start - pair[0].end);
    let mut gaps: Vec<(u64, usize)> = gaps.zip(1..).collect();
    gaps.sort_unstable();
    let mut joins_previous = vec![false; spans.len()];
    for (joins, (gap, after)) in gaps.into_iter().enumerate() {
        let is_worth_it = gap <= allowance.min(MAX_GAP) && spans.len() - joins > concurrency;
        if gap > FREE_GAP && !is_worth_it {
            break;
        }
        allowance = allowance.saturating_sub(gap);
        joins_previous[after] = true;
    }
    let mut joined: Vec<Range<u64>> = Vec::new();
    for (span, joins) in spans.into_iter().zip(joins_previous) {
        match joined.last_mut() {
            Some(previous) if joins => previous.end = span.end,
            _ => joined.push(span),
        }
    }
    joined
}
