//! What the catalogs need to hand out a `Table`.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::encryption::kms::{KeyManagementClient, KmsClientFactory};
use iceberg::io::{FileIO, StorageFactory};
use iceberg::spec::TableMetadataRef;
use iceberg::table::Table;
use iceberg::{Result, Runtime, TableIdent};

use crate::catalog::in_use::TablesInUse;
use crate::commit::Queues;
use crate::file_io::{FileIoFactory, file_io, redacted_file_io};

/// What a catalog's builder has been given.
#[derive(Debug, Default)]
pub(crate) struct Options {
    pub(crate) handles: FileIoFactory,
    pub(crate) factory: Option<Arc<dyn StorageFactory>>,
    pub(crate) kms: Option<Arc<dyn KmsClientFactory>>,
    pub(crate) runtime: Option<Runtime>,
}

pub(crate) struct Tables {
    pub(crate) handles: FileIoFactory,
    pub(crate) runtime: Runtime,
    pub(crate) in_use: TablesInUse,
    pub(crate) queues: Queues,
    factory: Option<Arc<dyn StorageFactory>>,
    kms: Option<Arc<dyn KeyManagementClient>>,
}

impl Tables {
    pub(crate) async fn new(
        options: Options,
        properties: &HashMap<String, String>,
    ) -> Result<Self> {
        let kms = match options.kms {
            Some(factory) => Some(factory.create_kms_client(properties).await?),
            None => None,
        };
        Ok(Self {
            handles: options.handles,
            runtime: options.runtime.map_or_else(Runtime::try_current, Ok)?,
            factory: options.factory,
            kms,
            in_use: TablesInUse::default(),
            queues: Queues::default(),
        })
    }

    pub(crate) fn file_io(&self, properties: HashMap<String, String>) -> Result<FileIO> {
        Ok(match &self.factory {
            Some(factory) => redacted_file_io(factory.clone(), properties),
            None => file_io(&self.handles.handle(properties.into_iter().collect())?),
        })
    }

    pub(crate) fn has_factory(&self) -> bool {
        self.factory.is_some()
    }

    pub(crate) fn build(
        &self,
        name: &TableIdent,
        metadata: TableMetadataRef,
        metadata_location: Option<&str>,
        file_io: FileIO,
    ) -> Result<Table> {
        self.in_use.add(name, &metadata);
        let mut table = Table::builder()
            .identifier(name.clone())
            .metadata(metadata)
            .file_io(file_io)
            .runtime(self.runtime.clone());
        if let Some(location) = metadata_location {
            table = table.metadata_location(location);
        }
        if let Some(kms) = &self.kms {
            table = table.kms_client(kms.clone());
        }
        table.build()
    }
}
