//! What can be done alike to tables and views.

use std::collections::BTreeSet;

use iceberg::spec::{TableMetadata, ViewMetadata};
use iceberg::{NamespaceIdent, Result, TableIdent};

use super::directory::{Change, Entry};
use super::log::{Step, step};
use super::{BucketCatalog, MetadataFile, names, table_metadata, views};
use crate::error::is_not_found;

/// What a name in a [`BucketCatalog`] stands for. A missing view is `TableNotFound`, and a name
/// that one has taken is `TableAlreadyExists`, as iceberg-rust has no kinds for views.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    /// A table.
    Table,
    /// A view.
    View,
}

impl BucketCatalog {
    /// The tables or the views of `namespace`, in order.
    pub async fn names(
        &self,
        kind: EntryKind,
        namespace: &NamespaceIdent,
    ) -> Result<Vec<TableIdent>> {
        let directory = self.log.latest().await?;
        let entries = directory.namespace(namespace)?.entries(namespace);
        let wanted = entries.filter(|(found, ..)| *found == kind);
        Ok(wanted.map(|(_, name, _)| name).collect())
    }

    /// Whether there is such a table or view.
    pub async fn contains(&self, kind: EntryKind, name: &TableIdent) -> Result<bool> {
        Ok(self.log.latest().await?.entry(kind, name).is_ok())
    }

    /// The current metadata, with every change that was acknowledged before the call. It takes one
    /// round trip to the store if this process has the file, and else two.
    pub async fn metadata(&self, kind: EntryKind, name: &TableIdent) -> Result<MetadataFile> {
        let entry = self.log.latest().await?.entry(kind, name)?.clone();
        Ok(self.file_of(kind, name, entry).await?.1)
    }

    /// Names the table or view whose metadata is at `location`. With `overwrite`, it takes the
    /// place of one that has the name, whose files stay.
    pub async fn register(
        &self,
        kind: EntryKind,
        name: &TableIdent,
        location: &str,
        overwrite: bool,
    ) -> Result<MetadataFile> {
        let no_folders = BTreeSet::new();
        names::check_table(name)?;
        self.check_locations([location], &no_folders)?;
        if !overwrite {
            self.log.latest().await?.check_vacant(name)?;
        }
        let file = self.files.read_foreign(location).await?;
        let entry = match kind {
            EntryKind::Table => {
                let table: TableMetadata = file.parse()?;
                let earlier = table.metadata_log().iter().map(|it| &*it.metadata_file);
                self.check_locations(table_metadata::files(&table).chain(earlier), &no_folders)?;
                table_metadata::entry(&table, location, &no_folders)?
            }
            EntryKind::View => views::entry(&file.parse::<ViewMetadata>()?, location, &no_folders),
        };
        self.check_locations(&entry.folders, &no_folders)?;
        let (uuid, old) = (entry.uuid, name.clone());
        let make_room: Step = Box::new(move |head| {
            let is_in_the_way = overwrite && head.entry(kind, &old).is_ok();
            Ok(is_in_the_way.then(|| Change::drop(kind, &old)))
        });
        self.commit_steps(vec![make_room, step(Change::add(kind, name, entry))])
            .await?;
        self.files.keep(uuid, file.clone());
        Ok(file)
    }

    /// Gives a table or a view another name, in any namespace. No file moves.
    pub async fn rename(&self, kind: EntryKind, from: &TableIdent, to: &TableIdent) -> Result<()> {
        names::check_table(to)?;
        let (table, to) = (from.into(), to.into());
        self.change(Change::RenameTable { table, to }.of(kind))
            .await
    }

    /// Drops a table or a view, and leaves its files.
    pub async fn unregister(&self, kind: EntryKind, name: &TableIdent) -> Result<()> {
        self.change(Change::drop(kind, name)).await
    }

    /// A purge or an expiry can delete the file just after the catalog has named it in `entry`, so
    /// the catalog is asked again if it is gone.
    pub(super) async fn file_of(
        &self,
        kind: EntryKind,
        name: &TableIdent,
        mut entry: Entry,
    ) -> Result<(Entry, MetadataFile)> {
        loop {
            let gone = match self.files.of(&entry).await {
                Err(error) if is_not_found(&error) => error,
                read => return Ok((entry, read?)),
            };
            let now = self.log.latest().await?.entry(kind, name)?.clone();
            if now.metadata == entry.metadata {
                return Err(gone);
            }
            entry = now;
        }
    }
}
