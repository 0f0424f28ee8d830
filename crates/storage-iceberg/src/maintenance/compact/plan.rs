//! Choosing the files to compact.

use std::collections::{HashMap, HashSet};

use iceberg::expr::Predicate;
use iceberg::table::Table;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::commit::file::Partition;
use crate::commit::{TableFile, TableWriter, WriteResult};
use crate::rows::layout::target_file_size;
use crate::rows::read::{ScanFile, is_readable};
use crate::rows::serialize::{self, Format};

/// Files of one partition that become one file. It serializes as JSON, so that any process can
/// [run](TableWriter::run_compaction) it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CompactionTask {
    format: Format,
    pub(super) table_uuid: Uuid,
    pub(super) snapshot_id: i64,
    #[serde(with = "serialize")]
    pub(super) inputs: Vec<TableFile>,
}

impl CompactionTask {
    /// The data files that it replaces, and the delete files that it applies to them.
    pub fn files(&self) -> &[TableFile] {
        &self.inputs
    }

    pub(super) fn is_in(&self, partitions: &HashSet<Partition>) -> bool {
        let mut data = self.inputs.iter().filter(|file| file.is_data());
        data.any(|file| partitions.contains(&file.partition()))
    }
}

impl TableWriter {
    /// The work that [`compact`](Self::compact) would do, in tasks that can run in any order and
    /// any process.
    ///
    /// # Errors
    ///
    /// The table or a manifest cannot be read.
    pub async fn plan_compaction(&self) -> WriteResult<Vec<CompactionTask>> {
        let table = self.load().await?;
        let files = self.files(&table, &Predicate::AlwaysTrue).await?;
        self.compaction_tasks(&table, &files)
    }

    /// `files` are all those of the snapshot that is read.
    pub(super) fn compaction_tasks(
        &self,
        table: &Table,
        files: &[TableFile],
    ) -> WriteResult<Vec<CompactionTask>> {
        let Some(snapshot) = self.snapshot(table)? else {
            return Ok(Vec::new());
        };
        let target = target_file_size(table.metadata())?;
        let mut files = ScanFile::all(files);
        // Any two small files fit in one, so a second compaction finds nothing to undo.
        files.retain(|file| file.size() < target / 2 || !file.deletes.is_empty());
        files.retain(|file| is_readable(&file.data) && file.deletes.iter().all(is_readable));
        // Rows of one age stay together, which keeps their bounds narrow.
        files.sort_by_key(|file| file.data.sequence_number());

        let mut bins = HashMap::<Partition, Vec<(u64, Vec<ScanFile>)>>::new();
        for file in files {
            let (bins, size) = (bins.entry(file.data.partition()).or_default(), file.size());
            match bins
                .iter_mut()
                .find(|(filled, _)| filled.saturating_add(size) <= target)
            {
                Some((filled, bin)) => {
                    *filled += size;
                    bin.push(file);
                }
                None => bins.push((size, vec![file])),
            }
        }
        let task = |bin: Vec<ScanFile>| {
            let (mut inputs, mut seen) = (Vec::new(), HashSet::new());
            for ScanFile { data, deletes } in bin {
                inputs.push(data);
                inputs.extend(deletes.into_iter().filter(|file| seen.insert(file.id())));
            }
            (inputs.len() > 1).then(|| CompactionTask {
                format: Format::V1,
                table_uuid: table.metadata().uuid(),
                snapshot_id: snapshot.snapshot_id(),
                inputs,
            })
        };
        let bins = bins.into_values().flatten();
        Ok(bins.filter_map(|(_, bin)| task(bin)).collect())
    }
}
