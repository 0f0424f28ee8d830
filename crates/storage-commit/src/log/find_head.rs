//! Finding the end of the log.

use std::time::{Duration, SystemTime};

use futures::future::{self, OptionFuture};
use storage_io::{Error, ErrorKind, Result};
use tokio::time::Instant;

use super::checkpoint_manifest::total_length;
use super::store::PARALLEL_READS;
use super::{Inner, LogHead, MAX_RESTARTS};
use crate::{Snapshot, State};

/// A head that has not been checked for this long is checked before it is written on. It may have
/// expired, and a write behind the boundary that is older than the id window can never be settled.
const MAX_IDLE: Duration = Duration::from_secs(60);

const SUSPENDED_AFTER: Duration = Duration::from_secs(10);

/// After reading this many entries with no end in sight, a reader looks for a checkpoint.
const LONG_WALK: u64 = 60;

/// The bytes of a checkpoint that take about as long to load as one entry.
const BYTES_PER_ENTRY: u64 = 16 << 10;

/// The heads that this process has seen.
pub(super) struct HeadCache<S: State> {
    /// The newest that certainly exists.
    pub(super) confirmed: LogHead<S>,
    /// The newest of all.
    newest: LogHead<S>,
    confirmed_at: Instant,
}

impl<S: State> HeadCache<S> {
    pub(super) fn new() -> Self {
        Self {
            confirmed: LogHead::at(Snapshot::default()),
            newest: LogHead::at(Snapshot::default()),
            confirmed_at: Instant::now(),
        }
    }

    pub(super) fn confirm(&mut self, head: &mut LogHead<S>) {
        head.confirmed = head.version();
        self.confirmed_at = Instant::now();
        if head.version() >= self.confirmed.version() {
            self.confirmed = head.clone();
        }
        // An invalid newest head lies behind the boundary, so the head that disproves it also replaces it.
        if head.version() >= self.newest.version() {
            self.newest = head.clone();
        }
    }
}

impl<S: State> Inner<S> {
    pub(super) async fn cached(&self) -> Result<LogHead<S>> {
        let (newest, idle) = {
            let heads = self.heads.lock();
            (heads.newest.clone(), heads.confirmed_at.elapsed())
        };
        if idle <= MAX_IDLE && newest.is_valid_at(self.store.known_boundary()) {
            return Ok(newest);
        }
        self.latest().await
    }

    /// The end of the log in one round trip, if it is near. Waiting for the boundary as well would
    /// let a writer that commits without pause win every race.
    pub(super) async fn recent(&self) -> Result<LogHead<S>> {
        if !self.store.is_found() {
            return self.reload().await;
        }
        let start = self.heads.lock().newest.clone();
        let walk = self.walk(start.clone(), 4, 0);
        let (boundary, walked) = future::join(self.store.boundary(), walk).await;
        if !start.is_valid_at(boundary?) {
            return self.reload().await;
        }
        match walked {
            Ok(Some(mut head)) => {
                head.confirmed = start.version();
                let mut heads = self.heads.lock();
                if head.version() > heads.newest.version() {
                    heads.newest = head.clone();
                }
                Ok(head)
            }
            Ok(None) => self.reload().await,
            // Only a boundary that is read afterwards tells damage from expiry.
            Err(error) if error.kind() == ErrorKind::Corrupt => self.latest().await,
            Err(error) => Err(error),
        }
    }

    pub(super) async fn latest(&self) -> Result<LogHead<S>> {
        let start = self.heads.lock().newest.clone();
        if self.store.is_found()
            && start.is_valid_at(self.store.known_boundary())
            && let Some(head) = self.confirmed_walk(start, 2, 0, true).await?
        {
            return Ok(head);
        }
        self.reload().await
    }

