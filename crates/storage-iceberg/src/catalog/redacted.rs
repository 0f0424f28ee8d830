//! Another project's catalog, with its secrets kept out of `Debug`.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use iceberg::encryption::kms::KmsClientFactory;
use iceberg::io::StorageFactory;
use iceberg::table::Table;
use iceberg::{
    Catalog, CatalogBuilder, Namespace, NamespaceIdent, Result, Runtime, TableCommit,
    TableCreation, TableIdent,
};

use crate::catalog::outcome::refused_or_unknown;
use crate::catalog::tables::{Options, Tables};

/// Opens the catalog of the builder `B` as a [`RedactedCatalog`]. It needs no storage factory.
#[derive(Default)]
#[must_use]
pub struct RedactedCatalogBuilder<B> {
    inner: B,
    options: Options,
}

/// Any catalog, with tables whose `Debug` shows no property. iceberg-rust's own `FileIO` prints
/// those that it was built with, and its catalogs build it with all of theirs.
pub struct RedactedCatalog<C> {
    inner: C,
    tables: Tables,
}

impl<B> RedactedCatalogBuilder<B> {
    /// Wraps `builder`. Give a factory, a runtime or a KMS to the result, not to `builder`.
    pub fn new(builder: B) -> Self {
        Self {
            inner: builder,
            options: Options::default(),
        }
    }
}

impl<B: CatalogBuilder> CatalogBuilder for RedactedCatalogBuilder<B> {
    type C = RedactedCatalog<B::C>;

    fn with_storage_factory(mut self, factory: Arc<dyn StorageFactory>) -> Self {
        self.options.factory = Some(factory);
        self
    }

    fn with_kms_client_factory(mut self, factory: Arc<dyn KmsClientFactory>) -> Self {
        self.inner = self.inner.with_kms_client_factory(factory.clone());
        self.options.kms = Some(factory);
        self
    }

    fn with_runtime(mut self, runtime: Runtime) -> Self {
        self.inner = self.inner.with_runtime(runtime.clone());
        self.options.runtime = Some(runtime);
        self
    }

    fn load(
        self,
        name: impl Into<String>,
        properties: HashMap<String, String>,
    ) -> impl Future<Output = Result<Self::C>> + Send {
        let (name, Self { inner, options }): (String, _) = (name.into(), self);
        let factory = options.factory.clone();
        let factory = factory.unwrap_or_else(|| Arc::new(options.handles.clone()));
        async move {
            let tables = Tables::new(options, &properties).await?;
            let inner = inner.with_storage_factory(factory);
            let inner = inner.load(name, properties).await?;
            Ok(RedactedCatalog { inner, tables })
        }
    }
}

impl<C> RedactedCatalog<C> {
    fn redact(&self, table: Table) -> Result<Table> {
        let properties = table.file_io().config().props().clone();
        let (metadata, location) = (table.metadata_ref(), table.metadata_location());
        let file_io = self.tables.file_io(properties)?;
        self.tables
            .build(table.identifier(), metadata, location, file_io)
    }
}

#[async_trait]
impl<C: Catalog> Catalog for RedactedCatalog<C> {
    async fn list_namespaces(
        &self,
        parent: Option<&NamespaceIdent>,
    ) -> Result<Vec<NamespaceIdent>> {
        self.inner.list_namespaces(parent).await
    }

    async fn create_namespace(
        &self,
        namespace: &NamespaceIdent,
        properties: HashMap<String, String>,
    ) -> Result<Namespace> {
        self.inner.create_namespace(namespace, properties).await
    }

    async fn get_namespace(&self, namespace: &NamespaceIdent) -> Result<Namespace> {
        self.inner.get_namespace(namespace).await
    }

    async fn namespace_exists(&self, namespace: &NamespaceIdent) -> Result<bool> {
        self.inner.namespace_exists(namespace).await
    }

    async fn update_namespace(
        &self,
        namespace: &NamespaceIdent,
        properties: HashMap<String, String>,
    ) -> Result<()> {
        self.inner.update_namespace(namespace, properties).await
    }

    async fn drop_namespace(&self, namespace: &NamespaceIdent) -> Result<()> {
        self.inner.drop_namespace(namespace).await
    }

    async fn list_tables(&self, namespace: &NamespaceIdent) -> Result<Vec<TableIdent>> {
        self.inner.list_tables(namespace).await
    }

    async fn create_table(
        &self,
        namespace: &NamespaceIdent,
        creation: TableCreation,
    ) -> Result<Table> {
        self.redact(self.inner.create_table(namespace, creation).await?)
    }

    async fn load_table(&self, table: &TableIdent) -> Result<Table> {
        self.redact(self.inner.load_table(table).await?)
    }

    async fn drop_table(&self, table: &TableIdent) -> Result<()> {
        self.inner.drop_table(table).await
    }

    async fn purge_table(&self, table: &TableIdent) -> Result<()> {
        self.inner.purge_table(table).await
    }

    async fn table_exists(&self, table: &TableIdent) -> Result<bool> {
        self.inner.table_exists(table).await
    }

    async fn rename_table(&self, table: &TableIdent, to: &TableIdent) -> Result<()> {
        self.inner.rename_table(table, to).await
    }

    async fn register_table(&self, table: &TableIdent, metadata_location: String) -> Result<Table> {
        self.redact(self.inner.register_table(table, metadata_location).await?)
    }

    async fn update_table(&self, commit: TableCommit) -> Result<Table> {
        self.tables.in_use.check_commit(commit.identifier())?;
        let committed = self.inner.update_table(commit).await;
        let redacted = committed.and_then(|table| self.redact(table));
        redacted.map_err(refused_or_unknown)
    }
}

impl<B> fmt::Debug for RedactedCatalogBuilder<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedactedCatalogBuilder")
            .finish_non_exhaustive()
    }
}

impl<C> fmt::Debug for RedactedCatalog<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedactedCatalog").finish_non_exhaustive()
    }
}
