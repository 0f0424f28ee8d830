//! Giving a batch the columns and types of a table's schema.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, ListArray, MapArray, RecordBatch, StructArray, UInt64Array, new_null_array,
};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Fields};
use iceberg::spec::{Literal, NestedField, NestedFieldRef, Type};
use iceberg::{Error, Result};

use super::field_ids::FieldIds;
use super::layout::Layout;
use super::{cast, values};
use crate::error::invalid;

/// How columns are told apart.
#[derive(Clone, Copy)]
pub(super) enum Matching<'a> {
    /// A caller's rows. Each column must be the table's.
    ByName,
    /// A file's rows. Columns that were dropped since are left out.
    ById(&'a FieldIds),
}

impl Matching<'_> {
    pub(super) fn fit(self, batch: &RecordBatch, layout: &Layout) -> Result<RecordBatch> {
        let (given, wanted) = (StructArray::from(batch.clone()), layout.fields());
        let columns = self.children(&given, wanted, layout.arrow.fields(), None, "")?;
        Ok(RecordBatch::try_new(layout.arrow.clone(), columns)?)
    }

    /// `present` are the rows in which the struct is not null.
    fn children(
        self,
        given: &StructArray,
        wanted: &[NestedFieldRef],
        types: &Fields,
        present: Option<&NullBuffer>,
        prefix: &str,
    ) -> Result<Vec<ArrayRef>> {
        let positions = match self {
            Self::ByName => positions_by_name(given.fields(), wanted, prefix)?,
            Self::ById(ids) => ids.positions(given.fields(), wanted)?,
        };
        let mut columns = Vec::new();
        for ((field, to), position) in wanted.iter().zip(types).zip(positions) {
            let (name, to) = (format!("{prefix}{}", field.name), to.data_type());
            let array = match position {
                Some(position) => given.column(position).clone(),
                None => self.missing(field, to, given.len(), &name)?,
            };
            columns.push(self.column(&array, field, to, present, &name)?);
        }
        Ok(columns)
    }

    pub(super) fn missing(
        self,
        field: &NestedField,
        to: &DataType,
        count: usize,
        name: &str,
    ) -> Result<ArrayRef> {
        let default = match self {
            Self::ByName => field.write_default.as_ref(),
            Self::ById(ids) => ids.fallback(field),
        };
        match default {
            Some(Literal::Primitive(value)) => values::repeated(value, to, count),
            // Its fields have their own defaults.
            Some(Literal::Struct(_)) => Ok(Arc::new(StructArray::new_empty_fields(count, None))),
            Some(_) => Err(refusal(
                name,
                "is missing, and its default is a list or a map",
            )),
            None if field.required => Err(refusal(name, "is required, and is missing")),
            None => Ok(new_null_array(to, count)),
        }
    }

    pub(super) fn column(
        self,
        given: &ArrayRef,
        field: &NestedField,
        to: &DataType,
        present: Option<&NullBuffer>,
        name: &str,
    ) -> Result<ArrayRef> {
        let unfit = || {
            let (from, to) = (given.data_type(), &field.field_type);
            refusal(
                name,
                &format!("is {from}, which does not fit the table's {to} without loss"),
            )
        };
        let array = cast::decoded(given, to).map_err(|_| unfit())?;
        let nulls = NullBuffer::union(array.nulls(), present);
        let null_count = |nulls: Option<&NullBuffer>| nulls.map_or(0, NullBuffer::null_count);
        if field.required && null_count(nulls.as_ref()) > null_count(present) {
            return Err(refusal(name, "is required, and has a null"));
        }
        let inner = |array, field: &NestedField, to| {
            self.column(array, field, to, None, &format!("{name}.{}", field.name))
        };
        Ok(match (&*field.field_type, to) {
            (Type::Struct(wanted), DataType::Struct(types)) => {
                let (given, prefix) =
                    (array.as_struct_opt().ok_or_else(unfit)?, format!("{name}."));
                let columns =
                    self.children(given, wanted.fields(), types, nulls.as_ref(), &prefix)?;
                Arc::new(StructArray::try_new(types.clone(), columns, nulls)?)
            }
            (Type::List(wanted), DataType::List(element)) => {
                let list = packed(&as_list(&array).ok_or_else(unfit)?)?;
                let list = list.as_list::<i32>();
                let values = inner(list.values(), &wanted.element_field, element.data_type())?;
                let offsets = list.offsets().clone();
                Arc::new(ListArray::try_new(element.clone(), offsets, values, nulls)?)
            }
            (Type::Map(wanted), DataType::Map(entry, _)) => {
                let (map, DataType::Struct(types)) = (packed(&array)?, entry.data_type()) else {
                    return Err(unfit());
                };
                let map = map.as_map_opt().ok_or_else(unfit)?;
                let columns = vec![
                    inner(map.keys(), &wanted.key_field, types[0].data_type())?,
                    inner(map.values(), &wanted.value_field, types[1].data_type())?,
                ];
                let entries = StructArray::try_new(types.clone(), columns, None)?;
                let offsets = map.offsets().clone();
                Arc::new(MapArray::try_new(
                    entry.clone(),
                    offsets,
                    entries,
                    nulls,
                    false,
                )?)
            }
            _ => cast::lossless(&array, to, matches!(self, Self::ById(_))).ok_or_else(unfit)?,
        })
    }
}

fn positions_by_name(
    given: &Fields,
    wanted: &[NestedFieldRef],
    prefix: &str,
) -> Result<Vec<Option<usize>>> {
    let mut positions = vec![None; wanted.len()];
    for (position, name) in given.iter().map(|field| field.name()).enumerate() {
        let all = || 0..wanted.len();
        let mut matches = Vec::from_iter(all().find(|&at| wanted[at].name == *name));
        if matches.is_empty() {
            let lower = name.to_lowercase();
            matches.extend(all().filter(|&at| wanted[at].name.to_lowercase() == lower));
        }
        let why = match matches[..] {
            [at] if positions[at].replace(position).is_none() => continue,
            [_] => "is given twice",
            [] => "is not in the table",
            _ => "matches several of the table's, which differ only in case",
        };
        return Err(refusal(&format!("{prefix}{name}"), why));
    }
    Ok(positions)
}

fn as_list(array: &ArrayRef) -> Option<ArrayRef> {
    use DataType::*;
    match array.data_type() {
        List(of) | LargeList(of) | ListView(of) | LargeListView(of) | FixedSizeList(of, _) => {
            let element = of.as_ref().clone().with_nullable(true);
            cast::checked(array, &List(Arc::new(element))).ok()
        }
        _ => None,
    }
}

/// A list or map without the elements that a slice or a null hides, which need not be valid.
fn packed(array: &ArrayRef) -> Result<ArrayRef> {
    let all = UInt64Array::from_iter_values(0..array.len() as u64);
    Ok(arrow_select::take::take(array, &all, None)?)
}

fn refusal(column: &str, why: &str) -> Error {
    invalid(format!("the column `{column}` {why}"))
}
