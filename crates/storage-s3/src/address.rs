//! The URLs of a bucket and its objects.

use reqsign_aws_v4::S3ExpressSessionConfig;
use storage_cloud::s3_xml::MAX_KEY_BYTES;
use storage_cloud::wire;
use storage_core::{Error, ErrorKind, Properties, Result, keys};
use url::{Host, Position, Url};

use crate::environment::{Environment, Setting};
use crate::errors::invalid_config;
use crate::region;

/// How a bucket is reached.
#[derive(Debug)]
pub(crate) struct Address {
    bucket: String,
    /// A store other than AWS's regional service.
    endpoint: Option<Url>,
    is_virtual: bool,
}

impl Address {
    pub(crate) fn new(
        bucket: &str,
        properties: &Properties,
        environment: &Environment,
    ) -> Result<Self> {
        check_bucket(bucket)?;
        let endpoint = endpoint(properties, environment)?;
        let has_named_host = endpoint
            .as_ref()
            .is_none_or(|url| matches!(url.host(), Some(Host::Domain(_))));
        // A dot would put the host outside AWS's wildcard certificate.
        let fits_certificate = endpoint.is_none() && !bucket.contains('.');
        // A directory bucket takes no path style, at any endpoint.
        let by_default = fits_certificate || is_express(bucket);
        let is_wanted = wants_virtual(properties)?.unwrap_or(by_default);
        Ok(Self {
            bucket: bucket.to_owned(),
            endpoint,
            is_virtual: is_wanted && has_named_host && fits_host_name(bucket),
        })
    }

    pub(crate) fn bucket(&self) -> &str {
        &self.bucket
    }

    pub(crate) fn endpoint(&self) -> Option<&Url> {
        self.endpoint.as_ref()
    }

    /// Whether this is an S3 Express directory bucket, or an access point of one.
    pub(crate) fn is_express(&self) -> bool {
        is_express(&self.bucket)
    }

    /// Whether the store is Amazon's own, at whichever of its endpoints.
    pub(crate) fn is_aws(&self) -> bool {
        let domains = [".amazonaws.com", ".amazonaws.com.cn", ".api.aws"];
        let host = self.endpoint.as_ref().and_then(Url::host_str);
        host.is_none_or(|host| domains.iter().any(|domain| host.ends_with(domain)))
    }

    /// Whether the endpoint is Cloudflare R2's.
    pub(crate) fn is_r2(&self) -> bool {
        let host = self.endpoint.as_ref().and_then(Url::host_str);
        host.is_some_and(|host| host.ends_with(".r2.cloudflarestorage.com"))
    }

    /// The URL for calls on the bucket itself.
    pub(crate) fn bucket_url(&self, region: &str) -> Result<String> {
        let (base, names_bucket) = self.base(region)?;
        Ok(match names_bucket {
            true => format!("{base}/"),
            false => format!("{base}/{}", self.bucket),
        })
    }

    pub(crate) fn object_url(&self, region: &str, key: &str) -> Result<String> {
        let key = escape_key(key)?;
        let (base, names_bucket) = self.base(region)?;
        Ok(match names_bucket {
            true => format!("{base}/{key}"),
            false => format!("{base}/{}/{key}", self.bucket),
        })
    }

    /// The start of every URL, and whether its host names the bucket.
    fn base(&self, region: &str) -> Result<(String, bool)> {
        let bucket = &self.bucket;
        let (scheme, host) = match &self.endpoint {
            Some(url) => {
                let host = url[Position::BeforeHost..].trim_end_matches('/');
                (url.scheme(), host.to_owned())
            }
            None if self.is_express() => return Ok((zonal_endpoint(bucket, region)?, true)),
            None => ("https", format!("s3.{region}.{}", region::domain(region))),
        };
        Ok(match self.is_virtual {
            true => (format!("{scheme}://{bucket}.{host}"), true),
            false => (format!("{scheme}://{host}"), false),
        })
    }
}

/// A key as it goes in a path.
pub(crate) fn escape_key(key: &str) -> Result<String> {
    if key.len() <= MAX_KEY_BYTES {
        return wire::escape_key(key);
    }
    let why = format!(
        "the key has {} bytes, and S3 allows {MAX_KEY_BYTES}",
        key.len()
    );
    Err(Error::new(ErrorKind::InvalidLocation, why))
}

fn is_express(bucket: &str) -> bool {
    bucket.ends_with("--x-s3") || bucket.ends_with("--xa-s3")
}

fn zonal_endpoint(bucket: &str, region: &str) -> Result<String> {
    // An access point names its zone as a bucket does, but reqsign knows only buckets.
    match S3ExpressSessionConfig::from_bucket(bucket.replace("--xa-s3", "--x-s3"), region) {
        Ok(config) => {
            let (zone, domain) = (config.zone_id(), region::domain(region));
            Ok(format!(
                "https://{bucket}.s3express-{zone}.{region}.{domain}"
            ))
        }
        Err(_) => Err(invalid_config(format!(
            "this directory bucket names no zone of `{region}`: set `s3.region` or `s3.endpoint`"
        ))),
    }
}

fn endpoint(properties: &Properties, environment: &Environment) -> Result<Option<Url>> {
    let (name, url) = match (properties.url(&keys::S3_ENDPOINT)?, environment.endpoint()) {
        (Some(url), _) => ("s3.endpoint", url),
        (None, Some(Setting { name, value })) => {
            let invalid = |_| invalid_config(format!("`{name}` must be a URL"));
            (name, Url::parse(&value).map_err(invalid)?)
        }
        (None, None) => return Ok(None),
    };
    wire::check_endpoint(name, &url)?;
    Ok(Some(url))
}

fn wants_virtual(properties: &Properties) -> Result<Option<bool>> {
    let path_style = properties.flag(&keys::S3_PATH_STYLE_ACCESS)?;
    let forced = properties.flag(&keys::S3_FORCE_VIRTUAL_ADDRESSING)?;
    match (path_style, forced) {
        (Some(true), Some(true)) => Err(invalid_config(
            "`s3.path-style-access` and `s3.force-virtual-addressing` are both on",
        )),
        (Some(path_style), _) => Ok(Some(!path_style)),
        (None, forced) => Ok(forced),
    }
}

/// Allows the names of old AWS buckets and of look-alikes, but nothing that could change the
/// meaning of a URL.
fn check_bucket(name: &str) -> Result<()> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
    let why = if name.is_empty() {
        "no bucket is named; write `s3://bucket/key`"
    } else if name.len() > 255 || !name.chars().all(is_allowed) || name.starts_with('.') {
        "a bucket's name is up to 255 letters, digits, `-`, `_` and inner dots; \
         a host and port go in `s3.endpoint`"
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::InvalidLocation, why))
}

/// Host names ignore case, so a name with capitals would reach another bucket.
fn fits_host_name(bucket: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let is_label = |label: &str| {
        let has_clean_ends = !label.starts_with('-') && !label.ends_with('-');
        !label.is_empty() && has_clean_ends && label.chars().all(is_allowed)
    };
    bucket.len() <= 63 && bucket.split('.').all(is_label)
}
