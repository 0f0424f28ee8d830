//! A reply that says no.

use std::fmt;
use std::pin::pin;
use std::time::Instant;

use futures::future::{Either, select};
use http::HeaderMap;
use storage_core::{Error, ErrorKind};
use storage_http::{Transport, header_text, retry_after, runtime};

use super::table::is_about_credentials;
use super::{MAX_NOTICE, Reply, WEB_PAGE, is_web_page};
use crate::Element;

const NO_STORE: &str = "the reply is not a store's, probably from a proxy or the wrong endpoint";

/// A store's error response, for a backend that needs more of it than the error.
pub struct ErrorResponse {
    /// What the error table makes of it.
    pub error: Error,
    /// The HTTP status.
    pub status: u16,
    headers: HeaderMap,
    document: Option<Element>,
}

impl ErrorResponse {
    /// A header, if it is there, is UTF-8 and is not empty.
    pub fn header(&self, name: &str) -> Option<&str> {
        header_text(&self.headers, name)
    }

    /// A field of the error document. It can echo the request's credentials.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.document.as_ref()?.text_of(name)
    }

    /// Whether another credential might be accepted.
    pub(crate) fn is_about_credentials(&self) -> bool {
        is_about_credentials(self.error.kind()) && self.status < 500
    }
}

impl From<ErrorResponse> for Error {
    fn from(refusal: ErrorResponse) -> Self {
        refusal.error
    }
}

impl fmt::Debug for ErrorResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ErrorResponse").field(&self.error).finish()
    }
}

impl Reply {
    /// The status is evidence enough if the body is cut, slow or too long.
    pub(crate) async fn into_error_response(mut self, transport: &Transport) -> ErrorResponse {
        let patience = runtime::timer(transport.runtime(), Instant::now() + transport.stall());
        let body = match select(pin!(self.body.whole(MAX_NOTICE)), pin!(patience)).await {
            Either::Left((Ok(body), _)) => body,
            _ => Default::default(),
        };
        let document = super::json::error_document(&body);
        ErrorResponse {
            error: self.error_in(document.as_ref(), &body),
            status: self.status,
            headers: self.headers,
            document,
        }
    }

    pub(super) fn error_in(&self, document: Option<&Element>, body: &[u8]) -> Error {
        let is_web_page = is_web_page(body);
        let table = &self.sent.table;
        let text = |name| {
            document?
                .text_of(name)
                .map(str::trim)
                .filter(|t| !t.is_empty())
        };
        let field = |name| text(name).filter(|text| self.sent.may_show(text));
        let code = text("Code").or_else(|| self.header(table.code_header?));
        let code = code.map(|code| self.sent.shown_code(code));
        let message = field("Message").unwrap_or(match self.status {
            301..=303 | 307 | 308 => "the reply is a redirect, which is not followed",
            407 => "the proxy wants a user and password",
            _ if is_web_page => WEB_PAGE,
            _ => "",
        });
        // A simple store may tell a read so with no body. A delete would succeed on that alone.
        let may_be_bare = body.trim_ascii().is_empty() && !self.sent.is_delete;
        let is_foreign = is_web_page || !may_be_bare && self.request_id().is_none();
        let mut error = if self.status == 404 && is_foreign && code.is_none() {
            // Some web server has no such page, which says nothing of the object.
            let why = if is_web_page { WEB_PAGE } else { NO_STORE };
            Error::new(ErrorKind::Unknown, why).not_applied()
        } else {
            table.classify(Some(self.status), code, message, &self.sent.condition)
        };
        error = self.sent.with_request_id(error, text("RequestId"));
        if let Some(wait) = retry_after(&self.headers) {
            error = error.with_retry_after(wait);
        }
        self.evidence(error)
    }
}
