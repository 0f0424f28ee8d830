//! The handle's HTTP client, for the operators that we build.

use futures::TryStreamExt;
use http::header::{
    AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, COOKIE, HOST, LOCATION, TRANSFER_ENCODING,
};
use http::request::Parts;
use http::{Method, Request, Response};
use opendal::raw::parse_content_length;
use opendal::{Buffer, HttpBody, HttpTransport, HttpTransporter};
use storage_core::{Context, Error, ErrorKind, Payload, Result};
use storage_http::{Download, Transport, TransportSettings, header_text};
use url::Url;

const MAX_REDIRECTS: usize = 10;

pub(crate) fn transport(context: &Context) -> Result<HttpTransporter> {
    let transport = Transport::open(context, &TransportSettings::default())?;
    Ok(HttpTransporter::new(Client(transport)))
}

struct Client(Transport);

impl HttpTransport for Client {
    async fn fetch(&self, request: Request<Buffer>) -> opendal::Result<Response<HttpBody>> {
        let (head, body) = request.into_parts();
        let (uri, is_head) = (head.uri.clone(), head.method == Method::HEAD);
        let mut reply = self.follow(head, body.collect()).await.map_err(theirs)?;
        let length = match is_head || reply.headers().contains_key(CONTENT_ENCODING) {
            true => None,
            false => parse_content_length(reply.headers())?,
        };
        reply.extensions_mut().insert(uri);
        Ok(reply.map(|body| HttpBody::new(body.map_ok(Buffer::from).map_err(theirs), length)))
    }
}

impl Client {
    /// Unlike the clouds, web servers redirect as a matter of course.
    async fn follow(&self, mut head: Parts, body: Payload) -> Result<Response<Download>> {
        if !body.is_empty() || matches!(head.method, Method::PUT | Method::POST) {
            head.headers.remove(TRANSFER_ENCODING);
            head.headers.insert(CONTENT_LENGTH, body.len().into());
        }
        let mut reply = self.0.send(head.clone(), body.clone()).await?;
        for _ in 0..MAX_REDIRECTS {
            if redirect(&mut head, &reply).is_none() {
                break;
            }
            reply = self.0.send(head.clone(), body.clone()).await?;
        }
        Ok(reply)
    }
}

/// Aims `head` at where `reply` redirects it, if that is safe to follow.
fn redirect(head: &mut Parts, reply: &Response<Download>) -> Option<()> {
    let from = Url::parse(&head.uri.to_string()).ok()?;
    let to = from
        .join(header_text(reply.headers(), LOCATION.as_str())?)
        .ok()?;
    let is_folder = to.path().strip_suffix('/') == Some(from.path());
    let steps_down = from.scheme() == "https" && to.scheme() != "https";
    // A 303 turns any request into a GET, whose success would pass for that of a write.
    if !matches!(reply.status().as_u16(), 301 | 302 | 307 | 308) || is_folder || steps_down {
        return None;
    }
    head.uri = to[..url::Position::AfterQuery].parse().ok()?;
    if to.origin() != from.origin() {
        for name in [AUTHORIZATION, COOKIE, HOST] {
            head.headers.remove(name);
        }
    }
    Some(())
}

/// Our error stays the source, where `errors.rs` finds its kind and effect.
fn theirs(error: Error) -> opendal::Error {
    let is_temporary = matches!(error.kind(), ErrorKind::Connection | ErrorKind::Timeout);
    opendal::Error::new(opendal::ErrorKind::Unexpected, error.message())
        .with_temporary(is_temporary)
        .set_source(error)
}
