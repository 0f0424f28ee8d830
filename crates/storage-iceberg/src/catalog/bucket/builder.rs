//! Opening a bucket catalog from properties.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::encryption::kms::KmsClientFactory;
use iceberg::io::StorageFactory;
use iceberg::{CatalogBuilder, Result, Runtime};
use storage_io::{Location, Properties, Storage};

use super::files::Files;
use super::log::CatalogLog;
use super::{BucketCatalog, CATALOG_FOLDER};
use crate::catalog::tables::{Options, Tables};
use crate::error::{invalid, to_iceberg};

/// Opens a [`BucketCatalog`] in the folder that the property `warehouse` names. All other
/// properties configure the storage.
#[derive(Debug, Default)]
#[must_use]
pub struct BucketCatalogBuilder(Options);

impl BucketCatalogBuilder {
    /// Starts from this handle, in place of a new one. Its settings win over the properties.
    pub fn with_storage(mut self, storage: Storage) -> Self {
        self.0.handles = storage.into();
        self
    }

    pub(super) async fn open(
        self,
        warehouse: Location,
        properties: HashMap<String, String>,
    ) -> Result<BucketCatalog> {
        let tables = Tables::new(self.0, &properties).await?;
        let storage = tables.handles.handle(properties.iter().collect())?;
        let log = CatalogLog::open(&storage, &warehouse.join(CATALOG_FOLDER)).await;
        Ok(BucketCatalog {
            log: Arc::new(log.map_err(to_iceberg)?),
            files: Arc::new(Files::new(tables.file_io(properties)?)),
            tables: Arc::new(tables),
            storage,
            warehouse,
            is_confined: false,
            key: None,
        })
    }
}

impl CatalogBuilder for BucketCatalogBuilder {
    type C = BucketCatalog;

    /// Sends tables' files through `factory`. The catalog's own log needs conditional writes,
    /// which a factory lacks, so it stays on the handle.
    fn with_storage_factory(mut self, factory: Arc<dyn StorageFactory>) -> Self {
        self.0.factory = Some(factory);
        self
    }

    fn with_kms_client_factory(mut self, factory: Arc<dyn KmsClientFactory>) -> Self {
        self.0.kms = Some(factory);
        self
    }

    fn with_runtime(mut self, runtime: Runtime) -> Self {
        self.0.runtime = Some(runtime);
        self
    }

    /// A warehouse has one catalog, so `name` is not used.
    fn load(
        self,
        _name: impl Into<String>,
        properties: HashMap<String, String>,
    ) -> impl Future<Output = Result<BucketCatalog>> + Send {
        let warehouse = warehouse(&properties.iter().collect());
        async move { self.open(warehouse?, properties).await }
    }
}

fn warehouse(properties: &Properties) -> Result<Location> {
    let missing = || invalid("set the property `warehouse` to the URL of a folder");
    let text = properties.get("warehouse").ok_or_else(missing)?;
    Location::parse(text).map_err(|error| to_iceberg(error.context("`warehouse`")))
}
