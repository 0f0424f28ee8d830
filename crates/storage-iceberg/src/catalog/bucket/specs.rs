//! A table's partition specs, changed apart from iceberg-rust's builder. That refuses what other
//! engines allow, such as `hour(ts)` beside `day(ts)`, or the `void` fields of format 1.

use std::collections::HashSet;

use iceberg::spec::{
    FormatVersion, PartitionField, TableMetadata, Transform, UnboundPartitionField,
};
use iceberg::{Error, Result, TableUpdate};
use serde_json::{Value, json};

use crate::error::invalid;

#[derive(Clone, PartialEq)]
pub(super) struct Specs {
    all: Vec<(i32, Vec<PartitionField>)>,
    default: i32,
    last_field_id: i32,
}

impl Specs {
    pub(super) fn of(table: &TableMetadata) -> Self {
        let all = table.partition_specs_iter();
        Self {
            all: all.map(|it| (it.spec_id(), it.fields().to_vec())).collect(),
            default: table.default_partition_spec_id(),
            last_field_id: table.last_partition_id(),
        }
    }

    /// Those of a table that has yet to be given one.
    pub(super) fn none() -> Self {
        Self {
            all: Vec::new(),
            default: 0,
            last_field_id: 999,
        }
    }

    pub(super) fn are_changed_by(update: &TableUpdate) -> bool {
        use TableUpdate::{AddSpec, RemovePartitionSpecs, SetDefaultSpec};
        matches!(
            update,
            AddSpec { .. } | SetDefaultSpec { .. } | RemovePartitionSpecs { .. }
        )
    }

    /// `table` for the builder. It has lost its specs, unless the builder could not object to them.
    pub(super) fn hide(table: &TableMetadata, updates: &[TableUpdate]) -> Result<TableMetadata> {
        let spec = (**table.default_partition_spec()).clone().into_unbound();
        let changes_schema = |it: &_| {
            matches!(
                it,
                TableUpdate::AddSchema { .. } | TableUpdate::SetCurrentSchema { .. }
            )
        };
        if !updates.iter().any(changes_schema) && spec.bind(table.current_schema().clone()).is_ok()
        {
            return Ok(table.clone());
        }
        let mut json = serde_json::to_value(table)?;
        Self::none().write(&mut json);
        Ok(serde_json::from_value(json)?)
    }

    pub(super) fn after(&self, updates: &[TableUpdate]) -> Result<Self> {
        let (mut next, mut last_added) = (self.clone(), None);
        for update in updates {
            match update {
                TableUpdate::AddSpec { spec } => last_added = Some(next.add(spec.fields())?),
                TableUpdate::SetDefaultSpec { spec_id } => {
                    next.default = last_added.filter(|_| *spec_id == -1).unwrap_or(*spec_id);
                }
                TableUpdate::RemovePartitionSpecs { spec_ids } => {
                    next.all.retain(|(id, _)| !spec_ids.contains(id));
                }
                _ => {}
            }
        }
        match next.default_fields().is_some() || next == Self::none() && next == *self {
            true => Ok(next),
            false => Err(invalid(format!(
                "the default partition spec, {}, would not exist",
                next.default
            ))),
        }
    }

    /// Gives the spec's id, which is that of an equal one if there is any.
    fn add(&mut self, given: &[UnboundPartitionField]) -> Result<i32> {
        let (mut fields, mut names, mut ids) = (Vec::new(), HashSet::new(), HashSet::new());
        for field in given {
            let known = || self.all.iter().flat_map(|(_, fields)| fields);
            let same = known()
                .find(|it| (it.source_id, it.transform) == (field.source_id, field.transform));
            let field_id = field.field_id.or(same.map(|it| it.field_id));
            let field_id = field_id.unwrap_or(self.last_field_id.saturating_add(1));
            let is_another = |it: &PartitionField| {
                let is_void = [it.transform, field.transform].contains(&Transform::Void);
                let is_alike = is_void || it.transform == field.transform;
                it.field_id == field_id && (it.source_id != field.source_id || !is_alike)
            };
            let fault = if field.name.is_empty() || !names.insert(&field.name) {
                Some("needs a name of its own")
            } else if !ids.insert(field_id) || known().any(is_another) {
                Some("has the id of another")
            } else {
                (!is_usable(field.transform)).then_some("has an unknown transform")
            };
            fault.map_or(Ok(()), |fault| Err(refusal(&field.name, fault)))?;
            self.last_field_id = self.last_field_id.max(field_id);
            fields.push(PartitionField {
                source_id: field.source_id,
                field_id,
                name: field.name.clone(),
                transform: field.transform,
            });
        }
        if let Some((id, _)) = self.all.iter().find(|(_, its)| *its == fields) {
            return Ok(*id);
        }
        let id = self
            .all
            .iter()
            .map(|(id, _)| id.saturating_add(1))
            .max()
            .unwrap_or(0);
        self.all.push((id, fields));
        Ok(id)
    }

    /// Refuses a default spec that no engine could write `table` with.
    pub(super) fn check_default(&self, table: &TableMetadata) -> Result<()> {
        for (field, id) in self.default_fields().unwrap_or_default().iter().zip(1000..) {
            let column = table.current_schema().field_by_name(&field.name);
            let fault = match field.transform {
                _ if table.format_version() == FormatVersion::V1 && field.field_id != id => {
                    "needs the next id from 1000 on, in format 1"
                }
                Transform::Void | Transform::Unknown => continue,
                transform if !is_usable(transform) => "has an unknown transform",
                _ if column.is_some_and(|it| it.id != field.source_id) => {
                    "has the name of another column"
                }
                _ => continue,
            };
            return Err(refusal(&field.name, fault));
        }
        Ok(())
    }

    fn default_fields(&self) -> Option<&[PartitionField]> {
        let found = self.all.iter().find(|(id, _)| *id == self.default);
        found.map(|(_, fields)| &**fields)
    }

    /// Puts them in a table's JSON. With none, the table is unpartitioned.
    pub(super) fn write(&self, table: &mut Value) {
        let unpartitioned = self.all.is_empty().then(|| (0, Vec::new()));
        let all = self.all.iter().chain(&unpartitioned);
        let all = all.map(|(id, fields)| json!({"spec-id": id, "fields": fields}));
        table["partition-specs"] = all.collect();
        table["default-spec-id"] = self.default.into();
        table["last-partition-id"] = self.last_field_id.into();
        if table["format-version"] == 1 {
            table["partition-spec"] = json!(self.default_fields().unwrap_or_default());
        }
    }
}

fn is_usable(transform: Transform) -> bool {
    match transform {
        Transform::Bucket(width) | Transform::Truncate(width) => width.cast_signed() > 0,
        other => other != Transform::Unknown,
    }
}

fn refusal(field: &str, fault: &str) -> Error {
    invalid(format!("the partition field `{field:.200}` {fault}"))
}
