//! Who may call: holders of a token, or else programs on this machine.

use std::collections::HashMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::middleware::Next;
use sha2::{Digest, Sha256};
use storage_io::{Error, ErrorKind};

use crate::error::{ErrorReply, Result};

/// What a token allows in the catalog. The files of its tables have the store's own permissions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// Listing and loading.
    ReadOnly,
    /// Everything.
    ReadWrite,
}

#[derive(Clone, Default)]
pub(crate) struct Gate {
    /// By their SHA-256, so that the time of a lookup tells nothing of a token.
    tokens: HashMap<[u8; 32], Access>,
    pub(crate) trusts_callers: bool,
}

impl Gate {
    pub(crate) fn add(&mut self, token: &str, access: Access) -> storage_io::Result<()> {
        let why = if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            "a token must be visible ASCII characters, at least one, with no space"
        } else if *self.tokens.entry(digest(token)).or_insert(access) != access {
            "one token is given both as read-only and with full access"
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::InvalidConfig, why).not_applied())
    }

    pub(crate) fn has_tokens(&self) -> bool {
        !self.tokens.is_empty()
    }

    pub(crate) fn access_of(&self, token: Option<&str>) -> Option<Access> {
        match self.has_tokens() {
            true => self.tokens.get(&digest(token?)).copied(),
            false => Some(Access::ReadWrite),
        }
    }

    /// A browser marks what a page sends, and a page that rebinds its name to loopback still sends
    /// that name. A page knows no token, so with tokens neither matters.
    pub(crate) fn check_is_no_web_page(&self, request: &Request) -> Result<()> {
        if self.has_tokens() || self.trusts_callers {
            return Ok(());
        }
        let headers = request.headers();
        let site = headers.get("sec-fetch-site");
        if headers.contains_key(ORIGIN) || site.is_some_and(|site| site != "none") {
            return Err(ErrorReply::forbidden("a web page may not use this catalog"));
        }
        let in_url = request.uri().authority().map(|it| it.as_str().as_bytes());
        let in_headers = headers.get_all(HOST).iter().map(|it| it.as_bytes());
        match in_headers.chain(in_url).all(is_loopback) {
            true => Ok(()),
            false => Err(ErrorReply::forbidden(
                "without a token, this catalog answers only to `localhost` or a loopback address",
            )),
        }
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} tokens", self.tokens.len())
    }
}

/// Gives the request its [`Access`].
pub(crate) async fn admit(
    State(gate): State<Arc<Gate>>,
    mut request: Request,
    next: Next,
) -> Result {
    gate.check_is_no_web_page(&request)?;
    let Some(access) = gate.access_of(authorization(request.headers(), "Bearer")) else {
        let why = "this catalog needs a valid token: set the client's `token` or `credential`";
        return Err(ErrorReply::new(401, "NotAuthorizedException", why));
    };
    request.extensions_mut().insert(access);
    Ok(next.run(request).await)
}

/// What follows `scheme` in the `Authorization` header.
pub(crate) fn authorization<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, value) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(value.trim())
}

fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

fn is_loopback(authority: &[u8]) -> bool {
    Authority::try_from(authority).is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host
                .parse()
                .is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
    })
}
