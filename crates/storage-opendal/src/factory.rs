//! From a URL and properties to an operator.

use std::sync::Arc;

use opendal::{HttpTransporter, Operator, OperatorRegistry};
use storage_core::{
    Backend, Context, Error, ErrorKind, Factory, Key, Location, Properties, Result,
};
use storage_http::keys;

use crate::bridge::Bridge;
use crate::collection::EmptyOnlyDeletes;
use crate::evidence::RecordingTransport;
use crate::profile::Profile;
use crate::shipped::Shipped;
use crate::{client, errors};

/// Serves one scheme from an opendal service.
///
/// # Capabilities
///
/// | capability | claimed when |
/// |---|---|
/// | `Write`, `Delete`, `List`, `CreateIfAbsent` | opendal says so |
/// | `AtomicWrite` | the service is `azblob`, `b2`, `cos`, `gcs`, `memory`, `obs`, `oss`, `s3`, `swift` or `tos`, or you say so with `with_atomic_writes` |
/// | `CompareAndSwap`, `Versions` | writes are atomic and take `If-Match` |
/// | `Upload` | writes are atomic and can come in parts; a failed part is not sent again |
/// | `Presign` | both reads and writes can be presigned |
/// | `Attributes`, `Tags`, `ConditionalDelete`, `Copy`, `AtomicRename` | never; copies and renames stream through the handle |
///
/// # Requests
///
/// | operation | requests |
/// |---|---|
/// | read on `http` | 1; the reply must state its length |
/// | read elsewhere | a stat, then the read; 1 if the object is missing |
/// | write on WebDAV | a `PROPFIND` for the parent, a `PROPFIND` and `MKCOL` for each missing folder, then the `PUT` |
/// | delete on WebDAV | a `PROPFIND`, then the `DELETE`; for a folder, a `LOCK` and a `PROPFIND` between them |
/// | recursive list | 1 for each folder, and 1 more on WebDAV; by pages on an object store that has start-after |
///
/// # Errors
///
/// The kind comes from the HTTP status, or else from opendal's kind or the underlying I/O error.
/// opendal's own error is not kept as the source, since it quotes URLs and replies whole.
///
/// | evidence | kind |
/// |---|---|
/// | 401 | `CredentialsInvalid`, or `CredentialsMissing` if none were sent |
/// | 403 | `PermissionDenied` |
/// | 404, 410, a redirect to the same path with a slash | `NotFound` |
/// | 405, 501 | `Unsupported` |
/// | 408, 504 | `Timeout` |
/// | 409, 423 | `Contended` |
/// | 412 | `AlreadyExists` or `VersionMismatch`, by the condition |
/// | 413; 414; 416 | `TooLarge`; `InvalidLocation`; `RangeNotSatisfiable` |
/// | 429 | `RateLimited` |
/// | 500, 502, 503 | `Unavailable` |
/// | 507 | `StorageFull` |
/// | 407, an untrusted certificate | `InvalidConfig` |
/// | a success that cannot be read, such as an HTML page for a listing, or a listing of other paths | `Corrupt` |
/// | anything else, such as an SSH host key that is not trusted | `Unknown` |
#[derive(Debug, Clone)]
pub struct OpendalFactory {
    scheme: String,
    source: Source,
    atomic_writes: Option<bool>,
}

#[derive(Debug, Clone)]
pub(crate) enum Source {
    Service(String),
    Operator(Operator),
    #[allow(dead_code, reason = "made only with the feature of a shipped service")]
    Shipped(Shipped),
}

/// The options of a service, by opendal's names.
pub(crate) type Options = Vec<(String, String)>;

impl OpendalFactory {
    /// Serves `scheme` from the service that opendal calls `service`.
    ///
    /// `scheme://NAME/KEY` is the path `KEY` of the operator that opendal makes for
    /// `service://NAME`. Each property `opendal.SCHEME.OPTION` is passed on as `OPTION`. Any of
    /// them may be a secret, so all are treated as such.
    pub fn service(scheme: &str, service: &str) -> Self {
        let service = service.trim().to_ascii_lowercase();
        Self::new(scheme, Source::Service(service))
    }

    /// Serves `scheme:///KEY` from a ready operator, through its own HTTP transport and layers.
    ///
    /// Give it no retry layer. The handle retries, and knows what is safe to send again.
    pub fn operator(scheme: &str, operator: Operator) -> Self {
        Self::new(scheme, Source::Operator(operator))
    }

    /// Says whether a write to this service appears whole or not at all.
    ///
    /// opendal does not tell. By default only its object stores and `memory` are taken to.
    #[must_use]
    pub fn with_atomic_writes(mut self, are_atomic: bool) -> Self {
        self.atomic_writes = Some(are_atomic);
        self
    }

    pub(crate) fn new(scheme: &str, source: Source) -> Self {
        Self {
            scheme: scheme.trim().to_ascii_lowercase(),
            source,
            atomic_writes: None,
        }
    }

    fn family(&self) -> Key {
        let name = format!("opendal.{}", self.scheme);
        Key::named(&name).family().secret()
    }

