//! Credentials from the user's provider.

use std::sync::Arc;

use storage_core::{Context, CredentialProvider, Credentials, Error, ErrorKind, Location, Result};

use super::{CredentialFormat, Keyring};
use crate::Transport;
use crate::token_cache::{Cache, panicked};

/// A provider is asked about a store, so the scopes of one store share its answer.
pub(super) fn cache<F: CredentialFormat>(
    context: &Context,
    transport: &Transport,
    format: F,
) -> Result<Arc<Cache<Keyring<F::Credential>>>> {
    let provider = context.credential_provider.clone().ok_or_else(|| {
        let why = "the properties name a provider that the context lacks";
        Error::new(ErrorKind::InvalidConfig, why)
    })?;
    // The cache keeps the provider alive, so its address cannot be reused meanwhile.
    let address = Arc::as_ptr(&provider).cast::<()>();
    let store = (&context.schemes, format.account(), context.root.authority());
    let name = format!("provider {address:p} {store:?}");
    let shared = Arc::new((provider, context.root.clone(), transport.clone(), format));
    let fetch = move || {
        let shared = shared.clone();
        async move {
            let (provider, root, transport, format) = &*shared;
            let answer = ask(provider.clone(), root.clone(), transport).await?;
            let mut grant = format.load(&answer.properties).await?.ok_or_else(|| {
                let names = &answer.properties;
                let why =
                    format!("the credential provider gave nothing for this store, only {names:?}");
                Error::new(ErrorKind::CredentialsMissing, why)
            })?;
            grant.expires_at = grant.expires_at.into_iter().chain(answer.expires_at).min();
            Ok(Keyring::single(grant))
        }
    };
    context
        .shared
        .get_or_make(&name, || Ok(Cache::renewing(None, fetch)))
}

/// A user's code may block, so it gets a thread of its own, away from the connections.
async fn ask(
    provider: Arc<dyn CredentialProvider>,
    root: Location,
    transport: &Transport,
) -> Result<Credentials> {
    let (runtime, patience) = (transport.runtime(), transport.stall());
    let call = runtime.spawn_blocking(move || {
        // The inner timeout ends a call that waits; the outer one leaves a call that blocks.
        runtime
            .block_on(async { tokio::time::timeout(patience, provider.credentials(&root)).await })
    });
    match tokio::time::timeout(patience, call).await {
        Ok(Ok(Ok(answer))) => answer.map_err(|error| error.context("the credential provider")),
        Ok(Err(_)) => Err(panicked()),
        Err(_) | Ok(Ok(Err(_))) => {
            let why = format!("the credential provider gave no answer in {patience:?}");
            Err(Error::new(ErrorKind::Timeout, why))
        }
    }
}
