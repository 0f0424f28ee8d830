//! One request to a catalog or its token service.

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, Request, Response, Uri};
use serde::de::DeserializeOwned;
use serde_json::Value;
use storage_core::{Effect, Error, ErrorClass, ErrorKind, Result};

use super::sigv4::Sender;
use crate::{kind_of_status, retry_after};

/// Room for some two thousand vended credentials.
pub(super) const MAX_REPLY: usize = 4 << 20;
/// The most bytes in a reply that can hold the metadata of a table.
pub const MAX_TABLE_REPLY: usize = 256 << 20;
const MAX_ERROR_REPLY: usize = 64 << 10;

/// A request to a catalog or its token service.
#[derive(Clone)]
pub struct Call {
    method: Method,
    uri: Uri,
    pub(crate) headers: HeaderMap,
    body: Bytes,
}

impl Call {
    /// A `GET` of `uri`.
    pub fn get(uri: &Uri) -> Self {
        Self {
            method: Method::GET,
            uri: uri.clone(),
            headers: HeaderMap::new(),
            body: Bytes::new(),
        }
    }

    /// A `POST` of `body` to `uri`.
    pub fn post(uri: &Uri, media_type: &'static str, body: String) -> Self {
        let mut request = Request::new(Bytes::from(body));
        (*request.method_mut(), *request.uri_mut()) = (Method::POST, uri.clone());
        let media_type = HeaderValue::from_static(media_type);
        request.headers_mut().insert(CONTENT_TYPE, media_type);
        request.into()
    }

    /// What it would send, but for the session's token and headers.
    pub fn into_request(self) -> Request<Bytes> {
        let mut request = Request::new(self.body);
        (*request.method_mut(), *request.uri_mut()) = (self.method, self.uri);
        *request.headers_mut() = self.headers;
        request
    }

    /// Adds those of `headers` that the call does not set itself.
    #[must_use]
    pub fn with_defaults(mut self, headers: &HeaderMap) -> Self {
        let own = std::mem::replace(&mut self.headers, headers.clone());
        self.headers.extend(own);
        self
    }

    /// Gives a successful reply of at most `limit` bytes. `who` names the service in errors.
    pub(super) async fn exchange(
        self,
        sender: &dyn Sender,
        who: &str,
        limit: usize,
    ) -> Result<Response<Bytes>> {
        let (head, body) = self.into_request().into_parts();
        let failed = |error: Error| error.context(who);
        let reply = sender.send(head, body).await;
        let (head, mut body) = reply.map_err(failed)?.into_parts();
        if !head.status.is_success() {
            let body = body.whole(MAX_ERROR_REPLY).await.unwrap_or_default();
            return Err(failed(refusal(&head, &body)));
        }
        let body = body.whole(limit).await;
        let body = body.map_err(|error| failed(error).with_effect(Effect::Unknown))?;
        Ok(Response::from_parts(head, body))
    }
}

impl From<Request<Bytes>> for Call {
    fn from(request: Request<Bytes>) -> Self {
        let (mut head, body) = request.into_parts();
        if head.method == Method::POST {
            head.headers.insert(CONTENT_LENGTH, body.len().into());
        }
        Self {
            method: head.method,
            uri: head.uri,
            headers: head.headers,
            body,
        }
    }
}

/// The JSON and headers of the reply to a call that changes nothing.
pub(crate) fn json<T: DeserializeOwned>(
    reply: Result<Response<Bytes>>,
    who: &str,
) -> Result<(T, HeaderMap)> {
    let (head, body) = reply.map_err(Error::not_applied)?.into_parts();
    // The parser's error can quote a value, and the values are secrets.
    let value = serde_json::from_slice(&body).map_err(|_| {
        let why = "its reply is not the JSON that the specification gives";
        let error = Error::new(ErrorKind::Corrupt, why).with_status(head.status.as_u16());
        error.context(who).not_applied()
    })?;
    Ok((value, head.headers))
}

// Any part may hold a secret.
impl std::fmt::Debug for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}

/// The catalog's own message is left out, as it can quote the token.
fn refusal(head: &http::response::Parts, body: &[u8]) -> Error {
    let status = head.status.as_u16();
    let document = serde_json::from_slice::<Value>(body).unwrap_or_default();
    // Iceberg has `{"error": {"type": CODE}}`, and OAuth2 has `{"error": CODE}`.
    let error = &document["error"];
    let is_a_name = |code: &&str| {
        code.len() <= 64 && code.bytes().all(|c| c.is_ascii_alphabetic() || c == b'_')
    };
    let code = error["type"].as_str().or(error.as_str()).filter(is_a_name);
    let (kind, why) = match (status, kind_of_status(status)) {
        (419, _) => (ErrorKind::CredentialsExpired, "its token has expired"),
        (400, _) if matches!(code, Some("invalid_client" | "invalid_grant")) => {
            (ErrorKind::CredentialsInvalid, "it refuses `credential`")
        }
        (401, kind) => (kind, "it does not accept `token` or `credential`"),
        (403, kind) => (kind, "it denies access"),
        (_, kind) if kind.class() == ErrorClass::Transient => (kind, "it is busy or down"),
        (300..400, _) => (ErrorKind::InvalidConfig, "its redirect is not followed"),
        (404, _) => (ErrorKind::InvalidConfig, "it has no such endpoint or table"),
        (409, _) => (ErrorKind::Contended, "it reports a conflict"),
        _ => (ErrorKind::InvalidConfig, "it refuses the request"),
    };
    // The specification lets a server do part of the work before any of its own errors.
    let effect = match status {
        400..500 if status != 408 => Effect::NotApplied,
        _ => Effect::Unknown,
    };
    let mut error = Error::new(kind, why)
        .with_status(status)
        .with_effect(effect);
    if let Some(code) = code {
        error = error.with_code(code);
    }
    if let Some(wait) = retry_after(&head.headers) {
        error = error.with_retry_after(wait);
    }
    error
}
