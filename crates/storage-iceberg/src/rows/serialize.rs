//! The stored form of a list of files, for `#[serde(with)]`.
//!
//! Each schema and spec is given once. A partition value or a bound is Base64 of Iceberg's binary
//! form, which keeps every type exact.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use iceberg::Result;
use iceberg::metadata_columns::get_metadata_field;
use iceberg::spec::{
    DataContentType, DataFileBuilder, DataFileFormat, Datum, Literal, NestedField,
    PartitionSpecRef, PrimitiveLiteral, SchemaRef,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::values;
use crate::commit::TableFile;
use crate::error::invalid;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Format {
    #[serde(rename = "1")]
    V1,
}

#[derive(Serialize, Deserialize)]
struct Group {
    schema: SchemaRef,
    spec: PartitionSpecRef,
    files: Vec<File>,
}

#[derive(Serialize, Deserialize)]
struct File {
    path: String,
    content: DataContentType,
    file_format: DataFileFormat,
    partition: Vec<Option<String>>,
    record_count: u64,
    size: u64,
    column_sizes: BTreeMap<i32, u64>,
    value_counts: BTreeMap<i32, u64>,
    null_counts: BTreeMap<i32, u64>,
    nan_counts: BTreeMap<i32, u64>,
    lower_bounds: BTreeMap<i32, String>,
    upper_bounds: BTreeMap<i32, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    split_offsets: Option<Vec<i64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sequence_number: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    equality_ids: Option<Vec<i32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    referenced_data_file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_offset: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_size: Option<i64>,
}

pub(crate) fn serialize<S: Serializer>(
    files: &[TableFile],
    to: S,
) -> std::result::Result<S::Ok, S::Error> {
    let mut groups = Vec::<Group>::new();
    for file in files {
        let is_own = |group: &&mut Group| group.spec == file.spec && group.schema == file.schema;
        match groups.iter_mut().find(is_own) {
            Some(group) => group.files.push(File::new(file)),
            None => groups.push(Group {
                schema: file.schema.clone(),
                spec: file.spec.clone(),
                files: vec![File::new(file)],
            }),
        }
    }
    groups.serialize(to)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
    from: D,
) -> std::result::Result<Vec<TableFile>, D::Error> {
    let mut all = Vec::new();
    for Group {
        schema,
        spec,
        files,
    } in Vec::<Group>::deserialize(from)?
    {
        for file in files {
            all.push(
                file.restore(&schema, &spec)
                    .map_err(serde::de::Error::custom)?,
            );
        }
    }
    Ok(all)
}

impl File {
    fn new(file: &TableFile) -> Self {
        let data = file.data_file();
        let counts = |counts: &HashMap<i32, u64>| counts.clone().into_iter().collect();
        let bounds = |bounds: &HashMap<i32, Datum>| {
            bounds
                .iter()
                .map(|(id, bound)| (*id, encode(bound.literal())))
                .collect()
        };
        let value = |value: Option<&Literal>| Some(encode(&value?.as_primitive_literal()?));
        Self {
            path: file.path().to_owned(),
            content: data.content_type(),
            file_format: data.file_format(),
            partition: data.partition().iter().map(value).collect(),
            record_count: data.record_count(),
            size: data.file_size_in_bytes(),
            column_sizes: counts(data.column_sizes()),
            value_counts: counts(data.value_counts()),
            null_counts: counts(data.null_value_counts()),
            nan_counts: counts(data.nan_value_counts()),
            lower_bounds: bounds(data.lower_bounds()),
            upper_bounds: bounds(data.upper_bounds()),
            split_offsets: data.split_offsets().map(<[i64]>::to_vec),
            sequence_number: file.sequence_number(),
            first_row_id: data.first_row_id(),
            equality_ids: data.equality_ids(),
            referenced_data_file: data.referenced_data_file(),
            content_offset: data.content_offset(),
            content_size: data.content_size_in_bytes(),
        }
    }

    fn restore(self, schema: &SchemaRef, spec: &PartitionSpecRef) -> Result<TableFile> {
        let types = spec.partition_type(schema)?;
        if types.fields().len() != self.partition.len() {
            return Err(invalid(format!(
                "the partition of `{}` does not fit its spec",
                self.path
            )));
        }
        let values = self
            .partition
            .iter()
            .zip(types.fields())
            .map(|(value, field)| {
                value
                    .as_ref()
                    .map(|value| decode(value, field).map(Literal::from))
                    .transpose()
            });
        let bounds = |bounds: BTreeMap<i32, String>| -> Result<HashMap<i32, Datum>> {
            let bound = |(id, bound): (i32, String)| {
                let field = schema.field_by_id(id).or(get_metadata_field(id).ok())?;
                Some(decode(&bound, field).map(|bound| (id, bound)))
            };
            bounds.into_iter().filter_map(bound).collect()
        };
        let data = DataFileBuilder::default()
            .file_path(self.path)
            .content(self.content)
            .file_format(self.file_format)
            .partition_spec_id(spec.spec_id())
            .partition(values.collect::<Result<_>>()?)
            .record_count(self.record_count)
            .file_size_in_bytes(self.size)
            .column_sizes(self.column_sizes.into_iter().collect())
            .value_counts(self.value_counts.into_iter().collect())
            .null_value_counts(self.null_counts.into_iter().collect())
            .nan_value_counts(self.nan_counts.into_iter().collect())
            .lower_bounds(bounds(self.lower_bounds)?)
            .upper_bounds(bounds(self.upper_bounds)?)
            .split_offsets(self.split_offsets)
            .first_row_id(self.first_row_id)
            .equality_ids(self.equality_ids)
            .referenced_data_file(self.referenced_data_file)
            .content_offset(self.content_offset)
            .content_size_in_bytes(self.content_size)
            .build();
        let data = data.map_err(|why| invalid(why.to_string()))?;
        let mut file = TableFile::from_parts(schema.clone(), spec.clone(), data)?;
        Arc::make_mut(&mut file.entry).sequence_number = self.sequence_number;
        Ok(file)
    }
}

fn encode(value: &PrimitiveLiteral) -> String {
    BASE64_STANDARD.encode(values::to_bytes(value))
}

fn decode(text: &str, field: &NestedField) -> Result<Datum> {
    let damaged = || invalid(format!("a value of `{}` is damaged", field.name));
    let of = field.field_type.as_primitive_type().ok_or_else(damaged)?;
    Datum::try_from_bytes(
        &BASE64_STANDARD.decode(text).map_err(|_| damaged())?,
        of.clone(),
    )
}
