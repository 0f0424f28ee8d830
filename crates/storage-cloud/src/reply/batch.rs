//! The `multipart/mixed` batches of Azure and GCS: HTTP requests inside one request.

use std::fmt::{self, Write};

use http::request::Parts;
use storage_core::{Error, ErrorKind, Result, WriteId};

use super::{Reply, json};
use crate::Request;

/// The body of a batch, whose reply [`Reply::batch_outcomes`] reads.
pub struct Batch {
    boundary: String,
    body: String,
    count: usize,
}

impl Batch {
    /// A batch with no requests.
    pub fn new() -> Self {
        Self {
            boundary: format!("batch_{}", WriteId::random()),
            body: String::new(),
            count: 0,
        }
    }

    /// The head of a `DELETE` of `url`, which is already escaped.
    pub fn delete(url: &str) -> Result<Parts> {
        let request = http::Request::delete(url).header("content-length", "0");
        let request = request.body(()).map_err(|error| {
            Error::new(ErrorKind::InvalidLocation, "it makes no valid URL").with_source(error)
        })?;
        Ok(request.into_parts().0)
    }

    /// Adds a request that has no body, and `padding` after it.
    pub fn push(&mut self, head: &Parts, padding: &str) {
        let target = head
            .uri
            .path_and_query()
            .map_or("/", |target| target.as_str());
        let _ = write!(
            self.body,
            "--{}\r\nContent-Type: application/http\r\nContent-Transfer-Encoding: binary\r\n\
             Content-ID: {}\r\n\r\n{} {target} HTTP/1.1\r\n",
            self.boundary, self.count, head.method
        );
        for (name, value) in &head.headers {
            // Azure minds the case of the standard names here.
            let name = match name.as_str() {
                "authorization" => "Authorization",
                "content-length" => "Content-Length",
                name => name,
            };
            let value = String::from_utf8_lossy(value.as_bytes());
            let _ = write!(self.body, "{name}: {value}\r\n");
        }
        self.body.extend(["\r\n", padding]);
        self.count += 1;
    }

    /// Makes this the body of `request`.
    pub fn attach(self, request: Request) -> Request {
        let Self { boundary, body, .. } = self;
        request
            .header(
                "content-type",
                format!("multipart/mixed; boundary={boundary}"),
            )
            .body(format!("{body}--{boundary}--\r\n"))
    }
}

impl Default for Batch {
    fn default() -> Self {
        Self::new()
    }
}

// The body holds signatures.
impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").finish_non_exhaustive()
    }
}

impl Reply {
    /// The outcome of each of the `count` requests of a [`Batch`], in the order that they were sent.
    pub async fn batch_outcomes(mut self, count: usize) -> Result<Vec<Result<()>>> {
        let malformed = self.malformed("the reply to a batch does not answer each request once");
        let delimiter = self.header("content-type").and_then(boundary);
        let Some(delimiter) = delimiter.map(|boundary| format!("--{boundary}")) else {
            // An error document says more than that the reply is malformed.
            return Err(self.finish().await.err().unwrap_or(malformed));
        };
        let body = self.read(super::MAX_DOCUMENT).await?;
        let body = String::from_utf8_lossy(&body).replace("\r\n", "\n");
        let parts = body.split(&delimiter).skip(1);
        let mut outcomes = vec![None; count];
        for part in parts.take_while(|part| !part.starts_with("--")) {
            let (id, outcome) = self.parse_part(part).ok_or_else(|| malformed.clone())?;
            match (id.map(|id| outcomes.get_mut(id)), outcome) {
                (Some(Some(slot @ None)), outcome) => *slot = Some(outcome),
                // A batch that is refused as a whole gets one part, with no id.
                (None, Err(refusal)) => return Err(refusal),
                _ => return Err(malformed),
            }
        }
        outcomes.into_iter().collect::<Option<_>>().ok_or(malformed)
    }

    fn parse_part(&self, part: &str) -> Option<(Option<usize>, Result<()>)> {
        let (envelope, reply) = part.split_once("\n\n")?;
        let id = header(envelope, "content-id").map(|id| {
            let id = id.trim_matches(['<', '>']);
            id.strip_prefix("response-").unwrap_or(id).parse()
        });
        let (head, body) = reply.split_once("\n\n").unwrap_or((reply, ""));
        let status = head.strip_prefix("HTTP/")?.split_whitespace().nth(1)?;
        let outcome = match status.parse().ok()? {
            200..300 => Ok(()),
            status => Err(self.part_error(status, head, body)),
        };
        Some((id.transpose().ok()?, outcome))
    }

    fn part_error(&self, status: u16, head: &str, body: &str) -> Error {
        let (table, document) = (
            &self.sent.table,
            json::error_document(body.trim().as_bytes()),
        );
        let field = |name| document.as_ref()?.text_of(name);
        let code = table.code_header.and_then(|name| header(head, name));
        let request_id = header(head, table.request_id_header).or(self.request_id());
        self.item_errors().error(
            Some(status),
            code.or_else(|| field("Code")),
            field("Message"),
            request_id,
        )
    }
}

/// Makes the failure of a batch `Unsupported` where the store has no such call, or its reply proves
/// nothing. The handle then deletes one by one.
pub fn declined_batch(error: Error) -> Error {
    use ErrorKind::{Corrupt, NotFound, Unknown, Unsupported};
    match (error.status(), error.kind()) {
        (Some(200..300), Corrupt) | (Some(400 | 404), NotFound | Unknown) => {
            error.with_kind(Unsupported).not_applied()
        }
        _ => error,
    }
}

fn boundary(content_type: &str) -> Option<&str> {
    let mut parameters = content_type
        .split(';')
        .filter_map(|p| p.trim().split_once('='));
    let (_, value) = parameters.find(|(name, _)| name.eq_ignore_ascii_case("boundary"))?;
    Some(value.trim_matches('"')).filter(|value| !value.is_empty())
}

fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = head.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(found, _)| found.eq_ignore_ascii_case(name))?;
    Some(value.trim())
}
