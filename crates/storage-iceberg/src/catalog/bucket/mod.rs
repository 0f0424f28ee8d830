//! An Iceberg catalog that is kept in its warehouse.

mod builder;
mod confine;
mod directory;
mod entries;
mod files;
mod idempotency;
mod log;
mod names;
mod neighbours;
mod publish;
mod purge;
mod rejection;
mod specs;
mod table_metadata;
mod tables;
mod transaction;
mod trim;
mod views;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
pub use builder::BucketCatalogBuilder;
use directory::{Change, Properties};
pub use entries::EntryKind;
use files::Files;
pub use files::MetadataFile;
use futures::future::BoxFuture;
use iceberg::table::Table;
use iceberg::{
    Catalog, Namespace, NamespaceIdent, Result, TableCommit, TableCreation, TableIdent,
    TableRequirement, TableUpdate,
};
pub use idempotency::KeyUse;
pub use log::pending_commit;
use log::{CatalogLog, Key, Step, step};
use storage_commit::{CommitStatus, PendingCommit};
use storage_io::{IntoLocation, Location, Storage};
pub use transaction::TableChange;

use crate::catalog::outcome::refused;
use crate::catalog::tables::Tables;
use crate::commit::target::Target;
use crate::error::to_iceberg;
use crate::maintenance::folders::Folders;
use crate::{TableWriter, WritableCatalog};

/// Where in the warehouse the log is.
const CATALOG_FOLDER: &str = "_catalog/";

/// An Iceberg catalog that needs only a bucket, or any store with atomic create-only writes.
///
/// Each change is one atomic commit to a log under `_catalog/` in the warehouse, and any number
/// of processes may make them. Only a proved lost race is [retryable](iceberg::Error::retryable).
/// After an unknown outcome nothing is deleted, and [`pending_commit`] gives what to settle.
///
/// Open it once in a process and share it or its clones: commits that wait together then share one write.
///
/// It trims its log in the background, once in `catalog.log.keep-versions` (1,000) versions. It keeps
/// at least that many, and all that are younger than `catalog.log.keep-age` (24 hours). A table's
/// `write.metadata.delete-after-commit.enabled` is honoured.
///
/// `purge_table` deletes the files that the table refers to. If its folder is the default one,
/// `NAME-UUID`, and no other table shares that, it deletes all else in there too. It never deletes a
/// file that another table of the catalog refers to.
///
/// A commit that would silently lose a branch or tag is refused. That is any commit to a table of
/// format 1 which has one beside `main`.
#[derive(Clone)]
pub struct BucketCatalog {
    warehouse: Location,
    log: Arc<CatalogLog>,
    storage: Storage,
    files: Arc<Files>,
    tables: Arc<Tables>,
    is_confined: bool,
    key: Option<Arc<Key>>,
}

impl BucketCatalog {
    /// Reads the catalog of the folder `warehouse`. If there is none, the first change creates it.
    pub async fn open(storage: &Storage, warehouse: impl IntoLocation) -> Result<Self> {
        let warehouse = warehouse.to_location().map_err(to_iceberg)?;
        let builder = BucketCatalogBuilder::default().with_storage(storage.clone());
        builder.open(warehouse, HashMap::new()).await
    }

    /// Creates the catalog now, if there is none. That shows whether the store can keep one.
    pub async fn create_if_missing(&self) -> Result<()> {
        match self.log.engine.current().version() {
            0 => self.commit_steps(Vec::new()).await,
            _ => Ok(()),
        }
    }

