//! Which files a table reaches. Purge, expiry and the search for orphans all go by this.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{SnapshotRef, TableMetadata};
use iceberg::table::Table;
use iceberg::{Error, Result};
use storage_io::Location;

use crate::commit::manifests::{self, READS_AT_ONCE, in_task};
use crate::error::is_not_found;
use crate::{TableWriter, WriteResult};

/// How often a table is read, while expiries keep deleting what is about to be read.
pub(crate) const MAX_READS: usize = 5;

/// Files by their paths, as a Puffin file can hold a live deletion vector beside dead ones.
#[derive(Default)]
pub(crate) struct Reach {
    pub(crate) data: HashSet<String>,
    pub(crate) deletes: HashSet<String>,
    /// What a manifest records as removed. That keeps no file alive.
    pub(crate) removed: HashSet<String>,
    pub(crate) manifests: HashSet<String>,
    pub(crate) lists: HashSet<String>,
    pub(crate) statistics: HashSet<String>,
    /// The current metadata file, and those in its log.
    pub(crate) metadata: HashSet<String>,
    /// The failure to find a manifest or a list. The table may then reach more than is here.
    pub(crate) gap: Option<Error>,
}

impl Reach {
    pub(crate) async fn of(table: &Table) -> Result<Self> {
        let metadata = table.metadata();
        let snapshots = metadata.snapshots().cloned().collect();
        let mut reach = Self::of_snapshots(table, snapshots, &HashSet::new()).await?;
        reach.statistics = statistics(metadata).map(|file| file.1.to_owned()).collect();
        let log = metadata.metadata_log().iter().map(|e| &*e.metadata_file);
        let files = log.chain(table.metadata_location());
        reach.metadata = files.map(str::to_owned).collect();
        Ok(reach)
    }

    /// What `snapshots` reach, other than through the manifests that are `left_out`.
    pub(crate) async fn of_snapshots(
        table: &Table,
        snapshots: Vec<SnapshotRef>,
        left_out: &HashSet<String>,
    ) -> Result<Self> {
        let (mut reach, mut found) = (Self::default(), HashMap::new());
        let mut lists = stream::iter(snapshots)
            .map(|snapshot| async move { (manifests::list(table, &snapshot).await, snapshot) })
            .buffer_unordered(READS_AT_ONCE);
        while let Some((list, snapshot)) = lists.next().await {
            if let Some(list) = reach.unless_gone(list)? {
                reach.lists.insert(snapshot.manifest_list().to_owned());
                found.extend(list.into_iter().map(|m| (m.manifest_path.clone(), m)));
            }
        }
        found.retain(|path, _| !left_out.contains(path));

        let found = Vec::from_iter(found.into_values());
        let at_once = manifests::at_once(&found);
        let mut read = stream::iter(found)
            .map(|file| {
                let reader = table.manifest_reader();
                in_task(async move { Ok((reader.read(&file).await?, file)) })
            })
            .buffer_unordered(at_once);
        while let Some(manifest) = read.next().await {
            let Some((manifest, file)) = reach.unless_gone(manifest)? else {
                continue;
            };
            for entry in manifest.entries() {
                let paths = match (entry.is_alive(), manifests::holds_data(&file)) {
                    (false, _) => &mut reach.removed,
                    (true, true) => &mut reach.data,
                    (true, false) => &mut reach.deletes,
                };
                paths.insert(entry.file_path().to_owned());
            }
            reach.manifests.insert(file.manifest_path);
        }
        Ok(reach)
    }

    fn unless_gone<T>(&mut self, read: Result<T>) -> Result<Option<T>> {
        match read {
            Err(error) if is_not_found(&error) => self.gap = Some(error),
            other => return other.map(Some),
        }
        Ok(None)
    }

    /// Every file that must stay.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &String> {
        let rows = [&self.data, &self.deletes];
        let rest = [&self.manifests, &self.lists, &self.statistics];
        rows.into_iter().chain(rest).flatten().chain(&self.metadata)
    }

    /// Takes the files that must stay out of `keys`. Stores are not told apart, as one has many
    /// spellings, and the mistake only keeps a file.
    pub(crate) fn spare(&self, keys: &mut HashSet<String>) {
        for file in self.paths().flat_map(|path| Location::parse(path)) {
            keys.remove(file.key());
        }
    }
}

impl TableWriter {
    /// The table as it is now, and all that it reaches, with no gap.
    pub(super) async fn reach(&self) -> WriteResult<(Table, Reach)> {
        let (mut table, mut reads) = (self.load().await?, 1);
        loop {
            let mut reach = Reach::of(&table).await?;
            let Some(gap) = reach.gap.take() else {
                return Ok((table, reach));
            };
            let now = self.load().await?;
            if reads == MAX_READS || now.metadata() == table.metadata() {
                return Err(gap.into());
            }
            (table, reads) = (now, reads + 1);
        }
    }
}

/// Each statistics file, with the id of its snapshot.
pub(crate) fn statistics(table: &TableMetadata) -> impl Iterator<Item = (i64, &str)> {
    let (whole, by_partition) = (table.statistics_iter(), table.partition_statistics_iter());
    let whole = whole.map(|file| (file.snapshot_id, &*file.statistics_path));
    whole.chain(by_partition.map(|file| (file.snapshot_id, &*file.statistics_path)))
}

/// The metadata files that have dropped out of the table's log and are still there, oldest first.
/// A file names only the last hundred before it, so the oldest of those is read in turn.
pub(crate) async fn unlogged_metadata(table: &Table) -> Result<Vec<String>> {
    let log = |of: &TableMetadata| {
        Vec::from_iter(of.metadata_log().iter().map(|e| e.metadata_file.clone()))
    };
    let (mut later, mut found) = (log(table.metadata()), Vec::new());
    let mut seen: HashSet<_> = later.iter().cloned().collect();
    while let Some(oldest) = later.first() {
        let mut earlier = match TableMetadata::read_from(table.file_io(), oldest).await {
            Err(error) if is_not_found(&error) => break,
            read => log(&read?),
        };
        earlier.retain(|path| seen.insert(path.clone()));
        later = stream::iter(earlier)
            .map(|path| async move {
                let exists = table.file_io().exists(&path).await;
                exists.map(|exists| exists.then_some(path))
            })
            .buffered(READS_AT_ONCE)
            .try_collect::<Vec<_>>()
            .await?
            .into_iter()
            .flatten()
            .collect();
        found.splice(..0, later.clone());
    }
    Ok(found)
}
