//! Finding credentials.

mod access;
mod crypto;
mod environment;
mod probe;
mod source;

pub(crate) use access::Access;
pub use access::own_credentials;
pub(crate) use crypto::Ring;
pub(crate) use environment::Environment;
pub use source::Source;
