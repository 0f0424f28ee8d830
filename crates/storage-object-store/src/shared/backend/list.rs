//! Listings in pages, from a store that gives only streams.

use std::collections::HashMap;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use storage_io::{Capability, Error, ErrorKind, ListEntry, ListPage, ListRequest, Result, WriteId};
use tokio::time::Instant;

use super::super::exact_path;
use super::super::object_store::ObjectMeta;
use super::super::object_store::path::Path;
use super::store::{Bridge, path, read_failure};

const PAGE_ROWS: usize = 1000;
/// Nothing tells a backend that a listing was abandoned.
const MAX_IDLE: Duration = Duration::from_secs(3600);

type Objects = BoxStream<'static, Result<ObjectMeta>>;

/// The listings that are between two pages, by token, and since when.
pub(super) type Listings = Mutex<HashMap<String, (Arc<tokio::sync::Mutex<Cursor>>, Instant)>>;

pub(super) struct Cursor {
    objects: Objects,
    /// The page so far. It is kept here, so that an attempt that times out loses no row.
    rows: Vec<ObjectMeta>,
}

impl Cursor {
    fn new(objects: Objects) -> Self {
        let rows = Vec::new();
        Self { objects, rows }
    }

    async fn next_page(&mut self) -> Result<Vec<ObjectMeta>> {
        while self.rows.len() < PAGE_ROWS {
            match self.objects.next().await {
                Some(Ok(meta)) => self.rows.push(meta),
                Some(Err(error)) => {
                    // What a stream gives after an error may have a gap before it.
                    self.objects = stream::repeat(Err(error.clone())).boxed();
                    return Err(error);
                }
                None => break,
            }
        }
        Ok(std::mem::take(&mut self.rows))
    }
}

impl Bridge {
    pub(super) async fn page(&self, prefix: &str, request: &ListRequest) -> Result<ListPage> {
        let folder = match prefix.strip_suffix('/') {
            Some(name) if !name.is_empty() => path(name)?,
            _ => path(prefix)?,
        };
        let can_resume = self.capabilities.has(Capability::OrderedList)
            && self.capabilities.has(Capability::StartAfter);
        let page = match (request.recursive, can_resume) {
            (false, _) => self.one_level(&folder).await,
            (true, true) => self.page_by_key(&folder, request).await,
            (true, false) => self.page_by_stream(&folder, request).await,
        };
        let mut page = match page {
            Err(error) if error.kind() == ErrorKind::NotFound && request.token.is_none() => {
                ListPage::default()
            }
            other => other?,
        };
        // `object_store` lists the folder's own marker `t/` as `t`.
        page.entries.retain(|entry| entry.key() != folder.as_ref());
        Ok(page)
    }

    async fn one_level(&self, folder: &Path) -> Result<ListPage> {
        let found = self.store.list_with_delimiter(Some(folder)).await;
        let found = found.map_err(read_failure)?;
        let folders = found.common_prefixes.iter();
        let folders = folders.map(|name| ListEntry::Prefix(format!("{name}/")));
        let rows = folders.chain(self.rows(&found.objects));
        Ok(ListPage::new(rows.collect(), None))
    }

    /// The token is the greatest key so far.
    async fn page_by_key(&self, folder: &Path, request: &ListRequest) -> Result<ListPage> {
        let after = request.token.as_ref().or(request.start_after.as_ref());
        let mut cursor = Cursor::new(self.objects(folder, after));
        let rows = self.rows(&cursor.next_page().await?);
        let next = rows.iter().map(ListEntry::key).max().map(str::to_owned);
        let next = next.filter(|_| rows.len() == PAGE_ROWS);
        Ok(ListPage::new(rows, next))
    }

    /// The token names a stream that is kept open. It gives one page, so none is ever skipped.
    async fn page_by_stream(&self, folder: &Path, request: &ListRequest) -> Result<ListPage> {
        let cursor = match &request.token {
            None => {
                let objects = self.objects(folder, request.start_after.as_ref());
                Arc::new(Cursor::new(objects).into())
            }
            Some(token) => self.resume(token)?,
        };
        let found = cursor.lock().await.next_page().await?;
        let next = (found.len() == PAGE_ROWS).then(|| WriteId::random().to_string());
        let rows = self.rows(&found);

        let mut listings = self.listings.lock();
        listings.retain(|token, (_, since)| {
            Some(token) != request.token.as_ref() && since.elapsed() < MAX_IDLE
        });
        if let Some(token) = &next {
            listings.insert(token.clone(), (cursor, Instant::now()));
        }
        Ok(ListPage::new(rows, next))
    }

    fn resume(&self, token: &str) -> Result<Arc<tokio::sync::Mutex<Cursor>>> {
        let listings = self.listings.lock();
        let kept = listings.get(token).map(|(cursor, _)| cursor.clone());
        kept.ok_or_else(|| {
            let why = "the store cannot give this page again, or the listing was idle for an hour";
            Error::new(ErrorKind::Unknown, why).not_applied()
        })
    }

    fn objects(&self, folder: &Path, after: Option<&String>) -> Objects {
        let Some(after) = after.cloned() else {
            return self.store.list(Some(folder)).map_err(read_failure).boxed();
        };
        let objects = self.store.list_with_offset(Some(folder), &offset(&after));
        let objects = objects.try_filter(move |meta| ready(*meta.location.as_ref() > *after));
        objects.map_err(read_failure).boxed()
    }

    fn rows(&self, objects: &[ObjectMeta]) -> Vec<ListEntry> {
        let row =
            |meta: &ObjectMeta| ListEntry::Object(meta.location.to_string(), self.metadata(meta));
        objects.iter().map(row).collect()
    }
}

/// A path that sorts no later than `key`, which need not be one: the longest start of it that is.
fn offset(key: &str) -> Path {
    let mut start = key
        .split(|c: char| c.is_ascii_control())
        .next()
        .unwrap_or_default();
    loop {
        match (exact_path(start), start.rsplit_once('/')) {
            (Some(path), _) => return path,
            (None, Some((folder, _))) => start = folder,
            (None, None) => return Path::default(),
        }
    }
}
