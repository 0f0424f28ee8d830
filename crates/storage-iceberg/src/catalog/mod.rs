//! The catalogs, and what they share.

pub(crate) mod bucket;
mod in_use;
pub(crate) mod outcome;
pub(crate) mod raw_metadata;
pub(crate) mod redacted;
#[cfg(feature = "rest")]
pub(crate) mod rest;
mod tables;
