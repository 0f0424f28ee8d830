//! Calling an Iceberg REST catalog.

mod call;
mod oauth;
mod session;
#[doc(hidden)]
pub mod sigv4;

pub(crate) use call::json;
pub use call::{Call, MAX_TABLE_REPLY};
use http::Uri;
pub use session::{Session, secret_headers};
use storage_core::{Error, ErrorKind, Properties, Result, keys};
use url::Url;

use crate::{is_local, refuse_login};

/// An endpoint that is absolute, or lies under `base`. The error quotes neither, as a URL can
/// hold a secret.
pub fn resolve(
    what: &str,
    properties: &Properties,
    base: Option<&str>,
    endpoint: &str,
) -> Result<Uri> {
    let invalid = |problem| Error::new(ErrorKind::InvalidConfig, format!("{what} {problem}"));
    let is_absolute = endpoint
        .split_once("://")
        .is_some_and(|(scheme, _)| !scheme.contains(['/', '?']));
    let whole = match base {
        _ if is_absolute => endpoint.to_owned(),
        Some(base) => {
            let (base, path) = (base.trim_end_matches('/'), endpoint.trim_start_matches('/'));
            format!("{base}/{path}")
        }
        None => return Err(invalid("is relative, and the catalog's `uri` is not set")),
    };
    let uri: Uri = Url::parse(&whole)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .and_then(|url| url.as_str().parse().ok())
        .ok_or_else(|| invalid("must be an `https://` or `http://` URL, or a path under `uri`"))?;
    refuse_login(&uri).map_err(|error| error.context(what))?;
    // A table's properties name endpoints too, and must not send the catalog's token in the clear.
    let catalog = properties.text(&keys::CATALOG_URI)?.map(Url::parse);
    if matches!(catalog, Some(Ok(catalog)) if catalog.scheme() == "https")
        && uri.scheme_str() == Some("http")
        && !uri.host().is_some_and(is_local)
    {
        return Err(invalid("must be `https://`, as the catalog's `uri` is"));
    }
    Ok(uri)
}
