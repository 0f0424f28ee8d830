//! One [`Storage`] handle behind DataFusion, and behind a Ballista cluster.
//!
//! In one process, [`context`] gives a session that reads and writes any linked scheme, with no
//! bucket registered. [`runtime()`] does the same for a session that you build yourself.
//!
//! ```
//! use storage_ballista::Storage;
//!
//! # #[tokio::main] async fn main() -> datafusion::error::Result<()> {
//! let context = storage_ballista::context(Storage::new());
//! context.sql("COPY (SELECT 42 AS answer) TO 'mem://lake/a.csv'").await?.collect().await?;
//!
//! let table = context.read_csv("mem://lake/a.csv", Default::default()).await?;
//! assert_eq!(table.count().await?, 1);
//! # Ok(()) }
//! ```
//!
//! On Ballista, a [`Cluster`] carries each client's handle, sealed, to a scheduler and executors
//! that have no credentials of their own.
//!
//! | feature, on by default | gives |
//! |---|---|
//! | `bundle` | the backends for disk, memory, S3, GCS and Azure |
//! | `scheduler` | `Cluster::scheduler` |
//! | `executor` | `Cluster::executor` |

// A client alone opens no seal.
#![cfg_attr(
    not(all(feature = "executor", feature = "scheduler")),
    allow(dead_code)
)]

mod cluster;
#[cfg(any(feature = "executor", feature = "scheduler"))]
mod node;
mod registry;
mod runtime;
mod seal;
mod setting;

pub use cluster::Cluster;
pub use runtime::{context, runtime};
#[cfg(feature = "bundle")]
use storage_bundle as _;
#[doc(no_inline)]
pub use storage_io::Storage;
#[doc(no_inline)]
pub use storage_object_store::classify;

#[cfg(all(doctest, feature = "executor", feature = "scheduler"))]
#[doc = include_str!("../../../docs/adapters/ballista.md")]
struct Manual;
