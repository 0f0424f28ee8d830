//! Customer-provided keys and encryption scopes.

use storage_cloud::{CustomerKey, Request};
use storage_core::{Properties, Result};

use crate::errors::invalid_config;
use crate::keys;

pub(crate) const SCOPE_HEADER: &str = "x-ms-encryption-scope";

#[derive(Debug)]
pub(crate) enum Encryption {
    /// Whatever the account or container is set up with.
    Default,
    Scope(String),
    CustomerKey(CustomerKey),
}

impl Encryption {
    pub(crate) fn from_properties(properties: &Properties) -> Result<Self> {
        let key = CustomerKey::read(properties, &keys::ADLS_ENCRYPTION_KEY)?;
        match (key, properties.text(&keys::ADLS_ENCRYPTION_SCOPE)?) {
            (None, None) => Ok(Self::Default),
            (Some(key), None) => Ok(Self::CustomerKey(key)),
            (None, Some(scope)) if scope.chars().all(|c| c.is_ascii_graphic()) => {
                Ok(Self::Scope(scope.to_owned()))
            }
            (None, Some(_)) => Err(invalid_config(
                "`adls.encryption-scope` must be the name of a scope",
            )),
            (Some(_), Some(_)) => Err(invalid_config(
                "set `adls.encryption-key` or `adls.encryption-scope`, not both",
            )),
        }
    }

    pub(crate) fn has_customer_key(&self) -> bool {
        matches!(self, Self::CustomerKey(_))
    }

    pub(crate) fn on_read(&self, request: Request) -> Request {
        match self {
            Self::Default | Self::Scope(_) => request,
            Self::CustomerKey(key) => key.attach(request, "x-ms-encryption"),
        }
    }

    pub(crate) fn on_write(&self, request: Request) -> Request {
        match self {
            Self::Scope(scope) => request.header(SCOPE_HEADER, scope),
            Self::Default | Self::CustomerKey(_) => self.on_read(request),
        }
    }
}
