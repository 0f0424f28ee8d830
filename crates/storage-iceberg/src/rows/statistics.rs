//! The column statistics of a new file.
//!
//! iceberg-rust's writer skips the bounds of a row group that were cut, so those of its file can
//! leave values out. It also counts the NaNs under a null struct.

use std::collections::HashMap;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use iceberg::Result;
use iceberg::spec::{
    DataFileBuilder, Datum, NestedFieldRef, PrimitiveType, Schema, TableMetadata, Type,
};
use parquet::basic::Type as Physical;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::column::Column;

/// A column that gets counts. Those in lists and maps do not.
pub(super) struct Measured {
    column: Column,
    has_bounds: bool,
}

/// By the `write.metadata.metrics.*` of `table`, if there is one.
pub(super) fn measured(schema: &Schema, table: Option<&TableMetadata>) -> Vec<Measured> {
    let mode = |of: &str| {
        table?
            .properties()
            .get(&format!("write.metadata.metrics.{of}"))
    };
    let measure = |(id, name): (&i32, &String)| {
        let mode = mode(&format!("column.{name}")).or_else(|| mode("default"));
        let is = |name: &str| mode.is_some_and(|mode| mode.trim().eq_ignore_ascii_case(name));
        Some(Measured {
            column: Column::find(schema.as_struct().fields(), *id).filter(|_| !is("none"))?,
            has_bounds: !is("counts"),
        })
    };
    schema
        .field_id_to_name_map()
        .iter()
        .filter_map(measure)
        .collect()
}

/// A Parquet footer has no such counts. `columns` fit `fields`, and count where they are `present`.
pub(super) fn count_nans(
    fields: &[NestedFieldRef],
    columns: &[ArrayRef],
    present: Option<&NullBuffer>,
    counts: &mut HashMap<i32, u64>,
) -> Result<()> {
    for (field, column) in fields.iter().zip(columns) {
        let present = || NullBuffer::union(present, column.nulls());
        if let Type::Struct(inner) = &*field.field_type {
            count_nans(
                inner.fields(),
                column.as_struct().columns(),
                present().as_ref(),
                counts,
            )?;
        } else if field.field_type.is_floating_type() {
            let (floats, present) = (arrow_cast::cast(column, &DataType::Float64)?, present());
            let is_present = |row| present.as_ref().is_none_or(|rows| rows.is_valid(row));
            let floats = floats
                .as_primitive::<Float64Type>()
                .values()
                .iter()
                .enumerate();
            let nans = floats.filter(|(row, float)| float.is_nan() && is_present(*row));
            *counts.entry(field.id).or_default() += nans.count() as u64;
        }
    }
    Ok(())
}

/// Gives `file` what `footer` tells. Its manifest will be read with `schema`.
pub(super) fn describe(
    file: &mut DataFileBuilder,
    footer: &ParquetMetaData,
    mut nans: HashMap<i32, u64>,
    measured: &[Measured],
    schema: &Schema,
) {
    let mut chunks = HashMap::<i32, Vec<_>>::new();
    for chunk in footer.row_groups().iter().flat_map(|group| group.columns()) {
        let info = chunk.column_descr().self_type().get_basic_info();
        if info.has_id() {
            chunks.entry(info.id()).or_default().push(chunk);
        }
    }
    let [mut sizes, mut counts, mut nulls] = [(); 3].map(|()| HashMap::new());
    let [mut lower, mut upper] = [(); 2].map(|()| HashMap::new());
    for Measured { column, has_bounds } in measured {
        let (id, of) = (column.field.id, &column.field.field_type);
        let chunks = chunks.remove(&id).unwrap_or_default();
        sizes.insert(id, chunks.iter().map(|c| c.compressed_size() as u64).sum());
        counts.insert(id, chunks.iter().map(|c| c.num_values() as u64).sum());
        let null_counts = chunks.iter().map(|c| c.statistics()?.null_count_opt());
        nulls.extend(null_counts.sum::<Option<u64>>().map(|count| (id, count)));
        let is_readable = schema
            .field_by_id(id)
            .is_none_or(|own| own.field_type == *of);
        let of = of
            .as_primitive_type()
            .filter(|_| *has_bounds && is_readable);
        if let Some((least, most)) = of.and_then(|of| bounds(&chunks, of)) {
            lower.insert(id, least);
            upper.insert(id, most);
        }
    }
    nans.retain(|id, _| counts.contains_key(id));
    let offsets = footer.row_groups().iter().map(|group| group.file_offset());
    file.record_count(footer.file_metadata().num_rows() as u64)
        .split_offsets(offsets.collect())
        .column_sizes(sizes)
        .value_counts(counts)
        .null_value_counts(nulls)
        .nan_value_counts(nans)
        .lower_bounds(lower)
        .upper_bounds(upper);
}

fn bounds(chunks: &[&ColumnChunkMetaData], of: &PrimitiveType) -> Option<(Datum, Datum)> {
    let mut all: Option<(Datum, Datum)> = None;
    for chunk in chunks {
        let statistics = chunk.statistics()?;
        // Only a chunk of nulls and NaNs has none.
        let Some((least, most)) = statistics.min_bytes_opt().zip(statistics.max_bytes_opt()) else {
            continue;
        };
        let datum = |bytes: &[u8]| {
            let mut bytes = bytes.to_vec();
            let is_integer = matches!(chunk.column_type(), Physical::INT32 | Physical::INT64);
            if is_integer && matches!(of, PrimitiveType::Decimal { .. }) {
                bytes.reverse();
            }
            Datum::try_from_bytes(&bytes, of.clone()).ok()
        };
        let (least, most) = (datum(least)?, datum(most)?);
        all = Some(match all {
            None => (least, most),
            Some((lower, upper)) => (
                if least < lower { least } else { lower },
                if most > upper { most } else { upper },
            ),
        });
    }
    all
}
