//! Copying inside the store.

use http::Method;
use storage_cloud::wire;
use storage_core::{Condition, CopyRequest, Error, ErrorKind, Location, Result, Version};

use crate::address::escape_key;
use crate::backend::MAX_SINGLE_SIZE;
use crate::bucket::{Bucket, Target};

/// `Unsupported` has the handle stream the object through instead.
pub(crate) async fn within(
    bucket: &Bucket,
    from: &Location,
    to: &Location,
    copy: &CopyRequest,
) -> Result<Option<Version>> {
    let unsupported = |why| Err(Error::new(ErrorKind::Unsupported, why));
    if copy.source.size > MAX_SINGLE_SIZE {
        return unsupported("S3 copies at most 5 GiB in one request");
    }
    // Look-alikes ignore a condition on the destination, and AWS's 412 does not say whether it
    // is about the destination or the source.
    if copy.write.condition != Condition::None {
        return unsupported("a copy inside S3 cannot be trusted with a condition");
    }
    let options = &bucket.options;
    let pin = (options.etag)(copy.source.require_version()?);
    let source = format!("/{}/{}", bucket.address.bucket(), escape_key(from.key())?);
    let (source, pin) = (&source, &pin);
    let send = |replaces_tags: bool| {
        bucket.send(Method::PUT, Target::Object(to), move |request| {
            let request = options
                .describe(request.also_at(from), &copy.write)
                .header("x-amz-copy-source", source)
                .header("x-amz-copy-source-if-match", pin)
                .header("x-amz-metadata-directive", "REPLACE")
                .headers(&options.encryption.copy_source);
            match replaces_tags {
                true => request.header("x-amz-tagging-directive", "REPLACE"),
                false => request,
            }
        })
    };
    let sent = match copy.write.tags.is_empty() {
        true => bucket.extras.tagging_directive.try_with(send).await,
        false => send(true).await,
    };
    let reply = sent.map_err(|error| match error.kind() {
        ErrorKind::VersionMismatch => error
            .with_kind(ErrorKind::NotFound)
            .context("the source has changed"),
        _ => error,
    })?;
    let result = reply.xml_having("CopyObjectResult", "ETag").await?;
    Ok(result.text_of("ETag").and_then(wire::version))
}
