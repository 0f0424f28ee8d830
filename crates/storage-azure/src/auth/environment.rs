//! The variables by which Azure's own tools are given an account and its key.

use storage_core::{Error, Key, Properties, Result};

use crate::account::Account;
use crate::connection_string::ConnectionString;
use crate::keys;

pub(crate) const SERVICE_ENDPOINT: &str = "AZURE_STORAGE_SERVICE_ENDPOINT";

/// Read as properties, so that they keep to their account by the same rules. reqsign's own
/// reader lacks the CLI's names, and would send a signature to any account.
const VARIABLES: &[(Key, &[&str])] = &[
    (
        keys::ADLS_ACCOUNT_NAME,
        &["AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME"],
    ),
    (
        keys::ADLS_ACCOUNT_KEY,
        &["AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY"],
    ),
    (keys::ADLS_ENDPOINT, &[SERVICE_ENDPOINT]),
    (keys::ADLS_SAS_TOKEN, &["AZURE_STORAGE_SAS_TOKEN"]),
    (
        keys::ADLS_CONNECTION_STRING,
        &["AZURE_STORAGE_CONNECTION_STRING"],
    ),
];

pub(super) fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub(crate) fn properties() -> Properties {
    let set = |(key, names): &'static (Key, &[&str])| {
        Some((key.name(), names.iter().copied().find_map(variable)?))
    };
    VARIABLES.iter().filter_map(set).collect()
}

/// The environment's connection string for `account`, unless `given` has credentials of its own,
/// which must not go to that string's endpoint.
pub(crate) fn connection_string(
    account: &Account,
    given: &Properties,
) -> Result<Option<ConnectionString>> {
    let mut known = keys::AZURE.iter().chain(storage_core::keys::COMMON);
    if known.any(|key| key.is_credential() && given.contains(key)) {
        return Ok(None);
    }
    ConnectionString::of(account, &properties()).map_err(blame)
}

/// The error names a property, which the user never set.
pub(crate) fn blame(error: Error) -> Error {
    error.context("in the `AZURE_STORAGE_*` variables")
}
