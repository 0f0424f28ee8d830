//! What HTTP said during a call. opendal keeps it only as text, so a transport takes notes.

use std::cell::RefCell;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use http::header::{AUTHORIZATION, LOCATION, RANGE};
use http::{Request, Response, StatusCode};
use opendal::raw::{Operation, parse_content_range};
use opendal::{Buffer, HttpBody, HttpTransport, HttpTransporter};
use storage_http::retry_after;

/// opendal holds these bodies in memory whole.
const MAX_ERROR_BODY: u64 = 1 << 20;
const MAX_DOCUMENT: u64 = 256 << 20;

tokio::task_local! {
    static NOTES: RefCell<Evidence>;
}

#[derive(Debug, Default)]
pub(crate) struct Evidence {
    /// The reply to the last request, if it had one.
    pub(crate) reply: Option<Reply>,
    /// Whether an HTTP request or a download was under way.
    pub(crate) is_transfer: bool,
    /// Whether the last request could change the store.
    pub(crate) is_change: bool,
    /// Whether an earlier change got no clear answer, as under a retry layer.
    pub(crate) follows_doubt: bool,
    /// What was wrong with a reply that opendal would have taken.
    pub(crate) fault: Option<&'static str>,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) had_credentials: bool,
    /// A redirect to the same path with a slash, by which servers say that it is a folder.
    pub(crate) is_folder: bool,
    pub(crate) span: Span,
}

/// Which bytes a reply holds, by its own account.
#[derive(Debug, Clone)]
pub(crate) enum Span {
    Unstated,
    /// The server ignored the range.
    Whole,
    Part(Range<u64>),
}

/// Runs one call to opendal. Its services assert on what servers send, such as the paths in a
/// listing, so a panic is a malformed reply.
pub(crate) async fn observe<T>(
    call: impl Future<Output = opendal::Result<T>>,
) -> (opendal::Result<T>, Evidence) {
    let observed = async {
        let result = AssertUnwindSafe(call).catch_unwind().await;
        let result =
            result.unwrap_or_else(|_| Err(fault("opendal cannot read the server's reply")));
        (result, NOTES.with(RefCell::take))
    };
    NOTES.scope(RefCell::default(), observed).await
}

/// Requests made on other tasks go unnoted, and are judged by opendal's kind alone.
fn note(write: impl FnOnce(&mut Evidence)) {
    let _ = NOTES.try_with(|notes| write(&mut notes.borrow_mut()));
}

fn fault(what: &'static str) -> opendal::Error {
    note(|evidence| evidence.fault = Some(what));
    opendal::Error::new(opendal::ErrorKind::Unexpected, what)
}

pub(crate) struct RecordingTransport(pub(crate) HttpTransporter);

impl HttpTransport for RecordingTransport {
    async fn fetch(&self, request: Request<Buffer>) -> opendal::Result<Response<HttpBody>> {
        let is_propfind = request.method() == "PROPFIND";
        let is_change = !is_propfind && !request.method().is_safe();
        let is_read = request.extensions().get() == Some(&Operation::Read);
        let had_credentials = request.headers().contains_key(AUTHORIZATION);
        let had_range = request.headers().contains_key(RANGE);
        let as_folder = format!("{}/", request.uri().path());
        note(|evidence| {
            let earlier = evidence.reply.take();
            let was_unclear = earlier.is_none_or(|reply| reply.status.is_server_error());
            evidence.follows_doubt |= evidence.is_change && was_unclear;
            (evidence.is_transfer, evidence.is_change) = (true, is_change);
        });

        let response = self.0.fetch(request).await?;
        let (status, headers) = (response.status(), response.headers());
        let stated = parse_content_range(headers).ok().flatten();
        let stated = stated.filter(|stated| stated.size().is_some());
        let span = match (status, stated.and_then(|stated| stated.range())) {
            (StatusCode::PARTIAL_CONTENT, Some(range)) => Span::Part(range),
            (StatusCode::PARTIAL_CONTENT, None) => {
                return Err(fault("a partial reply does not say which part it is"));
            }
            (StatusCode::OK, Some(range)) => Span::Part(range),
            (StatusCode::OK, None) if had_range => Span::Whole,
            _ => Span::Unstated,
        };
        let target = headers.get(LOCATION).and_then(|value| value.to_str().ok());
        let reply = Reply {
            status,
            retry_after: retry_after(headers),
            had_credentials,
            is_folder: status.is_redirection() && target.is_some_and(|t| t.ends_with(&as_folder)),
            span,
        };
        note(|evidence| evidence.reply = Some(reply));
        match status.is_success() {
            // opendal would read a proxy's HTML page as an empty listing.
            true if is_propfind && status != StatusCode::MULTI_STATUS => {
                Err(fault("the reply is not a WebDAV document"))
            }
            true if is_read => Ok(response),
            true => Ok(response.map(|body| limited(body, MAX_DOCUMENT))),
            false => Ok(response.map(|body| limited(body, MAX_ERROR_BODY))),
        }
    }
}

fn limited(body: HttpBody, mut left: u64) -> HttpBody {
    body.map_inner(|chunks| {
        Box::new(chunks.map(move |chunk| {
            let chunk = chunk?;
            let rest = left.checked_sub(chunk.len() as u64);
            left = rest.ok_or_else(|| fault("the reply is larger than any real one"))?;
            Ok(chunk)
        }))
    })
}
