//! What a backend says about its service.

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use storage_core::{Key, Location, Properties, Result, async_trait};
use url::Url;

use crate::{ErrorTable, Source};

/// The credentials, signatures and errors of one bucket or container.
#[async_trait]
pub trait Cloud: Send + Sync + 'static {
    /// What requests are signed with.
    type Credential: Send + Sync + Unpin + 'static;

    /// The service's schemes, in lower case. A prefix that a catalog vends may use any of them.
    const SCHEMES: &'static [&'static str];

    /// The service's own properties, which choose its [`Authority`](storage_core::Authority).
    const KEYS: &'static [Key];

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

    /// Whether `other`, which has one of [`SCHEMES`](Self::SCHEMES), is in the store at `root`.
    fn is_same_store(&self, root: &Location, other: &Location) -> bool {
        root.authority() == other.authority()
    }

    /// The region to name to a [`RequestSigner`](storage_core::RequestSigner). A service that
    /// gives `None` never uses one.
    fn signing_region(&self) -> Option<String> {
        None
    }
}

/// The settings that only some services have. They win over the `http.*` properties.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Settings {
    /// Send requests unsigned where the environment would be searched for a credential.
    pub anonymous_by_default: bool,
    /// The proxy for all requests.
    pub proxy: Option<Url>,
    /// How long a connection may take to open.
    pub connect_timeout: Option<Duration>,
    /// A setting's name, and the file of authorities that it gives, for want of `http.ca-file`.
    pub ca_file: Option<(&'static str, PathBuf)>,
}

// The proxy's URL can hold a password.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("anonymous_by_default", &self.anonymous_by_default)
            .field("connect_timeout", &self.connect_timeout)
            .finish_non_exhaustive()
    }
}
