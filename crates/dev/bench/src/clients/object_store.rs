//! `object_store`. It has no setting for parallel reads, so its tuned reads are the loop that a
//! careful user would write: no HEAD, a task for each range, and one copy at most.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use futures::future::try_join_all;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ObjectStore, ObjectStoreExt};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use super::{
    ACCESS_KEY, BUCKET, Client, MAX_BYTES_IN_FLIGHT, Pieces, REGION, SECRET_KEY, Target, Tuning,
};

pub struct Peer {
    store: Arc<dyn ObjectStore>,
    tuning: Option<Tuning>,
}

impl Peer {
    pub fn open(target: &Target, tuning: Option<Tuning>) -> Result<Self> {
        let store: Arc<dyn ObjectStore> = match target {
            Target::S3 { endpoint } => Arc::new(
                AmazonS3Builder::new()
                    .with_endpoint(endpoint)
                    .with_allow_http(true)
                    .with_bucket_name(BUCKET)
                    .with_region(REGION)
                    .with_access_key_id(ACCESS_KEY)
                    .with_secret_access_key(SECRET_KEY)
                    .with_unsigned_payload(tuning.is_some())
                    .build()?,
            ),
            Target::Disk { root } => {
                Arc::new(LocalFileSystem::new_with_prefix(root)?.with_fsync(true))
            }
        };
        Ok(Self { store, tuning })
    }

    /// Learns the size from the first range, and pins the others to its version.
    async fn split(&self, key: &str, tuning: Tuning) -> Result<(u64, Vec<Fetch>)> {
        let path = Path::parse(key)?;
        let options = GetOptions::new().with_range(Some(0..tuning.bytes));
        let first = self.store.get_opts(&path, options).await?;
        let (size, etag) = (first.meta.size, first.meta.e_tag.clone());
        let mut first = Some(first);
        let connections = Arc::new(Semaphore::new(tuning.at_once));
        let fetches = (0..size).step_by(tuning.bytes as usize).map(|start| Fetch {
            store: self.store.clone(),
            path: path.clone(),
            etag: etag.clone(),
            range: start..size.min(start + tuning.bytes),
            started: first.take(),
            connections: connections.clone(),
        });
        Ok((size, fetches.collect()))
    }
}

struct Fetch {
    store: Arc<dyn ObjectStore>,
    path: Path,
    etag: Option<String>,
    range: Range<u64>,
    started: Option<GetResult>,
    connections: Arc<Semaphore>,
}

impl Fetch {
    async fn fold<T>(self, mut into: T, add: fn(&mut T, Bytes)) -> Result<T> {
        let _connection = self.connections.acquire().await?;
        let options = GetOptions::new()
            .with_range(Some(self.range))
            .with_if_match(self.etag);
        let reply = match self.started {
            Some(reply) => reply,
            None => self.store.get_opts(&self.path, options).await?,
        };
        let mut body = reply.into_stream();
        while let Some(piece) = body.try_next().await? {
            add(&mut into, piece);
        }
        Ok(into)
    }
}

#[async_trait]
impl Client for Peer {
    async fn exists(&self, key: &str) -> Result<bool> {
        match self.store.head(&Path::parse(key)?).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => Ok(found.map(|_| true)?),
        }
    }

    async fn read(&self, key: &str) -> Result<Pieces> {
        let Some(tuning) = self.tuning else {
            return Ok(vec![
                self.store.get(&Path::parse(key)?).await?.bytes().await?,
            ]);
        };
        let (size, fetches) = self.split(key, tuning).await?;
        let mut whole = BytesMut::with_capacity(size as usize);
        let tasks = fetches.into_iter().map(|fetch| {
            let rest = whole.split_off((fetch.range.end - fetch.range.start) as usize);
            let slice = std::mem::replace(&mut whole, rest);
            tokio::spawn(fetch.fold(slice, |slice, piece| slice.extend_from_slice(&piece)))
        });
        let slices = try_join_all(tasks).await?.into_iter();
        slices.map(|slice| Ok(slice?.freeze())).collect()
    }

    async fn stream(&self, key: &str) -> Result<BoxStream<'static, Result<Bytes>>> {
        let Some(tuning) = self.tuning else {
            let reply = self.store.get(&Path::parse(key)?).await?;
            return Ok(reply.into_stream().err_into().boxed());
        };
        let (_, fetches) = self.split(key, tuning).await?;
        let ranges = stream::iter(fetches)
            .map(|fetch| async { tokio::spawn(fetch.fold(Vec::new(), Vec::push)).await? })
            .buffered((MAX_BYTES_IN_FLIGHT / tuning.bytes) as usize);
        Ok(ranges
            .map_ok(|pieces| stream::iter(pieces).map(Ok))
            .try_flatten()
            .boxed())
    }

    async fn ranges(&self, key: &str, ranges: Vec<Range<u64>>) -> Result<Vec<Pieces>> {
        let path = Path::parse(key)?;
        let Some(tuning) = self.tuning else {
            let each = self.store.get_ranges(&path, &ranges).await?;
            return Ok(each.into_iter().map(|bytes| vec![bytes]).collect());
        };
        // The ranges are in order, and each group is one request.
        let groups = ranges.chunk_by(|a, b| b.start - a.end <= tuning.bytes);
        let connections = Semaphore::new(tuning.at_once);
        let fetches = groups.map(async |group| {
            let _connection = connections.acquire().await?;
            let span = group[0].start..group[group.len() - 1].end;
            let bytes = self.store.get_range(&path, span.clone()).await?;
            let cut = |r: &Range<u64>| {
                vec![bytes.slice((r.start - span.start) as usize..(r.end - span.start) as usize)]
            };
            anyhow::Ok(group.iter().map(cut).collect::<Vec<_>>())
        });
        let fetches: Vec<_> = fetches.collect();
        Ok(try_join_all(fetches).await?.concat())
    }

    async fn write(&self, key: &str, data: Bytes) -> Result<()> {
        self.store.put(&Path::parse(key)?, data.into()).await?;
        Ok(())
    }

    async fn write_stream(&self, key: &str, mut data: BoxStream<'static, Bytes>) -> Result<()> {
        let (store, path) = (self.store.clone(), Path::parse(key)?);
        let mut writer = match self.tuning {
            None => BufWriter::new(store, path),
            Some(tuning) => BufWriter::with_capacity(store, path, tuning.bytes as usize)
                .with_max_concurrency(tuning.at_once),
        };
        while let Some(piece) = data.next().await {
            writer.put(piece).await?;
        }
        Ok(writer.shutdown().await?)
    }

    async fn list(&self, prefix: &str) -> Result<Vec<(String, u64)>> {
        let listing = self.store.list(Some(&Path::parse(prefix)?));
        Ok(listing
            .map_ok(|row| (row.location.into(), row.size))
            .try_collect()
            .await?)
    }

    async fn delete_prefix(&self, prefix: &str) -> Result<()> {
        let listing = self.store.list(Some(&Path::parse(prefix)?));
        let deleted = self
            .store
            .delete_stream(listing.map_ok(|row| row.location).boxed());
        Ok(deleted.try_for_each(|_| async { Ok(()) }).await?)
    }
}
