//! Conditional writers race on one key, and what they were told is checked against what happened.
//!
//! Each write carries the ledger that it read, with its own number added. The last object thus
//! holds the whole history, and the check needs no view inside the store.

mod history;
mod writer;

use std::time::Duration;

use futures::future::{BoxFuture, join_all};
pub(crate) use history::History;
use storage_io::{Capability, Error, ErrorKind, IntoLocation, Location, Result, Storage};
pub(crate) use writer::Track;

use crate::violation::ensure;
use crate::{Violation, scratch};

/// The most writes to one key, so that a ledger fits the 2 KB of metadata that S3 allows.
const MAX_WRITES: usize = 256;

/// Races writers that each create or swap one key, and checks what they were told.
///
/// An acknowledged write must have been applied once, one that is `NotApplied` never, and one
/// whose effect is `Unknown` at most once. No writer may hear of a conflict with its own write,
/// and every answer of `settle` must be true. Put faults under `storage`, or a proxy behind it, to
/// make that hard.
///
/// | a writer was told | the history must show |
/// |---|---|
/// | success | the write, once |
/// | `NotApplied` | no such write |
/// | a conflict | no such write, and a rival that won |
/// | an unknown effect | the write at most once; and the error has what is needed to settle it |
/// | an answer from `settle` | the same; and while the winner of its race is still there, `settle` must answer |
/// | a history, by a read | that history, as its start |
///
/// A race in which nothing is acknowledged fails.
pub fn race(storage: &Storage, prefix: impl IntoLocation) -> Race {
    Race {
        storage: storage.clone(),
        prefix: prefix.to_location(),
        observer: None,
        writers: 4,
        writes: 5,
        keys: 2,
        multipart: false,
        equal_bytes: false,
        linger: Duration::ZERO,
    }
}

/// A run of [`race()`]. Await it for the verdict.
#[derive(Debug)]
#[must_use = "the race runs when this is awaited"]
pub struct Race {
    storage: Storage,
    prefix: Result<Location>,
    observer: Option<Storage>,
    writers: usize,
    writes: usize,
    keys: usize,
    multipart: bool,
    equal_bytes: bool,
    linger: Duration,
}

/// What the writers of a sound race were told.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RaceSummary {
    /// Writes that succeeded.
    pub acknowledged: u64,
    /// Writes that failed with the effect `NotApplied`, conflicts included.
    pub not_applied: u64,
    /// Writes that failed with an unknown effect, or were cancelled.
    pub unknown: u64,
    /// Of the unknown ones, those that a later `settle` could decide.
    pub settled: u64,
}

impl Race {
    /// Sets how many writers race. The default is 4.
    pub fn writers(mut self, writers: usize) -> Self {
        self.writers = writers;
        self
    }

    /// Sets how often each writer tries each key. The default is 5, and all writers together may
    /// try 256 times.
    pub fn writes(mut self, writes: usize) -> Self {
        self.writes = writes;
        self
    }

    /// Sets how many keys are raced for, one after another. Each starts with a race of creates.
    /// The default is 2.
    pub fn keys(mut self, keys: usize) -> Self {
        self.keys = keys;
        self
    }

    /// Makes every other version an upload of two parts, just over 5 MiB.
    pub fn multipart(mut self, multipart: bool) -> Self {
        self.multipart = multipart;
        self
    }

    /// Makes rivals send the same bytes, and keeps the history in user metadata.
    pub fn equal_bytes(mut self, equal_bytes: bool) -> Self {
        self.equal_bytes = equal_bytes;
        self
    }

    /// Reads the final history, and cleans up, through a handle that suffers no faults.
    pub fn observer(mut self, observer: &Storage) -> Self {
        self.observer = Some(observer.clone());
        self
    }

    /// Waits this long after the last write before it reads the history, for late writes to land.
    pub fn linger(mut self, linger: Duration) -> Self {
        self.linger = linger;
        self
    }

    async fn run(self) -> Result<RaceSummary, Violation> {
        if self.writers.saturating_mul(self.writes) > MAX_WRITES {
            let why = format!("a race has at most {MAX_WRITES} writes to one key");
            return Err(Error::new(ErrorKind::InvalidConfig, why).into());
        }
        let folder = scratch::folder_in(&self.prefix.clone()?);
        let storage = scratch::with_small_parts(&self.storage, &folder).build()?;
        let observer = self.observer.as_ref().unwrap_or(&storage);
        let tracks: Vec<Track> = (0..self.keys)
            .map(|key| Track {
                storage: storage.clone(),
                at: folder.join(key.to_string()),
                writes: self.writes,
                uploads_from: self.multipart.then_some(key),
                equal_bytes: self.equal_bytes,
                longest_pause: Duration::from_millis(3),
                cancel_chance: 0.0,
            })
            .collect();
        let result = self.race_and_judge(&tracks, observer).await;
        let written = tracks.into_iter().map(|track| track.at).collect();
        let removed = scratch::remove(observer, &folder, written).await;
        let summary = result?;
        removed?;
        Ok(summary)
    }

    async fn race_and_judge(
        &self,
        tracks: &[Track],
        observer: &Storage,
    ) -> Result<RaceSummary, Violation> {
        let mut histories = Vec::new();
        for (n, track) in tracks.iter().enumerate() {
            histories.push(run_writers(track, self.writers, n as u64).await?);
        }
        tokio::time::sleep(self.linger).await;
        let mut summary = RaceSummary::default();
        for (track, history) in tracks.iter().zip(&mut histories) {
            history.judge(track, observer, &mut summary).await?;
        }
        let first_error = histories.iter().find_map(History::first_error);
        ensure!(
            summary.acknowledged > 0,
            "no write was acknowledged, so the race shows nothing{}",
            first_error
                .map(|error| format!(": {error}"))
                .unwrap_or_default()
        );
        Ok(summary)
    }
}

impl IntoFuture for Race {
    type Output = Result<RaceSummary, Violation>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

/// Runs all writers on one key to their end.
pub(crate) async fn run_writers(track: &Track, writers: usize, seed: u64) -> Result<History> {
    let capabilities = track.storage.capabilities(&track.at)?;
    let mut needed = vec![Capability::CreateIfAbsent, Capability::CompareAndSwap];
    needed.extend(track.equal_bytes.then_some(Capability::Attributes));
    if let Some(missing) = needed.into_iter().find(|&needed| !capabilities.has(needed)) {
        let why = format!("this race needs a store that claims {missing:?}");
        return Err(Error::new(ErrorKind::Unsupported, why).at(&track.at));
    }
    let mut rng = fastrand::Rng::with_seed(seed);
    let runs: Vec<_> = (0..writers)
        .map(|writer| track.run(writer, rng.fork()))
        .collect();
    Ok(History::merge(join_all(runs).await))
}
