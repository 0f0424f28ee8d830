//! The settings, other than credentials, that AWS's own tools take from the environment.

use std::fmt;

use storage_cloud::wire;
use storage_core::{Properties, Result};
use url::Url;

use crate::config::{Config, nested, variable};
use crate::errors::invalid_config;
use crate::keys;

/// A setting's value, and the name to blame if it is bad.
pub(crate) struct Setting {
    pub(crate) name: &'static str,
    pub(crate) value: String,
}

/// A service's own variable for its endpoint, and its name in a `[services]` section.
#[derive(Clone, Copy)]
pub(crate) struct Service(&'static str, &'static str);

impl Service {
    const S3: Self = Self("AWS_ENDPOINT_URL_S3", "s3");
    pub(crate) const STS: Self = Self("AWS_ENDPOINT_URL_STS", "sts");
    pub(crate) const SSO: Self = Self("AWS_ENDPOINT_URL_SSO", "sso");
    pub(crate) const SSO_OIDC: Self = Self("AWS_ENDPOINT_URL_SSO_OIDC", "sso_oidc");
}

/// AWS's environment variables, and the profile that is in force.
pub(crate) struct Environment {
    /// If not, there are no files, and the variables only say where credentials come from.
    is_enabled: bool,
    /// A failure here matters to whoever needs an endpoint or a credential from the environment.
    config: Result<Config>,
}

impl Environment {
    pub(crate) fn load(properties: &Properties) -> Result<Self> {
        let is_enabled = properties.flag(&keys::S3_DISABLE_CONFIG_LOAD)? != Some(true);
        let config = match is_enabled {
            true => Config::load(properties.text(&keys::S3_PROFILE)?),
            false => Ok(Config::default()),
        };
        Ok(Self { is_enabled, config })
    }

    pub(crate) fn config(&self) -> Result<&Config> {
        self.config.as_ref().map_err(Clone::clone)
    }

    pub(crate) fn region(&self) -> Option<Setting> {
        self.find(&["AWS_REGION", "AWS_DEFAULT_REGION"], "region")
    }

    pub(crate) fn ca_bundle(&self) -> Option<Setting> {
        self.find(&["AWS_CA_BUNDLE"], "ca_bundle")
    }

    pub(crate) fn uses_fips(&self) -> bool {
        is_true(self.find(&["AWS_USE_FIPS_ENDPOINT"], "use_fips_endpoint"))
    }

    pub(crate) fn uses_dual_stack(&self) -> bool {
        is_true(self.find(&["AWS_USE_DUALSTACK_ENDPOINT"], "use_dualstack_endpoint"))
    }

    pub(crate) fn avoids_newer_checksums(&self) -> bool {
        let variables = ["AWS_REQUEST_CHECKSUM_CALCULATION"];
        let found = self.find(&variables, "request_checksum_calculation");
        found.is_some_and(|setting| setting.value.eq_ignore_ascii_case("when_required"))
    }

    /// A setting in the profile's `s3` block.
    pub(crate) fn of_s3(&self, name: &'static str) -> Option<Setting> {
        let value = nested(self.config.as_ref().ok()?.selected.get("s3")?, name)?;
        setting(name, value)
    }

    /// The store's endpoint, and the setting that gives it.
    pub(crate) fn s3_endpoint(&self) -> Result<Option<(&'static str, Url)>> {
        if !self.is_enabled || self.ignores_endpoints()? {
            return Ok(None);
        }
        match self.endpoint(Service::S3)? {
            // Only a plugin of the CLI reads this. Without it, the CLI goes to AWS.
            None if self.of_s3("endpoint_url").is_some() => Err(invalid_config(
                "the profile has `endpoint_url` in its `s3` block; move it to the profile itself",
            )),
            found => Ok(found),
        }
    }

