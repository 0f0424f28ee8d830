//! The kind and effect of a failure below HTTP.

use std::error::Error as StdError;
use std::io;
use std::time::Duration;

use rustls::{AlertDescription, Error as Tls};
use storage_core::{Error, ErrorKind, causes};

pub(super) fn stalled(stall: Duration) -> Error {
    Error::new(ErrorKind::Timeout, format!("nothing moved for {stall:?}"))
}

pub(super) fn connect_timed_out() -> Error {
    Error::new(ErrorKind::Timeout, "connecting timed out")
}

pub(super) fn of_connecting(error: Box<dyn StdError + Send + Sync>) -> Error {
    let is_out_of_descriptors = |error: &io::Error| {
        cfg!(unix) && matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
    };
    let (kind, why) = match find(&*error).next() {
        Some(Tls::InvalidCertificate(_) | Tls::NoCertificatesPresented) => (
            ErrorKind::InvalidConfig,
            "its certificate is not trusted; a private authority goes in `http.ca-file`",
        ),
        Some(Tls::AlertReceived(AlertDescription::InternalError) | Tls::DecryptError) => {
            (ErrorKind::Connection, "the TLS handshake broke off")
        }
        Some(_) => (
            ErrorKind::InvalidConfig,
            "TLS cannot be agreed with it; a plain server needs an `http://` endpoint",
        ),
        None if is_timeout(&*error) => return connect_timed_out(),
        None if find(&*error).any(is_out_of_descriptors) => {
            (ErrorKind::RateLimited, "too many files are open")
        }
        None => (ErrorKind::Connection, "cannot connect"),
    };
    Error::new(kind, why).with_source(error)
}

/// A failure between sending a request and the head of its reply.
pub(super) fn of_request(error: hyper::Error) -> Error {
    let (kind, why) = if is_timeout(&error) {
        (ErrorKind::Timeout, "the connection timed out")
    } else if error.is_parse() {
        (ErrorKind::Corrupt, "the reply is not valid HTTP")
    } else {
        (ErrorKind::Connection, "the connection was cut")
    };
    Error::new(kind, why).with_source(error)
}

pub(super) fn of_body(error: hyper::Error) -> Error {
    let kind = match is_timeout(&error) {
        true => ErrorKind::Timeout,
        false => ErrorKind::Connection,
    };
    Error::new(kind, "the reply was cut short").with_source(error)
}

fn is_timeout(error: &(dyn StdError + 'static)) -> bool {
    find(error).any(|error: &io::Error| error.kind() == io::ErrorKind::TimedOut)
}

fn find<'a, T: StdError + 'static>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a T> {
    causes(error).filter_map(|link| link.downcast_ref())
}
