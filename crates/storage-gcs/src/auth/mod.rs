//! Where a bucket's credential comes from. `reqsign` makes every exchange.

mod ambient;
mod iam;
mod key_file;

use std::sync::Arc;
use std::time::SystemTime;

use http::header::{AUTHORIZATION, HeaderValue};
use http::request::Parts;
use reqsign_google::{Credential, Token};
use storage_cloud::{Client, Cloud, ErrorTable, Settings, Source, wire};
use storage_core::{Context, Error, ErrorKind, Properties, Result, Secret, async_trait};

use self::iam::Impersonation;
pub(crate) use self::iam::{Iam, service_account_email};
use self::key_file::KeyFile;
use crate::endpoint::Endpoint;
use crate::errors::{ERRORS, invalid_config};
use crate::keys;

/// What a credential is wanted for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// These take a token.
    Requests,
    /// A service account's key signs these with no request at all.
    SignedUrls,
}

#[derive(Debug)]
pub(crate) struct Google(Purpose);

pub(crate) fn client(context: &Context, purpose: Purpose) -> Result<Client<Google>> {
    let properties = &context.properties;
    let given = [
        keys::GCS_TOKEN,
        keys::GCS_CREDENTIALS_JSON,
        keys::GCS_KEY_PATH,
    ];
    let given = given.iter().find(|key| properties.contains(key));
    let no_auth = properties.flag(&keys::GCS_NO_AUTH)? == Some(true);
    if let Some(key) = given.filter(|_| no_auth) {
        let why = format!("`gcs.no-auth` is on, but `{}` is set", key.name());
        return Err(invalid_config(why));
    }
    let mut settings = Settings::default();
    let allows_anonymous = properties.flag(&keys::GCS_ALLOW_ANONYMOUS)?;
    settings.anonymous_by_default = allows_anonymous
        .unwrap_or(Endpoint::find(properties)?.is_emulator)
        && !properties.contains(&keys::GCS_IMPERSONATE);
    Client::open(context, Google(purpose), settings)
}

#[async_trait]
impl Cloud for Google {
    type Credential = Credential;
    const ERRORS: ErrorTable = ERRORS;

    /// A token wins over a key, since a catalog adds the one to properties that hold the other.
    fn explicit(&self, properties: &Properties) -> Result<Option<Source<Credential>>> {
        if let Some(token) = properties.text(&keys::GCS_TOKEN)? {
            let expires_at = wire::expiry_ms(properties, &keys::GCS_TOKEN_EXPIRES_AT)?;
            if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(invalid_config(
                    "`gcs.oauth2.token` must be the token alone, with no space or line break",
                ));
            }
            return Ok(Some(Source::fixed(bearer(token, expires_at))));
        }
        let (impersonation, purpose) = self.plan(properties)?;
        let json = properties.text(&keys::GCS_CREDENTIALS_JSON)?;
        let source = match (json, properties.text(&keys::GCS_KEY_PATH)?) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => {
                return Err(invalid_config(
                    "`gcs.credentials-json` and `gcs.keypath` are both set; keep one",
                ));
            }
            (Some(json), None) => {
                let file = KeyFile::from_property(json)
                    .map_err(|why| invalid_config(format!("`gcs.credentials-json` {why}")))?;
                let file = Arc::new(file);
                Source::chain().then_with("gcs.credentials-json", move |context| {
                    let file = file.clone();
                    async move { file.credential(&context, purpose).await }
                })
            }
            (None, Some(path)) => {
                let path = path.to_owned();
                Source::chain().then_with("gcs.keypath", move |context| {
                    key_file::load(context, path.clone(), purpose)
                })
            }
        };
        Ok(Some(impersonating(source, impersonation)))
    }

    fn ambient(&self, properties: &Properties) -> Result<Source<Credential>> {
        let (impersonation, purpose) = self.plan(properties)?;
        Ok(impersonating(
            ambient::chain(properties, purpose)?,
            impersonation,
        ))
    }

    fn expires_at(credential: &Credential) -> Option<SystemTime> {
        Some(credential.token.as_ref()?.expires_at?.as_system_time())
    }

    fn identity(credential: &Credential) -> Option<Secret> {
        let token = &credential.token.as_ref()?.access_token;
        Some(format!("Bearer {token}").into())
    }

    /// `reqsign` would refuse a token with under ten seconds left, which the store still takes.
    async fn sign(&self, head: &mut Parts, credential: &Credential) -> Result<()> {
        let token = credential.token.as_ref().map(|token| &token.access_token);
        let token = token.filter(|token| !token.is_empty());
        let value = token.and_then(|token| HeaderValue::try_from(format!("Bearer {token}")).ok());
        let mut value = value.ok_or_else(|| {
            let why = "the access token is empty, or cannot go in a header";
            Error::new(ErrorKind::CredentialsInvalid, why)
        })?;
        value.set_sensitive(true);
        head.headers.insert(AUTHORIZATION, value);
        Ok(())
    }

    /// Keeps the two purposes' credentials apart in the handle's cache.
    fn account(&self) -> &str {
        match self.0 {
            Purpose::Requests => "",
            Purpose::SignedUrls => "signed URLs",
        }
    }
}

impl Google {
    /// Whom to act as, and what the caller's own credential is then needed for.
    fn plan(&self, properties: &Properties) -> Result<(Option<Impersonation>, Purpose)> {
        Ok(match Impersonation::from_properties(properties)? {
            Some(impersonation) => (Some(impersonation), Purpose::Requests),
            None => (None, self.0),
        })
    }
}

fn impersonating(
    source: Source<Credential>,
    impersonation: Option<Impersonation>,
) -> Source<Credential> {
    let Some(impersonation) = impersonation.map(Arc::new) else {
        return source;
    };
    source.exchange("impersonation", move |context, own: Arc<Credential>| {
        let impersonation = impersonation.clone();
        async move { impersonation.credential(context, &own).await }
    })
}

fn bearer(token: &str, expires_at: Option<SystemTime>) -> Credential {
    Credential::with_token(Token {
        access_token: token.to_owned(),
        expires_at: expires_at.map(storage_cloud::reqsign::timestamp),
    })
}

/// The outcome of asking one source.
type Found = reqsign_core::Result<Option<Credential>>;
