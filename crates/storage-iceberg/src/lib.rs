//! Iceberg commits with conflict detection, storage for iceberg-rust, and a catalog in a bucket.
//!
//! | item | gives |
//! |---|---|
//! | [`TableWriter`] | appends, overwrites, deletes, upserts and maintenance |
//! | [`FileIoFactory`], [`file_io()`] | files on every linked scheme, for any catalog |
//! | [`RedactedCatalog`] | any catalog on those files, with its secrets kept out of `Debug` |
//! | [`BucketCatalog`] | a whole catalog, kept in the warehouse itself |
//! | `RestCatalog` | a REST catalog, with vended credentials that renew, and remote signing |
//!
//! ```
//! use std::collections::HashMap;
//!
//! use iceberg::{Catalog, NamespaceIdent};
//! use storage_iceberg::{BucketCatalog, Storage};
//!
//! # #[tokio::main] async fn main() -> iceberg::Result<()> {
//! let catalog = BucketCatalog::open(&Storage::new(), "mem://lake/warehouse").await?;
//! let sales = NamespaceIdent::new("sales".into());
//! catalog.create_namespace(&sales, HashMap::new()).await?;
//! assert_eq!(catalog.list_namespaces(None).await?, [sales]);
//! # Ok(()) }
//! ```
//!
//! A storage failure is the source of its [`iceberg::Error`], so [`classify`] finds its kind and
//! effect.
//!
//! The feature `bundle` links S3, GCS, Azure, disk and memory, and `rest` adds the REST catalog.
//! Both are on by default.

mod catalog;
mod commit;
mod error;
mod file_io;
mod maintenance;
mod rows;

pub use catalog::bucket::{
    BucketCatalog, BucketCatalogBuilder, EntryKind, KeyUse, MetadataFile, TableChange,
    pending_commit,
};
pub use catalog::outcome::was_refused;
pub use catalog::redacted::{RedactedCatalog, RedactedCatalogBuilder};
#[cfg(feature = "rest")]
pub use catalog::rest::{RestCatalog, RestCatalogBuilder};
pub use commit::{
    Change, Command, Committed, Conflict, ConflictKind, PendingSnapshot, SnapshotStatus, TableFile,
    TableWriter, WritableCatalog, WriteError, WriteResult,
};
pub use file_io::{FileIoFactory, file_io};
pub use maintenance::{
    Compacted, CompactedFiles, CompactionTask, Expired, Expiry, Orphan, OrphanSearch,
};
pub use rows::{Rows, WrittenFiles};
#[cfg(feature = "bundle")]
use storage_bundle as _;
pub use storage_commit::{CommitStatus, Isolation, PendingCommit};
pub use storage_io::{Storage, classify};

#[cfg(all(doctest, feature = "rest"))]
#[doc = include_str!("../../../docs/adapters/iceberg.md")]
struct AdapterPage;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/iceberg-tables.md")]
struct TablesPage;

#[cfg(all(doctest, feature = "rest"))]
#[doc = include_str!("../../../docs/moving/iceberg.md")]
struct MovingPage;
