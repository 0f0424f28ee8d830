//! Renewing a table's credentials from its catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::{HeaderValue, Uri};
use serde::Deserialize;
use serde_json::Value;
use storage_core::{Context, Error, ErrorKind, Location, Properties, Result, keys};

use super::CredentialFormat;
use super::keyring::{Grant, Keyring};
use crate::Transport;
use crate::catalog::{Call, MAX_TABLE_REPLY, Session, json, resolve};
use crate::token_cache::{Cache, Expiring};

/// Credentials that start as `given`, and are renewed from the endpoint in `property`.
pub(super) fn cache<F: CredentialFormat>(
    context: &Context,
    transport: &Transport,
    format: F,
    property: &str,
    given: Option<Expiring<Keyring<F::Credential>>>,
) -> Result<Cache<Keyring<F::Credential>>> {
    let properties = &context.properties;
    let endpoint = properties.get(property).unwrap_or_default();
    let base = properties.text(&keys::CATALOG_URI)?;
    let vendor = resolve("the refresh endpoint", properties, base, endpoint).and_then(|endpoint| {
        Ok(Arc::new(Vendor {
            session: Session::shared(context, transport)?,
            endpoint,
            format,
            root: context.root.clone(),
            schemes: context.schemes.clone(),
        }))
    });
    // A table's properties often come without its catalog's. Its keys serve while they last.
    if let (Err(error), None) = (&vendor, &given) {
        return Err(error.clone());
    }
    Ok(Cache::renewing(given, move || {
        let vendor = vendor.clone();
        async move { vendor?.fetch().await }
    }))
}

struct Vendor<F> {
    session: Arc<Session>,
    endpoint: Uri,
    format: F,
    root: Location,
    schemes: Arc<[String]>,
}

#[derive(Deserialize)]
struct Vended {
    #[serde(rename = "storage-credentials")]
    credentials: Vec<Entry>,
}

/// The reply to a load of the table, for a catalog that has no route for credentials alone.
#[derive(Deserialize)]
struct Loaded {
    #[serde(rename = "storage-credentials")]
    credentials: Option<Vec<Entry>>,
    config: Option<BTreeMap<String, Value>>,
}

#[derive(Deserialize)]
struct Entry {
    prefix: String,
    config: BTreeMap<String, Value>,
}

impl<F: CredentialFormat> Vendor<F> {
    async fn ask(&self) -> Result<Vec<Entry>> {
        let mut call = Call::get(&self.endpoint);
        let delegation = HeaderValue::from_static("vended-credentials");
        call.headers
            .insert("x-iceberg-access-delegation", delegation);
        if !self
            .endpoint
            .query()
            .is_some_and(|it| it.starts_with("snapshots="))
        {
            let (vended, _): (Vended, _) = self.session.send(call).await?;
            return Ok(vended.credentials);
        }
        let (table, _): (Loaded, _) = json(
            self.session.exchange(call, MAX_TABLE_REPLY).await,
            "the catalog",
        )?;
        let whole_store = || Entry {
            prefix: self.root.scheme().to_owned(),
            config: table.config.unwrap_or_default(),
        };
        let by_prefix = table.credentials.filter(|entries| !entries.is_empty());
        Ok(by_prefix.unwrap_or_else(|| vec![whole_store()]))
    }

    async fn fetch(&self) -> Result<Expiring<Keyring<F::Credential>>> {
        let mut entries = self.ask().await?;
        // A whole bucket and a bare scheme both cover every key; the bucket comes first.
        entries.sort_by_key(|entry| bare_scheme(&entry.prefix).is_some());

        let mut grants = Vec::new();
        for entry in entries {
            if let Some(prefix) = self.key_prefix(&entry.prefix)
                && let Some(grant) = self.grant(entry.config).await.transpose()
            {
                let named = |error: Error| error.context("the vended credential");
                grants.push((prefix, grant.map_err(named)));
            }
        }
        if grants.iter().any(|(_, grant)| grant.is_ok()) {
            return Ok(Keyring::by_prefix(grants));
        }
        // As a success, this would replace keys that still work, and would never expire.
        let unreadable = grants.into_iter().find_map(|(_, grant)| grant.err());
        let why = "the catalog vends no credential for this store";
        Err(unreadable.unwrap_or_else(|| Error::new(ErrorKind::CredentialsMissing, why)))
    }

    /// The folder of this store that `prefix` covers, or `None` if it is about another store.
    fn key_prefix(&self, prefix: &str) -> Option<String> {
        let is_ours = |scheme: &str| self.schemes.iter().any(|s| s.eq_ignore_ascii_case(scheme));
        if let Some(scheme) = bare_scheme(prefix) {
            return is_ours(scheme).then(String::new);
        }
        let folder = Location::parse(prefix).ok()?.to_prefix();
        (is_ours(folder.scheme()) && self.format.is_same_store(&self.root, &folder))
            .then(|| folder.key().to_owned())
    }

    async fn grant(&self, config: BTreeMap<String, Value>) -> Result<Option<Grant<F::Credential>>> {
        let config: Properties = config
            .into_iter()
            .filter_map(|(name, value)| match value {
                Value::String(text) => Some((name, text)),
                Value::Null => None,
                other => Some((name, other.to_string())),
            })
            .collect();
        self.format.load(&config).await
    }
}

/// The scheme of `s3`, `s3:` or `s3://`.
fn bare_scheme(prefix: &str) -> Option<&str> {
    let scheme = prefix.trim_end_matches([':', '/']);
    (!scheme.contains([':', '/'])).then_some(scheme)
}
