//! The region that a bucket is in, as far as is known.

use std::sync::Arc;

use parking_lot::RwLock;
use storage_cloud::ErrorResponse;
use storage_core::{Properties, Result};

use crate::environment::{Environment, Setting};
use crate::errors::invalid_config;
use crate::keys;

/// Where a bucket is looked for first. Most look-alikes accept it too.
pub(crate) const DEFAULT_REGION: &str = "us-east-1";

/// The header in which S3 names a bucket's region.
pub(crate) const REGION_HEADER: &str = "x-amz-bucket-region";

/// The region that was set, until the store names another.
#[derive(Debug)]
pub(crate) struct Region(RwLock<Option<Arc<str>>>);

impl Region {
    pub(crate) fn new(configured: Option<&str>) -> Self {
        Self(RwLock::new(configured.map(Arc::from)))
    }

    pub(crate) fn is_known(&self) -> bool {
        self.0.read().is_some()
    }

    pub(crate) fn current(&self) -> Arc<str> {
        let known = self.0.read().clone();
        known.unwrap_or_else(|| DEFAULT_REGION.into())
    }

    /// Remembers a region that the store named, unless it is unfit for a host name.
    pub(crate) fn learn(&self, name: &str) {
        if is_region(name) {
            *self.0.write() = Some(name.into());
        }
    }
}

/// The region that the properties or the environment set.
pub(crate) fn configured(
    properties: &Properties,
    environment: &Environment,
) -> Result<Option<String>> {
    let mut found = None;
    for key in [
        keys::S3_REGION,
        keys::CLIENT_REGION,
        keys::ASSUME_ROLE_REGION,
    ] {
        if let Some(value) = properties.text(&key)? {
            found = Some(checked(key.name(), value)?);
            break;
        }
    }
    match (found, environment.region()) {
        (None, Some(Setting { name, value })) => checked(name, &value).map(Some),
        (found, _) => Ok(found),
    }
}

pub(crate) fn checked(setting: &str, name: &str) -> Result<String> {
    if !is_region(name) {
        let why = format!("`{setting}` must be the name of a region, such as `eu-west-1`");
        return Err(invalid_config(why));
    }
    if name.starts_with("fips-") || name.ends_with("-fips") {
        let why = format!("`{setting}` must be the region alone; set `AWS_USE_FIPS_ENDPOINT=true`");
        return Err(invalid_config(why));
    }
    if name == "aws-global" {
        return Ok(DEFAULT_REGION.to_owned());
    }
    // AWS's names are in lower case. A look-alike's own name, such as `RegionOne`, stays as typed.
    let is_like_aws = name.matches('-').count() >= 2 && name.ends_with(char::is_numeric);
    Ok(match is_like_aws {
        true => name.to_ascii_lowercase(),
        false => name.to_owned(),
    })
}

/// The region that a refusal says the bucket is in.
pub(crate) fn named_in(refusal: &ErrorResponse) -> Option<&str> {
    refusal.header(REGION_HEADER).or(refusal.field("Region"))
}

/// The domain of the AWS partition that has `region`.
pub(crate) fn domain(region: &str) -> &'static str {
    domains(region).0
}

/// The domain under which services other than S3 also take IPv6.
pub(crate) fn dual_stack_domain(region: &str) -> Result<&'static str> {
    let lacking = || invalid_config(format!("`{region}` lacks `use_dualstack_endpoint`"));
    Some(domains(region).1)
        .filter(|domain| !domain.is_empty())
        .ok_or_else(lacking)
}

fn domains(region: &str) -> (&'static str, &'static str) {
    const PARTITIONS: &[(&str, (&str, &str))] = &[
        ("cn-", ("amazonaws.com.cn", "api.amazonwebservices.com.cn")),
        ("eusc-", ("amazonaws.eu", "api.amazonwebservices.eu")),
        ("eu-isoe-", ("cloud.adc-e.uk", "")),
        ("us-iso-", ("c2s.ic.gov", "api.aws.ic.gov")),
        ("us-isob-", ("sc2s.sgov.gov", "api.aws.scloud")),
        ("us-isof-", ("csp.hci.ic.gov", "")),
    ];
    let partition = PARTITIONS.iter().find(|(p, _)| region.starts_with(p));
    partition.map_or(("amazonaws.com", "api.aws"), |(_, domains)| *domains)
}

/// A region goes into a host name, so it must be one label of it.
fn is_region(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    (1..=63).contains(&name.len()) && name.chars().all(is_allowed)
}
