//! Reading what a store answers.

mod batch;
mod error_response;
mod item;
mod json;
mod object;
mod sent;
mod table;

use std::fmt;

pub use batch::{Batch, declined_batch};
use bytes::Bytes;
pub use error_response::ErrorResponse;
use http::HeaderMap;
use http::header::CONTENT_LENGTH;
pub use item::ItemErrors;
pub use object::AttributeHeaders;
pub(crate) use sent::Sent;
use storage_core::{Error, ErrorKind, Result, Version};
use storage_http::{Download, header_text};
pub use table::ErrorTable;

use crate::{Element, wire};

/// The longest reply that is read into memory, other than an object's bytes. A full page of the
/// longest keys, escaped, is about half of it.
const MAX_DOCUMENT: usize = 32 << 20;

/// The most that is read of a refusal, or of a reply that should have no body.
const MAX_NOTICE: usize = 256 << 10;

/// A reply with a status of success, whose body is still to be read. Dropping it stops the
/// request.
pub struct Reply {
    status: u16,
    headers: HeaderMap,
    body: Download,
    sent: Sent,
}

impl Reply {
    pub(crate) fn new(response: http::Response<Download>, sent: Sent) -> Self {
        let (head, body) = response.into_parts();
        Self {
            status: head.status.as_u16(),
            headers: head.headers,
            body,
            sent,
        }
    }

    /// The HTTP status.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// Takes the body's length from the header `name`, if that is there.
    pub fn take_length_from(&mut self, name: &str) {
        if let Some(length) = self.headers.get(name).cloned() {
            self.headers.insert(CONTENT_LENGTH, length);
        }
    }

    /// A header, if it is there, is UTF-8 and is not empty.
    pub fn header(&self, name: &str) -> Option<&str> {
        header_text(&self.headers, name)
    }

    /// The items of a header that is a list, whether it comes on one line or on several.
    pub fn header_items(&self, name: &str) -> impl Iterator<Item = &str> {
        let lines = self.headers.get_all(name).into_iter();
        let lines = lines.filter_map(|line| line.to_str().ok());
        lines.flat_map(|line| line.split(',')).map(str::trim)
    }

    /// The version that the `ETag` header gives.
    pub fn etag(&self) -> Option<Version> {
        self.header("etag").and_then(wire::version)
    }

    /// The whole body. One longer than 32 MiB is `Corrupt`.
    pub async fn bytes(mut self) -> Result<Bytes> {
        self.read(MAX_DOCUMENT).await
    }

    /// Ends a reply that should have no body, and frees its connection for the next request.
    /// An error document or a web page in it is an error, and so is a reply that anyone could
    /// have sent.
    pub async fn finish(mut self) -> Result<()> {
        let body = self.read(MAX_NOTICE).await?;
        self.refuse_web_page()?;
        if !body.trim_ascii().is_empty() {
            match Element::parse(&body) {
                Ok(root) if root.name() == "Error" => return Err(self.error_in(Some(&root), &body)),
                Ok(_) if !is_web_page(&body) => {}
                // Some stores describe the new object in JSON.
                _ if self.etag().is_some() && !is_web_page(&body) => {}
                _ => return Err(self.malformed("the reply has a body that no store sends")),
            }
        }
        // A proxy or portal that keeps a request says 200, perhaps with its own page's entity tag.
        let names_new_object = self.etag().is_some() && !self.sent.is_delete;
        if self.status == 200 && !names_new_object && self.request_id().is_none() {
            return Err(self.malformed("the reply has no request id, so it may be a proxy's"));
        }
        Ok(())
    }

    /// The body as a document whose root is called `root`. An `<Error>` goes through the error
    /// table, and anything else is `Corrupt`.
    pub async fn xml(self, root: &str) -> Result<Element> {
        self.xml_having(root, "").await
    }

    /// Like [`xml`](Self::xml), but a root of another name will do if it has the child `proof`.
    pub async fn xml_having(mut self, root: &str, proof: &str) -> Result<Element> {
        let body = self.read(MAX_DOCUMENT).await?;
        if is_web_page(&body) {
            return Err(self.malformed(WEB_PAGE));
        }
        let document = Element::parse(&body).map_err(|error| self.evidence(error))?;
        match document.name() {
            name if name == root => Ok(document),
            "Error" => Err(self.error_in(Some(&document), &body)),
            _ if document.child(proof).is_some() => Ok(document),
            name if self.sent.may_show(name) => {
                Err(self.malformed(format!("the reply is <{name:.40}>, not <{root}>")))
            }
            _ => Err(self.malformed(format!("the reply is not <{root}>"))),
        }
    }

    /// A `Corrupt` error of unknown effect, with this reply's status and request id.
    pub fn malformed(&self, why: impl Into<String>) -> Error {
        self.evidence(Error::new(ErrorKind::Corrupt, why))
    }

    async fn read(&mut self, limit: usize) -> Result<Bytes> {
        let body = self.body.whole(limit).await;
        body.map_err(|error| self.evidence(error))
    }

    /// Tells a proxy's page from a stored one, which comes with an entity tag or a request id.
    fn refuse_web_page(&self) -> Result<()> {
        let is_html = self
            .header("content-type")
            .is_some_and(|media| media.to_ascii_lowercase().starts_with("text/html"));
        let has_content = self.status != 204 && self.header("content-length") != Some("0");
        if is_html && has_content && self.header("etag").is_none() && self.request_id().is_none() {
            return Err(self.malformed(WEB_PAGE));
        }
        Ok(())
    }

    /// The id that the store gave the request.
    pub fn request_id(&self) -> Option<&str> {
        self.header(self.sent.table.request_id_header)
    }

    fn evidence(&self, error: Error) -> Error {
        let error = error.with_status(self.status);
        self.sent.with_request_id(error, self.request_id())
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply")
            .field("status", &self.status)
            .finish_non_exhaustive()
    }
}

const WEB_PAGE: &str = "the reply is a web page, probably from a proxy or the wrong endpoint";

fn is_web_page(body: &[u8]) -> bool {
    let body = body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body);
    ["<!doctype html", "<html", "<head", "<body"]
        .iter()
        .any(|start| {
            let found = body.trim_ascii_start().get(..start.len());
            found.is_some_and(|found| found.eq_ignore_ascii_case(start.as_bytes()))
        })
}
