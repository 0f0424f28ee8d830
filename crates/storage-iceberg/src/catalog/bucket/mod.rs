//! An Iceberg catalog that is kept in its warehouse.

mod builder;
mod directory;
mod log;
mod metadata;
mod names;
mod neighbours;
mod purge;
mod refs;
mod rejection;
mod trim;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
pub use builder::BucketCatalogBuilder;
use directory::Change;
use futures::future::BoxFuture;
use iceberg::io::FileIO;
use iceberg::table::Table;
use iceberg::{
    Catalog, Namespace, NamespaceIdent, Result, TableCommit, TableCreation, TableIdent,
    TableRequirement, TableUpdate,
};
use log::CatalogLog;
pub use log::pending_commit;
use storage_commit::{CommitStatus, PendingCommit};
use storage_io::{IntoLocation, Location, Storage};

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
    file_io: FileIO,
    tables: Arc<Tables>,
}

impl BucketCatalog {
    /// Reads the catalog of the folder `warehouse`. If there is none, the first change creates it.
    pub async fn open(storage: &Storage, warehouse: impl IntoLocation) -> Result<Self> {
        let warehouse = warehouse.to_location().map_err(to_iceberg)?;
        let builder = BucketCatalogBuilder::default().with_storage(storage.clone());
        builder.open(warehouse, HashMap::new()).await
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
            properties: names::checked_properties(&properties)?,
        };
        self.log.commit(change).await?;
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
            properties: names::checked_properties(&properties)?,
        };
        self.log.commit(change).await
    }

    async fn drop_namespace(&self, namespace: &NamespaceIdent) -> Result<()> {
        let namespace = namespace.to_vec();
        let change = Change::DropNamespace { namespace };
        self.log.commit(change).await
    }

    async fn list_tables(&self, namespace: &NamespaceIdent) -> Result<Vec<TableIdent>> {
        let directory = self.log.latest().await?;
        let names = directory.namespace(namespace)?.tables.keys();
        let qualified = |name: &String| TableIdent::new(namespace.clone(), name.clone());
        Ok(names.map(qualified).collect())
    }

    async fn create_table(
        &self,
        namespace: &NamespaceIdent,
        creation: TableCreation,
    ) -> Result<Table> {
        let table = TableIdent::new(namespace.clone(), creation.name.clone());
        names::check_table(&table)?;
        self.create(&table, creation).await
    }

    async fn load_table(&self, table: &TableIdent) -> Result<Table> {
        let entry = self.log.latest().await?.table(table)?.clone();
        self.load(table, entry).await
    }

    async fn drop_table(&self, table: &TableIdent) -> Result<()> {
        let table = table.into();
        let change = Change::DropTable { table };
        self.log.commit(change).await
    }

    async fn purge_table(&self, table: &TableIdent) -> Result<()> {
        self.purge(table).await
    }

    async fn table_exists(&self, table: &TableIdent) -> Result<bool> {
        Ok(self.log.latest().await?.table(table).is_ok())
    }

    async fn rename_table(&self, table: &TableIdent, to: &TableIdent) -> Result<()> {
        names::check_table(to)?;
        let (table, to) = (table.into(), to.into());
        let change = Change::RenameTable { table, to };
        self.log.commit(change).await
    }

    async fn register_table(&self, table: &TableIdent, metadata_location: String) -> Result<Table> {
        names::check_table(table)?;
        self.register(table, &metadata_location).await
    }

    async fn update_table(&self, commit: TableCommit) -> Result<Table> {
        self.update(commit).await.map_err(refused_unless_pending)
    }
}

fn refused_unless_pending(failure: iceberg::Error) -> iceberg::Error {
    match pending_commit(&failure) {
        Some(_) => failure,
        None => refused(failure),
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
        updated.map_err(refused_unless_pending)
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
