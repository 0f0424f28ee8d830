//! Our side of each race.

use std::collections::HashMap;

use iceberg::TableCreation;
use iceberg::expr::Predicate;
use iceberg::spec::{
    FormatVersion, NestedField, PrimitiveType, Schema, Transform, UnboundPartitionSpec,
};
use iceberg::table::Table;
use storage_iceberg::{Committed, Isolation, TableFile, WriteError};

use super::operation::{Operation, history};
use super::{Head, Race};
use crate::catalog;

/// The table on which both operations are planned.
pub(super) struct Start {
    table: Table,
    files: Vec<TableFile>,
    /// The live files of each manifest that has been read.
    manifests: HashMap<String, Vec<(String, i64)>>,
}

impl Start {
    pub(super) async fn new(version: FormatVersion) -> Self {
        let column = |id, name| NestedField::required(id, name, PrimitiveType::Long.into()).into();
        let schema = Schema::builder().with_fields([column(1, "id"), column(2, "part")]);
        let spec = UnboundPartitionSpec::builder();
        let spec = spec.add_partition_field(2, "part", Transform::Identity);
        let creation = TableCreation::builder()
            .name("t".into())
            .schema(schema.build().unwrap())
            .partition_spec(spec.unwrap().build())
            .format_version(version);
        let writer = catalog::create(creation.build()).await;
        let mut table = writer.load().await.unwrap();
        for operation in history(version) {
            let change = operation.change(&table, &[]);
            table = writer.commit(&table, [change]).await.unwrap().table;
        }
        Self {
            files: writer.files(&table, &Predicate::AlwaysTrue).await.unwrap(),
            table,
            manifests: HashMap::new(),
        }
    }

    /// A copy of the table, with `first` in it.
    pub(super) async fn after(&self, first: &Operation) -> Table {
        let writer = catalog::register(self.table.metadata_location().unwrap()).await;
        let change = first.change(&self.table, &self.files);
        writer.commit(&self.table, [change]).await.unwrap().table
    }

    /// Commits `second` to a copy of `table`.
    pub(super) async fn outcome(
        &mut self,
        table: &Table,
        second: &Operation,
        race: Race,
    ) -> Option<Head> {
        let writer = catalog::register(table.metadata_location().unwrap()).await;
        let writer = writer.isolation(match race.is_serializable {
            true => Isolation::Serializable,
            false => Isolation::Snapshot,
        });
        let change = second.change(&self.table, &self.files);
        match writer.commit(&self.table, [change]).await {
            Ok(committed) => Some(self.head(committed).await),
            Err(WriteError::Conflict(_)) => None,
            Err(error) => panic!("{race:?}: {error:?}"),
        }
    }

    async fn head(&mut self, committed: Committed) -> Head {
        let table = committed.table;
        let snapshot = table.metadata().current_snapshot().unwrap();
        let list = table.manifest_list_reader(snapshot).load().await.unwrap();
        let mut files = Vec::new();
        for manifest in list.entries() {
            let path = &manifest.manifest_path;
            if !self.manifests.contains_key(path) {
                let read = table.manifest_reader().read(manifest).await.unwrap();
                let live = read.entries().iter().filter(|entry| entry.is_alive());
                let live = live.map(|e| (e.file_path().to_owned(), e.sequence_number().unwrap()));
                self.manifests.insert(path.clone(), live.collect());
            }
            files.extend_from_slice(&self.manifests[path]);
        }
        let (summary, count) = (snapshot.summary().clone(), files.len());
        let totals = summary.additional_properties.into_iter();
        let operation = summary.operation.as_str().to_owned();
        let head = Head {
            operation: committed.snapshot_id.map(|_| operation),
            totals: totals.filter(|(k, _)| k.starts_with("total-")).collect(),
            files: files.into_iter().collect(),
        };
        assert_eq!(head.files.len(), count, "a file is listed twice");
        head
    }
}
