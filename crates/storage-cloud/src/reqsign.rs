//! What the backends need in order to use `reqsign`. Not public API: its types change with each
//! major version of `reqsign`.

use std::fmt;
use std::sync::LazyLock;
use std::time::SystemTime;

use bytes::Bytes;
use http::{Request, Response};
use reqsign_core::time::Timestamp;
use reqsign_core::{Context, HttpSend, OsEnv};
use storage_core::{Error, ErrorKind};
use storage_http::failure_to_authorize;

use crate::credentials::Ring;
use crate::wire;

/// A context for signing alone: it has cryptography and the environment, but no I/O.
pub fn signing_context() -> &'static Context {
    static CONTEXT: LazyLock<Context> =
        LazyLock::new(|| Context::new().with_crypto(Ring).with_env(OsEnv));
    &CONTEXT
}

/// `context`, with its requests handed to `send`, along with `context` as it was.
pub fn intercepted<F>(
    context: &Context,
    send: impl Fn(Context, Request<Bytes>) -> F + Send + Sync + 'static,
) -> Context
where
    F: Future<Output = reqsign_core::Result<Response<Bytes>>> + Send,
{
    let inner = context.clone();
    context.clone().with_http_send(Interceptor { inner, send })
}

struct Interceptor<S> {
    inner: Context,
    send: S,
}

impl<S, F> HttpSend for Interceptor<S>
where
    S: Fn(Context, Request<Bytes>) -> F + Send + Sync + 'static,
    F: Future<Output = reqsign_core::Result<Response<Bytes>>> + Send,
{
    async fn http_send(&self, request: Request<Bytes>) -> reqsign_core::Result<Response<Bytes>> {
        (self.send)(self.inner.clone(), request).await
    }
}

impl<S> fmt::Debug for Interceptor<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Interceptor").finish_non_exhaustive()
    }
}

/// What `reqsign` is given in place of a URL that it would log. It names no host, so a request
/// that is not [`redirected`] goes nowhere.
pub const HIDDEN_URL: &str = "/hidden";

/// `request`, to `url`. The error does not quote it.
pub fn redirected(mut request: Request<Bytes>, url: &str) -> reqsign_core::Result<Request<Bytes>> {
    let invalid = |_| reqsign_core::Error::config_invalid("its address is not a URL");
    *request.uri_mut() = url.parse().map_err(invalid)?;
    Ok(request)
}

/// A time, held to the years 1970 to 9999.
pub fn timestamp(time: SystemTime) -> Timestamp {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
    let millis = since_epoch
        .unwrap_or_default()
        .min(wire::LATEST)
        .as_millis();
    Timestamp::from_millisecond(millis as i64).expect("a time between 1970 and 9999")
}

/// A bad setting. Only an error of ours keeps its whole message on the way through `reqsign`.
pub fn misconfigured(why: impl Into<String>) -> reqsign_core::Error {
    let ours = Error::new(ErrorKind::InvalidConfig, why);
    reqsign_core::Error::config_invalid("a bad setting").with_source(ours)
}

/// An error of `reqsign` as one of ours, which changed nothing.
///
/// An error of ours in its chain is given back. Otherwise its source and the details in its
/// message are dropped, as they can quote a file, a command line or a reply that holds a secret.
pub fn signing_error(error: reqsign_core::Error) -> Error {
    use reqsign_core::ErrorKind as Theirs;
    if let Some(ours) = Error::find_in(&error) {
        return failure_to_authorize(ours, ErrorKind::CredentialsInvalid);
    }
    let kind = match error.kind() {
        Theirs::Unexpected if error.is_retryable() => ErrorKind::Unavailable,
        Theirs::ConfigInvalid | Theirs::RequestInvalid => ErrorKind::InvalidConfig,
        Theirs::PermissionDenied => ErrorKind::PermissionDenied,
        Theirs::RateLimited => ErrorKind::RateLimited,
        Theirs::CredentialInvalid | Theirs::Unexpected => ErrorKind::CredentialsInvalid,
    };
    let message = error.to_string();
    let summary = message
        .split([':', '\'', '"', '`', '{', '<', '[', '\n'])
        .next();
    Error::new(kind, format!("{:.200}", summary.unwrap_or_default().trim())).not_applied()
}
