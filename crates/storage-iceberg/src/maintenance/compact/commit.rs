//! Committing the results of compaction tasks, but for those that conflict.

use std::collections::HashSet;

use iceberg::expr::Predicate;
use iceberg::table::Table;

use super::run::check_table;
use super::{Compacted, CompactedFiles, Skipped};
use crate::commit::file::DataIndex;
use crate::commit::{Change, ConflictKind, TableFile, TableWriter, WriteError, WriteResult};
use crate::error::invalid;
use crate::rows::read::ScanFile;

#[derive(Default)]
pub(super) struct Outcome {
    pub(super) compacted: Compacted,
    /// The new files that were committed.
    pub(super) used: HashSet<String>,
    pub(super) skipped: Option<Skipped>,
}

impl TableWriter {
    /// Commits the results of some or all tasks of one [plan](Self::plan_compaction), as one
    /// snapshot. A task whose files another writer has changed is left out.
    ///
    /// It deletes no file, as an earlier call may have committed the same results. Those of a task
    /// that is left out become orphans.
    ///
    /// # Errors
    ///
    /// `DataInvalid` if a result is another table's or plan's, or a task has two. A conflict if
    /// every task is left out, or another error of [`commit`](Self::commit).
    pub async fn commit_compaction(
        &self,
        results: impl IntoIterator<Item = CompactedFiles>,
    ) -> WriteResult<Compacted> {
        let results = Vec::from_iter(results);
        let Some(start) = results.first().map(|result| result.snapshot_id) else {
            return Ok(Compacted::default());
        };
        let table = self.load().await?;
        for result in &results {
            check_table(&table, result.table_uuid)?;
            if result.snapshot_id != start {
                return Err(
                    invalid("the results of two plans cannot be committed together").into(),
                );
            }
        }
        let files = self
            .read_snapshot(start)
            .files(&table, &Predicate::AlwaysTrue)
            .await?;
        let outcome = self.commit_results(&table, &files, results).await?;
        match outcome.skipped {
            Some(skipped) if outcome.compacted.snapshot_id.is_none() => Err(skipped.conflict),
            _ => Ok(outcome.compacted),
        }
    }

    /// `files` are all those of the snapshot that the tasks were planned on.
    pub(super) async fn commit_results(
        &self,
        table: &Table,
        files: &[TableFile],
        mut results: Vec<CompactedFiles>,
    ) -> WriteResult<Outcome> {
        let (mut outcome, count) = (Outcome::default(), results.len());
        while let Some(start) = results.first().map(|result| result.snapshot_id) {
            let (mut old, deletes) = replaced_by(&results, files)?;
            let new = Vec::from_iter(results.iter().flat_map(|result| result.written.clone()));
            let mut done = Compacted {
                removed_files: old.len(),
                added_files: new.len(),
                removed_delete_files: deletes.len(),
                ..Compacted::default()
            };
            let mut used: HashSet<_> = new.iter().map(|file| file.path().to_owned()).collect();
            old.extend(deletes);
            let change = Change::rewrite(old, new);
            let conflict = match self.read_snapshot(start).commit(table, [change]).await {
                Ok(committed) => {
                    if committed.was_repeated {
                        (done, used) = Default::default();
                    }
                    done.snapshot_id = committed.snapshot_id;
                    (outcome.compacted, outcome.used) = (done, used);
                    break;
                }
                Err(WriteError::Conflict(it)) if it.kind != ConflictKind::TableReplaced => it,
                Err(error) => return Err(error),
            };
            let stale = self.take_stale(&mut results, files).await?;
            let paths: HashSet<_> = stale
                .iter()
                .flat_map(|r| &r.replaced)
                .map(|p| &**p)
                .collect();
            let stale = files.iter().filter(|file| paths.contains(file.path()));
            let skipped = outcome.skipped.get_or_insert_with(|| Skipped {
                partitions: HashSet::new(),
                conflict: conflict.into(),
            });
            skipped.partitions.extend(stale.map(TableFile::partition));
        }
        outcome.compacted.skipped_tasks = count - results.len();
        Ok(outcome)
    }

    /// After a conflict, takes out the results with a file that is gone or has new position
    /// deletes. If there is none, the branch's history is to blame, and it takes all.
    async fn take_stale(
        &self,
        results: &mut Vec<CompactedFiles>,
        before: &[TableFile],
    ) -> WriteResult<Vec<CompactedFiles>> {
        let mut latest = self.clone();
        latest.read_snapshot = None;
        let mut now = latest
            .files(&self.load().await?, &Predicate::AlwaysTrue)
            .await?;
        let known: HashSet<_> = before.iter().map(TableFile::id).collect();
        now.retain(|f| f.is_data() || f.is_position_deletes() && !known.contains(&f.id()));
        let now = ScanFile::all(&now);
        let intact = now.iter().filter(|file| file.deletes.is_empty());
        let intact: HashSet<_> = intact.map(|file| file.data.path()).collect();
        let is_stale =
            |result: &CompactedFiles| result.replaced.iter().any(|p| !intact.contains(&**p));
        let is_any_stale = results.iter().any(is_stale);
        Ok(results
            .extract_if(.., |result| !is_any_stale || is_stale(result))
            .collect())
    }
}

/// The data files of `files` that `results` replace, and the delete files that reach no other.
fn replaced_by(
    results: &[CompactedFiles],
    files: &[TableFile],
) -> iceberg::Result<(Vec<TableFile>, Vec<TableFile>)> {
    let paths = || results.iter().flat_map(|result| &result.replaced);
    let distinct: HashSet<_> = paths().map(String::as_str).collect();
    let data = files.iter().filter(|file| file.is_data());
    let (old, staying): (Vec<_>, Vec<_>) = data.partition(|file| distinct.contains(file.path()));
    if old.len() < paths().count() {
        return Err(invalid(
            "the results replace a file twice, or one that their snapshot lacks",
        ));
    }
    let staying = DataIndex::from_iter(staying);
    let is_used_up =
        |file: &&TableFile| !file.is_data() && staying.reached_by(file).next().is_none();
    let deletes = files.iter().filter(is_used_up).cloned().collect();
    Ok((old.into_iter().cloned().collect(), deletes))
}
