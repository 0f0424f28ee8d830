//! Fetching the pages of a listing, several at a time once it proves long.
//!
//! The keys are divided into segments, each with one request in flight. A segment is cut only
//! after a page that has more behind it. Each page of keys kept pays for two requests, and a cut
//! is made only if it is paid for, so a listing never takes more than twice its serial requests.
//! If the store then turns out not to list in key order, the listing starts again as one segment,
//! and leaves out the rows that it has given.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use storage_core::{Capability, Error, ErrorKind, ListEntry, ListPage, ListRequest, Result};
use tokio_util::task::AbortOnDropHandle;

use super::segment::{Segment, row_digest};
use super::split_points::{self, FIRST_REACH};
use crate::request::{Lane, Replay, Target, joined, spawn};

/// A store that has listed so many keys in order is taken to keep it, and the 32 MiB that would
/// let the listing start again are freed.
const MAX_REMEMBERED: usize = 4 << 20;

pub(crate) struct Lister {
    target: Target,
    request: Arc<ListRequest>,
    running: FuturesUnordered<AbortOnDropHandle<Result<(Segment, ListPage)>>>,
    may_split: bool,
    is_ordered: bool,
    is_split: bool,
    /// Digests of the rows given, while the listing may have to start again.
    given: Option<Vec<u64>>,
    /// Those given before it did, sorted.
    given_before: Vec<u64>,
    requests: usize,
    /// The keys that there are at least. A short page with more behind it counts as a full one.
    keys_proved: usize,
    page_size: usize,
    /// What may hold data, and had no row in the pages so far.
    pub(crate) left_out: Vec<Error>,
}

impl Lister {
    pub(crate) fn new(target: Target, request: ListRequest, may_split: bool) -> Self {
        let is_ordered = target.has(Capability::OrderedList);
        // A cut inside a folder would fold that folder into two pages.
        let may_split = may_split
            && request.recursive
            && is_ordered
            && target.has(Capability::StartAfter)
            && target.has(Capability::Remote);
        let mut lister = Self {
            target,
            request: Arc::new(request),
            running: FuturesUnordered::new(),
            may_split,
            is_ordered,
            is_split: false,
            given: may_split.then(Vec::new),
            given_before: Vec::new(),
            requests: 0,
            keys_proved: 0,
            page_size: 1,
            left_out: Vec::new(),
        };
        lister.fetch_from_start();
        lister
    }

    /// Whether one request has brought the whole listing.
    pub(crate) fn was_one_page(&self) -> bool {
        self.requests == 1
    }

    /// Whether the store has listed in key order so far.
    pub(crate) fn is_ordered(&self) -> bool {
        self.is_ordered
    }

    /// Some of the rows, each of which comes once. There may be none though more follow.
    pub(crate) async fn next_page(&mut self) -> Result<Option<Vec<ListEntry>>> {
        let Some((mut segment, mut page)) = self.running.next().await.map(joined).transpose()?
        else {
            return Ok(None);
        };
        let listed = page.entries.len();
        segment.advance(&mut page)?;
        self.check(&segment, &page)?;
        let may_lose = |row: &ListEntry| segment.may_lose(row.key());
        if self.is_split && (!self.is_ordered || page.entries.iter().any(may_lose)) {
            self.start_again()?;
            return Ok(Some(Vec::new()));
        }
        let greatest = page.entries.iter().map(ListEntry::key).max();
        let greatest = greatest.map(str::to_owned);
        let is_past_end = segment.until.is_some() && greatest >= segment.until;
        self.page_size = self.page_size.max(listed);

        self.left_out.append(&mut page.left_out);
        let mut rows = page.entries;
        let fresh = rows.len();
        rows.retain(|row| segment.holds(row.key()));
        let goes_on = segment.token.is_some() && !is_past_end;
        let is_full = goes_on && rows.len() == fresh;
        self.keys_proved += if is_full { self.page_size } else { rows.len() };
        if goes_on {
            if listed == self.page_size {
                self.split(&mut segment, &rows);
            }
            segment.reached = greatest.or(segment.reached.take());
            self.fetch(segment);
        }
        if !self.given_before.is_empty() {
            rows.retain(|row| self.given_before.binary_search(&row_digest(row)).is_err());
        }
        if let Some(given) = &mut self.given {
            given.extend(rows.iter().map(row_digest));
            self.given.take_if(|given| given.len() > MAX_REMEMBERED);
        }
        for row in &mut rows {
            if let ListEntry::Object(key, metadata) = row
                && key.ends_with('/')
            {
                if metadata.size > 0 && !self.request.for_delete {
                    let why =
                        "it holds data but is left out, as a key with a last `/` names a folder";
                    let error = Error::new(ErrorKind::InvalidLocation, why);
                    self.left_out
                        .push(error.at(&self.target.location.with_key(&*key)));
                }
                *row = ListEntry::Marker(std::mem::take(key));
            }
        }
        Ok(Some(rows))
    }

