//! Copying the live rows of a task's files to one new file.

use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use iceberg::Result;
use iceberg::table::Table;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::CompactionTask;
use crate::commit::manifests::in_task;
use crate::commit::{TableFile, TableWriter, WriteResult};
use crate::error::invalid;
use crate::rows::layout::Layout;
use crate::rows::output::Output;
use crate::rows::parquet::PartitionWriter;
use crate::rows::partition::Place;
use crate::rows::read::{Reader, SMALL_FILE_BYTES, ScanFile};
use crate::rows::serialize::{self, Format};
use crate::rows::tasks::{at_once, side_by_side};

/// What all tasks together may fetch before they need it.
const BYTES_AHEAD: u64 = 16 << 20;
const FILES_AHEAD: u64 = 64;

/// What a [`CompactionTask`] wrote. It serializes as JSON, so that any process can
/// [commit](TableWriter::commit_compaction) it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CompactedFiles {
    format: Format,
    pub(super) table_uuid: Uuid,
    pub(super) snapshot_id: i64,
    /// The paths of the data files that it replaces.
    pub(super) replaced: Vec<String>,
    #[serde(with = "serialize")]
    pub(super) written: Vec<TableFile>,
}

impl TableWriter {
    /// Writes the new file of one task, and commits nothing.
    ///
    /// # Errors
    ///
    /// `DataInvalid` if the task is another table's, or a file cannot be read or written.
    pub async fn run_compaction(&self, task: &CompactionTask) -> WriteResult<CompactedFiles> {
        let mut table = self.known();
        check_table(&table, task.table_uuid)?;
        // An older table could lack a column that the files have.
        if table.metadata().snapshot_by_id(task.snapshot_id).is_none() {
            table = self.load().await?;
        }
        self.before_writing(&table)?;
        let output = Output::new(&table)?;
        let result = Worker::new(&table, &output)?.run(task.clone()).await;
        output.unless_refused(result.map_err(Into::into)).await
    }
}

pub(super) fn check_table(table: &Table, uuid: Uuid) -> Result<()> {
    match table.metadata().uuid() == uuid {
        true => Ok(()),
        false => Err(invalid(format!(
            "the compaction is that of another table, {uuid}"
        ))),
    }
}

pub(super) async fn run_all(
    table: &Table,
    tasks: Vec<CompactionTask>,
    output: &Output,
) -> Result<Vec<CompactedFiles>> {
    if tasks.is_empty() {
        return Ok(Vec::new());
    }
    let size = |task: &CompactionTask| {
        task.inputs
            .iter()
            .map(|f| f.entry.file_size_in_bytes())
            .sum()
    };
    let (worker, at_once) = (Worker::new(table, output)?, at_once(tasks.iter().map(size)));
    let jobs = Vec::from_iter(
        tasks
            .into_iter()
            .map(|task| worker.clone().run(task).boxed()),
    );
    side_by_side(jobs, at_once).await
}

#[derive(Clone)]
struct Worker {
    table: Table,
    output: Output,
    layout: Arc<Layout>,
    bytes_ahead: Arc<Semaphore>,
}

impl Worker {
    fn new(table: &Table, output: &Output) -> Result<Self> {
        Ok(Self {
            table: table.clone(),
            output: output.clone(),
            layout: Arc::new(Layout::of_moved_rows(table.metadata())?),
            bytes_ahead: Arc::new(Semaphore::new(BYTES_AHEAD as usize)),
        })
    }

    async fn run(self, task: CompactionTask) -> Result<CompactedFiles> {
        let files = ScanFile::all(&task.inputs);
        let is_one_partition = |first: &&ScanFile| {
            files
                .iter()
                .all(|file| file.data.partition() == first.data.partition())
        };
        let first = files.first().filter(is_one_partition);
        let first = first.ok_or_else(|| invalid("a task must have the files of one partition"))?;
        // Equality deletes that land meanwhile find a row by its partition, so it keeps its spec.
        let place = Place::of(self.table.metadata(), &first.data)?;
        let replaced = files
            .iter()
            .map(|file| file.data.path().to_owned())
            .collect();
        let mut writer = PartitionWriter::new(&self.output, &self.layout, place);

        let reader = Arc::new(Reader::new(&self.table)?);
        // Room is taken in the order of the files, so the next one never waits for a later one.
        let with_room = stream::iter(files).then(move |file| {
            let bytes = file
                .size()
                .clamp(BYTES_AHEAD / FILES_AHEAD, SMALL_FILE_BYTES);
            let room = self.bytes_ahead.clone().acquire_many_owned(bytes as u32);
            room.map(|room| (file, room))
        });
        let open = with_room.map(move |(file, room)| {
            let (reader, layout) = (reader.clone(), self.layout.clone());
            in_task(async move { Ok((reader.open(&file, &layout).await?, room)) })
        });
        let mut open = open.buffered(FILES_AHEAD as usize).boxed();
        while let Some((rows, _room)) = open.try_next().await? {
            writer.copy(rows).await?;
        }
        Ok(CompactedFiles {
            format: Format::V1,
            table_uuid: task.table_uuid,
            snapshot_id: task.snapshot_id,
            replaced,
            written: writer.finish().await?,
        })
    }
}
