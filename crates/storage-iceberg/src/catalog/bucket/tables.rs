//! Creating a table, and committing to it.

use std::collections::{BTreeSet, HashSet};

use futures::future::ready;
use iceberg::spec::{TableMetadata, TableMetadataBuilder};
use iceberg::table::Table;
use iceberg::{
    Catalog, NamespaceIdent, Result, TableCommit, TableCreation, TableIdent, TableRequirement,
    TableUpdate,
};
use uuid::Uuid;

use super::directory::{Change, Entry};
use super::publish::NewVersion;
use super::rejection::Rejection;
use super::table_metadata::Next;
use super::{BucketCatalog, EntryKind, MetadataFile, names, table_metadata};
use crate::commit::settings;

const DELETE_AFTER_COMMIT: &str = "write.metadata.delete-after-commit.enabled";

impl BucketCatalog {
    /// The metadata that `create_table` would start with. Nothing is stored until a
    /// [commit](Self::commit_tables) creates the table.
    pub async fn stage_table(
        &self,
        namespace: &NamespaceIdent,
        creation: TableCreation,
    ) -> Result<TableMetadata> {
        Ok(self.new_table(namespace, creation).await?.1)
    }

    async fn new_table(
        &self,
        namespace: &NamespaceIdent,
        mut creation: TableCreation,
    ) -> Result<(NewVersion, TableMetadata)> {
        let name = TableIdent::new(namespace.clone(), creation.name.clone());
        names::check_table(&name)?;
        let (directory, uuid) = (self.log.latest().await?, Uuid::new_v4());
        directory.check_vacant(&name)?;
        if creation.location.is_none() {
            let folder = names::default_folder(&self.warehouse, &directory, &name, uuid)?;
            creation.location = Some(folder);
        }
        let builder = TableMetadataBuilder::from_table_creation(creation)?;
        let metadata = builder.assign_uuid(uuid).build()?.metadata;
        self.first_version(&name, table_metadata::first(&metadata)?)
    }

    pub(super) fn first_version(
        &self,
        name: &TableIdent,
        first: Next,
    ) -> Result<(NewVersion, TableMetadata)> {
        let none = BTreeSet::new();
        let entry = table_metadata::entry(&first.table, &first.file.location, &none)?;
        self.check_locations(&entry.folders, &none)?;
        self.check_locations(table_metadata::files(&first.table), &none)?;
        let change = Change::add(EntryKind::Table, name, entry);
        Ok((NewVersion::new(change, first.file), first.table))
    }

    /// What `updates` make of the table `current`, whose `file` holds `base`.
    ///
    /// `TableCommit::apply` is not used: it refuses a registered table whose metadata file is named
    /// otherwise than its own, such as `v3.metadata.json`.
    pub(super) fn next_version(
        &self,
        name: &TableIdent,
        current: &Entry,
        file: &MetadataFile,
        base: &TableMetadata,
        updates: &[TableUpdate],
    ) -> Result<(NewVersion, TableMetadata)> {
        let to = |entry| Change::update(EntryKind::Table, name, &current.metadata, entry);
        let Some(next) = table_metadata::apply(base, Some(file), updates)? else {
            let version = NewVersion::unchanged(Some(to(current.clone())), file.clone());
            return Ok((version, base.clone()));
        };
        let entry = table_metadata::entry(&next.table, &next.file.location, &current.folders)?;
        self.check_locations(&entry.folders, &current.folders)?;
        let old_files = HashSet::<_>::from_iter(table_metadata::files(base));
        let new_files = table_metadata::files(&next.table).filter(|it| !old_files.contains(it));
        self.check_locations(new_files, &current.folders)?;

        let expired = match settings::flag(&next.table, DELETE_AFTER_COMMIT, false)? {
            true => self.deletable(name, &entry, next.unlogged),
            false => Vec::new(),
        };
        let version = NewVersion::new(to(entry), next.file);
        Ok((NewVersion { expired, ..version }, next.table))
    }

    /// Those of a table's old metadata files that nothing else needs. A table that is registered
    /// twice may need them all.
    fn deletable(&self, name: &TableIdent, table: &Entry, mut paths: Vec<String>) -> Vec<String> {
        let folders = self.own_folders(table);
        paths.retain(|path| folders.own_key(path).is_some());
        for (_, other, entry) in self.log.known().entries() {
            if paths.is_empty() || entry.uuid == table.uuid && other != *name {
                return Vec::new();
            }
            if let Some(key) = folders.own_key(&entry.metadata) {
                paths.retain(|path| folders.own_key(path).as_ref() != Some(&key));
            }
        }
        paths
    }

    pub(super) async fn create(
        &self,
        namespace: &NamespaceIdent,
        creation: TableCreation,
    ) -> Result<Table> {
        let name = TableIdent::new(namespace.clone(), creation.name.clone());
        let first = self.new_table(namespace, creation).await?;
        self.publish_table(&name, first, ready(Ok(()))).await
    }

    pub(super) async fn update(&self, mut commit: TableCommit) -> Result<Table> {
        let name = commit.identifier().clone();
        let loaded = self.tables.in_use.check_commit(&name)?;
        let base = self.load_table(&name).await?;
        let mut requirements = commit.take_requirements();
        // Not every action of iceberg-rust's requires the UUID.
        requirements.splice(..0, loaded.map(|uuid| TableRequirement::UuidMatch { uuid }));
        let nothing = ready(Ok(()));
        self.update_from(&base, &requirements, &commit.take_updates(), nothing)
            .await
    }

    /// Lands only if the table is still `base`. `uploads` runs beside the write of the metadata.
    pub(super) async fn update_from(
        &self,
        base: &Table,
        requirements: &[TableRequirement],
        updates: &[TableUpdate],
        uploads: impl Future<Output = Result<()>>,
    ) -> Result<Table> {
        let name = base.identifier();
        let known = self.log.known().table(name)?.clone();
        let (current, file) = self.file_of(EntryKind::Table, name, known).await?;
        for requirement in requirements {
            if matches!(requirement, TableRequirement::UuidMatch { uuid } if *uuid != current.uuid)
            {
                return Err(Rejection::Replaced(name.clone()).into());
            }
            requirement.check(Some(base.metadata()))?;
        }
        if current.metadata != base.metadata_location_result()? {
            return Err(Rejection::Overtaken(name.clone()).into());
        }
        let next = self.next_version(name, &current, &file, base.metadata(), updates)?;
        self.publish_table(name, next, uploads).await
    }

    async fn publish_table(
        &self,
        name: &TableIdent,
        (version, metadata): (NewVersion, TableMetadata),
        uploads: impl Future<Output = Result<()>>,
    ) -> Result<Table> {
        // Built first, so that nothing can fail once the commit has landed.
        let table = self.table(name, metadata, &version.file.location)?;
        self.publish(&[version], uploads).await?;
        Ok(table)
    }

    /// Reads the file again, so that a program sees one that was repaired by hand.
    pub(super) async fn load(&self, name: &TableIdent, entry: Entry) -> Result<Table> {
        self.files.forget(entry.uuid);
        self.table_of(name, &self.file_of(EntryKind::Table, name, entry).await?.1)
    }

    pub(super) fn table_of(&self, name: &TableIdent, file: &MetadataFile) -> Result<Table> {
        self.table(name, file.parse()?, &file.location)
    }

    fn table(&self, name: &TableIdent, metadata: TableMetadata, location: &str) -> Result<Table> {
        let file_io = self.files.io.clone();
        self.tables
            .build(name, metadata.into(), Some(location), file_io)
    }
}
