//! Which container a location names, and the URL that serves it.

use storage_cloud::wire;
use storage_core::{Error, ErrorKind, Location, Properties, Result};
use url::{Host, Url};

use crate::account::Account;
use crate::auth::environment::{self, SERVICE_ENDPOINT};
use crate::connection_string::ConnectionString;
use crate::errors::invalid_config;
use crate::keys;

/// Containers that Azure makes itself, outside the rules for names.
const SYSTEM_CONTAINERS: &[&str] = &["$root", "$web", "$logs", "$blobchangefeed"];

#[derive(Debug, Clone)]
pub(crate) struct Container {
    pub(crate) name: String,
    pub(crate) account: Account,
    /// The URL of the account's Blob service. Like the container's, it ends in no slash.
    pub(crate) service: String,
    pub(crate) url: String,
}

impl Container {
    pub(crate) fn locate(root: &Location, properties: &Properties) -> Result<Self> {
        let (name, account) = identify(root, properties)?;
        let service = match given_endpoint(&account, properties)? {
            Some((setting, endpoint)) if names_container(&endpoint, name, &account) => {
                return Err(invalid_config(format!(
                    "`{setting}` must give the account's URL, with no container in its path"
                )));
            }
            Some((_, endpoint)) => service_url(endpoint, &account),
            None if account.is_at_azure() => format!("https://{}", account.blob_host()),
            None => {
                let why = format!("`{account}` is not a host of Azure's; set `adls.endpoint`");
                return Err(invalid_location(why));
            }
        };
        Ok(Self {
            url: format!("{service}/{name}"),
            service,
            name: name.to_owned(),
            account,
        })
    }

    /// One name for every spelling of a container.
    pub(crate) fn name_of(location: &Location, properties: &Properties) -> Result<String> {
        let (name, account) = identify(location, properties)?;
        Ok(format!("{name}@{}", account.blob_host()))
    }

    /// Whether `location` can be in this container. One that names no account can.
    pub(crate) fn holds(&self, location: &Location) -> bool {
        split_authority(location).is_ok_and(|(name, account)| {
            name == self.name && account.is_none_or(|account| account.is(&self.account))
        })
    }
}

/// The account that `location` is in, if it or the settings say.
pub(crate) fn account_at(location: &Location, properties: &Properties) -> Option<Account> {
    identify(location, properties)
        .ok()
        .map(|(_, account)| account)
}

/// The account that `adls.account-name` names.
pub(crate) fn named_account(properties: &Properties) -> Result<Option<Account>> {
    let invalid = || invalid_config("`adls.account-name` must be letters and digits, or a host");
    let name = properties.text(&keys::ADLS_ACCOUNT_NAME)?;
    name.map(|name| Account::parse(name).ok_or_else(invalid))
        .transpose()
}

fn identify<'a>(location: &'a Location, properties: &Properties) -> Result<(&'a str, Account)> {
    let (name, account) = split_authority(location)?;
    let account = match account {
        Some(account) => account,
        None => default_account(properties)?,
    };
    if account.host.is_some() {
        return Ok((name, account));
    }
    // An endpoint in a national cloud says which cloud a bare name is in.
    let endpoint = given_endpoint(&account, properties)?;
    let hosted = endpoint.and_then(|(_, url)| Account::at_azure_host(url.host_str()?));
    Ok((name, hosted.unwrap_or(account)))
}

fn split_authority(location: &Location) -> Result<(&str, Option<Account>)> {
    let authority = location.authority();
    let (name, account) = match authority.split_once('@') {
        None => (authority, None),
        Some((name, host)) => {
            let why = "what follows `@` must be an account or its host, with no port";
            let account = Account::parse(host).ok_or_else(|| invalid_location(why))?;
            (name, Some(account))
        }
    };
    // Azure itself judges length and case. This keeps the name to one segment of a path.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    if name.is_empty() || !(name.chars().all(is_plain) || SYSTEM_CONTAINERS.contains(&name)) {
        return Err(invalid_location(
            "the authority must be `container` or `container@account.dfs.core.windows.net`, \
             and a container's name has only letters, digits and `-`",
        ));
    }
    Ok((name, account))
}

