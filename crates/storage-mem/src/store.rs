//! One named store: a sorted map under a lock.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Bound, Range};
use std::sync::Arc;
use std::time::SystemTime;

use futures::{StreamExt, stream};
use parking_lot::RwLock;
use storage_core::{
    Attributes, Backend, Bytes, Capabilities, Capability, Condition, CopyRequest, Error, ErrorKind,
    ListPage, ListRequest, Location, Mark, Metadata, Payload, ReadReply, ReadRequest, Result,
    Upload, Version, WriteRequest, async_trait,
};

use crate::upload::MemUpload;

const MAX_DELETE_BATCH: usize = 1000;

#[derive(Clone, Default)]
pub(crate) struct Store(Arc<RwLock<Objects>>);

#[derive(Default)]
struct Objects {
    by_key: BTreeMap<String, Object>,
    /// Counts every write to the store, so that no version repeats, even after a delete.
    writes: u64,
}

#[derive(Clone)]
struct Object {
    data: Payload,
    metadata: Metadata,
}

impl Objects {
    fn get(&self, at: &Location) -> Result<&Object> {
        Ok(self.by_key.get(at.key()).ok_or(ErrorKind::NotFound)?)
    }

    fn check(&self, at: &Location, condition: &Condition) -> Result<()> {
        let current = self.by_key.get(at.key());
        condition.check(current.and_then(|object| object.metadata.version.as_ref()))
    }

    fn insert(&mut self, at: &Location, data: Payload, attributes: Attributes) -> Option<Version> {
        self.writes += 1;
        let version = Version::new(self.writes.to_string());
        let metadata = Metadata::new(data.len())
            .with_modified(SystemTime::now())
            .with_version(version.clone())
            .with_attributes(attributes);
        let object = Object { data, metadata };
        self.by_key.insert(at.key().to_owned(), object);
        Some(version)
    }

    fn remove(&mut self, at: &Location) {
        self.by_key.remove(at.key());
    }

    /// The first object at or after the key `from`, as a listing shows it.
    fn seek(&self, from: &str) -> Option<(String, Metadata)> {
        let rest = (Bound::Included(from), Bound::Unbounded);
        let (key, Object { metadata, .. }) = self.by_key.range::<str, _>(rest).next()?;
        let listed = Metadata::new(metadata.size)
            .with_modified(metadata.modified)
            .with_version(metadata.version.clone());
        Some((key.clone(), listed))
    }
}

impl Store {
    pub(crate) fn publish(
        &self,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>> {
        let mut objects = self.0.write();
        objects.check(at, &request.condition)?;
        Ok(objects.insert(at, data, request.attributes.clone()))
    }
}

#[async_trait]
impl Backend for Store {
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
            Tags,
            Delete,
            ConditionalDelete,
            List,
            OrderedList,
            StartAfter,
            Copy,
            AtomicRename,
            OwnTimeouts,
        ])
        .with_max_delete_batch(MAX_DELETE_BATCH)
    }

    async fn read(&self, at: &Location, request: &ReadRequest) -> Result<ReadReply> {
        let Object { data, metadata } = self.0.read().get(at)?.clone();
        let range = request.resolve(&metadata)?;
        let body = stream::iter(slice(&data, &range)).map(Ok).boxed();
        Ok(ReadReply::new(metadata, range, body))
    }

    async fn stat(&self, at: &Location) -> Result<Metadata> {
        Ok(self.0.read().get(at)?.metadata.clone())
    }

    async fn write(
        &self,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>> {
        self.publish(at, data, request)
    }

    async fn list(&self, prefix: &Location, request: &ListRequest) -> Result<ListPage> {
        let objects = self.0.read();
        ListPage::from_sorted(prefix.key(), request, |from| Ok(objects.seek(from)))
    }

    async fn delete(&self, at: &Location, if_version: Option<&Version>) -> Result<()> {
        let mut objects = self.0.write();
        objects.check(at, &if_version.into())?;
        objects.remove(at);
        Ok(())
    }

    async fn start_upload(&self, at: &Location, request: &WriteRequest) -> Result<Box<dyn Upload>> {
        Ok(Box::new(MemUpload::new(self, at, request)))
    }

    async fn delete_many(&self, locations: &[Location]) -> Result<Vec<Result<()>>> {
        let mut objects = self.0.write();
        locations.iter().for_each(|at| objects.remove(at));
        Ok(vec![Ok(()); locations.len()])
    }

    async fn copy(
        &self,
        from: &Location,
        to: &Location,
        request: &CopyRequest,
    ) -> Result<Option<Version>> {
        let source = self.0.read().get(from)?.clone();
        if source.metadata.version != request.source.version {
            return Err(Error::new(ErrorKind::NotFound, "the source was replaced"));
        }
        self.publish(to, source.data, &request.write)
    }

    async fn rename(&self, from: &Location, to: &Location, condition: &Condition) -> Result<()> {
        let mut objects = self.0.write();
        let Object { data, mut metadata } = objects.get(from)?.clone();
        objects.check(to, condition)?;
        objects.remove(from);
        // A mark speaks of a race for the key that it was written to.
        Mark::take(&mut metadata.attributes);
        objects.insert(to, data, metadata.attributes);
        Ok(())
    }
}

/// The pieces of `data` that lie in `range`, uncopied.
fn slice(data: &Payload, range: &Range<u64>) -> Vec<Bytes> {
    let mut offset = 0;
    let pieces = data.chunks().iter().map(|chunk| {
        let within = |at: u64| at.saturating_sub(offset).min(chunk.len() as u64) as usize;
        let piece = chunk.slice(within(range.start)..within(range.end));
        offset += chunk.len() as u64;
        piece
    });
    pieces.filter(|piece| !piece.is_empty()).collect()
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemStore").finish_non_exhaustive()
    }
}
