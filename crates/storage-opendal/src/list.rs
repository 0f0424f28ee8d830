//! Listings. opendal gives no page token, so ours says where to go on from.

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use opendal::options::ListOptions;
use opendal::raw::oio::List as _;
use opendal::raw::{OpList, Service as _};
use opendal::{EntryMode, Metadata};
use storage_core::{
    Attributes, Error, ErrorClass, ErrorKind, ListEntry, ListPage, ListRequest, Location, Result,
};

use crate::bridge::Bridge;
use crate::errors::call;
use crate::profile::Layout;

const PAGE_ROWS: usize = 1000;
/// A page of many small folders ends after this, well before the handle takes it for a stall.
const PAGE_TIME: Duration = Duration::from_secs(1);

impl Bridge {
    pub(crate) async fn page(&self, at: &Location, request: &ListRequest) -> Result<ListPage> {
        let prefix = at.key();
        self.profile.path(prefix)?;
        let can = self.operator.info().capability();
        let is_flat = self.profile.layout == Layout::Flat;
        if request.recursive && is_flat && can.list_with_recursive && can.list_with_start_after {
            return self.page_by_key(prefix, request).await;
        }
        if request.for_delete && request.token.is_none() && self.is_link(prefix).await? {
            let link = ListEntry::Marker(prefix.trim_end_matches('/').to_owned());
            return Ok(ListPage::new(vec![link], None));
        }
        // A WebDAV server may take `f/` for the file `f`, and opendal cannot read that reply.
        if self.profile.service == "webdav" && request.token.is_none() && !prefix.is_empty() {
            match call(self.operator.stat(prefix)).await {
                Ok(found) if found.is_dir() => {}
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => return Ok(ListPage::default()),
            }
        }
        self.page_by_folder(at, request).await
    }

    /// The token is the last key given.
    async fn page_by_key(&self, prefix: &str, request: &ListRequest) -> Result<ListPage> {
        let options = ListOptions {
            recursive: true,
            start_after: request.token.clone(),
            ..ListOptions::default()
        };
        let path = self.profile.path(prefix)?;
        let found: Vec<_> = call(async {
            let lister = self.operator.lister_options(path, options).await?;
            lister.take(PAGE_ROWS).try_collect().await
        })
        .await?;
        let next = found.last().filter(|_| found.len() == PAGE_ROWS);
        let next = next.map(|last| last.path().to_owned());
        let rows = found.iter().filter(|entry| entry.path() != "/");
        let rows = rows.map(|entry| match entry.metadata().is_dir() {
            true => ListEntry::Marker(entry.path().to_owned()),
            false => self.object(entry.path().to_owned(), entry.metadata()),
        });
        Ok(ListPage::new(rows.collect(), next))
    }

    /// The token is the folders that are still to be read.
    async fn page_by_folder(&self, at: &Location, request: &ListRequest) -> Result<ListPage> {
        let unread = request.token.as_deref().unwrap_or(at.key()).split('\0');
        let mut unread: Vec<String> = unread.map(Into::into).collect();
        let (started, mut rows, mut left_out) = (Instant::now(), Vec::new(), Vec::new());
        while let Some(folder) = unread.pop() {
            for (key, metadata) in self.children(&folder).await? {
                let added = match metadata.mode() {
                    EntryMode::FILE => Ok(Some(self.object(key.clone(), &metadata))),
                    EntryMode::DIR if !request.recursive => {
                        Ok(Some(ListEntry::Prefix(key.clone())))
                    }
                    // opendal would list another folder in place of one whose key it alters.
                    EntryMode::DIR => self.profile.path(&key).map(|path| {
                        unread.push(path.to_owned());
                        None
                    }),
                    EntryMode::Unknown if request.for_delete => {
                        Ok(Some(ListEntry::Marker(key.clone())))
                    }
                    EntryMode::Unknown => self.linked_file(&key, request).await,
                };
                match added {
                    Ok(row) => rows.extend(row),
                    Err(error) if error.class() == ErrorClass::Transient => return Err(error),
                    Err(error) => {
                        left_out.push(error.context("it is left out").at(&at.with_key(key)))
                    }
                }
            }
            if request.for_delete && !folder.is_empty() {
                rows.push(ListEntry::Marker(folder));
            }
            if rows.len() >= PAGE_ROWS.max(unread.len()) || started.elapsed() >= PAGE_TIME {
                break;
            }
        }
        let next = (!unread.is_empty()).then(|| unread.join("\0"));
        let mut page = ListPage::new(rows, next);
        page.left_out = left_out;
        Ok(page)
    }

