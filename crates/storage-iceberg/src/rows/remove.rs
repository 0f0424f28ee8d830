//! Finding the rows that a write removes, and writing the files that take them out.

use std::sync::Arc;

use futures::FutureExt;
use iceberg::Result;
use iceberg::expr::Predicate;
use iceberg::spec::{FormatVersion, TableMetadata};
use iceberg::table::Table;
use roaring::RoaringTreemap;

use super::keys::KeySet;
use super::layout::Layout;
use super::output::Output;
use super::parquet::PartitionWriter;
use super::partition::Place;
use super::positions;
use super::predicate::RowFilter;
use super::read::{Reader, ScanFile};
use super::tasks::{at_once, side_by_side};
use crate::commit::filter::{Filter, Matches};
use crate::commit::{Change, Command, TableFile, TableWriter, WriteResult, settings};
use crate::error::invalid;

/// The rows to remove.
pub(super) enum Selection {
    Filter(RowFilter),
    Keys(Arc<KeySet>),
}

/// How some rows are taken out of a file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    CopyOnWrite,
    PositionDeletes,
    DeletionVectors,
}

impl Mode {
    pub(super) fn of(table: &TableMetadata, command: Command) -> Result<Self> {
        let name = format!("write.{command:?}.mode").to_lowercase();
        let copies = settings::choice(
            table,
            &name,
            [("copy-on-write", true), ("merge-on-read", false)],
        )?;
        match table.format_version() {
            _ if copies => Ok(Self::CopyOnWrite),
            FormatVersion::V1 => Err(invalid(format!("the table's `{name}` needs format 2"))),
            FormatVersion::V2 => Ok(Self::PositionDeletes),
            FormatVersion::V3 => Ok(Self::DeletionVectors),
        }
    }
}

/// What takes the selected rows out of a table.
#[derive(Default)]
pub(super) struct Removal {
    pub(super) removed: Vec<TableFile>,
    pub(super) added: Vec<TableFile>,
    /// The data files that had to be read.
    pub(super) examined: Vec<String>,
    /// The deletion vectors that are still to be written, with their data files.
    vectors: Vec<(TableFile, RoaringTreemap)>,
}

impl Removal {
    /// The change that also adds `rows`. All selected rows pass `filter`.
    pub(super) fn into_change(mut self, filter: &Predicate, rows: &[TableFile]) -> Change {
        self.added.extend_from_slice(rows);
        let change = match self.added.iter().all(TableFile::is_data) {
            true => Change::replace(self.removed, self.added),
            false => Change::row_delta(self.added).removing(self.removed),
        };
        change.scanned(filter.clone())
    }
}

impl TableWriter {
    /// Every row of `selection` must pass `filter`.
    pub(super) async fn remove_rows(
        &self,
        table: &Table,
        filter: &Predicate,
        selection: Selection,
        mode: Mode,
        output: &Output,
    ) -> WriteResult<Removal> {
        let mut files = ScanFile::all(&self.files(table, filter).await?);
        let mut all = Removal::default();
        if let Selection::Filter(_) = selection {
            let filter = Filter::new(filter, table.metadata().current_schema())?;
            let whole = files.extract_if(.., |file| filter.of_file(&file.data) == Matches::All);
            all.removed.extend(whole.map(|file| file.data));
        }
        all.examined
            .extend(files.iter().map(|file| file.data.path().to_owned()));
        let remover = Arc::new(Remover {
            reader: Reader::new(table)?,
            output: output.clone(),
            selection,
            mode,
        });
        let at_once = at_once(files.iter().map(ScanFile::size));
        let jobs = Vec::from_iter(
            files
                .into_iter()
                .map(|file| remover.clone().remove(file).boxed()),
        );
        for one in side_by_side(jobs, at_once).await? {
            all.removed.extend(one.removed);
            all.added.extend(one.added);
            all.vectors.extend(one.vectors);
        }
        let vectors = std::mem::take(&mut all.vectors);
        all.added
            .extend(positions::write_vectors(table.metadata(), output, vectors).await?);
        Ok(all)
    }
}

struct Remover {
    reader: Reader,
    output: Output,
    selection: Selection,
    mode: Mode,
}

#[derive(Default)]
struct Found {
    selected: RoaringTreemap,
    /// The positions that were deleted before.
    deleted: RoaringTreemap,
    leaves_rows: bool,
}

impl Remover {
    async fn remove(self: Arc<Self>, file: ScanFile) -> Result<Removal> {
        let (table, found) = (self.reader.table.metadata(), self.find(&file).await?);
        let mut removal = Removal::default();
        match self.mode {
            _ if found.selected.is_empty() => {}
            _ if !found.leaves_rows => removal.removed.push(file.data),
            Mode::CopyOnWrite => {
                let layout = Arc::new(Layout::of_moved_rows(table)?);
                let mut rows = self.reader.open(&file, &layout).await?;
                rows.deleted |= found.selected;
                // Equality deletes find a row by its partition, so it stays in that of its spec.
                let mut writer =
                    PartitionWriter::new(&self.output, &layout, Place::of(table, &file.data)?);
                writer.copy(rows).await?;
                removal.added = writer.finish().await?;
                removal.removed.push(file.data);
            }
            Mode::PositionDeletes => {
                let written =
                    positions::write_parquet(table, &self.output, &file.data, &found.selected);
                removal.added = written.await?;
            }
            Mode::DeletionVectors => {
                removal.removed = file.deletes;
                removal.removed.retain(|deletes| deletes.target().is_some());
                removal
                    .vectors
                    .push((file.data, found.selected | found.deleted));
            }
        }
        Ok(removal)
    }

    /// Reads only the columns that tell.
    async fn find(&self, file: &ScanFile) -> Result<Found> {
        let roots = match &self.selection {
            Selection::Filter(filter) => filter.roots(),
            Selection::Keys(keys) => keys.roots(),
        };
        let (mut rows, mut found) = (
            self.reader.open_columns(file, roots).await?,
            Found::default(),
        );
        while let Some(chunk) = rows.next().await? {
            let matches = match &self.selection {
                Selection::Filter(filter) => filter.matches(&chunk.rows, &rows.ids)?,
                Selection::Keys(keys) => keys.matches(&chunk.rows, &rows.ids)?,
            };
            let marks = chunk.is_live.into_iter().zip(matches);
            for (position, (is_live, is_selected)) in (chunk.first_position..).zip(marks) {
                found.leaves_rows |= is_live && !is_selected;
                found
                    .selected
                    .extend((is_live && is_selected).then_some(position));
            }
        }
        found.deleted = rows.deleted;
        Ok(found)
    }
}
