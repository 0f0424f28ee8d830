//! The one cache of things that expire: store credentials, and a catalog's token.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use storage_core::{Error, ErrorKind, Result};

use crate::{failure_to_authorize, runtime};

/// Renewal starts with a third of the lifetime left, but no earlier than this before the end.
const MAX_LEAD: Duration = Duration::from_secs(300);
/// Spares a provider that keeps giving the same value as it runs out.
const MIN_RENEWAL_GAP: Duration = Duration::from_millis(100);
/// How long a value is used that had expired on arrival. This machine's clock may be wrong, so
/// the store decides.
const GRACE: Duration = Duration::from_secs(2);
/// How long a replacement is kept that the store has refused as well, and never accepted.
const REFUSAL_PAUSE: Duration = Duration::from_secs(2);
/// How long a value is kept that lacks what a caller needs.
const LACK_PAUSE: Duration = Duration::from_secs(2);
/// A failure is repeated to callers for this long, doubling with each failure in a row.
const FIRST_FAILURE_PAUSE: Duration = Duration::from_millis(100);
const MAX_FAILURE_PAUSE: Duration = Duration::from_secs(10);

/// A value, and when it runs out.
#[derive(Clone)]
pub struct Expiring<T> {
    /// The credential or token.
    pub value: T,
    /// With no time, it serves until it is refused.
    pub expires_at: Option<SystemTime>,
}

impl<T> Expiring<T> {
    pub(crate) fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| end <= SystemTime::now())
    }
}

impl<T> std::fmt::Debug for Expiring<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut shown = f.debug_struct("Expiring");
        shown
            .field("expires_at", &self.expires_at)
            .finish_non_exhaustive()
    }
}

/// A value in use. Times are on the wall clock, which keeps running while a machine sleeps.
pub(crate) struct Held<T> {
    pub(crate) value: T,
    renew_at: Option<SystemTime>,
    usable_until: Option<SystemTime>,
    came_at: Instant,
    /// Whether it came because the one before was refused.
    replaces_refused: bool,
    was_accepted: AtomicBool,
}

impl<T> Held<T> {
    fn new(lease: Expiring<T>, grace: Duration, replaces_refused: bool) -> Arc<Self> {
        let now = SystemTime::now();
        let times = lease.expires_at.map(|end| match end.duration_since(now) {
            Ok(left) => {
                let renew_at = end - (left / 3).min(MAX_LEAD);
                (renew_at.max(now + MIN_RENEWAL_GAP), end)
            }
            Err(_) => (now + grace, now + grace),
        });
        Arc::new(Self {
            value: lease.value,
            renew_at: times.map(|(renew_at, _)| renew_at),
            usable_until: times.map(|(_, end)| end),
            came_at: Instant::now(),
            replaces_refused,
            was_accepted: AtomicBool::new(false),
        })
    }

    pub(crate) fn note_accepted(&self) {
        self.was_accepted.store(true, Ordering::Relaxed);
    }

    fn is_usable(&self, now: SystemTime) -> bool {
        self.usable_until.is_none_or(|end| now < end)
    }

    fn is_futile_to_replace(&self) -> bool {
        self.replaces_refused
            && self.came_at.elapsed() < REFUSAL_PAUSE
            && !self.was_accepted.load(Ordering::Relaxed)
            && self.is_usable(SystemTime::now())
    }
}

type Fetch<T> = Box<dyn Fn() -> BoxFuture<'static, Result<Expiring<T>>> + Send + Sync>;
type Renewal<T> = Shared<BoxFuture<'static, Result<Arc<Held<T>>>>>;

/// Renews on use, never on a timer, so an idle cache costs nothing. A renewal is a task of the
/// background runtime: it outlives a cancelled caller, and needs no caller's runtime to run.
pub(crate) struct Cache<T> {
    fetch: Option<Fetch<T>>,
    state: Mutex<State<T>>,
}

struct State<T> {
    held: Option<Arc<Held<T>>>,
    renewal: Option<Renewal<T>>,
    failure: Option<Failure>,
}

struct Failure {
    error: Error,
    at: Instant,
    pause: Duration,
}

