//! Loopback servers for this workspace's tests.

mod catalog;
pub mod child;
mod cloud_relay;
mod error_table;
pub mod external;
mod gcs;
mod link;
mod proxy;
mod scripted;
mod serve;
pub mod tls;

pub use catalog::{Catalog, Vended};
pub use cloud_relay::cloud_relay;
pub use error_table::ErrorRow;
pub use gcs::GcsServer;
pub use link::{Link, Traffic};
pub use proxy::{Fault, FaultProxy};
pub use scripted::Scripted;
pub use serve::{Reply, Request, Server};
