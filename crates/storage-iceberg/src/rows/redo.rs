//! Doing a write again after a conflict, with the commit loop's backoff and deadline.

use async_trait::async_trait;
use futures::future::BoxFuture;
use iceberg::table::Table;
use storage_commit::{CommitLoop, Freshness, Operation, Preparation, Publication, Resolution};
use storage_io::{Error, ErrorKind};

use crate::commit::{Committed, ConflictKind, TableWriter, WriteError, WriteResult, settings};

/// Reads the table that it is given, commits, and cleans up after itself.
type Write<'a> = &'a (dyn Fn(Table) -> BoxFuture<'a, WriteResult<Committed>> + Sync);

struct Redo<'a> {
    writer: &'a TableWriter,
    write: Write<'a>,
    /// The table for the first attempt.
    first: Option<Table>,
    outcome: Option<WriteResult<Committed>>,
}

impl TableWriter {
    /// Runs `write` on `table`, and after each conflict on the latest table. If the time runs out,
    /// the outcome is the last conflict.
    pub(super) async fn redoing<'a>(
        &'a self,
        table: Table,
        write: Write<'a>,
    ) -> WriteResult<Committed> {
        let attempts = CommitLoop::new(settings::retries(table.metadata())?);
        let mut redo = Redo {
            writer: self,
            write,
            first: Some(table),
            outcome: None,
        };
        // The loop only paces the attempts, each of which has left its own outcome.
        let _ = attempts.run(&mut redo).await;
        redo.outcome.expect("the loop makes at least one attempt")
    }

    /// Whether a write that read the latest table may be done again after `error`.
    pub(crate) fn may_redo_after(&self, error: &WriteError) -> bool {
        self.read_snapshot.is_none()
            && matches!(error, WriteError::Conflict(it) if it.kind != ConflictKind::TableReplaced)
    }
}

impl Redo<'_> {
    async fn attempt(&mut self) -> WriteResult<Committed> {
        let table = match self.first.take() {
            Some(table) => table,
            None => self.writer.load().await?,
        };
        match self.writer.before_writing(&table)? {
            Some(earlier) => Ok(earlier),
            None => (self.write)(table).await,
        }
    }
}

#[async_trait]
impl Operation for &mut Redo<'_> {
    type Head = ();
    type Prepared = ();
    type Error = WriteError;

    async fn load(&mut self, _: Freshness) -> WriteResult<()> {
        Ok(())
    }

    async fn prepare(&mut self, _: ()) -> WriteResult<Preparation<()>> {
        Ok(Preparation::Publish(()))
    }

    async fn publish(&mut self, _: &()) -> Publication {
        let outcome = self.attempt().await;
        match self.outcome.insert(outcome) {
            Err(error) if self.writer.may_redo_after(error) => {
                Publication::Lost(Error::new(ErrorKind::Contended, error.to_string()))
            }
            _ => Publication::Landed,
        }
    }

    async fn resolve(&mut self, _: &()) -> WriteResult<Resolution> {
        Ok(Resolution::Unknown)
    }

    async fn clean_up(self, _: Option<&()>) {}
}
