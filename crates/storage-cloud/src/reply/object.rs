//! An object's metadata and bytes, from the reply to a HEAD or GET.

use std::ops::Range;
use std::task::{Poll, ready};

use futures::{StreamExt, stream};
use http::HeaderMap;
use storage_core::{Attributes, Body, ByteRange, Error, ErrorKind, Metadata, ReadReply, Result};
use storage_http::{Download, may_be_range, read_ahead};

use super::{MAX_DOCUMENT, Reply};
use crate::wire;

/// The headers in which a service keeps an object's attributes.
#[derive(Debug, Clone, Copy)]
pub struct AttributeHeaders {
    user_prefix: &'static str,
    content_prefix: &'static str,
}

impl AttributeHeaders {
    /// `user_prefix` comes before the name of user metadata, as `x-amz-meta-` does.
    pub const fn new(user_prefix: &'static str) -> Self {
        Self {
            user_prefix,
            content_prefix: "",
        }
    }

    /// Sets what comes before `content-type` and its kin in a request, such as `x-ms-blob-`.
    #[must_use]
    pub const fn with_content_prefix(mut self, prefix: &'static str) -> Self {
        self.content_prefix = prefix;
        self
    }

    pub(crate) fn of<'a>(
        &'a self,
        attributes: &'a Attributes,
    ) -> impl Iterator<Item = (String, &'a str)> {
        let content = [
            ("content-type", &attributes.content_type),
            ("content-encoding", &attributes.content_encoding),
            ("content-disposition", &attributes.content_disposition),
            ("content-language", &attributes.content_language),
            ("cache-control", &attributes.cache_control),
        ];
        let content = content.into_iter().filter_map(|(name, value)| {
            Some((format!("{}{name}", self.content_prefix), value.as_deref()?))
        });
        let user = attributes.user.iter();
        content.chain(user.map(|(name, value)| (format!("{}{name}", self.user_prefix), &**value)))
    }

    fn read(&self, headers: &HeaderMap) -> Attributes {
        let text = |name| {
            let value = String::from_utf8_lossy(headers.get(name)?.as_bytes());
            Some(value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let mut attributes = Attributes::default();
        attributes.content_type = text("content-type");
        attributes.content_encoding = text("content-encoding");
        attributes.content_disposition = text("content-disposition");
        attributes.content_language = text("content-language");
        attributes.cache_control = text("cache-control");
        for (name, value) in headers {
            if let Some(name) = name.as_str().strip_prefix(self.user_prefix) {
                let value = String::from_utf8_lossy(value.as_bytes());
                attributes.user.insert(name.to_owned(), value.into_owned());
            }
        }
        attributes
    }
}

/// The part of an object that a reply holds.
struct Extent {
    range: Range<u64>,
    size: u64,
}

impl Reply {
    /// The object's metadata, with its entity tag as the version. Only the size must be there.
    pub fn metadata(&self, names: &AttributeHeaders) -> Result<Metadata> {
        let extent = self.extent()?.ok_or_else(|| self.no_size())?;
        Ok(self.describe(extent.size, names))
    }

    /// The object's metadata and bytes. The stream fails if it is shorter or longer than the
    /// headers say. A whole object of unstated size is buffered, up to 32 MiB.
    pub async fn into_read(self, names: &AttributeHeaders) -> Result<ReadReply> {
        self.into_read_up_to(u64::MAX, names).await
    }

    /// Like [`into_read`](Self::into_read), but stops at the offset `end`, and closes the
    /// connection on the rest. An object of unstated size that is longer is `Corrupt`.
    pub async fn into_read_up_to(
        mut self,
        end: u64,
        names: &AttributeHeaders,
    ) -> Result<ReadReply> {
        match self.extent()? {
            Some(Extent { range, size }) => {
                let metadata = self.describe(size, names);
                let kept = range.start..range.end.min(end.max(range.start));
                let (length, runtime) = (kept.end - kept.start, self.body.runtime());
                let body = exactly(length, kept != range, self.body);
                Ok(ReadReply::new(
                    metadata,
                    kept,
                    read_ahead(body, length, runtime),
                ))
            }
            // Without chunks, the end of the body cannot be told from a cut.
            None if self.header("transfer-encoding").is_some() => {
                let data = self.read(end.min(MAX_DOCUMENT as u64) as usize).await?;
                let metadata = self.describe(data.len() as u64, names);
                Ok(ReadReply::from_bytes(metadata, 0, data))
            }
            None => Err(self.no_size()),
        }
    }

    pub(crate) fn length(&self) -> Option<u64> {
        self.header("content-length")?.parse().ok()
    }

    /// Whether the reply to `asked` may hold a part of the object, without saying which.
    pub(crate) fn is_an_unknown_part(&self, asked: ByteRange) -> bool {
        match (self.status, self.header("content-range")) {
            (200 | 203, None) => self.length().is_none_or(|n| may_be_range(asked, n)),
            (200 | 203 | 206, _) => self.extent().is_err(),
            _ => false,
        }
    }

    pub(crate) fn is_of_an_object(&self) -> bool {
        self.header("etag")
            .or(self.header("last-modified"))
            .is_some()
    }

    fn describe(&self, size: u64, names: &AttributeHeaders) -> Metadata {
        let modified = self.header("last-modified").and_then(|text| {
            let usual = httpdate::parse_http_date(text).ok();
            usual.or_else(|| wire::time(text))
        });
        Metadata::new(size)
            .with_modified(modified)
            .with_version(self.etag())
            .with_attributes(names.read(&self.headers))
    }

    fn extent(&self) -> Result<Option<Extent>> {
        self.refuse_web_page()?;
        let length = self.length();
        // One that cannot be read is not absent: a part would then pass for the whole object.
        let is_stated = self.headers.contains_key("content-range");
        let stated = is_stated.then(|| self.header("content-range").unwrap_or_default());
        match (self.status, stated) {
            (200 | 203, None) => Ok(length.map(|size| Extent {
                range: 0..size,
                size,
            })),
            // Some stores answer a suffix of an empty object with `bytes 0--1/0`.
            (200 | 206, Some(text)) if text.ends_with("/0") && length == Some(0) => {
                let (range, size) = (0..0, 0);
                Ok(Some(Extent { range, size }))
            }
            (200 | 203 | 206, Some(text)) => content_range(text)
                .filter(|Extent { range, .. }| length.is_none_or(|n| n == range.end - range.start))
                .map(Some)
                .ok_or_else(|| self.malformed("the reply's Content-Range does not add up")),
            (206, None) => Err(self.malformed("the reply does not say which range it holds")),
            _ => Err(self.malformed("the reply does not hold an object")),
        }
    }

    fn no_size(&self) -> Error {
        self.malformed("the reply does not give the object's size")
    }
}

/// Reads `bytes FIRST-LAST/SIZE`. Some stores repeat a `LAST` that was asked for past the end.
fn content_range(text: &str) -> Option<Extent> {
    let (span, size) = text.strip_prefix("bytes")?.split_once('/')?;
    let (first, last) = span.trim_start_matches([' ', '=']).split_once('-')?;
    let number = |text: &str| text.trim().parse::<u64>().ok();
    let (first, last, size) = (number(first)?, number(last)?, number(size)?);
    (first <= last && first < size).then(|| Extent {
        range: first..last.min(size - 1) + 1,
        size,
    })
}

/// The first `length` bytes of `body`. Unless `has_more`, they must be all of it.
fn exactly(length: u64, has_more: bool, body: Download) -> Body {
    let (mut left, mut body) = (length, Some(body));
    stream::poll_fn(move |cx| {
        let Some(open) = &mut body else {
            return Poll::Ready(None);
        };
        let item = match ready!(open.poll_next_unpin(cx)) {
            Some(Ok(chunk)) if chunk.len() as u64 > left && has_more => {
                Some(Ok(chunk.slice(..left as usize)))
            }
            Some(Ok(chunk)) if chunk.len() as u64 > left => {
                let why = "the reply is longer than its headers say";
                Some(Err(Error::new(ErrorKind::Corrupt, why)))
            }
            None if left > 0 => {
                let why = format!("the reply ended {left} bytes short");
                Some(Err(Error::new(ErrorKind::Connection, why)))
            }
            item => item,
        };
        match &item {
            Some(Ok(chunk)) if chunk.len() as u64 != left || !has_more => {
                left -= chunk.len() as u64
            }
            _ => body = None,
        }
        Poll::Ready(item)
    })
    .boxed()
}