    fn build(&self, service: &str, context: &Context) -> Result<Operator> {
        opendal::init_default_registry();
        if !OperatorRegistry::get().schemes().contains(service) {
            let why = format!(
                "opendal has no service `{service}` here; turn on its feature `services-{service}`"
            );
            return Err(Error::new(ErrorKind::InvalidConfig, why));
        }
        let authority = checked_authority(&context.root)?;
        let family = self.family();
        let members = context.properties.members(&family);
        let mut options: Options = members
            .map(|(name, value)| (name.replace('-', "_"), value.to_owned()))
            .collect();
        let uri = match &self.source {
            Source::Shipped(shipped) => {
                shipped.configure(authority, &context.properties, &mut options)?;
                service.to_owned()
            }
            _ if authority.is_empty() => service.to_owned(),
            _ => format!("{service}://{authority}"),
        };
        Operator::from_uri((uri, options)).map_err(|error| errors::of_config(&error, &family))
    }

    fn bridge(
        &self,
        operator: Operator,
        transport: HttpTransporter,
        properties: &Properties,
    ) -> Arc<dyn Backend> {
        let profile = Profile::of(&operator, self.atomic_writes);
        let mut transport = HttpTransporter::new(RecordingTransport(transport));
        if profile.service == "webdav" {
            transport = HttpTransporter::new(EmptyOnlyDeletes(transport));
        }
        let context = operator.base_context().with_http_transport(transport);
        // Each service names its own option, as `server_side_encryption_customer_key` or `encryption_key`.
        let is_key =
            |(option, _): (&str, &str)| option.contains("encryption") && option.ends_with("key");
        let family = self.family();
        Arc::new(Bridge {
            has_customer_key: properties.members(&family).any(is_key),
            operator: operator.with_context(context),
            profile,
        })
    }
}

impl Factory for OpendalFactory {
    fn schemes(&self) -> Vec<String> {
        vec![self.scheme.clone()]
    }

    fn open(&self, context: &Context) -> Result<Arc<dyn Backend>> {
        let service = match &self.source {
            Source::Service(service) => service,
            Source::Shipped(shipped) => shipped.service(),
            Source::Operator(operator) => {
                check_name(operator, &context.root)?;
                let transport = operator.base_context().http_transport().clone();
                return Ok(self.bridge(operator.clone(), transport, &context.properties));
            }
        };
        let operator = self.build(service, context)?;
        Ok(self.bridge(operator, client::transport(context)?, &context.properties))
    }

    fn keys(&self) -> Vec<Key> {
        let (service, own) = match &self.source {
            Source::Operator(_) => return Vec::new(),
            Source::Service(service) => (service.as_str(), &[][..]),
            Source::Shipped(shipped) => (shipped.service(), shipped.keys()),
        };
        let mut keys = [own, keys::HTTP, &[self.family()]].concat();
        // These send their login as it is, to the host in the location.
        if matches!(service, "ftp" | "http" | "webdav") {
            let option = |name| Key::named(&format!("{}.{name}", self.family().name()));
            keys.extend(["password", "token"].map(|name| option(name).secret().for_one_host()));
        }
        keys
    }

    fn store_name(&self, location: &Location, properties: &Properties) -> String {
        let authority = location.authority();
        match &self.source {
            Source::Operator(operator) if is_named(operator, authority) => String::new(),
            Source::Operator(_) => authority.to_owned(),
            Source::Shipped(shipped) => host_name(authority, Some(shipped.default_port())),
            Source::Service(service) => match service.as_str() {
                "ftp" => host_name(authority, Some(21)),
                "sftp" => host_name(authority, Some(22)),
                // Their options choose the protocol, and so the default port.
                "http" | "webdav" => host_name(authority, None),
                _ if authority.is_empty() => {
                    let family = self.family();
                    let mut options = properties.members(&family);
                    let bucket =
                        options.find(|(name, _)| *name == "bucket" || *name == "container");
                    bucket.map(|(_, name)| name.to_owned()).unwrap_or_default()
                }
                _ => authority.to_owned(),
            },
        }
    }
}

/// One spelling of `[USER@]HOST[:PORT]`. The user stays, as each may see other files.
fn host_name(authority: &str, default_port: Option<u16>) -> String {
    let (user, address) = authority.split_at(authority.find('@').map_or(0, |at| at + 1));
    let (host, port) = match address
        .rsplit_once(':')
        .map(|(host, port)| (host, port, port.parse::<u16>()))
    {
        Some((host, "", _)) => (host, None),
        Some((host, _, Ok(port))) => (host, Some(port)),
        _ => (address, None),
    };
    let host = host.to_ascii_lowercase();
    match port.filter(|&port| Some(port) != default_port) {
        Some(port) => format!("{user}{host}:{port}"),
        None => format!("{user}{host}"),
    }
}

fn is_named(operator: &Operator, authority: &str) -> bool {
    authority.is_empty() || authority == operator.info().name()
}

/// opendal reads options from a URL's query, and `ssh` reads a leading `-` as a flag. A location
/// may come from a client, and must do neither.
fn checked_authority(root: &Location) -> Result<&str> {
    let authority = root.authority();
    let is_plain = |part: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-_:[]".contains(c);
        !part.starts_with('-') && part.chars().all(is_allowed)
    };
    if authority.splitn(2, '@').all(is_plain) {
        return Ok(authority);
    }
    let why = "the authority must be a name or `[USER@]HOST[:PORT]`, in ASCII";
    Err(Error::new(ErrorKind::InvalidLocation, why))
}

/// An operator is one store. Serving it under any name would let a call meant for another reach it.
fn check_name(operator: &Operator, root: &Location) -> Result<()> {
    if is_named(operator, root.authority()) {
        return Ok(());
    }
    let scheme = root.scheme();
    let why = format!("`{scheme}` is one store, whose locations are `{scheme}:///KEY`");
    Err(Error::new(ErrorKind::BucketNotFound, why))
}
