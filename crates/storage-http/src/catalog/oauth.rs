//! Getting the catalog's own token, with OAuth2 client credentials.

use std::time::{Duration, SystemTime};

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use serde::Deserialize;
use serde_json::Value;
use storage_core::{Error, ErrorKind, Properties, Result, keys};
use url::form_urlencoded;

use super::call::{Call, MAX_REPLY, json};
use super::resolve;
use crate::{Expiring, Transport};

/// The request for a token, if `credential` is set.
pub(super) fn token_call(properties: &Properties, headers: &HeaderMap) -> Result<Option<Call>> {
    let Some(credential) = properties.text(&keys::CATALOG_CREDENTIAL)? else {
        return Ok(None);
    };
    let (id, secret) = match credential.split_once(':') {
        Some((id, secret)) => (Some(id), secret),
        None => (None, credential),
    };
    let scope = properties.text(&keys::CATALOG_OAUTH2_SCOPE)?;
    let fields = [
        ("grant_type", Some("client_credentials")),
        ("client_id", id),
        ("client_secret", Some(secret)),
        ("scope", scope.or(Some("catalog"))),
        ("audience", properties.text(&keys::CATALOG_OAUTH2_AUDIENCE)?),
        ("resource", properties.text(&keys::CATALOG_OAUTH2_RESOURCE)?),
    ];
    let fields = fields.iter().filter_map(|&(k, value)| Some((k, value?)));
    let endpoint = properties.text(&keys::CATALOG_OAUTH2_URI)?;
    let uri = resolve(
        "`oauth2-server-uri`",
        properties,
        properties.text(&keys::CATALOG_URI)?,
        endpoint.unwrap_or("v1/oauth/tokens"),
    )?;
    let call = Call::post(
        &uri,
        "application/x-www-form-urlencoded",
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .finish(),
    );
    let mut call = call.with_defaults(headers);
    call.headers.remove(AUTHORIZATION);
    Ok(Some(call))
}

pub(super) async fn fetch_token(call: Call, transport: Transport) -> Result<Expiring<HeaderValue>> {
    #[derive(Deserialize)]
    struct Token {
        access_token: String,
        /// A number, or from some servers a number in a string.
        #[serde(default)]
        expires_in: Value,
    }
    let asked_at = SystemTime::now();
    const WHO: &str = "the catalog's token service";
    let (token, _): (Token, _) = json(call.exchange(&transport, WHO, MAX_REPLY).await, WHO)?;
    let seconds = token.expires_in.as_f64();
    let seconds = seconds.or_else(|| token.expires_in.as_str()?.parse().ok());
    let lifetime = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    Ok(Expiring {
        value: bearer(&token.access_token)?,
        expires_at: lifetime.and_then(|lifetime| asked_at.checked_add(lifetime)),
    })
}

pub(super) fn bearer(token: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| {
        let why = "the catalog's `token` has a control character";
        Error::new(ErrorKind::InvalidConfig, why)
    })?;
    value.set_sensitive(true);
    Ok(value)
}
