//! Resumable uploads. The session's id is their only credential, and the precondition is checked
//! when the last byte arrives.

use http::Method;

use super::failure::{Failure, NO_SUCH_UPLOAD, Outcome, invalid};
use super::store::{NewObject, Store, random_id};
use super::{headers, json, route};
use crate::serve::{Reply, Request};

const QUANTUM: usize = 256 << 10;

pub(super) enum Session {
    Open(NewObject, Vec<u8>),
    /// Each later request gets the answer that ended the session.
    Ended(Outcome),
}

impl Session {
    pub(super) fn is_open(&self) -> bool {
        matches!(self, Self::Open(..))
    }
}

pub(super) fn start(store: &mut Store, request: &Request, new_object: NewObject) -> Outcome {
    let (id, host) = (random_id(), request.header("host").unwrap_or_default());
    let url = format!(
        "http://{host}{}?uploadType=resumable&upload_id={id}",
        request.path()
    );
    let reply = Reply::new(200)
        .header("location", url)
        .header(route::REQUEST_ID, &id);
    store
        .sessions
        .insert(id, Session::Open(new_object, Vec::new()));
    Ok(reply)
}

pub(super) fn resume(store: &mut Store, request: &Request, id: &str) -> Outcome {
    let limit = store.persist_limit;
    let session = store.sessions.get_mut(id).ok_or(NO_SUCH_UPLOAD)?;
    let (new_object, data) = match session {
        Session::Ended(answer) => return answer.clone(),
        Session::Open(new_object, data) => (new_object, data),
    };
    if request.method == Method::DELETE {
        *session = Session::Ended(Ok(Reply::new(499)));
        return Ok(Reply::new(499));
    }
    if request.method != Method::PUT {
        return Err(Failure(405, "MethodNotAllowed", "Not for a session."));
    }
    headers::check_key(request, headers::KEY, new_object.key_hash.as_deref())?;
    let (offset, total) = content_range(request).ok_or(invalid("Bad Content-Range."))?;
    if let Some(offset) = offset {
        append(data, offset, &request.body, total, limit)?;
    }
    match total {
        Some(total) if total < data.len() => Err(invalid("More is stored than the total.")),
        Some(total) if total == data.len() => {
            let (new_object, data) = (new_object.clone(), std::mem::take(data));
            let answer = headers::check_crc(request.header("x-goog-hash"), &data)
                .and_then(|()| store.publish(&new_object, data.into()))
                .map(|object| json::reply(200, &json::resource(&new_object.key, &object)));
            store
                .sessions
                .insert(id.to_owned(), Session::Ended(answer.clone()));
            answer
        }
        _ if data.is_empty() => Ok(Reply::new(308)),
        _ => Ok(Reply::new(308).header("range", format!("bytes=0-{}", data.len() - 1))),
    }
}

/// Bytes at offsets that are already stored are ignored.
fn append(
    data: &mut Vec<u8>,
    offset: usize,
    chunk: &[u8],
    total: Option<usize>,
    limit: usize,
) -> Outcome<()> {
    if offset > data.len() {
        return Err(invalid("The chunk starts past what is stored."));
    }
    if total != Some(offset + chunk.len()) && !chunk.len().is_multiple_of(QUANTUM) {
        return Err(invalid(
            "Only the last chunk may be no multiple of 256 KiB.",
        ));
    }
    let fresh = chunk.get(data.len() - offset..).unwrap_or_default();
    data.extend_from_slice(&fresh[..fresh.len().min(limit)]);
    Ok(())
}

/// The body's offset (none for a query of the status), and the object's size if it is known.
fn content_range(request: &Request) -> Option<(Option<usize>, Option<usize>)> {
    let length = request.body.len();
    let Some(header) = request.header("content-range") else {
        return Some((Some(0), Some(length)));
    };
    let (span, total) = header.strip_prefix("bytes ")?.split_once('/')?;
    let total = match total {
        "*" => None,
        total => Some(total.parse().ok()?),
    };
    if span == "*" {
        return (length == 0).then_some((None, total));
    }
    let (first, last) = span.split_once('-')?;
    let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
    let fits = last.checked_sub(first)?.checked_add(1)? == length && total.is_none_or(|t| last < t);
    fits.then_some((Some(first), total))
}
