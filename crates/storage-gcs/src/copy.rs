//! Copying within a bucket by rewrite, which the service carries on over as many calls as it needs.

use http::Method;
use serde_json::Value;
use storage_cloud::Request;
use storage_core::{Condition, CopyRequest, Error, ErrorKind, Location, Mark, Result, Version};

use crate::bucket::Bucket;
use crate::{generation, resource};

/// Where the service has to move the bytes, this keeps a call well within `io.stall-timeout`.
const BYTES_PER_CALL: u64 = 256 << 20;

/// How many calls in a row may copy nothing.
const MAX_IDLE_CALLS: u32 = 10;

pub(crate) async fn object(
    bucket: &Bucket,
    from: &Location,
    to: &Location,
    copy: &CopyRequest,
) -> Result<Option<Version>> {
    let condition = &copy.write.condition;
    if *condition != Condition::None && !bucket.is_googles() {
        let why = "this store may ignore the condition of a copy";
        return Err(Error::new(ErrorKind::Unsupported, why));
    }
    let first = first_call(bucket, from, to, copy)?;
    let (mut request, mut copied, mut idle_calls) = (first.clone(), 0, 0);
    loop {
        let sent = bucket.send(&request).await;
        let reply = sent.map_err(|error| explain(error, condition))?;
        let stuck = reply.malformed("the store neither finished the copy nor went on with it");
        let progress = reply.json().await?;
        if progress["done"] == true {
            return Ok(resource::version(&progress["resource"]));
        }
        let total = resource::number(&progress["totalBytesRewritten"]).unwrap_or_default();
        let total = total.min(copy.source.size);
        idle_calls = if total > copied { 0 } else { idle_calls + 1 };
        copied = copied.max(total);
        match progress["rewriteToken"].as_str() {
            Some(token) if idle_calls < MAX_IDLE_CALLS => {
                request = first.clone().query("rewriteToken", token);
            }
            _ => return Err(stuck),
        }
    }
}

fn first_call(
    bucket: &Bucket,
    from: &Location,
    to: &Location,
    copy: &CopyRequest,
) -> Result<Request> {
    let mut request = bucket
        .request(
            Method::POST,
            bucket.address.rewrite_url(from.key(), to.key())?,
            to,
        )
        .also_at(from)
        .query("maxBytesRewrittenPerCall", BYTES_PER_CALL.to_string());
    // Naming the generation, rather than making it a condition, turns a replaced source into a
    // 404. So a 412 is always about the destination.
    if let Some(version) = &copy.source.version {
        request = request.query("sourceGeneration", version.as_str());
    }
    let mut resource = resource::of(&copy.write.attributes);
    // Emulators fill gaps from the source, and the copy must not pass for the source's write.
    if !bucket.is_googles() && !copy.write.attributes.user.contains_key(Mark::KEY) {
        resource["metadata"][Mark::KEY] = Value::Null;
    }
    let request = bucket.encryption.copy_source(request);
    let request = bucket
        .encryption
        .new_object(request, "destinationKmsKeyName");
    generation::add_parameter(resource::attach(request, &resource), &copy.write.condition)
}

fn explain(error: Error, condition: &Condition) -> Error {
    match (error.kind(), condition.refusal()) {
        (ErrorKind::VersionMismatch, Some(refusal)) => error.with_kind(refusal),
        (ErrorKind::TooLarge, _) => error.with_kind(ErrorKind::Unsupported),
        _ => error,
    }
}
