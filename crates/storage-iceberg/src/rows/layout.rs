//! The columns and settings of new Parquet files.

use std::sync::Arc;

use iceberg::arrow::schema_to_arrow_schema;
use iceberg::metadata_columns::{
    delete_file_path_field, delete_file_pos_field, last_updated_sequence_number_field, row_id_field,
};
use iceberg::puffin::CompressionCodec as Codec;
use iceberg::spec::{
    DataContentType, FormatVersion, NestedField, NestedFieldRef, Schema, TableMetadata,
};
use iceberg::{Error, ErrorKind, Result};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::WriterProperties;

use super::statistics::{self, Measured};
use crate::commit::settings;

/// A row group is held in memory until it is full.
const ROW_GROUP_BYTES: u64 = 32 << 20;
const ROW_GROUP_ROWS: usize = 1 << 18;
/// It takes the place of both.
const ROW_GROUP_SIZE: &str = "write.parquet.row-group-size-bytes";
/// Longer strings and bytes are cut in the bounds of a data file.
const BOUND_BYTES: usize = 64;

pub(crate) struct Layout {
    pub(super) content: DataContentType,
    schema: Schema,
    pub(super) arrow: arrow_schema::SchemaRef,
    pub(super) properties: WriterProperties,
    pub(super) measured: Vec<Measured>,
    /// The size at which a file is full.
    pub(super) file_size: u64,
    /// Whether the last two columns are `_row_id` and `_last_updated_sequence_number`.
    pub(super) has_lineage: bool,
}

impl Layout {
    pub(super) fn of_new_rows(table: &TableMetadata) -> Result<Self> {
        let fields = table.current_schema().as_struct().fields().to_vec();
        Ok(Self {
            file_size: target_file_size(table)?,
            ..Self::new(table, DataContentType::Data, fields)?
        })
    }

    /// Their number was chosen by the size of their old files, so a file is never full.
    pub(crate) fn of_moved_rows(table: &TableMetadata) -> Result<Self> {
        let has_lineage = table.format_version() >= FormatVersion::V3;
        let mut fields = table.current_schema().as_struct().fields().to_vec();
        if has_lineage {
            fields.extend(
                [row_id_field(), last_updated_sequence_number_field()].map(|field| {
                    NestedField::optional(field.id, &field.name, (*field.field_type).clone()).into()
                }),
            );
        }
        Ok(Self {
            has_lineage,
            ..Self::new(table, DataContentType::Data, fields)?
        })
    }

    pub(super) fn of_position_deletes(table: &TableMetadata) -> Result<Self> {
        let fields = vec![
            delete_file_path_field().clone(),
            delete_file_pos_field().clone(),
        ];
        Self::new(table, DataContentType::PositionDeletes, fields)
    }

    fn new(
        table: &TableMetadata,
        content: DataContentType,
        fields: Vec<NestedFieldRef>,
    ) -> Result<Self> {
        let schema = Schema::builder().with_fields(fields).build()?;
        let mut all = schema.field_id_to_fields().values();
        if let Some(field) = all.find(|field| field.field_type.is_variant()) {
            let why = format!(
                "the column `{}` is a variant, which cannot be written",
                field.name
            );
            return Err(Error::new(ErrorKind::FeatureUnsupported, why));
        }
        let is_data = content == DataContentType::Data;
        let row_group = settings::number(table, ROW_GROUP_SIZE, ROW_GROUP_BYTES)?;
        let is_default = !table.properties().contains_key(ROW_GROUP_SIZE);
        let properties = WriterProperties::builder()
            .set_compression(compression(table)?)
            .set_max_row_group_row_count(is_default.then_some(ROW_GROUP_ROWS))
            .set_max_row_group_bytes(Some(row_group.max(1).try_into()?))
            // Readers find the data file of position deletes by their whole bounds.
            .set_statistics_truncate_length(is_data.then_some(BOUND_BYTES));
        Ok(Self {
            content,
            arrow: Arc::new(schema_to_arrow_schema(&schema)?),
            properties: properties.build(),
            measured: statistics::measured(&schema, is_data.then_some(table)),
            schema,
            file_size: u64::MAX,
            has_lineage: false,
        })
    }

    pub(super) fn fields(&self) -> &[NestedFieldRef] {
        self.schema.as_struct().fields()
    }
}

pub(crate) fn target_file_size(table: &TableMetadata) -> Result<u64> {
    settings::number(table, "write.target-file-size-bytes", 512 << 20)
}

fn compression(table: &TableMetadata) -> Result<Compression> {
    Ok(
        match table.table_properties().parquet_compression_codec()? {
            Codec::None => Compression::UNCOMPRESSED,
            Codec::Snappy => Compression::SNAPPY,
            Codec::Lz4 => Compression::LZ4,
            Codec::Lz4Raw => Compression::LZ4_RAW,
            Codec::Zstd(level) => Compression::ZSTD(ZstdLevel::try_new(level.into())?),
            Codec::Gzip(level) => Compression::GZIP(GzipLevel::try_new(level.into())?),
            Codec::Brotli(level) => Compression::BROTLI(BrotliLevel::try_new(level.into())?),
            Codec::Lzo => {
                let why = "the table's `write.parquet.compression-codec` is `lzo`, which cannot be written";
                return Err(Error::new(ErrorKind::FeatureUnsupported, why));
            }
        },
    )
}
