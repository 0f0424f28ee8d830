//! Reading and writing a table's metadata files, and pointing the catalog at them.

use std::collections::BTreeSet;

use futures::future::{join, ready};
use futures::stream;
use iceberg::spec::{MetadataLog, TableMetadata, TableMetadataBuilder};
use iceberg::table::Table;
use iceberg::{
    Catalog, MetadataLocation, Result, TableCommit, TableCreation, TableIdent, TableRequirement,
    TableUpdate,
};
use storage_io::{Effect, Location, classify};
use uuid::Uuid;

use super::directory::{Change, TableEntry};
use super::rejection::Rejection;
use super::{BucketCatalog, names};
use crate::commit::settings;
use crate::error::{is_not_found, not_applied, to_iceberg};
use crate::maintenance::folders::written_in;

/// The property of a namespace that names the folder for its new tables.
const NAMESPACE_LOCATION: &str = "location";
const DELETE_AFTER_COMMIT: &str = "write.metadata.delete-after-commit.enabled";

impl BucketCatalog {
    pub(super) async fn read(&self, name: &TableIdent, location: &str) -> Result<Table> {
        let metadata = TableMetadata::read_from(&self.file_io, location).await?;
        self.table(name, metadata, location)
    }

    /// A purge or an expiry can delete the file just after the catalog has named it in `entry`, so
    /// the catalog is asked again if it is gone.
    pub(super) async fn load(&self, name: &TableIdent, mut entry: TableEntry) -> Result<Table> {
        loop {
            let gone = match self.read(name, &entry.metadata).await {
                Err(error) if is_not_found(&error) => error,
                read => return read,
            };
            let now = self.log.latest().await?.table(name)?.clone();
            if now.metadata == entry.metadata {
                return Err(gone);
            }
            entry = now;
        }
    }

    pub(super) async fn create(
        &self,
        name: &TableIdent,
        mut creation: TableCreation,
    ) -> Result<Table> {
        let directory = self.log.latest().await?;
        directory.check_vacant(name)?;
        let uuid = Uuid::new_v4();
        if creation.location.is_none() {
            let properties = &directory.namespace(&name.namespace)?.properties;
            let parent = match properties.get(NAMESPACE_LOCATION) {
                Some(folder) => Location::parse(folder.trim())
                    .map_err(|error| to_iceberg(error.context("the namespace's `location`")))?,
                None => names::namespace_folder(&self.warehouse, &name.namespace),
            };
            creation.location = Some(names::table_folder(&parent, &name.name, uuid).to_string());
        }
        let builder = TableMetadataBuilder::from_table_creation(creation)?;
        let metadata = builder.assign_uuid(uuid).build()?.metadata;
        let location = MetadataLocation::try_new_with_metadata(&metadata)?;
        let change = Change::AddTable {
            table: name.into(),
            entry: entry(&metadata, &location.to_string(), BTreeSet::new())?,
        };
        self.publish(name, metadata, &location, change, ready(Ok(())))
            .await
    }

