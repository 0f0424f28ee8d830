//! Reading commits that have landed.

use std::ops::{Bound, RangeBounds, RangeInclusive};
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use storage_io::{Error, ErrorKind, Result, WriteId};

use super::head::BROKEN_LINK;
use super::store::PARALLEL_READS;
use super::{Inner, Log, LogHead};
use crate::{Commit, Entry, State};

type Entries<S> = Vec<Arc<Entry<<S as State>::Change>>>;

impl<S: State> Inner<S> {
    pub(super) async fn history(
        &self,
        head: &LogHead<S>,
        after: u64,
    ) -> Result<Option<Entries<S>>> {
        self.entries(head, after.saturating_add(1)..=head.version())
            .await
    }

    /// The entries of `versions`, none of which is past `head`, or `None` if one has expired.
    pub(super) async fn entries(
        &self,
        head: &LogHead<S>,
        versions: RangeInclusive<u64>,
    ) -> Result<Option<Entries<S>>> {
        let (first, last) = versions.into_inner();
        if first > last {
            return Ok(Some(Vec::new()));
        }
        if first < self.store.known_boundary() {
            return Ok(None);
        }
        let not_in_memory = head.version() - head.recent.size() as u64;
        let mut entries = Vec::new();
        if first <= not_in_memory {
            let stored = first..=last.min(not_in_memory);
            let found = self.store.entries_before_gap(stored.clone()).await?;
            if first < self.store.boundary().await? {
                return Ok(None);
            }
            let next = first + found.len() as u64;
            if stored.contains(&next) {
                return Err(self.store.bad_entry(next, "is missing"));
            }
            entries.extend(found.into_iter().map(Arc::new));
        }
        entries.extend(
            head.recent
                .range(first..=last)
                .map(|(_, entry)| entry.clone()),
        );

        if let Some(pair) = entries
            .windows(2)
            .find(|pair| pair[1].parent != Some(pair[0].id))
        {
            return Err(self.store.bad_entry(pair[1].version, BROKEN_LINK));
        }
        if last == head.version() && entries.last().map(|e| e.id) != head.snapshot.entry_id() {
            return Err(self.store.bad_entry(last, "has been replaced"));
        }
        Ok(Some(entries))
    }

    pub(super) fn expired(&self, version: u64) -> Error {
        let oldest = self.store.known_boundary();
        let why = format!("version {version} has expired; the oldest is {oldest}");
        Error::new(ErrorKind::NotFound, why).at(&self.store.layout().table)
    }
}

impl<S: State> Log<S> {
    /// The commits of `versions` that have landed when the stream is first polled, oldest first.
    ///
    /// A range with no start begins at the oldest version that has not expired. Reaching one that
    /// has expired is `NotFound`. The stream ends after an error.
    pub fn commits(
        &self,
        versions: impl RangeBounds<u64>,
    ) -> BoxStream<'static, Result<Commit<S::Change>>> {
        let next = match versions.start_bound() {
            Bound::Included(&first) => Some(first.max(1)),
            Bound::Excluded(&after) => Some(after.saturating_add(1)),
            Bound::Unbounded => None,
        };
        let last = match versions.end_bound() {
            Bound::Included(&last) => last,
            Bound::Excluded(&end) => end.saturating_sub(1),
            Bound::Unbounded => u64::MAX,
        };
        self.stream(next, last, None)
    }

    /// Every commit after the version `after`, as it lands. When there is none, the stream looks
    /// again each `poll`. It ends only after an error, such as `NotFound` if expiry overtakes it.
    pub fn watch(
        &self,
        after: u64,
        poll: Duration,
    ) -> BoxStream<'static, Result<Commit<S::Change>>> {
        self.stream(Some(after.saturating_add(1)), u64::MAX, Some(poll))
    }

    fn stream(
        &self,
        next: Option<u64>,
        last: u64,
        poll: Option<Duration>,
    ) -> BoxStream<'static, Result<Commit<S::Change>>> {
        let cursor = Cursor {
            log: self.0.clone(),
            head: None,
            next,
            last,
            previous: None,
            poll,
        };
        let pages = stream::try_unfold(cursor, |mut cursor| async {
            let page = cursor.page().await?;
            Ok::<_, Error>(page.map(|commits| (stream::iter(commits).map(Ok), cursor)))
        });
        pages.try_flatten().boxed()
    }
}

struct Cursor<S: State> {
    log: Arc<Inner<S>>,
    head: Option<LogHead<S>>,
    /// `None` stands for the oldest version.
    next: Option<u64>,
    last: u64,
    previous: Option<WriteId>,
    poll: Option<Duration>,
}

impl<S: State> Cursor<S> {
    async fn page(&mut self) -> Result<Option<Vec<Commit<S::Change>>>> {
        loop {
            let head = match &mut self.head {
                Some(head) => head,
                unread => unread.insert(self.log.latest().await?),
            };
            let first = self.next.unwrap_or(self.log.store.known_boundary().max(1));
            let page_end = first.saturating_add(PARALLEL_READS as u64 - 1);
            let last = page_end.min(self.last).min(head.version());
            if first > last {
                let Some(poll) = self.poll else {
                    return Ok(None);
                };
                tokio::time::sleep(poll).await;
                self.head = None;
                continue;
            }
            let entries = match self.log.entries(head, first..=last).await? {
                Some(entries) => entries,
                None if self.next.is_none() => {
                    self.head = None;
                    continue;
                }
                None => return Err(self.log.expired(first)),
            };
            if self.previous.is_some() && self.previous != entries.first().and_then(|e| e.parent) {
                return Err(self.log.store.bad_entry(first, BROKEN_LINK));
            }
            self.previous = entries.last().map(|entry| entry.id);
            self.next = Some(last.saturating_add(1));
            return Ok(Some(
                entries.iter().flat_map(|e| &e.commits).cloned().collect(),
            ));
        }
    }
}
