//! Statuses and headers, as any HTTP service means them.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderName, HeaderValue};
use storage_core::{ByteRange, Error, ErrorKind, Result};

/// Longer waits are cut to this, so that adding one to a clock cannot overflow.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

/// What a status means by itself.
pub fn kind_of_status(status: u16) -> ErrorKind {
    match status {
        304 => ErrorKind::NotModified,
        401 => ErrorKind::CredentialsInvalid,
        403 => ErrorKind::PermissionDenied,
        404 => ErrorKind::NotFound,
        407 => ErrorKind::InvalidConfig,
        408 | 504 => ErrorKind::Timeout,
        412 => ErrorKind::VersionMismatch,
        413 => ErrorKind::TooLarge,
        414 => ErrorKind::InvalidLocation,
        416 => ErrorKind::RangeNotSatisfiable,
        429 => ErrorKind::RateLimited,
        500 | 502 | 503 => ErrorKind::Unavailable,
        501 => ErrorKind::Unsupported,
        507 => ErrorKind::StorageFull,
        _ => ErrorKind::Unknown,
    }
}

/// `Retry-After`, in seconds or as a date. A date is measured on the server's own clock.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = header_text(headers, "retry-after")?;
    let date = |text| httpdate::parse_http_date(text).ok();
    let wait = match text.parse::<f64>() {
        Ok(seconds) if seconds >= 0.0 => {
            Duration::try_from_secs_f64(seconds).unwrap_or(MAX_RETRY_AFTER)
        }
        Ok(_) => return None,
        Err(_) => {
            let now = header_text(headers, "date").and_then(date);
            let wait = date(text)?.duration_since(now.unwrap_or_else(SystemTime::now));
            wait.unwrap_or_default()
        }
    };
    Some(wait.min(MAX_RETRY_AFTER))
}

/// The value of a header, if it is text.
pub fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let text = str::from_utf8(headers.get(name)?.as_bytes()).ok()?.trim();
    (!text.is_empty()).then_some(text)
}

/// A header from foreign text. The error never quotes the value.
pub fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    let invalid = |problem| {
        let why = format!("the header `{name:.80}` {problem}");
        Error::new(ErrorKind::InvalidConfig, why)
    };
    Ok((
        HeaderName::try_from(name).map_err(|_| invalid("has a name that HTTP does not allow"))?,
        HeaderValue::try_from(value)
            .map_err(|_| invalid("has a control character in its value"))?,
    ))
}

/// Whether `length` bytes could be just the `asked` range of a longer object, and not the whole
/// object that a 200 with no `Content-Range` should hold. Some stores send a range so.
pub fn may_be_range(asked: ByteRange, length: u64) -> bool {
    match asked {
        ByteRange::All | ByteRange::From(0) => false,
        ByteRange::From(_) => true,
        ByteRange::Between { start: 0, end } => length == end,
        ByteRange::Between { start, end } => length <= end.saturating_sub(start),
        ByteRange::Last(count) => length == count,
    }
}
