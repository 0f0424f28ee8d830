//! Writing an object in one request, and what a resumable upload has in common with that.

use http::Method;
use serde_json::Value;
use storage_cloud::{Reply, Request, checksum};
use storage_core::{
    Bytes, Effect, Error, ErrorKind, Location, Payload, Result, Version, WriteId, WriteRequest,
};

use crate::address::escape_key;
use crate::bucket::{Bucket, crc_text};
use crate::{delete, generation, resource};

pub(crate) async fn whole(
    bucket: &Bucket,
    at: &Location,
    data: Payload,
    write: &WriteRequest,
) -> Result<Option<Version>> {
    let (request, mut resource) = start(bucket, at, write, "multipart")?;
    let crc = checksum::crc32c(&data).await;
    resource["crc32c"] = crc_text(crc).into();
    let boundary = WriteId::random();
    let head = format!(
        "--{boundary}\r\nContent-Type: {}\r\n\r\n{resource}\r\n--{boundary}\r\nContent-Type: {}\r\n\r\n",
        resource::JSON,
        resource::content_type(&write.attributes).replace(['\r', '\n'], " "),
    );
    let tail = format!("\r\n--{boundary}--\r\n");
    let body = [&[Bytes::from(head)], data.chunks(), &[Bytes::from(tail)]].concat();
    let request = request
        .header(
            "content-type",
            format!("multipart/related; boundary={boundary}"),
        )
        .body(Payload::from_iter(body));
    let reply = bucket.send_to_bucket(&request, at).await?;
    published(bucket, at, reply, (data.len(), crc)).await
}

/// The request that starts a new object, and the resource for its body.
pub(crate) fn start(
    bucket: &Bucket,
    at: &Location,
    write: &WriteRequest,
    upload_type: &str,
) -> Result<(Request, Value)> {
    escape_key(at.key())?;
    let request = bucket
        .request(Method::POST, bucket.address.upload_url(), at)
        .query("uploadType", upload_type)
        .query("name", at.key());
    let request = bucket.encryption.new_object(request, "kmsKeyName");
    let mut resource = resource::of(&write.attributes);
    resource["name"] = at.key().into();
    Ok((generation::require(request, &write.condition)?, resource))
}

/// Reads the reply to the request that published what has this size and CRC32C. Google refuses
/// other bytes. An emulator may store them, and they are then taken back.
pub(crate) async fn published(
    bucket: &Bucket,
    at: &Location,
    reply: Reply,
    (size, crc): (u64, u32),
) -> Result<Option<Version>> {
    let unproven = reply.malformed("the reply does not describe the new object");
    let resource = reply.json().await?;
    let stored = resource::metadata(&resource, at.key()).ok_or(unproven)?;
    let stored_crc = resource["crc32c"].as_str();
    if stored.size == size && stored_crc.is_none_or(|stored| stored == crc_text(crc)) {
        return Ok(stored.version);
    }
    if let Some(version) = &stored.version
        && let Err(error) = Box::pin(delete::one(bucket, at, Some(version))).await
    {
        tracing::warn!(%error, "could not delete an object that was stored damaged");
    }
    let error = Error::new(
        ErrorKind::Corrupt,
        "the store holds other bytes than it was sent",
    );
    Err(error.with_effect(Effect::Unknown))
}
