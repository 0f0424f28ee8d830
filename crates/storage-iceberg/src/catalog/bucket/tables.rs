//! Creating tables and committing to them, one at a time or several at once.

use std::collections::{BTreeSet, HashSet};

use futures::future::{ready, try_join_all};
use iceberg::spec::{TableMetadata, TableMetadataBuilder};
use iceberg::table::Table;
use iceberg::{
    Catalog, NamespaceIdent, Result, TableCommit, TableCreation, TableIdent, TableRequirement,
    TableUpdate,
};
use uuid::Uuid;

use super::directory::{Change, Directory, Entry};
use super::publish::NewVersion;
use super::rejection::Rejection;
use super::{BucketCatalog, EntryKind, MetadataFile, names, table_metadata};
use crate::commit::settings;
use crate::error::invalid;

const DELETE_AFTER_COMMIT: &str = "write.metadata.delete-after-commit.enabled";
const MAX_TABLES_IN_A_COMMIT: usize = 1000;

/// One table's part of [`BucketCatalog::commit_tables`], as Iceberg's REST protocol has it.
#[derive(Debug, Clone)]
pub struct TableChange {
    /// The table.
    pub name: TableIdent,
    /// What must hold. With `NotExist`, the updates build a new table.
    pub requirements: Vec<TableRequirement>,
    /// What to change, in order.
    pub updates: Vec<TableUpdate>,
}

impl BucketCatalog {
    /// The metadata that `create_table` would start with. Nothing is stored until a
    /// [commit](Self::commit_tables) creates the table.
    pub async fn stage_table(
        &self,
        namespace: &NamespaceIdent,
        mut creation: TableCreation,
    ) -> Result<TableMetadata> {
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
        self.first_version(&name, &metadata)?;
        Ok(metadata)
    }

    /// Applies all of `changes` or none, and gives each table's metadata. A race with another
    /// commit is tried again for as long as the requirements hold. A commit whose snapshots the
    /// table has already is a resend, and changes nothing.
    ///
    /// # Errors
    ///
    /// - `CatalogCommitConflicts` if a requirement fails, or a snapshot's numbers have been taken.
    /// - `DataInvalid` for a bad update, a table that is named twice, or more than 1,000 tables.
    /// - Unless [`was_refused`](crate::was_refused) says so, the outcome is unknown.
    pub async fn commit_tables(&self, changes: &[TableChange]) -> Result<Vec<MetadataFile>> {
        let plan = async |directory: Directory| {
            let names = HashSet::<_>::from_iter(changes.iter().map(|change| &change.name));
            if names.len() < changes.len() || names.len() > MAX_TABLES_IN_A_COMMIT {
                return Err(invalid(format!(
                    "a commit names each table once, and at most {MAX_TABLES_IN_A_COMMIT}"
                )));
            }
            let parts = changes.iter().map(|change| self.plan(&directory, change));
            let (resent, parts): (Vec<_>, Vec<_>) = try_join_all(parts).await?.into_iter().unzip();
            match resent.into_iter().collect::<Option<Vec<_>>>() {
                Some(files) if changes.iter().any(adds_a_snapshot) => {
                    let as_it_is = |file| NewVersion::unchanged(None, file);
                    Ok(files.into_iter().map(as_it_is).collect())
                }
                _ => parts.into_iter().collect(),
            }
        };
        let committed = self.plan_and_publish(plan).await;
        committed.map_err(super::refused_unless_pending)
    }

    /// Gives the table's file if it lacks no snapshot of `change`, which may then be a resend, and
    /// what `change` makes of the table.
    async fn plan(
        &self,
        directory: &Directory,
        change: &TableChange,
    ) -> Result<(Option<MetadataFile>, Result<NewVersion>)> {
        let (name, required, updates) = (&change.name, &change.requirements, &change.updates);
        let entry = match directory.table(name) {
            Err(_) if required.contains(&TableRequirement::NotExist) => {
                return match required.len() {
                    1 => Ok((None, self.staged_version(directory, name, updates))),
                    _ => Err(invalid(
                        "a new table has no requirement but `assert-create`",
                    )),
                };
            }
            found => found?.clone(),
        };
        let (entry, file) = self.file_of(EntryKind::Table, name, entry).await?;
        let base: TableMetadata = file.parse()?;
        let checked = required.iter().try_for_each(|it| it.check(Some(&base)));
        let next = checked.and_then(|()| self.next_version(name, &entry, &file, &base, updates));
        let resent = table_metadata::has_snapshots(&base, updates).then_some(file);
        Ok((resent, next.map(|(version, _)| version)))
    }