    /// Sets `updates` and removes `removals` in one step, and leaves the namespace's other
    /// properties. Gives those of `removals` that it had.
    pub async fn change_namespace_properties(
        &self,
        namespace: &NamespaceIdent,
        updates: HashMap<String, String>,
        mut removals: HashSet<String>,
    ) -> Result<HashSet<String>> {
        let (updates, name) = (
            self.namespace_properties(namespace, &updates)?,
            namespace.clone(),
        );
        let unwanted = removals.clone();
        let merge: Step = Box::new(move |head| {
            let mut properties = Properties::clone(&head.namespace(&name)?.properties);
            properties.retain(|key, _| !unwanted.contains(key));
            properties.extend(updates.clone());
            names::check_properties(&name, &properties)?;
            let namespace = name.to_vec();
            Ok(Some(Change::UpdateNamespace {
                namespace,
                properties,
            }))
        });
        let (before, outcome) = self.log.commit(vec![merge], self.key.as_deref()).await;
        outcome?;
        let had = &before.namespace(namespace)?.properties;
        removals.retain(|key| had.contains_key(key));
        Ok(removals)
    }

    /// Decides what became of a commit whose outcome was unknown, from any process. One that has
    /// not landed by then never will.
    pub async fn settle(&self, pending: &PendingCommit) -> Result<CommitStatus> {
        self.log.engine.settle(pending).await.map_err(to_iceberg)
    }

    /// Deletes the catalog's log but for its last `versions`, or at least the latest. Tables and
    /// their history are not touched. It is safe beside any other use of the catalog.
    pub async fn trim_log(&self, versions: u64) -> Result<()> {
        let engine = &self.log.engine;
        let latest = engine.latest().await.map_err(to_iceberg)?.version();
        let oldest_kept = latest.saturating_sub(versions.saturating_sub(1));
        engine.log().expire(oldest_kept).await.map_err(to_iceberg)?;
        Ok(())
    }

    /// Waits for a checkpoint or a trim of the log that runs in the background. Exiting without
    /// this loses no commit.
    pub async fn flush(&self) {
        self.log.trimmer.flush().await;
        self.log.engine.log().flush().await;
    }

    async fn change(&self, change: Change) -> Result<()> {
        self.commit_steps(vec![step(change)]).await
    }

    async fn commit_steps(&self, steps: Vec<Step>) -> Result<()> {
        self.log.commit(steps, self.key.as_deref()).await.1
    }

    fn namespace_properties(
        &self,
        namespace: &NamespaceIdent,
        given: &HashMap<String, String>,
    ) -> Result<Properties> {
        let properties = Properties::from_iter(given.clone());
        names::check_properties(namespace, &properties)?;
        let folder = properties.get(names::NAMESPACE_LOCATION);
        self.check_locations(folder.map(|it| it.trim()), &BTreeSet::new())?;
        Ok(properties)
    }
}

#[async_trait]
impl Catalog for BucketCatalog {
    async fn list_namespaces(
        &self,
        parent: Option<&NamespaceIdent>,
    ) -> Result<Vec<NamespaceIdent>> {
        let directory = self.log.latest().await?;
        if let Some(parent) = parent {
            directory.namespace(parent)?;
        }
        Ok(directory.children(parent).cloned().collect())
    }

    async fn create_namespace(
        &self,
        namespace: &NamespaceIdent,
        properties: HashMap<String, String>,
    ) -> Result<Namespace> {
        names::check_namespace(namespace)?;
        let change = Change::CreateNamespace {
            namespace: namespace.to_vec(),
            properties: self.namespace_properties(namespace, &properties)?,
        };
        self.change(change).await?;
        Ok(Namespace::with_properties(namespace.clone(), properties))
    }

    async fn get_namespace(&self, namespace: &NamespaceIdent) -> Result<Namespace> {
        let directory = self.log.latest().await?;
        let properties = directory.namespace(namespace)?.properties.iter();
        let properties = properties.map(|(k, v)| (k.clone(), v.clone())).collect();
        Ok(Namespace::with_properties(namespace.clone(), properties))
    }

    async fn namespace_exists(&self, namespace: &NamespaceIdent) -> Result<bool> {
        Ok(self.log.latest().await?.namespace(namespace).is_ok())
    }

    async fn update_namespace(
        &self,
        namespace: &NamespaceIdent,
        properties: HashMap<String, String>,
    ) -> Result<()> {
        let change = Change::UpdateNamespace {
            namespace: namespace.to_vec(),
            properties: self.namespace_properties(namespace, &properties)?,
        };
        self.change(change).await
    }

