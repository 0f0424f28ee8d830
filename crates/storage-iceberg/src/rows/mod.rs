//! Row operations on Arrow batches.
//!
//! Batches are `fit` to the schema, split by `partition`, and go through the `fanout` to `parquet`
//! files. To `remove` rows, files are `read` with their `deletes`, and written again or given
//! `positions` to skip.
//!
//! Files are not read by iceberg-rust's scan. It can mix up columns after a change of schema, and a
//! rewrite would make that last.

mod cast;
mod column;
mod deletes;
mod fanout;
mod field_ids;
mod fit;
mod input;
mod keys;
pub(crate) mod layout;
mod operations;
pub(crate) mod output;
pub(crate) mod parquet;
pub(crate) mod partition;
mod positions;
mod predicate;
pub(crate) mod read;
mod redo;
mod remove;
pub(crate) mod serialize;
mod statistics;
pub(crate) mod tasks;
mod values;
mod written;

pub use input::Rows;
pub use written::WrittenFiles;
