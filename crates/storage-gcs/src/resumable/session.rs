//! The address of a resumable upload. Whoever has it can write the object, so it is a secret.
//!
//! The service also gives the session's id as the id of each request to it. `storage-cloud` keeps
//! a request's `upload_id` out of the errors that it makes.

use http::{Method, Uri};
use storage_cloud::{Reply, Request};
use storage_core::{Error, ErrorKind, Location, Result, Secret};

use crate::bucket::Bucket;

#[derive(Debug)]
pub(super) struct Session {
    pub(super) at: Location,
    url: Secret,
}

impl Session {
    /// Takes only the query from the reply's `Location`. The bytes and the customer's key thus go
    /// to the configured endpoint, whatever host the reply names.
    pub(super) async fn from_reply(reply: Reply, bucket: &Bucket, at: &Location) -> Result<Self> {
        let status = reply.status();
        let location = reply
            .header("location")
            .and_then(|url| url.parse::<Uri>().ok());
        let query = location.as_ref().and_then(Uri::query).unwrap_or_default();
        // With no id, a chunk could pass for the whole object, and an abort for a delete.
        let id = query
            .split('&')
            .find_map(|pair| pair.strip_prefix("upload_id="));
        let finished = reply.json().await;
        match (id.filter(|id| !id.is_empty()), finished) {
            (Some(_), _) => Ok(Self {
                at: at.clone(),
                url: format!("{}?{query}", bucket.address.upload_url()).into(),
            }),
            (None, Err(refusal)) if refusal.code().is_some() => Err(refusal),
            // The reply's request id is left out, as it may be a session's.
            (None, _) => {
                let error = Error::new(ErrorKind::Corrupt, "the upload was given no session");
                Err(error.with_status(status))
            }
        }
    }

    /// The session is the request's credential, so an upload outlives the token that started it.
    pub(super) fn request(&self, method: Method) -> Request {
        Request::new(method, self.url.expose(), &self.at).unsigned()
    }
}

/// Gives `NotFound` for a session that has expired or was cancelled, whatever its condition.
pub(super) fn explain(error: Error) -> Error {
    match error.status() {
        Some(404 | 410 | 499) if error.kind() != ErrorKind::BucketNotFound => error
            .with_kind(ErrorKind::NotFound)
            .context("the upload's session is gone"),
        _ => error,
    }
}