    async fn drop_namespace(&self, namespace: &NamespaceIdent) -> Result<()> {
        let namespace = namespace.to_vec();
        let change = Change::DropNamespace { namespace };
        self.change(change).await
    }

    async fn list_tables(&self, namespace: &NamespaceIdent) -> Result<Vec<TableIdent>> {
        self.names(EntryKind::Table, namespace).await
    }

    async fn create_table(
        &self,
        namespace: &NamespaceIdent,
        creation: TableCreation,
    ) -> Result<Table> {
        self.create(namespace, creation).await
    }

    async fn load_table(&self, table: &TableIdent) -> Result<Table> {
        let entry = self.log.latest().await?.table(table)?.clone();
        self.load(table, entry).await
    }

    async fn drop_table(&self, table: &TableIdent) -> Result<()> {
        self.unregister(EntryKind::Table, table).await
    }

    async fn purge_table(&self, table: &TableIdent) -> Result<()> {
        self.purge(table).await
    }

    async fn table_exists(&self, table: &TableIdent) -> Result<bool> {
        self.contains(EntryKind::Table, table).await
    }

    async fn rename_table(&self, table: &TableIdent, to: &TableIdent) -> Result<()> {
        self.rename(EntryKind::Table, table, to).await
    }

    async fn register_table(&self, table: &TableIdent, metadata_location: String) -> Result<Table> {
        let file = self.register(EntryKind::Table, table, &metadata_location, false);
        self.table_of(table, &file.await?)
    }

    async fn update_table(&self, commit: TableCommit) -> Result<Table> {
        self.update(commit).await.map_err(refused_unless_in_doubt)
    }
}

fn refused_unless_in_doubt(failure: iceberg::Error) -> iceberg::Error {
    let cause = storage_io::Error::find_in(&failure);
    let is_unsettled = cause.is_some_and(|it| {
        it.kind() == storage_io::ErrorKind::Unsettled && it.effect() == storage_io::Effect::Unknown
    });
    match is_unsettled || pending_commit(&failure).is_some() {
        true => failure,
        false => refused(failure),
    }
}

#[async_trait]
impl WritableCatalog for BucketCatalog {
    async fn writer(&self, table: &TableIdent) -> Result<TableWriter> {
        let (target, table) = (Arc::new(self.clone()), self.load_table(table).await?);
        Ok(TableWriter::new(&self.tables.queues, target, table))
    }
}

#[async_trait]
impl Target for BucketCatalog {
    async fn reload(&self, known: &Table) -> Result<Table> {
        let (name, directory) = (known.identifier(), self.log.latest().await?);
        let entry = directory.table(name)?.clone();
        if known.metadata_location() == Some(&entry.metadata) {
            return Ok(known.clone());
        }
        self.load(name, entry).await
    }

    async fn commit(
        &self,
        base: &Table,
        requirements: &[TableRequirement],
        updates: &[TableUpdate],
        uploads: BoxFuture<'_, Result<()>>,
    ) -> Result<Table> {
        let updated = self.update_from(base, requirements, updates, uploads).await;
        updated.map_err(refused_unless_in_doubt)
    }

    fn may_repeat_requests(&self) -> bool {
        false
    }

    async fn storage(&self, _: &Table) -> Result<Storage> {
        Ok(self.storage.clone())
    }

    async fn folders(&self, table: &Table) -> Result<Folders> {
        let name = table.identifier();
        let entry = self.log.latest().await?.table(name)?.clone();
        if entry.uuid != table.metadata().uuid() {
            return Err(rejection::Rejection::Replaced(name.clone()).into());
        }
        self.folders_around(&entry, Some(name)).await
    }

    async fn spare_shared(&self, table: &Table, keys: &mut HashSet<String>) -> Result<()> {
        self.remove_keys_in_use(keys, Some(table.identifier()))
            .await
    }
}

impl fmt::Debug for BucketCatalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let warehouse = &self.warehouse;
        f.debug_tuple("BucketCatalog").field(warehouse).finish()
    }
}
