//! Which column of a stored file is which field of the table.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::Fields;
use iceberg::Result;
use iceberg::spec::{Literal, MappedField, NestedField, NestedFieldRef, TableMetadata, Transform};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::commit::TableFile;
use crate::error::invalid;

/// The default suits batches that were fitted to the table.
#[derive(Clone, Default)]
pub(super) struct FieldIds {
    /// The names that each field may have in a file without ids.
    names: Arc<HashMap<i32, Vec<String>>>,
    /// The file's identity partition values, which it need not hold.
    constants: HashMap<i32, Literal>,
}

impl FieldIds {
    pub(super) fn of_table(table: &TableMetadata) -> Result<Self> {
        let mapping = table.table_properties().default_name_mapping()?;
        let mut fields: Vec<&MappedField> = mapping.iter().flat_map(|m| m.fields()).collect();
        let mut names = HashMap::new();
        while let Some(field) = fields.pop() {
            names.extend(field.field_id().map(|id| (id, field.names().to_vec())));
            fields.extend(field.fields().iter().map(|inner| &**inner));
        }
        Ok(Self {
            names: Arc::new(names),
            constants: HashMap::new(),
        })
    }

    pub(super) fn of_file(&self, file: &TableFile) -> Self {
        let values = file
            .spec
            .fields()
            .iter()
            .zip(file.data_file().partition().iter());
        let constants = values
            .filter(|(field, _)| field.transform == Transform::Identity)
            .filter_map(|(field, value)| Some((field.source_id, value?.clone())));
        Self {
            names: self.names.clone(),
            constants: constants.collect(),
        }
    }

    /// Where each of `wanted` is among `stored`.
    pub(super) fn positions(
        &self,
        stored: &Fields,
        wanted: &[NestedFieldRef],
    ) -> Result<Vec<Option<usize>>> {
        let (mut by_id, mut by_name) = (HashMap::new(), HashMap::new());
        for (position, field) in stored.iter().enumerate() {
            let id = field.metadata().get(PARQUET_FIELD_ID_META_KEY);
            match id.and_then(|id| id.parse::<i32>().ok()) {
                Some(id) => by_id.insert(id, position),
                None => by_name.insert(field.name(), position),
            };
        }
        if by_id.is_empty() && !by_name.is_empty() && self.names.is_empty() {
            return Err(invalid(
                "a file has no field ids, and the table has no `schema.name-mapping.default`",
            ));
        }
        let named = |id| {
            self.names
                .get(id)?
                .iter()
                .find_map(|name| by_name.get(name))
        };
        let ids = wanted.iter().map(|field| &field.id);
        Ok(ids
            .map(|id| by_id.get(id).or_else(|| named(id)).copied())
            .collect())
    }

    /// The value of a field that the file lacks.
    pub(super) fn fallback<'a>(&'a self, field: &'a NestedField) -> Option<&'a Literal> {
        self.constants
            .get(&field.id)
            .or(field.initial_default.as_ref())
    }
}
