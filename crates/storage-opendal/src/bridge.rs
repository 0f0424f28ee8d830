//! The `Backend` trait over an operator.

use std::fmt;
use std::time::Duration;

use opendal::options::WriteOptions;
use opendal::{Buffer, Operator};
use storage_core::{
    Backend, Capabilities, Capability, Condition, Effect, Error, ErrorClass, ErrorKind, ListPage,
    ListRequest, Location, Metadata, Origin, Payload, PresignMethod, Presigned, ReadReply,
    ReadRequest, Result, Upload, Version, WriteRequest, async_trait,
};

use crate::errors::call;
use crate::profile::{Layout, Profile, etag};
use crate::upload::BridgedUpload;

#[derive(Clone)]
pub(crate) struct Bridge {
    pub(crate) operator: Operator,
    pub(crate) profile: Profile,
    pub(crate) has_customer_key: bool,
}

impl Bridge {
    pub(crate) async fn stat_file(&self, path: &str) -> Result<opendal::Metadata> {
        let found = call(self.operator.stat(path)).await?;
        match found.is_file() {
            true => Ok(found),
            false => Err(Error::new(ErrorKind::NotFound, "")),
        }
    }

    /// Says of a failed write what it means under `condition`, on this service.
    pub(crate) async fn explain(&self, path: &str, condition: &Condition, error: Error) -> Error {
        use ErrorKind::*;
        let may_be_blocked = matches!(
            error.kind(),
            NotFound | VersionMismatch | Unsupported | Contended | Unavailable | Unknown
        );
        if may_be_blocked && self.is_blocked(path).await {
            let why = "a folder has its name, or a part of its path is a file";
            return error.with_kind(InvalidLocation).not_applied().context(why);
        }
        let is_refusal = matches!(
            (error.kind(), condition),
            (AlreadyExists | VersionMismatch, _) | (NotFound, Condition::IfVersion(_))
        );
        let is_atomic = self.profile.capabilities.has(Capability::AtomicWrite);
        match condition.refusal() {
            Some(kind) if is_refusal => error.with_kind(kind),
            None if error.class() == ErrorClass::Precondition => error.with_kind(Unknown),
            // The old bytes may have gone before the new ones ran out of room.
            _ if !is_atomic && error.kind() == StorageFull => error.with_effect(Effect::Unknown),
            _ => error,
        }
    }

    /// Whether a store with real folders cannot hold a file at `path`.
    async fn is_blocked(&self, path: &str) -> bool {
        if self.profile.layout == Layout::Flat {
            return false;
        }
        let parents = path.rmatch_indices('/').map(|(slash, _)| &path[..slash]);
        for nearest in std::iter::once(path).chain(parents) {
            match call(self.operator.stat(nearest)).await {
                Ok(found) if nearest == path => return found.is_dir(),
                Ok(found) => return found.is_file(),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(_) => return false,
            }
        }
        false
    }

    async fn is_folder(&self, path: &str) -> bool {
        let found = call(self.operator.stat(path)).await;
        found.is_ok_and(|found| found.is_dir())
    }

    /// Whether deleting `path` would take nothing but what it names.
    async fn is_deletable(&self, path: &str) -> Result<bool> {
        let is_marker = path.ends_with('/');
        let found = match self.profile.layout {
            Layout::Flat => return Ok(true),
            Layout::FileSystem if !is_marker => return Ok(true),
            _ => call(self.operator.stat(path)).await,
        };
        match found {
            // On WebDAV the transport looks, under a lock.
            Ok(found) if is_marker => Ok(found.is_dir()
                && (self.profile.service == "webdav" || self.children(path).await?.is_empty())),
            Ok(found) => Ok(!found.is_dir()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }
}

#[async_trait]
impl Backend for Bridge {
    fn capabilities(&self) -> Capabilities {
        self.profile.capabilities
    }

    fn origin(&self) -> Origin {
        Origin::default().private_if(self.has_customer_key)
    }

    async fn read(&self, at: &Location, request: &ReadRequest) -> Result<ReadReply> {
        self.start_read(self.profile.path(at.key())?, request).await
    }

    async fn stat(&self, at: &Location) -> Result<Metadata> {
        let found = self.stat_file(self.profile.path(at.key())?).await?;
        Ok(self.profile.metadata(&found))
    }

    async fn write(
        &self,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>> {
        let (path, options) = (self.profile.path(at.key())?, options(request)?);
        let data = Buffer::from(data.chunks().to_vec());
        match call(self.operator.write_options(path, data, options)).await {
            Ok(written) => Ok(self.profile.version(&written)),
            Err(error) => Err(self.explain(path, &request.condition, error).await),
        }
    }

    async fn list(&self, prefix: &Location, request: &ListRequest) -> Result<ListPage> {
        self.page(prefix, request).await
    }

    async fn delete(&self, at: &Location, if_version: Option<&Version>) -> Result<()> {
        if if_version.is_some() {
            let why = "this store has no conditional deletes";
            return Err(Error::new(ErrorKind::Unsupported, why));
        }
        let path = self.profile.path(at.key())?;
        if !self.is_deletable(path).await? {
            return Ok(());
        }
        match call(self.operator.delete(path)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            // opendal takes only 204 for success, where HTTP allows 200 too.
            Err(error) if self.profile.service == "webdav" && error.status() == Some(200) => Ok(()),
            // A folder is no object, so there was none to delete.
            Err(_) if !at.is_prefix() && self.is_folder(path).await => Ok(()),
            other => other,
        }
    }

    async fn start_upload(&self, at: &Location, request: &WriteRequest) -> Result<Box<dyn Upload>> {
        let (path, options) = (self.profile.path(at.key())?, options(request)?);
        let writer = call(self.operator.writer_options(path, options)).await?;
        let upload = BridgedUpload::new(self, path, &request.condition, writer);
        Ok(Box::new(upload))
    }

    async fn presign(
        &self,
        at: &Location,
        method: PresignMethod,
        valid_for: Duration,
    ) -> Result<Presigned> {
        let path = self.profile.path(at.key())?;
        let signed = match method {
            PresignMethod::Get => call(self.operator.presign_read(path, valid_for)).await?,
            PresignMethod::Put => call(self.operator.presign_write(path, valid_for)).await?,
            _ => return Err(Error::new(ErrorKind::Unsupported, "no such presigned URL")),
        };
        let headers = signed.header().iter().map(|(name, value)| {
            let value = String::from_utf8_lossy(value.as_bytes());
            (name.to_string(), value.into_owned())
        });
        Ok(Presigned::new(signed.uri().to_string(), headers.collect()))
    }
}

fn options(request: &WriteRequest) -> Result<WriteOptions> {
    let mut options = WriteOptions::default();
    match &request.condition {
        Condition::None => {}
        Condition::IfAbsent => options.if_not_exists = true,
        Condition::IfVersion(version) => {
            let never_given = || Error::new(ErrorKind::VersionMismatch, "that is no ETag");
            options.if_match = Some(etag(version).ok_or_else(never_given)?);
        }
    }
    Ok(options)
}

impl fmt::Debug for Bridge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bridge").field(&self.profile).finish()
    }
}
