//! Opening a Parquet file. A small one costs one request.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Fields, Schema, TimeUnit};
use async_trait::async_trait;
use bytes::Bytes;
use iceberg::arrow::ArrowFileReader;
use iceberg::io::{FileIO, FileMetadata, FileRead};
use iceberg::spec::{DataFileFormat, NestedFieldRef};
use iceberg::{Error, ErrorKind, Result};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::ParquetRecordBatchStream;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescPtr;

use crate::commit::TableFile;
use crate::error::invalid;
use crate::rows::field_ids::FieldIds;

/// A file up to this size is fetched whole.
pub(crate) const SMALL_FILE_BYTES: u64 = 4 << 20;
const BATCH_ROWS: usize = 4096;

pub(in crate::rows) type Batches = ParquetRecordBatchStream<ArrowFileReader>;

pub(in crate::rows) struct Source(ParquetRecordBatchStreamBuilder<ArrowFileReader>);

pub(crate) fn is_readable(file: &TableFile) -> bool {
    let is_parquet = file.entry.file_format() == DataFileFormat::Parquet;
    (is_parquet || file.is_deletion_vector()) && file.data_file().key_metadata().is_none()
}

impl Source {
    pub(in crate::rows) async fn open(io: &FileIO, file: &TableFile) -> Result<Self> {
        if !is_readable(file) {
            let why = format!("{:?} must be read, and is not plain Parquet", file.path());
            return Err(Error::new(ErrorKind::FeatureUnsupported, why));
        }
        let (input, size) = (io.new_input(file.path())?, file.entry.file_size_in_bytes());
        let mut reader = if size <= SMALL_FILE_BYTES {
            let bytes = input.read().await?;
            let size = bytes.len() as u64;
            ArrowFileReader::new(FileMetadata { size }, Box::new(Fetched(bytes)))
        } else {
            ArrowFileReader::new(FileMetadata { size }, input.reader().await?)
        };
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let footer = ArrowReaderMetadata::load_async(&mut reader, options).await;
        let mut footer = footer.map_err(|e| Error::from(e).with_context("file", file.path()))?;
        let leaves = footer.parquet_schema().columns();
        if leaves
            .iter()
            .any(|leaf| leaf.physical_type() == Physical::INT96)
        {
            let (mut leaves, fields) = (leaves.iter(), footer.schema().fields().iter());
            let fields: Fields = fields.map(|field| in_micros(field, &mut leaves)).collect();
            let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
            footer = ArrowReaderMetadata::try_new(footer.metadata().clone(), options)?;
        }
        Ok(Self(ParquetRecordBatchStreamBuilder::new_with_metadata(
            reader, footer,
        )))
    }

    /// Every row, with those of the top-level fields `roots` that the file has.
    pub(in crate::rows) fn read(self, roots: &[NestedFieldRef], ids: &FieldIds) -> Result<Batches> {
        let positions = ids.positions(self.0.schema().fields(), roots)?;
        let mask = ProjectionMask::roots(self.0.parquet_schema(), positions.into_iter().flatten());
        Ok(self
            .0
            .with_projection(mask)
            .with_batch_size(BATCH_ROWS)
            .build()?)
    }
}

/// Hive's INT96 times would be read as nanoseconds, which overflow after the year 2262.
fn in_micros(field: &FieldRef, leaves: &mut std::slice::Iter<'_, ColumnDescPtr>) -> FieldRef {
    use DataType::*;
    let to = match field.data_type() {
        Struct(fields) => Struct(
            fields
                .iter()
                .map(|field| in_micros(field, leaves))
                .collect(),
        ),
        List(element) => List(in_micros(element, leaves)),
        Map(entry, is_sorted) => Map(in_micros(entry, leaves), *is_sorted),
        plain => match leaves.next().map(|leaf| leaf.physical_type()) {
            Some(Physical::INT96) => Timestamp(TimeUnit::Microsecond, None),
            _ => plain.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(to))
}

struct Fetched(Bytes);

#[async_trait]
impl FileRead for Fetched {
    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let part = self.0.get(range.start.try_into()?..range.end.try_into()?);
        let part = part.ok_or_else(|| invalid("a Parquet file points past its own end"))?;
        Ok(self.0.slice_ref(part))
    }
}
