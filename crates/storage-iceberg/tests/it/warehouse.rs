//! A warehouse in memory that no other test uses.

use std::collections::{BTreeSet, HashMap};

use iceberg::table::Table;
use iceberg::transaction::{ApplyTransactionAction, Transaction};
use iceberg::{Catalog, Result};
use storage_iceberg::{BucketCatalog, Storage};
use storage_testkit::Faults;
use uuid::Uuid;

use crate::tables::{append, creation, db};

pub(crate) struct Warehouse {
    pub(crate) url: String,
    /// It has the namespace `db`.
    pub(crate) catalog: BucketCatalog,
}

impl Warehouse {
    pub(crate) async fn new() -> Self {
        Self::at(format!("mem://{}/lake", Uuid::new_v4())).await
    }

    pub(crate) async fn at(url: String) -> Self {
        let catalog = BucketCatalog::open(&Storage::new(), &url).await.unwrap();
        catalog
            .create_namespace(&db(), HashMap::new())
            .await
            .unwrap();
        Self { url, catalog }
    }

    /// The same catalog as another process would see it, through a store that can fail.
    pub(crate) async fn faulty(&self, properties: &[(&str, &str)]) -> (BucketCatalog, Faults) {
        self.faulty_by(Faults::new(1), properties).await
    }

    pub(crate) async fn faulty_by(
        &self,
        faults: Faults,
        properties: &[(&str, &str)],
    ) -> (BucketCatalog, Faults) {
        let storage = Storage::builder().properties(properties.iter().copied());
        let storage = storage.layer(faults.clone()).build().unwrap();
        let catalog = BucketCatalog::open(&storage, &self.url).await.unwrap();
        (catalog, faults)
    }

    /// A table with the ids 0 to 9.
    pub(crate) async fn table(&self, name: &str, properties: &[(&str, &str)]) -> Table {
        let creation = creation(name, properties);
        let table = self.catalog.create_table(&db(), creation).await.unwrap();
        append(&self.catalog, &table, 0..10).await.unwrap()
    }

    /// Every file but those of the catalog's log.
    pub(crate) async fn files(&self) -> BTreeSet<String> {
        let listed = Storage::new().list(&self.url).recursive().await.unwrap();
        let files = listed.iter().map(|entry| entry.location.to_string());
        files.filter(|file| !file.contains("/_catalog/")).collect()
    }
}

pub(crate) async fn set_property(
    catalog: &dyn Catalog,
    table: &Table,
    name: &str,
    value: &str,
) -> Result<Table> {
    let transaction = Transaction::new(table);
    let action = transaction.update_table_properties();
    let transaction = action.set(name.into(), value.into()).apply(transaction)?;
    transaction.commit(catalog).await
}

pub(crate) async fn relocate(catalog: &dyn Catalog, table: &Table, to: String) -> Table {
    let transaction = Transaction::new(table);
    let action = transaction.update_location().set_location(to);
    let transaction = action.apply(transaction).unwrap();
    transaction.commit(catalog).await.unwrap()
}
