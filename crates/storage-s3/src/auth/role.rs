//! Roles, and the token service that hands them out.

use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, AssumeRoleWithWebIdentityCredentialProvider, Credential, Profile,
    StaticCredentialProvider,
};
use reqsign_core::{Context, ProvideCredential, Signer};
use storage_cloud::reqsign::intercepted;
use storage_cloud::wire;
use storage_core::{Properties, Result, keys};

use super::form::{self, SignedWhenSent};
use crate::errors::invalid_config;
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

    pub(super) fn from_profile(profile: &Profile) -> reqsign_core::Result<Option<Self>> {
        let Some(arn) = profile.get("role_arn") else {
            return Ok(None);
        };
        let seconds = profile.get("duration_seconds").map(str::parse).transpose();
        let seconds = seconds.map_err(|_| {
            reqsign_core::Error::config_invalid("duration_seconds must be a whole number")
        })?;
        let session_name = profile.get("role_session_name");
        Ok(Some(Self {
            arn: arn.to_owned(),
            session_name: session_name.unwrap_or(DEFAULT_SESSION_NAME).to_owned(),
            external_id: profile.get("external_id").map(str::to_owned),
            seconds,
        }))
    }
}

/// Where STS is. Without an endpoint here, reqsign looks in the environment, and then to AWS.
#[derive(Clone)]
pub(super) struct TokenService {
    region: String,
    endpoint: Option<String>,
}

impl TokenService {
    pub(super) fn new(properties: &Properties, home_region: Option<&str>) -> Result<Self> {
        let region = match properties.text(&keys::ASSUME_ROLE_REGION)? {
            Some(name) => region::checked(keys::ASSUME_ROLE_REGION.name(), name)?,
            None => home_region.unwrap_or(DEFAULT_REGION).to_owned(),
        };
        let endpoint = properties.url(&keys::STS_ENDPOINT)?;
        if let Some(url) = &endpoint {
            wire::check_endpoint(keys::STS_ENDPOINT.name(), url)?;
        }
        let endpoint = endpoint.map(String::from);
        Ok(Self { region, endpoint })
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
            .with_regional_sts_endpoint();
        if let Some(id) = &role.external_id {
            provider = provider.with_external_id(id.clone());
        }
        if let Some(seconds) = role.seconds {
            provider = provider.with_duration_seconds(seconds);
        }
        if let Some(endpoint) = &self.endpoint {
            provider = provider.with_sts_endpoint(endpoint);
        }
        let assumed = provider.provide_credential(&context).await?;
        assumed.ok_or_else(|| reqsign_core::Error::credential_invalid("the role gave no keys"))
    }

    /// Exchanges the web identity token that the environment names.
    pub(super) fn web_identity(&self) -> AssumeRoleWithWebIdentityCredentialProvider {
        let provider = AssumeRoleWithWebIdentityCredentialProvider::new()
            .with_region(self.region.clone())
            .with_regional_sts_endpoint();
        match &self.endpoint {
            Some(endpoint) => provider.with_sts_endpoint(endpoint),
            None => provider,
        }
    }

    /// Exchanges the web identity token in `file` for `role`.
    pub(super) fn web_identity_for(
        &self,
        role: &Role,
        file: &str,
    ) -> AssumeRoleWithWebIdentityCredentialProvider {
        let provider = self
            .web_identity()
            .with_role_arn(&role.arn)
            .with_role_session_name(role.session_name.clone())
            .with_web_identity_token_file(file);
        match role.seconds {
            Some(seconds) => provider.with_duration_seconds(seconds),
            None => provider,
        }
    }
}
