//! Reading into one buffer. Pieces are written straight to their place in it.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use storage_core::{ByteRange, Result};

use super::buffer::{allocate, append};
use super::cached;
use super::fetch::Fetch;
use super::pace::Pace;
use super::plan::{Plan, ReadStart, begin, confirm, start_piece};
use super::source::Source;
use super::verify::Crc;
use crate::request::{joined, spawn};

pub(super) async fn collect(source: &Arc<Source>, range: ByteRange, plan: Plan) -> Result<Bytes> {
    if cached::has_part_in(source, range, plan) {
        return cached::collect(source, range, plan).await;
    }
    let plan = Plan {
        is_buffered: true,
        ..plan
    };
    match begin(source, range, plan).await? {
        ReadStart::Empty(_) => Ok(Bytes::new()),
        ReadStart::Whole(fetch) => {
            let offset = fetch.remaining.start;
            let bytes = whole(fetch).await?;
            source.verify(offset, &bytes, None)?;
            Ok(bytes)
        }
        ReadStart::Split(first, wanted, pace) => {
            let bytes = in_pieces(source, first, wanted.clone(), pace).await?;
            confirm(source, range, &wanted).await?;
            Ok(bytes)
        }
    }
}

async fn whole(mut fetch: Fetch) -> Result<Bytes> {
    let wanted = fetch.remaining.clone();
    let first = fetch.next().await?.unwrap_or_default();
    if fetch.remaining.is_empty() {
        return Ok(first);
    }
    let mut buffer = allocate(&wanted)?;
    buffer.extend_from_slice(&first);
    Ok(fill(buffer, fetch, &mut None).await?.freeze())
}

async fn in_pieces(
    source: &Arc<Source>,
    mut first: Option<Fetch>,
    mut wanted: Range<u64>,
    mut pace: Pace,
) -> Result<Bytes> {
    let mut room = allocate(&wanted)?;
    let mut running = FuturesUnordered::new();
    let mut filled = Vec::new();
    loop {
        while !wanted.is_empty() && running.len() < pace.concurrency() {
            let started = first.take();
            let piece = match &started {
                Some(fetch) => fetch.remaining.clone(),
                None => {
                    wanted.start
                        ..wanted
                            .end
                            .min(wanted.start.saturating_add(pace.piece_size()))
                }
            };
            wanted.start = piece.end;
            let rest = room.split_off((piece.end - piece.start) as usize);
            let place = std::mem::replace(&mut room, rest);
            let source = source.clone();
            running.push(spawn(async move {
                let offset = piece.start;
                let fetch = match started {
                    Some(fetch) => fetch,
                    None => start_piece(source.clone(), piece).await?,
                };
                let mut crc = source.piece_crc();
                Ok((offset, fill(place, fetch, &mut crc).await?, crc))
            }));
        }
        let Some(done) = running.next().await else {
            break;
        };
        let (offset, piece, crc) = joined(done)?;
        pace.piece_done(piece.len() as u64);
        filled.push((offset, piece, crc));
    }
    // Neighbours in one allocation join without a copy.
    filled.sort_unstable_by_key(|(offset, ..)| *offset);
    let mut all = BytesMut::new();
    for (offset, piece, crc) in filled {
        source.verify(offset, &piece, crc.as_ref())?;
        // A digest that is no CRC takes milliseconds a piece.
        if crc.is_none() {
            tokio::task::yield_now().await;
        }
        all.unsplit(piece);
    }
    Ok(all.freeze())
}

async fn fill(mut buffer: BytesMut, mut fetch: Fetch, crc: &mut Option<Crc>) -> Result<BytesMut> {
    while let Some(bytes) = fetch.next().await? {
        crc.iter_mut().for_each(|crc| crc.update(&bytes));
        append(&mut buffer, &bytes);
    }
    Ok(buffer)
}
