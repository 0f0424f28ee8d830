//! From the reply to a load, to the properties of the table's storage.

use std::collections::HashMap;

use iceberg::spec::TableMetadata;
use iceberg::{Error, ErrorKind, Result, TableIdent};
use iceberg_catalog_rest::StorageCredential;
use serde::Deserialize;
use storage_io::{Key, Printable, Properties, Role, Storage, keys};

use super::client::{Client, parse};
use super::config::{from_server, is_login};
use crate::file_io::overruled_by;

/// The server's reply with a table.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Reply {
    pub(super) metadata: TableMetadata,
    pub(super) metadata_location: Option<String>,
    config: Option<HashMap<String, String>>,
    storage_credentials: Option<Vec<StorageCredential>>,
    remote_signing_config: Option<serde_json::Value>,
}

impl Reply {
    /// serde's message is shown only for the metadata, which has no credential to quote.
    pub(super) fn parse(body: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct MetadataAlone {
            #[serde(rename = "metadata")]
            _metadata: Option<TableMetadata>,
        }
        let is_object = body.trim_ascii_start().starts_with(b"{");
        parse(body).map_err(
            |error| match serde_json::from_slice::<MetadataAlone>(body) {
                Err(cause) if is_object => error.with_source(cause),
                _ => error,
            },
        )
    }

    fn setting(&self, name: &str) -> Option<&str> {
        let value = self.config.as_ref()?.get(name)?.trim();
        (!value.is_empty()).then_some(value)
    }

    /// The token for this table's requests.
    pub(super) fn token(&self) -> Option<&str> {
        self.setting(keys::CATALOG_TOKEN.name())
    }

    /// iceberg-rust would plan a scan by itself, which the server may forbid so as to hide rows.
    pub(super) fn check_planning(&self, client: &Client, table: &TableIdent) -> Result<()> {
        const MODE: &str = "scan-planning-mode";
        let of_catalog = client.properties.get(MODE).map(|mode| mode.trim());
        match self.setting(MODE).or(of_catalog) {
            Some(mode) if !mode.is_empty() && !mode.eq_ignore_ascii_case("client") => {
                let why = format!(
                    "the table `{table}` exists, but has `{MODE}={mode:.40}`, and this client \
                     can only plan scans by itself"
                );
                let why = Printable(&why).to_string();
                Err(Error::new(ErrorKind::FeatureUnsupported, why))
            }
            _ => Ok(()),
        }
    }
}

/// The catalog's properties, the table's `config` over them, and what the user has `given` over
/// both; with a vended scope for each of the table's `storage-credentials`.
pub(super) fn properties(
    client: &Client,
    given: &HashMap<String, String>,
    path: &str,
    reply: &Reply,
    storage: &Storage,
) -> HashMap<String, String> {
    let mut all = client.properties.clone();
    let uri = all.get("uri").cloned();
    let of_table =
        from_server(&reply.config).filter(|(name, _)| !keys::CATALOG_TOKEN.matches(name));
    all.extend(of_table);
    let named: Properties = all.iter().chain(given).collect();
    let mut add = |key: &Key, value| all.insert(key.name().to_owned(), value);

    if let Some(signing) = &reply.remote_signing_config {
        add(&keys::REMOTE_SIGNING_CONFIG, signing.to_string());
    }
    // A catalog that says neither is older than the route. A backend may have an older name for it.
    let mut set = named.iter().filter(|(_, value)| !value.is_empty());
    if (reply.remote_signing_config.is_some() || client.config.lists("POST", "sign"))
        && !set.any(|(name, _)| name.ends_with(keys::SIGNER_ENDPOINT.name()))
    {
        add(&keys::SIGNER_ENDPOINT, format!("{path}/sign"));
    }
    let reload = format!("{path}?snapshots=refs");
    let by_backend = storage.declared_keys();
    if reply.storage_credentials.as_ref().is_none_or(Vec::is_empty) {
        let config: Properties = reply.config.iter().flatten().collect();
        for keys in by_backend
            .iter()
            .filter(|keys| has_temporary(&config, keys))
        {
            for key in Role::Renewal.among(keys).filter(|key| !named.contains(key)) {
                add(key, reload.clone());
            }
        }
    }
    let declared = by_backend.concat();
    let credentials_path = match client.config.lists("GET", "credentials") {
        true => format!("{path}/credentials"),
        false => reload,
    };
    for (number, credential) in reply.storage_credentials.iter().flatten().enumerate() {
        // In the scope, the way to renew stays with the vended key when the user has one too.
        let mut scope = Properties::new();
        for key in Role::Renewal.among(&declared) {
            scope.set(
                key.name(),
                named.get(key.name()).unwrap_or(&credentials_path),
            );
        }
        scope.extend(&credential.config);
        scope.retain(|name| !is_login(name));
        scope.extend([("prefix", &*credential.prefix), ("vended", "true")]);
        let in_scope = |(name, value)| (format!("scope.vended-{number}.{name}"), value);
        all.extend(scope.into_iter().map(in_scope));
    }

    let users: Properties = given.iter().collect();
    let is_overruled = overruled_by(&users, storage);
    all.retain(|name, _| !is_limit(name) && !is_overruled(name));
    all.extend(given.clone());
    // The server may have moved the catalog, and renewal must follow it.
    all.extend(uri.map(|uri| ("uri".to_owned(), uri)));
    all
}

/// Whether `config` holds one of a backend's tokens, which run out as plain keys do not.
fn has_temporary(config: &Properties, keys: &[Key]) -> bool {
    let is_token =
        |key: &&Key| key.is_credential() && key.is_secret() && key.name().ends_with("token");
    keys.iter().filter(is_token).any(|key| config.contains(key))
}

/// What a handle may reach is never for the server to say, in a scope or outside one.
fn is_limit(name: &str) -> bool {
    name.to_ascii_lowercase().contains("io.allowed-")
}
