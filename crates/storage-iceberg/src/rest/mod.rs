//! The stock REST catalog, with the access to storage that it leaves unused.

mod access;
mod auth;
mod builder;
mod load;
mod path;

use std::collections::HashMap;
use std::fmt;

use async_trait::async_trait;
pub use builder::RestCatalogBuilder;
use iceberg::io::FileIO;
use iceberg::table::Table;
use iceberg::{Catalog, Namespace, NamespaceIdent, Result, TableCommit, TableCreation, TableIdent};
use load::Loader;
use lru::LruCache;
use parking_lot::Mutex;
use path::{check_namespace, check_table};

use crate::outcome::refused_or_unknown;
use crate::tables::Tables;

/// iceberg-rust's REST catalog, whose tables use the `storage-credentials` or the remote signing
/// that the server offers for them. Vended credentials renew from the server, also in a `FileIO`
/// that was serialized.
///
/// Everything but loading a table is left to the stock catalog. As that does not escape names in
/// URLs, a name with `/`, `\`, `?`, `#`, `%` or a control character is refused.
pub struct RestCatalog {
    stock: iceberg_catalog_rest::RestCatalog,
    loader: Loader,
    tables: Tables,
    /// The properties that the user gave.
    given: HashMap<String, String>,
    /// The reply to a commit grants no access, so the table keeps that of its last load.
    recent: Mutex<LruCache<TableIdent, Loaded>>,
}

#[derive(Clone)]
struct Loaded {
    file_io: FileIO,
    /// The table's UUID and location, which the access was granted for.
    granted_for: (uuid::Uuid, String),
}

impl Loaded {
    fn of(table: &Table) -> Self {
        let metadata = table.metadata();
        Self {
            file_io: table.file_io().clone(),
            granted_for: (metadata.uuid(), metadata.location().to_owned()),
        }
    }
}

impl RestCatalog {
    /// The stock catalog drops the access in its reply, so the new table is loaded.
    async fn load_added(&self, table: &TableIdent) -> Result<Table> {
        let note = "the table was added to the catalog, and then could not be loaded";
        let loaded = self.load_table(table).await;
        loaded.map_err(|error| error.with_context("note", note))
    }
}

#[async_trait]
impl Catalog for RestCatalog {
    async fn list_namespaces(
        &self,
        parent: Option<&NamespaceIdent>,
    ) -> Result<Vec<NamespaceIdent>> {
        self.stock.list_namespaces(parent).await
    }

    async fn create_namespace(
        &self,
        namespace: &NamespaceIdent,
        properties: HashMap<String, String>,
    ) -> Result<Namespace> {
        check_namespace(namespace)?;
        self.stock.create_namespace(namespace, properties).await
    }

    async fn get_namespace(&self, namespace: &NamespaceIdent) -> Result<Namespace> {
        check_namespace(namespace)?;
        self.stock.get_namespace(namespace).await
    }

    async fn namespace_exists(&self, namespace: &NamespaceIdent) -> Result<bool> {
        check_namespace(namespace)?;
        self.stock.namespace_exists(namespace).await
    }

    async fn update_namespace(
        &self,
        namespace: &NamespaceIdent,
        properties: HashMap<String, String>,
    ) -> Result<()> {
        check_namespace(namespace)?;
        self.stock.update_namespace(namespace, properties).await
    }

    async fn drop_namespace(&self, namespace: &NamespaceIdent) -> Result<()> {
        check_namespace(namespace)?;
        self.stock.drop_namespace(namespace).await
    }

    async fn list_tables(&self, namespace: &NamespaceIdent) -> Result<Vec<TableIdent>> {
        check_namespace(namespace)?;
        self.stock.list_tables(namespace).await
    }

    async fn create_table(
        &self,
        namespace: &NamespaceIdent,
        creation: TableCreation,
    ) -> Result<Table> {
        let table = TableIdent::new(namespace.clone(), creation.name.clone());
        check_table(&table)?;
        self.stock.create_table(namespace, creation).await?;
        self.load_added(&table).await
    }

    async fn load_table(&self, name: &TableIdent) -> Result<Table> {
        check_table(name)?;
        let (catalog, reply) = self.loader.load(&self.stock, name).await?;
        let properties = access::properties(
            catalog,
            &self.given,
            name,
            &reply,
            self.tables.handles.base(),
        );
        let table = self.tables.build(
            name,
            reply.metadata.into(),
            reply.metadata_location.as_deref(),
            self.tables.file_io(properties)?,
        )?;
        self.recent.lock().put(name.clone(), Loaded::of(&table));
        Ok(table)
    }

    async fn drop_table(&self, table: &TableIdent) -> Result<()> {
        check_table(table)?;
        self.stock.drop_table(table).await
    }

    async fn purge_table(&self, table: &TableIdent) -> Result<()> {
        check_table(table)?;
        self.stock.purge_table(table).await
    }

    async fn table_exists(&self, table: &TableIdent) -> Result<bool> {
        check_table(table)?;
        self.stock.table_exists(table).await
    }

    async fn rename_table(&self, table: &TableIdent, to: &TableIdent) -> Result<()> {
        check_table(to)?;
        self.stock.rename_table(table, to).await
    }

    async fn register_table(&self, table: &TableIdent, metadata_location: String) -> Result<Table> {
        check_table(table)?;
        self.stock.register_table(table, metadata_location).await?;
        self.load_added(table).await
    }

    async fn update_table(&self, commit: TableCommit) -> Result<Table> {
        // Access comes first: once the commit has landed, no request may fail this call.
        let name = commit.identifier().clone();
        self.tables.in_use.check_commit(&name)?;
        let known = self.recent.lock().get(&name).cloned();
        let mut access = match known {
            Some(access) => access,
            None => Loaded::of(&self.load_table(&name).await?),
        };
        let committed = self.stock.update_table(commit).await;
        let committed = committed.map_err(refused_or_unknown)?;
        if Loaded::of(&committed).granted_for != access.granted_for {
            match self.load_table(&name).await {
                Ok(moved) => access = Loaded::of(&moved),
                Err(error) => tracing::warn!(%error, "a table that moved keeps its old access"),
            }
        }
        let (metadata, location) = (committed.metadata_ref(), committed.metadata_location());
        let table = self.tables.build(&name, metadata, location, access.file_io);
        table.map_err(refused_or_unknown)
    }
}

impl fmt::Debug for RestCatalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RestCatalog").finish_non_exhaustive()
    }
}
