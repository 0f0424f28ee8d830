//! Commits to Iceberg tables, with conflict detection.
//!
//! A [`Change`] becomes a `plan`. The `queue` gathers plans into a `group`, which the commit loop
//! runs. In each `attempt` a plan is checked (`validate`) and becomes a `snapshot`: the manifests of
//! its parent lose files (`remove`) and are merged (`merge`), and new ones are written (`staging`).

mod attempt;
mod change;
mod error;
pub(crate) mod file;
pub(crate) mod filter;
mod group;
pub(crate) mod history;
mod keys;
pub(crate) mod manifests;
mod merge;
mod pending;
mod plan;
mod queue;
mod remove;
pub(crate) mod settings;
pub(crate) mod snapshot;
mod staging;
mod summary;
pub(crate) mod target;
mod validate;
mod writer;

pub use change::{Change, Command};
pub use error::{Conflict, ConflictKind, WriteError, WriteResult};
pub use file::TableFile;
pub(crate) use group::HURRY;
pub use pending::{PendingSnapshot, SnapshotStatus};
pub(crate) use queue::Queues;
pub use writer::{Committed, TableWriter, WritableCatalog};