    /// Stops trusting what the store shows to be untrue.
    fn check(&mut self, segment: &Segment, page: &ListPage) -> Result<()> {
        let mut keys = page.entries.iter().map(ListEntry::key);
        let prefix = self.target.location.key();
        // Deleting such a key would reach outside the folder.
        let is_foreign =
            |row: &ListEntry| !row.key().starts_with(prefix) && !is_own_marker(row, prefix);
        if page.entries.iter().any(is_foreign) {
            return Err(corrupt("the store listed a key outside the prefix"));
        }
        if keys.any(|key| Some(key) <= segment.after.as_deref()) {
            self.may_split = false;
        }
        if self.is_ordered && !segment.keeps_order(page) {
            self.is_ordered = false;
            self.may_split = false;
        }
        Ok(())
    }

    fn start_again(&mut self) -> Result<()> {
        let Some(given) = self.given.take() else {
            return Err(corrupt("the store stopped listing in key order"));
        };
        self.given_before = given;
        self.given_before.sort_unstable();
        (self.is_split, self.may_split) = (false, false);
        self.running.clear();
        self.fetch_from_start();
        Ok(())
    }

    fn fetch_from_start(&mut self) {
        let after = self.request.start_after.clone();
        self.fetch(Segment::new(after, None, FIRST_REACH));
    }

    fn split(&mut self, segment: &mut Segment, rows: &[ListEntry]) {
        // Nothing is listed yet beyond the last segment, so the key that follows it is a new one.
        let keys = self.keys_proved + usize::from(segment.until.is_none());
        let paid_for = 2 * keys.div_ceil(self.page_size);
        let affordable = paid_for.saturating_sub(self.requests + 1);
        let room = self
            .target
            .store
            .concurrency()
            .saturating_sub(self.running.len() + 1);
        if !self.may_split || affordable.min(room) == 0 {
            return;
        }
        let keys: Vec<&str> = rows.iter().map(ListEntry::key).collect();
        let prefix = self.target.location.key();
        for upper in split_points::cut(segment, prefix, &keys, affordable.min(room)) {
            self.is_split = true;
            self.fetch(upper);
        }
    }

    fn fetch(&mut self, segment: Segment) {
        self.requests += 1;
        let target = self.target.clone();
        let mut request = ListRequest::clone(&self.request);
        request.start_after.clone_from(&segment.after);
        request.token.clone_from(&segment.token);
        let lane = match self.is_split {
            true => Lane::Bulk,
            false => Lane::Single,
        };
        let page = async move {
            let attempt = || target.backend().list(&target.location, &request);
            let page = target.request(Replay::Harmless, lane, 0, attempt).await?;
            Ok((segment, page))
        };
        // Fetched while the caller is busy with the page before, and finished even if it never
        // comes back, to give up the connection.
        self.running.push(spawn(page));
    }
}

/// A real directory, or a link, is listed under its own name, which has no last slash.
fn is_own_marker(row: &ListEntry, prefix: &str) -> bool {
    matches!(row, ListEntry::Marker(key) if prefix.strip_suffix('/') == Some(key))
}

fn corrupt(why: &str) -> Error {
    Error::new(ErrorKind::Corrupt, why).not_applied()
}
