//! Jobs on many objects, between memory and a real disk.

mod changes;
mod deleting;
mod filters;
mod format;
mod moving;

use std::path::PathBuf;
use std::sync::Arc;

use futures::StreamExt;
use storage_io::sync::{Event, Job, Report, Syncing};
use storage_io::*;
use tempfile::TempDir;

/// A private memory store, and a scratch directory.
struct Site {
    storage: Storage,
    directory: TempDir,
}

impl Site {
    fn new() -> Self {
        let registry = Registry::new();
        registry.register(storage_mem::MemFactory::isolated());
        registry.register(storage_fs::FsFactory::new());
        Self {
            storage: Storage::builder().registry(registry).build().unwrap(),
            directory: tempfile::tempdir().unwrap(),
        }
    }

    /// A handle on the same stores, with counters of its own.
    fn through(&self, layer: impl Layer) -> Storage {
        self.storage.to_builder().layer(layer).build().unwrap()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn disk(&self, name: &str) -> Location {
        self.path(name).to_location().unwrap()
    }

    /// Disk and memory, each to each.
    fn directions(&self) -> [(Location, Location); 4] {
        [
            (self.disk("from1"), self.disk("to1")),
            (self.disk("from2"), mem("b/to2")),
            (mem("a/from3"), self.disk("to3")),
            (mem("a/from4"), mem("b/to4")),
        ]
    }

    /// Each holds its own name.
    async fn fill(&self, folder: &Location, names: &[&str]) {
        for &name in names {
            self.storage
                .write(folder.join(name), name.to_owned())
                .await
                .unwrap();
        }
    }

    async fn names(&self, folder: &Location) -> Vec<String> {
        let entries = self
            .storage
            .list(folder)
            .recursive()
            .ordered()
            .await
            .unwrap();
        let name = |entry: &Entry| entry.location.key_within(folder.key()).unwrap().to_owned();
        entries.iter().map(name).collect()
    }

    fn sync(&self, from: &Location, to: &Location) -> Job<Syncing> {
        self.storage.sync(from, to).record_in(self.path("records"))
    }

    /// The requests so far that were no listing.
    fn requests(&self) -> u64 {
        let metrics = self.storage.metrics();
        metrics.total().requests - metrics.operation(Operation::List).requests
    }
}

fn mem(path: &str) -> Location {
    format!("mem://{path}").parse().unwrap()
}

/// Runs a job that is not refused to its end.
async fn outcome<Kind>(mut job: Job<Kind>) -> (Report, Vec<Error>) {
    let (mut report, mut failures) = (Report::default(), Vec::new());
    while let Some(event) = job.next().await {
        let event = event.unwrap();
        report.add(&event);
        if let Event::Failed(error) = event {
            failures.push(error);
        }
    }
    (report, failures)
}

/// Calls a function before each write, with its key. The write fails if that does.
struct BeforeWrite<F>(F);

impl<F> std::fmt::Debug for BeforeWrite<F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("BeforeWrite")
    }
}

#[async_trait]
impl<F: Fn(&str) -> Result<()> + Send + Sync + 'static> Layer for BeforeWrite<F> {
    async fn write(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>> {
        self.0(at.key())?;
        next.write(at, data, request).await
    }
}

fn refusing(name: &'static str) -> impl Layer {
    BeforeWrite(move |key: &str| match key.ends_with(name) {
        true => Err(ErrorKind::PermissionDenied.into()),
        false => Ok(()),
    })
}
