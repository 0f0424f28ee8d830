//! `opendal`, tuned through its own options.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use opendal::options::{ReaderOptions, WriteOptions};
use opendal::{HttpTransporter, Operator, Reader, services};
use opendal_http_transport_reqwest::ReqwestTransport;

use super::{
    ACCESS_KEY, BUCKET, Client, MAX_BYTES_IN_FLIGHT, Pieces, REGION, SECRET_KEY, Target, Tuning,
};

pub struct Peer {
    operator: Operator,
    tuning: Option<Tuning>,
    disk_root: Option<PathBuf>,
}

impl Peer {
    pub fn open(target: &Target, tuning: Option<Tuning>) -> Result<Self> {
        HttpTransporter::install_default(ReqwestTransport::default());
        let (operator, disk_root) = match target {
            Target::S3 { endpoint } => {
                let s3 = services::S3::default()
                    .endpoint(endpoint)
                    .bucket(BUCKET)
                    .region(REGION)
                    .access_key_id(ACCESS_KEY)
                    .secret_access_key(SECRET_KEY)
                    .disable_config_load()
                    .disable_ec2_metadata();
                (Operator::new(s3)?, None)
            }
            Target::Disk { root } => {
                let path = root.to_str().context("the folder's name is not UTF-8")?;
                let fs = services::Fs::default().root(path).atomic_write_dir(path);
                (Operator::new(fs)?, Some(root.clone()))
            }
        };
        Ok(Self {
            operator,
            tuning,
            disk_root,
        })
    }

    async fn split_reader(&self, key: &str) -> Result<Reader> {
        let options = self.tuning.map(|tuning| ReaderOptions {
            concurrent: tuning.at_once,
            chunk: Some(tuning.bytes as usize),
            prefetch: (MAX_BYTES_IN_FLIGHT / tuning.bytes) as usize - tuning.at_once,
            ..ReaderOptions::default()
        });
        Ok(self
            .operator
            .reader_options(key, options.unwrap_or_default())
            .await?)
    }

    /// opendal syncs a file but not its folder. The others sync both.
    async fn make_durable(&self, key: &str) -> Result<()> {
        if let Some(root) = &self.disk_root {
            let mut folder = root.join(key);
            folder.pop();
            tokio::task::spawn_blocking(|| std::fs::File::open(folder)?.sync_all()).await??;
        }
        Ok(())
    }
}

#[async_trait]
impl Client for Peer {
    async fn exists(&self, key: &str) -> Result<bool> {
        Ok(self.operator.exists(key).await?)
    }

    async fn read(&self, key: &str) -> Result<Pieces> {
        let buffer = match self.tuning {
            None => self.operator.read(key).await?,
            Some(_) => self.split_reader(key).await?.read(..).await?,
        };
        Ok(Iterator::collect(buffer))
    }

    async fn stream(&self, key: &str) -> Result<BoxStream<'static, Result<Bytes>>> {
        let stream = self.split_reader(key).await?.into_bytes_stream(..).await?;
        Ok(stream.err_into().boxed())
    }

    async fn ranges(&self, key: &str, ranges: Vec<Range<u64>>) -> Result<Vec<Pieces>> {
        let options = self.tuning.map(|tuning| ReaderOptions {
            concurrent: tuning.at_once,
            gap: Some(tuning.bytes as usize),
            prefetch: ranges.len(),
            ..ReaderOptions::default()
        });
        let reader = self
            .operator
            .reader_options(key, options.unwrap_or_default())
            .await?;
        Ok(reader
            .fetch(ranges)
            .await?
            .into_iter()
            .map(Iterator::collect)
            .collect())
    }

    async fn write(&self, key: &str, data: Bytes) -> Result<()> {
        self.operator.write(key, data).await?;
        self.make_durable(key).await
    }

    async fn write_stream(&self, key: &str, mut data: BoxStream<'static, Bytes>) -> Result<()> {
        let options = self.tuning.map(|tuning| WriteOptions {
            concurrent: tuning.at_once,
            chunk: Some(tuning.bytes as usize),
            ..WriteOptions::default()
        });
        let mut writer = self
            .operator
            .writer_options(key, options.unwrap_or_default())
            .await?;
        while let Some(piece) = data.next().await {
            writer.write(piece).await?;
        }
        writer.close().await?;
        self.make_durable(key).await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<(String, u64)>> {
        let mut listing = self.operator.lister_with(prefix).recursive(true).await?;
        let mut rows = Vec::new();
        while let Some(entry) = listing.try_next().await? {
            let (key, metadata) = entry.into_parts();
            if metadata.is_file() {
                rows.push((key, metadata.content_length()));
            }
        }
        Ok(rows)
    }

    async fn delete_prefix(&self, prefix: &str) -> Result<()> {
        Ok(self.operator.delete_with(prefix).recursive(true).await?)
    }
}
