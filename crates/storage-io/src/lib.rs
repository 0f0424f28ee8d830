//! One handle that reads and writes any storage URL.
//!
//! [`Storage`] routes each location to a backend, and does everything hard once, for all of
//! them: retries, settling a lost reply, and splitting transfers. It needs a Tokio runtime with
//! timers. Backends are separate crates; `storage-bundle` links the main ones. All of
//! `storage-core` is re-exported: [`Location`] and [`Error`] are for every caller, and [`Backend`],
//! [`Factory`] and [`Layer`] for those who extend the handle.
//!
//! ```
//! use storage_io::{Effect, ErrorKind, Storage};
//! use storage_mem as _;
//!
//! # #[tokio::main] async fn main() -> storage_io::Result<()> {
//! let storage = Storage::new();
//! storage.write("mem://lake/head", "1").if_absent().await?;
//!
//! let (_, seen) = storage.read("mem://lake/head").with_metadata().await?;
//! match storage.write("mem://lake/head", "2").if_version(seen.require_version()?).await {
//!     Ok(written) => println!("now at {:?}", written.version),
//!     Err(e) if e.effect() == Effect::Unknown => println!("may have landed: clean up nothing"),
//!     Err(e) if e.kind() == ErrorKind::VersionMismatch => println!("someone else won"),
//!     Err(e) => return Err(e),
//! }
//! # Ok(()) }
//! ```

mod buckets;
mod builder;
mod cache;
mod call;
mod config;
mod copied_source;
mod copy;
mod delete;
mod delete_prefix;
mod delete_report;
mod layer;
mod list;
mod metrics;
mod read;
mod request;
mod router;
mod same_object;
mod serialize;
mod storage;
pub mod sync;
mod write;

pub use builder::StorageBuilder;
#[doc(hidden)]
pub use config::warn_of_typos;
pub use copy::{CopyObject, Rename, Renamed};
pub use delete::Delete;
pub use delete_prefix::DeletePrefix;
pub use delete_report::DeleteReport;
pub use layer::{Layer, layered};
pub use list::{Entry, List};
pub use metrics::{Counters, Metrics};
pub use read::{Read, ReadStream, Reader};
pub use storage::Storage;
pub use storage_core::*;
pub use write::{Incremental, Settlement, Streamed, Write, Writer, Written};
