//! Keys, versions and times as they appear in URLs and headers.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use percent_encoding::{
    AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode,
};
use storage_core::{Error, ErrorKind, Key, Properties, Result, Version};
use url::Url;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b'/');
/// What would make one entity tag into a list, a wildcard or another header.
const RESERVED_IN_ETAG: &AsciiSet = &CONTROLS.add(b'"').add(b',').add(b'*').add(b' ');

/// The last second of the year 9999, less a margin for time zones: as far as dates go.
pub(crate) const LATEST: Duration = Duration::from_secs(253_402_000_000);

/// Refuses an endpoint that a path cannot follow, or that holds a user. The error names `setting`,
/// and never quotes the URL.
pub fn check_endpoint(setting: &str, url: &Url) -> Result<()> {
    let has_user = !url.username().is_empty() || url.password().is_some();
    let has_tail = url.query().is_some() || url.fragment().is_some();
    if has_user || has_tail || !matches!(url.scheme(), "http" | "https") {
        let rule = "must be an `https://` or `http://` URL with no user, query or fragment";
        return Err(Error::new(
            ErrorKind::InvalidConfig,
            format!("`{setting}` {rule}"),
        ));
    }
    Ok(())
}

/// A key as a URL path, without a leading slash.
///
/// A `.` or `..` segment is `InvalidLocation`: clients, proxies and some servers resolve it, even
/// when escaped, and would reach another object.
pub fn escape_key(key: &str) -> Result<String> {
    if key.split('/').any(|segment| matches!(segment, "." | "..")) {
        let why = "a key with a `.` or `..` segment cannot be sent in a URL";
        return Err(Error::new(ErrorKind::InvalidLocation, why));
    }
    Ok(utf8_percent_encode(key, RESERVED_IN_PATH).to_string())
}

/// Percent-encodes all but letters, digits and `-._~`.
pub fn escaped(text: &str) -> impl Display {
    utf8_percent_encode(text, RESERVED)
}

/// Undoes percent-encoding. `None` if the result is not UTF-8.
pub fn unescape(text: &str) -> Option<String> {
    Some(percent_decode_str(text).decode_utf8().ok()?.into_owned())
}

/// `a=b&c=d`, escaped.
pub fn form<K: AsRef<str>, V: AsRef<str>>(pairs: impl IntoIterator<Item = (K, V)>) -> String {
    let pairs = pairs
        .into_iter()
        .map(|(name, value)| format!("{}={}", escaped(name.as_ref()), escaped(value.as_ref())));
    pairs.collect::<Vec<_>>().join("&")
}

/// The version that an entity tag stands for: the tag without its quotes, which listings and
/// headers do not agree on. `None` if it is empty.
pub fn version(etag: &str) -> Option<Version> {
    let etag = etag.trim();
    let tag = unquoted(etag.strip_prefix("W/").unwrap_or(etag));
    (!tag.is_empty()).then(|| Version::new(tag))
}

/// A version as one quoted entity tag, whatever text it holds.
pub fn etag(version: &Version) -> String {
    format!("\"{}\"", bare_etag(version))
}

/// A version as one entity tag without quotes. It is never empty, a list or a wildcard.
pub fn bare_etag(version: &Version) -> String {
    match unquoted(version.as_str()) {
        // Servers take an empty condition for none at all.
        "" => "%00".to_owned(),
        tag => utf8_percent_encode(tag, RESERVED_IN_ETAG).to_string(),
    }
}

fn unquoted(text: &str) -> &str {
    let inner = text.strip_prefix('"').and_then(|t| t.strip_suffix('"'));
    inner.unwrap_or(text)
}

/// Reads an RFC 3339 time or an HTTP date.
pub fn time(text: &str) -> Option<SystemTime> {
    let text = text.trim();
    match text.parse::<jiff::Timestamp>() {
        Ok(time) => time.try_into().ok(),
        Err(_) => httpdate::parse_http_date(text).ok(),
    }
}

/// Reads a property that counts milliseconds since 1970.
pub fn expiry_ms(properties: &Properties, key: &Key) -> Result<Option<SystemTime>> {
    let since_epoch = properties.number(key)?.map(Duration::from_millis);
    Ok(since_epoch.map(|since| SystemTime::UNIX_EPOCH + since.min(LATEST)))
}
