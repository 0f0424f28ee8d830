//! One request to a catalog or its token service.

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, Uri};
use serde::de::DeserializeOwned;
use serde_json::Value;
use storage_core::{Error, ErrorClass, ErrorKind, Result};

use crate::{Transport, kind_of_status, retry_after};

/// Room for some two thousand vended credentials.
const MAX_REPLY: usize = 4 << 20;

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
        let headers = [
            (CONTENT_TYPE, HeaderValue::from_static(media_type)),
            (CONTENT_LENGTH, body.len().into()),
        ];
        Self {
            method: Method::POST,
            uri: uri.clone(),
            headers: headers.into_iter().collect(),
            body: body.into(),
        }
    }

    /// Adds those of `headers` that the call does not set itself.
    #[must_use]
    pub fn with_defaults(mut self, headers: &HeaderMap) -> Self {
        let own = std::mem::replace(&mut self.headers, headers.clone());
        self.headers.extend(own);
        self
    }

    /// Gives the reply's JSON and headers. `who` names the service in errors.
    pub(super) async fn send<T: DeserializeOwned>(
        self,
        transport: &Transport,
        who: &str,
    ) -> Result<(T, HeaderMap)> {
        let (mut head, ()) = http::Request::new(()).into_parts();
        (head.method, head.uri, head.headers) = (self.method, self.uri, self.headers);
        let failed = |error: Error| error.context(who).not_applied();
        let reply = transport.send(head, self.body.into()).await;
        let (head, mut body) = reply.map_err(failed)?.into_parts();
        let body = body.whole(MAX_REPLY).await;
        if !head.status.is_success() {
            return Err(failed(refusal(&head, &body.unwrap_or_default())));
        }
        // The parser's error can quote a value, and the values are secrets.
        let value = serde_json::from_slice(&body.map_err(failed)?).map_err(|_| {
            let why = "its reply is not the JSON that the specification gives";
            failed(Error::new(ErrorKind::Corrupt, why).with_status(head.status.as_u16()))
        })?;
        Ok((value, head.headers))
    }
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
        _ => (ErrorKind::InvalidConfig, "it refuses the request"),
    };
    let mut error = Error::new(kind, why).with_status(status);
    if let Some(code) = code {
        error = error.with_code(code);
    }
    if let Some(wait) = retry_after(&head.headers) {
        error = error.with_retry_after(wait);
    }
    error
}
