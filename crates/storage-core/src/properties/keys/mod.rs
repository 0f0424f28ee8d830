//! The properties that the handle reads. Each backend declares its own.

mod catalog;
mod common;

pub use catalog::*;
pub use common::*;

/// The default of [`STALL_TIMEOUT`].
pub const DEFAULT_STALL_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(30);
