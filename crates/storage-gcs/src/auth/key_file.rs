//! Google's credential files.
//!
//! `reqsign` reads these too, but ignores their `token_uri`, and its errors can quote them. So
//! this picks the provider for a file's type, and says what is wrong without a word of the file.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqsign_core::{Context, FileRead, ProvideCredential};
use reqsign_google::{
    AuthorizedUserCredentialProvider, Credential, FileCredentialProvider, OAuth2Credentials,
    ServiceAccount, ServiceAccountTokenCredentialProvider,
};
use serde_json::Value;
use storage_cloud::reqsign::{HIDDEN_URL, intercepted, misconfigured, redirected};
use storage_core::{Bytes, Secret};

use super::iam::Impersonation;
use super::{Found, Purpose};

const GOOGLE_TOKEN_URI: &str = "https://oauth2.googleapis.com/token";

/// The path under which `reqsign` is shown a file that is held in memory.
const HELD_PATH: &str = "<external account>";

/// The header that carries an external account's subject token URL past `reqsign`'s log.
const URL_HEADER: &str = "x-storage-url";

pub(super) enum KeyFile {
    ServiceAccount(ServiceAccount, String),
    User(OAuth2Credentials, String),
    External(Secret),
    Impersonated(Box<Self>, Impersonation),
}

pub(super) async fn load(context: Context, path: String, purpose: Purpose) -> Found {
    // This is easily done, and the "path" must then not be quoted.
    if path.trim_start().starts_with('{') || KeyFile::from_property(&path).is_ok() {
        return Err(misconfigured(
            "it must be a path; a file's content goes in `gcs.credentials-json`",
        ));
    }
    let expanded = context.expand_home_dir(&path);
    let content = context
        .file_read(expanded.as_deref().unwrap_or(&path))
        .await?;
    KeyFile::from_file(&path, &content)?
        .credential(&context, purpose)
        .await
}

impl KeyFile {
    /// From JSON, or JSON in base64. The error goes on from the property's name.
    pub(super) fn from_property(text: &str) -> Result<Self, String> {
        let unwrapped: String = text.split_ascii_whitespace().collect();
        match BASE64_STANDARD.decode(unwrapped) {
            Ok(json) => Self::parse(&json),
            Err(_) => Self::parse(text.as_bytes()),
        }
    }

    pub(super) fn from_file(path: &str, content: &[u8]) -> reqsign_core::Result<Self> {
        Self::parse(content).map_err(|why| misconfigured(format!("`{path}` {why}")))
    }

    fn parse(json: &[u8]) -> Result<Self, String> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let value = serde_json::from_slice(json).map_err(|error| {
            format!(
                "is not JSON (line {}, column {})",
                error.line(),
                error.column()
            )
        })?;
        Self::from_value(&value)
    }

    fn from_value(file: &Value) -> Result<Self, String> {
        let field = |name: &str| match file[name].as_str() {
            Some(text) if !text.is_empty() => Ok(text.to_owned()),
            _ => Err(format!("has no `{name}`")),
        };
        let token_uri = field("token_uri").unwrap_or_else(|_| GOOGLE_TOKEN_URI.to_owned());
        match field("type")?.as_str() {
            "service_account" => {
                let account = ServiceAccount {
                    private_key: field("private_key")?,
                    client_email: field("client_email")?,
                };
                Ok(Self::ServiceAccount(account, token_uri))
            }
            "authorized_user" => {
                let user = OAuth2Credentials {
                    client_id: field("client_id")?,
                    client_secret: field("client_secret")?,
                    refresh_token: field("refresh_token")?,
                };
                Ok(Self::User(user, token_uri))
            }
            "external_account" => {
                for name in ["audience", "subject_token_type", "token_url"] {
                    field(name)?;
                }
                if !file["credential_source"].is_object() {
                    return Err("has no `credential_source`".to_owned());
                }
                Ok(Self::External(with_hidden_url(file).to_string().into()))
            }
            "impersonated_service_account" => {
                let own = Self::from_value(&file["source_credentials"])
                    .map_err(|why| format!("{why} in `source_credentials`"))?;
                let delegates = file["delegates"].as_array().into_iter().flatten();
                let url = field("service_account_impersonation_url")?;
                let target = Impersonation::from_url(&url, delegates.filter_map(Value::as_str))
                    .ok_or("has a malformed `service_account_impersonation_url`")?;
                Ok(Self::Impersonated(Box::new(own), target))
            }
            _ => Err(
                "has a `type` other than `service_account`, `authorized_user`, \
                      `external_account` and `impersonated_service_account`"
                    .to_owned(),
            ),
        }
    }

    pub(super) async fn credential(&self, context: &Context, purpose: Purpose) -> Found {
        match self {
            Self::ServiceAccount(account, _) if purpose == Purpose::SignedUrls => {
                Ok(Some(Credential::with_service_account(account.clone())))
            }
            Self::ServiceAccount(account, token_uri) => {
                let provider = ServiceAccountTokenCredentialProvider::new(account.clone());
                provider
                    .with_token_uri(token_uri)?
                    .provide_credential(context)
                    .await
            }
            Self::User(user, token_uri) => {
                let provider = AuthorizedUserCredentialProvider::new(user.clone());
                provider
                    .with_token_uri(token_uri)?
                    .provide_credential(context)
                    .await
            }
            // The provider that takes text logs its failures, with what they quote.
            Self::External(json) => {
                let held = HeldFile(json.clone(), context.clone());
                let context = intercepted(context, to_hidden_url).with_file_read(held);
                FileCredentialProvider::new(HELD_PATH)
                    .provide_credential(&context)
                    .await
            }
            Self::Impersonated(own, target) => {
                match Box::pin(own.credential(context, Purpose::Requests)).await? {
                    Some(own) => target.credential(context.clone(), &own).await.map(Some),
                    None => Ok(None),
                }
            }
        }
    }
}

/// `reqsign` logs the URL that it asks for a subject token, and that can hold a secret. In a
/// header it is not logged, and still has its `${VARIABLES}` filled in.
fn with_hidden_url(file: &Value) -> Value {
    let mut file = file.clone();
    let source = &mut file["credential_source"];
    let has_room = source["headers"].is_object() || source["headers"].is_null();
    // `reqsign` takes a source with both of these for AWS, whose `url` it does not log.
    let is_aws = ["environment_id", "regional_cred_verification_url"]
        .iter()
        .all(|name| source[name].is_string());
    if source["url"].is_string() && !is_aws && has_room {
        source["headers"][URL_HEADER] = std::mem::replace(&mut source["url"], HIDDEN_URL.into());
    }
    file
}

async fn to_hidden_url(
    context: Context,
    mut request: http::Request<Bytes>,
) -> reqsign_core::Result<http::Response<Bytes>> {
    if let Some(url) = request.headers_mut().remove(URL_HEADER) {
        request = redirected(request, url.to_str().unwrap_or_default())?;
    }
    context.http_send(request).await
}

/// Reads [`HELD_PATH`] from memory, and other paths as the context does.
#[derive(Debug)]
struct HeldFile(Secret, Context);

impl FileRead for HeldFile {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        match path {
            HELD_PATH => Ok(self.0.expose().into()),
            path => self.1.file_read(path).await,
        }
    }
}
