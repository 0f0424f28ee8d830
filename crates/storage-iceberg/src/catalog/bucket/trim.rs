//! Trimming the catalog's log in the background.
//!
//! Whoever commits a round version leaves a mark: an empty object under `marks/`, named for that
//! version. The store dates it, and the log is cut at the newest mark that is old enough.

use std::sync::Arc;
use std::time::Duration;

use storage_commit::Log;
use storage_io::{Entry, Error, ErrorKind, Key, Location, Properties, Result, Storage};
use tokio::sync::Mutex;

use super::directory::Directory;

const KEEP_VERSIONS: Key = Key::number("catalog.log.keep-versions");
const KEEP_AGE: Key = Key::duration("catalog.log.keep-age");

#[derive(Clone)]
pub(super) struct Trimmer {
    storage: Storage,
    marks: Location,
    versions: u64,
    age: Duration,
    /// The version of the last trim. It is held while one runs.
    last: Arc<Mutex<u64>>,
}

impl Trimmer {
    pub(super) fn new(storage: &Storage, folder: &Location, set: &Properties) -> Result<Self> {
        let versions = set.number(&KEEP_VERSIONS)?.unwrap_or(1000);
        if versions == 0 {
            let why = format!("`{}` must be at least 1", KEEP_VERSIONS.name());
            return Err(Error::new(ErrorKind::InvalidConfig, why));
        }
        Ok(Self {
            storage: storage.clone(),
            marks: folder.join("marks/"),
            versions,
            age: set.duration(&KEEP_AGE)?.unwrap_or(Duration::from_hours(24)),
            last: Arc::default(),
        })
    }

    /// Called after this process has committed `version`. It never fails the commit.
    pub(super) fn trim_if_due(&self, log: &Log<Directory>, version: u64) {
        if version.is_multiple_of(self.versions)
            && let Ok(mut last) = self.last.clone().try_lock_owned()
            && *last < version
        {
            let (trimmer, log) = (self.clone(), log.clone());
            *last = version;
            tokio::spawn(async move {
                match trimmer.trim(&log, version).await {
                    Err(error) if error.kind() != ErrorKind::Unsupported => {
                        tracing::warn!(%error, "could not trim the catalog's log");
                    }
                    _ => {}
                }
                drop(last);
            });
        }
    }

    pub(super) async fn flush(&self) {
        drop(self.last.lock().await);
    }

    async fn trim(&self, log: &Log<Directory>, latest: u64) -> Result<()> {
        self.storage.write(self.mark(latest), "").await?;
        let read = |mark: Entry| {
            let version = mark.location.key_within(self.marks.key())?.parse().ok()?;
            Some((version, mark.metadata?.modified?))
        };
        let listed = self.storage.list(&self.marks).await?;
        let marks: Vec<(u64, _)> = listed.into_iter().filter_map(read).collect();
        let Some(&(_, now)) = marks.iter().find(|mark| mark.0 == latest) else {
            return Ok(());
        };
        let passed = marks.iter().filter(|&&(version, made)| {
            version <= latest - self.versions
                && now.duration_since(made).is_ok_and(|age| age >= self.age)
        });
        let passed: Vec<_> = passed.map(|mark| mark.0).collect();
        if let Some(&oldest_kept) = passed.iter().max() {
            log.expire(oldest_kept).await?;
            let used: Vec<_> = passed.into_iter().map(|it| self.mark(it)).collect();
            self.storage.delete_many(used).await?;
        }
        Ok(())
    }

    fn mark(&self, version: u64) -> Location {
        self.marks.join(format!("{version:020}"))
    }
}
