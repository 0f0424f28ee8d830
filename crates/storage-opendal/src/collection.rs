//! Deleting a WebDAV collection only if it is empty.
//!
//! `DELETE` takes all that a collection holds, and opendal has no locks. So this transport holds
//! one from the look to the delete. Where the server gives none, the empty collection stays.

use futures::stream;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Method, Request, Response, StatusCode};
use opendal::{Buffer, Error, ErrorKind, HttpBody, HttpTransport, HttpTransporter, Result};
use quick_xml::events::Event;

const LOCK: &str = r#"<?xml version="1.0" encoding="utf-8"?><lockinfo xmlns="DAV:"><lockscope><exclusive/></lockscope><locktype><write/></locktype></lockinfo>"#;
const NAMES: &str = r#"<?xml version="1.0" encoding="utf-8"?><propfind xmlns="DAV:"><prop><resourcetype/></prop></propfind>"#;
/// How long writers wait if this process dies with a lock.
const LOCK_LIFE: &str = "Second-30";

pub(crate) struct EmptyOnlyDeletes(pub(crate) HttpTransporter);

impl HttpTransport for EmptyOnlyDeletes {
    async fn fetch(&self, request: Request<Buffer>) -> Result<Response<HttpBody>> {
        if request.method() != Method::DELETE || !request.uri().path().ends_with('/') {
            return self.0.fetch(request).await;
        }
        let headers = [("depth", "infinity"), ("timeout", LOCK_LIFE)];
        let locked = self.send(&request, "LOCK", &headers, LOCK).await?;
        let token = locked.headers().get("lock-token");
        let token = token.and_then(|token| token.to_str().ok());
        let token = match (locked.status().as_u16(), token) {
            (200..300, Some(token)) => format!("<{}>", token.trim_matches(['<', '>'])),
            (200..300 | 400 | 403 | 405 | 409 | 412 | 501, _) => return Ok(no_content()),
            _ => return Ok(locked),
        };
        let deleted = self.delete_if_empty(&request, &token).await;
        if !matches!(&deleted, Ok(Some(reply)) if reply.status().is_success()) {
            // If this fails too, the lock runs out.
            let headers = [("lock-token", token.as_str())];
            let _ = self.send(&request, "UNLOCK", &headers, "").await;
        }
        Ok(deleted?.unwrap_or_else(no_content))
    }
}

impl EmptyOnlyDeletes {
    async fn delete_if_empty(
        &self,
        delete: &Request<Buffer>,
        token: &str,
    ) -> Result<Option<Response<HttpBody>>> {
        let listed = self.send(delete, "PROPFIND", &[("depth", "1")], NAMES);
        let listed = listed.await?;
        if !listed.status().is_success() {
            return Ok(Some(listed));
        }
        // The first is the collection itself.
        if count_resources(&listed.into_body().to_buffer().await?.to_vec()) != Some(1) {
            return Ok(None);
        }
        let condition = format!("({token})");
        let headers = [("if", condition.as_str())];
        self.send(delete, "DELETE", &headers, "").await.map(Some)
    }

    /// Sends another request to the URL of `like`, with its login.
    async fn send(
        &self,
        like: &Request<Buffer>,
        method: &str,
        headers: &[(&str, &str)],
        xml: &'static str,
    ) -> Result<Response<HttpBody>> {
        let mut request = Request::builder().method(method).uri(like.uri());
        if let Some(login) = like.headers().get(AUTHORIZATION) {
            request = request.header(AUTHORIZATION, login);
        }
        if !xml.is_empty() {
            request = request.header(CONTENT_TYPE, "application/xml");
        }
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let unusable = |_| Error::new(ErrorKind::Unexpected, "the lock's token is no header");
        let request = request.body(Buffer::from(xml)).map_err(unusable)?;
        self.0.fetch(request).await
    }
}

fn count_resources(multistatus: &[u8]) -> Option<usize> {
    let (mut reader, mut count) = (quick_xml::Reader::from_reader(multistatus), 0);
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) if tag.local_name().as_ref() == "response" => count += 1,
            Event::Eof => return Some(count),
            _ => {}
        }
    }
}

/// A folder is no object, so one that stays is no failure.
fn no_content() -> Response<HttpBody> {
    let mut reply = Response::new(HttpBody::new(stream::empty(), Some(0)));
    *reply.status_mut() = StatusCode::NO_CONTENT;
    reply
}
