//! Writing rows of any number of partitions, in any order, in bounded memory.
//!
//! A few partitions have an open file. The rows of the others wait. When too many wait, the largest
//! of those partitions take the place of idle ones, and each of the rest gets a whole file.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::interleave::interleave_record_batch;
use arrow_select::take::take_record_batch;
use futures::FutureExt;
use futures::future::BoxFuture;
use iceberg::Result;
use iceberg::spec::TableMetadata;

use super::layout::Layout;
use super::output::Output;
use super::parquet::{PartitionWriter, slices};
use super::partition::Partitioner;
use super::tasks::{MAX_AT_ONCE, side_by_side};
use super::values::Tuple;
use crate::commit::TableFile;

const MAX_OPEN: usize = 16;
const MAX_WAITING_BYTES: usize = 128 << 20;
/// For the row groups of all open files together.
const MAX_ENCODED_BYTES: usize = 64 << 20;
const ROWS_AT_ONCE: usize = 8192;

/// The number of a waiting batch, and that of a row in it.
type Row = (u32, u32);

pub(super) struct Fanout {
    output: Output,
    pub(super) layout: Arc<Layout>,
    partitioner: Partitioner,
    open: HashMap<Tuple, Open>,
    batches: Vec<RecordBatch>,
    waiting: HashMap<Tuple, Vec<Row>>,
    waiting_bytes: usize,
    done: Vec<TableFile>,
}

struct Open {
    writer: PartitionWriter,
    /// Whether it has had no rows since the last spill.
    is_idle: bool,
}

enum Spilled {
    Open(Tuple, Box<PartitionWriter>),
    Closed(Vec<TableFile>),
}

impl Fanout {
    pub(super) fn new(table: &TableMetadata, output: &Output) -> Result<Self> {
        Ok(Self {
            output: output.clone(),
            layout: Arc::new(Layout::of_new_rows(table)?),
            partitioner: Partitioner::new(table)?,
            open: HashMap::new(),
            batches: Vec::new(),
            waiting: HashMap::new(),
            waiting_bytes: 0,
            done: Vec::new(),
        })
    }

    /// `batch` has the layout's columns.
    pub(super) async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        for rows in slices(batch, ROWS_AT_ONCE) {
            self.route(&rows).await?;
            if self.waiting_bytes > MAX_WAITING_BYTES {
                self.spill(MAX_OPEN).await?;
            }
            let encoded: usize = self.open.values().map(|open| open.writer.buffered()).sum();
            if self.open.len() > 1 && encoded > MAX_ENCODED_BYTES {
                let largest = self
                    .open
                    .values_mut()
                    .max_by_key(|open| open.writer.buffered());
                if let Some(open) = largest {
                    open.writer.end_row_group().await?;
                }
            }
        }
        Ok(())
    }

    pub(super) async fn finish(mut self) -> Result<Vec<TableFile>> {
        self.spill(0).await?;
        Ok(self.done)
    }

    async fn route(&mut self, batch: &RecordBatch) -> Result<()> {
        let only = |rows: Vec<u32>| take_record_batch(batch, &UInt32Array::from(rows));
        let mut held = Vec::new();
        for (key, rows) in self.partitioner.split(batch)? {
            let is_new = !self.open.contains_key(&key) && !self.waiting.contains_key(&key);
            if is_new && self.open.len() < MAX_OPEN {
                let (writer, is_idle) = (self.writer(&key), false);
                self.open.insert(key.clone(), Open { writer, is_idle });
            }
            if let Some(open) = self.open.get_mut(&key) {
                let is_all = rows.len() == batch.num_rows();
                let rows = if is_all { batch.clone() } else { only(rows)? };
                open.is_idle = false;
                open.writer.write(&rows).await?;
            } else {
                let (number, first) = (self.batches.len() as u32, held.len() as u32);
                held.extend(rows);
                let rows = (first..held.len() as u32).map(|row| (number, row));
                self.waiting.entry(key).or_default().extend(rows);
            }
        }
        if !held.is_empty() {
            let held = only(held)?;
            self.waiting_bytes += held.get_array_memory_size() + held.num_rows() * size_of::<Row>();
            self.batches.push(held);
        }
        Ok(())
    }

    fn writer(&self, key: &Tuple) -> PartitionWriter {
        PartitionWriter::new(
            &self.output,
            &self.layout,
            self.partitioner.place(key.clone()),
        )
    }

    /// Writes all rows that wait, and leaves at most `max_open` files open.
    async fn spill(&mut self, max_open: usize) -> Result<()> {
        let mut jobs: Vec<BoxFuture<'static, Result<Spilled>>> = Vec::new();
        for (
            key,
            Open {
                mut writer,
                is_idle,
            },
        ) in take(&mut self.open)
        {
            if is_idle || max_open == 0 {
                jobs.push(async move { writer.finish().await.map(Spilled::Closed) }.boxed());
            } else {
                self.open.insert(
                    key,
                    Open {
                        writer,
                        is_idle: true,
                    },
                );
            }
        }
        let batches = Arc::new(take(&mut self.batches));
        let mut waiting = Vec::from_iter(take(&mut self.waiting));
        waiting.sort_by_key(|(_, rows)| Reverse(rows.len()));
        for (rank, (key, rows)) in (self.open.len()..).zip(waiting) {
            let (mut writer, batches) = (Box::new(self.writer(&key)), batches.clone());
            let job = async move {
                for rows in rows.chunks(ROWS_AT_ONCE) {
                    writer.write(&gather(&batches, rows)?).await?;
                }
                Ok(match rank < max_open {
                    true => Spilled::Open(key, writer),
                    false => Spilled::Closed(writer.finish().await?),
                })
            };
            jobs.push(job.boxed());
        }
        for spilled in side_by_side(jobs, MAX_AT_ONCE).await? {
            match spilled {
                Spilled::Closed(files) => self.done.extend(files),
                Spilled::Open(key, writer) => {
                    let (writer, is_idle) = (*writer, true);
                    self.open.insert(key, Open { writer, is_idle });
                }
            }
        }
        self.waiting_bytes = 0;
        Ok(())
    }
}

/// Arrow is shown only the batches that have one of `rows`, as it spends time on each.
fn gather(batches: &[RecordBatch], rows: &[Row]) -> Result<RecordBatch> {
    let (mut sources, mut indices) = (Vec::new(), Vec::new());
    for run in rows.chunk_by(|a, b| a.0 == b.0) {
        indices.extend(run.iter().map(|(_, row)| (sources.len(), *row as usize)));
        sources.push(&batches[run[0].0 as usize]);
    }
    Ok(interleave_record_batch(&sources, &indices)?)
}
