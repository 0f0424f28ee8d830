//! Deleting a dropped table's files, and no other table's.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::TableMetadata;
use iceberg::table::Table;
use iceberg::{Error, Result, TableIdent};
use storage_io::Location;

use super::directory::{Change, TableEntry};
use super::{BucketCatalog, CATALOG_FOLDER, pending_commit};
use crate::error::is_not_found;

const READS_AT_ONCE: usize = 32;
const TABLES_AT_ONCE: usize = 4;
/// Tables that change while the others are read are read again. A busy catalog never stands still.
const MAX_PASSES: usize = 3;

/// The files that a table refers to.
#[derive(Default)]
struct References {
    data: HashSet<String>,
    manifests: HashSet<String>,
    /// Manifest lists, statistics and earlier metadata files.
    others: HashSet<String>,
}

impl BucketCatalog {
    /// The drop comes first, so that no commit can add to the table while its files are gathered.
    pub(super) async fn purge(&self, name: &TableIdent) -> Result<()> {
        let change = Change::DropTable { table: name.into() };
        let (before, outcome) = self.log.commit_on(change).await;
        let outcome = match outcome {
            Ok(()) => self.delete_files(name, before.table(name)?).await,
            Err(error) if pending_commit(&error).is_some() => Err(error),
            Err(not_dropped) => return Err(not_dropped),
        };
        let metadata = &before.table(name)?.metadata;
        outcome.map_err(|error| {
            let advice = "once the table is dropped, register this metadata to purge it again";
            error
                .with_context("purge", advice)
                .with_context("metadata", metadata)
        })
    }

    async fn delete_files(&self, name: &TableIdent, dropped: &TableEntry) -> Result<()> {
        let table = self.read(name, &dropped.metadata).await?;
        let mut files = references(&table).await?;
        if !table.metadata().table_properties().gc_enabled()? {
            files.data.clear();
        }
        let folders = dropped.folders.iter().map(|folder| Location::parse(folder));
        let folders: Vec<_> = folders.flatten().collect();
        let log = self.warehouse.join(CATALOG_FOLDER);
        let own_key = |path: &String| {
            let file = Location::parse(path).ok()?;
            let is_ours = folders.iter().any(|folder| holds(folder, &file)) && !holds(&log, &file);
            is_ours.then(|| file.key().to_owned())
        };
        // A file goes before the one that names it, so that a second purge finds what is left.
        let current = HashSet::from([dropped.metadata.clone()]);
        let stages = [files.data, files.manifests, files.others, current];
        let mut unused = stages.iter().flatten().filter_map(own_key).collect();
        self.remove_keys_in_use(&mut unused).await?;
        for mut paths in stages {
            paths.retain(|path| own_key(path).is_some_and(|key| unused.contains(&key)));
            self.file_io.delete_stream(stream::iter(paths)).await?;
        }
        Ok(())
    }

    /// Takes out of `keys` those of the files that any table of the catalog refers to. Stores are
    /// not told apart, as one has many spellings, and the mistake only keeps a file.
    async fn remove_keys_in_use(&self, keys: &mut HashSet<String>) -> Result<()> {
        let (mut read, mut gone) = (HashSet::new(), HashMap::new());
        for pass in 0.. {
            let directory = self.log.latest().await?;
            let tables = directory
                .tables()
                .map(|(name, t)| (name, t.metadata.clone()));
            let unread: Vec<_> = tables.filter(|(_, at)| !read.contains(at)).collect();
            // Only a table that has left the catalog since may have lost its metadata.
            if let Some(error) = unread.iter().find_map(|(_, at)| gone.remove(at)) {
                return Err(error);
            }
            if unread.is_empty() || pass == MAX_PASSES {
                break;
            }
            let mut tables = stream::iter(unread)
                .map(|(name, metadata)| async move {
                    let files = async { references(&self.read(&name, &metadata).await?).await };
                    let files = files.await;
                    let may_share =
                        |error: Error| error.with_context("may share its files", name.to_string());
                    (metadata, files.map_err(may_share))
                })
                .buffer_unordered(TABLES_AT_ONCE);
            while let Some((metadata, files)) = tables.next().await {
                let files = match files {
                    Err(error) if is_not_found(&error) => {
                        gone.insert(metadata, error);
                        continue;
                    }
                    files => files?,
                };
                let paths = files
                    .data
                    .iter()
                    .chain(&files.manifests)
                    .chain(&files.others);
                for file in paths
                    .chain([&metadata])
                    .flat_map(|path| Location::parse(path))
                {
                    keys.remove(file.key());
                }
                read.insert(metadata);
            }
        }
        Ok(())
    }
}

/// The scheme is not compared, as `s3a` and `s3` are one.
fn holds(folder: &Location, file: &Location) -> bool {
    folder.authority() == file.authority() && file.key_within(folder.key()).is_some()
}

async fn references(table: &Table) -> Result<References> {
    let metadata = table.metadata();
    let mut files = References::default();

    let snapshots: Vec<_> = metadata.snapshots().cloned().collect();
    let mut lists = stream::iter(snapshots)
        .map(|snapshot| table.manifest_list_reader(&snapshot))
        .map(|list| async move { unless_gone(list.load().await) })
        .buffer_unordered(READS_AT_ONCE);
    let mut manifests = HashMap::new();
    while let Some(list) = lists.try_next().await? {
        let entries = list.into_iter().flat_map(|list| list.consume_entries());
        manifests.extend(entries.map(|manifest| (manifest.manifest_path.clone(), manifest)));
    }
    files.manifests.extend(manifests.keys().cloned());

    let mut manifests = stream::iter(manifests.into_values())
        .map(|manifest| async move { unless_gone(table.manifest_reader().read(&manifest).await) })
        .buffer_unordered(READS_AT_ONCE);
    while let Some(manifest) = manifests.try_next().await? {
        let entries = manifest.iter().flat_map(|manifest| manifest.entries());
        files.data.extend(entries.map(|e| e.file_path().to_owned()));
    }

    files.others = earlier_metadata(table).await?;
    let lists = metadata.snapshots().map(|s| s.manifest_list());
    let statistics = metadata.statistics_iter().map(|s| &*s.statistics_path);
    let by_partition = metadata.partition_statistics_iter();
    let by_partition = by_partition.map(|s| &*s.statistics_path);
    let rest = lists.chain(statistics).chain(by_partition);
    files.others.extend(rest.map(str::to_owned));
    Ok(files)
}

/// A metadata file names only the last hundred before it, so the oldest of those is read in turn.
async fn earlier_metadata(table: &Table) -> Result<HashSet<String>> {
    let mut found = HashSet::new();
    let mut log = table.metadata().metadata_log().to_vec();
    while let Some(oldest) = log.first().map(|entry| entry.metadata_file.clone())
        && !found.contains(&oldest)
    {
        found.extend(log.into_iter().map(|entry| entry.metadata_file));
        let earlier = unless_gone(TableMetadata::read_from(table.file_io(), oldest).await)?;
        log = earlier.map_or_else(Vec::new, |earlier| earlier.metadata_log().to_vec());
    }
    Ok(found)
}

/// An earlier purge that failed has deleted some files already.
fn unless_gone<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if is_not_found(&error) => Ok(None),
        other => other.map(Some),
    }
}
