//! A catalog for each table.

use std::collections::HashMap;

use iceberg::{Catalog, NamespaceIdent, TableCreation, TableIdent};
use storage_iceberg::{BucketCatalog, Storage, TableWriter, WritableCatalog};
use uuid::Uuid;

async fn empty() -> (BucketCatalog, NamespaceIdent) {
    let warehouse = format!("mem://{}/lake", Uuid::new_v4());
    let catalog = BucketCatalog::open(&Storage::new(), &warehouse).await;
    let (catalog, db) = (catalog.unwrap(), NamespaceIdent::new("db".into()));
    catalog.create_namespace(&db, HashMap::new()).await.unwrap();
    (catalog, db)
}

pub(crate) async fn create(creation: TableCreation) -> TableWriter {
    let (catalog, db) = empty().await;
    let table = catalog.create_table(&db, creation).await.unwrap();
    catalog.writer(table.identifier()).await.unwrap()
}

pub(crate) async fn register(metadata: &str) -> TableWriter {
    let (catalog, db) = empty().await;
    let name = TableIdent::new(db, "t".into());
    let registered = catalog.register_table(&name, metadata.to_owned());
    registered.await.unwrap();
    catalog.writer(&name).await.unwrap()
}
