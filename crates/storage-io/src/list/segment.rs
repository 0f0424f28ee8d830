//! Paging through one stretch of keys, and noticing when the paging will never end.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use storage_core::{Error, ErrorKind, ListEntry, ListPage, Result};

/// A store may send empty pages while it skips deleted keys, but not without end.
const MAX_EMPTY_PAGES: u32 = 10_000;

/// The keys after `after`, up to and including `until`.
pub(super) struct Segment {
    pub(super) after: Option<String>,
    pub(super) until: Option<String>,
    pub(super) token: Option<String>,
    /// The greatest key of the pages so far.
    pub(super) reached: Option<String>,
    /// Where it could be cut, in order and about a page apart.
    pub(super) points: Vec<String>,
    /// How many requests, one after another, led to its present one.
    pub(super) round: u64,
    /// Digests of the tokens and pages so far.
    seen: HashSet<u64>,
    /// Digests of the keys on the last page that had any.
    last_page: HashSet<u64>,
    empty_pages: u32,
}

impl Segment {
    pub(super) fn new(after: Option<String>, until: Option<String>) -> Self {
        Self {
            after,
            until,
            token: None,
            reached: None,
            points: Vec::new(),
            round: 0,
            seen: HashSet::new(),
            last_page: HashSet::new(),
            empty_pages: 0,
        }
    }

    /// Moves on to the page after `greatest`, and keeps the points that still lie ahead.
    pub(super) fn go_on(&mut self, greatest: Option<String>) {
        self.reached = greatest.or(self.reached.take());
        self.round += 1;
        let mut points = std::mem::take(&mut self.points);
        points.retain(|point| self.holds(point) && Some(point) > self.reached.as_ref());
        points.retain(|point| Some(point) != self.until.as_ref());
        points.sort_unstable();
        points.dedup();
        self.points = points;
    }

    /// How much a cut would help. Nothing is known of what follows the last segment.
    pub(super) fn weight(&self) -> usize {
        self.points.len() * if self.until.is_none() { 3 } else { 1 }
    }

    /// Gives up what lies after its middle point.
    pub(super) fn cut(&mut self) -> Option<Self> {
        let points = self
            .points
            .split_off((self.points.len() / 2 + 1).min(self.points.len()));
        let middle = self.points.pop()?;
        let until = self.until.replace(middle.clone());
        Some(Self {
            points,
            round: self.round,
            ..Self::new(Some(middle), until)
        })
    }

    /// Whether it starts where `other` ends, and has had no page.
    pub(super) fn is_untouched_after(&self, other: &Self) -> bool {
        self.after == other.until && self.seen.is_empty()
    }

    pub(super) fn holds(&self, key: &str) -> bool {
        self.after.as_deref().is_none_or(|after| key > after)
            && self.until.as_deref().is_none_or(|until| key <= until)
    }

    /// Whether `key` is past the end, but a store that walks directories would list it before
    /// the end, and so never in the next segment.
    pub(super) fn may_lose(&self, key: &str) -> bool {
        let until = self.until.as_deref();
        until.is_some_and(|until| key > until && key.split('/').lt(until.split('/')))
    }

    /// Takes the page's token, unless the store is going round in circles. Drops the rows that
    /// the page before had too.
    pub(super) fn advance(&mut self, page: &mut ListPage) -> Result<()> {
        let endless = |why| Err(Error::new(ErrorKind::Corrupt, why).not_applied());
        self.token = page.next.take().filter(|token| !token.is_empty());
        if let Some(token) = &self.token
            && !self.seen.insert(digest(token))
        {
            return endless("the store repeated a page token".to_owned());
        }
        match (page.entries.first(), page.entries.last()) {
            (Some(first), Some(last)) => {
                self.empty_pages = 0;
                if !self.seen.insert(digest((first.key(), last.key()))) {
                    return endless("the store repeated a page".to_owned());
                }
                let before = std::mem::take(&mut self.last_page);
                page.entries.retain(|row| {
                    let row = row_digest(row);
                    self.last_page.insert(row) && !before.contains(&row)
                });
            }
            _ => self.empty_pages += 1,
        }
        if self.empty_pages > MAX_EMPTY_PAGES {
            return endless(format!(
                "the store sent over {MAX_EMPTY_PAGES} empty pages in a row"
            ));
        }
        Ok(())
    }

    /// Whether the page is sorted, and comes after the earlier ones. Stores list objects and
    /// folders apart, so each is checked alone.
    pub(super) fn keeps_order(&self, page: &ListPage) -> bool {
        let is_folder = |entry: &&ListEntry| matches!(entry, ListEntry::Prefix(_));
        let folders = page.entries.iter().filter(is_folder).map(ListEntry::key);
        let objects = page
            .entries
            .iter()
            .filter(|e| !is_folder(e))
            .map(ListEntry::key);
        let reached = self.reached.as_deref().into_iter();
        reached.clone().chain(folders).is_sorted() && reached.chain(objects).is_sorted()
    }
}

/// A folder and its marker have one key.
pub(super) fn row_digest(row: &ListEntry) -> u64 {
    digest((row.key(), matches!(row, ListEntry::Prefix(_))))
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
