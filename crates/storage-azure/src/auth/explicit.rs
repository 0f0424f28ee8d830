//! The credential that properties spell out for one account.

use reqsign_azure_storage::{ClientSecretCredentialProvider, Credential};
use reqsign_core::hash;
use storage_cloud::{Source, wire};
use storage_core::{Key, Properties, Result};

use super::sas;
use crate::account::Account;
use crate::connection_string::ConnectionString;
use crate::container::named_account;
use crate::errors::invalid_config;
use crate::keys;

/// Set even when it is the default, so that the environment cannot redirect a given secret.
const PUBLIC_AUTHORITY: &str = "https://login.microsoftonline.com";

/// Stands for the credentials of other accounts. No account can have this name.
const WITHHELD: &str = "adls.sas-token._others";

pub(super) fn source(
    account: &Account,
    properties: &Properties,
) -> Result<Option<Source<Credential>>> {
    match fixed(account, properties)? {
        Some(credential) => Ok(Some(Source::fixed(credential))),
        None => client_secret(properties),
    }
}

/// The key or token for `account`. What names the account wins over what does not.
pub(super) fn fixed(account: &Account, properties: &Properties) -> Result<Option<Credential>> {
    let signature = |property: &str, text: &str| {
        let key = &keys::ADLS_SAS_TOKEN_EXPIRES_AT;
        let member = account.member(properties, key);
        let key = member.map_or_else(|| key.clone(), |(name, _)| Key::named(&name));
        sas::credential(property, text, wire::expiry_ms(properties, &key)?).map(Some)
    };
    if let Some((property, text)) = account.member(properties, &keys::ADLS_SAS_TOKEN) {
        return signature(&property, text);
    }
    if let Some(found) = ConnectionString::of(account, properties)? {
        if let Some(text) = &found.sas {
            return signature(&found.property, text.expose());
        }
        if let Some(key) = &found.key {
            return shared_key(account, &found.property, key.expose());
        }
    }
    if named_account(properties)?.is_none_or(|owner| owner.is(account)) {
        if let Some(text) = properties.text(&keys::ADLS_SAS_TOKEN)? {
            return signature(keys::ADLS_SAS_TOKEN.name(), text);
        }
        if let Some(key) = properties.text(&keys::ADLS_ACCOUNT_KEY)? {
            return shared_key(account, keys::ADLS_ACCOUNT_KEY.name(), key);
        }
    }
    properties.text(&keys::ADLS_TOKEN)?.map(bearer).transpose()
}

/// Whether there is a key or a signature for some account.
pub(super) fn has_account_credentials(properties: &Properties) -> bool {
    properties.contains(&keys::ADLS_SAS_TOKEN)
        || properties.contains(&keys::ADLS_ACCOUNT_KEY)
        || ConnectionString::any_has_credential(properties)
}

/// Removes the keys and signatures of every other account. If they were the only ones, this
/// leaves [`WITHHELD`], so that `account` does not get the environment's or an outer scope's.
pub(crate) fn keep_only(account: &Account, properties: &mut Properties) {
    let had_credentials = has_account_credentials(properties);
    let mut foreign = Vec::new();
    let families = [
        keys::ADLS_SAS_TOKEN,
        keys::ADLS_SAS_TOKEN_EXPIRES_AT,
        keys::ADLS_CONNECTION_STRING,
    ];
    for key in &families {
        let others = properties
            .members(key)
            .filter(|(member, _)| !account.is_spelled(member));
        foreign.extend(others.map(|(member, _)| format!("{}.{member}", key.name())));
    }
    let is_other = |owner: Option<Account>| owner.is_some_and(|owner| !owner.is(account));
    if named_account(properties).is_ok_and(is_other) {
        for key in [keys::ADLS_ACCOUNT_KEY, keys::ADLS_SAS_TOKEN] {
            foreign.extend(key.spellings().map(str::to_owned));
        }
    }
    if ConnectionString::bare(properties).is_ok_and(|found| is_other(found.and_then(|f| f.account)))
    {
        foreign.push(keys::ADLS_CONNECTION_STRING.name().to_owned());
    }
    foreign.sort_unstable();
    properties.retain(|name| {
        foreign
            .binary_search_by(|other| other.as_str().cmp(name))
            .is_err()
    });
    if had_credentials && !has_account_credentials(properties) {
        properties.set(WITHHELD, "withheld");
    }
}

/// A tenant's id or domain. It becomes a segment of the token's URL.
pub(super) fn tenant(properties: &Properties) -> Result<Option<&str>> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.');
    match properties.text(&keys::ADLS_TENANT_ID)? {
        Some(tenant) if !tenant.chars().all(is_plain) => Err(invalid_config(
            "`adls.tenant-id` must be a tenant's id or domain",
        )),
        tenant => Ok(tenant),
    }
}

pub(super) fn authority_host(properties: &Properties) -> Result<Option<String>> {
    let key = &keys::ADLS_AUTHORITY_HOST;
    let checked = |url| wire::check_endpoint(key.name(), &url).map(|()| url.into());
    properties.url(key)?.map(checked).transpose()
}

fn shared_key(account: &Account, property: &str, key: &str) -> Result<Option<Credential>> {
    if hash::base64_decode(key).is_err() {
        let why = format!("the account key in `{property}` must be Base64");
        return Err(invalid_config(why));
    }
    // A read-only replica is signed for under the name of its primary.
    let name = account.name.trim_end_matches("-secondary");
    Ok(Some(Credential::with_shared_key(name, key)))
}

fn bearer(token: &str) -> Result<Credential> {
    if !token.chars().all(|c| c.is_ascii_graphic()) {
        let why = "`adls.token` must be the token alone, with no `Bearer` and no spaces";
        return Err(invalid_config(why));
    }
    Ok(Credential::with_bearer_token(token, None))
}

fn client_secret(properties: &Properties) -> Result<Option<Source<Credential>>> {
    let Some(secret) = properties.text(&keys::ADLS_CLIENT_SECRET)? else {
        return Ok(None);
    };
    let ids = tenant(properties)?.zip(properties.text(&keys::ADLS_CLIENT_ID)?);
    let (tenant, client) = ids.ok_or_else(|| {
        invalid_config("`adls.client-secret` needs both `adls.tenant-id` and `adls.client-id`")
    })?;
    let authority = authority_host(properties)?;
    let provider = ClientSecretCredentialProvider::new()
        .with_tenant_id(tenant)
        .with_client_id(client)
        .with_client_secret(secret)
        .with_authority_host(authority.as_deref().unwrap_or(PUBLIC_AUTHORITY));
    Ok(Some(Source::chain().then("client secret", provider)))
}
