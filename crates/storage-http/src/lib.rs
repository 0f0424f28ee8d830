//! The HTTP client of storage backends, and credentials that renew.
//!
//! | item | gives |
//! |---|---|
//! | [`Transport`] | one attempt at one exchange, with the handle's pool, proxies and certificates |
//! | [`StoreCredentials`] | a backend's credentials, from its properties, a provider or a catalog |
//! | [`catalog::Session`] | the token and address for one Iceberg REST catalog |
//!
//! A backend that uses them declares [`keys::HTTP`] and [`CATALOG`](storage_core::keys::CATALOG)
//! beside its own keys. The API names types of `http` 1 and `url` 2.

pub mod catalog;
mod credentials;
mod headers;
pub mod keys;
#[doc(hidden)]
pub mod runtime;
mod token_cache;
mod transport;
mod urls;

pub use credentials::{CredentialFormat, StoreCredentials, failure_to_authorize};
pub use headers::{header, header_text, kind_of_status, may_be_range, retry_after};
pub use token_cache::Expiring;
pub use transport::{Download, SpareConnections, Transport, TransportSettings, read_ahead};
pub use urls::{is_local, refuse_login};
