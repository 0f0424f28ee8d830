//! Reading an object by the XML API.

use std::ops::Range;

use super::failure::{Failure, Outcome};
use super::headers;
use super::store::{Object, check_generation};
use crate::serve::{Reply, Request};

pub(super) fn read(object: &Object, request: &Request) -> Outcome {
    check_generation(headers::if_generation(request)?, Some(object))?;
    headers::check_key(request, headers::KEY, object.key_hash.as_deref())?;
    let mut reply = object
        .describe(Reply::new(200))
        .header("last-modified", httpdate::fmt_http_date(object.modified))
        .header("content-type", "application/octet-stream")
        .header("cache-control", "private, max-age=0")
        .header("accept-ranges", "bytes");
    reply.headers.extend(object.attributes.clone());
    let size = object.data.len();
    let range = request.header("range");
    let Some(range) = range.and_then(|range| parse_range(range, size)) else {
        return Ok(reply.body(object.data.clone()));
    };
    if range.is_empty() {
        return Err(Failure(416, "InvalidRange", "The range is past the end."));
    }
    reply.status = http::StatusCode::PARTIAL_CONTENT;
    let span = format!("bytes {}-{}/{size}", range.start, range.end - 1);
    Ok(reply
        .header("content-range", span)
        .body(object.data.slice(range)))
}

/// `None` for a malformed range, which HTTP says to ignore.
fn parse_range(header: &str, size: usize) -> Option<Range<usize>> {
    match header.strip_prefix("bytes=")?.split_once('-')? {
        ("", count) => Some(size.saturating_sub(count.parse().ok()?)..size),
        (first, "") => Some(first.parse().ok()?..size),
        (first, last) => {
            let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
            (first <= last).then_some(first..size.min(last.saturating_add(1)))
        }
    }
}
