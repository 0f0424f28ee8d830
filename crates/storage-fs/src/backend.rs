//! The `Backend` trait, with each call as one hop to a blocking thread.

use std::sync::Arc;
use std::time::Duration;

use storage_core::{
    Backend, Capabilities, Capability, Condition, CopyRequest, Error, ErrorKind, ListPage,
    ListRequest, Location, Metadata, Payload, ReadReply, ReadRequest, Result, Upload, Version,
    WriteRequest, async_trait,
};

use crate::draft::Draft;
use crate::place::Place;
use crate::upload::FileUpload;
use crate::{copy, delete, list, read, rename};

#[derive(Debug)]
pub(crate) struct Disk {
    /// How long to wait for a directory's lock.
    pub(crate) patience: Duration,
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
        let (place, request) = (Place::of(at)?, request.clone());
        blocking(move || read::start(&place, &request)).await
    }

    async fn stat(&self, at: &Location) -> Result<Metadata> {
        let place = Place::of(at)?;
        blocking(move || read::stat(&place)).await
    }

    async fn write(
        &self,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>> {
        let (place, request, patience) = (Place::of(at)?, request.clone(), self.patience);
        blocking(move || {
            let mut draft = Draft::start(place, &request.attributes, &request.condition, None)?;
            draft.append(&data)?;
            draft.sync()?;
            draft.publish(&request.condition, patience).map(Some)
        })
        .await
    }

    async fn list(&self, prefix: &Location, request: &ListRequest) -> Result<ListPage> {
        let (prefix, request) = (prefix.clone(), request.clone());
        blocking(move || list::page(&prefix, &request)).await
    }

    async fn delete(&self, at: &Location, if_version: Option<&Version>) -> Result<()> {
        let (at, patience) = (at.clone(), self.patience);
        let condition = if_version.map_or(Condition::None, |v| Condition::IfVersion(v.clone()));
        blocking(move || {
            delete::all(&[at], &condition, patience)
                .into_iter()
                .collect()
        })
        .await
    }

    async fn start_upload(&self, at: &Location, request: &WriteRequest) -> Result<Box<dyn Upload>> {
        let (place, attributes) = (Place::of(at)?, request.attributes.clone());
        let start = move || Draft::start(place, &attributes, &Condition::None, None)?.keep_open();
        let draft = blocking(start).await?;
        let condition = request.condition.clone();
        Ok(Box::new(FileUpload::new(draft, condition, self.patience)))
    }

    async fn delete_many(&self, locations: &[Location]) -> Result<Vec<Result<()>>> {
        let (locations, patience) = (locations.to_vec(), self.patience);
        blocking(move || Ok(delete::all(&locations, &Condition::None, patience))).await
    }

    async fn copy(
        &self,
        from: &Location,
        to: &Location,
        request: &CopyRequest,
    ) -> Result<Option<Version>> {
        let (from, to) = (Place::of(from)?, Place::of(to)?);
        let (request, patience) = (request.clone(), self.patience);
        // Goes when this future is dropped.
        let caller = Arc::new(());
        let waiting = Arc::downgrade(&caller);
        let is_wanted = move || waiting.strong_count() > 0;
        blocking(move || copy::copy(&from, to, &request, patience, is_wanted).map(Some)).await
    }

    async fn rename(&self, from: &Location, to: &Location, condition: &Condition) -> Result<()> {
        let (from, to) = (Place::of(from)?, Place::of(to)?);
        let (condition, patience) = (condition.clone(), self.patience);
        blocking(move || rename::rename(&from, &to, &condition, patience)).await
    }
}
