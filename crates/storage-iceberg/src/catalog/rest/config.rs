//! What a catalog says of itself, and how that combines with the user's properties.

use std::collections::HashMap;

use iceberg::Result;
use iceberg_catalog_rest::REST_CATALOG_PROP_AUTH_TYPE as AUTH_TYPE;
use serde::Deserialize;
use storage_http::catalog::sigv4;
use storage_io::{Properties, keys};

use super::idempotency::Lifetime;
use crate::error::{invalid, to_iceberg};

/// The reply of `v1/config`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Config {
    defaults: Option<HashMap<String, String>>,
    overrides: Option<HashMap<String, String>>,
    endpoints: Option<Vec<String>>,
    idempotency_key_lifetime: Option<String>,
}

impl Config {
    /// The server's defaults, what the user has `given`, and the server's overrides.
    pub(super) fn merged(&self, given: &HashMap<String, String>) -> HashMap<String, String> {
        let layers = from_server(&self.defaults).chain(given.clone());
        layers.chain(from_server(&self.overrides)).collect()
    }

    /// Whether it lists this route under each table's path.
    pub(super) fn lists(&self, method: &str, route: &str) -> bool {
        let table = "/v1/{prefix}/namespaces/{namespace}/tables/{table}";
        let endpoint = format!("{method} {table}/{route}");
        self.endpoints.iter().flatten().any(|it| *it == endpoint)
    }

    pub(super) fn key_lifetime(&self) -> Option<Lifetime> {
        Lifetime::parse(self.idempotency_key_lifetime.as_ref()?)
    }
}

/// A server's properties, but for those that say how to log in to it, which are the user's alone.
pub(super) fn from_server(
    properties: &Option<HashMap<String, String>>,
) -> impl Iterator<Item = (String, String)> {
    let all = properties.clone().into_iter().flatten();
    all.filter(|(name, _)| !is_login(name))
}

/// In a scope, or outside one.
pub(super) fn is_login(name: &str) -> bool {
    let name = name.trim().to_ascii_lowercase();
    let scoped = name
        .strip_prefix("scope.")
        .and_then(|it| it.split_once('.'));
    keys::CATALOG_LOGIN.matches(scoped.map_or(&*name, |(_, name)| name.trim()))
}

/// Checks the way to log in, and keeps the user's identity for it where tables' handles find it.
pub(super) fn settle_login(given: &mut HashMap<String, String>) -> Result<()> {
    let properties: Properties = given.iter().collect();
    uses_oauth(&properties)?;
    // Vended keys take the place of a handle's `client.*`, and renewal must still have the user's.
    if sigv4::is_on(&properties).map_err(to_iceberg)? {
        for (name, value) in properties.iter() {
            let copy = format!("{}.{name}", keys::CATALOG_LOGIN.name());
            if name.starts_with("client.") && properties.get(&copy).is_none() {
                given.insert(copy, value.to_owned());
            }
        }
    }
    Ok(())
}

/// Whether `token` and `credential` count. They do beside a signature too.
pub(super) fn uses_oauth(properties: &Properties) -> Result<bool> {
    match properties.get(AUTH_TYPE).map(str::to_lowercase).as_deref() {
        None | Some("oauth2" | "sigv4") => Ok(true),
        Some("none") => Ok(false),
        Some(other) => Err(invalid(format!(
            "`{AUTH_TYPE}` must be `none`, `oauth2` or `sigv4`, not `{other:.80}`; for another \
             kind, use `with_auth_manager`"
        ))),
    }
}
