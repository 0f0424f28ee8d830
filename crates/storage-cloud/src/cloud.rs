//! What a backend says about its service.

use std::time::SystemTime;

use storage_core::{Context, Key, Location, Properties, Result, Secret, async_trait};
use storage_http::TransportSettings;

use crate::{ErrorTable, Source};

/// The credentials, signatures and errors of one bucket or container.
#[async_trait]
pub trait Cloud: Send + Sync + 'static {
    /// What requests are signed with.
    type Credential: Send + Sync + Unpin + 'static;

    /// How the service's refusals map to kinds.
    const ERRORS: ErrorTable;

    /// The credential that `properties` spell out, or `None` if they hold none. Half of one is
    /// `InvalidConfig`. Must do no I/O.
    ///
    /// This reads the handle's properties, a provider's answer and each vended configuration.
    fn explicit(&self, properties: &Properties) -> Result<Option<Source<Self::Credential>>>;

    /// The places in the environment to look, when nothing else applies. Must do no I/O.
    fn ambient(&self, properties: &Properties) -> Result<Source<Self::Credential>>;

    /// When `credential` runs out, if that is known.
    fn expires_at(credential: &Self::Credential) -> Option<SystemTime>;

    /// `credential` as text that no other has, for [`Backend::identity`](storage_core::Backend::identity).
    fn identity(credential: &Self::Credential) -> Option<Secret> {
        let _ = credential;
        None
    }

    /// Signs a request. `Content-Length` is set if there is a body, and on every PUT and POST.
    async fn sign(
        &self,
        head: &mut http::request::Parts,
        credential: &Self::Credential,
    ) -> Result<()>;

    /// The account, where credentials depend on it. Backends share a cached credential only if
    /// their accounts and properties are equal.
    fn account(&self) -> &str {
        ""
    }

    /// Whether `other`, which has one of the service's schemes, is in the store at `root`.
    fn is_same_store(&self, root: &Location, other: &Location) -> bool {
        root.authority() == other.authority()
    }

    /// The region to name to a [`RequestSigner`](storage_core::RequestSigner).
    fn signing_region(&self) -> Option<String> {
        None
    }
}

/// The settings that only some services have.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Settings {
    /// Send requests unsigned where the environment would be searched for a credential.
    pub anonymous_by_default: bool,
    /// Its own proxy, timeout and certificates.
    pub transport: TransportSettings,
    /// Its older names for `signer.uri` and `signer.endpoint`.
    pub older_signer_keys: Option<[Key; 2]>,
}

/// A cloud's `own` keys, and those that every cloud reads.
pub fn with_shared_keys(own: &[Key]) -> Vec<Key> {
    [own, storage_http::keys::HTTP, storage_core::keys::CATALOG].concat()
}

/// `context` with a bucket named, to open a client for a call that is about no bucket.
pub fn with_any_bucket(context: &Context) -> Result<Context> {
    let mut context = context.clone();
    context.root = format!("{}://any-bucket/", context.root.scheme()).parse()?;
    Ok(context)
}
