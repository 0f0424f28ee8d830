//! The `Backend` trait, with each call as one hop to a blocking thread.

use std::sync::Arc;
use std::time::Duration;

use storage_core::{
    Backend, Capabilities, Capability, Condition, CopyRequest, Error, ErrorKind, ListPage,
    ListRequest, Location, Metadata, Payload, ReadReply, ReadRequest, Result, Upload, Version,
    WriteRequest, async_trait,
};

use crate::key_path::KeyPath;
use crate::temp_file::TempFile;
use crate::upload::FileUpload;
use crate::{copy, delete, list, read, rename};

#[derive(Debug)]
pub(crate) struct Disk {
    /// How long to wait for a directory's lock.
    pub(crate) lock_timeout: Duration,
}

/// Runs `work` off the async threads. Once started it runs to its end, even if the future is
/// dropped, so a cancelled call never leaves a change half made.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let Ok(runtime) = tokio::runtime::Handle::try_current() else {
        return work();
    };
    runtime.spawn_blocking(work).await.unwrap_or_else(|error| {
        Err(Error::new(ErrorKind::Unknown, "the disk's task did not finish").with_source(error))
    })
}

#[async_trait]
impl Backend for Disk {
    fn capabilities(&self) -> Capabilities {
        use Capability::*;
        Capabilities::new([
            Write,
            AtomicWrite,
            CreateIfAbsent,
            CompareAndSwap,
            Upload,
            Versions,
            Attributes,
            Delete,
            ConditionalDelete,
            List,
            OrderedList,
            StartAfter,
            Copy,
            AtomicRename,
            OwnTimeouts,
        ])
        .with_max_delete_batch(1000)
    }

    async fn read(&self, at: &Location, request: &ReadRequest) -> Result<ReadReply> {
        let (key_path, request) = (KeyPath::of(at)?, request.clone());
        blocking(move || read::start(&key_path, &request)).await
    }

    async fn stat(&self, at: &Location) -> Result<Metadata> {
        let key_path = KeyPath::of(at)?;
        blocking(move || read::stat(&key_path)).await
    }

    async fn write(
        &self,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>> {
        let (key_path, request, lock_timeout) =
            (KeyPath::of(at)?, request.clone(), self.lock_timeout);
        blocking(move || {
            let mut temp =
                TempFile::start(key_path, &request.attributes, &request.condition, None)?;
            temp.append(&data)?;
            temp.sync()?;
            temp.publish(&request.condition, lock_timeout).map(Some)
        })
        .await
    }

    async fn list(&self, prefix: &Location, request: &ListRequest) -> Result<ListPage> {
        let (prefix, request) = (prefix.clone(), request.clone());
        blocking(move || list::page(&prefix, &request)).await
    }

    async fn delete(&self, at: &Location, if_version: Option<&Version>) -> Result<()> {
        let (at, lock_timeout) = (at.clone(), self.lock_timeout);
        let condition = Condition::from(if_version);
        blocking(move || {
            delete::all(&[at], &condition, lock_timeout)
                .into_iter()
                .collect()
        })
        .await
    }

    async fn start_upload(&self, at: &Location, request: &WriteRequest) -> Result<Box<dyn Upload>> {
        let (key_path, attributes) = (KeyPath::of(at)?, request.attributes.clone());
        let start =
            move || TempFile::start(key_path, &attributes, &Condition::None, None)?.keep_open();
        let temp = blocking(start).await?;
        let condition = request.condition.clone();
        Ok(Box::new(FileUpload::new(
            temp,
            condition,
            self.lock_timeout,
        )))
    }

    async fn delete_many(&self, locations: &[Location]) -> Result<Vec<Result<()>>> {
        let (locations, lock_timeout) = (locations.to_vec(), self.lock_timeout);
        blocking(move || Ok(delete::all(&locations, &Condition::None, lock_timeout))).await
    }

    async fn copy(
        &self,
        from: &Location,
        to: &Location,
        request: &CopyRequest,
    ) -> Result<Option<Version>> {
        let (from, to) = (KeyPath::of(from)?, KeyPath::of(to)?);
        let (request, lock_timeout) = (request.clone(), self.lock_timeout);
        // Goes when this future is dropped.
        let caller = Arc::new(());
        let waiting = Arc::downgrade(&caller);
        let is_wanted = move || waiting.strong_count() > 0;
        blocking(move || copy::copy(&from, to, &request, lock_timeout, is_wanted).map(Some)).await
    }

    async fn rename(&self, from: &Location, to: &Location, condition: &Condition) -> Result<()> {
        let (from, to) = (KeyPath::of(from)?, KeyPath::of(to)?);
        let (condition, lock_timeout) = (condition.clone(), self.lock_timeout);
        blocking(move || rename::rename(&from, &to, &condition, lock_timeout)).await
    }
}
