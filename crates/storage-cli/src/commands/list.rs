//! `ls` and `stat`.

use std::fmt::{self, Display};

use futures::StreamExt;
use jiff::Timestamp;
use serde::Serialize;
use storage_bundle::sync::Filter;
use storage_bundle::{Attributes, Capability, ErrorKind, Location, Metadata, Storage, Version};

use super::Outcome;
use crate::args::Ls;
use crate::failure::Failure;
use crate::hints;
use crate::locate::locate;
use crate::output::Output;

/// The most rows of a parallel listing that are held back, to be printed in key order.
const MAX_SORTED: usize = 200_000;

#[derive(Serialize)]
struct Row<'a> {
    location: &'a Location,
    size: Option<u64>,
    modified: Option<String>,
    version: Option<&'a Version>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    prefix: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    attributes: Option<&'a Attributes>,
}

impl<'a> Row<'a> {
    /// A folder has no metadata.
    fn new(location: &'a Location, metadata: Option<&'a Metadata>) -> Self {
        let modified = metadata.and_then(|metadata| Timestamp::try_from(metadata.modified?).ok());
        Self {
            location,
            size: metadata.map(|metadata| metadata.size),
            // Whole seconds, as a store's listing and its stat agree no further.
            modified: modified.map(|time| format!("{time:.0}")),
            version: metadata.and_then(|metadata| metadata.version.as_ref()),
            prefix: metadata.is_none(),
            attributes: metadata.map(|m| &m.attributes).filter(|a| !a.is_empty()),
        }
    }
}

impl Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let modified = self.modified.as_deref().unwrap_or("-");
        let size = self.size.map_or("-".to_owned(), |size| size.to_string());
        write!(f, "{modified:<20} {size:>13}  {}", self.location)
    }
}

pub(super) async fn ls(storage: &Storage, ls: Ls, output: &Output) -> Outcome {
    let at = locate(&ls.url)?;
    if ls.url.ends_with("://") && at.to_path().is_err() {
        return buckets(storage, &at, &ls, output).await;
    }
    let filter = ls.globs.filter(std::slice::from_ref(&at))?;
    if print_folder(storage, &at, "", &filter, &ls, output).await? || ls.start_after.is_some() {
        return Ok(());
    }
    let name_at = at.key().rfind('/').map_or(0, |slash| slash + 1);
    let (folder, name) = at.key().split_at(name_at);
    if let Some(start) = name.strip_suffix('*')
        && !matches!(storage.exists(&at).await, Ok(true))
        && print_folder(storage, &at.with_key(folder), start, &filter, &ls, output).await?
    {
        return Ok(());
    }
    if let Some(metadata) = object_or_warning(storage, "ls -r", &at).await? {
        let row = Row::new(&at, Some(&metadata));
        output.row(&row, &row);
    }
    Ok(())
}

async fn buckets(storage: &Storage, root: &Location, ls: &Ls, output: &Output) -> Outcome {
    if ls.recursive || ls.start_after.is_some() || !ls.globs.is_empty() {
        return Err(Failure::usage(
            "a list of buckets takes no options; name a bucket",
        ));
    }
    for bucket in storage.list_buckets(root.scheme()).await? {
        let row = Row::new(&bucket, None);
        output.row(&row, &row);
    }
    Ok(())
}

/// For a location with nothing in it. As in a shell, an object stands for itself.
pub(super) async fn object_or_warning(
    storage: &Storage,
    verb: &str,
    at: &Location,
) -> Outcome<Option<Metadata>> {
    use ErrorKind::{InvalidLocation, NotFound, PermissionDenied};
    if !at.is_prefix() {
        match storage.stat(at).await {
            // Keys that may only list cannot ask; that is no failure.
            Err(e) if matches!(e.kind(), NotFound | PermissionDenied | InvalidLocation) => {}
            found => return Ok(Some(found?)),
        }
    }
    hints::warn_of_nothing("no objects are at", verb, at);
    Ok(None)
}

/// Gives whether the folder has anything whose name has this `start`.
async fn print_folder(
    storage: &Storage,
    at: &Location,
    start: &str,
    filter: &Filter,
    ls: &Ls,
    output: &Output,
) -> Outcome<bool> {
    let mut listing = storage.list(at).starting_with(start);
    if ls.recursive {
        listing = listing.recursive();
    }
    // Only a listing in any order is fetched in parallel.
    let is_parallel =
        ls.recursive && !ls.ordered && storage.capabilities(at)?.has(Capability::Remote);
    if !is_parallel {
        listing = listing.ordered();
    }
    if let Some(key) = &ls.start_after {
        listing = listing.start_after(key);
    }
    let most_held = if is_parallel { MAX_SORTED } else { 0 };
    // Each line is made while later pages are on their way.
    let (mut held, mut errors, mut count) = (Vec::new(), Vec::new(), 0);
    let print = |held: &mut Vec<(Location, String)>| {
        held.sort_by(|a, b| a.0.key().cmp(b.0.key()));
        held.drain(..)
            .for_each(|(_, line)| output.bytes(line.as_bytes()));
    };
    while output.is_open()
        && let Some(entry) = listing.next().await
    {
        let Ok(entry) = entry.map_err(|error| errors.push(error)) else {
            continue;
        };
        count += 1;
        if filter.admits(entry.location.key_within(at.key()).unwrap_or_default()) {
            let row = Row::new(&entry.location, entry.metadata.as_ref());
            let line = output.format(&row, &row);
            held.push((entry.location, line));
        }
        if count >= most_held {
            print(&mut held);
        }
    }
    print(&mut held);
    if let Some(last) = errors.pop() {
        for error in errors {
            output.failure(&error.into());
        }
        return Err(last.into());
    }
    Ok(count > 0)
}

pub(super) async fn stat(storage: &Storage, url: &str, output: &Output) -> Outcome {
    let at = locate(url)?;
    let metadata = storage.stat(&at).await?;
    let row = Row::new(&at, Some(&metadata));
    if output.is_json() {
        output.row(&row, "");
        return Ok(());
    }
    let attributes = metadata.attributes.clone();
    let fields = [
        ("location", Some(at.to_string())),
        ("size", Some(metadata.size.to_string())),
        ("modified", row.modified),
        ("version", row.version.map(Version::to_string)),
        ("content-type", attributes.content_type),
        ("content-encoding", attributes.content_encoding),
        ("content-disposition", attributes.content_disposition),
        ("content-language", attributes.content_language),
        ("cache-control", attributes.cache_control),
    ];
    for (name, value) in fields {
        if let Some(value) = value {
            output.line(format_args!("{name}: {value}"));
        }
    }
    for (name, value) in attributes.user {
        output.line(format_args!("metadata.{name}: {value}"));
    }
    Ok(())
}
