//! A user's own source of credentials.

use std::time::SystemTime;

use async_trait::async_trait;

use crate::{Location, Properties, Result, Secret};

/// Credentials for one store, as the properties that a catalog would vend.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Credentials {
    /// The keys or token, such as `s3.access-key-id` and `s3.secret-access-key`.
    pub properties: Properties,
    /// When they run out. With no time here or in the properties, they serve until refused.
    pub expires_at: Option<SystemTime>,
}

impl Credentials {
    /// Credentials of any store, in its own properties.
    pub fn new(properties: Properties) -> Self {
        Self {
            properties,
            expires_at: None,
        }
    }

    /// An S3 access key.
    pub fn s3(access_key_id: impl Into<Secret>, secret_access_key: impl Into<Secret>) -> Self {
        Self::new(Properties::new())
            .with("s3.access-key-id", access_key_id.into())
            .with("s3.secret-access-key", secret_access_key.into())
    }

    /// Adds the session token of a temporary S3 key.
    #[must_use]
    pub fn with_session_token(self, token: impl Into<Secret>) -> Self {
        self.with("s3.session-token", token.into())
    }

    /// A GCS OAuth2 access token.
    pub fn gcs_token(token: impl Into<Secret>) -> Self {
        Self::new(Properties::new()).with("gcs.oauth2.token", token.into())
    }

    /// An Azure shared access signature.
    pub fn azure_sas(token: impl Into<Secret>) -> Self {
        Self::new(Properties::new()).with("adls.sas-token", token.into())
    }

    /// An Azure OAuth2 access token.
    pub fn azure_token(token: impl Into<Secret>) -> Self {
        Self::new(Properties::new()).with("adls.token", token.into())
    }

    /// Says when they run out, so that they are renewed before then.
    #[must_use]
    pub fn expiring_at(mut self, time: SystemTime) -> Self {
        self.expires_at = Some(time);
        self
    }

    fn with(mut self, name: &str, value: Secret) -> Self {
        self.properties.set(name, value.expose());
        self
    }
}

/// Gives fresh credentials on demand. Backends cache the answer, renew it before it expires,
/// and share one call among concurrent requests.
///
/// A closure from a [`Location`] to a future is a provider.
#[async_trait]
pub trait CredentialProvider: Send + Sync + 'static {
    /// Credentials for the store at `root`, which has a scheme and an authority but no key.
    async fn credentials(&self, root: &Location) -> Result<Credentials>;
}

#[async_trait]
impl<F, Fut> CredentialProvider for F
where
    F: Fn(Location) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Credentials>> + Send,
{
    async fn credentials(&self, root: &Location) -> Result<Credentials> {
        self(root.clone()).await
    }
}
