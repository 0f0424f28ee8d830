//! The multipart uploads of S3's API, which GCS has too.

use storage_core::{ErrorKind, PartReceipt, Payload, Result};

use crate::{Reply, xml};

/// The namespace of a request's document.
pub const NAMESPACE: &str = "http://s3.amazonaws.com/doc/2006-03-01/";

/// Reads the outcome of a `DELETE`. What was gone already counts as removed.
pub async fn removed(sent: Result<Reply>) -> Result<()> {
    match sent {
        Ok(reply) => reply.finish().await,
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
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
