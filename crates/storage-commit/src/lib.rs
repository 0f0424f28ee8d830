//! Optimistic commits with retries and conflict detection, on nothing but a bucket.
//!
//! A [`Table`] is a set of files whose history is a log of create-only objects:
//!
//! ```
//! # use storage_mem as _;
//! use storage_commit::{CommitError, Table};
//! use storage_io::Storage;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let table = Table::open(&Storage::new(), "mem://lake/events").await?;
//! table.commit(table.transaction().append(["a.parquet", "b.parquet"])).await?;
//!
//! // Two transactions are planned on one version, and both need `a.parquet`.
//! let compact = table.transaction().rewrite(["a.parquet", "b.parquet"], ["ab.parquet"]);
//! let update = table.transaction().replace(["a.parquet"], ["a2.parquet"]);
//! assert_eq!(table.commit(compact).await?.version, 2);
//! assert!(matches!(table.commit(update).await, Err(CommitError::Conflict(_))));
//!
//! assert_eq!(table.latest().await?.state().len(), 1);
//! assert_eq!(table.log().at(1).await?.state().len(), 2);
//! # Ok(()) }
//! ```
//!
//! A commit ends as [`Committed`], or as one of the cases of [`CommitError`]. Only
//! [`CommitError::Unknown`] may or may not have landed, and [`Engine::settle`] tells which.
//!
//! The parts can be used apart:
//!
//! | part | trait | shipped |
//! |---|---|---|
//! | the loop: backoff, the deadline, resends | [`Operation`] | [`CommitLoop`] |
//! | transactions on it: conflict checks, group commit, settling | | [`Engine`] |
//! | what is changed, and how | [`State`], [`Action`] | [`FileSet`] |
//! | where versions are kept | [`Publisher`] | [`Log`], [`Pointer`] |

mod commit_loop;
mod conditional;
mod engine;
mod envelope;
mod file_set;
pub mod keys;
mod log;
mod pointer;
mod probe;

pub use commit_loop::{
    CommitLoop, Freshness, LostRace, Operation, OperationError, Preparation, Publication,
    Resolution, Retries,
};
pub use engine::{
    Action, Clash, ClashKind, Commit, CommitError, CommitId, CommitStatus, Committed, Conflict,
    Engine, Entry, Isolation, OutOfRetries, PendingCommit, Publisher, Receipt, Rival, Snapshot,
    State, Transaction, UnknownOutcome,
};
pub use file_set::{DataFile, DeleteFile, FileChange, FileOperation, FileSet, Table};
pub use log::{Expired, Log, LogHead};
pub use pointer::{Pointer, PointerHead};
