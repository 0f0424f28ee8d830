//! What a server answers, well or badly.

use std::fmt::Display;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body_util::StreamBody;
use hyper::body::Frame;
use tokio::time::sleep;

type Body = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

/// A reply, and how it is delivered.
#[derive(Debug, Clone)]
pub struct Reply {
    /// The status.
    pub status: StatusCode,
    /// The headers. `Content-Length` is the body's, unless it is set here.
    pub headers: HeaderMap,
    /// The body. It is left out of the reply to a `HEAD`.
    pub body: Bytes,
    delay: Duration,
    delivery: Delivery,
    is_chunked: bool,
}

#[derive(Debug, Clone)]
enum Delivery {
    Whole,
    CutAfter(usize),
    StallAfter(usize),
    Drip(usize, Duration),
    Repeat(Bytes, usize),
    Raw(Bytes),
    Never,
}

impl Reply {
    /// A reply with this status and no body.
    pub fn new(status: u16) -> Self {
        Self {
            status: StatusCode::from_u16(status).expect("a status of three digits"),
            headers: HeaderMap::new(),
            body: Bytes::new(),
            delay: Duration::ZERO,
            delivery: Delivery::Whole,
            is_chunked: false,
        }
    }

    /// A 200 with this body.
    pub fn ok(body: impl Into<Bytes>) -> Self {
        Self::new(200).body(body)
    }

    /// The XML error document of S3, GCS and Azure, with this code.
    pub fn xml_error(status: u16, code: &str) -> Self {
        Self::new(status)
            .header("content-type", "application/xml")
            .body(format!(
                "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
                 <Error><Code>{code}</Code><Message>as scripted</Message></Error>"
            ))
    }

    /// Closes the connection without a reply.
    pub fn close() -> Self {
        Self::raw("")
    }

    /// Writes these bytes, which need not be HTTP, and closes the connection.
    pub fn raw(bytes: impl Into<Bytes>) -> Self {
        Self::new(200).delivered(Delivery::Raw(bytes.into()))
    }

    /// Keeps the connection open, and never replies.
    pub fn never() -> Self {
        Self::new(200).delivered(Delivery::Never)
    }

    /// Sets a header, in place of any of the same name.
    #[must_use]
    pub fn header(mut self, name: &str, value: impl Display) -> Self {
        self.headers.insert(
            HeaderName::try_from(name).expect("a header name"),
            HeaderValue::from_bytes(value.to_string().as_bytes()).expect("a header value"),
        );
        self
    }

    /// Sets the body.
    #[must_use]
    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = body.into();
        self
    }

    /// Waits before sending anything.
    #[must_use]
    pub fn after(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// Sends the body in chunked encoding, with no `Content-Length`.
    #[must_use]
    pub fn chunked(mut self) -> Self {
        self.is_chunked = true;
        self
    }

    /// Promises the whole body, sends this many bytes, and closes the connection.
    #[must_use]
    pub fn cut_after(self, bytes: usize) -> Self {
        self.delivered(Delivery::CutAfter(bytes))
    }

    /// Promises the whole body, sends this many bytes, and then nothing.
    #[must_use]
    pub fn stall_after(self, bytes: usize) -> Self {
        self.delivered(Delivery::StallAfter(bytes))
    }

    /// Sends the body this many bytes at a time, with a pause before each piece.
    #[must_use]
    pub fn drip(self, bytes: usize, pause: Duration) -> Self {
        self.delivered(Delivery::Drip(bytes.max(1), pause))
    }

    /// Follows the body with `times` copies of `piece`: a huge reply that takes no memory.
    #[must_use]
    pub fn then_repeat(self, piece: impl Into<Bytes>, times: usize) -> Self {
        self.delivered(Delivery::Repeat(piece.into(), times))
    }

    /// Follows the body with `piece`, again and again, until the client goes.
    #[must_use]
    pub fn endless(self, piece: impl Into<Bytes>) -> Self {
        self.then_repeat(piece, usize::MAX).chunked()
    }

    fn delivered(mut self, delivery: Delivery) -> Self {
        self.delivery = delivery;
        self
    }

    /// The response, or the raw bytes to close the connection with.
    pub(super) async fn into_response(mut self) -> Result<Response<Body>, Bytes> {
        if !self.delay.is_zero() {
            sleep(self.delay).await;
        }
        let body = self.body;
        let mut length = body.len();
        let first = |bytes: usize| stream::iter([Ok(body.slice(..bytes.min(body.len())))]);
        let pieces = match self.delivery {
            Delivery::Raw(bytes) => return Err(bytes),
            Delivery::Never => std::future::pending().await,
            Delivery::Whole => first(length).boxed(),
            Delivery::StallAfter(bytes) => first(bytes).chain(stream::pending()).boxed(),
            Delivery::CutAfter(bytes) => {
                let cut = async {
                    // Gives hyper a turn to flush: it drops its buffer when a body fails.
                    sleep(Duration::from_millis(20)).await;
                    Err(io::Error::other("the script cuts this body"))
                };
                first(bytes).chain(stream::once(cut)).boxed()
            }
            Delivery::Drip(bytes, pause) => {
                let pieces: Vec<_> = body.chunks(bytes).map(|p| body.slice_ref(p)).collect();
                let slowly = move |piece| async move {
                    sleep(pause).await;
                    Ok(piece)
                };
                stream::iter(pieces).then(slowly).boxed()
            }
            Delivery::Repeat(piece, times) => {
                length = length.saturating_add(piece.len().saturating_mul(times));
                let copies = stream::repeat(piece).take(times).map(Ok);
                first(body.len()).chain(copies).boxed()
            }
        };
        if self.is_chunked {
            self.headers.remove(CONTENT_LENGTH);
        } else {
            self.headers.entry(CONTENT_LENGTH).or_insert(length.into());
        }
        let mut response = Response::new(StreamBody::new(pieces.map_ok(Frame::data).boxed()));
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers;
        Ok(response)
    }
}
