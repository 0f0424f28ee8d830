//! What the processes of a Ballista cluster agree on, and the client's part.

use std::fmt;
use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder};
use storage_io::{Error, ErrorKind, Result, Storage};

use crate::registry::{Schemes, external};
use crate::runtime::limited_runtime;
use crate::seal::{Key, Purpose};
use crate::setting::HandleSetting;

const KEY_VARIABLE: &str = "STORAGE_CLUSTER_KEY";

/// Sets up the clients, scheduler and executors of a Ballista cluster, so that each query runs
/// with the handle of the client that sent it.
///
/// Ballista logs a session's settings, so the handle travels sealed with a key that all of these
/// processes share. Whoever has the key is trusted: a handle names endpoints, files and profiles
/// for the executors to use.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) key: Arc<Key>,
    pub(crate) allowed_schemes: Schemes,
    pub(crate) lends_own_credentials: bool,
}

impl Cluster {
    /// The largest handle that travels, in bytes of [`Storage::to_bytes`]. It goes with each task.
    pub const MAX_HANDLE_SIZE: usize = 1 << 20;

    /// Takes the cluster's key: 32 or more random characters, such as `openssl rand -base64 32`
    /// prints. White space around it is ignored. A shorter one is `InvalidConfig`.
    pub fn new(key: &str) -> Result<Self> {
        Ok(Self {
            key: Arc::new(Key::derive(key)?),
            allowed_schemes: Schemes::AllButDisk,
            lends_own_credentials: false,
        })
    }

    /// Like [`new`](Self::new), with the key in the variable `STORAGE_CLUSTER_KEY`.
    pub fn from_env() -> Result<Self> {
        let key = std::env::var_os(KEY_VARIABLE).unwrap_or_default();
        Self::new(&key.to_string_lossy())
            .map_err(|error| error.context(format!("the variable `{KEY_VARIABLE}`")))
    }

    /// Makes this process, be it a client, a scheduler or an executor, serve only these schemes
    /// and their aliases, whatever a handle allows. Any other is `PermissionDenied`.
    ///
    /// Without this it serves every linked scheme but `file`, as a query could otherwise read the
    /// machine's own keys. Name `file` where all machines share a disk and all SQL is trusted.
    ///
    /// A name that no linked backend has is `UnknownScheme`.
    pub fn allow_schemes(self, schemes: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let mut allowed = Vec::new();
        for list in schemes {
            let names = list.as_ref().split([',', ';', ' ']).map(str::trim);
            for name in names.filter(|name| !name.is_empty()) {
                let aliases = Storage::builder().allow_schemes([name]).build()?.schemes();
                if aliases.is_empty() {
                    let linked = Storage::new().schemes().join(", ");
                    let why = format!("`{name}` is not among the linked schemes: {linked}");
                    return Err(Error::new(ErrorKind::UnknownScheme, why).not_applied());
                }
                allowed.extend(aliases);
            }
        }
        Ok(Self {
            allowed_schemes: Schemes::Only(allowed),
            ..self
        })
    }

    /// Lets a scheduler or an executor use the credentials of its own environment, such as an
    /// instance's role, where a client's handle has none. Otherwise that is `CredentialsMissing`.
    #[must_use]
    pub fn lend_own_credentials(self) -> Self {
        Self {
            lends_own_credentials: true,
            ..self
        }
    }

    /// Finishes `session` as a client's state, for Ballista's `SessionContext::remote_with_state`.
    /// It reads through `storage`, and sends `storage` with each query.
    ///
    /// If `session` has a runtime, its stores and the contents of its caches are left behind, as
    /// they may be another handle's.
    ///
    /// A handle that cannot be serialized is `Unsupported`, and one above
    /// [`MAX_HANDLE_SIZE`](Self::MAX_HANDLE_SIZE) is `TooLarge`.
    pub fn client(
        &self,
        mut session: SessionStateBuilder,
        storage: &Storage,
    ) -> datafusion::error::Result<SessionState> {
        let handle = storage.to_bytes().map_err(external)?;
        if handle.len() > Self::MAX_HANDLE_SIZE {
            let limit = Self::MAX_HANDLE_SIZE;
            let why = format!("a handle for a cluster has at most {limit} bytes; use `scoped`");
            return Err(external(Error::new(ErrorKind::TooLarge, why)));
        }
        let setting = HandleSetting::ToSend {
            key: self.key.clone(),
            purpose: Purpose::Query,
            handle: handle.into(),
        };
        let config = session.config().take().unwrap_or_default();
        let given = session.runtime_env().take().unwrap_or_default();
        let runtime = limited_runtime(&given, storage.clone(), self.allowed_schemes.clone())?;
        let session = session.with_config(config.with_option_extension(setting));
        Ok(session.with_runtime_env(runtime).build())
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster")
            .field("allowed_schemes", &self.allowed_schemes)
            .field("lends_own_credentials", &self.lends_own_credentials)
            .finish_non_exhaustive()
    }
}
