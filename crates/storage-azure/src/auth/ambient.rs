//! The credentials that the environment has, for when properties give none.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use reqsign_azure_storage::{
    AzureCliCredentialProvider, ClientSecretCredentialProvider, Credential,
    WorkloadIdentityCredentialProvider,
};
use reqsign_core::{Context, ProvideCredential};
use storage_cloud::Source;
use storage_core::{Properties, Result};

use super::environment::{self, variable};
use super::{explicit, managed};
use crate::account::Account;
use crate::errors::invalid_config;
use crate::keys;

/// The variable by which Azure's libraries are limited to some of their sources.
const SELECTOR: &str = "AZURE_TOKEN_CREDENTIALS";

/// The sources of a Microsoft Entra token.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Identity {
    ClientSecret,
    Workload,
    Cli,
    Managed,
}

impl Identity {
    /// In the order tried. The metadata service is last, as it is the one that can be slow to
    /// say no.
    const ALL: [Self; 4] = [Self::ClientSecret, Self::Workload, Self::Cli, Self::Managed];

    fn name(self) -> &'static str {
        match self {
            Self::ClientSecret => "client secret",
            Self::Workload => "workload identity",
            Self::Cli => "Azure CLI",
            Self::Managed => "managed identity",
        }
    }

    /// The values of [`SELECTOR`] that allow it.
    fn selectors(self) -> [&'static str; 2] {
        match self {
            Self::ClientSecret => ["prod", "EnvironmentCredential"],
            Self::Workload => ["prod", "WorkloadIdentityCredential"],
            Self::Cli => ["dev", "AzureCliCredential"],
            Self::Managed => ["prod", "ManagedIdentityCredential"],
        }
    }

    fn why_off(self, properties: &Properties) -> Result<Option<&'static str>> {
        let allows = |value: String| {
            self.selectors()
                .iter()
                .any(|s| s.eq_ignore_ascii_case(&value))
        };
        let is_disabled = properties.flag(&keys::ADLS_DISABLE_MANAGED_IDENTITY)? == Some(true);
        Ok(match self {
            _ if !variable(SELECTOR).is_none_or(allows) => {
                Some("turned off by AZURE_TOKEN_CREDENTIALS")
            }
            Self::Managed if is_disabled => Some("turned off by `adls.disable-managed-identity`"),
            Self::ClientSecret | Self::Cli if properties.contains(&keys::ADLS_CLIENT_ID) => {
                Some("it may be another identity than `adls.client-id`")
            }
            _ => None,
        })
    }

    fn add_to(self, chain: Source<Credential>) -> Source<Credential> {
        match self {
            Self::ClientSecret => chain.then(self.name(), ClientSecretCredentialProvider::new()),
            Self::Workload => chain.then(self.name(), WorkloadIdentityCredentialProvider::new()),
            Self::Cli => {
                let has_answered = Arc::new(AtomicBool::new(false));
                chain.then_with(self.name(), move |context| {
                    ask_cli(context, has_answered.clone())
                })
            }
            Self::Managed => managed::add_to(chain, self.name()),
        }
    }
}

pub(super) fn source(account: &Account, properties: &Properties) -> Result<Source<Credential>> {
    if explicit::has_account_credentials(properties) {
        let why = format!("they are for other accounts than `{}`", account.name);
        return Ok(Source::chain().skipped("the credentials in the properties", why));
    }
    let mut chain = Source::chain();
    let tenant = explicit::tenant(properties)?;
    if let Some(client) = properties.text(&keys::ADLS_CLIENT_ID)? {
        // The metadata service would prefer an object id to the client that was asked for.
        chain = chain
            .env("AZURE_CLIENT_ID", client)
            .env("AZURE_OBJECT_ID", "");
    } else if tenant.is_some() {
        return Err(invalid_config("`adls.tenant-id` needs `adls.client-id`"));
    } else {
        let variables = environment::properties();
        if let Some(found) = explicit::fixed(account, &variables).map_err(environment::blame)? {
            return Ok(Source::fixed(found));
        }
        let why = format!("no key, SAS or connection string for `{}`", account.name);
        chain = chain.skipped("AZURE_STORAGE_* variables", why);
    }
    if let Some(tenant) = tenant {
        chain = chain.env("AZURE_TENANT_ID", tenant);
    }
    if let Some(authority) = explicit::authority_host(properties)? {
        chain = chain.env("AZURE_AUTHORITY_HOST", authority);
    }
    for identity in Identity::ALL {
        chain = match identity.why_off(properties)? {
            Some(why) => chain.skipped(identity.name(), why),
            None => identity.add_to(chain),
        };
    }
    Ok(chain)
}

/// `az` can take longer to start than a probe is given. Where it is absent or logged out the
/// search goes on, but not once it has answered: that would change the identity in mid-run.
async fn ask_cli(
    context: Context,
    has_answered: Arc<AtomicBool>,
) -> reqsign_core::Result<Option<Credential>> {
    match AzureCliCredentialProvider::new()
        .provide_credential(&context)
        .await
    {
        Err(_) if !has_answered.load(Ordering::Relaxed) => Ok(None),
        answer => {
            has_answered.store(true, Ordering::Relaxed);
            answer
        }
    }
}
