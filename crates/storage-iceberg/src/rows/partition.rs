//! Which partition each row is in, and the folder of a partition.

use std::collections::HashMap;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, TimeUnit};
use iceberg::Result;
use iceberg::spec::{
    DataFileBuilder, Literal, PartitionSpecRef, PrimitiveLiteral, PrimitiveType, SchemaRef,
    StructType, TableMetadata, Transform, Type,
};
use iceberg::transform::create_transform_function;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::column::Column;
use super::field_ids::FieldIds;
use super::values::{self, Tuple, Value};
use crate::commit::TableFile;
use crate::commit::file::spec_of;
use crate::commit::filter::widened;
use crate::error::invalid;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// Disks and stores limit the length of a name. No reader takes a value from it.
const MAX_ESCAPED_BYTES: usize = 64;

/// A partition that files are written to.
#[derive(Clone)]
pub(crate) struct Place {
    pub(super) schema: SchemaRef,
    spec: PartitionSpecRef,
    types: StructType,
    values: Tuple,
}

impl Place {
    fn in_spec(table: &TableMetadata, spec_id: i32) -> Result<Self> {
        let (schema, spec) = spec_of(table, spec_id)?;
        Ok(Self {
            types: spec.partition_type(schema)?,
            schema: schema.clone(),
            spec: spec.clone(),
            values: Tuple::default(),
        })
    }

    /// The partition of `file`, in the types that the table has now.
    pub(crate) fn of(table: &TableMetadata, file: &TableFile) -> Result<Self> {
        let place = Self::in_spec(table, file.spec_id())?;
        let values = file
            .data_file()
            .partition()
            .iter()
            .zip(place.types.fields());
        let values = values.map(|(value, field)| {
            let (value, of) = (
                value?.as_primitive_literal()?,
                field.field_type.as_primitive_type()?,
            );
            Some(if of.compatible(&value) {
                value
            } else {
                widened(value)
            })
        });
        Ok(place.with_values(values.collect()))
    }

    fn with_values(&self, values: Tuple) -> Self {
        Self {
            values,
            ..self.clone()
        }
    }

    /// Empty, or with a `/` at its end.
    pub(super) fn folder(&self) -> String {
        let fields = self.spec.fields().iter().zip(self.types.fields());
        let level = fields.zip(&self.values).map(|((field, of), value)| {
            let value = readable(field.transform, &of.field_type, value);
            format!("{}={}/", escaped(&field.name), escaped(&value))
        });
        level.collect()
    }

    pub(super) fn file(&self, file: &mut DataFileBuilder) -> Result<TableFile> {
        let values = self
            .values
            .iter()
            .map(|value| value.clone().map(Literal::Primitive));
        let file = file
            .partition(values.collect())
            .partition_spec_id(self.spec.spec_id());
        let file = file.build().map_err(|why| invalid(why.to_string()))?;
        TableFile::from_parts(self.schema.clone(), self.spec.clone(), file)
    }
}

fn readable(transform: Transform, of: &Type, value: &Value) -> String {
    match value {
        // iceberg-rust panics on some of these, as dates and times.
        Some(PrimitiveLiteral::Int(far)) if far.unsigned_abs() > 1 << 26 => far.to_string(),
        Some(PrimitiveLiteral::Long(far)) if !(0..1 << 62).contains(far) => far.to_string(),
        Some(PrimitiveLiteral::Long(time)) if *of == PrimitiveType::Time.into() => time.to_string(),
        _ => transform.to_human_string(of, value.clone().map(Literal::Primitive).as_ref()),
    }
}

fn escaped(text: &str) -> String {
    let mut name = String::new();
    for letter in text.chars() {
        if name.len() >= MAX_ESCAPED_BYTES {
            break;
        }
        name.extend(utf8_percent_encode(
            letter.encode_utf8(&mut [0; 4]),
            ESCAPED,
        ));
    }
    // Azure and Windows drop a final dot.
    name.strip_suffix('.')
        .map_or(name.clone(), |rest| format!("{rest}%2E"))
}

/// Splits rows by a table's default spec.
pub(super) struct Partitioner(Place);

impl Partitioner {
    pub(super) fn new(table: &TableMetadata) -> Result<Self> {
        Place::in_spec(table, table.default_partition_spec_id()).map(Self)
    }

    pub(super) fn place(&self, values: Tuple) -> Place {
        self.0.with_values(values)
    }

    /// The rows of each partition in a batch that fits the table.
    pub(super) fn split(&self, batch: &RecordBatch) -> Result<HashMap<Tuple, Vec<u32>>> {
        let (
            Place {
                schema,
                spec,
                types,
                ..
            },
            count,
        ) = (&self.0, batch.num_rows());
        if spec.fields().is_empty() {
            return Ok([(Tuple::default(), (0..count as u32).collect())].into());
        }
        let mut columns = Vec::new();
        for (field, of) in spec.fields().iter().zip(types.fields()) {
            columns.push(match field.transform {
                Transform::Void => vec![None; count],
                transform => {
                    let source = Column::new(schema, field.source_id)?;
                    transformed(batch, &source, transform, &of.field_type)?
                }
            });
        }
        let mut groups = HashMap::<Tuple, Vec<u32>>::new();
        values::for_each_row(columns, count, |row, key| match groups.get_mut(key) {
            Some(rows) => rows.push(row as u32),
            None => drop(groups.insert(key.into(), vec![row as u32])),
        });
        Ok(groups)
    }
}

fn transformed(
    batch: &RecordBatch,
    source: &Column,
    transform: Transform,
    to: &Type,
) -> Result<Vec<Value>> {
    let mut array = source.array(batch, &FieldIds::default())?;
    match (transform, array.data_type()) {
        // iceberg-rust puts the last second of a day before 1970 in the next day.
        (Transform::Day, DataType::Timestamp(unit, _)) => {
            let day = 86_400_000_000
                * if *unit == TimeUnit::Nanosecond {
                    1000
                } else {
                    1
                };
            let day_of = |time: i64| PrimitiveLiteral::Int(time.div_euclid(day) as i32);
            let times = arrow_cast::cast(&array, &DataType::Int64)?;
            let times = times.as_primitive::<Int64Type>().iter();
            return Ok(times.map(|time| time.map(day_of)).collect());
        }
        (Transform::Bucket(0) | Transform::Truncate(0), _) => {
            return Err(invalid(format!("no row is in a partition by {transform}")));
        }
        (Transform::Truncate(_), DataType::LargeBinary) => {
            array = arrow_cast::cast(&array, &DataType::Binary)?;
        }
        _ => {}
    }
    let result = create_transform_function(&transform)?.transform(array.clone())?;
    if result.null_count() > array.null_count() {
        let name = &source.field.name;
        return Err(invalid(format!(
            "the column `{name}` has a value that is in no {transform}"
        )));
    }
    values::of_array(&result, to)
}
