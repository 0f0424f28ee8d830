//! One write: a single request if it stays within a part, and an upload if not.

use bytes::Bytes;
use futures::{Stream, StreamExt};
use storage_core::{Capability, Effect, Error, ErrorKind, Payload, Result};

use super::Written;
use super::options::WriteOptions;
use super::parts::{Buffer, PartSizes};
use super::settle::publish;
use super::upload::OpenUpload;
use crate::request::{Target, is_declined};

/// How often bytes in memory are uploaded anew when the store drops the upload.
const UPLOAD_TRIES: u32 = 3;

pub(crate) struct Transfer {
    target: Target,
    options: WriteOptions,
    /// `None` where the store has no uploads.
    sizes: Option<PartSizes>,
    pub(super) buffer: Buffer,
    upload: Option<OpenUpload>,
    /// Whether the bytes are ours to account for, and not the caller's.
    is_buffered: bool,
}

impl Transfer {
    /// `options` must have been checked.
    pub(crate) fn new(target: Target, options: WriteOptions) -> Result<Self> {
        let limit = target.store.capabilities().max_write_size();
        let configured = target.store.settings.part_size;
        let sizes = target.has(Capability::Upload);
        let sizes = sizes.then(|| PartSizes::new(configured, options.size_hint, limit));
        let transfer = Self {
            sizes: sizes.transpose()?,
            target,
            options,
            buffer: Buffer::default(),
            upload: None,
            is_buffered: true,
        };
        if transfer.sizes.is_none() {
            transfer.check_fits(transfer.options.size_hint.unwrap_or(0))?;
        }
        Ok(transfer)
    }

    /// Whether [`send_full_parts`](Self::send_full_parts) has anything to do.
    pub(super) fn is_full(&self) -> bool {
        !self.next_size().is_ok_and(|size| self.buffer.len() <= size)
    }

    /// Sends every part that is known not to be the last. After an error the write is over.
    pub(super) async fn send_full_parts(&mut self) -> Result<()> {
        while self.is_full() {
            match self.send_part(false).await.map(drop) {
                Ok(()) => {}
                // The store has no uploads after all, so the bytes wait for a single request.
                Err(error) if self.upload.is_none() && is_declined(&error) => self.sizes = None,
                Err(error) => return Err(self.fail(error).await),
            }
        }
        Ok(())
    }

    pub(super) async fn close(mut self) -> Result<Written> {
        self.send_full_parts().await?;
        if self.upload.is_none() {
            let data = self.buffer.take(u64::MAX);
            return write_whole(&self.target, &self.options, data).await;
        }
        let completed = async { self.send_part(true).await?.complete().await };
        match completed.await {
            Ok(written) => Ok(written),
            Err(error) => Err(self.fail(error).await),
        }
    }

    pub(super) async fn abort(self) -> Result<()> {
        match self.upload {
            Some(upload) => upload.abort().await,
            None => Ok(()),
        }
    }

    /// Writes all of `data`. An error from it comes back as it is, with nothing published.
    pub(crate) async fn write_stream(
        mut self,
        mut data: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<Written> {
        while let Some(bytes) = data.next().await {
            match bytes {
                Ok(bytes) => self.buffer.push(bytes),
                Err(error) => {
                    if let Some(upload) = &mut self.upload {
                        upload.give_up().await;
                    }
                    return Err(error.not_applied());
                }
            }
            self.send_full_parts().await?;
        }
        self.close().await
    }

    fn next_size(&self) -> Result<u64> {
        match self.sizes {
            Some(sizes) => sizes.of_part(self.upload.as_ref().map_or(0, OpenUpload::parts)),
            None => Ok(self.target.store.capabilities().max_write_size()),
        }
    }

    fn check_fits(&self, size: u64) -> Result<()> {
        let limit = self.next_size()?;
        if size > limit {
            let why = format!("this store takes objects of at most {limit} bytes");
            return Err(Error::new(ErrorKind::TooLarge, why));
        }
        Ok(())
    }

    async fn send_part(&mut self, is_last: bool) -> Result<&mut OpenUpload> {
        if self.sizes.is_none() {
            self.check_fits(self.buffer.len())?;
        }
        let size = self.next_size()?;
        let upload = match self.upload.take() {
            Some(upload) => upload,
            None => OpenUpload::start(&self.target, &self.options).await?,
        };
        let upload = self.upload.insert(upload);
        let data = self.buffer.take(size);
        upload.send(data, is_last, self.is_buffered).await?;
        Ok(upload)
    }

    async fn fail(&mut self, error: Error) -> Error {
        match self.upload.take() {
            Some(upload) => upload.fail(error).await,
            None => error,
        }
    }
}

/// Writes bytes that are all in memory. `options` must have been checked.
pub(super) async fn write_payload(
    target: Target,
    mut options: WriteOptions,
    data: Payload,
) -> Result<Written> {
    let store = &target.store;
    let gains_by_parts = target.has(Capability::Remote) || store.settings.part_size.is_some();
    if !gains_by_parts && data.len() <= store.capabilities().max_write_size() {
        return write_whole(&target, &options, data).await;
    }
    options.size_hint = Some(data.len());
    let mut tries = 1;
    loop {
        let mut transfer = Transfer::new(target.clone(), options.clone())?;
        transfer.is_buffered = false;
        for chunk in data.chunks() {
            transfer.buffer.push(chunk.clone());
        }
        let is_upload = transfer.is_full();
        match transfer.close().await {
            Err(error) if is_upload && tries < UPLOAD_TRIES && was_dropped(&error) => tries += 1,
            result => return result,
        }
    }
}

fn was_dropped(error: &Error) -> bool {
    error.kind() == ErrorKind::Contended && error.effect() == Effect::NotApplied
}

async fn write_whole(target: &Target, options: &WriteOptions, data: Payload) -> Result<Written> {
    let marked = options.marked(target, false);
    let backend = target.backend();
    let attempt = || backend.write(&target.location, data.clone(), &marked.request);
    publish(target, &marked, data.len(), data.len(), attempt).await
}
