//! What a listing asks of a backend, and what it gets.

use crate::{Error, Metadata};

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
    /// Whether the listing feeds a delete. A backend with links or real directories then follows
    /// no link, and lists both as [`ListEntry::Marker`].
    pub for_delete: bool,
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
}
