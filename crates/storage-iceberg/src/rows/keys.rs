//! A set of keys: those of an upsert, or of an equality delete file. A null equals a null.

use std::cmp::Ordering;
use std::collections::HashSet;

use arrow_array::RecordBatch;
use iceberg::Result;
use iceberg::expr::{Predicate, Reference};
use iceberg::spec::{Datum, NestedFieldRef, PrimitiveLiteral, Schema};

use super::column::Column;
use super::field_ids::FieldIds;
use super::values::{self, Tuple, Value};
use crate::error::invalid;

/// With more values in a column, a filter names only their range.
const MAX_LISTED: usize = 50_000;

pub(super) struct KeySet {
    columns: Vec<Column>,
    keys: HashSet<Tuple>,
}

impl KeySet {
    pub(super) fn new(columns: Vec<Column>) -> Self {
        let keys = HashSet::new();
        Self { columns, keys }
    }

    pub(super) fn named(schema: &Schema, names: &[&str]) -> Result<Self> {
        if names.is_empty() {
            return Err(invalid("a key needs at least one column"));
        }
        let column = |name: &&str| {
            let unknown = || invalid(format!("the key's column `{name}` is not in the table"));
            Column::new(schema, schema.field_id_by_name(name).ok_or_else(unknown)?)
        };
        Ok(Self::new(names.iter().map(column).collect::<Result<_>>()?))
    }

    pub(super) fn roots(&self) -> Vec<NestedFieldRef> {
        self.columns.iter().map(Column::root).collect()
    }

    /// Adds the keys of `batch`, and tells whether all were new.
    pub(super) fn add(&mut self, batch: &RecordBatch, ids: &FieldIds) -> Result<bool> {
        let (before, count) = (self.keys.len(), batch.num_rows());
        values::for_each_row(self.values(batch, ids)?, count, |_, key| {
            self.keys.insert(key.into());
        });
        Ok(self.keys.len() == before + count)
    }

    pub(super) fn matches(&self, batch: &RecordBatch, ids: &FieldIds) -> Result<Vec<bool>> {
        let mut matches = vec![false; batch.num_rows()];
        values::for_each_row(self.values(batch, ids)?, matches.len(), |row, key| {
            matches[row] = self.keys.contains(key);
        });
        Ok(matches)
    }

    fn values(&self, batch: &RecordBatch, ids: &FieldIds) -> Result<Vec<Vec<Value>>> {
        let columns = self.columns.iter();
        columns.map(|column| column.values(batch, ids)).collect()
    }

    /// A filter that every row with one of the keys passes. `names` are those of the columns.
    pub(super) fn filter(&self, names: &[&str]) -> Result<Predicate> {
        let mut filter = Predicate::AlwaysTrue;
        for (position, name) in names.iter().enumerate() {
            filter = filter.and(self.filter_of(position, Reference::new(*name))?);
        }
        Ok(filter)
    }

    fn filter_of(&self, position: usize, name: Reference) -> Result<Predicate> {
        let field = &self.columns[position].field;
        let Some(of) = field.field_type.as_primitive_type() else {
            return Ok(Predicate::AlwaysTrue);
        };
        let datum = |value| Datum::try_from_bytes(&values::to_bytes(value), of.clone());
        let all = || self.keys.iter().map(|key| key[position].as_ref());
        let plain = || all().flatten().filter(|value| !value.is_nan());
        let mut listed = HashSet::new();
        let is_short = plain().all(|value| !listed.insert(value) || listed.len() <= MAX_LISTED);
        let order = |a: &&PrimitiveLiteral, b: &&_| a.partial_cmp(b).unwrap_or(Ordering::Equal);
        let mut filter = match plain().min_by(order).zip(plain().max_by(order)) {
            None => Predicate::AlwaysFalse,
            Some(_) if is_short => {
                let listed = listed.into_iter().map(datum);
                name.clone().is_in(listed.collect::<Result<Vec<_>>>()?)
            }
            Some((least, most)) => {
                let above = name.clone().greater_than_or_equal_to(datum(least)?);
                above.and(name.clone().less_than_or_equal_to(datum(most)?))
            }
        };
        if all().flatten().any(PrimitiveLiteral::is_nan) {
            filter = filter.or(name.clone().is_nan());
        }
        Ok(match all().any(|value| value.is_none()) {
            true => filter.or(name.is_null()),
            false => filter,
        })
    }
}
