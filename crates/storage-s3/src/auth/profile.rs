//! The credential that a profile stands for.
//!
//! reqsign follows profiles too, but reads the files by other rules than the AWS CLI, and knows
//! fewer sources for a role.

use reqsign_aws_v4::{IMDSv2CredentialProvider, SSOCredentialProvider};
use reqsign_core::{Context, Error, ProvideCredential, Result};
use storage_cloud::reqsign::misconfigured;

use super::role::{Role, TokenService};
use super::{Found, bad_setting, container, process, sso, static_keys};
use crate::config::{Config, Profile, variable};

/// How many profiles in a row may take their role's source from another. A circle has more.
const MAX_ROLES: usize = 8;
const TOKEN_FILE: &str = "web_identity_token_file";

#[derive(Clone)]
pub(super) struct Profiles {
    named: Option<String>,
    reads_config: bool,
    service: TokenService,
    instance: IMDSv2CredentialProvider,
    /// Kept, as it remembers a refreshed SSO token.
    sso: SSOCredentialProvider,
}

impl Profiles {
    pub(super) fn new(
        named: Option<&str>,
        reads_config: bool,
        service: TokenService,
        instance: IMDSv2CredentialProvider,
    ) -> Self {
        Self {
            named: named.map(str::to_owned),
            reads_config,
            service,
            instance,
            sso: SSOCredentialProvider::new(),
        }
    }

    /// The selected profile's role, if another credential is to be traded for it.
    pub(super) async fn role(self, context: Context) -> Found {
        let config = self.config()?;
        let (mut profile, mut roles) = (&config.selected, Vec::new());
        if !is_traded_for(profile) {
            return Ok(None);
        }
        let base = loop {
            if profile.get("mfa_serial").is_some() {
                let problem = "has `mfa_serial`, and roles that need MFA are not supported";
                return Err(bad_profile(profile, problem));
            }
            roles.push(Role::from_settings(|key| owned(profile, key))?);
            let source = profile.get("credential_source").map(str::to_lowercase);
            match (profile.get("source_profile"), source.as_deref()) {
                (Some(_), None) if roles.len() > MAX_ROLES => {
                    let problem = "has the ninth `source_profile` in a row, or is in a circle";
                    return Err(bad_profile(profile, problem));
                }
                (Some(name), None) => {
                    let missing = || bad_profile(profile, "has a `source_profile` that is missing");
                    profile = config.profiles.get(name).ok_or_else(missing)?;
                    // A source's own keys win over its role, so a profile may name itself.
                    if !is_traded_for(profile) || profile.get("aws_access_key_id").is_some() {
                        break self.direct(&context, &config, profile).await?;
                    }
                }
                (None, Some("environment")) => break static_keys::in_variables()?,
                (None, Some("ecscontainer")) => {
                    break container::credential(context.clone()).await?;
                }
                (None, Some("ec2instancemetadata")) => {
                    break self.instance.provide_credential(&context).await?;
                }
                _ => {
                    let problem = "needs either `source_profile`, or a `credential_source` of \
                                   Environment, EcsContainer or Ec2InstanceMetadata";
                    return Err(bad_profile(profile, problem));
                }
            }
        };
        let lacking = || bad_profile(profile, "gives a role's source no credentials");
        let mut credential = base.ok_or_else(lacking)?;
        for role in roles.iter().rev() {
            credential = self.service.assume(&context, role, &credential).await?;
        }
        Ok(Some(credential))
    }

    /// The role for a web identity. Each setting comes from its variable, or else the profile.
    pub(super) async fn web_identity(self, context: Context) -> Found {
        let profile = self.config()?.selected;
        let get = |key: &str| match key {
            "role_arn" | "role_session_name" | TOKEN_FILE => {
                variable(&format!("AWS_{}", key.to_uppercase())).or_else(|| owned(&profile, key))
            }
            _ => owned(&profile, key),
        };
        self.for_token_file(&context, get).await
    }

    /// The selected profile's own credential.
    pub(super) async fn own(self, context: Context) -> Found {
        let config = self.config()?;
        self.direct(&context, &config, &config.selected).await
    }

    /// Read again for each search, as other programs renew the keys in the files.
    fn config(&self) -> Result<Config> {
        match self.reads_config {
            true => Config::load(self.named.as_deref()).map_err(bad_setting),
            false => Ok(Config::default()),
        }
    }

    async fn direct(&self, context: &Context, config: &Config, profile: &Profile) -> Found {
        let web_identity = self.for_token_file(context, |key| owned(profile, key));
        if let Some(found) = web_identity.await? {
            return Ok(Some(found));
        }
        if sso::is_set_up(profile) {
            let context = sso::context(context, config, profile, &self.service.environment)?;
            return self.sso.provide_credential(&context).await;
        }
        if let Some(found) = static_keys::in_section(&profile.in_credentials)? {
            return Ok(Some(found));
        }
        if profile.get("login_session").is_some() {
            let problem = "has a `login_session`, which is not supported; use a profile whose \
                           `credential_process` runs `aws configure export-credentials` on it";
            return Err(bad_profile(profile, problem));
        }
        let Some(command) = profile.get("credential_process") else {
            return static_keys::in_section(&profile.in_config);
        };
        let problem = "has a `credential_process` that is empty or lacks a closing quote";
        let command = process::Command::parse(command, context);
        let command = command.ok_or_else(|| bad_profile(profile, problem))?;
        command.run().await
    }

    async fn for_token_file(
        &self,
        context: &Context,
        get: impl Fn(&str) -> Option<String>,
    ) -> Found {
        let Some(file) = get(TOKEN_FILE).filter(|file| !file.is_empty()) else {
            return Ok(None);
        };
        let role = Role::from_settings(get)?;
        self.service.web_identity(context, &role, &file).await
    }
}

fn is_traded_for(profile: &Profile) -> bool {
    profile.get("role_arn").is_some() && profile.get(TOKEN_FILE).is_none()
}

fn owned(profile: &Profile, key: &str) -> Option<String> {
    profile.get(key).map(str::to_owned)
}

pub(super) fn bad_profile(profile: &Profile, problem: &str) -> Error {
    misconfigured(format!("the profile {} {problem}", profile.name))
}
