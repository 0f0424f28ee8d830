//! Where a call's files go, and deleting them if they are not committed.

use std::sync::Arc;

use futures::stream;
use iceberg::Result;
use iceberg::io::{FileIO, OutputFile};
use iceberg::table::Table;
use iceberg::writer::file_writer::location_generator::{
    DefaultLocationGenerator, LocationGenerator,
};
use parking_lot::Mutex;
use uuid::Uuid;

use crate::commit::{Committed, WriteError, WriteResult};

/// Dropping it deletes nothing, as a commit may be under way.
#[derive(Clone)]
pub(crate) struct Output {
    io: FileIO,
    locations: DefaultLocationGenerator,
    paths: Arc<Mutex<Vec<String>>>,
}

impl Output {
    pub(crate) fn new(table: &Table) -> Result<Self> {
        Ok(Self {
            io: table.file_io().clone(),
            locations: DefaultLocationGenerator::new(table.metadata())?,
            paths: Arc::default(),
        })
    }

    pub(super) fn create(&self, folder: &str, ending: &str) -> Result<OutputFile> {
        let name = format!("{folder}{}{ending}", Uuid::new_v4());
        let path = self.locations.generate_location(None, &name);
        self.paths.lock().push(path.clone());
        self.io.new_output(path)
    }

    /// Passes on the outcome of a commit of the files, and deletes them if it did not use them.
    pub(super) async fn conclude(&self, outcome: WriteResult<Committed>) -> WriteResult<Committed> {
        if outcome
            .as_ref()
            .is_ok_and(|committed| committed.was_repeated)
        {
            self.discard(|_| true).await;
        }
        self.unless_refused(outcome).await
    }

    /// Passes on `outcome`, and deletes the files if it is a refusal.
    pub(crate) async fn unless_refused<T>(&self, outcome: WriteResult<T>) -> WriteResult<T> {
        if outcome.as_ref().is_err_and(WriteError::was_refused) {
            self.discard(|_| true).await;
        }
        outcome.map_err(WriteError::settled)
    }

    /// Deletes the files that are `unused`, and forgets them all.
    pub(crate) async fn discard(&self, unused: impl Fn(&String) -> bool) {
        let mut paths = std::mem::take(&mut *self.paths.lock());
        paths.retain(unused);
        if !paths.is_empty()
            && let Err(error) = self.io.delete_stream(stream::iter(paths)).await
        {
            tracing::warn!(%error, "could not delete the files of a write that did not land");
        }
    }
}
