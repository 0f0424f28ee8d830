//! A credential, or the named places to look for one.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use reqsign_core::{Context, ProvideCredential};
use storage_core::{Error, ErrorKind, Result};
use storage_http::Transport;

use super::{Environment, probe};

/// How long one place may take. A command may wait for a person to touch a key.
const PATIENCE: Duration = Duration::from_secs(120);

type Outcome<T> = BoxFuture<'static, reqsign_core::Result<T>>;
type Look<C> = Box<dyn Fn(Context) -> Outcome<Option<C>> + Send + Sync>;
type Exchange<C> = Box<dyn Fn(Context, Arc<C>) -> Outcome<C> + Send + Sync>;

/// Where a credential comes from: given outright, or from the first of some places that has one.
#[must_use]
pub struct Source<C> {
    fixed: Option<Arc<C>>,
    places: Vec<(String, Place<C>)>,
    exchanges: Vec<(String, Exchange<C>)>,
    env: HashMap<String, String>,
    /// The place that gave the last credential.
    last_found: AtomicUsize,
}

enum Place<C> {
    Configured(Look<C>),
    Probed(Look<C>, &'static [u16]),
    Skipped(String),
}

impl<C: Send + Sync + Unpin + 'static> Source<C> {
    /// A credential that is already known.
    pub fn fixed(credential: C) -> Self {
        Self {
            fixed: Some(Arc::new(credential)),
            ..Self::chain()
        }
    }
}

