//! The URLs of a bucket and its objects.

use reqsign_aws_v4::S3ExpressSessionConfig;
use storage_cloud::wire;
use storage_core::{Error, ErrorKind, Properties, Result};
use url::{Host, Position, Url};

use crate::environment::{Environment, is_true};
use crate::errors::invalid_config;
use crate::keys;
use crate::region;

pub(crate) const MAX_KEY_BYTES: usize = 1024;

/// How a bucket is reached.
#[derive(Debug)]
pub(crate) struct Address {
    bucket: String,
    /// A store other than AWS's regional service.
    endpoint: Option<Url>,
    variant: Variant,
    is_virtual: bool,
}

/// Which of AWS's hosts to use, where no endpoint is set.
#[derive(Debug, Default)]
struct Variant {
    is_fips: bool,
    is_dual_stack: bool,
    is_accelerated: bool,
}

impl Address {
    pub(crate) fn new(
        bucket: &str,
        properties: &Properties,
        environment: &Environment,
    ) -> Result<Self> {
        check_bucket(bucket)?;
        let endpoint = endpoint(properties, environment)?;
        let url = endpoint.as_ref().map(|(_, url)| url);
        let variant = url.map_or_else(|| Variant::of(environment), |_| Variant::default());
        // A dot would put the host outside a wildcard certificate.
        let fits_certificate = !bucket.contains('.') || url.is_some_and(|u| u.scheme() == "http");
        let host = url.and_then(Url::host_str).unwrap_or_default();
        let takes_no_path_style =
            is_express(bucket) || variant.is_accelerated || host.starts_with("s3-accelerate.");
        let is_wanted = match wants_virtual(properties)? {
            None if takes_no_path_style => Some(fits_certificate),
            None => profile_wants_virtual(environment)?.map(|wants| wants && fits_certificate),
            given => given,
        };
        if let Some((setting, url)) = &endpoint {
            refuse_bucket_in_endpoint(bucket, setting, url, is_wanted.is_some())?;
        }
        let is_virtual = is_wanted.unwrap_or(url.is_none() && fits_certificate)
            && url.is_none_or(|url| matches!(url.host(), Some(Host::Domain(_))))
            && fits_host_name(bucket);
        if variant.is_accelerated && (variant.is_fips || !is_virtual || is_express(bucket)) {
            return Err(invalid_config(
                "`use_accelerate_endpoint` cannot go with FIPS, path style, a dot in the \
                 bucket's name or a directory bucket",
            ));
        }
        Ok(Self {
            bucket: bucket.to_owned(),
            endpoint: endpoint.map(|(_, url)| url),
            variant,
            is_virtual,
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

    /// The URL for calls on no bucket.
    pub(crate) fn service_url(&self, region: &str) -> Result<String> {
        let (base, names_bucket) = self.base(region)?;
        Ok(match names_bucket {
            true => base.replacen(&format!("://{}.", self.bucket), "://", 1) + "/",
            false => base + "/",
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
            None => ("https", self.variant.host(bucket, region)?),
        };
        let is_zonal = self.endpoint.is_none() && self.is_express();
        Ok(match self.is_virtual || is_zonal {
            true => (format!("{scheme}://{bucket}.{host}"), true),
            false => (format!("{scheme}://{host}"), false),
        })
    }
}

impl Variant {
    fn of(environment: &Environment) -> Self {
        Self {
            is_fips: environment.uses_fips(),
            is_dual_stack: environment.uses_dual_stack()
                || is_true(environment.of_s3("use_dualstack_endpoint")),
            is_accelerated: is_true(environment.of_s3("use_accelerate_endpoint")),
        }
    }

    fn host(&self, bucket: &str, region: &str) -> Result<String> {
        if region.starts_with("cn-") && (self.is_fips || self.is_accelerated) {
            let why = "China's regions lack `use_fips_endpoint` and `use_accelerate_endpoint`";
            return Err(invalid_config(why));
        }
        let fips = if self.is_fips { "-fips" } else { "" };
        let stack = if self.is_dual_stack { ".dualstack" } else { "" };
        let domain = region::domain(region);
        Ok(if is_express(bucket) {
            let zone = zone(bucket, region)?;
            format!("s3express{fips}-{zone}{stack}.{region}.{domain}")
        } else if self.is_accelerated {
            format!("s3-accelerate{stack}.{domain}")
        } else {
            format!("s3{fips}{stack}.{region}.{domain}")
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

fn zone(bucket: &str, region: &str) -> Result<String> {
    // An access point names its zone as a bucket does, but reqsign knows only buckets.
    match S3ExpressSessionConfig::from_bucket(bucket.replace("--xa-s3", "--x-s3"), region) {
        Ok(config) => Ok(config.zone_id().to_owned()),
        Err(_) => Err(invalid_config(format!(
            "this directory bucket names no zone of `{region}`: set `s3.region` or `s3.endpoint`"
        ))),
    }
}

/// The endpoint, and the setting that gives it.
fn endpoint(
    properties: &Properties,
    environment: &Environment,
) -> Result<Option<(&'static str, Url)>> {
    let Some(url) = properties.url(&keys::S3_ENDPOINT)? else {
        return environment.s3_endpoint();
    };
    wire::check_endpoint("s3.endpoint", &url)?;
    Ok(Some(("s3.endpoint", url)))
}

/// With the bucket's own URL for an endpoint, a store would put the bucket's name before each key.
fn refuse_bucket_in_endpoint(
    bucket: &str,
    setting: &str,
    url: &Url,
    has_style: bool,
) -> Result<()> {
    let host = url.domain().unwrap_or_default();
    let is_in_path = url.path().trim_end_matches('/').rsplit('/').next() == Some(bucket);
    let hint = match host.strip_prefix(bucket).and_then(|h| h.strip_prefix('.')) {
        _ if is_in_path => "",
        Some(rest)
            if ["s3.", "s3-", "s3express-"]
                .iter()
                .any(|s| rest.starts_with(s)) =>
        {
            ""
        }
        // A server can share a bucket's name, as a Kubernetes service often does.
        Some(rest) if !has_style && !rest.split('.').any(|label| label == "svc") => {
            ", or set `s3.path-style-access=true` if the server only shares its name"
        }
        _ => return Ok(()),
    };
    Err(invalid_config(format!(
        "`{setting}` must be the store's URL, not the bucket's: take `{bucket}` out of it{hint}"
    )))
}

fn profile_wants_virtual(environment: &Environment) -> Result<Option<bool>> {
    let style = environment.of_s3("addressing_style");
    match style.as_ref().map(|style| &*style.value) {
        None | Some("auto") => Ok(None),
        Some("virtual") => Ok(Some(true)),
        Some("path") => Ok(Some(false)),
        Some(_) => Err(invalid_config(
            "the profile's `addressing_style` must be `auto`, `virtual` or `path`",
        )),
    }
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
