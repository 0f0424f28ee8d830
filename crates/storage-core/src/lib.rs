//! Everything that a storage backend needs, and no more.
//!
//! A backend implements [`Backend`], makes one attempt per call, and turns its substrate's
//! failures into an [`ErrorKind`]. A [`Factory`] opens it from a URL and [`Properties`], and
//! [`register_factory!`] claims its schemes at link time. Retries, settling lost replies and
//! splitting transfers are the job of the handle in `storage-io`.

mod auth_method;
mod backend;
mod checksum;
mod credentials;
mod error;
mod factory;
mod linked;
mod location;
mod mark;
mod metadata;
mod payload;
mod properties;
mod range;
mod registry;
mod secret;
mod signer;
mod text;

pub use async_trait::async_trait;
pub use auth_method::AuthMethod;
pub use backend::{
    Backend, Body, Capabilities, Capability, Condition, CopyRequest, ListEntry, ListPage,
    ListRequest, Origin, Part, PartReceipt, PresignMethod, Presigned, ReadReply, ReadRequest,
    Upload, WriteRequest,
};
pub use bytes::Bytes;
pub use checksum::{Checksum, ChecksumAlgorithm};
pub use credentials::{CredentialProvider, Credentials};
pub use error::{
    Classification, Effect, Error, ErrorClass, ErrorKind, MAX_CHAIN_DEPTH, Operation, Result,
    causes, classify,
};
pub use factory::{Context, Factory, SharedState};
pub use location::{IntoLocation, Location};
pub use mark::{Mark, PendingWrite, WriteId};
pub use metadata::{Attributes, Metadata, Version};
pub use payload::Payload;
pub use properties::{Key, Properties, Role, keys};
pub use range::ByteRange;
pub use registry::Registry;
pub use secret::Secret;
pub use signer::{RequestSigner, SignRequest, SignedRequest};
pub use text::Printable;

/// What the registration macros expand to, and what only `storage-io` needs. Not public API.
#[doc(hidden)]
pub mod __private {
    pub use crate::linked::{LinkedFactory, Named};
    pub use crate::registry::Registration;
    pub use inventory;
}
