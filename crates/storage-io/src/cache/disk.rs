//! Using the folder from async code, so that a disk that fails or hangs is only a miss.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::folder::Folder;

/// How long a call waits for the disk. The job itself goes on.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);
/// How long calls then do without the disk, at least.
const REST: Duration = Duration::from_secs(30);

/// Writers may wait for another process, or for an eviction. That does not stop readers.
#[derive(Clone, Copy)]
pub(super) enum Access {
    Unlocked,
    Locked,
}

/// A job that took too long. No other starts while it runs.
struct Overdue {
    job: Weak<()>,
    since: Instant,
}

pub(super) struct Disk {
    dir: PathBuf,
    folder: Arc<Folder>,
    /// For each kind of access.
    overdue: Mutex<[Option<Overdue>; 2]>,
    warning: Once,
}

impl Disk {
    pub(super) fn new(dir: &Path) -> Self {
        Self {
            dir: dir.to_owned(),
            folder: Arc::new(Folder::new(dir)),
            overdue: Mutex::default(),
            warning: Once::new(),
        }
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        access: Access,
        job: impl FnOnce(&Folder) -> io::Result<T> + Send + 'static,
    ) -> Option<T> {
        if let Some(Overdue { job, since }) = &self.overdue.lock()[access as usize]
            && (job.strong_count() > 0 || since.elapsed() < REST)
        {
            return None;
        }
        let (folder, running) = (self.folder.clone(), Arc::new(()));
        let watched = Arc::downgrade(&running);
        let task = tokio::task::spawn_blocking(move || {
            let _running = running;
            job(&folder)
        });
        let error = match tokio::time::timeout(PATIENCE, task).await {
            Ok(done) => match done.ok()? {
                Ok(value) => return Some(value),
                Err(error) if error.kind() == ErrorKind::NotFound => return None,
                Err(error) => error,
            },
            Err(_) => ErrorKind::TimedOut.into(),
        };
        if error.kind() == ErrorKind::TimedOut {
            self.overdue.lock()[access as usize] = Some(Overdue {
                job: watched,
                since: Instant::now(),
            });
        }
        let dir = &self.dir;
        tracing::debug!(?dir, %error, "the cache's folder failed");
        self.warning.call_once(|| {
            tracing::warn!("the cache in {dir:?} failed, so reads may go to the store: {error}");
        });
        None
    }
}
