//! The version log: one create-only object for each version, with checkpoints and expiry.

mod checkpoint_builder;
mod checkpoint_manifest;
mod checkpoint_merge;
mod checkpoint_read;
mod checkpoint_trigger;
mod checkpoint_write;
mod expire;
mod find_head;
mod head;
mod history;
mod id_window;
mod layout;
mod listing;
mod publish;
mod root;
mod store;
mod time_travel;
mod verify_entry;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use checkpoint_trigger::Checkpointer;
pub use expire::Expired;
use find_head::HeadCache;
pub use head::LogHead;
use id_window::SharedIdWindow;
use parking_lot::Mutex;
use storage_io::{
    Capability, Error, ErrorKind, IntoLocation, Key, Location, Properties, Result, Storage,
};
use store::Store;

use crate::conditional::require;
use crate::{Engine, Retries, State, keys};

/// How often an operation starts again because expiry overtook it.
const MAX_RESTARTS: usize = 10;

/// A publisher that writes each version as one create-only object, under `_log/` in a table's
/// folder. Clones share what they have read.
#[derive(Clone)]
pub struct Log<S: State>(Arc<Inner<S>>);

struct Inner<S: State> {
    store: Store<S>,
    /// Whether the store has been seen to refuse a create-only write.
    is_proved: AtomicBool,
    id_window: u64,
    heads: Mutex<HeadCache<S>>,
    receipts: SharedIdWindow,
    checkpointer: Checkpointer,
}

impl<S: State> Log<S> {
    /// Reads the log of the folder `location`. If there is none, the first commit creates it.
    ///
    /// A store without atomic create-only writes is `Unsupported`: here if it says so, and at the
    /// first commit if it only ignores the condition. Opening writes nothing. `commit.log.*` comes
    /// from the handle's properties.
    ///
    /// Once the log has been deleted, calls are `NotFound`, even if another takes its place.
    pub async fn open(storage: &Storage, location: impl IntoLocation) -> Result<Self> {
        let table = location.to_location()?.to_prefix();
        let needed = [Capability::AtomicWrite, Capability::CreateIfAbsent];
        require(storage, &table, "a version log", &needed)?;
        let properties = storage.properties(&table)?;
        let interval = count(&properties, &keys::CHECKPOINT_INTERVAL, 20)?;
        let log = Inner {
            store: Store::new(storage, &table)?,
            is_proved: AtomicBool::new(false),
            id_window: count(&properties, &keys::ID_WINDOW, 10_000)?,
            heads: Mutex::new(HeadCache::new()),
            receipts: SharedIdWindow::default(),
            checkpointer: Checkpointer::new(interval),
        };
        log.reload().await?;
        Ok(Self(Arc::new(log)))
    }

    /// The table's folder.
    pub fn location(&self) -> &Location {
        &self.0.store.layout().table
    }

    /// Makes sure that the latest version has a checkpoint. Commits do this in the background.
    pub async fn checkpoint(&self) -> Result<()> {
        let _guard = self.0.checkpointer.mutex().lock_owned().await;
        for _ in 0..MAX_RESTARTS {
            let head = self.0.latest().await?;
            if self.0.write_checkpoint(&head, 1).await? {
                return Ok(());
            }
        }
        let why = "others keep moving the latest checkpoint";
        Err(Error::new(ErrorKind::Contended, why).at(self.location()))
    }

    /// Waits for a checkpoint that this runtime is writing in the background. Exiting without
    /// this loses no commit; a later writer makes up for the checkpoint.
    pub async fn flush(&self) {
        drop(self.0.checkpointer.mutex().lock_owned().await);
    }
}

impl<S: State> Engine<Log<S>> {
    /// An engine on the [log](Log::open) of the folder `location`, set by the handle's properties.
    pub async fn open(storage: &Storage, location: impl IntoLocation) -> Result<Self> {
        let location = location.to_location()?.to_prefix();
        let retries = Retries::from_properties(&storage.properties(&location)?)?;
        Ok(Self::new(Log::open(storage, location).await?, retries))
    }

    /// Like [`open`](Self::open), but `NotFound` if nothing was ever committed there.
    pub async fn open_existing(storage: &Storage, location: impl IntoLocation) -> Result<Self> {
        let engine = Self::open(storage, location).await?;
        if engine.current().version() == 0 {
            let error = Error::new(ErrorKind::NotFound, "there is no table here");
            return Err(error.at(engine.log().location()));
        }
        Ok(engine)
    }

    /// The log, for history, time travel and expiry.
    pub fn log(&self) -> &Log<S> {
        self.publisher()
    }
}

impl<S: State> fmt::Debug for Log<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Log").field(self.location()).finish()
    }
}

fn count(properties: &Properties, key: &Key, default: u64) -> Result<u64> {
    const MAX: u64 = 10_000_000;
    match properties.number(key)?.unwrap_or(default) {
        count @ 1..=MAX => Ok(count),
        _ => {
            let why = format!("`{}` must be from 1 to {MAX}", key.name());
            Err(Error::new(ErrorKind::InvalidConfig, why))
        }
    }
}

/// Runs work on about `bytes` of JSON, off the runtime's threads if it would hold up commits.
async fn compute<T: Send + 'static>(
    bytes: u64,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes < 64 << 10 {
        return work();
    }
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|stopped| {
            let error = Error::new(ErrorKind::Unknown, "work on a checkpoint did not finish");
            Err(error.not_applied().with_source(stopped))
        })
}
