//! Finding the database of a location, and running one transaction on it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, TransactionBehavior};
use storage_core::{Effect, Error, ErrorKind, Location, Result};

use crate::table::{SCHEMA, Table};

const EXTENSIONS: [&str; 3] = [".db", ".sqlite", ".sqlite3"];
const MAX_IDLE: usize = 16;

/// A connection, and the inode of its file.
type Opened = (Connection, Option<u64>);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Change,
    /// Like `Change`, but makes the file and its table if they are missing.
    Create,
}

#[derive(Debug, Clone)]
pub(crate) struct Databases {
    busy_timeout: Duration,
    idle: Arc<Mutex<HashMap<PathBuf, Opened>>>,
}

impl Databases {
    pub(crate) fn new(busy_timeout: Duration) -> Self {
        // SQLite counts it in 31 bits of milliseconds.
        let busy_timeout = busy_timeout.min(Duration::from_millis(i32::MAX as u64));
        let idle = Arc::default();
        Self { busy_timeout, idle }
    }

    /// Gives `work` the table and the key in it, in one transaction on a blocking thread.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        at: &Location,
        access: Access,
        work: impl FnOnce(&Table, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (this, at) = (self.clone(), at.clone());
        let task = tokio::task::spawn_blocking(move || {
            let (root, key) = split(&at)?;
            let path = Location::parse(&format!("/{}", &root[..root.len() - 1]))?.to_path()?;
            let (mut connection, file) = this.connect(&path, access)?;
            // A writer takes the lock before it looks, so that what it checks still holds.
            let behavior = match access {
                Access::Read => TransactionBehavior::Deferred,
                _ => TransactionBehavior::Immediate,
            };
            let sql = connection
                .transaction_with_behavior(behavior)
                .map_err(failed)?;
            let output = work(&Table { sql: &sql, root }, key)?;
            sql.commit().map_err(|error| match failed(error) {
                busy if busy.kind() == ErrorKind::Contended => busy,
                other => other.with_effect(Effect::Unknown),
            })?;
            let mut idle = this.idle.lock().unwrap_or_else(PoisonError::into_inner);
            if connection.path() != Some("") && idle.len() < MAX_IDLE {
                idle.insert(path, (connection, file));
            }
            Ok(output)
        });
        let lost = |error| Error::new(ErrorKind::Unknown, "").with_source(error);
        task.await.map_err(lost)?
    }

    fn connect(&self, path: &Path, access: Access) -> Result<Opened> {
        let idle = self
            .idle
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .remove(path);
        let exists = path.try_exists()?;
        let file = inode(path);
        let connection = match (idle, exists) {
            // A connection to a file that has been replaced would write to the old one.
            (Some(idle), true) if idle.1 == file => return Ok(idle),
            // A missing file is an empty store, which only a write has reason to make.
            (_, false) if access != Access::Create => Connection::open_in_memory(),
            _ => Connection::open(path),
        };
        let mut connection = connection.map_err(failed)?;
        connection.busy_timeout(self.busy_timeout).map_err(failed)?;
        let has_table = connection.table_exists(None, "storage_objects_v1");
        if exists && access != Access::Create && !has_table.map_err(failed)? {
            connection = Connection::open_in_memory().map_err(failed)?;
        }
        if !exists {
            // One sync for a commit instead of four. Someone else's database keeps its own mode.
            connection
                .execute_batch("PRAGMA journal_mode = WAL")
                .map_err(failed)?;
        }
        connection.execute_batch(SCHEMA).map_err(failed)?;
        Ok((connection, file))
    }
}

/// Elsewhere an open file cannot be replaced.
fn inode(path: &Path) -> Option<u64> {
    #[cfg(unix)]
    return Some(std::os::unix::fs::MetadataExt::ino(&path.metadata().ok()?));
    #[cfg(not(unix))]
    return path.exists().then_some(0);
}

/// The key up to and including the slash after the file's name, and the rest.
pub(crate) fn split(at: &Location) -> Result<(&str, &str)> {
    let key = at.key();
    let is_file = |&slash: &usize| EXTENSIONS.iter().any(|end| key[..slash].ends_with(end));
    match key.match_indices('/').map(|(slash, _)| slash).find(is_file) {
        Some(slash) => Ok(key.split_at(slash + 1)),
        None => Err(Error::new(
            ErrorKind::InvalidLocation,
            "it must be `sqlite:///PATH/FILE.db/KEY`, with `.db`, `.sqlite` or `.sqlite3`",
        )),
    }
}

/// A failure before the commit, which therefore changed nothing.
pub(crate) fn failed(error: rusqlite::Error) -> Error {
    let kind = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => ErrorKind::Contended,
        Some(ErrorCode::PermissionDenied | ErrorCode::ReadOnly) => ErrorKind::PermissionDenied,
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => ErrorKind::Corrupt,
        Some(ErrorCode::CannotOpen) => ErrorKind::BucketNotFound,
        Some(ErrorCode::DiskFull) => ErrorKind::StorageFull,
        Some(ErrorCode::TooBig) => ErrorKind::TooLarge,
        _ => ErrorKind::Unknown,
    };
    Error::new(kind, "").with_source(error).not_applied()
}
