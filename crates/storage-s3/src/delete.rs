//! Deleting one object, or many in a request.

use futures::{FutureExt, TryFutureExt};
use http::Method;
use storage_cloud::s3_xml::{self, fits_batch};
use storage_core::{Condition, Error, ErrorKind, Location, Result, Version};

use crate::address::escape_key;
use crate::bucket::{Bucket, Target};
use crate::checksum::Checksum;
use crate::list;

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
        return batch(bucket, vec![at]).await?.into_iter().collect();
    }
    let condition = version.map_or(Condition::None, |v| Condition::IfVersion(v.clone()));
    let sent = bucket.send(Method::DELETE, Target::Object(at), |request| {
        request.etag_condition(&condition, bucket.options.etag)
    });
    s3_xml::removed(sent.await).await
}

pub(crate) async fn many(bucket: &Bucket, locations: &[Location]) -> Result<Vec<Result<()>>> {
    // A reply that cannot be read is no evidence, but deleting one by one gives that.
    let decline = |error: Error| match (error.kind(), error.status()) {
        (ErrorKind::Corrupt, Some(200..300)) => {
            error.with_kind(ErrorKind::Unsupported).not_applied()
        }
        _ => error,
    };
    let together = |locations| batch(bucket, locations).map_err(decline).boxed();
    let alone = |at| one(bucket, at, None).boxed();
    s3_xml::delete_many(is_safe_in_batch, locations, together, alone).await
}

/// MinIO refuses `a//b` and `a/../b` in a URL, but in a batch it tidies them like paths, and
/// deletes `a/b` and `b`.
fn is_safe_in_batch(key: &str) -> bool {
    let mut segments = key.strip_suffix('/').unwrap_or(key).split('/');
    fits_batch(key) && !segments.any(|segment| matches!(segment, "" | "." | ".."))
}

async fn batch(bucket: &Bucket, locations: Vec<&Location>) -> Result<Vec<Result<()>>> {
    let Some(first) = locations.first() else {
        return Ok(Vec::new());
    };
    let body = s3_xml::batch_document(&locations);
    // S3 demands a checksum here. Every store takes MD5, except directory buckets.
    let checksum = match bucket.address.is_express() {
        true => Checksum::Crc32c,
        false => Checksum::Md5,
    };
    let digest = checksum.of(&body).await;
    let sent = bucket.send(Method::POST, Target::Bucket(first), |request| {
        digest.attach(s3_xml::batch_request(request, &locations, body.clone()))
    });
    s3_xml::batch_results(sent.await, &locations).await
}
