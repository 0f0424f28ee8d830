//! `iceberg create`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, TimeUnit};
use iceberg::arrow::arrow_schema_to_schema_auto_assign_ids;
use iceberg::spec::{
    FormatVersion, PartitionSpec, Schema, TableMetadataBuilder, Transform, UnboundPartitionSpec,
};
use iceberg::{Catalog, ErrorKind, NamespaceIdent, TableCreation};
use serde_json::json;

use super::args::Create;
use super::failure::invalid_input;
use super::inputs::Input;
use super::warehouse::Warehouse;
use crate::commands::Outcome;
use crate::failure::Failure;
use crate::output::Output;

pub(super) async fn create(warehouse: &Warehouse, new: &Create, output: &Output) -> Outcome {
    let (name, catalog) = (&new.table.name, warehouse.catalog());
    let version = match new.format_version {
        1 => FormatVersion::V1,
        2 => FormatVersion::V2,
        _ => FormatVersion::V3,
    };
    let input = Input::open(&warehouse.storage, &new.file).await?;
    let schema = schema(&input.schema, version).map_err(|it| it.context(&input.at))?;
    let spec = spec(&schema, &new.partition)?;
    let creation = |location| {
        TableCreation::builder()
            .name(name.name.clone())
            .location_opt(location)
            .schema(schema.clone())
            .partition_spec(spec.clone())
            .properties(new.property.iter().cloned())
            .format_version(version)
            .build()
    };
    // Tried first, so that a table which is refused leaves no namespace behind.
    TableMetadataBuilder::from_table_creation(creation(Some("/".to_owned())))?.build()?;
    create_namespace(catalog, &name.namespace).await?;
    let table = catalog
        .create_table(&name.namespace, creation(None))
        .await?;
    let row = json!({"table": name.to_string(), "metadata_location": table.metadata_location()});
    let folder = table.metadata().location();
    output.outcome(&row, format_args!("created {name} in {folder}"));
    Ok(())
}

async fn create_namespace(catalog: &dyn Catalog, namespace: &NamespaceIdent) -> Outcome {
    for depth in 1..=namespace.len() {
        let level = NamespaceIdent::from_strs(&namespace[..depth])?;
        if !catalog.namespace_exists(&level).await?
            && let Err(error) = catalog.create_namespace(&level, HashMap::new()).await
            && error.kind() != ErrorKind::NamespaceAlreadyExists
        {
            return Err(error.into());
        }
    }
    Ok(())
}

fn schema(file: &arrow_schema::Schema, version: FormatVersion) -> Outcome<Schema> {
    let convert = |fields: &[FieldRef]| {
        arrow_schema_to_schema_auto_assign_ids(&arrow_schema::Schema::new(fields))
    };
    let fields = Vec::from_iter(file.fields().iter().map(|it| nearest(it, version)));
    for field in &fields {
        let named = |error| Failure::from(error).context(format!("column `{}`", field.name()));
        convert(std::slice::from_ref(field)).map_err(named)?;
    }
    Ok(convert(&fields)?)
}

/// `field`, with the types that Iceberg has in place of those that it lacks.
fn nearest(field: &FieldRef, version: FormatVersion) -> FieldRef {
    use DataType::*;
    let inner = |field| nearest(field, version);
    let data_type = match field.data_type() {
        Timestamp(TimeUnit::Nanosecond, _) if version == FormatVersion::V3 => return field.clone(),
        Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.clone()),
        Time32(_) | Time64(_) => Time64(TimeUnit::Microsecond),
        Struct(fields) => Struct(fields.iter().map(inner).collect()),
        List(element) => List(inner(element)),
        Map(entry, is_sorted) => Map(inner(entry), *is_sorted),
        _ => return field.clone(),
    };
    Arc::new((**field).clone().with_data_type(data_type))
}

fn spec(schema: &Schema, fields: &[(Transform, String)]) -> Outcome<UnboundPartitionSpec> {
    let mut spec = PartitionSpec::builder(schema.clone());
    for (transform, column) in fields {
        if schema.field_by_name(column).is_none() {
            let why = format!("--partition: the file has no column `{column}`");
            return Err(invalid_input(why));
        }
        let name = match transform {
            Transform::Identity => column.clone(),
            Transform::Bucket(_) => format!("{column}_bucket"),
            Transform::Truncate(_) => format!("{column}_trunc"),
            other => format!("{column}_{other}"),
        };
        let added = spec.add_partition_field(column, avro_name(&name), *transform);
        spec = added.map_err(|it| Failure::from(it).context(format!("--partition `{column}`")))?;
    }
    Ok(spec.build()?.into_unbound())
}

/// A manifest takes only such names for its partition fields.
fn avro_name(name: &str) -> String {
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    match plain.starts_with(|c: char| c.is_ascii_digit()) {
        true => format!("_{plain}"),
        false => plain,
    }
}
