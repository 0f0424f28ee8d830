//! The Azure backend through the public handle, against scripted servers.

mod addressing;
mod copying;
mod credentials;
mod deleting;
mod encryption;
mod errors;
mod listing;
mod misbehaving;
mod presigning;
mod reading;
#[cfg(feature = "servers")]
mod servers;
mod support;
mod writing;
