//! Roles, and the token service that hands them out.

use std::sync::Arc;

use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, AssumeRoleWithWebIdentityCredentialProvider, Credential,
    StaticCredentialProvider,
};
use reqsign_core::{Context, ProvideCredential, Signer};
use storage_cloud::reqsign::{intercepted, misconfigured};
use storage_cloud::wire;
use storage_core::{Properties, Result};

use super::form::{self, SignedWhenSent};
use super::{Found, bad_setting};
use crate::environment::{Environment, Service};
use crate::errors::invalid_config;
use crate::keys;
use crate::region::{self, DEFAULT_REGION};

const DEFAULT_SESSION_NAME: &str = "storage";

#[derive(Clone)]
pub(super) struct Role {
    arn: String,
    session_name: String,
    external_id: Option<String>,
    seconds: Option<u32>,
}

impl Role {
    pub(super) fn from_properties(properties: &Properties) -> Result<Option<Self>> {
        let Some(arn) = properties.text(&keys::ASSUME_ROLE_ARN)? else {
            return Ok(None);
        };
        let seconds = match properties.number(&keys::ASSUME_ROLE_TIMEOUT)? {
            None => None,
            Some(seconds @ 900..=43_200) => Some(seconds as u32),
            Some(_) => {
                let why = "`client.assume-role.timeout-sec` must be from 900 to 43200";
                return Err(invalid_config(why));
            }
        };
        let session_name = properties.text(&keys::ASSUME_ROLE_SESSION_NAME)?;
        let external_id = properties.text(&keys::ASSUME_ROLE_EXTERNAL_ID)?;
        Ok(Some(Self {
            arn: arn.to_owned(),
            session_name: session_name.unwrap_or(DEFAULT_SESSION_NAME).to_owned(),
            external_id: external_id.map(str::to_owned),
            seconds,
        }))
    }

    /// From settings that are named as in a profile.
    pub(super) fn from_settings(
        get: impl Fn(&str) -> Option<String>,
    ) -> reqsign_core::Result<Self> {
        let arn = get("role_arn").filter(|arn| !arn.is_empty());
        let seconds = get("duration_seconds").map(|text| text.parse()).transpose();
        Ok(Self {
            arn: arn.ok_or_else(|| misconfigured("`role_arn` or `AWS_ROLE_ARN` must be set"))?,
            session_name: get("role_session_name").unwrap_or(DEFAULT_SESSION_NAME.into()),
            external_id: get("external_id"),
            seconds: seconds
                .map_err(|_| misconfigured("`duration_seconds` must be a whole number"))?,
        })
    }
}

/// Where STS is.
#[derive(Clone)]
pub(super) struct TokenService {
    region: String,
    /// The one in the properties.
    endpoint: Option<String>,
    pub(super) environment: Arc<Environment>,
}

impl TokenService {
    pub(super) fn new(
        properties: &Properties,
        home_region: Option<&str>,
        environment: Arc<Environment>,
    ) -> Result<Self> {
        let region = match properties.text(&keys::ASSUME_ROLE_REGION)? {
            Some(name) => region::checked(keys::ASSUME_ROLE_REGION.name(), name)?,
            None => home_region.unwrap_or(DEFAULT_REGION).to_owned(),
        };
        let endpoint = properties.url(&keys::STS_ENDPOINT)?;
        if let Some(url) = &endpoint {
            wire::check_endpoint(keys::STS_ENDPOINT.name(), url)?;
        }
        Ok(Self {
            region,
            endpoint: endpoint.map(String::from),
            environment,
        })
    }

    /// Always given to reqsign, which would otherwise look in the files by its own rules.
    fn endpoint(&self) -> reqsign_core::Result<String> {
        let (region, environment) = (&self.region, &self.environment);
        if let Some(given) = &self.endpoint {
            return Ok(given.clone());
        }
        if let Some((_, url)) = environment.endpoint(Service::STS).map_err(bad_setting)? {
            return Ok(url.into());
        }
        let (domain, is_fips_anyway) = match environment.uses_dual_stack() {
            true => (
                region::dual_stack_domain(region).map_err(bad_setting)?,
                false,
            ),
            false => (region::domain(region), region.starts_with("us-gov-")),
        };
        Ok(match environment.uses_fips() && !is_fips_anyway {
            true => format!("https://sts-fips.{region}.{domain}"),
            false => format!("https://sts.{region}.{domain}"),
        })
    }

    pub(super) async fn assume(
        &self,
        context: &Context,
        role: &Role,
        base: &Credential,
    ) -> reqsign_core::Result<Credential> {
        let keys = StaticCredentialProvider::new(&base.access_key_id, &base.secret_access_key);
        let signer = Signer::new(context.clone(), keys, SignedWhenSent);
        let (region, mut base) = (self.region.clone(), base.clone());
        base.expires_in = None;
        let context = intercepted(context, move |context, request| {
            form::post(context, request, region.clone(), base.clone())
        });
        let mut provider = AssumeRoleCredentialProvider::new(role.arn.clone(), signer)
            .with_role_session_name(role.session_name.clone())
            .with_region(self.region.clone())
            .with_sts_endpoint(self.endpoint()?);
        if let Some(id) = &role.external_id {
            provider = provider.with_external_id(id.clone());
        }
        if let Some(seconds) = role.seconds {
            provider = provider.with_duration_seconds(seconds);
        }
        let assumed = provider.provide_credential(&context).await?;
        assumed.ok_or_else(|| reqsign_core::Error::credential_invalid("the role gave no keys"))
    }

    /// Exchanges the web identity token in `file` for `role`.
    pub(super) async fn web_identity(&self, context: &Context, role: &Role, file: &str) -> Found {
        let mut provider = AssumeRoleWithWebIdentityCredentialProvider::new()
            .with_region(self.region.clone())
            .with_sts_endpoint(self.endpoint()?)
            .with_role_arn(&role.arn)
            .with_role_session_name(role.session_name.clone())
            .with_web_identity_token_file(file);
        if let Some(seconds) = role.seconds {
            provider = provider.with_duration_seconds(seconds);
        }
        provider.provide_credential(context).await
    }
}