impl<T: Send + Sync + 'static> Cache<T> {
    /// A value that cannot be renewed. It is used even past its end, for the store to refuse.
    pub(crate) fn fixed(value: T) -> Self {
        let expires_at = None;
        Self::new(Some(Expiring { value, expires_at }), None)
    }

    /// A value that comes from `fetch`, once `first` has run out.
    pub(crate) fn renewing<F>(
        first: Option<Expiring<T>>,
        fetch: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Expiring<T>>> + Send + 'static,
    {
        Self::new(first, Some(Box::new(move || fetch().boxed())))
    }

    fn new(first: Option<Expiring<T>>, fetch: Option<Fetch<T>>) -> Self {
        let state = Mutex::new(State {
            held: first.map(|lease| Held::new(lease, Duration::ZERO, false)),
            renewal: None,
            failure: None,
        });
        Self { fetch, state }
    }

    /// The current value. This waits only if there is none that is still valid.
    pub(crate) async fn get(self: &Arc<Self>) -> Result<Arc<Held<T>>> {
        let renewal = {
            let mut state = self.state.lock();
            let now = SystemTime::now();
            match state.held.clone().filter(|held| held.is_usable(now)) {
                Some(held) => {
                    if held.renew_at.is_some_and(|time| time <= now) {
                        // It runs by itself, and a failure matters only once `held` has expired.
                        drop(self.renew(&mut state, false));
                    }
                    return Ok(held);
                }
                None => self.renew(&mut state, false)?,
            }
        };
        renewal.await
    }

    /// A value that has only just come, for a caller that found the current one lacking.
    pub(crate) async fn recent(self: &Arc<Self>) -> Result<Arc<Held<T>>> {
        let renewal = {
            let mut state = self.state.lock();
            if let Some(held) = &state.held
                && (self.fetch.is_none() || held.came_at.elapsed() < LACK_PAUSE)
            {
                return Ok(held.clone());
            }
            self.renew(&mut state, false)?
        };
        renewal.await
    }

    /// The value last obtained, even if its lease has ended.
    pub(crate) fn last(&self) -> Option<Arc<Held<T>>> {
        self.state.lock().held.clone()
    }

    /// A value in place of one that was refused, or `None` if there is no hope of a better one.
    pub(crate) async fn replace(
        self: &Arc<Self>,
        refused: &Arc<Held<T>>,
    ) -> Result<Option<Arc<Held<T>>>> {
        let renewal = {
            let mut state = self.state.lock();
            let is_current = |held| Arc::ptr_eq(held, refused);
            if !state.held.as_ref().is_some_and(is_current) {
                None
            } else if self.fetch.is_none() || refused.is_futile_to_replace() {
                return Ok(None);
            } else {
                Some(self.renew(&mut state, true)?)
            }
        };
        match renewal {
            Some(renewal) => renewal.await.map(Some),
            None => self.get().await.map(Some),
        }
    }

    /// The renewal under way, a new one, or the last failure if that is recent.
    fn renew(self: &Arc<Self>, state: &mut State<T>, after_refusal: bool) -> Result<Renewal<T>> {
        if let Some(renewal) = &state.renewal {
            return Ok(renewal.clone());
        }
        if let Some(failure) = &state.failure
            && failure.at.elapsed() < failure.pause
        {
            return Err(failure.error.clone());
        }
        let cache = self.clone();
        let task = runtime::background()?.spawn(async move {
            let fetched = AssertUnwindSafe(cache.fetch()).catch_unwind().await;
            cache.record(fetched.unwrap_or_else(|_| Err(panicked())), after_refusal)
        });
        let renewal = task.map(|joined| joined.unwrap_or_else(|_| Err(panicked())));
        Ok(state.renewal.insert(renewal.boxed().shared()).clone())
    }

    async fn fetch(&self) -> Result<Expiring<T>> {
        match &self.fetch {
            Some(fetch) => fetch().await,
            None => Err(Error::new(ErrorKind::CredentialsExpired, "")),
        }
    }

    fn record(&self, fetched: Result<Expiring<T>>, after_refusal: bool) -> Result<Arc<Held<T>>> {
        let mut state = self.state.lock();
        state.renewal = None;
        let last_pause = state.failure.take().map(|failure| failure.pause);
        match fetched {
            Ok(lease) => {
                let held = Held::new(lease, GRACE, after_refusal);
                state.held = Some(held.clone());
                drop(state);
                tracing::debug!(after_refusal, "got credentials");
                Ok(held)
            }
            Err(error) => {
                let error = match state.held {
                    Some(_) => failure_to_authorize(error, ErrorKind::CredentialsExpired)
                        .context("cannot renew the credentials"),
                    None => failure_to_authorize(error, ErrorKind::CredentialsMissing),
                };
                let pause = last_pause
                    .map_or(FIRST_FAILURE_PAUSE, |pause| pause * 2)
                    .max(error.retry_after().unwrap_or_default())
                    .min(MAX_FAILURE_PAUSE);
                state.failure = Some(Failure {
                    error: error.clone(),
                    at: Instant::now(),
                    pause,
                });
                let is_renewal = state.held.is_some();
                drop(state);
                // Callers do not see this failure while the old value lasts.
                if is_renewal {
                    tracing::warn!(%error, "a renewal failed");
                }
                Err(error)
            }
        }
    }
}

pub(crate) fn panicked() -> Error {
    let why = "the source of credentials panicked";
    Error::new(ErrorKind::CredentialsMissing, why)
}
