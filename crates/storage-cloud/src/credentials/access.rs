//! Choosing how a backend's requests are authorized. One way is chosen, and never another when that
//! one fails.

use std::sync::Arc;

use storage_core::{
    AuthMethod, Context, Error, ErrorKind, Location, Properties, Result, async_trait, keys,
};
use storage_http::{CredentialFormat, Expiring, StoreCredentials, Transport};

use crate::signer::{CatalogSigner, Signer};
use crate::{Cloud, Settings};

pub(crate) enum Access<C> {
    Anonymous,
    Signer(Signer),
    Credentials(StoreCredentials<C>),
}

impl<C: Send + Sync + Unpin + 'static> Access<C> {
    pub(crate) fn select<K: Cloud<Credential = C>>(
        context: &Context,
        cloud: &Arc<K>,
        settings: &Settings,
        transport: &Transport,
    ) -> Result<Self> {
        let format = Format(cloud.clone(), transport.clone());
        if let Some(credentials) = StoreCredentials::open(context, transport, format)? {
            return Ok(Self::Credentials(credentials));
        }
        let properties = &context.properties;
        let source = match (AuthMethod::of(context)?, context.signer.clone()) {
            (AuthMethod::Signer, Some(signer)) => {
                return Ok(Self::Signer(Signer::User(signer, transport.clone())));
            }
            (AuthMethod::CatalogSigner, _) => {
                let signer = CatalogSigner::open(context, settings, transport)?;
                return Ok(Self::Signer(Signer::Catalog(signer)));
            }
            (AuthMethod::Anonymous, _) => return Ok(Self::Anonymous),
            (AuthMethod::Own, _) => match cloud.explicit(properties)? {
                Some(source) => source,
                None if settings.anonymous_by_default => return Ok(Self::Anonymous),
                None if properties.flag(&keys::USE_ENVIRONMENT)? == Some(false) => {
                    let why = "none in the properties, and `credentials.use-environment` is off";
                    return Err(Error::new(ErrorKind::CredentialsMissing, why));
                }
                None => cloud.ambient(properties)?,
            },
            _ => {
                let why = "the properties name a signer that the context lacks";
                return Err(Error::new(ErrorKind::InvalidConfig, why));
            }
        };
        if let Some(fixed) = source.as_fixed().map(expiring::<K>) {
            return Ok(Self::Credentials(StoreCredentials::fixed(fixed)));
        }
        // Buckets with the same settings share the result of a chain.
        let properties: Vec<_> = properties.iter().collect();
        let name = format!(
            "chain {:?}",
            (&context.schemes, cloud.account(), properties)
        );
        let (source, transport) = (Arc::new(source), transport.clone());
        let fetch = move || {
            let (source, transport) = (source.clone(), transport.clone());
            async move { source.load(&transport).await.map(expiring::<K>) }
        };
        StoreCredentials::fetched(context, &name, fetch).map(Self::Credentials)
    }
}

/// The credentials in the context's properties, or else the environment's, for calls to another
/// service than a store.
#[doc(hidden)]
pub fn own_credentials<K: Cloud>(
    context: &Context,
    cloud: &Arc<K>,
    transport: &Transport,
) -> Result<StoreCredentials<K::Credential>> {
    match Access::select(context, cloud, &Settings::default(), transport)? {
        Access::Credentials(credentials) => Ok(credentials),
        _ => Err(ErrorKind::CredentialsMissing.into()),
    }
}

struct Format<K>(Arc<K>, Transport);

#[async_trait]
impl<K: Cloud> CredentialFormat for Format<K> {
    type Credential = K::Credential;

    fn read(&self, properties: &Properties) -> Result<Option<Expiring<Arc<K::Credential>>>> {
        let source = self.0.explicit(properties)?;
        Ok(source
            .and_then(|source| source.as_fixed())
            .map(expiring::<K>))
    }

    async fn load(&self, properties: &Properties) -> Result<Option<Expiring<Arc<K::Credential>>>> {
        Ok(match self.0.explicit(properties)? {
            Some(source) => Some(expiring::<K>(source.load(&self.1).await?)),
            None => None,
        })
    }

    fn account(&self) -> &str {
        self.0.account()
    }

    fn is_same_store(&self, root: &Location, other: &Location) -> bool {
        self.0.is_same_store(root, other)
    }
}

fn expiring<K: Cloud>(value: Arc<K::Credential>) -> Expiring<Arc<K::Credential>> {
    let expires_at = K::expires_at(&value);
    Expiring { value, expires_at }
}
