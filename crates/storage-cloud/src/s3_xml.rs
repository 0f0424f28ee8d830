//! The batch deletes of S3's API, and its multipart documents, which GCS has too.

use std::collections::HashMap;

use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use storage_core::{Error, ErrorKind, Location, PartReceipt, Payload, Result};

use crate::{Reply, Request, xml};

/// The longest key, in bytes.
pub const MAX_KEY_BYTES: usize = 1024;

/// The most keys in one batch delete.
pub const MAX_BATCH: usize = 1000;

const NAMESPACE: &str = "http://s3.amazonaws.com/doc/2006-03-01/";

/// How many of the keys that a batch cannot carry are deleted at once.
const SINGLES_AT_ONCE: usize = 4;

/// Whether a batch delete can carry `key`. XML has no way to write most control characters, and
/// some stores trim an element's text, which would delete a neighbour.
pub fn fits_batch(key: &str) -> bool {
    key.len() <= MAX_KEY_BYTES && xml::can_hold(key) && key.trim() == key
}

/// Deletes with `batch` the locations whose keys `fits` accepts, if there are any, and each of the
/// rest with `one`. Gives a result for each location, in order.
pub async fn delete_many<'a>(
    fits: fn(&str) -> bool,
    locations: &'a [Location],
    batch: impl FnOnce(Vec<&'a Location>) -> BoxFuture<'a, Result<Vec<Result<()>>>> + Send,
    one: impl Fn(&'a Location) -> BoxFuture<'a, Result<()>> + Send,
) -> Result<Vec<Result<()>>> {
    let fits = |at: &Location| fits(at.key());
    let (together, alone): (Vec<_>, Vec<_>) = locations.iter().partition(|at| fits(at));
    let alone: Vec<_> = alone.into_iter().map(one).collect();
    let mut together = match together.is_empty() {
        true => Vec::new().into_iter(),
        false => batch(together).await?.into_iter(),
    };
    let alone = stream::iter(alone).buffered(SINGLES_AT_ONCE);
    let mut alone = alone.collect::<Vec<_>>().await.into_iter();
    let in_order = locations.iter().filter_map(|at| match fits(at) {
        true => together.next(),
        false => alone.next(),
    });
    Ok(in_order.collect())
}

/// The body of a batch delete. Being quiet, it has only failures reported.
pub fn batch_document(locations: &[&Location]) -> Payload {
    let mut body = format!(r#"<Delete xmlns="{NAMESPACE}">"#);
    for at in locations {
        body.extend(["<Object><Key>", &xml::escape(at.key()), "</Key></Object>"]);
    }
    body.push_str("<Quiet>true</Quiet></Delete>");
    body.into()
}

/// Makes a `POST` to a bucket delete `locations`. `body` is their [`batch_document`].
pub fn batch_request(request: Request, locations: &[&Location], body: Payload) -> Request {
    let request = locations.iter().fold(request, |r, at| r.also_at(at));
    request
        .query_flag("delete")
        .header("content-type", "application/xml")
        .body(body)
}

/// Reads the outcome of a [`batch_request`]: a result for each location, in order.
///
/// A store that lacks the call takes it for a malformed form upload, or has no route for it. That
/// is `Unsupported`, as deleting one by one is right in any case.
pub async fn batch_results(
    sent: Result<Reply>,
    locations: &[&Location],
) -> Result<Vec<Result<()>>> {
    let reply = sent.map_err(|error| match (error.status(), error.kind()) {
        (Some(400 | 404), ErrorKind::Unknown | ErrorKind::NotFound) => {
            error.with_kind(ErrorKind::Unsupported)
        }
        _ => error,
    })?;
    let (errors, request_id) = (reply.item_errors(), reply.request_id().map(str::to_owned));
    let unasked = reply.malformed("the reply reports on a key that was not in the batch");
    let report = reply.xml("DeleteResult").await?;
    let mut results: HashMap<_, _> = locations.iter().map(|at| (at.key(), Ok(()))).collect();
    for row in report.children("Error") {
        let Some(result) = row.text_of("Key").and_then(|key| results.get_mut(key)) else {
            return Err(unasked);
        };
        let (code, message) = (row.text_of("Code"), row.text_of("Message"));
        *result = ignore_absent(errors.error(None, code, message, request_id.as_deref()));
    }
    let in_order = locations.iter().map(|at| results[at.key()].clone());
    Ok(in_order.collect())
}

/// Reads the outcome of a `DELETE`. What was gone already counts as removed.
pub async fn removed(sent: Result<Reply>) -> Result<()> {
    match sent {
        Ok(reply) => reply.finish().await,
        Err(error) => ignore_absent(error),
    }
}

fn ignore_absent(error: Error) -> Result<()> {
    match error.kind() {
        ErrorKind::NotFound => Ok(()),
        _ => Err(error),
    }
}

/// Reads the reply that starts a multipart upload.
pub async fn upload_id(reply: Reply) -> Result<String> {
    // With an empty id, a store may take a part for the whole object, and an abort for a delete.
    let missing = reply.malformed("the upload was given no id");
    let started = reply
        .xml_having("InitiateMultipartUploadResult", "UploadId")
        .await?;
    let id = started.text_of("UploadId").map(str::trim);
    let id = id.filter(|id| !id.is_empty());
    id.map(str::to_owned).ok_or(missing)
}

/// Reads the reply to part `number`, counted from 1. The receipt is the part's element in the
/// [`completion_document`], with `more` as further XML inside it.
pub async fn part_receipt(reply: Reply, number: u32, more: &str) -> Result<PartReceipt> {
    let etag = reply.header("etag").filter(|etag| !etag.is_empty());
    let etag = etag
        .map(|etag| xml::escape(etag).into_owned())
        .ok_or_else(|| reply.malformed("the part was given no ETag"));
    // An error document in the body says more than a missing header does.
    reply.finish().await?;
    Ok(PartReceipt(format!(
        "<Part><PartNumber>{number}</PartNumber><ETag>{}</ETag>{more}</Part>",
        etag?
    )))
}

/// The body that completes a multipart upload, from each [`part_receipt`].
pub fn completion_document(receipts: &[PartReceipt]) -> Payload {
    let parts: String = receipts.iter().map(|part| part.0.as_str()).collect();
    format!(r#"<CompleteMultipartUpload xmlns="{NAMESPACE}">{parts}</CompleteMultipartUpload>"#)
        .into()
}
