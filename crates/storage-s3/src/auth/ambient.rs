//! The sources of credentials, in the order in which the AWS CLI tries them.

use reqsign_aws_v4::{Credential, IMDSv2CredentialProvider};
use reqsign_core::Context;
use storage_cloud::Source;
use storage_cloud::reqsign::misconfigured;
use storage_core::{Properties, Result};

use super::profile::Profiles;
use super::role::TokenService;
use super::{Found, static_keys};
use crate::config::variable;
use crate::environment::Environment;
use crate::errors::invalid_config;
use crate::keys;

const METADATA_SWITCH: &str = "AWS_EC2_METADATA_DISABLED";

pub(super) fn sources(
    properties: &Properties,
    environment: &Environment,
    service: TokenService,
) -> Result<Source<Credential>> {
    // Damaged files, or a missing profile, leave open who the caller was meant to be.
    environment.config()?;
    let reads_config = properties.flag(&keys::S3_DISABLE_CONFIG_LOAD)? != Some(true);
    let named = properties.text(&keys::S3_PROFILE)?;
    let metadata_off = metadata_off(properties)?;
    let instance = IMDSv2CredentialProvider::new().with_endpoint(environment.metadata_endpoint());
    let profiles = Profiles::new(named, reads_config, service, instance.clone());
    let (for_role, for_web, for_own) = (profiles.clone(), profiles.clone(), profiles);
    let role_profile = move |context| for_role.clone().role(context);
    let web_identity = move |context| for_web.clone().web_identity(context);
    let own_profile = move |context| for_own.clone().own(context);

    let mut chain = Source::chain();
    if metadata_off.is_some() {
        // A role profile can name the instance as its source.
        chain = chain.env(METADATA_SWITCH, "true");
    }
    chain = match (named, reads_config) {
        // Whoever names a profile means that identity, and no other.
        (Some(_), true) => {
            return Ok(chain
                .then_with("role of `s3.profile-name`", role_profile)
                .then_with("keys, SSO or process of `s3.profile-name`", own_profile));
        }
        (Some(_), false) => {
            let why = "`s3.profile-name` needs the files that `s3.disable-config-load` turns off";
            return Err(invalid_config(why));
        }
        (None, true) => chain
            .then_with("environment", |_| async { static_keys::in_variables() })
            .then_with("role profile", role_profile)
            .then_with("web identity", web_identity)
            .then_with("profile (keys, SSO or process)", own_profile)
            .then_with("boto's files", older_files),
        (None, false) => chain
            .skipped(
                "environment and profile",
                "turned off by `s3.disable-config-load`",
            )
            .then_with("web identity", web_identity),
    };
    let chain = chain.then_with("container", super::container::credential);
    Ok(match metadata_off {
        Some(reason) => chain.skipped("instance metadata", reason),
        None => chain.probe("instance metadata", instance),
    })
}

fn metadata_off(properties: &Properties) -> Result<Option<&'static str>> {
    if properties.flag(&keys::S3_DISABLE_EC2_METADATA)? == Some(true) {
        return Ok(Some("turned off by `s3.disable-ec2-metadata`"));
    }
    let is_off = variable(METADATA_SWITCH).is_some_and(|it| it.eq_ignore_ascii_case("true"));
    Ok(is_off.then_some("turned off by `AWS_EC2_METADATA_DISABLED`"))
}

async fn older_files(_: Context) -> Found {
    if variable("AWS_CREDENTIAL_FILE").is_some() {
        let why = "`AWS_CREDENTIAL_FILE` is not supported; use `AWS_SHARED_CREDENTIALS_FILE`";
        return Err(misconfigured(why));
    }
    let sections = crate::config::boto_credentials().map_err(super::bad_setting)?;
    let mut found = sections.iter().map(static_keys::in_section);
    found.find_map(Result::transpose).transpose()
}
