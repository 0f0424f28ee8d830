//! Asking again in a plainer way, when a reply to a read does not say enough.

use http::Method;
use storage_core::{ByteRange, ErrorKind};
use storage_http::may_be_range;

use crate::{ErrorResponse, Reply, Request};

impl Request {
    /// What to send next, if `answer` shows that the store falls short of this request. Each step
    /// drops something, so they come to an end.
    pub(crate) fn plainer(&self, answer: &Result<Reply, ErrorResponse>) -> Option<Self> {
        let is_declined = |refusal: &ErrorResponse| refusal.error.kind() == ErrorKind::Unsupported;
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
        let is_useless = match answer {
            Ok(reply) => {
                matches!(reply.status(), 200 | 203)
                    && reply.header("content-range").is_none()
                    && reply.length().is_none_or(|n| may_be_range(range, n))
            }
            Err(refusal) => is_declined(refusal) || self.is_probe && refusal.status == 416,
        };
        is_useless.then(|| self.clone().range(ByteRange::All))
    }
}
