//! Tests of the handle through its public API, on the memory backend and a paused clock.

mod budgets;
mod cache;
mod checksums;
mod cloud_keys;
mod deletes;
mod limits;
mod listing;
mod observing;
mod pacing;
mod pressure;
mod reading;
mod renames;
mod retries;
mod routing;
mod serialize;
mod settling;
mod stragglers;
mod support;
mod sync;
mod writing;
