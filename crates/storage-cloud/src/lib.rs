//! What the S3, GCS and Azure backends share: signing, the search for credentials, and the
//! reading of replies.
//!
//! A backend describes its service by implementing [`Cloud`], and opens a [`Client`]. It then
//! builds a [`Request`] for each call, and reads the [`Reply`]. The client picks the credential,
//! signs, sends, and turns a refusal into a classified error. It makes one attempt, but for a
//! resend after it has renewed a credential that the store refused, or in a simpler form when the
//! reply to a read does not say enough.
//!
//! Applications do not use this crate directly. Its API names types of `http` 1 and `url` 2. What
//! names a type of `reqsign` is hidden and may change in any release, so the backends that use it
//! depend on this crate's exact version.

pub mod checksum;
mod client;
mod cloud;
mod credentials;
mod customer_key;
mod fallback;
mod foreign;
mod presign;
mod reply;
#[doc(hidden)]
pub mod reqsign;
mod request;
pub mod s3_xml;
mod signer;
pub mod wire;
pub mod xml;

pub use client::Client;
pub use cloud::{Cloud, Settings, with_any_bucket, with_shared_keys};
pub use credentials::{Source, own_credentials};
pub use customer_key::CustomerKey;
pub use foreign::ForeignKeys;
pub use presign::Presigning;
pub use reply::{
    AttributeHeaders, Batch, ErrorResponse, ErrorTable, ItemErrors, Reply, declined_batch,
};
pub use request::Request;
pub use xml::Element;
