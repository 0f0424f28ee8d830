//! Files that are written and not yet committed.

use iceberg::table::Table;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::serialize::{self, Format};
use crate::commit::TableFile;

/// The files of a [`write`](crate::TableWriter::write). They serialize as JSON, so that another
/// process can give them to a [`Change`](crate::Change). A commit to another table refuses them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WrittenFiles {
    format: Format,
    table_uuid: Uuid,
    #[serde(with = "serialize")]
    written: Vec<TableFile>,
}

impl WrittenFiles {
    pub(super) fn new(table: &Table, written: Vec<TableFile>) -> Self {
        Self {
            format: Format::V1,
            table_uuid: table.metadata().uuid(),
            written,
        }
    }
}

impl IntoIterator for WrittenFiles {
    type Item = TableFile;
    type IntoIter = std::vec::IntoIter<TableFile>;

    fn into_iter(mut self) -> Self::IntoIter {
        for file in &mut self.written {
            file.written_for = Some(self.table_uuid);
        }
        self.written.into_iter()
    }
}