    /// Starts again from the latest checkpoint.
    pub(super) async fn reload(&self) -> Result<LogHead<S>> {
        if !self.store.find_log().await? {
            return Ok(LogHead::at(Snapshot::default()));
        }
        for _ in 0..MAX_RESTARTS {
            let start = self.with_latest_checkpoint(|manifest| async {
                let version = manifest.as_ref().map_or(0, |manifest| manifest.version);
                self.checkpointer.note(version);
                future::try_join(self.restore(manifest), self.store.last_listed(version)).await
            });
            let (snapshot, listed) = start.await?;
            let window = (listed - snapshot.version()).saturating_add(1);
            if let Some(head) = self
                .confirmed_walk(LogHead::at(snapshot), window, listed, false)
                .await?
            {
                return Ok(head);
            }
        }
        Err(self.expired_too_fast())
    }

    pub(super) fn expired_too_fast(&self) -> Error {
        let why = "versions keep expiring before they can be read";
        Error::new(ErrorKind::Contended, why).at(&self.store.layout().table)
    }

    /// Walks, and checks the boundary. `None` means that a checkpoint is the way on.
    ///
    /// A walk that `is_short` reads the boundary meanwhile. That read holds if the walk ends before
    /// an expiry that came just after it could delete anything.
    pub(super) async fn confirmed_walk(
        &self,
        start: LogHead<S>,
        window: u64,
        listed: u64,
        is_short: bool,
    ) -> Result<Option<LogHead<S>>> {
        let (first_unconfirmed, began) = (start.confirmed.saturating_add(1), Instant::now());
        let began_by_calendar = SystemTime::now();
        let grace = self.expiry_grace().filter(|_| is_short);
        let early = OptionFuture::from(grace.map(|_| self.store.boundary()));
        let (early, walked) = future::join(early, self.walk(start, window, listed)).await;
        match walked {
            Ok(Some(mut head)) => {
                // The margin is for clocks that run at different rates. Only the calendar goes on
                // while a machine is suspended.
                let is_in_time = grace.is_some_and(|grace| began.elapsed() < grace * 4 / 5)
                    && began_by_calendar
                        .elapsed()
                        .is_ok_and(|it| it < SUSPENDED_AFTER);
                let boundary = match early {
                    Some(read) if is_in_time => read?,
                    _ => self.store.boundary().await?,
                };
                if !head.is_valid_at(boundary) {
                    return Ok(None);
                }
                self.heads.lock().confirm(&mut head);
                Ok(Some(head))
            }
            Err(error)
                if error.kind() == ErrorKind::Corrupt
                    && self.store.boundary().await? > first_unconfirmed =>
            {
                Ok(None)
            }
            other => other,
        }
    }

    /// Replays entries, `window` at a time and then ever more, until one is absent. Those up to
    /// `listed` must exist. `None` means that a checkpoint is a shorter way.
    async fn walk(
        &self,
        mut head: LogHead<S>,
        mut window: u64,
        mut listed: u64,
    ) -> Result<Option<LogHead<S>>> {
        let mut look_around_at = head.version().max(listed).saturating_add(LONG_WALK);
        loop {
            let first = head.version().saturating_add(1);
            let last = head
                .version()
                .saturating_add(window.min(PARALLEL_READS as u64));
            let found = self.store.entries(first..=last).await?;
            let must_exist = listed;
            if let Some(index) = found.iter().rposition(Option::is_some) {
                listed = listed.max(first + index as u64);
            }
            for entry in found.into_iter().map_while(|entry| entry) {
                let version = entry.version;
                head.replay(entry.into())
                    .map_err(|what| self.store.bad_entry(version, &what))?;
            }
            if head.version() < last {
                if head.version() < must_exist {
                    return Err(self.store.bad_entry(head.version() + 1, "is missing"));
                }
                // Past a gap in one window, read again: it may have been filled between the reads.
                if head.version() >= listed {
                    return Ok(Some(head));
                }
            }
            if head.version() >= look_around_at {
                if self.has_shortcut(head.version()).await? {
                    return Ok(None);
                }
                look_around_at = u64::MAX;
            }
            window = window.saturating_mul(2);
        }
    }

    async fn has_shortcut(&self, from: u64) -> Result<bool> {
        let published = self.store.published_checkpoint().await?;
        Ok(published.is_some_and(|(manifest, _)| {
            let cost = LONG_WALK + total_length(manifest.state_sections()) / BYTES_PER_ENTRY;
            manifest.version.saturating_sub(from) > cost
        }))
    }
}
