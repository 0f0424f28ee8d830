//! `ls` and `stat`.

use std::fmt::{self, Display};

use futures::StreamExt;
use jiff::Timestamp;
use serde::Serialize;
use storage_bundle::{
    Attributes, Capability, Entry, ErrorKind, Location, Metadata, Storage, Version,
};

use super::Outcome;
use crate::args::Ls;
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
    let mut listing = storage.list(&at);
    if ls.recursive {
        listing = listing.recursive();
    }
    // Only a listing in any order is fetched in parallel.
    let is_parallel =
        ls.recursive && !ls.ordered && storage.capabilities(&at)?.has(Capability::Remote);
    if !is_parallel {
        listing = listing.ordered();
    }
    if let Some(key) = &ls.start_after {
        listing = listing.start_after(key);
    }
    let print = |entry: &Entry| {
        let row = Row::new(&entry.location, entry.metadata.as_ref());
        output.row(&row, &row);
    };
    let most_held = if is_parallel { MAX_SORTED } else { 1 };
    let (mut held, mut errors) = (Vec::new(), Vec::new());
    while held.len() < most_held
        && let Some(row) = listing.next().await
    {
        match row {
            Ok(entry) => held.push(entry),
            Err(error) => errors.push(error),
        }
    }
    held.sort_by(|a, b| a.location.key().cmp(b.location.key()));
    held.iter().for_each(print);
    while output.is_open()
        && let Some(row) = listing.next().await
    {
        match row {
            Ok(entry) => print(&entry),
            Err(error) => errors.push(error),
        }
    }
    if let Some(last) = errors.pop() {
        for error in errors {
            output.failure(&error.into());
        }
        return Err(last.into());
    }
    // As in a shell, an object lists as itself. Keys that may only list cannot ask; that is no failure.
    if held.is_empty() && !at.is_prefix() && ls.start_after.is_none() {
        use ErrorKind::{InvalidLocation, NotFound, PermissionDenied};
        match storage.stat(&at).await {
            Ok(metadata) => {
                let row = Row::new(&at, Some(&metadata));
                output.row(&row, &row);
            }
            Err(e) if matches!(e.kind(), NotFound | PermissionDenied | InvalidLocation) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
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
