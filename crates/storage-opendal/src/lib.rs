//! Any [opendal] service as a storage backend.
//!
//! The features `webdav`, `http` and `sftp` each link their schemes; `use storage_opendal as _;`
//! is then enough. Any other service that the program has enabled in opendal is registered by
//! hand, under a scheme of its choosing:
//!
//! ```
//! use storage_core::Registry;
//! use storage_opendal::{OpendalFactory, opendal};
//!
//! let registry = Registry::new();
//! // Configured from the URL, and from properties such as `opendal.oss.endpoint`.
//! registry.register(OpendalFactory::service("oss", "oss"));
//! // Or ready made: `scratch:///KEY`.
//! let operator = opendal::Operator::new(opendal::services::Memory::default())?;
//! registry.register(OpendalFactory::operator("scratch", operator));
//! # Ok::<(), opendal::Error>(())
//! ```

mod bridge;
mod client;
mod collection;
mod errors;
mod evidence;
mod factory;
mod list;
mod profile;
mod read;
mod shipped;
mod upload;

pub use factory::OpendalFactory;
/// The release of opendal that this crate is built on.
pub use opendal;
