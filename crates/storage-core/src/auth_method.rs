//! How a backend authorizes its requests, by the roles of its keys.

use crate::properties::ValueType;
use crate::{Context, Key, Properties, Result, Role, keys};

/// A way for a backend to authorize its requests. Of those that are set up, it uses the first here
/// and no other.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum AuthMethod {
    /// The user's [`RequestSigner`](crate::RequestSigner).
    Signer,
    /// A catalog that signs each request.
    CatalogSigner,
    /// None: requests go unsigned.
    Anonymous,
    /// The user's [`CredentialProvider`](crate::CredentialProvider).
    Provider,
    /// A catalog that renews credentials, at the endpoint in the property of this name.
    Vended(String),
    /// The credential in the properties, or else the environment's.
    Own,
}

impl AuthMethod {
    /// The one for the backend that is being opened. Only a backend with a key for
    /// [`Role::RemoteSigning`] is given a signer.
    pub fn of(context: &Context) -> Result<Self> {
        let has_signer = context.signer.is_some() && can_sign(&context.keys);
        let in_code = [
            has_signer.then_some(Self::Signer),
            context.credential_provider.as_ref().map(|_| Self::Provider),
        ];
        let named = Self::chosen_by(&context.properties, &context.keys)?;
        Ok(in_code.into_iter().flatten().fold(named, Ord::min))
    }

    /// The one that `properties` choose for a backend that declares `declared`.
    pub fn chosen_by(properties: &Properties, declared: &[Key]) -> Result<Self> {
        let is_named = |key: &Key| properties.get(key.name()).is_some();
        let first_set = |role: Role| role.among(declared).find(|key| properties.contains(key));
        let flag = |role| first_set(role).map_or(Ok(None), |key| properties.flag(key));
        let catalog_signs = match first_set(Role::RemoteSigning) {
            Some(key) if key.value == ValueType::Flag => properties.flag(key)? == Some(true),
            // A catalog may offer both ways; keys spare it a request for each of the store's.
            Some(key) if *key == keys::REMOTE_SIGNING_CONFIG => !declared
                .iter()
                .any(|key| key.is_credential() && key.is_secret() && properties.contains(key)),
            other => other.is_some(),
        };
        let spelling = |key: &Key| {
            let name = key.spellings().find(|name| properties.get(name).is_some());
            name.map(str::to_owned)
        };
        Ok(match first_set(Role::Renewal).and_then(spelling) {
            _ if is_named(&keys::CREDENTIAL_SIGNER) && can_sign(declared) => Self::Signer,
            _ if catalog_signs => Self::CatalogSigner,
            _ if flag(Role::Anonymous)? == Some(true) => Self::Anonymous,
            _ if is_named(&keys::CREDENTIAL_PROVIDER) => Self::Provider,
            Some(name) if flag(Role::RenewalSwitch)? != Some(false) => Self::Vended(name),
            _ => Self::Own,
        })
    }

    /// Whether it needs the catalog's address and token.
    pub fn calls_catalog(&self) -> bool {
        matches!(self, Self::CatalogSigner | Self::Vended(_))
    }
}

fn can_sign(declared: &[Key]) -> bool {
    Role::RemoteSigning.among(declared).next().is_some()
}
