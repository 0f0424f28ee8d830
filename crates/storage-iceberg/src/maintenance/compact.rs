//! Compaction: packing small files, and applying deletes.

mod commit;
mod plan;
mod run;

use std::collections::HashSet;

use iceberg::expr::Predicate;
pub use plan::CompactionTask;
pub use run::CompactedFiles;

use crate::commit::file::Partition;
use crate::commit::{TableWriter, WriteError, WriteResult};
use crate::rows::output::Output;

/// How often the partitions of a task that conflicts are compacted.
const ROUNDS: usize = 4;

/// What a compaction committed.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compacted {
    /// The data files that were replaced.
    pub removed_files: usize,
    /// The data files that took their place.
    pub added_files: usize,
    /// The delete files and deletion vectors that apply to no file any more.
    pub removed_delete_files: usize,
    /// The tasks that were left out, as another writer changed their files.
    pub skipped_tasks: usize,
    /// The last snapshot, or `None` if there was nothing to do.
    pub snapshot_id: Option<i64>,
}

impl TableWriter {
    /// Packs the small files of each partition, applies deletes, and drops the delete files that it
    /// has used up. A file is small below half of `write.target-file-size-bytes`. Files keep their
    /// partition spec, and those that are not Parquet are left alone. Nothing to do is success.
    ///
    /// It is safe beside other writers. Appends and equality deletes are never in its way. Where
    /// another write is, the rest is committed, and that partition is done again up to three times.
    ///
    /// # Errors
    ///
    /// A file cannot be read or written, or an error of [`commit`](Self::commit). It is a conflict
    /// only if no part could be committed.
    pub async fn compact(&self) -> WriteResult<Compacted> {
        let (mut total, mut only, mut last_conflict) = (Compacted::default(), None, None);
        for _ in 0..ROUNDS {
            let Some(round) = self.compact_once(only, &mut total).await? else {
                last_conflict = None;
                break;
            };
            only = Some(round.partitions);
            if !self.may_redo_after(last_conflict.insert(round.conflict)) {
                break;
            }
        }
        match last_conflict {
            Some(conflict) if total.snapshot_id.is_none() => Err(conflict),
            _ => Ok(total),
        }
    }

    /// Compacts all partitions or `only` some, and adds what it commits to `total`.
    async fn compact_once(
        &self,
        only: Option<HashSet<Partition>>,
        total: &mut Compacted,
    ) -> WriteResult<Option<Skipped>> {
        let table = self.load().await?;
        if let Some(earlier) = self.before_writing(&table)? {
            total.snapshot_id = earlier.snapshot_id;
            return Ok(None);
        }
        let files = self.files(&table, &Predicate::AlwaysTrue).await?;
        let mut tasks = self.compaction_tasks(&table, &files)?;
        tasks.retain(|task| only.as_ref().is_none_or(|only| task.is_in(only)));
        let output = Output::new(&table)?;
        let work = async {
            let results = run::run_all(&table, tasks, &output).await?;
            self.commit_results(&table, &files, results).await
        };
        let outcome = output.unless_refused(work.await).await?;
        output.discard(|path| !outcome.used.contains(path)).await;
        let done = outcome.compacted;
        total.removed_files += done.removed_files;
        total.added_files += done.added_files;
        total.removed_delete_files += done.removed_delete_files;
        total.skipped_tasks = done.skipped_tasks;
        total.snapshot_id = done.snapshot_id.or(total.snapshot_id);
        Ok(outcome.skipped)
    }
}

/// The tasks that another write was in the way of.
struct Skipped {
    partitions: HashSet<Partition>,
    conflict: WriteError,
}
