//! The rows that a write is given.

use std::fmt;

use arrow_array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use iceberg::Result;

/// Arrow batches to write: one, a `Vec` of them, or a [stream](Self::stream).
///
/// Columns are matched by name, also inside structs: exactly, or else to the one column that
/// differs only in case. Field ids are ignored. A column that is left out gets its write default,
/// or null.
///
/// A column is converted only if no value changes: between sizes of numbers, units of time, and
/// encodings of strings, bytes and lists. A timestamp must have a time zone if, and only if, its
/// column has one. Any other type, an unknown or repeated column, and a null in a required column
/// are `DataInvalid`, and the error names the column.
pub struct Rows(pub(super) BoxStream<'static, Result<RecordBatch>>);

impl Rows {
    /// Rows that are written as they come, in bounded memory. An error ends the write, and nothing
    /// is committed.
    pub fn stream(batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static) -> Self {
        Self(batches.fuse().boxed())
    }
}

impl From<RecordBatch> for Rows {
    fn from(batch: RecordBatch) -> Self {
        vec![batch].into()
    }
}

impl From<Vec<RecordBatch>> for Rows {
    fn from(batches: Vec<RecordBatch>) -> Self {
        Self::stream(stream::iter(batches).map(Ok))
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").finish_non_exhaustive()
    }
}
