//! Reading the rows of a data file that no delete has removed.

mod source;

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};
use arrow_select::filter::filter_record_batch;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use iceberg::Result;
use iceberg::spec::NestedFieldRef;
use iceberg::table::Table;
use parking_lot::Mutex;
use roaring::RoaringTreemap;
use source::Batches;
pub(super) use source::Source;
pub(crate) use source::{SMALL_FILE_BYTES, is_readable};
use tokio::sync::OnceCell;

use super::deletes::Deletes;
use super::field_ids::FieldIds;
use super::fit::Matching;
use super::keys::KeySet;
use super::layout::Layout;
use crate::commit::TableFile;
use crate::commit::file::DataIndex;

const DELETE_FILES_AT_ONCE: usize = 8;

/// A data file, and the delete files that may apply to it.
#[derive(Debug, Clone)]
pub(crate) struct ScanFile {
    pub(crate) data: TableFile,
    pub(crate) deletes: Vec<TableFile>,
}

impl ScanFile {
    /// One for each data file of `files`.
    pub(crate) fn all(files: &[TableFile]) -> Vec<Self> {
        let (index, mut reaching) = (DataIndex::from_iter(files), HashMap::<_, Vec<_>>::new());
        for deletes in files.iter().filter(|file| !file.is_data()) {
            for data in index.reached_by(deletes) {
                reaching
                    .entry(data.path())
                    .or_default()
                    .push(deletes.clone());
            }
        }
        let pair = |data: &TableFile| Self {
            deletes: reaching.get(data.path()).cloned().unwrap_or_default(),
            data: data.clone(),
        };
        files
            .iter()
            .filter(|file| file.is_data())
            .map(pair)
            .collect()
    }

    pub(crate) fn size(&self) -> u64 {
        self.data.entry.file_size_in_bytes()
    }
}

pub(crate) struct Reader {
    pub(super) table: Table,
    ids: FieldIds,
    /// The delete files that may be for several data files, by path.
    shared: Mutex<HashMap<String, Arc<OnceCell<Deletes>>>>,
}

impl Reader {
    pub(crate) fn new(table: &Table) -> Result<Self> {
        Ok(Self {
            table: table.clone(),
            ids: FieldIds::of_table(table.metadata())?,
            shared: Mutex::default(),
        })
    }

    /// Opens `file` to copy its rows.
    pub(crate) async fn open(&self, file: &ScanFile, layout: &Layout) -> Result<LiveRows> {
        self.open_columns(file, layout.fields().to_vec()).await
    }

    pub(super) async fn open_columns(
        &self,
        file: &ScanFile,
        mut roots: Vec<NestedFieldRef>,
    ) -> Result<LiveRows> {
        let loads = Vec::from_iter(file.deletes.iter().map(|file| self.deletes(file).boxed()));
        let loads = stream::iter(loads).buffered(DELETE_FILES_AT_ONCE).boxed();
        let source = Source::open(self.table.file_io(), &file.data);
        let (source, deletes) = futures::try_join!(source, loads.try_collect::<Vec<_>>())?;
        let (mut deleted, mut deleted_keys) = (RoaringTreemap::new(), Vec::new());
        for deletes in deletes {
            match deletes {
                Deletes::Positions(by_path) => {
                    by_path
                        .get(file.data.path())
                        .into_iter()
                        .for_each(|own| deleted |= own);
                }
                Deletes::Keys(keys) => {
                    roots.extend(keys.roots());
                    deleted_keys.push(keys);
                }
            }
        }
        let ids = self.ids.of_file(&file.data);
        Ok(LiveRows {
            batches: source.read(&roots, &ids)?,
            file: file.data.clone(),
            ids,
            deleted,
            deleted_keys,
            position: 0,
        })
    }

    async fn deletes(&self, file: &TableFile) -> Result<Deletes> {
        let load = || Deletes::load(&self.table, file, &self.ids);
        if file.target().is_some() {
            return load().await;
        }
        let cell = self
            .shared
            .lock()
            .entry(file.path().to_owned())
            .or_default()
            .clone();
        cell.get_or_try_init(load).await.cloned()
    }
}

pub(crate) struct LiveRows {
    batches: Batches,
    file: TableFile,
    pub(super) ids: FieldIds,
    pub(super) deleted: RoaringTreemap,
    deleted_keys: Vec<Arc<KeySet>>,
    position: u64,
}

/// Consecutive rows of a file, as they are stored.
pub(super) struct Chunk {
    pub(super) rows: RecordBatch,
    pub(super) first_position: u64,
    pub(super) is_live: Vec<bool>,
}

impl LiveRows {
    pub(super) async fn next(&mut self) -> Result<Option<Chunk>> {
        let Some(rows) = self.batches.try_next().await? else {
            return Ok(None);
        };
        let first_position = self.position;
        self.position += rows.num_rows() as u64;
        let positions = first_position..self.position;
        let mut is_live: Vec<_> = positions.map(|at| !self.deleted.contains(at)).collect();
        for keys in &self.deleted_keys {
            let pairs = is_live.iter_mut().zip(keys.matches(&rows, &self.ids)?);
            pairs.for_each(|(is_live, is_deleted)| *is_live &= !is_deleted);
        }
        Ok(Some(Chunk {
            rows,
            first_position,
            is_live,
        }))
    }

    /// The next live rows, with the columns of `layout`.
    pub(super) async fn next_in(&mut self, layout: &Layout) -> Result<Option<RecordBatch>> {
        let Some(chunk) = self.next().await? else {
            return Ok(None);
        };
        let mut rows = Matching::ById(&self.ids).fit(&chunk.rows, layout)?;
        if layout.has_lineage {
            rows = self.with_lineage(rows, chunk.first_position as i64)?;
        }
        Ok(Some(filter_record_batch(
            &rows,
            &BooleanArray::from(chunk.is_live),
        )?))
    }

    /// Spells out what each row inherits from its file. A file from before format 3 has nothing.
    fn with_lineage(&self, rows: RecordBatch, first_position: i64) -> Result<RecordBatch> {
        let (schema, mut columns, _) = rows.into_parts();
        let first_id = self.file.data_file().first_row_id();
        if let (Some(first_id), [.., ids, numbers]) = (first_id, &mut columns[..]) {
            fill(ids, |row| first_id.checked_add(first_position + row));
            fill(numbers, |_| self.file.sequence_number());
        }
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}

fn fill(column: &mut ArrayRef, inherited: impl Fn(i64) -> Option<i64>) {
    let stored = column.as_primitive::<Int64Type>().iter().zip(0..);
    let filled: Int64Array = stored.map(|(own, row)| own.or(inherited(row))).collect();
    *column = Arc::new(filled);
}