    /// What is directly in `folder`. Links and special files have the mode `Unknown`.
    pub(crate) async fn children(&self, folder: &str) -> Result<Vec<(String, Metadata)>> {
        let path = self.profile.path(folder)?;
        let listed = call(async {
            if self.profile.layout != Layout::FileSystem {
                let entries = self.operator.list(path).await?;
                return Ok(entries.into_iter().map(|e| e.into_parts()).collect());
            }
            // The operator's layers follow links, so that they look like what they point to.
            let (service, context) = (self.operator.base_service(), self.operator.context());
            let mut lister = service.list(context, path, OpList::default())?;
            let mut entries = Vec::new();
            while let Some(entry) = lister.next().await? {
                entries.push((entry.path().to_owned(), entry.metadata().clone()));
            }
            Ok(entries)
        });
        let mut entries: Vec<(String, Metadata)> = match listed.await {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            other => other?,
        };
        if self.profile.service == "webdav" {
            place_hrefs(folder, &mut entries)?;
        }
        // This drops the folder itself, and whatever a server names that is not in it.
        entries.retain(|(key, _)| {
            let name = key.strip_prefix(folder).unwrap_or_default();
            let name = name.strip_suffix('/').unwrap_or(name);
            !name.is_empty() && !name.contains('/')
        });
        Ok(entries)
    }

    fn object(&self, key: String, metadata: &Metadata) -> ListEntry {
        let metadata = self.profile.metadata(metadata);
        ListEntry::Object(key, metadata.with_attributes(Attributes::default()))
    }

    /// `None` for a broken link or a special file, which hold no data.
    async fn linked_file(&self, key: &str, request: &ListRequest) -> Result<Option<ListEntry>> {
        match call(self.operator.stat(self.profile.path(key)?)).await {
            Ok(target) if target.is_file() => Ok(Some(self.object(key.to_owned(), &target))),
            Ok(target) if target.is_dir() && request.recursive => {
                let why = "a link to a directory is not followed; list it by its own name";
                Err(Error::new(ErrorKind::Unsupported, why))
            }
            Ok(target) if target.is_dir() => Ok(Some(ListEntry::Prefix(format!("{key}/")))),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(None),
        }
    }

    async fn is_link(&self, prefix: &str) -> Result<bool> {
        if self.profile.layout != Layout::FileSystem || prefix.is_empty() {
            return Ok(false);
        }
        let key = prefix.trim_end_matches('/');
        let parent = &key[..key.rfind('/').map_or(0, |slash| slash + 1)];
        let mut siblings = self.children(parent).await?.into_iter();
        Ok(siblings.any(|(name, found)| name == key && found.mode() == EntryMode::Unknown))
    }
}

/// WebDAV lets a server name members by whole URL, which opendal takes for a path. A reply that
/// still names nothing in `folder`, as from behind a proxy that moves paths, is no empty listing.
fn place_hrefs(folder: &str, entries: &mut [(String, Metadata)]) -> Result<()> {
    for (key, _) in entries.iter_mut() {
        let address = key.strip_prefix("http://").or(key.strip_prefix("https://"));
        if let Some((_, path)) = address.and_then(|address| address.split_once('/')) {
            *key = path.to_owned();
        }
    }
    if entries.is_empty() || entries.iter().any(|(key, _)| key.starts_with(folder)) {
        return Ok(());
    }
    let why = "the server's listing names other paths than the one that was asked for";
    Err(Error::new(ErrorKind::Corrupt, why))
}
