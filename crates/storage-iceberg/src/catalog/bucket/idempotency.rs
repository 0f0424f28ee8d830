//! Changes that apply once, however often and from wherever they are sent.

use std::sync::Arc;

use iceberg::Result;

use super::directory::Change;
use super::log::Key;
use super::{BucketCatalog, MetadataFile};

/// The change that used an idempotency key.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct KeyUse {
    /// The note that it was given.
    pub note: String,
    /// The metadata that it gave a table or view, if it did and the file can still be read.
    pub metadata: Option<MetadataFile>,
}

impl BucketCatalog {
    /// This catalog, for one change under the idempotency key `key`. `note` is stored with it.
    ///
    /// If a change has used the key, this one fails and applies nothing; ask
    /// [`close_key`](Self::close_key) what became of the first. Keys are remembered for the last
    /// 200,000 changes, and have [the log's rules](storage_commit::Transaction::key).
    #[must_use]
    pub fn with_key(&self, key: impl Into<String>, note: impl Into<String>) -> Self {
        let (id, note) = (key.into(), note.into());
        Self {
            key: Some(Arc::new(Key { id, note })),
            ..self.clone()
        }
    }

    /// Gives the change that has used `key`. If none has, none ever will: the key is used up by an
    /// empty change with `note`.
    ///
    /// # Errors
    ///
    /// The store's failure, or the change has been trimmed from the log.
    pub async fn close_key(&self, key: &str, note: &str) -> Result<Option<KeyUse>> {
        let (id, note) = (key.to_owned(), note.to_owned());
        let Some(commit) = self.log.close(&Key { id, note }).await? else {
            return Ok(None);
        };
        let metadata = match commit.changes.iter().find_map(Change::entry) {
            Some(entry) => self.files.of(entry).await.ok(),
            None => None,
        };
        let note = commit.note.unwrap_or_default();
        Ok(Some(KeyUse { note, metadata }))
    }
}
