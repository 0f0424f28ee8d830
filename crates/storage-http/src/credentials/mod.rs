//! A backend's credentials: where they come from, and renewing one that is refused.

mod keyring;
mod provided;
mod vended;

use std::fmt;
use std::sync::Arc;

use keyring::Keyring;
use storage_core::{
    AuthMethod, Context, Error, ErrorClass, ErrorKind, Location, Properties, Result, async_trait,
};

use crate::token_cache::Cache;
use crate::{Expiring, Transport};

/// How a backend reads its credential from properties: the handle's, a provider's answer, and each
/// configuration that a catalog vends.
#[async_trait]
pub trait CredentialFormat: Send + Sync + 'static {
    /// What requests are authorized with.
    type Credential: Send + Sync + 'static;

    /// The credential that `properties` spell out, or `None` if they hold none. Half of one is
    /// `InvalidConfig`. Must do no I/O.
    fn read(&self, properties: &Properties) -> Result<Option<Expiring<Arc<Self::Credential>>>>;

    /// Like [`read`](Self::read), but may exchange what the properties hold for the credential.
    async fn load(
        &self,
        properties: &Properties,
    ) -> Result<Option<Expiring<Arc<Self::Credential>>>> {
        self.read(properties)
    }

    /// The account, where one authority can be in several.
    fn account(&self) -> &str {
        ""
    }

    /// Whether `other`, which has one of the backend's schemes, is in the store at `root`.
    fn is_same_store(&self, root: &Location, other: &Location) -> bool {
        root.authority() == other.authority()
    }
}

/// The credentials of one store. They are renewed ahead of their end, and when one is refused.
/// Concurrent calls share a renewal.
pub struct StoreCredentials<C>(Arc<Cache<Keyring<C>>>);

impl<C: Send + Sync + 'static> StoreCredentials<C> {
    /// Those of the user's provider, the catalog or the properties, as the [`AuthMethod`] says.
    /// `None` if it is another, or the properties hold none. This does no I/O.
    pub fn open(
        context: &Context,
        transport: &Transport,
        format: impl CredentialFormat<Credential = C>,
    ) -> Result<Option<Self>> {
        let given = || Ok::<_, Error>(format.read(&context.properties)?.map(Keyring::single));
        let cache = match AuthMethod::of(context)? {
            AuthMethod::Provider => provided::cache(context, transport, format)?,
            AuthMethod::Vended(property) => {
                let given = given()?;
                Arc::new(vended::cache(context, transport, format, &property, given)?)
            }
            AuthMethod::Own => match given()? {
                Some(fixed) => Arc::new(Cache::fixed(fixed.value)),
                None => return Ok(None),
            },
            _ => return Ok(None),
        };
        Ok(Some(Self(cache)))
    }

    /// One that cannot be renewed, so a request that it fails is not sent again.
    pub fn fixed(credential: Expiring<Arc<C>>) -> Self {
        Self(Arc::new(Cache::fixed(Keyring::single(credential).value)))
    }

    /// Those that `fetch` finds, such as in the environment. Backends of one handle that give the
    /// same `name` share them.
    pub fn fetched<F>(
        context: &Context,
        name: &str,
        fetch: impl Fn() -> F + Send + Sync + 'static,
    ) -> Result<Self>
    where
        F: Future<Output = Result<Expiring<Arc<C>>>> + Send + 'static,
    {
        let fetch = move || futures::TryFutureExt::map_ok(fetch(), Keyring::single);
        let make = || Ok(Cache::renewing(None, fetch));
        context.shared.get_or_make(name, make).map(Self)
    }

    /// The credential for `at`.
    pub async fn get(&self, at: &Location) -> Result<Arc<C>> {
        let held = self.0.get_for(at).await?;
        Ok(held.value.covering(at, &[])?.value.clone())
    }

    /// Makes `attempt` with the credential for `at`. If that fails as `CredentialsExpired` or
    /// `CredentialsInvalid`, it is made once more, with a renewed one.
    pub async fn call<T, F>(&self, at: &Location, attempt: impl Fn(Arc<C>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        use ErrorKind::{CredentialsExpired, CredentialsInvalid};
        self.call_spanning(at, &[], attempt, |outcome| {
            let error = outcome.as_mut().err();
            error.filter(|error| matches!(error.kind(), CredentialsExpired | CredentialsInvalid))
        })
        .await
    }

    /// Like [`call`](Self::call), for a request that touches `others` too, and is `Unsupported` if
    /// they need another credential. `refusal` finds the error by which a credential was refused.
    pub async fn call_spanning<T, F>(
        &self,
        at: &Location,
        others: &[Location],
        attempt: impl Fn(Arc<C>) -> F,
        refusal: fn(&mut Result<T>) -> Option<&mut Error>,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut held = self.0.get_for(at).await?;
        let mut may_renew = true;
        loop {
            let grant = held.value.covering(at, others)?;
            let mut outcome = attempt(grant.value.clone()).await;
            let Some(error) = refusal(&mut outcome) else {
                if outcome.is_ok() {
                    held.note_accepted();
                }
                return outcome;
            };
            if grant.has_expired() {
                *error = error.clone().with_kind(ErrorKind::CredentialsExpired);
            }
            if !std::mem::take(&mut may_renew) {
                return outcome;
            }
            held = match self.0.replace(&held).await {
                Ok(Some(renewed)) => renewed,
                Ok(None) => return outcome,
                // The handle retries this, and so rides out a short outage of the provider.
                Err(failure) if failure.class() == ErrorClass::Transient => return Err(failure),
                Err(failure) => {
                    *error = error.clone().context(failure.message());
                    return outcome;
                }
            };
        }
    }
}

impl<C> fmt::Debug for StoreCredentials<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreCredentials").finish_non_exhaustive()
    }
}

/// A failure of a provider, signer or catalog, as the failure of the request that needed it.
///
/// Their kinds describe something else: a provider's `NotFound` must not pass for a missing
/// object, nor its conflict for ours. Those become `otherwise`.
pub fn failure_to_authorize(error: Error, otherwise: ErrorKind) -> Error {
    use ErrorKind::*;
    let carries_over = error.class() == ErrorClass::Transient
        || matches!(
            error.kind(),
            CredentialsMissing
                | CredentialsExpired
                | CredentialsInvalid
                | PermissionDenied
                | ClockSkew
                | InvalidConfig
        );
    let kind = if carries_over {
        error.kind()
    } else {
        otherwise
    };
    error.not_applied().with_kind(kind)
}
