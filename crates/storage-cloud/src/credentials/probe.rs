//! Asking a metadata service that may not be there. One that is starting or busy is asked again,
//! while a machine that has none learns so at once.

use std::time::Duration;

use reqsign_core::{Context, Env};
use storage_core::{Effect, Error, ErrorClass, ErrorKind, Result};
use tokio::time::{Instant, sleep};

use super::Environment;

/// For all attempts together.
const PATIENCE: Duration = Duration::from_secs(10);
/// A first request can be lost, where a second is answered at once.
const FIRST_PATIENCE: Duration = Duration::from_secs(4);
const PAUSES: [Duration; 4] = [
    Duration::from_millis(250),
    Duration::from_millis(500),
    Duration::from_secs(1),
    Duration::from_secs(2),
];

/// `not_ready` has the statuses, besides the usual ones, by which the service asks for a retry.
/// Once it `has_answered`, its failure is the request's, which the handle retries.
pub(super) async fn ask<T, F>(
    environment: Environment,
    look: impl Fn(Context) -> F,
    not_ready: &[u16],
    has_answered: bool,
) -> Result<T>
where
    F: Future<Output = reqsign_core::Result<T>>,
{
    let attempt = |patience| {
        let outcome = environment.probing().run(patience, &look);
        async {
            outcome.await.map_err(|error| match error.status() {
                Some(code) if not_ready.contains(&code) => error.with_kind(ErrorKind::Unavailable),
                _ => error,
            })
        }
    };
    if has_answered {
        return attempt(PATIENCE).await;
    }
    // A new pod's metadata server refuses connections for its first seconds.
    let is_in_pod = environment.var("KUBERNETES_SERVICE_HOST").is_some();
    let may_pass = |error: &Error| {
        let is_unreachable = error.status().is_none() && error.effect() == Effect::NotApplied;
        error.class() == ErrorClass::Transient
            && error.kind() != ErrorKind::RateLimited
            && (is_in_pod || !is_unreachable)
    };
    let end = Instant::now() + PATIENCE;
    let mut outcome = attempt(FIRST_PATIENCE).await;
    for pause in PAUSES {
        if !outcome.as_ref().is_err_and(may_pass) || Instant::now() + pause >= end {
            break;
        }
        sleep(pause).await;
        outcome = attempt(end.saturating_duration_since(Instant::now())).await;
    }
    outcome
}
