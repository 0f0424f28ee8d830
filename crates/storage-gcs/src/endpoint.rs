//! Where the service is, by the properties or by the variables that Google's own tools follow.

use storage_cloud::wire;
use storage_core::{Key, Properties, Result};
use url::Url;

use crate::errors::invalid_config;
use crate::keys;

const EMULATOR: &str = "STORAGE_EMULATOR_HOST";
const GCLOUD_OVERRIDE: &str = "CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE";
const UNIVERSE: &str = "GOOGLE_CLOUD_UNIVERSE_DOMAIN";

/// Each variable, and what comes before a value that has no scheme. The first that is set wins.
const VARIABLES: [(&str, &str); 3] = [
    (EMULATOR, "http://"),
    (GCLOUD_OVERRIDE, "https://"),
    (UNIVERSE, "https://storage."),
];

#[derive(Debug)]
pub(crate) struct Endpoint {
    /// With no slash at its end, so that a path can follow.
    pub(crate) url: String,
    /// Whether it is the emulator that the environment names, which needs no credential.
    pub(crate) is_emulator: bool,
    pub(crate) is_googles: bool,
}

impl Endpoint {
    pub(crate) fn find(properties: &Properties) -> Result<Self> {
        if let Some(url) = properties.url(&keys::GCS_ENDPOINT)? {
            return Self::at(keys::GCS_ENDPOINT.name(), &url);
        }
        for (name, start) in VARIABLES {
            let value = std::env::var_os(name).unwrap_or_default();
            let url = match value.to_string_lossy().trim() {
                "" => continue,
                url if url.contains("://") => Url::parse(url),
                host => Url::parse(&format!("{start}{host}")),
            };
            let url =
                url.map_err(|why| invalid_config(format!("`{name}` is no address: {why}")))?;
            return Self::at(name, &url);
        }
        Ok(Self {
            url: "https://storage.googleapis.com".to_owned(),
            is_emulator: false,
            is_googles: true,
        })
    }

    fn at(setting: &str, url: &Url) -> Result<Self> {
        let base = base_of(setting, url)?;
        Ok(Self {
            // Some clients are configured with the JSON API's base path.
            url: base.strip_suffix("/storage/v1").unwrap_or(&base).to_owned(),
            is_emulator: setting == EMULATOR,
            is_googles: url
                .domain()
                .is_some_and(|host| host.ends_with(".googleapis.com")),
        })
    }
}

/// The URL under `key`, with no slash at its end.
pub(crate) fn base_url(properties: &Properties, key: &Key) -> Result<Option<String>> {
    let url = properties.url(key)?;
    url.map(|url| base_of(key.name(), &url)).transpose()
}

fn base_of(setting: &str, url: &Url) -> Result<String> {
    wire::check_endpoint(setting, url)?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}
