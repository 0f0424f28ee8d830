//! The S3 backend against scripted servers on loopback.

mod addressing;
mod conditions;
mod credentials;
mod deleting;
mod errors;
mod headers;
mod listing;
mod look_alikes;
mod misbehaving;
mod r2;
mod region;
mod slow_link;
mod support;
mod transfers;

use storage_s3 as _;
