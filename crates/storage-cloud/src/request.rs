//! A request as a backend describes it, before it is signed.

use std::fmt::{self, Write};

use http::header::{CONTENT_LENGTH, RANGE};
use http::{HeaderMap, Method};
use storage_core::{
    Attributes, ByteRange, Condition, Error, ErrorKind, Location, Payload, ReadRequest, Result,
    Version,
};
use storage_http::{SpareConnections, header};

use crate::{AttributeHeaders, wire};

/// One request to a store. Building never fails: bad input is reported when it is sent.
#[derive(Clone)]
#[must_use]
pub struct Request {
    pub(crate) method: Method,
    url: String,
    headers: HeaderMap,
    pub(crate) range: Option<ByteRange>,
    pub(crate) body: Payload,
    pub(crate) at: Location,
    pub(crate) also_at: Vec<Location>,
    pub(crate) condition: Condition,
    pub(crate) accepted: Vec<u16>,
    pub(crate) is_unsigned: bool,
    pub(crate) accepts_gzip: bool,
    spare_connections: usize,
    fault: Option<Error>,
}

impl Request {
    /// A request to `url`, which is already escaped. `at` is the object or the listed prefix,
    /// and picks among vended credentials.
    pub fn new(method: Method, url: impl Into<String>, at: &Location) -> Self {
        Self {
            method,
            url: url.into(),
            headers: HeaderMap::new(),
            range: None,
            body: Payload::default(),
            at: at.clone(),
            also_at: Vec::new(),
            condition: Condition::None,
            accepted: Vec::new(),
            is_unsigned: false,
            accepts_gzip: false,
            spare_connections: 0,
            fault: None,
        }
    }

    /// Adds `name=value` to the query, escaped.
    pub fn query(self, name: &str, value: impl AsRef<str>) -> Self {
        let mut request = self.query_flag(name);
        let _ = write!(request.url, "={}", wire::escaped(value.as_ref()));
        request
    }

    /// Adds a name with no value to the query.
    pub fn query_flag(mut self, name: &str) -> Self {
        let separator = if self.url.contains('?') { '&' } else { '?' };
        let _ = write!(self.url, "{separator}{}", wire::escaped(name));
        self
    }

    /// Sets a header.
    pub fn header(self, name: &str, value: impl AsRef<str>) -> Self {
        self.set(name, value.as_ref(), false)
    }

    /// Sets a header whose value must not be shown.
    pub fn secret_header(self, name: &str, value: impl AsRef<str>) -> Self {
        self.set(name, value.as_ref(), true)
    }

    /// Sets each of `headers`.
    pub fn headers(mut self, headers: &HeaderMap) -> Self {
        self.headers.extend(headers.clone());
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Payload>) -> Self {
        self.body = body.into();
        self
    }

    /// Sets the `Range` header, unless the whole object is wanted.
    pub fn range(mut self, range: ByteRange) -> Self {
        // Servers read offsets as signed numbers, and no object is that long.
        const MAX: u64 = i64::MAX as u64;
        self.headers.remove(RANGE);
        self.range = Some(range).filter(|range| *range != ByteRange::All);
        let span = match range {
            ByteRange::All => return self,
            ByteRange::Between { start, end } if end < MAX => {
                format!("bytes={start}-{}", end.saturating_sub(1))
            }
            ByteRange::Between { start, .. } | ByteRange::From(start) => {
                format!("bytes={}-", start.min(MAX))
            }
            ByteRange::Last(count) => format!("bytes=-{}", count.min(MAX)),
        };
        self.header("range", span)
    }

    /// Sets the headers that store `attributes` with an object.
    pub fn attributes(self, attributes: &Attributes, names: &AttributeHeaders) -> Self {
        names
            .of(attributes)
            .fold(self, |request, (name, value)| request.header(&name, value))
    }

    /// Says which condition the request carries, so that its refusal gets the right kind. This
    /// sets no header, as each service has its own.
    pub fn condition(mut self, condition: &Condition) -> Self {
        self.condition = condition.clone();
        self
    }

    /// Makes the request depend on `condition`, by `If-None-Match` or `If-Match`. `etag` writes a
    /// version as the store takes it.
    pub fn etag_condition(self, condition: &Condition, etag: fn(&Version) -> String) -> Self {
        let request = self.condition(condition);
        match condition {
            Condition::None => request,
            Condition::IfAbsent => request.header("if-none-match", "*"),
            Condition::IfVersion(version) => request.header("if-match", etag(version)),
        }
    }

    /// Sets the range of `read`, and its conditions as `If-Match` and `If-None-Match`.
    pub fn etag_read(self, read: &ReadRequest, etag: fn(&Version) -> String) -> Self {
        let mut request = self.range(read.range);
        if let Some(version) = &read.if_version {
            request = request.header("if-match", etag(version));
        }
        if let Some(version) = &read.if_changed {
            request = request.header("if-none-match", etag(version));
        }
        request
    }

    /// Names another location that the request touches. If they need different vended
    /// credentials, sending gives `Unsupported`.
    pub fn also_at(mut self, location: &Location) -> Self {
        self.also_at.push(location.clone());
        self
    }

    /// Counts `status` as a success, besides 2xx.
    pub fn accept(mut self, status: u16) -> Self {
        self.accepted.push(status);
        self
    }

    /// Sends no credential: the URL carries its own authority.
    pub fn unsigned(mut self) -> Self {
        self.is_unsigned = true;
        self
    }

    /// Says whether the body may come as gzip. It is never unpacked.
    pub fn accept_gzip(mut self, accepts: bool) -> Self {
        self.accepts_gzip = accepts;
        self
    }

    /// Has this many more connections opened meanwhile, for the requests that will follow.
    pub fn spare_connections(mut self, count: usize) -> Self {
        self.spare_connections = count;
        self
    }

    fn set(mut self, name: &str, value: &str, is_secret: bool) -> Self {
        let inserted = header(name, value).and_then(|(name, mut value)| {
            value.set_sensitive(is_secret);
            self.headers
                .try_insert(name, value)
                .map_err(|_| Error::new(ErrorKind::TooLarge, "the request has too many headers"))
        });
        self.fault = self.fault.or(inserted.err());
        self
    }

    /// The cheapest GET that tells what this HEAD would, and whose refusal has a body.
    pub(crate) fn as_probing_get(&self) -> Self {
        let mut probe = self.clone();
        probe.method = Method::GET;
        probe.range(ByteRange::Between { start: 0, end: 1 })
    }

    pub(crate) fn head(&self) -> Result<http::request::Parts> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        let (mut head, ()) = http::Request::new(()).into_parts();
        head.method = self.method.clone();
        head.uri = self.url.parse().map_err(|error| {
            let why = format!("the endpoint, bucket and key do not make a URL: {error}");
            Error::new(ErrorKind::InvalidLocation, why)
        })?;
        head.headers = self.headers.clone();
        if !self.body.is_empty() || matches!(self.method, Method::PUT | Method::POST) {
            head.headers.insert(CONTENT_LENGTH, self.body.len().into());
        }
        if self.spare_connections > 0 {
            head.extensions
                .insert(SpareConnections(self.spare_connections));
        }
        Ok(head)
    }
}

// The URL and the headers can hold secrets.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", &self.method)
            .field("at", &self.at)
            .finish_non_exhaustive()
    }
}
