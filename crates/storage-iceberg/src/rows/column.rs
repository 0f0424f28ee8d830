//! One column of plain values, which may be inside structs.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, StructArray, new_null_array};
use arrow_buffer::NullBuffer;
use arrow_select::nullif::nullif;
use iceberg::Result;
use iceberg::arrow::type_to_arrow_type;
use iceberg::spec::{NestedFieldRef, Schema, Type};

use super::field_ids::FieldIds;
use super::fit::Matching;
use super::values::{self, Value};
use crate::error::invalid;

#[derive(Clone)]
pub(super) struct Column {
    /// The structs that it is in, from the outermost.
    parents: Vec<NestedFieldRef>,
    pub(super) field: NestedFieldRef,
}

impl Column {
    pub(super) fn new(schema: &Schema, id: i32) -> Result<Self> {
        Self::find(schema.as_struct().fields(), id).ok_or_else(|| {
            let name = schema
                .name_by_field_id(id)
                .map_or(id.to_string(), str::to_owned);
            invalid(format!(
                "`{name}` is not a column of plain values outside lists and maps"
            ))
        })
    }

    pub(super) fn find(fields: &[NestedFieldRef], id: i32) -> Option<Self> {
        fields.iter().find_map(|field| match &*field.field_type {
            Type::Primitive(_) if field.id == id => Some(Self {
                parents: Vec::new(),
                field: field.clone(),
            }),
            Type::Struct(inner) => {
                let mut column = Self::find(inner.fields(), id)?;
                column.parents.insert(0, field.clone());
                Some(column)
            }
            _ => None,
        })
    }

    /// The top-level field that must be read for it.
    pub(super) fn root(&self) -> NestedFieldRef {
        self.parents.first().unwrap_or(&self.field).clone()
    }

    /// It is null wherever a struct around it is.
    pub(super) fn array(&self, batch: &RecordBatch, ids: &FieldIds) -> Result<ArrayRef> {
        let (matching, name) = (Matching::ById(ids), &self.field.name);
        let to = type_to_arrow_type(&self.field.field_type)?;
        let mut array: ArrayRef = Arc::new(StructArray::from(batch.clone()));
        let mut present = None;
        for field in self.parents.iter().chain([&self.field]) {
            let misplaced = || invalid(format!("a file does not have `{name}` in a struct"));
            let parent = array.as_struct_opt().ok_or_else(misplaced)?;
            present = NullBuffer::union(present.as_ref(), parent.nulls());
            array = match ids.positions(parent.fields(), std::slice::from_ref(field))?[0] {
                Some(position) => parent.column(position).clone(),
                None if ids.fallback(field).is_none() => {
                    return Ok(new_null_array(&to, array.len()));
                }
                None => matching.missing(field, &to, array.len(), name)?,
            };
        }
        let array = matching.column(&array, &self.field, &to, present.as_ref(), name)?;
        Ok(match present {
            Some(present) => nullif(&array, &BooleanArray::new(!present.inner(), None))?,
            None => array,
        })
    }

    pub(super) fn values(&self, batch: &RecordBatch, ids: &FieldIds) -> Result<Vec<Value>> {
        values::of_array(&self.array(batch, ids)?, &self.field.field_type)
    }
}