    /// A service's endpoint, and the setting that gives it.
    pub(crate) fn endpoint(&self, service: Service) -> Result<Option<(&'static str, Url)>> {
        if self.ignores_endpoints()? {
            return Ok(None);
        }
        let found = match first_variable(&[service.0, "AWS_ENDPOINT_URL"]) {
            None => self.in_services(service)?,
            found => found,
        };
        let Some(Setting { name, value }) = found.or_else(|| self.in_profile("endpoint_url"))
        else {
            return Ok(None);
        };
        let invalid = |_| invalid_config(format!("`{name}` must be a URL"));
        let url = Url::parse(&value).map_err(invalid)?;
        wire::check_endpoint(name, &url)?;
        Ok(Some((name, url)))
    }

    /// The URL of the instance metadata service, which ends in no slash.
    pub(crate) fn metadata_endpoint(&self) -> String {
        let find = |name, key| first_variable(&[name]).or_else(|| self.in_profile(key));
        let given = find(
            "AWS_EC2_METADATA_SERVICE_ENDPOINT",
            "ec2_metadata_service_endpoint",
        );
        let mode = find(
            "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE",
            "ec2_metadata_service_endpoint_mode",
        );
        let is_ipv6 = match mode {
            Some(mode) => mode.value.eq_ignore_ascii_case("ipv6"),
            None => is_true(find("AWS_IMDS_USE_IPV6", "imds_use_ipv6")),
        };
        match given {
            Some(given) => given.value.trim_end_matches('/').to_owned(),
            None if is_ipv6 => "http://[fd00:ec2::254]".to_owned(),
            None => "http://169.254.169.254".to_owned(),
        }
    }

    fn ignores_endpoints(&self) -> Result<bool> {
        self.config()?;
        let switch = first_variable(&["AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"]);
        let in_profile = || self.in_profile("ignore_configured_endpoint_urls");
        Ok(is_true(switch.or_else(in_profile)))
    }

    fn in_services(&self, Service(_, service): Service) -> Result<Option<Setting>> {
        let config = self.config()?;
        let Some(name) = config.selected.get("services") else {
            return Ok(None);
        };
        let invalid = |why| invalid_config(format!("the config file's `[services {name}]` {why}"));
        let section = config
            .services
            .get(name)
            .filter(|found| !found.own.is_empty());
        let section = section.ok_or_else(|| invalid("is missing or empty"))?;
        match section.get(service) {
            Some(block) if !block.starts_with('\n') => {
                Err(invalid("must have a service's settings indented below it"))
            }
            block => Ok(block.and_then(|b| setting("endpoint_url", nested(b, "endpoint_url")?))),
        }
    }

    fn find(&self, variables: &[&'static str], key: &'static str) -> Option<Setting> {
        let found = first_variable(variables).filter(|_| self.is_enabled);
        found.or_else(|| self.in_profile(key))
    }

    fn in_profile(&self, key: &'static str) -> Option<Setting> {
        setting(key, self.config.as_ref().ok()?.selected.get(key)?)
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment").finish_non_exhaustive()
    }
}

pub(crate) fn is_true(setting: Option<Setting>) -> bool {
    setting.is_some_and(|setting| setting.value.eq_ignore_ascii_case("true"))
}

fn first_variable(names: &[&'static str]) -> Option<Setting> {
    names
        .iter()
        .find_map(|name| setting(name, &variable(name)?))
}

fn setting(name: &'static str, value: &str) -> Option<Setting> {
    let value = value.to_owned();
    (!value.is_empty()).then_some(Setting { name, value })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With a mock in its place, a fault here would send a request to the real address.
    #[test]
    fn a_profile_says_where_the_metadata_service_is() {
        let endpoint = |key: &str, value: &str| {
            let mut config = Config::default();
            config
                .selected
                .in_config
                .own
                .insert(key.into(), value.into());
            let (is_enabled, config) = (true, Ok(config));
            Environment { is_enabled, config }.metadata_endpoint()
        };
        let (given, ipv6) = ("http://localhost:1338", "http://[fd00:ec2::254]");
        let key = "ec2_metadata_service_endpoint";
        assert_eq!(endpoint(key, &format!("{given}/")), given);
        assert_eq!(endpoint(&format!("{key}_mode"), "IPv6"), ipv6);
        assert_eq!(endpoint("imds_use_ipv6", "true"), ipv6);
        assert_eq!(endpoint(key, ""), "http://169.254.169.254");
    }
}
