//! One request, as a route sees it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderMap, Method, Uri};
use http_body_util::LengthLimitError;
use iceberg::{NamespaceIdent, TableIdent};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use storage_iceberg::{BucketCatalog, EntryKind};
use storage_io::causes;

use crate::error::{ErrorReply, Result};
use crate::limits;

const MAX_BODY_BYTES: usize = 16 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
const NAMESPACE_SEPARATOR: char = '\u{1f}';

#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) catalog: BucketCatalog,
    /// Whether the route is about tables or views.
    pub(crate) kind: EntryKind,
    pub(crate) method: Method,
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

impl Call {
    pub(crate) async fn read(
        catalog: BucketCatalog,
        kind: EntryKind,
        request: Request,
    ) -> Result<Self> {
        let (head, body) = request.into_parts();
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        if header(CONTENT_LENGTH).and_then(|it| it.parse().ok()) > Some(MAX_BODY_BYTES) {
            return Err(too_large(MAX_BODY_BYTES));
        }
        // No page can send this type to another site unasked, even from an old browser.
        let media_type = header(CONTENT_TYPE).and_then(|it| it.split(';').next());
        let is_json =
            media_type.is_some_and(|it| it.trim().eq_ignore_ascii_case("application/json"));
        let body = read_body(body, MAX_BODY_BYTES).await?;
        if head.method == Method::POST && !is_json {
            let why = "the body must be JSON, with `Content-Type: application/json`";
            return Err(ErrorReply::new(415, "BadRequestException", why));
        }
        Ok(Self {
            catalog,
            kind,
            method: head.method,
            uri: head.uri,
            headers: head.headers,
            body,
        })
    }

    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let malformed = |why| ErrorReply::bad_request(format!("the body is malformed: {why}"));
        let body = serde_json::from_slice(&self.body).map_err(malformed)?;
        limits::check(&body)?;
        // iceberg-rust panics on some values.
        let read = catch_unwind(AssertUnwindSafe(|| serde_json::from_value(body)));
        read.map_err(|_| ErrorReply::bad_request("a value in the body cannot be read"))?
            .map_err(malformed)
    }

    pub(crate) fn query(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.uri.query()?.as_bytes());
        pairs.find_map(|(key, value)| (key == name).then(|| value.into_owned()))
    }

    /// From `/v1/namespaces/NAMESPACE`.
    pub(crate) fn namespace(&self) -> Result<NamespaceIdent> {
        namespace(&self.segment(3)?)
    }

    /// From `/v1/namespaces/NAMESPACE/tables/NAME`.
    pub(crate) fn name(&self) -> Result<TableIdent> {
        Ok(TableIdent::new(self.namespace()?, self.segment(5)?))
    }

    fn segment(&self, index: usize) -> Result<String> {
        let mut raw = self
            .uri
            .path()
            .split('/')
            .nth(index)
            .unwrap_or_default()
            .to_owned();
        // Iceberg Java encodes a path as a form. From any other client, `+` is itself.
        let client = self.headers.get("x-client-version");
        if client.is_some_and(|name| name.as_bytes().starts_with(b"Apache Iceberg")) {
            raw = raw.replace('+', " ");
        }
        let decoded = percent_decode_str(&raw).decode_utf8();
        Ok(decoded
            .map_err(|_| ErrorReply::bad_request("a name is not UTF-8"))?
            .into_owned())
    }
}

pub(crate) fn namespace(joined: &str) -> Result<NamespaceIdent> {
    Ok(NamespaceIdent::from_strs(
        joined.split(NAMESPACE_SEPARATOR),
    )?)
}

/// Refuses a name that no path could reach afterwards.
pub(crate) fn check_has_path(name: &str) -> Result<()> {
    match name.contains(NAMESPACE_SEPARATOR) || matches!(name, "." | "..") {
        true => Err(ErrorReply::bad_request(
            "a name cannot be `.` or `..`, or hold the character 0x1F",
        )),
        false => Ok(()),
    }
}

pub(crate) async fn read_body(body: Body, limit: usize) -> Result<Bytes> {
    match tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, limit)).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(error)) if causes(&error).any(|it| it.is::<LengthLimitError>()) => {
            Err(too_large(limit))
        }
        // A copy of this request may have arrived whole, so this is no refusal of the change.
        _ => Err(ErrorReply::new(
            503,
            "ServiceUnavailableException",
            "the body did not arrive whole",
        )),
    }
}

fn too_large(limit: usize) -> ErrorReply {
    ErrorReply::new(
        413,
        "BadRequestException",
        format!("a body has at most {limit} bytes"),
    )
}
