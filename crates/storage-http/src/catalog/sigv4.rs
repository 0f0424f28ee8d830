//! The seam for `rest.auth.type=sigv4`. The backend that has the keys for it fills it at link time.

use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use http::request::Parts;
use storage_core::__private::inventory;
use storage_core::{Context, Error, ErrorKind, Key, Properties, Result, async_trait};

use crate::{Download, Transport};

const AUTH_TYPE: Key = Key::text("rest.auth.type");
const OLDER_SWITCH: Key = Key::flag("rest.sigv4-enabled");

/// A way to a catalog.
#[async_trait]
pub trait Sender: Send + Sync + 'static {
    /// Sends a request, and waits for the head of its reply.
    async fn send(&self, head: Parts, body: Bytes) -> Result<Response<Download>>;
}

#[async_trait]
impl Sender for Transport {
    async fn send(&self, head: Parts, body: Bytes) -> Result<Response<Download>> {
        Self::send(self, head, body.into()).await
    }
}

/// Opens a [`Sender`] that signs. It must do no I/O.
#[derive(Debug)]
pub struct Linked(pub fn(&Context, &Transport) -> Result<Arc<dyn Sender>>);

inventory::collect!(Linked);

/// Whether `properties` have the calls to the catalog signed.
pub fn is_on(properties: &Properties) -> Result<bool> {
    let auth_type = properties.text(&AUTH_TYPE)?.unwrap_or_default();
    Ok(properties.flag(&OLDER_SWITCH)? == Some(true) || auth_type.eq_ignore_ascii_case("sigv4"))
}

/// The sender that the context's properties ask for.
pub(super) fn sender(context: &Context, transport: &Transport) -> Result<Arc<dyn Sender>> {
    if !is_on(&context.properties)? {
        return Ok(Arc::new(transport.clone()));
    }
    let Linked(open) = inventory::iter::<Linked>().next().ok_or_else(|| {
        let why = "`rest.auth.type=sigv4` needs `storage-s3`: link it with `use storage_s3 as _;`";
        Error::new(ErrorKind::InvalidConfig, why)
    })?;
    open(context, transport)
}
