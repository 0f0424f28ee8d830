//! Using the folder from async code, so that a disk that fails or hangs is only a miss.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::folder::Folder;

/// How long a call waits for the disk. The job itself goes on.
const PATIENCE: Duration = Duration::from_secs(3);

/// Writers may wait for another process, or for an eviction. That does not stop readers.
#[derive(Clone, Copy)]
pub(super) enum Access {
    Unlocked,
    Locked,
}

pub(super) struct Disk {
    dir: PathBuf,
    folder: Arc<Folder>,
    /// For each kind of access, a job that outlasted its caller. No other starts while it runs.
    overdue: Mutex<[Weak<()>; 2]>,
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
        if self.overdue.lock()[access as usize].strong_count() > 0 {
            return None;
        }
        let (folder, running) = (self.folder.clone(), Arc::new(()));
        let token = Arc::downgrade(&running);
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
            Err(_) => {
                self.overdue.lock()[access as usize] = token;
                ErrorKind::TimedOut.into()
            }
        };
        let dir = &self.dir;
        tracing::debug!(?dir, %error, "the cache's folder failed");
        self.warning.call_once(|| {
            tracing::warn!("the cache in {dir:?} failed, so reads may go to the store: {error}");
        });
        None
    }
}
