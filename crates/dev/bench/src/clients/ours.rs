//! Our handle, with no setting but where the store is.

use std::ops::Range;

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use storage_bundle::{Error, IntoLocation, Location, Storage};

use super::{BUCKET, Client, Pieces, Target, s3_properties};

pub struct Ours {
    storage: Storage,
    root: Location,
}

impl Ours {
    pub fn open(target: &Target) -> Result<Self> {
        let (storage, root) = match target {
            Target::S3 { endpoint } => (
                Storage::from_properties(s3_properties(endpoint))?,
                format!("s3://{BUCKET}/").to_location()?,
            ),
            Target::Disk { root } => (Storage::new(), root.to_location()?.to_prefix()),
        };
        Ok(Self { storage, root })
    }
}

#[async_trait]
impl Client for Ours {
    async fn exists(&self, key: &str) -> Result<bool> {
        Ok(self.storage.exists(self.root.join(key)).await?)
    }

    async fn read(&self, key: &str) -> Result<Pieces> {
        Ok(vec![self.storage.read(self.root.join(key)).await?])
    }

    async fn stream(&self, key: &str) -> Result<BoxStream<'static, Result<Bytes>>> {
        let stream = self.storage.read(self.root.join(key)).stream().await?;
        Ok(stream.err_into().boxed())
    }

    async fn ranges(&self, key: &str, ranges: Vec<Range<u64>>) -> Result<Vec<Pieces>> {
        let each = self
            .storage
            .read(self.root.join(key))
            .ranges(ranges)
            .await?;
        Ok(each.into_iter().map(|bytes| vec![bytes]).collect())
    }

    async fn write(&self, key: &str, data: Bytes) -> Result<()> {
        self.storage.write(self.root.join(key), data).await?;
        Ok(())
    }

    async fn write_stream(&self, key: &str, data: BoxStream<'static, Bytes>) -> Result<()> {
        let data = data.map(Ok::<_, Error>);
        self.storage.write_stream(self.root.join(key), data).await?;
        Ok(())
    }

    async fn list(&self, prefix: &str) -> Result<Vec<(String, u64)>> {
        let listing = self.storage.list(self.root.join(prefix)).recursive();
        let rows = listing.map_ok(|entry| {
            let key = entry.location.key()[self.root.key().len()..].to_owned();
            (key, entry.metadata.map_or(0, |metadata| metadata.size))
        });
        Ok(rows.try_collect().await?)
    }

    async fn delete_prefix(&self, prefix: &str) -> Result<()> {
        self.storage.delete_prefix(self.root.join(prefix)).await?;
        Ok(())
    }
}
