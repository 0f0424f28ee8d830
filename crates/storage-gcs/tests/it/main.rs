//! The backend through the public handle, against in-process servers.

mod conformance;
mod credentials;
mod encryption;
mod environment;
mod errors;
mod lost_replies;
mod misbehaving;
mod objects;
mod presign;
mod properties;
#[cfg(feature = "servers")]
mod servers;
mod support;
mod uploads;

use storage_gcs as _;
