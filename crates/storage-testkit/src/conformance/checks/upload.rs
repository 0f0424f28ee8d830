//! Writes of more than one part, finished and not.

use std::sync::Arc;

use futures::stream;
use storage_io::{Condition, Error, Part, PartReceipt, Upload, WriteRequest, Writer, layered};
use tokio::io::AsyncWriteExt;

use super::prelude::*;
use crate::conformance::fixture;
use crate::conformance::probe::eventually;
use crate::conformance::spy::REFUSED_PART;
use crate::pattern::PART;

checks! {
    "upload.equal-parts" [Write, Upload] => equal_parts;
    "upload.exact-part" [Write] => exact_part;
    "upload.dropped" [Write, Upload] => dropped;
    "upload.aborted" [Write, Upload] => aborted;
    "upload.failed-source" [Write, Upload] => failed_source;
    "upload.refused-part" [Write, Upload] => refused_part;
    "upload.invisible" [Write, Upload] => invisible;
    "upload.repeated-calls" [Write, Upload] => repeated_calls;
}

/// An upload of one small part, made without the handle and ready to complete.
pub(super) async fn staged(
    p: &Probe<'_>,
    at: &Location,
    data: Bytes,
    condition: Condition,
) -> Step<(Box<dyn Upload>, PartReceipt)> {
    let mut request = WriteRequest::default();
    request.condition = condition;
    let backend = layered(Arc::new(p.spy.clone()), p.backend.clone());
    let upload = harmlessly(|| backend.start_upload(at, &request)).await?;
    let part = Part::new(0, 0, data.into(), true);
    let receipt = harmlessly(|| upload.write_part(&part)).await?;
    Ok((upload, receipt))
}

async fn equal_parts(p: &Probe<'_>) -> Step {
    let at = p.large_object().await?;
    let sizes: Vec<u64> = p.spy.uploads_to(&at).parts.into_values().collect();
    let all_but_last = &sizes[..sizes.len().saturating_sub(1)];
    ensure!(
        sizes.len() > 1
            && all_but_last
                .iter()
                .all(|&size| size == sizes[0] && size >= PART as u64),
        "6, 7 and 6 MiB went as parts of {sizes:?} bytes"
    );
    let size = p.storage.stat(&at).await?.size;
    ensure!(
        size == fixture::large().len() as u64,
        "19 MiB came to {size} bytes"
    );
    Ok(())
}

/// Pieces just under a part, which add up to whole parts: there is nothing left for a last one.
async fn exact_part(p: &Probe<'_>) -> Step {
    let (at, data) = (p.at("k"), pattern(1, 2 * PART));
    p.room_for(data.len())?;
    let pieces = [0..5_000_000, 5_000_000..10_000_000, 10_000_000..2 * PART];
    let pieces = pieces.map(|piece| Ok::<_, Error>(data.slice(piece)));
    p.storage.write_stream(&at, stream::iter(pieces)).await?;
    p.holds(&at, &data, "after exactly two parts").await
}

/// A writer over an old object, with its first part stored.
async fn under_way(p: &Probe<'_>) -> Step<(Location, Writer)> {
    let at = p.put("k", "old").await?;
    let mut writer = p.storage.writer(&at).await?;
    writer.put(pattern(1, TWO_PARTS)).await?;
    first_part_stored(p, &at, &mut writer).await?;
    Ok((at, writer))
}

pub(super) async fn first_part_stored(p: &Probe<'_>, at: &Location, writer: &mut Writer) -> Step {
    writer.flush().await.map_err(Error::from)?;
    eventually("the first part", || !p.spy.uploads_to(at).parts.is_empty()).await
}

async fn is_undone(p: &Probe<'_>, at: &Location, when: &str) -> Step {
    eventually("the abort", || p.spy.uploads_to(at).aborts > 0).await?;
    p.holds(at, b"old", when).await?;
    only_listed(p, &["k"], when).await
}

async fn only_listed(p: &Probe<'_>, wanted: &[&str], when: &str) -> Step {
    if p.has(Capability::List) {
        let keys = p.keys_in(&p.dir).await?;
        ensure!(keys == wanted, "{when}: the folder holds {keys:?}");
    }
    Ok(())
}

async fn dropped(p: &Probe<'_>) -> Step {
    let (at, writer) = under_way(p).await?;
    drop(writer);
    is_undone(p, &at, "after a dropped writer").await
}

async fn aborted(p: &Probe<'_>) -> Step {
    let (at, writer) = under_way(p).await?;
    writer.abort().await?;
    is_undone(p, &at, "after an aborted writer").await
}

async fn failed_source(p: &Probe<'_>) -> Step {
    let at = p.put("k", "old").await?;
    let pieces = [
        Ok(pattern(1, TWO_PARTS)),
        Err(Error::new(ErrorKind::TooLarge, "the source")),
    ];
    let failed = p.storage.write_stream(&at, stream::iter(pieces)).await;
    refused(
        failed,
        ErrorKind::TooLarge,
        "an upload from a failing stream",
    )?;
    p.holds(&at, b"old", "after the source failed").await
}

async fn refused_part(p: &Probe<'_>) -> Step {
    let at = p.at(REFUSED_PART);
    let result = p.storage.write(&at, pattern(1, TWO_PARTS)).await;
    refused(
        result,
        ErrorKind::TooLarge,
        "an upload whose second part is refused",
    )?;
    eventually("the abort", || p.spy.uploads_to(&at).aborts > 0).await?;
    p.lacks(&at, "after a refused part").await?;
    let aborts = p.spy.uploads_to(&at).aborts;
    ensure!(aborts == 1, "the upload was aborted {aborts} times");
    Ok(())
}

async fn invisible(p: &Probe<'_>) -> Step {
    let (at, when) = (p.at("k"), "after the last part, before completion");
    let (upload, receipt) = staged(p, &at, "new".into(), Condition::None).await?;
    p.lacks(&at, when).await?;
    only_listed(p, &[], when).await?;
    let receipts = [receipt];
    patiently(|| upload.complete(&receipts)).await?;
    p.holds(&at, b"new", "after completion").await
}

/// The handle sends a call again when its reply is lost, and aborts when it cannot tell.
async fn repeated_calls(p: &Probe<'_>) -> Step {
    let at = p.at("k");
    let (upload, _) = staged(p, &at, "new".into(), Condition::None).await?;
    let part = Part::new(0, 0, "new".into(), true);
    let again = harmlessly(|| upload.write_part(&part)).await;
    let receipts = [works(again, "a part that is sent again")?];
    patiently(|| upload.complete(&receipts)).await?;
    p.holds(&at, b"new", "after a part was sent twice").await?;

    for (what, result) in [
        (
            "a second completion",
            patiently(|| upload.complete(&receipts)).await.map(drop),
        ),
        (
            "an abort after completion",
            harmlessly(|| upload.abort()).await,
        ),
    ] {
        if result.is_err() {
            refused(result, ErrorKind::NotFound, what)?;
        }
    }
    p.holds(&at, b"new", "after a second completion and an abort")
        .await
}
