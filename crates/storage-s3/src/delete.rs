//! Deleting one object, or many in a request.

use std::collections::HashMap;

use futures::{StreamExt, stream};
use http::Method;
use storage_cloud::{Reply, declined_batch, s3_xml, xml};
use storage_core::{Condition, Error, ErrorKind, Location, Payload, Result, Version};

use crate::address::{MAX_KEY_BYTES, escape_key};
use crate::bucket::{Bucket, Target};
use crate::checksum::Checksum;
use crate::{list, read};

/// The most keys in one batch.
pub(crate) const MAX_BATCH: usize = 1000;

/// How many of the keys that a batch cannot carry are deleted at once.
const SINGLES_AT_ONCE: usize = 4;

pub(crate) async fn one(bucket: &Bucket, at: &Location, version: Option<&Version>) -> Result<()> {
    // No URL can name a key with a `..` segment, but another client may have written one. A
    // store that lists such a key takes it literally, so there a batch is safe.
    if version.is_none()
        && fits_batch(at.key())
        && escape_key(at.key()).is_err()
        && list::size_of(bucket, at)
            .await
            .map_err(Error::not_applied)?
            .is_some()
    {
        return batch(bucket, &[at]).await?.into_iter().collect();
    }
    let condition = version.map_or(Condition::None, |v| Condition::IfVersion(v.clone()));
    let sent = bucket.send(Method::DELETE, Target::Object(at), |request| {
        request.etag_condition(&condition, bucket.options.etag)
    });
    match s3_xml::removed(sent.await).await {
        // A bare 200 may be a proxy's or a simple store's. The object's absence tells which.
        Err(error) if error.kind() == ErrorKind::Corrupt && error.status() == Some(200) => {
            let found = Box::pin(read::metadata(bucket, at)).await;
            let is_gone = found.is_err_and(|error| error.kind() == ErrorKind::NotFound);
            is_gone.then_some(()).ok_or(error)
        }
        outcome => outcome,
    }
}

pub(crate) async fn many(bucket: &Bucket, locations: &[Location]) -> Result<Vec<Result<()>>> {
    let fits = |at: &Location| is_safe_in_batch(at.key());
    let (together, alone): (Vec<_>, Vec<_>) = locations.iter().partition(|at| fits(at));
    let mut together = batch(bucket, &together)
        .await
        .map_err(declined_batch)?
        .into_iter();
    let alone: Vec<_> = alone.into_iter().map(|at| one(bucket, at, None)).collect();
    let alone = stream::iter(alone).buffered(SINGLES_AT_ONCE);
    let mut alone = alone.collect::<Vec<_>>().await.into_iter();
    let in_order = locations.iter().filter_map(|at| match fits(at) {
        true => together.next(),
        false => alone.next(),
    });
    Ok(in_order.collect())
}

/// XML has no way to write most control characters, and some stores trim an element's text, which
/// would delete a neighbour.
fn fits_batch(key: &str) -> bool {
    key.len() <= MAX_KEY_BYTES && xml::can_hold(key) && key.trim() == key
}

/// MinIO refuses `a//b` and `a/../b` in a URL, but in a batch it tidies them like paths, and
/// deletes `a/b` and `b`.
fn is_safe_in_batch(key: &str) -> bool {
    let mut segments = key.strip_suffix('/').unwrap_or(key).split('/');
    fits_batch(key) && !segments.any(|segment| matches!(segment, "" | "." | ".."))
}

async fn batch(bucket: &Bucket, locations: &[&Location]) -> Result<Vec<Result<()>>> {
    let Some(first) = locations.first() else {
        return Ok(Vec::new());
    };
    let body = batch_document(locations);
    // S3 demands a checksum here. Every store takes MD5, except directory buckets.
    let checksum = match bucket.address.is_express() {
        true => Checksum::Crc32c,
        false => Checksum::Md5,
    };
    let digest = checksum.of(&body).await;
    let sent = bucket.send(Method::POST, Target::Bucket(first), |request| {
        let request = locations.iter().fold(request, |r, at| r.also_at(at));
        digest
            .attach(request.query_flag("delete"))
            .header("content-type", "application/xml")
            .body(body.clone())
    });
    batch_results(sent.await?, locations).await
}

/// Being quiet, it has only failures reported.
fn batch_document(locations: &[&Location]) -> Payload {
    let mut body = format!(r#"<Delete xmlns="{}">"#, s3_xml::NAMESPACE);
    for at in locations {
        body.extend(["<Object><Key>", &xml::escape(at.key()), "</Key></Object>"]);
    }
    body.push_str("<Quiet>true</Quiet></Delete>");
    body.into()
}

/// A result for each location, in order.
async fn batch_results(reply: Reply, locations: &[&Location]) -> Result<Vec<Result<()>>> {
    let (errors, request_id) = (reply.item_errors(), reply.request_id().map(str::to_owned));
    let unasked = reply.malformed("the reply reports on a key that was not in the batch");
    let report = reply.xml("DeleteResult").await?;
    let mut results: HashMap<_, _> = locations.iter().map(|at| (at.key(), Ok(()))).collect();
    for row in report.children("Error") {
        let Some(result) = row.text_of("Key").and_then(|key| results.get_mut(key)) else {
            return Err(unasked);
        };
        let (code, message) = (row.text_of("Code"), row.text_of("Message"));
        let error = errors.error(None, code, message, request_id.as_deref());
        if error.kind() != ErrorKind::NotFound {
            *result = Err(error);
        }
    }
    let in_order = locations.iter().map(|at| results[at.key()].clone());
    Ok(in_order.collect())
}
