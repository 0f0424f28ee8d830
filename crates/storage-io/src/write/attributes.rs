//! The attributes that every store keeps as given: checking a write's, and fitting a copy's.

use std::fmt::Write;

use storage_core::{Attributes, Error, ErrorKind, Location, Mark, Printable, Result};

/// S3 allows 2 KiB of user metadata. The rest is room for the mark.
const MAX_USER_METADATA: usize = 1792;
const MAX_HEADER_VALUE: usize = 1024;

pub(super) fn check(attributes: &mut Attributes) -> Result<()> {
    for (what, value) in content_headers(attributes) {
        *value = header_value(what, value)?;
    }
    let user = std::mem::take(&mut attributes.user);
    if user.iter().map(|(n, v)| n.len() + v.len()).sum::<usize>() > MAX_USER_METADATA {
        let why = format!("user metadata has at most {MAX_USER_METADATA} bytes in all");
        return Err(Error::new(ErrorKind::TooLarge, why));
    }
    for (name, value) in user {
        let name = name.trim().to_ascii_lowercase();
        let what = format!("the user metadata `{name}`");
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        if name.is_empty() || !name.chars().all(is_plain) {
            return invalid(format!(
                "{what} must be named in letters, digits, `_` and `-`"
            ));
        }
        if name == Mark::KEY {
            return invalid(format!("{what} has a reserved name"));
        }
        let value = header_value(&what, &value)?;
        if attributes.user.insert(name, value).is_some() {
            return invalid(format!("{what} is given twice; names ignore case"));
        }
    }
    Ok(())
}

/// Another client may have stored text that no header can carry. Its copy at `to` gets that text
/// in the encoding of RFC 2047, which is how S3 itself takes and gives it.
pub(crate) fn for_copy(source: &Attributes, to: &Location) -> Attributes {
    let encode = |what: &str, value: &mut String| {
        if is_printable(value) {
            return;
        }
        let mut encoded = "=?UTF-8?Q?".to_owned();
        for byte in value.bytes() {
            let _ = match byte.is_ascii_alphanumeric() {
                true => write!(encoded, "{}", char::from(byte)),
                false => write!(encoded, "={byte:02X}"),
            };
        }
        *value = encoded + "?=";
        let (to, what) = (Printable(to), Printable(what));
        tracing::warn!("{to}: {what} is not ASCII, and is kept only in the encoding of RFC 2047");
    };
    let mut attributes = source.clone();
    for (what, value) in content_headers(&mut attributes) {
        encode(what, value);
    }
    for (name, value) in &mut attributes.user {
        encode(&format!("the user metadata `{name}`"), value);
    }
    attributes
}

fn content_headers(all: &mut Attributes) -> impl Iterator<Item = (&'static str, &mut String)> {
    let headers = [
        ("the content type", &mut all.content_type),
        ("the content encoding", &mut all.content_encoding),
        ("the content disposition", &mut all.content_disposition),
        ("the content language", &mut all.content_language),
        ("the cache control", &mut all.cache_control),
    ];
    let headers = headers.into_iter();
    headers.filter_map(|(what, value)| Some((what, value.as_mut()?)))
}

fn header_value(what: &str, value: &str) -> Result<String> {
    if value.len() > MAX_HEADER_VALUE {
        let why = format!("{what} has more than {MAX_HEADER_VALUE} bytes");
        return Err(Error::new(ErrorKind::TooLarge, why));
    }
    if !is_printable(value) {
        return invalid(format!("{what} must be printable ASCII; encode other text"));
    }
    Ok(value.trim().to_owned())
}

fn is_printable(text: &str) -> bool {
    text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
}

fn invalid<T>(why: String) -> Result<T> {
    Err(Error::new(ErrorKind::InvalidConfig, why))
}
