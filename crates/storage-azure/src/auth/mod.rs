//! Where credentials come from, and how they are put on a request.

mod ambient;
pub(crate) mod environment;
mod explicit;
mod managed;
pub(crate) mod sas;
mod sign;

use std::time::SystemTime;

use http::request::Parts;
use reqsign_azure_storage::Credential;
use storage_cloud::{Cloud, ErrorTable, Source};
use storage_core::{Location, Properties, Result, Secret, async_trait};

pub(crate) use self::explicit::keep_only;
pub(crate) use self::sign::without_expiry;
use crate::container::Container;

/// Azure as the shared transport sees it, for one container.
#[derive(Debug)]
pub(crate) struct Azure {
    pub(crate) container: Container,
    /// Backends share a credential only if this is equal.
    account: String,
}

impl Azure {
    pub(crate) fn new(container: Container) -> Self {
        Self {
            account: container.account.to_string(),
            container,
        }
    }
}

#[async_trait]
impl Cloud for Azure {
    type Credential = Credential;
    const ERRORS: ErrorTable = crate::errors::ERRORS;

    fn explicit(&self, properties: &Properties) -> Result<Option<Source<Credential>>> {
        explicit::source(&self.container.account, properties)
    }

    fn ambient(&self, properties: &Properties) -> Result<Source<Credential>> {
        ambient::source(&self.container.account, properties)
    }

    fn expires_at(credential: &Credential) -> Option<SystemTime> {
        let expiry = match credential {
            Credential::SharedKey { .. } => None,
            Credential::SasToken { expires_at, .. } => *expires_at,
            Credential::BearerToken { expires_in, .. } => *expires_in,
        };
        expiry.map(|expiry| expiry.as_system_time())
    }

    fn identity(credential: &Credential) -> Option<Secret> {
        let text = match credential {
            Credential::SasToken { token, .. } => format!("SAS {token}"),
            Credential::BearerToken { token, .. } => format!("Bearer {token}"),
            Credential::SharedKey {
                account_name,
                account_key,
            } => format!("SharedKey {account_name} {account_key}"),
        };
        Some(text.into())
    }

    async fn sign(&self, head: &mut Parts, credential: &Credential) -> Result<()> {
        sign::sign(head, credential).await
    }

    fn account(&self) -> &str {
        &self.account
    }

    fn is_same_store(&self, _root: &Location, other: &Location) -> bool {
        self.container.holds(other)
    }
}