    pub(super) async fn register(&self, name: &TableIdent, location: &str) -> Result<Table> {
        self.log.latest().await?.check_vacant(name)?;
        let table = self.read(name, location).await?;
        let change = Change::AddTable {
            table: name.into(),
            entry: entry(table.metadata(), location, BTreeSet::new())?,
        };
        self.log.commit(change).await?;
        Ok(table)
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
    ///
    /// `TableCommit::apply` is not used: it refuses a registered table whose metadata file is named
    /// otherwise than its own, such as `v3.metadata.json`.
    pub(super) async fn update_from(
        &self,
        base: &Table,
        requirements: &[TableRequirement],
        updates: &[TableUpdate],
        uploads: impl Future<Output = Result<()>>,
    ) -> Result<Table> {
        let (name, from) = (base.identifier(), base.metadata_location_result()?);
        let current = self.log.engine.current().state().table(name)?.clone();
        for requirement in requirements {
            if matches!(requirement, TableRequirement::UuidMatch { uuid } if *uuid != current.uuid)
            {
                return Err(Rejection::Replaced(name.clone()).into());
            }
            requirement.check(Some(base.metadata()))?;
        }
        if current.metadata != from {
            return Err(Rejection::Overtaken(name.clone()).into());
        }
        let mut builder = base.metadata().clone().into_builder(Some(from.to_owned()));
        for update in updates {
            builder = update.clone().apply(builder)?;
        }
        let built = builder.build()?;
        let metadata = built.metadata;
        self.check_keeps_refs(base, updates, &metadata).await?;
        let deletes_old = settings::flag(&metadata, DELETE_AFTER_COMMIT, false)?;
        let location = next_location(from, &metadata)?;
        let entry = entry(&metadata, &location.to_string(), current.folders)?;
        let change = Change::UpdateTable {
            table: name.into(),
            entry: entry.clone(),
            from: current.metadata,
        };
        let table = self
            .publish(name, metadata, &location, change, uploads)
            .await?;
        if deletes_old && !built.expired_metadata_logs.is_empty() {
            self.delete_old_metadata(&entry, built.expired_metadata_logs)
                .await;
        }
        Ok(table)
    }

    /// It never fails the commit. A table that is registered twice may still need the files.
    async fn delete_old_metadata(&self, table: &TableEntry, old: Vec<MetadataLog>) {
        let (now, folders) = (self.log.engine.current(), self.own_folders(table));
        let names = now
            .state()
            .tables()
            .filter(|(_, it)| it.uuid == table.uuid)
            .count();
        let mut paths = Vec::from_iter(old.into_iter().map(|entry| entry.metadata_file));
        paths.retain(|path| names == 1 && folders.own_key(path).is_some());
        if let Err(error) = self.file_io.delete_stream(stream::iter(paths)).await {
            tracing::warn!(%error, "could not delete a table's old metadata");
        }
    }

    /// Writes a new metadata file, and commits the `change` that points at it.
    async fn publish(
        &self,
        name: &TableIdent,
        metadata: TableMetadata,
        location: &MetadataLocation,
        change: Change,
        uploads: impl Future<Output = Result<()>>,
    ) -> Result<Table> {
        // Built first, so that nothing can fail once the commit has landed.
        let table = self.table(name, metadata, &location.to_string())?;
        let (written, uploaded) =
            join(table.metadata().write_to(&self.file_io, location), uploads).await;
        // Whatever became of the files, the catalog is unchanged.
        let committed = match written.and(uploaded) {
            Ok(()) => self.log.commit(change).await,
            Err(error) => Err(not_applied(error)),
        };
        let Err(failure) = committed else {
            return Ok(table);
        };
        if classify(&failure).is_none_or(|found| found.effect() == Effect::NotApplied)
            && let Err(error) = self.file_io.delete(location.to_string()).await
        {
            tracing::debug!(%error, "could not delete the metadata of a failed commit");
        }
        Err(failure)
    }

    fn table(&self, name: &TableIdent, metadata: TableMetadata, location: &str) -> Result<Table> {
        let file_io = self.file_io.clone();
        self.tables
            .build(name, metadata.into(), Some(location), file_io)
    }
}

fn entry(
    metadata: &TableMetadata,
    location: &str,
    mut folders: BTreeSet<String>,
) -> Result<TableEntry> {
    folders.extend(written_in(metadata)?);
    Ok(TableEntry {
        uuid: metadata.uuid(),
        metadata: location.to_owned(),
        folders,
    })
}

/// The number in a file's name is only for people, so it starts again where it cannot go on.
fn next_location(current: &str, metadata: &TableMetadata) -> Result<MetadataLocation> {
    let is_last = current.contains(&format!("{}-", i32::MAX));
    match current.parse::<MetadataLocation>() {
        Ok(current) if !is_last => current.with_next_version().try_with_new_metadata(metadata),
        _ => MetadataLocation::try_new_with_metadata(metadata),
    }
}
