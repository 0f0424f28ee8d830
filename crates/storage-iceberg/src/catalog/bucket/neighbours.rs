//! The folders and files of a catalog's other tables, which nothing may delete.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::{Error, ErrorKind, Result, TableIdent};
use storage_io::{Location, Printable};

use super::directory::Entry;
use super::{BucketCatalog, CATALOG_FOLDER, EntryKind};
use crate::maintenance::folders::Folders;
use crate::maintenance::reach::{MAX_READS, Reach};

const TABLES_AT_ONCE: usize = 4;
/// Tables that change while the others are read are read again. A busy catalog never stands still.
const MAX_PASSES: usize = 3;

impl BucketCatalog {
    /// The folders of `table`, with nothing about the others.
    pub(super) fn own_folders(&self, table: &Entry) -> Folders {
        Folders {
            log: Some(self.warehouse.join(CATALOG_FOLDER)),
            ..Folders::new(&table.folders)
        }
    }

    /// The folders of `table`, and those of every table and view but `name`.
    pub(super) async fn folders_around(
        &self,
        table: &Entry,
        name: Option<&TableIdent>,
    ) -> Result<Folders> {
        let (mut folders, directory) = (self.own_folders(table), self.log.latest().await?);
        for (_, other, entry) in directory.entries().filter(|(_, it, _)| Some(it) != name) {
            let its = entry.folders.iter().flat_map(|its| Location::parse(its));
            folders
                .of_others
                .extend(its.map(|its| (other.clone(), its)));
        }
        Ok(folders)
    }

    /// Takes out of `keys` those of the files that a view, or any table but `except`, refers to.
    pub(super) async fn remove_keys_in_use(
        &self,
        keys: &mut HashSet<String>,
        except: Option<&TableIdent>,
    ) -> Result<()> {
        let mut read = HashSet::new();
        for _ in 0..MAX_PASSES {
            let directory = self.log.latest().await?;
            let views = directory.entries().filter(|it| it.0 == EntryKind::View);
            for file in views.flat_map(|(.., view)| Location::parse(&view.metadata)) {
                keys.remove(file.key());
            }
            let unread: Vec<_> = directory
                .tables()
                .filter(|(name, entry)| Some(name) != except && !read.contains(&entry.metadata))
                .map(|(name, entry)| (name, entry.clone()))
                .collect();
            if unread.is_empty() || keys.is_empty() {
                break;
            }
            let mut tables = stream::iter(unread)
                .map(|(name, entry)| async move {
                    let reach = self.reach_of(&name, entry).await;
                    reach.map_err(|error| {
                        let why = format!("`{name}` may share files, and cannot be read");
                        Error::new(error.kind(), Printable(why).to_string()).with_source(error)
                    })
                })
                .buffer_unordered(TABLES_AT_ONCE);
            while let Some(table) = tables.try_next().await? {
                if let Some((metadata, reach)) = table {
                    reach.spare(keys);
                    read.insert(metadata);
                }
            }
        }
        Ok(())
    }

    /// A table's metadata file and what it reaches, or `None` if it has left the catalog.
    async fn reach_of(
        &self,
        name: &TableIdent,
        mut entry: Entry,
    ) -> Result<Option<(String, Reach)>> {
        for _ in 0..MAX_READS {
            let table = match self.load(name, entry).await {
                Err(error) if error.kind() == ErrorKind::TableNotFound => return Ok(None),
                loaded => loaded?,
            };
            let metadata = table.metadata_location_result()?.to_owned();
            let reach = Reach::of(&table).await?;
            // An expiry has overtaken the read, unless the table is unchanged and only damaged.
            if reach.gap.is_some()
                && let Ok(now) = self.log.latest().await?.table(name)
                && now.metadata != metadata
            {
                entry = now.clone();
                continue;
            }
            return Ok(Some((metadata, reach)));
        }
        let why = "its files keep expiring while they are read";
        Err(Error::new(ErrorKind::Unexpected, why))
    }
}
