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
    Capability, Error, ErrorKind, IntoLocation, Key, Location, Properties, Result, Storage, WriteId,
};
use store::Store;
use tokio::time::Instant;

use crate::conditional::require;
use crate::{Engine, Retries, State, keys};

/// How often an operation starts again because expiry overtook it.
const MAX_RESTARTS: usize = 10;

/// A publisher that writes each version as one create-only object, under `_log/` in a table's
/// folder. Clones share what they have read.
///
/// A log's objects lie under a random id, so what the handles of a deleted table still write cannot
/// reach a new table in its place.
///
/// # Requests
///
/// A warm commit is a write and a listing. It takes five requests where a listing cannot start at a
/// key, as on Azure. In a log of format 1 it takes four, or five there. All take two round trips.
/// A group of commits that follows its process's last entry within a second makes three reads in
/// place of the listing, as they are much quicker on a cloud. Separate writers can beat a single one, as one's write overlaps another's listing. Opening reads
/// a manifest of a few KiB at most, which outweighs a state of a few files.
///
/// # Damage
///
/// An entry that is damaged or missing is `Corrupt`, and nothing is skipped. A commit that lands in
/// the place of a missing entry is `Corrupt` too, and is taken back. Such a gap is found by listing.
/// Where a listing cannot start at a key, a gap that empties a whole folder of 100 entries passes
/// for the end of the log. A store with no listings shows no gap to a writer. Nor does a group that
/// does not list see a gap of two or more entries, written and deleted within that second.
///
/// If the latest checkpoint is damaged, delete the log's `latest-checkpoint.jsonl` and the
/// checkpoint that the error names. Readers then replay the entries from the boundary, which is the
/// oldest version that has not expired, and a writer makes a new checkpoint. The boundary's own
/// checkpoint cannot be rebuilt.
///
/// # Stored documents
///
/// Each is two lines of JSON: a header, and a body that the header's CRC-32C covers. The root's
/// header says format 2, and the others format 1.
///
/// ```json
/// {"format":1,"kind":"entry","state":"file-set/1","crc32c":…}
/// {"version":2,"id":"…","parent":"…","time_ms":…,"commits":[{"version":2,"id":"job-7","changes":[{"operation":"append","added":[{"path":"a"}]}]}]}
/// ```
///
/// | kind | body |
/// |---|---|
/// | `root` | the log's `id` |
/// | `entry` | its `version`, random `id`, `parent` id, `time_ms` and `commits`, each of which may have a `note` |
/// | `checkpoint`, `boundary` | `version`, the `entry` id there, `base_weight`, and sections: a `base` (a whole state), `changes` since, and `receipts` (each version's entry id and commit ids); a boundary is `null` until something expires |
///
/// A section is an `object`, `offset`, `length` and `crc32c`, and holds a JSON value on each line.
/// One of receipts also counts its `commits`. Sections that overlap are `Corrupt`.
///
/// A log of format 1 has no root and no id in its paths, and its two manifests lie in `_log/`. It
/// is read and written in that format. When it has been deleted, a stale writer deletes what it
/// wrote into the emptied folder. If that writer is killed first, or may not delete, the object
/// must be deleted before a new table can be made there. In a log of format 2, a release that knows
/// only format 1 finds the root's copy, and asks for an upgrade.
#[derive(Clone)]
pub struct Log<S: State>(Arc<Inner<S>>);

struct Inner<S: State> {
    store: Store<S>,
    /// Whether the store has been seen to refuse a create-only write.
    is_proved: AtomicBool,
    id_window: u64,
    heads: Mutex<HeadCache<S>>,
    /// The last entry that was seen to end the log, and when.
    last_end: Mutex<Option<(WriteId, Instant)>>,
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
            id_window: count(&properties, &keys::ID_WINDOW, S::ID_WINDOW)?,
            heads: Mutex::new(HeadCache::new()),
            last_end: Mutex::default(),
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
    ///
    /// ```
    /// # use storage_mem as _;
    /// use storage_commit::Table;
    /// use storage_io::Storage;
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let table = Table::open(&Storage::new(), "mem://lake/new").await?;
    /// assert_eq!(table.current().version(), 0); // the first commit creates it
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - `InvalidConfig` for a bad `commit.*` property, which it names.
    /// - `Unsupported` if the store has no atomic create-only writes.
    /// - Those of [`latest`](Self::latest), and of a location that the handle refuses.
    pub async fn open(storage: &Storage, location: impl IntoLocation) -> Result<Self> {
        let location = location.to_location()?.to_prefix();
        let retries = Retries::from_properties(&storage.properties(&location)?)?;
        Ok(Self::new(Log::open(storage, location).await?, retries))
    }

    /// Like [`open`](Self::open), but `NotFound` if nothing was ever committed there.
    ///
    /// ```
    /// # use storage_mem as _;
    /// use storage_commit::Table;
    /// use storage_io::{ErrorKind, Storage};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let missing = Table::open_existing(&Storage::new(), "mem://lake/typo").await;
    /// assert_eq!(missing.unwrap_err().kind(), ErrorKind::NotFound);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `NotFound` if there is no table, and those of [`open`](Self::open).
    pub async fn open_existing(storage: &Storage, location: impl IntoLocation) -> Result<Self> {
        let engine = Self::open(storage, location).await?;
        if engine.current().version() == 0 {
            let error = Error::new(ErrorKind::NotFound, "there is no table here");
            return Err(error.at(engine.log().location()));
        }
        Ok(engine)
    }

    /// The log, for history, time travel and expiry.
    ///
    /// ```
    /// # use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let table = storage_commit::Table::open(&storage_io::Storage::new(), "mem://lake/t").await?;
    /// table.commit(table.transaction().append(["a.parquet"])).await?;
    /// table.commit(table.transaction().delete_files(["a.parquet"])).await?;
    /// assert_eq!(table.log().at(1).await?.state().len(), 1);
    /// assert_eq!(table.log().expire(2).await?.boundary, 2);
    /// # Ok(()) }
    /// ```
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
