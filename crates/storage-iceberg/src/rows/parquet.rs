//! Writing the Parquet files of one partition.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use iceberg::Result;
use iceberg::io::FileWrite;
use iceberg::spec::{DataContentType, DataFileBuilder, DataFileFormat};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;

use super::layout::Layout;
use super::output::Output;
use super::partition::Place;
use super::read::LiveRows;
use super::statistics;
use crate::commit::TableFile;

/// A file's size is looked at after this many rows.
const ROWS_AT_ONCE: usize = 1024;

pub(crate) struct PartitionWriter {
    output: Output,
    layout: Arc<Layout>,
    place: Place,
    open: Option<OpenFile>,
    done: Vec<TableFile>,
}

struct OpenFile {
    path: String,
    encoder: ArrowWriter<Vec<u8>>,
    upload: Box<dyn FileWrite>,
    nans: HashMap<i32, u64>,
}

impl PartitionWriter {
    pub(crate) fn new(output: &Output, layout: &Arc<Layout>, place: Place) -> Self {
        Self {
            output: output.clone(),
            layout: layout.clone(),
            place,
            open: None,
            done: Vec::new(),
        }
    }

    /// `batch` has the layout's columns.
    pub(super) async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let full = self.layout.file_size;
        for rows in slices(batch, ROWS_AT_ONCE) {
            let mut file = match self.open.take() {
                Some(file) => file,
                None => self.create().await?,
            };
            statistics::count_nans(self.layout.fields(), rows.columns(), None, &mut file.nans)?;
            file.encoder.write(&rows)?;
            // That is an estimate from before compression.
            if (file.encoder.bytes_written() + file.encoder.in_progress_size()) as u64 >= full {
                file.encoder.flush()?;
            }
            if file.encoder.bytes_written() as u64 >= full - full / 8 {
                self.close(file).await?;
            } else {
                file.send().await?;
                self.open = Some(file);
            }
        }
        Ok(())
    }

    pub(crate) async fn copy(&mut self, mut rows: LiveRows) -> Result<()> {
        while let Some(batch) = rows.next_in(&self.layout).await? {
            self.write(&batch).await?;
        }
        Ok(())
    }

    /// The bytes of the row group that is not yet full.
    pub(super) fn buffered(&self) -> usize {
        self.open
            .as_ref()
            .map_or(0, |file| file.encoder.in_progress_size())
    }

    pub(super) async fn end_row_group(&mut self) -> Result<()> {
        if let Some(file) = &mut self.open {
            file.encoder.flush()?;
            file.send().await?;
        }
        Ok(())
    }

    /// Closes the open file, and gives all that were written since the last call.
    pub(crate) async fn finish(&mut self) -> Result<Vec<TableFile>> {
        if let Some(file) = self.open.take() {
            self.close(file).await?;
        }
        Ok(std::mem::take(&mut self.done))
    }

    async fn create(&mut self) -> Result<OpenFile> {
        let ending = match self.layout.content {
            DataContentType::Data => ".parquet",
            _ => "-deletes.parquet",
        };
        let file = self.output.create(&self.place.folder(), ending)?;
        let options = ArrowWriterOptions::new()
            .with_properties(self.layout.properties.clone())
            .with_skip_arrow_metadata(true);
        let schema = self.layout.arrow.clone();
        Ok(OpenFile {
            path: file.location().to_owned(),
            upload: file.writer().await?,
            encoder: ArrowWriter::try_new_with_options(Vec::new(), schema, options)?,
            nans: HashMap::new(),
        })
    }

    async fn close(&mut self, mut file: OpenFile) -> Result<()> {
        let footer = file.encoder.finish()?;
        file.send().await?;
        file.upload.close().await?;
        let mut entry = DataFileBuilder::default();
        entry
            .content(self.layout.content)
            .file_format(DataFileFormat::Parquet)
            .file_path(file.path)
            .file_size_in_bytes(file.encoder.bytes_written() as u64);
        statistics::describe(
            &mut entry,
            &footer,
            file.nans,
            &self.layout.measured,
            &self.place.schema,
        );
        self.done.push(self.place.file(&mut entry)?);
        Ok(())
    }
}

impl OpenFile {
    async fn send(&mut self) -> Result<()> {
        match std::mem::take(self.encoder.inner_mut()) {
            bytes if bytes.is_empty() => Ok(()),
            bytes => self.upload.write(bytes.into()).await,
        }
    }
}

pub(super) fn slices(batch: &RecordBatch, rows: usize) -> Vec<RecordBatch> {
    let count = batch.num_rows();
    let slice = |first: usize| batch.slice(first, rows.min(count - first));
    (0..count).step_by(rows).map(slice).collect()
}
