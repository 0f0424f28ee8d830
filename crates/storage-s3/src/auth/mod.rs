//! Who the caller is, and how a request proves it.

mod ambient;
mod catalog;
mod container;
mod form;
mod process;
mod profile;
mod role;
mod sso;
mod static_keys;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue};
use reqsign_aws_v4::{Credential, RequestSigner};
use reqsign_core::SignRequest;
use storage_cloud::reqsign::{misconfigured, signing_context, signing_error, timestamp};
use storage_cloud::{Cloud, ErrorTable, Settings, Source, wire};
use storage_core::{Properties, Result, Secret, async_trait};

use self::role::{Role, TokenService};
use crate::config::expand;
use crate::environment::{Environment, Setting};
use crate::errors::{ERRORS, invalid_config};
use crate::keys;
use crate::options::header_value;
use crate::region::Region;

/// What a place to look for a credential gives.
type Found = reqsign_core::Result<Option<Credential>>;

/// What the shared transport needs to know of S3.
#[derive(Debug)]
pub(crate) struct Aws {
    region: Arc<Region>,
    /// The region that was set, which the token service uses wherever the bucket is.
    home_region: Option<String>,
    service: &'static str,
    environment: Arc<Environment>,
}

impl Aws {
    pub(crate) fn new(
        region: Arc<Region>,
        home_region: Option<String>,
        is_express: bool,
        environment: Arc<Environment>,
    ) -> Self {
        Self {
            region,
            home_region,
            service: if is_express { "s3express" } else { "s3" },
            environment,
        }
    }

    /// Signs in the headers, or with `valid_for` in the query.
    pub(crate) async fn sign_for(
        &self,
        head: &mut Parts,
        credential: &Credential,
        valid_for: Option<Duration>,
    ) -> Result<()> {
        let signer = RequestSigner::new(self.service, &self.region.current());
        sign(
            &signer.with_standard_session_token(),
            head,
            credential,
            valid_for,
        )
        .await
    }

    fn token_service(&self, properties: &Properties) -> Result<TokenService> {
        let environment = self.environment.clone();
        TokenService::new(properties, self.home_region.as_deref(), environment)
    }

    fn with_role(
        &self,
        source: Source<Credential>,
        properties: &Properties,
    ) -> Result<Source<Credential>> {
        let Some(role) = Role::from_properties(properties)? else {
            return Ok(source);
        };
        let service = self.token_service(properties)?;
        Ok(source.exchange("assume role", move |context, base| {
            let (role, service) = (role.clone(), service.clone());
            async move { service.assume(&context, &role, &base).await }
        }))
    }
}

#[async_trait]
impl Cloud for Aws {
    type Credential = Credential;
    const ERRORS: ErrorTable = ERRORS;

    fn explicit(&self, properties: &Properties) -> Result<Option<Source<Credential>>> {
        let Some(credential) = access_key(properties)? else {
            return Ok(None);
        };
        self.with_role(Source::fixed(credential), properties)
            .map(Some)
    }

    fn ambient(&self, properties: &Properties) -> Result<Source<Credential>> {
        let service = self.token_service(properties)?;
        let sources = ambient::sources(properties, &self.environment, service)?;
        self.with_role(sources, properties)
    }

    fn expires_at(credential: &Credential) -> Option<SystemTime> {
        credential.expires_in.map(|time| time.as_system_time())
    }

    fn identity(credential: &Credential) -> Option<Secret> {
        let (id, secret) = (&credential.access_key_id, &credential.secret_access_key);
        let token = credential.session_token.as_deref().unwrap_or_default();
        Some(format!("{id}\n{secret}\n{token}").into())
    }

    async fn sign(&self, head: &mut Parts, credential: &Credential) -> Result<()> {
        self.sign_for(head, credential, None).await
    }

    fn signing_region(&self) -> Option<String> {
        Some(self.region.current().to_string())
    }
}

pub(crate) fn settings(properties: &Properties, environment: &Environment) -> Result<Settings> {
    let signer = properties.text(&keys::S3_SIGNER)?;
    if let Some(name) = signer.filter(|name| !name.eq_ignore_ascii_case("S3V4RestSigner"))
        && !properties.contains(&keys::S3_REMOTE_SIGNING_ENABLED)
    {
        let why = format!("`s3.signer` must be `S3V4RestSigner`, not `{name:.80}`");
        return Err(crate::errors::invalid_config(why));
    }
    let mut settings = Settings::default();
    settings.older_signer_keys = Some([keys::S3_SIGNER_URI, keys::S3_SIGNER_ENDPOINT]);
    settings.transport.proxy = properties.url(&keys::S3_PROXY)?;
    settings.transport.connect_timeout = properties.duration(&keys::S3_CONNECT_TIMEOUT)?;
    if let Some(Setting { name, value }) = environment.ca_bundle() {
        settings.transport.ca_file = Some((name, expand(name, &value)?));
    }
    Ok(settings)
}

async fn sign(
    signer: &RequestSigner,
    head: &mut Parts,
    credential: &Credential,
    valid_for: Option<Duration>,
) -> Result<()> {
    // The cache decides when a credential is too old; reqsign would refuse its last seconds.
    let credential = Credential {
        expires_in: None,
        ..credential.clone()
    };
    let as_given = collapse_spaces(&mut head.headers);
    signer
        .sign_request(signing_context(), head, Some(&credential), valid_for)
        .await
        .map_err(signing_error)?;
    for (name, value) in as_given {
        head.headers.insert(name, value);
    }
    Ok(())
}

fn bad_setting(error: storage_core::Error) -> reqsign_core::Error {
    misconfigured(error.message())
}

fn access_key(properties: &Properties) -> Result<Option<Credential>> {
    let id = properties.text(&keys::S3_ACCESS_KEY_ID)?;
    let secret = properties.text(&keys::S3_SECRET_ACCESS_KEY)?;
    let token = properties.text(&keys::S3_SESSION_TOKEN)?;
    let (id, secret) = match (id, secret, token) {
        (Some(id), Some(secret), _) => (id, secret),
        (None, None, None) => return Ok(None),
        (None, ..) => return Err(half_a_key("s3.access-key-id")),
        (Some(_), None, _) => return Err(half_a_key("s3.secret-access-key")),
    };
    header_value(&keys::S3_ACCESS_KEY_ID, id)?;
    header_value(&keys::S3_SESSION_TOKEN, token.unwrap_or_default())?;
    let expiry = wire::expiry_ms(properties, &keys::S3_SESSION_TOKEN_EXPIRES_AT)?;
    Ok(Some(Credential {
        access_key_id: id.to_owned(),
        secret_access_key: secret.to_owned(),
        session_token: token.map(str::to_owned),
        expires_in: expiry.map(timestamp),
    }))
}

fn half_a_key(missing: &str) -> storage_core::Error {
    invalid_config(format!(
        "part of an access key is set, but `{missing}` is not"
    ))
}

/// Signature Version 4 signs a run of spaces in a header as one space, and reqsign does not.
/// Gives the headers that were changed, as they were.
fn collapse_spaces(headers: &mut HeaderMap) -> Vec<(HeaderName, HeaderValue)> {
    let mut as_given = Vec::new();
    for (name, value) in headers.iter_mut() {
        if !value.as_bytes().windows(2).any(|pair| pair == b"  ") {
            continue;
        }
        let mut bytes = value.as_bytes().to_vec();
        bytes.dedup_by(|next, kept| *next == b' ' && *kept == b' ');
        if let Ok(collapsed) = HeaderValue::from_bytes(&bytes) {
            as_given.push((name.clone(), std::mem::replace(value, collapsed)));
        }
    }
    as_given
}
