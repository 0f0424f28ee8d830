//! iceberg-rust's `Storage`, on a handle.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use iceberg::Result;
use iceberg::io::{FileMetadata, FileRead, FileWrite, InputFile, OutputFile};
use serde::{Deserialize, Serialize};
use storage_io::{DeleteReport, Error, ErrorKind, Location, Operation, Storage, Writer};

use crate::error::{invalid, to_iceberg};

/// Enough paths to keep many batch deletes in flight.
const DELETES_AT_ONCE: usize = 32_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Files(pub(super) Storage);

#[async_trait]
#[typetag::serde(name = "storage-iceberg")]
impl iceberg::io::Storage for Files {
    async fn exists(&self, path: &str) -> Result<bool> {
        self.0.exists(path).await.map_err(to_iceberg)
    }

    async fn metadata(&self, path: &str) -> Result<FileMetadata> {
        let size = self.0.stat(path).await.map_err(to_iceberg)?.size;
        Ok(FileMetadata { size })
    }

    async fn read(&self, path: &str) -> Result<Bytes> {
        self.0.read(path).await.map_err(to_iceberg)
    }

    async fn reader(&self, path: &str) -> Result<Box<dyn FileRead>> {
        Ok(Box::new(RangeReader {
            storage: self.0.clone(),
            location: Location::parse(path).map_err(to_iceberg)?,
        }))
    }

    async fn write(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.0.write(path, bytes).await.map_err(to_iceberg)?;
        Ok(())
    }

    async fn writer(&self, path: &str) -> Result<Box<dyn FileWrite>> {
        let writer = self.0.writer(path).await.map_err(to_iceberg)?;
        Ok(Box::new(FileWriter(Some(writer))))
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.0.delete(path).await.map_err(to_iceberg)
    }

    async fn delete_prefix(&self, path: &str) -> Result<()> {
        self.0.delete_prefix(path).await.map_err(to_iceberg)?;
        Ok(())
    }

    async fn delete_stream(&self, paths: BoxStream<'static, String>) -> Result<()> {
        let mut all = DeleteReport::default();
        let mut chunks = paths.chunks(DELETES_AT_ONCE);
        while let Some(chunk) = chunks.next().await {
            let report = self.0.delete_many(chunk).await;
            let report = report.unwrap_or_else(DeleteReport::from);
            all.deleted += report.deleted;
            all.failed.extend(report.failed);
        }
        all.into_result().map(drop).map_err(to_iceberg)
    }

    fn new_input(&self, path: &str) -> Result<InputFile> {
        Ok(InputFile::new(Arc::new(self.clone()), path.to_owned()))
    }

    fn new_output(&self, path: &str) -> Result<OutputFile> {
        Ok(OutputFile::new(Arc::new(self.clone()), path.to_owned()))
    }
}

struct RangeReader {
    storage: Storage,
    location: Location,
}

#[async_trait]
impl FileRead for RangeReader {
    /// Iceberg's readers index into what they get, so a range is never trimmed to the file.
    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let read = self.storage.read(&self.location).range(range.clone());
        let bytes = read.await.map_err(to_iceberg)?;
        let end = range.start + bytes.len() as u64;
        if end < range.end {
            let why = format!("bytes {range:?} were asked for, and the file ends at {end}");
            let error = Error::new(ErrorKind::RangeNotSatisfiable, why).not_applied();
            return Err(to_iceberg(error.during(Operation::Read).at(&self.location)));
        }
        Ok(bytes)
    }
}

struct FileWriter(Option<Writer>);

#[async_trait]
impl FileWrite for FileWriter {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        let writer = self.0.as_mut().ok_or_else(closed)?;
        writer.put(bytes).await.map_err(to_iceberg)
    }

    async fn close(&mut self) -> Result<FileMetadata> {
        let writer = self.0.take().ok_or_else(closed)?;
        let size = writer.close().await.map_err(to_iceberg)?.size;
        Ok(FileMetadata { size })
    }
}

fn closed() -> iceberg::Error {
    invalid("the file is closed")
}
