//! The IAM credentials service, through which one account acts, or signs, as another.

use std::time::Duration;

use reqsign_core::time::Timestamp;
use reqsign_core::{Context, GrantCredential};
use reqsign_google::{
    Credential, ServiceAccountImpersonationGrant, ServiceAccountImpersonationGranter,
};
use storage_cloud::reqsign::{intercepted, redirected};
use storage_cloud::wire;
use storage_core::{Bytes, Key, Properties, Result};

use crate::endpoint::base_url;
use crate::errors::invalid_config;
use crate::keys;

const GOOGLE: &str = "https://iamcredentials.googleapis.com";
const SCOPE_BASE: &str = "https://www.googleapis.com/auth/";
const DEFAULT_SCOPE: &str = "cloud-platform";

/// Where the service is.
#[derive(Debug, Clone)]
pub(crate) struct Iam(String);

impl Iam {
    pub(crate) fn new(properties: &Properties) -> Result<Self> {
        let endpoint = base_url(properties, &keys::GCS_IAM_ENDPOINT)?;
        Ok(Self(endpoint.unwrap_or_else(|| GOOGLE.to_owned())))
    }

    /// A context that sends to this endpoint what `reqsign` addresses to Google's.
    pub(crate) fn route(&self, context: &Context) -> Context {
        let iam = self.clone();
        intercepted(context, move |context, request| {
            iam.clone().send(context, request)
        })
    }

    async fn send(
        self,
        context: Context,
        request: http::Request<Bytes>,
    ) -> reqsign_core::Result<http::Response<Bytes>> {
        let url = format!("{}{}", self.0, request.uri().path());
        let reply = context.http_send(redirected(request, &url)?).await?;
        // For `signBlob`, `reqsign` would give these no kind, and quote their bodies.
        let status = reply.status();
        let why = format!("the IAM credentials service answered {status}");
        match status.as_u16() {
            200 => Ok(reply),
            401 => Err(reqsign_core::Error::credential_invalid(why)),
            403 => Err(reqsign_core::Error::permission_denied(why)),
            400 | 404 => Err(reqsign_core::Error::config_invalid(why)),
            429 => Err(reqsign_core::Error::rate_limited(why)),
            _ => Err(reqsign_core::Error::unexpected(why).set_retryable(status.is_server_error())),
        }
    }
}

/// A service account to act as.
pub(super) struct Impersonation {
    iam: Iam,
    grant: ServiceAccountImpersonationGrant,
    lifetime: Option<Duration>,
}

impl Impersonation {
    pub(super) fn from_properties(properties: &Properties) -> Result<Option<Self>> {
        let Some(email) = service_account_email(properties, &keys::GCS_IMPERSONATE)? else {
            return Ok(None);
        };
        let scopes = properties.text(&keys::GCS_IMPERSONATE_SCOPES)?;
        let delegates = properties.text(&keys::GCS_IMPERSONATE_DELEGATES)?;
        let lifetime = properties.duration(&keys::GCS_IMPERSONATE_LIFETIME)?;
        if lifetime.is_some_and(|time| !(11..=43_200).contains(&time.as_secs())) {
            return Err(invalid_config(
                "`gcs.impersonate.lifetime-seconds` must be over 10 seconds and at most 12 hours",
            ));
        }
        Ok(Some(Self {
            iam: Iam::new(properties)?,
            grant: grant(
                email,
                items(scopes.unwrap_or(DEFAULT_SCOPE)),
                items(delegates.unwrap_or_default()),
            ),
            lifetime,
        }))
    }

    /// From the URL of `generateAccessToken`, as a credentials file gives it.
    pub(super) fn from_url<'a>(
        url: &str,
        delegates: impl Iterator<Item = &'a str>,
    ) -> Option<Self> {
        let (endpoint, call) = url.split_once("/v1/projects/-/serviceAccounts/")?;
        let email = wire::unescape(call.strip_suffix(":generateAccessToken")?)?;
        Some(Self {
            iam: Iam(endpoint.to_owned()),
            grant: grant(&email, items(DEFAULT_SCOPE), delegates),
            lifetime: None,
        })
    }

    pub(super) async fn credential(
        &self,
        context: Context,
        own: &Credential,
    ) -> reqsign_core::Result<Credential> {
        let mut own = own.clone();
        // `reqsign` wants an expiry. Where none is known, the service is the judge.
        if let Some(token) = &mut own.token {
            token
                .expires_at
                .get_or_insert(Timestamp::now() + Duration::from_secs(3600));
        }
        ServiceAccountImpersonationGranter::new(self.grant.clone())
            .grant_credential(&self.iam.route(&context), &own, self.lifetime)
            .await
    }
}

/// The value of `key`, which goes into a URL's path.
pub(crate) fn service_account_email<'a>(
    properties: &'a Properties,
    key: &Key,
) -> Result<Option<&'a str>> {
    let is_email = |text: &str| {
        text.ends_with(".gserviceaccount.com")
            && text.matches('@').count() == 1
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "@-_.".contains(c))
    };
    match properties.text(key)? {
        Some(text) if !is_email(text) => Err(invalid_config(format!(
            "`{}` must be a service account's email, which ends in `.gserviceaccount.com`",
            key.name()
        ))),
        email => Ok(email),
    }
}

/// A scope may be short for its URL, and a delegate may be a resource name.
fn grant<'a, 'b>(
    email: &str,
    scopes: impl Iterator<Item = &'a str>,
    delegates: impl Iterator<Item = &'b str>,
) -> ServiceAccountImpersonationGrant {
    let scopes = scopes.map(|scope| match scope.contains("://") {
        true => scope.to_owned(),
        false => format!("{SCOPE_BASE}{scope}"),
    });
    let delegates = delegates.map(|name| name.trim_start_matches("projects/-/serviceAccounts/"));
    ServiceAccountImpersonationGrant::new(email, scopes).with_delegates(delegates)
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}
