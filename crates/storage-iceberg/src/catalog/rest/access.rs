//! From the reply to a load, to the properties of the table's storage.

use std::collections::HashMap;

use iceberg::Result;
use iceberg::spec::TableMetadata;
use iceberg_catalog_rest::StorageCredential;
use serde::Deserialize;
use storage_io::{Key, Properties, Role, Storage, keys};

use super::client::parse;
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
}

/// The `catalog`'s properties, the table's `config` over them, and what the user has `given` over
/// both; with a vended scope for each of the table's `storage-credentials`.
pub(super) fn properties(
    catalog: HashMap<String, String>,
    given: &HashMap<String, String>,
    path: &str,
    reply: &Reply,
    storage: &Storage,
) -> HashMap<String, String> {
    let uri = catalog.get("uri").cloned();
    let mut all = catalog;
    all.extend(reply.config.clone().into_iter().flatten());
    let named: Properties = all.iter().chain(given).collect();

    if let Some(signing) = &reply.remote_signing_config {
        let mut add = |key: &Key, value| all.insert(key.name().to_owned(), value);
        add(&keys::REMOTE_SIGNING_CONFIG, signing.to_string());
        // A backend may have an older name for it.
        let mut set = named.iter().filter(|(_, value)| !value.is_empty());
        if !set.any(|(name, _)| name.ends_with(keys::SIGNER_ENDPOINT.name())) {
            add(&keys::SIGNER_ENDPOINT, format!("{path}/sign"));
        }
    }
    let declared = storage.declared_keys().concat();
    let credentials_path = format!("{path}/credentials");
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

/// What a handle may reach is never for the server to say, in a scope or outside one.
fn is_limit(name: &str) -> bool {
    name.to_ascii_lowercase().contains("io.allowed-")
}
