//! Fetching the pages of a listing, several at a time once it proves long.
//!
//! The keys are divided into segments, each with one request in flight. Each page of keys kept
//! pays for two requests, and a segment is cut only if that is paid for, so a listing never takes
//! more than twice its serial requests.
//! If the store then turns out not to list in key order, the listing starts again as one segment,
//! and leaves out the rows that it has given.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use futures::FutureExt;
use storage_core::{Capability, Error, ErrorKind, ListEntry, ListPage, ListRequest, Result};
use tokio_util::task::AbortOnDropHandle;

use super::segment::{Segment, row_digest};
use super::split_points;
use crate::request::{Lane, Replay, Target, joined, spawn};

/// A store that has listed so many keys in order is taken to keep it, and the 32 MiB that would
/// let the listing start again are freed.
const MAX_REMEMBERED: usize = 4 << 20;
/// How many pages ahead a segment looks: twice as many as have come so far, within these bounds.
const MIN_REACH: usize = 32;
const MAX_REACH: usize = 128;

pub(crate) struct Lister {
    target: Target,
    request: Arc<ListRequest>,
    /// In key order, each with the request for its next page.
    running: Vec<(Segment, AbortOnDropHandle<Result<ListPage>>)>,
    may_split: bool,
    is_ordered: bool,
    is_split: bool,
    /// Whether it was cut before the store had shown that it can start after a key.
    is_cut_on_trust: bool,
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
            running: Vec::new(),
            may_split,
            is_ordered,
            is_split: false,
            is_cut_on_trust: false,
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

    /// Cuts a listing that has had no page yet, at some of the sorted `keys`. They are about a page
    /// apart in what the folder held a while ago, which pays for the requests.
    pub(crate) fn cut_at(&mut self, keys: &[String]) {
        if !self.may_split {
            return;
        }
        let step = (keys.len() + 1).div_ceil(self.target.store.concurrency());
        for key in keys.iter().skip(step - 1).step_by(step) {
            (self.is_split, self.is_cut_on_trust) = (true, true);
            if let Some((last, _)) = self.running.last_mut() {
                last.until = Some(key.clone());
            }
            let segment = Segment::new(Some(key.clone()), None);
            let page = self.fetch(&segment);
            self.running.push((segment, page));
        }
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
        if self.running.is_empty() {
            return Ok(None);
        }
        let first_ready = poll_fn(|cx| {
            for (at, (_, page)) in self.running.iter_mut().enumerate() {
                if let Poll::Ready(page) = page.poll_unpin(cx) {
                    return Poll::Ready((at, page));
                }
            }
            Poll::Pending
        });
        let (at, page) = first_ready.await;
        let (mut segment, mut page) = (self.running.remove(at).0, joined(page)?);
        let listed = page.entries.len();
        segment.advance(&mut page)?;
        self.check(&segment, &page)?;
        let may_lose = |row: &ListEntry| segment.may_lose(row.key());
        let is_in_vain = !self.is_ordered || self.is_cut_on_trust && !self.may_split;
        if self.is_split && (is_in_vain || page.entries.iter().any(may_lose)) {
            self.start_again()?;
            return Ok(Some(Vec::new()));
        }
        // The store's last page holds all that the segments after it would bring.
        while segment.token.is_none()
            && self
                .running
                .get(at)
                .is_some_and(|(next, _)| next.is_untouched_after(&segment))
        {
            segment.until = self.running.remove(at).0.until;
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
        // Nothing is listed yet beyond the last segment, so the key that follows it is a new one.
        let keys_known = self.keys_proved + usize::from(goes_on && segment.until.is_none());
        let round = segment.round;
        if goes_on {
            // First, so that it has the connection that is open.
            let next_page = self.fetch(&segment);
            if self.may_split && listed == self.page_size {
                segment.points = self.guess_points(&segment, &rows);
            }
            segment.go_on(greatest);
            self.running.insert(at, (segment, next_page));
        }
        self.split(round, 2 * keys_known.div_ceil(self.page_size));
        if !self.request.name_start.is_empty() {
            let start = self.request.key_start(self.target.location.key());
            rows.retain(|row| row.key().starts_with(&start));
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
        let segment = Segment::new(self.request.start_after.clone(), None);
        let page = self.fetch(&segment);
        self.running.push((segment, page));
    }

    fn guess_points(&self, segment: &Segment, rows: &[ListEntry]) -> Vec<String> {
        let keys: Vec<&str> = rows.iter().map(ListEntry::key).collect();
        let prefix = &self.request.key_start(self.target.location.key());
        let reach = (2 * self.keys_proved / self.page_size).clamp(MIN_REACH, MAX_REACH);
        split_points::guess(segment, prefix, &keys, reach)
    }

    /// Cuts the longest segments. Those still in `round` are left, as their page is about to tell
    /// more.
    fn split(&mut self, round: u64, paid_for: usize) {
        while self.may_split
            && self.requests < paid_for
            && self.running.len() < self.target.store.concurrency()
        {
            let segments = self
                .running
                .iter_mut()
                .map(|(segment, _)| segment)
                .enumerate();
            let segments = segments.filter(|(_, segment)| segment.round > round);
            let longest = segments.max_by_key(|(_, segment)| segment.weight());
            let Some((at, Some(upper))) = longest.map(|(at, segment)| (at, segment.cut())) else {
                return;
            };
            self.is_split = true;
            let page = self.fetch(&upper);
            self.running.insert(at + 1, (upper, page));
        }
    }

    fn fetch(&mut self, segment: &Segment) -> AbortOnDropHandle<Result<ListPage>> {
        self.requests += 1;
        let target = self.target.clone();
        let mut request = ListRequest::clone(&self.request);
        request.start_after.clone_from(&segment.after);
        request.token.clone_from(&segment.token);
        let lane = match self.is_split {
            true => Lane::Bulk,
            false => Lane::Single,
        };
        if self.may_split {
            // The requests in flight may double with each round.
            let running = self.running.len() + 1;
            request.spare_connections =
                (running + 1).min(target.store.concurrency().saturating_sub(running));
        }
        let mut page = Box::pin(async move {
            let attempt = || target.backend().list(&target.location, &request);
            target.request(Replay::Harmless, lane, 0, attempt).await
        });
        // Started here, so that requests leave in order. It goes on while the caller is busy with
        // the page before, and finishes even if that never comes back, to give up the connection.
        match page.as_mut().now_or_never() {
            Some(page) => spawn(async { page }),
            None => spawn(page),
        }
    }
}

/// A real directory, or a link, is listed under its own name, which has no last slash.
fn is_own_marker(row: &ListEntry, prefix: &str) -> bool {
    matches!(row, ListEntry::Marker(key) if prefix.strip_suffix('/') == Some(key))
}

fn corrupt(why: &str) -> Error {
    Error::new(ErrorKind::Corrupt, why).not_applied()
}
