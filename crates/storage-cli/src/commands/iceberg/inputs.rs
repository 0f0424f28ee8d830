//! Reading Parquet files from any store, a row group at a time.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use futures::{Stream, TryStreamExt};
use iceberg::arrow::ArrowFileReader;
use iceberg::io::{FileIO, FileMetadata};
use parquet::arrow::ParquetRecordBatchStreamBuilder;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::errors::ParquetError;
use storage_bundle::{Location, Storage};

use crate::commands::Outcome;
use crate::locate::locate;

const BATCH_ROWS: usize = 8192;

/// A file whose footer has been read.
pub(super) struct Input {
    pub(super) at: Location,
    pub(super) schema: SchemaRef,
    pub(super) rows: u64,
    file_io: FileIO,
    size: u64,
}

impl Input {
    pub(super) async fn open(storage: &Storage, url: &str) -> Outcome<Self> {
        let at = locate(url)?;
        let (file_io, size) = (
            storage_iceberg::file_io(storage),
            storage.stat(&at).await?.size,
        );
        let reader = reader(&file_io, &at, size).await?;
        Ok(Self {
            schema: reader.schema().clone(),
            rows: reader.metadata().file_metadata().num_rows().unsigned_abs(),
            at,
            file_io,
            size,
        })
    }

    /// The footer is read again, as those of many files would fill the memory.
    pub(super) async fn batches(
        self,
    ) -> iceberg::Result<impl Stream<Item = iceberg::Result<RecordBatch>>> {
        let reader = reader(&self.file_io, &self.at, self.size).await?;
        let batches = reader.with_batch_size(BATCH_ROWS).build();
        let batches = batches.map_err(|error| unreadable(&self.at, error))?;
        Ok(batches.map_err(move |error| unreadable(&self.at, error)))
    }
}

async fn reader(
    file_io: &FileIO,
    at: &Location,
    size: u64,
) -> iceberg::Result<ParquetRecordBatchStreamBuilder<ArrowFileReader>> {
    let ranges = file_io.new_input(at.to_string())?.reader().await?;
    let file = ArrowFileReader::new(FileMetadata { size }, ranges);
    // Parquet's own types are closer to Iceberg's than those that the file's writer had in memory.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let reader = ParquetRecordBatchStreamBuilder::new_with_options(file, options).await;
    reader.map_err(|error| unreadable(at, error))
}

fn unreadable(at: &Location, error: ParquetError) -> iceberg::Error {
    let why = format!("`{at}` cannot be read as Parquet");
    iceberg::Error::new(iceberg::ErrorKind::DataInvalid, why).with_source(error)
}
