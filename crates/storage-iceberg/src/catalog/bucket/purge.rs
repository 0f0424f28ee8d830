//! Deleting a dropped table's files, and no other table's.

use std::collections::HashSet;

use futures::stream;
use iceberg::table::Table;
use iceberg::{Result, TableIdent};
use storage_io::Location;

use super::directory::{Change, Entry};
use super::log::step;
use super::{BucketCatalog, EntryKind, names, pending_commit};
use crate::commit::settings;
use crate::maintenance::folders::{Folders, holds};
use crate::maintenance::listing::Listing;
use crate::maintenance::reach::{Reach, unlogged_metadata};

/// What a listing adds to the files that a table refers to.
#[derive(Default)]
struct Leftovers {
    files: Vec<String>,
    /// The folders in which everything is the table's.
    folders: Vec<Location>,
    /// The keys of all that is in those.
    listed: Vec<String>,
}

impl BucketCatalog {
    /// The drop comes first, so that no commit can add to the table while its files are gathered.
    pub(super) async fn purge(&self, name: &TableIdent) -> Result<()> {
        let drop = step(Change::drop(EntryKind::Table, name));
        let (before, outcome) = self.log.commit(vec![drop], self.key.as_deref()).await;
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

    async fn delete_files(&self, name: &TableIdent, dropped: &Entry) -> Result<()> {
        let table = self.table_of(name, &self.files.of(dropped).await?)?;
        // A gap is no obstacle: an earlier purge that failed has deleted some files already.
        let mut reach = Reach::of(&table).await?;
        reach.metadata.extend(unlogged_metadata(&table).await?);
        let folders = self.folders_around(dropped, None).await?;
        let (mut contents, mut leftovers) = (Vec::new(), Leftovers::default());
        if settings::flag(table.metadata(), "gc.enabled", true)? {
            leftovers = self.leftovers(&table, &reach, &folders).await?;
            contents.extend(
                [reach.data, reach.deletes, reach.removed]
                    .into_iter()
                    .flatten(),
            );
            contents.extend(leftovers.files);
        }
        reach.metadata.remove(&dropped.metadata);
        let others = [reach.lists, reach.statistics, reach.metadata];
        // A file goes before the one that names it, so that a second purge finds what is left.
        let stages = [
            contents,
            Vec::from_iter(reach.manifests),
            others.into_iter().flatten().collect(),
            vec![dropped.metadata.clone()],
        ];
        let own_key = |path: &String| folders.own_key(path);
        let mut unused: HashSet<_> = stages.iter().flatten().filter_map(own_key).collect();
        unused.extend(leftovers.listed);
        let own = unused.len();
        self.remove_keys_in_use(&mut unused, None).await?;
        let shares_nothing = unused.len() == own;
        for mut paths in stages {
            paths.retain(|path| own_key(path).is_some_and(|key| unused.remove(&key)));
            self.files.io.delete_stream(stream::iter(paths)).await?;
        }
        // What no listing shows: empty folders, links and temporary files.
        for folder in leftovers.folders.iter().filter(|_| shares_nothing) {
            if let Err(error) = self.storage.delete_prefix(folder).await {
                tracing::warn!(%error, "could not remove the folder of a purged table");
            }
        }
        Ok(())
    }

    /// Only a folder that is named for the table's UUID is known to have been made for it.
    async fn leftovers(&self, table: &Table, reach: &Reach, around: &Folders) -> Result<Leftovers> {
        let mut leftovers = Leftovers::default();
        for folder in &around.own {
            if !names::is_folder_of(folder, table.metadata().uuid())
                || around.other_table_in(folder).is_some()
                || around.log.iter().any(|log| holds(folder, log))
            {
                continue;
            }
            let mut listing = match Listing::of(&self.storage, folder).await {
                // The handle need not reach the store that a factory does.
                Err(_) if self.tables.has_factory() => continue,
                listing => listing?,
            };
            let keys = listing
                .files
                .iter()
                .map(|file| file.location.key().to_owned());
            leftovers.listed.extend(keys);
            if listing.keep_unreached(table, reach).await?.is_none() {
                let files = listing.files.iter().map(|file| file.location.to_string());
                leftovers.files.extend(files);
                leftovers
                    .folders
                    .extend((!listing.has_other_table).then(|| folder.clone()));
            }
        }
        Ok(leftovers)
    }
}
