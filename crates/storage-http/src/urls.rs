//! Checks on the URLs that credentials go to.

use std::net::IpAddr;

use http::Uri;
use storage_core::{Error, ErrorKind, Result};

/// Whether `host` is this machine or a service of its hypervisor, which no proxy can reach.
pub fn is_local(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(ip)) => ip.is_loopback() || ip.is_link_local(),
        Ok(IpAddr::V6(ip)) => ip.is_loopback() || ip.segments().starts_with(&[0xfd00, 0xec2]),
        Err(_) => matches!(host, "localhost" | "metadata.google.internal"),
    }
}

/// The HTTP client would not send a login that is part of a URL, and would log it.
pub fn refuse_login(uri: &Uri) -> Result<()> {
    if uri.authority().is_some_and(|it| it.as_str().contains('@')) {
        let why = "its URL cannot hold a user or a password";
        return Err(Error::new(ErrorKind::InvalidConfig, why));
    }
    Ok(())
}
