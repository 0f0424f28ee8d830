//! What a listing asks of a backend, and what it gets.

use crate::{Error, Metadata, Result};

/// The most rows in a page that [`ListPage::from_sorted`] makes.
const PAGE_ROWS: usize = 1000;

/// The options of one page of a listing.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ListRequest {
    /// Whether to list every level. If not, deeper keys are folded into [`ListEntry::Prefix`].
    pub recursive: bool,
    /// A whole key, which need not exist. The handle drops what is not after it, so a backend
    /// may ignore this.
    pub start_after: Option<String>,
    /// The previous page's [`ListPage::next`].
    pub token: Option<String>,
    /// How many more requests the handle may soon have in flight. A backend may open connections
    /// for them meanwhile.
    pub spare_connections: usize,
    /// Whether the listing feeds a delete. A backend with links or real directories then follows
    /// no link, and lists both as [`ListEntry::Marker`].
    pub for_delete: bool,
    /// How the names in the folder must start. It holds no `/`. The handle drops other rows, so a
    /// backend may ignore this.
    pub name_start: String,
}

impl ListRequest {
    /// What every wanted key starts with, in the folder whose key is `prefix`.
    pub fn key_start(&self, prefix: &str) -> String {
        [prefix, &self.name_start].concat()
    }
}

/// One row of a page. Keys are whole, not relative to the prefix.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ListEntry {
    /// An object. The handle takes one whose key ends in `/` for a marker.
    Object(String, Metadata),
    /// A folder in a listing of one level. The key ends in `/`.
    Prefix(String),
    /// Something that is no object, but goes when its prefix is deleted: a folder marker, a real
    /// directory or a link. The handle deletes markers last, the deepest first.
    Marker(String),
}

impl ListEntry {
    /// The whole key.
    pub fn key(&self) -> &str {
        match self {
            Self::Object(key, _) | Self::Prefix(key) | Self::Marker(key) => key,
        }
    }
}

/// One page of a listing.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ListPage {
    /// The rows, in any order. With [`OrderedList`](crate::Capability::OrderedList), all come
    /// after those of earlier pages. There may be none even though more pages follow.
    pub entries: Vec<ListEntry>,
    /// The token for the next page, if there is one.
    pub next: Option<String>,
    /// An error for each thing in this page's stretch that may hold data but has no row, such as a
    /// file whose name is no key. The handle gives them after the listing's last row.
    pub left_out: Vec<Error>,
}

impl ListPage {
    /// A page, followed by another if `next` is given.
    pub fn new(entries: Vec<ListEntry>, next: Option<String>) -> Self {
        Self {
            entries,
            next,
            left_out: Vec::new(),
        }
    }

    /// The page that `request` asks for under the key `prefix`, for a store that keeps its keys in
    /// byte order. This does the folders, `name_start`, `start_after` and the token.
    ///
    /// `seek` gives the first object whose key is equal to or greater than its argument, which
    /// always starts with `prefix`.
    ///
    /// ```
    /// use storage_core::{ListPage, ListRequest, Metadata};
    ///
    /// let keys = ["t/a", "t/b/1", "t/b/2", "t/c", "u"];
    /// let page = ListPage::from_sorted("t/", &ListRequest::default(), |from| {
    ///     let key = keys.into_iter().find(|key| *key >= from);
    ///     Ok(key.map(|key| (key.to_owned(), Metadata::new(0))))
    /// })?;
    /// assert!(page.entries.iter().map(|row| row.key()).eq(["t/a", "t/b/", "t/c"]));
    /// # Ok::<(), storage_core::Error>(())
    /// ```
    pub fn from_sorted(
        prefix: &str,
        request: &ListRequest,
        mut seek: impl FnMut(&str) -> Result<Option<(String, Metadata)>>,
    ) -> Result<Self> {
        let folder_of = |key: &str| {
            let slash = key.strip_prefix(prefix)?.find('/');
            let slash = slash.filter(|_| !request.recursive)?;
            Some(key[..prefix.len() + slash].to_owned())
        };
        let start = request.token.as_ref().max(request.start_after.as_ref());
        let start = start.map_or("", String::as_str).max(prefix);
        let (wanted, mut entries) = (request.key_start(prefix), Vec::new());
        while start.starts_with(prefix) {
            let after = entries.last().map_or(start, ListEntry::key);
            // `0` follows `/`, so `d0` is the first key past everything in the folder `d/`.
            let from = folder_of(after).map_or_else(|| format!("{after}\0"), |folder| folder + "0");
            let found = seek(from.as_str().max(&wanted))?;
            let Some((key, metadata)) = found.filter(|(key, _)| key.starts_with(&wanted)) else {
                break;
            };
            if entries.len() == PAGE_ROWS {
                let next = after.to_owned();
                return Ok(Self::new(entries, Some(next)));
            }
            entries.push(match folder_of(&key) {
                Some(folder) => ListEntry::Prefix(folder + "/"),
                None => ListEntry::Object(key, metadata),
            });
        }
        Ok(Self::new(entries, None))
    }
}