    fn staged_version(
        &self,
        directory: &Directory,
        name: &TableIdent,
        updates: &[TableUpdate],
    ) -> Result<NewVersion> {
        names::check_table(name)?;
        directory.check_vacant(name)?;
        let folder = |uuid| names::default_folder(&self.warehouse, directory, name, uuid);
        let empty = table_metadata::before_creation(updates, folder)?;
        self.first_version(
            name,
            &table_metadata::apply(&empty, None, updates)?.metadata,
        )
    }

    fn first_version(&self, name: &TableIdent, table: &TableMetadata) -> Result<NewVersion> {
        let (location, none) = (table_metadata::next_location(None, table)?, BTreeSet::new());
        let entry = table_metadata::entry(table, &location, &none)?;
        self.check_locations(&entry.folders, &none)?;
        self.check_locations(table_metadata::files(table), &none)?;
        let change = Change::add(EntryKind::Table, name, entry);
        Ok(NewVersion::new(change, MetadataFile::new(location, table)?))
    }

    /// What `updates` make of the table `current`, whose `file` holds `base`.
    ///
    /// `TableCommit::apply` is not used: it refuses a registered table whose metadata file is named
    /// otherwise than its own, such as `v3.metadata.json`.
    fn next_version(
        &self,
        name: &TableIdent,
        current: &Entry,
        file: &MetadataFile,
        base: &TableMetadata,
        updates: &[TableUpdate],
    ) -> Result<(NewVersion, TableMetadata)> {
        let to = |entry| Change::update(EntryKind::Table, name, &current.metadata, entry);
        let built = table_metadata::apply(base, Some(file), updates)?;
        let next = built.metadata;
        if built.changes.is_empty() {
            let version = NewVersion::unchanged(Some(to(current.clone())), file.clone());
            return Ok((version, base.clone()));
        }
        let location = table_metadata::next_location(Some(&current.metadata), &next)?;
        let entry = table_metadata::entry(&next, &location, &current.folders)?;
        self.check_locations(&entry.folders, &current.folders)?;
        let old_files = HashSet::<_>::from_iter(table_metadata::files(base));
        let new_files = table_metadata::files(&next).filter(|path| !old_files.contains(path));
        self.check_locations(new_files, &current.folders)?;

        let mut expired = Vec::new();
        if settings::flag(&next, DELETE_AFTER_COMMIT, false)? {
            expired.extend(
                built
                    .expired_metadata_logs
                    .into_iter()
                    .map(|it| it.metadata_file),
            );
            self.keep_deletable(&entry, &mut expired);
        }
        let version = NewVersion::new(to(entry), MetadataFile::new(location, &next)?);
        Ok((NewVersion { expired, ..version }, next))
    }

    /// A table that is registered twice may still need its old metadata.
    fn keep_deletable(&self, table: &Entry, paths: &mut Vec<String>) {
        let (directory, folders) = (self.log.known(), self.own_folders(table));
        let twins = directory.tables().filter(|(_, it)| it.uuid == table.uuid);
        let is_alone = !paths.is_empty() && twins.count() == 1;
        paths.retain(|path| is_alone && folders.own_key(path).is_some());
    }

    pub(super) async fn create(
        &self,
        namespace: &NamespaceIdent,
        creation: TableCreation,
    ) -> Result<Table> {
        let name = TableIdent::new(namespace.clone(), creation.name.clone());
        let metadata = self.stage_table(namespace, creation).await?;
        let version = self.first_version(&name, &metadata)?;
        self.publish_table(&name, (version, metadata), ready(Ok(())))
            .await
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

fn adds_a_snapshot(change: &TableChange) -> bool {
    let mut updates = change.updates.iter();
    updates.any(|update| matches!(update, TableUpdate::AddSnapshot { .. }))
}
