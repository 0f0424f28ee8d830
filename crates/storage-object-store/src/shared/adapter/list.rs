//! Listings. A key that no `Path` can spell is an error, unless it holds nothing.

use std::future::ready;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use storage_io::{Capability, Entry, Error, ErrorKind, List, Location, Operation};

use super::super::errors::to_peer;
use super::super::exact_path;
use super::super::object_store::list::{
    PaginatedListOptions, PaginatedListResult, PaginatedListStore,
};
use super::super::object_store::path::Path;
use super::super::object_store::{ListResult, ObjectMeta, Result};
use super::{Adapter, object_meta};

const DEFAULT_PAGE: usize = 1000;

impl Adapter {
    pub(super) fn objects(
        &self,
        prefix: Option<&Path>,
        offset: Option<&Path>,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        let prefix = prefix.cloned().unwrap_or_default();
        let folder = self.location(&prefix).to_prefix();
        let Some(mut list) = self.list_after(&folder, offset.map_or("", Path::as_ref)) else {
            return stream::empty().boxed();
        };
        // Those who give an offset read a log or page by hand, and count on the store's order.
        if self.lists_in_order || offset.is_some() && self.has(&folder, Capability::OrderedList) {
            list = list.ordered();
        }
        let root = self.root.clone();
        let objects = list.recursive().try_filter_map(move |entry| {
            ready(
                path_of(&root, &entry)
                    .map(|path| Some(object_meta(path?, &entry.location, &entry.metadata?))),
            )
        });
        objects.map_err(move |e| to_peer(e, &prefix)).boxed()
    }

    pub(super) async fn one_level(&self, prefix: &Path) -> Result<ListResult> {
        let entries = self.storage.list(self.location(prefix)).ordered().await;
        let result = entries.and_then(|entries| self.list_result(entries));
        result.map_err(|error| to_peer(error, prefix))
    }

    /// What is in `folder` and after `offset`, which is relative to the root. `None` if that is
    /// past the whole folder.
    fn list_after(&self, folder: &Location, offset: &str) -> Option<List> {
        let start = relative(&self.root, folder);
        match offset.strip_prefix(start) {
            Some(inside) => Some(self.storage.list(folder).start_after(inside)),
            None => (offset < start).then(|| self.storage.list(folder)),
        }
    }

    fn list_result(&self, entries: Vec<Entry>) -> storage_io::Result<ListResult> {
        let (mut common_prefixes, mut objects) = (Vec::new(), Vec::new());
        for entry in entries {
            match (path_of(&self.root, &entry)?, entry.metadata) {
                (Some(path), Some(metadata)) => {
                    objects.push(object_meta(path, &entry.location, &metadata))
                }
                (Some(path), None) => common_prefixes.push(path),
                (None, _) => {}
            }
        }
        Ok(reply!(ListResult {
            common_prefixes,
            objects,
        }))
    }

    /// The first `count` entries whose keys start with `prefix`, which may end inside a name.
    async fn first_entries(
        &self,
        prefix: &str,
        options: &PaginatedListOptions,
        count: usize,
    ) -> storage_io::Result<Vec<Entry>> {
        let (folder, name) = prefix.split_at(prefix.rfind('/').map_or(0, |slash| slash + 1));
        let refuse = |kind, why: &str| {
            let error = Error::new(kind, why).during(Operation::List);
            Err(error.at(&self.root.join(prefix)))
        };
        if folder
            .strip_suffix('/')
            .is_some_and(|name| folder_path(name).is_none())
        {
            return refuse(ErrorKind::InvalidLocation, "no path starts like this");
        }
        let below = format!("{folder}{}", just_below(name));
        let given = [&options.offset, &options.page_token].into_iter().flatten();
        let after = given.fold(&below, Ord::max);
        let Some(list) = self.list_after(&self.root.join(folder), after) else {
            return Ok(Vec::new());
        };
        let list = match options.delimiter.as_deref() {
            None => list.recursive(),
            Some("/") => list,
            Some(_) => return refuse(ErrorKind::Unsupported, "the only delimiter is `/`"),
        };
        let key = |entry: &Entry| relative(&self.root, &entry.location).to_owned();
        list.ordered()
            .try_skip_while(|entry| ready(Ok(*key(entry) < *prefix)))
            .try_take_while(|entry| ready(Ok(key(entry).starts_with(prefix))))
            .take(count)
            .try_collect()
            .await
    }
}

/// The token is the last key of the page, so it works with any adapter of the same prefix.
#[async_trait]
impl PaginatedListStore for Adapter {
    async fn list_paginated(
        &self,
        prefix: Option<&str>,
        options: PaginatedListOptions,
    ) -> Result<PaginatedListResult> {
        let size = options.max_keys.unwrap_or(DEFAULT_PAGE).max(1);
        let prefix = prefix.unwrap_or_default();
        let entries = self.first_entries(prefix, &options, size.saturating_add(1));
        let failed = |error| to_peer(error, &Path::from(prefix));
        let mut entries = entries.await.map_err(failed)?;
        let has_more = entries.len() > size;
        entries.truncate(size);
        let last = entries.last().filter(|_| has_more);
        Ok(PaginatedListResult {
            page_token: last.map(|last| relative(&self.root, &last.location).to_owned()),
            result: self.list_result(entries).map_err(failed)?,
        })
    }
}

/// Leaving out what may hold data would give the caller part of a table as the whole.
fn path_of(root: &Location, entry: &Entry) -> storage_io::Result<Option<Path>> {
    let key = relative(root, &entry.location);
    let path = match key.strip_suffix('/') {
        Some(folder) => folder_path(folder),
        None => exact_path(key),
    };
    if path.is_none() && entry.metadata.as_ref().is_none_or(|found| found.size > 0) {
        let why = "this key is no `object_store` path; rename it, or list with the handle";
        let error = Error::new(ErrorKind::InvalidLocation, why).during(Operation::List);
        return Err(error.at(&entry.location));
    }
    Ok(path)
}

/// The folder with an empty name would pass for the root.
fn folder_path(name: &str) -> Option<Path> {
    exact_path(name).filter(|_| !name.is_empty())
}

/// The handle lists only what is inside the folder that it was asked for.
fn relative<'a>(root: &Location, inside: &'a Location) -> &'a str {
    &inside.key()[root.key().len()..]
}

/// Text that sorts a little before `name`, to start a listing after.
fn just_below(name: &str) -> String {
    let mut below = name.to_owned();
    let previous = below
        .pop()
        .and_then(|last| char::from_u32((last as u32).checked_sub(1)?));
    below.extend(previous.filter(|c| c.is_alphanumeric()));
    below
}
