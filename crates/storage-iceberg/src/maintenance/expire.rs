//! Expiring snapshots, and deleting the files that only they reach.

use std::collections::HashSet;

use futures::stream;
use iceberg::table::Table;
use iceberg::{Error, ErrorKind, Result};
use storage_io::Printable;

use super::Expiry;
use super::expire_commit::{self, Removed};
use super::reach::{Reach, unlogged_metadata};
use crate::catalog::raw_metadata::RawMetadata;
use crate::error::is_not_found;
use crate::{TableWriter, WriteError, WriteResult};

/// What an expiry removed from the table, and how many files of each kind it deleted.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Expired {
    /// The snapshots that it removed.
    pub snapshots: usize,
    /// The branches and tags that it removed for their age, in order.
    pub refs: Vec<String>,
    /// Data files.
    pub data_files: usize,
    /// Files of position deletes, equality deletes and deletion vectors.
    pub delete_files: usize,
    /// Manifests.
    pub manifests: usize,
    /// Manifest lists.
    pub manifest_lists: usize,
    /// Files of statistics, for the table or for its partitions.
    pub statistics_files: usize,
    /// Metadata files that had dropped out of the table's log.
    pub metadata_files: usize,
    /// What stopped the deleting. The snapshots are gone even so, and the files that are left are
    /// [orphans](TableWriter::orphans).
    pub clean_up_error: Option<Error>,
}

impl TableWriter {
    /// Removes the branches and tags that are past their `max-ref-age-ms`, and the snapshots of any
    /// branch that `expiry` does not keep. Then deletes the files that only those reached, and the
    /// metadata files past `write.metadata.previous-versions-max`. Nothing to do is success.
    ///
    /// It deletes nothing outside the table's own folders, and in a bucket catalog nothing that
    /// another table refers to. For that it reads the manifests of all the catalog's tables.
    ///
    /// A branch or tag that moves meanwhile makes it plan again, and in a bucket catalog so does a
    /// new one. REST cannot rule out a new one. If the server drops it, no file is deleted, and
    /// [`clean_up_error`](Expired::clean_up_error) names the metadata file that has it.
    ///
    /// # Errors
    ///
    /// - `PreconditionFailed` if `gc.enabled` is `false`.
    /// - `FeatureUnsupported` for a table of format 1 that has a tag, or a branch beside `main`.
    /// - Those of any commit. No file has been deleted then, and it is safe to repeat.
    pub async fn expire_snapshots(&self, expiry: Expiry) -> WriteResult<Expired> {
        let removed = expire_commit::commit(self, expiry).await;
        let removed = removed.map_err(WriteError::settled)?;
        let mut expired = Expired {
            snapshots: removed.snapshots.len(),
            refs: removed.refs.iter().cloned().collect(),
            ..Expired::default()
        };
        expired.clean_up_error = match self.delete_expired(removed, &mut expired).await {
            Ok(()) => None,
            Err(WriteError::Failed(error)) => Some(error),
            Err(other) => Some(other.into()),
        };
        Ok(expired)
    }

    async fn delete_expired(&self, mut removed: Removed, expired: &mut Expired) -> WriteResult<()> {
        let (table, kept) = match removed.snapshots.is_empty() {
            true => (self.load().await?, Reach::default()),
            false => self.reach().await?,
        };
        // An attempt that was in doubt may have asked for more than the one that landed.
        let now = table.metadata();
        removed
            .snapshots
            .retain(|&id, _| now.snapshot_by_id(id).is_none());
        expired.snapshots = removed.snapshots.len();
        expired
            .refs
            .retain(|name| now.snapshot_for_ref(name).is_none());
        check_no_ref_was_lost(&table, &removed).await?;

        let snapshots = removed.snapshots.into_values().collect();
        let dead = Reach::of_snapshots(&table, snapshots, &kept.manifests).await?;
        let old_metadata = unlogged_metadata(&table).await?;
        let stages = [
            (Vec::from_iter(dead.data), &mut expired.data_files),
            (Vec::from_iter(dead.deletes), &mut expired.delete_files),
            (Vec::from_iter(dead.manifests), &mut expired.manifests),
            (Vec::from_iter(dead.lists), &mut expired.manifest_lists),
            (
                Vec::from_iter(removed.statistics),
                &mut expired.statistics_files,
            ),
            (old_metadata, &mut expired.metadata_files),
        ];
        let folders = self.target().folders(&table).await?;
        let paths = stages.iter().flat_map(|(paths, _)| paths);
        let mut unused: HashSet<_> = paths.filter_map(|path| folders.own_key(path)).collect();
        kept.spare(&mut unused);
        self.target().spare_shared(&table, &mut unused).await?;
        for (mut paths, deleted) in stages {
            paths.retain(|path| folders.own_key(path).is_some_and(|key| unused.remove(&key)));
            let count = paths.len();
            table.file_io().delete_stream(stream::iter(paths)).await?;
            *deleted = count;
        }
        Ok(())
    }
}

/// Looks through the commits that came between the plan and the expiry's own, if there were any.
async fn check_no_ref_was_lost(table: &Table, removed: &Removed) -> Result<()> {
    let log = table.metadata().metadata_log().iter();
    let log = log.map(|entry| &entry.metadata_file);
    let since: Vec<_> = log
        .skip_while(|&file| Some(file) != removed.planned_on.as_ref())
        .skip(1)
        .collect();
    for file in since {
        let between = match RawMetadata::read(table.file_io(), file).await {
            Err(error) if is_not_found(&error) => None,
            read => read?,
        };
        let Some(between) = between else { continue };
        let was_removed = |id| removed.snapshots.contains_key(id);
        if !between
            .snapshots
            .iter()
            .flatten()
            .any(|it| was_removed(&it.snapshot_id))
        {
            break;
        }
        let mut refs = between.refs.iter().flatten();
        if let Some((name, _)) =
            refs.find(|(name, it)| was_removed(&it.snapshot_id) && !removed.refs.contains(*name))
        {
            let why = format!(
                "`{name}` was made during the expiry, and the catalog dropped it with its \
                 snapshot; no file was deleted, and `{file}` still has both"
            );
            let why = Printable(why).to_string();
            return Err(Error::new(ErrorKind::CatalogCommitConflicts, why));
        }
    }
    Ok(())
}
