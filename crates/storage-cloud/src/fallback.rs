//! The simpler request to fall back on, when the reply to a read does not say enough.

use http::Method;
use storage_core::{ByteRange, ErrorKind};

use crate::{ErrorResponse, Reply, Request};

impl Request {
    /// What to send next, if `answer` shows that the store falls short of this request. Each step
    /// drops something, so they come to an end.
    pub(crate) fn fallback(&self, answer: &Result<Reply, ErrorResponse>) -> Option<Self> {
        if self.method == Method::HEAD {
            let lacks_size = match answer {
                Ok(reply) => reply.is_of_an_object() && reply.length().is_none(),
                Err(refusal) => is_declined(refusal),
            };
            return lacks_size.then(|| self.as_probing_get());
        }
        if self.method != Method::GET {
            return None;
        }
        if let Err(refusal) = answer
            && self.accepts_gzip
            && refusal.status >= 400
            && refusal.header("content-encoding").is_some()
        {
            return Some(self.clone().accept_gzip(false));
        }
        let range = self.range?;
        let next = match (answer, range) {
            (Ok(reply), _) if reply.is_an_unknown_part(range) => ByteRange::All,
            // Some stores refuse a range that ends past the object, wherever it starts.
            (Err(refusal), ByteRange::Between { start, .. }) if refusal.status == 416 => {
                match start {
                    0 => ByteRange::All,
                    _ => ByteRange::From(start),
                }
            }
            (Err(refusal), _) if is_declined(refusal) || is_unexplained(refusal) => ByteRange::All,
            _ => return None,
        };
        Some(self.clone().range(next))
    }
}

fn is_declined(refusal: &ErrorResponse) -> bool {
    refusal.error.kind() == ErrorKind::Unsupported
}

fn is_unexplained(refusal: &ErrorResponse) -> bool {
    refusal.status == 400 && refusal.error.kind() == ErrorKind::Unknown
}