/// Not public API: the places are `reqsign`'s providers. Its own chain goes on after any failure,
/// and so can end at another identity than the one that was set up. This one stops, and names each
/// place when it finds nothing.
#[doc(hidden)]
impl<C: Send + Sync + Unpin + 'static> Source<C> {
    /// No places yet.
    pub fn chain() -> Self {
        Self {
            fixed: None,
            places: Vec::new(),
            exchanges: Vec::new(),
            env: HashMap::new(),
            last_found: AtomicUsize::new(usize::MAX),
        }
    }

    /// Adds a place that gives `None` unless it is set up. Its failure ends the search, as does
    /// `None` once it has answered.
    pub fn then(
        self,
        name: impl Into<String>,
        provider: impl ProvideCredential<Credential = C>,
    ) -> Self {
        self.with(name, Place::Configured(look_in(provider)))
    }

    /// Like [`then`](Self::then), for a function.
    pub fn then_with<F>(
        self,
        name: impl Into<String>,
        look: impl Fn(Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = reqsign_core::Result<Option<C>>> + Send + 'static,
    {
        let look = Box::new(move |context| look(context).boxed());
        self.with(name, Place::Configured(look))
    }

    /// Adds a place that can only be tried, such as a metadata service. It is reached without a
    /// proxy and given a few seconds, in which a failure that may pass is retried. The search goes
    /// on if it fails, unless it has answered before or is throttling.
    pub fn probe(
        self,
        name: impl Into<String>,
        provider: impl ProvideCredential<Credential = C>,
    ) -> Self {
        self.probe_with_retries_on(name, provider, &[])
    }

    /// Like [`probe`](Self::probe), for a service that says with `statuses` that it is not ready.
    pub fn probe_with_retries_on(
        self,
        name: impl Into<String>,
        provider: impl ProvideCredential<Credential = C>,
        statuses: &'static [u16],
    ) -> Self {
        self.with(name, Place::Probed(look_in(provider), statuses))
    }

    /// Names a place that is not tried, and why.
    pub fn skipped(self, name: impl Into<String>, why: impl Into<String>) -> Self {
        self.with(name, Place::Skipped(why.into()))
    }

    /// Sets an environment variable, for these places and their commands alone.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Trades what is found for another credential, as in assuming a role.
    pub fn exchange<F>(
        mut self,
        name: impl Into<String>,
        trade: impl Fn(Context, Arc<C>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = reqsign_core::Result<C>> + Send + 'static,
    {
        let trade = Box::new(move |context, base| trade(context, base).boxed());
        self.exchanges.push((name.into(), trade));
        self
    }

    fn with(mut self, name: impl Into<String>, place: Place<C>) -> Self {
        self.places.push((name.into(), place));
        self
    }

    pub(crate) fn as_fixed(&self) -> Option<Arc<C>> {
        self.fixed.clone().filter(|_| self.exchanges.is_empty())
    }

    pub(crate) async fn load(&self, transport: &Transport) -> Result<Arc<C>> {
        let mut credential = match &self.fixed {
            Some(credential) => credential.clone(),
            None => Arc::new(self.search(transport).await?),
        };
        for (name, trade) in &self.exchanges {
            let environment = Environment::new(transport).with_env(&self.env);
            let traded = environment.run(PATIENCE, |context| trade(context, credential));
            credential = Arc::new(traded.await.map_err(|error| error.context(name))?);
        }
        Ok(credential)
    }

    async fn search(&self, transport: &Transport) -> Result<C> {
        let mut tried = Vec::new();
        for (index, (name, place)) in self.places.iter().enumerate() {
            let environment = Environment::new(transport).with_env(&self.env);
            let has_answered = self.last_found.load(Ordering::Relaxed) == index;
            let found = match place {
                Place::Configured(look) => environment.run(PATIENCE, look).await,
                Place::Probed(look, not_ready) => {
                    probe::ask(environment, look, not_ready, has_answered).await
                }
                Place::Skipped(why) => {
                    tried.push(format!("{name} ({why})"));
                    continue;
                }
            };
            let is_a_guess = matches!(place, Place::Probed(..)) && !has_answered;
            match found {
                Ok(Some(credential)) => {
                    self.last_found.store(index, Ordering::Relaxed);
                    tracing::debug!(source = name, "found credentials");
                    return Ok(credential);
                }
                Ok(None) if has_answered => {
                    let why = "it gave the last credential, and now has none";
                    return Err(Error::new(ErrorKind::CredentialsMissing, why).context(name));
                }
                Ok(None) => tried.push(name.clone()),
                Err(error) if is_a_guess && error.kind() != ErrorKind::RateLimited => {
                    tried.push(format!("{name} ({})", error.message()));
                }
                Err(error) => return Err(error.context(name)),
            }
        }
        let why = format!("none in the properties; tried {}", tried.join(", "));
        Err(Error::new(ErrorKind::CredentialsMissing, why))
    }
}

fn look_in<P: ProvideCredential>(provider: P) -> Look<P::Credential> {
    let provider = Arc::new(provider);
    Box::new(move |context| {
        let provider = provider.clone();
        async move { P::provide_credential(&provider, &context).await }.boxed()
    })
}

impl<C> fmt::Debug for Source<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = self.places.iter().map(|(name, _)| name);
        f.debug_list().entries(places).finish()
    }
}

#[cfg(test)]
mod tests {
    use storage_core::{Location, Properties};

    use super::*;

    /// Answers after so many seconds.
    #[derive(Debug)]
    struct Slow(u64);

    impl ProvideCredential for Slow {
        type Credential = u64;

        async fn provide_credential(&self, _: &Context) -> reqsign_core::Result<Option<u64>> {
            tokio::time::sleep(Duration::from_secs(self.0)).await;
            Ok(Some(self.0))
        }
    }

    /// A client would load on the background runtime, whose clock cannot be paused.
    async fn load(source: Source<u64>) -> Result<u64, ErrorKind> {
        let root = Location::parse("toy://b").unwrap();
        let context = storage_core::Context::new(&root, Properties::default());
        let transport = Transport::open(&context, &Default::default()).unwrap();
        let found = source.load(&transport).await;
        found.map(|found| *found).map_err(|error| error.kind())
    }

    #[tokio::test(start_paused = true)]
    async fn a_command_or_an_exchange_has_120_seconds() {
        for (seconds, expected) in [(119, Ok(119)), (121, Err(ErrorKind::Timeout))] {
            let command = Source::chain().then("command", Slow(seconds));
            assert_eq!(load(command.then("next", Slow(0))).await, expected);
            let exchange = Source::fixed(0).exchange("role", move |context, _| async move {
                Ok(Slow(seconds).provide_credential(&context).await?.unwrap())
            });
            assert_eq!(load(exchange).await, expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_probe_has_4_seconds_then_the_rest_of_10_and_then_the_next_source_is_tried() {
        for (seconds, expected) in [(3, 3), (5, 5), (6, 0)] {
            let probe = Source::chain().probe("metadata", Slow(seconds));
            assert_eq!(load(probe.then("next", Slow(0))).await, Ok(expected));
        }
    }
}
