//! Listing: the options, and the rows that users see.

mod lister;
mod radix;
mod segment;
mod split_points;

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
pub(crate) use lister::Lister;
use storage_core::{
    Capability, Error, ErrorKind, ListEntry, ListRequest, Location, Metadata, Result,
};
use tokio::time::Instant;
use tracing::Instrument;

use crate::call::Call;

/// An object or a folder in a listing.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Where it is, spelled like the prefix that was listed. A folder's key ends in `/`.
    pub location: Location,
    /// An object's size, time and version, without its attributes. A folder has none.
    pub metadata: Option<Metadata>,
}

impl Entry {
    /// Whether this is a folder.
    pub fn is_prefix(&self) -> bool {
        self.metadata.is_none()
    }
}

/// A listing, from [`Storage::list`](crate::Storage::list). It is a stream of entries; await it
/// to have them all at once.
///
/// By default it covers one level, in any order. It is no snapshot: what is written or deleted
/// meanwhile may or may not show.
///
/// What may hold data but cannot be listed, such as a file whose name is no key or a folder that
/// may not be read, is an error. The stream gives every entry first, and then an error for each.
#[must_use = "a listing does nothing until it is polled or awaited"]
pub struct List {
    options: Options,
    entries: Option<BoxStream<'static, Result<Entry>>>,
}

#[derive(Debug, Clone)]
struct Options {
    call: Call,
    recursive: bool,
    start_after: Option<String>,
    ordered: bool,
    name_start: String,
}

impl List {
    pub(crate) fn new(call: Call) -> Self {
        let options = Options {
            call,
            recursive: false,
            start_after: None,
            ordered: false,
            name_start: String::new(),
        };
        Self {
            options,
            entries: None,
        }
    }

    /// Lists the objects at every level, and no folders.
    pub fn recursive(mut self) -> Self {
        self.options.recursive = true;
        self
    }

    /// Lists only the keys that sort after `relative_key`, which is relative to the prefix and
    /// need not exist.
    pub fn start_after(mut self, relative_key: impl Into<String>) -> Self {
        self.options.start_after = Some(relative_key.into());
        self
    }

    /// Lists only the names in the folder that start with `text`, and all in such folders if
    /// recursive. The clouds list nothing else. A `/` in `text` is `InvalidLocation`.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// storage.write("mem://lake/logs/2025-12-31", "").await?;
    /// storage.write("mem://lake/logs/2026-01-01", "").await?;
    /// let this_year = storage.list("mem://lake/logs").starting_with("2026-").await?;
    /// assert_eq!(this_year.len(), 1);
    /// # Ok(()) }
    /// ```
    pub fn starting_with(mut self, text: impl Into<String>) -> Self {
        self.options.name_start = text.into();
        self
    }

    /// Gives the entries in the byte order of their keys. As a stream, this lists one page at a
    /// time, and holds the whole listing in memory if the store does not list in order.
    pub fn ordered(mut self) -> Self {
        self.options.ordered = true;
        self
    }
}

impl Stream for List {
    type Item = Result<Entry>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { options, entries } = self.get_mut();
        let entries = entries.get_or_insert_with(|| options.clone().entries());
        entries.poll_next_unpin(cx)
    }
}

impl IntoFuture for List {
    type Output = Result<Vec<Entry>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        // With all in memory anyway, it is faster to list in parallel and sort.
        let ordered = std::mem::take(&mut self.options.ordered);
        Box::pin(async move {
            let mut entries: Vec<Entry> = self.try_collect().await?;
            if ordered {
                entries.sort_by(|a, b| a.location.key().cmp(b.location.key()));
            }
            Ok(entries)
        })
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("List").field(&self.options).finish()
    }
}

impl Options {
    fn entries(self) -> BoxStream<'static, Result<Entry>> {
        let (started, span) = (Instant::now(), self.call.span());
        let pages = span.in_scope(|| self.pages());
        let pages = stream::unfold(Some((pages, self.call)), move |state| {
            let next = async move {
                let (pages, call) = state?;
                let errors = match pages {
                    Ok(mut pages) => match pages.next().await {
                        Ok(Some(page)) => {
                            let page: Vec<_> = page.into_iter().map(Ok).collect();
                            return Some((page, Some((Ok(pages), call))));
                        }
                        ended => pages
                            .lister
                            .left_out
                            .into_iter()
                            .chain(ended.err())
                            .collect(),
                    },
                    Err(error) => vec![error],
                };
                call.finished(started, errors.last());
                let errors = errors.into_iter().map(|error| Err(call.label(error)));
                Some((errors.collect(), None))
            };
            next.instrument(span.clone())
        });
        pages.flat_map(stream::iter).fuse().boxed()
    }

    fn pages(&self) -> Result<Pages> {
        let target = self.call.folder()?;
        target.require(Capability::List, "listing")?;
        let prefix = target.location.clone();
        let mut request = ListRequest::default();
        request.recursive = self.recursive;
        request.name_start.clone_from(&self.name_start);
        if self.name_start.contains('/') {
            let why = "the start of a name holds no `/`; list the folder that the name is in";
            return Err(Error::new(ErrorKind::InvalidLocation, why));
        }
        let start_after = self.start_after.as_ref().filter(|key| !key.is_empty());
        request.start_after = start_after.map(|key| format!("{}{key}", prefix.key()));
        Ok(Pages {
            lister: Lister::new(target, request, !self.ordered),
            prefix,
            ordered: self.ordered,
            last_given: None,
        })
    }
}

struct Pages {
    lister: Lister,
    prefix: Location,
    ordered: bool,
    last_given: Option<Location>,
}

impl Pages {
    async fn next(&mut self) -> Result<Option<Vec<Entry>>> {
        let Some(mut rows) = self.lister.next_page().await? else {
            return Ok(None);
        };
        if self.ordered {
            while !self.lister.is_ordered()
                && let Some(more) = self.lister.next_page().await?
            {
                rows.extend(more);
            }
            rows.sort_by(|a, b| a.key().cmp(b.key()));
        }
        let entries = rows.into_iter().filter_map(|row| {
            let (key, metadata) = match row {
                ListEntry::Object(key, metadata) => (key, Some(metadata)),
                ListEntry::Prefix(key) => (key, None),
                _ => return None,
            };
            let location = self.prefix.with_key(key);
            Some(Entry { location, metadata })
        });
        let entries: Vec<Entry> = entries.collect();
        if self.ordered
            && let (Some(first), Some(last)) = (entries.first(), entries.last())
        {
            let before = self.last_given.replace(last.location.clone());
            if before.is_some_and(|before| before >= first.location) {
                let why = "the store stopped listing in key order; await the listing to sort it";
                return Err(Error::new(ErrorKind::Corrupt, why).not_applied());
            }
        }
        Ok(Some(entries))
    }
}
