//! A storage backend that keeps objects in an SQLite database.
//!
//! `sqlite:///var/lake.db/t/a` is the key `t/a` in the file `/var/lake.db`: the path ends at the
//! first name that ends in `.db`, `.sqlite` or `.sqlite3`. Each call is one transaction, so
//! conditions hold across processes. Link the backend with `use storage_sqlite as _;`.

mod database;
mod table;

use std::sync::Arc;
use std::time::Duration;

use storage_core::{
    Backend, Capabilities, Capability, Condition, Context, Error, ErrorKind, Factory, Key,
    ListPage, ListRequest, Location, Metadata, Payload, ReadReply, ReadRequest, Result, Version,
    WriteRequest, async_trait,
};

use crate::database::{Access, Databases, split};

const BUSY_TIMEOUT: Key = Key::duration("sqlite.busy-timeout");

storage_core::register_factory!(SqliteFactory);

/// Opens `sqlite:///FILE.db/KEY`.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct SqliteFactory;

impl SqliteFactory {
    /// The factory, for a private registry.
    pub fn new() -> Self {
        Self
    }
}

impl Factory for SqliteFactory {
    fn schemes(&self) -> Vec<String> {
        vec!["sqlite".to_owned()]
    }

    fn keys(&self) -> Vec<Key> {
        vec![BUSY_TIMEOUT]
    }

    fn is_root(&self, folder: &Location) -> bool {
        split(folder).is_ok_and(|(_, key)| key.is_empty())
    }

    fn open(&self, context: &Context) -> Result<Arc<dyn Backend>> {
        if !context.root.authority().is_empty() {
            let why = "the file's path must be absolute: `sqlite:///PATH/FILE.db/KEY`";
            return Err(Error::new(ErrorKind::InvalidLocation, why));
        }
        let busy_timeout = context.properties.duration(&BUSY_TIMEOUT)?;
        let busy_timeout = busy_timeout.unwrap_or(Duration::from_secs(5));
        Ok(Arc::new(Sqlite(Databases::new(busy_timeout))))
    }
}

#[derive(Debug)]
struct Sqlite(Databases);

#[async_trait]
impl Backend for Sqlite {
    fn capabilities(&self) -> Capabilities {
        use Capability::*;
        let writing = [Write, AtomicWrite, Attributes, Versions, Delete];
        let conditions = [CreateIfAbsent, CompareAndSwap, ConditionalDelete];
        let listing = [List, OrderedList, StartAfter];
        // SQLite takes a row of at most 10^9 bytes.
        Capabilities::new([&writing[..], &conditions, &listing].concat())
            .with(OwnTimeouts)
            .with_max_write_size(512 << 20)
    }

    async fn read(&self, at: &Location, request: &ReadRequest) -> Result<ReadReply> {
        let request = request.clone();
        let reply = self.0.run(at, Access::Read, move |table, key| {
            let (id, metadata) = table.find(key)?.ok_or(ErrorKind::NotFound)?;
            let range = request.resolve(&metadata)?;
            let data = table.bytes(id, &range)?;
            Ok(ReadReply::from_bytes(metadata, range.start, data))
        });
        reply.await
    }

    async fn stat(&self, at: &Location) -> Result<Metadata> {
        let found = self.0.run(at, Access::Read, |table, key| table.find(key));
        Ok(found.await?.ok_or(ErrorKind::NotFound)?.1)
    }

    async fn write(
        &self,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>> {
        let request = request.clone();
        let version = self.0.run(at, Access::Create, move |table, key| {
            table.check(key, &request.condition)?;
            table.put(key, &data.to_bytes(), &request.attributes)
        });
        version.await.map(Some)
    }

    async fn list(&self, prefix: &Location, request: &ListRequest) -> Result<ListPage> {
        let request = request.clone();
        let page = self.0.run(prefix, Access::Read, move |table, prefix| {
            table.page(prefix, &request)
        });
        page.await
    }

    async fn delete(&self, at: &Location, if_version: Option<&Version>) -> Result<()> {
        let condition = Condition::from(if_version);
        let deleted = self.0.run(at, Access::Change, move |table, key| {
            table.check(key, &condition)?;
            table.remove(key)
        });
        deleted.await
    }
}