fn default_account(properties: &Properties) -> Result<Account> {
    let found_in = |properties: &Properties| -> Result<_> {
        if let Some(account) = named_account(properties)? {
            return Ok(Some(account));
        }
        Ok(match ConnectionString::bare(properties)? {
            Some(found) => found.account.or_else(|| account_of(&found.endpoint)),
            None => (properties.url(&keys::ADLS_ENDPOINT)?.as_ref()).and_then(account_of),
        })
    };
    match found_in(properties)? {
        Some(account) => Ok(account),
        None => found_in(&environment::properties())
            .map_err(environment::blame)?
            .ok_or_else(|| {
                invalid_config("the location names no account, and `adls.account-name` is not set")
            }),
    }
}

/// The endpoint that the settings give for `account`, and the name of the one that gives it.
fn given_endpoint(account: &Account, properties: &Properties) -> Result<Option<(String, Url)>> {
    let (property, endpoint) = if let Some(url) = endpoint_for(account, properties)? {
        (keys::ADLS_ENDPOINT.name().to_owned(), url)
    } else if let Some(found) = ConnectionString::of(account, properties)? {
        (found.property, found.endpoint)
    } else if let Some(found) = environment::connection_string(account, properties)? {
        (found.property, found.endpoint)
    } else if let Some(url) = endpoint_in_variables(account).map_err(environment::blame)? {
        (SERVICE_ENDPOINT.to_owned(), url)
    } else {
        return Ok(None);
    };
    let hint = |error: Error| error.context("a signature goes in `adls.sas-token`");
    wire::check_endpoint(&property, &endpoint).map_err(hint)?;
    Ok(Some((property, endpoint)))
}

/// `adls.endpoint`. Another account's is an error: using it would reach that account's container,
/// and ignoring it would leave an emulator for the cloud.
fn endpoint_for(account: &Account, properties: &Properties) -> Result<Option<Url>> {
    let Some(url) = properties.url(&keys::ADLS_ENDPOINT)? else {
        return Ok(None);
    };
    let owner = match account_of(&url) {
        Some(owner) => Some(owner),
        None => named_account(properties)?,
    };
    match owner.filter(|owner| owner.name != account.name) {
        Some(owner) => Err(invalid_config(format!(
            "`adls.endpoint` serves the account `{}`, not `{}`; scope it to its own locations",
            owner.name, account.name
        ))),
        None => Ok(Some(url)),
    }
}

/// A variable cannot be scoped, so one account's host at Azure says nothing of other accounts.
fn endpoint_in_variables(account: &Account) -> Result<Option<Url>> {
    let variables = environment::properties();
    let url = variables.url(&keys::ADLS_ENDPOINT)?;
    match url.and_then(|url| Account::at_azure_host(url.host_str()?)) {
        Some(owner) if !owner.is(account) => Ok(None),
        _ => endpoint_for(account, &variables),
    }
}

/// With a container's URL for an endpoint, Azure would put a container's name before each key.
fn names_container(endpoint: &Url, container: &str, account: &Account) -> bool {
    let path = endpoint.path().trim_matches('/');
    match endpoint.host_str().and_then(Account::at_azure_host) {
        Some(_) => !path.is_empty(),
        None => path != account.name && path.rsplit('/').next() == Some(container),
    }
}

/// The account that an endpoint names: in its host at Azure, and in its path on an emulator.
fn account_of(endpoint: &Url) -> Option<Account> {
    match Account::at_azure_host(endpoint.host_str()?) {
        Some(account) => Some(account),
        None => Account::parse(endpoint.path().trim_matches('/')),
    }
}

fn service_url(mut endpoint: Url, account: &Account) -> String {
    if let Some(hosted) = endpoint.host_str().and_then(Account::at_azure_host) {
        // Cannot fail: this only turns the label `dfs` into `blob`.
        let _ = endpoint.set_host(Some(&hosted.blob_host()));
    }
    // An address or a one-word host cannot name the account, so an emulator looks in the path.
    let names_account = matches!(endpoint.host(), Some(Host::Domain(host)) if host.contains('.'));
    if !names_account && endpoint.path() == "/" {
        endpoint.set_path(&account.name);
    }
    endpoint.as_str().trim_end_matches('/').to_owned()
}

fn invalid_location(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidLocation, why)
}
