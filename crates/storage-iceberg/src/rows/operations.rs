//! The row operations of a [`TableWriter`].

use std::sync::Arc;

use arrow_array::RecordBatch;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use iceberg::Result;
use iceberg::expr::Predicate;
use iceberg::table::Table;
use storage_commit::Isolation;

use super::fanout::Fanout;
use super::field_ids::FieldIds;
use super::fit::Matching;
use super::keys::KeySet;
use super::layout::Layout;
use super::output::Output;
use super::predicate::RowFilter;
use super::remove::{Mode, Selection};
use super::{Rows, WrittenFiles};
use crate::commit::{Change, Command, Committed, TableFile, TableWriter, WriteResult};
use crate::error::invalid;

/// Each of these writes Parquet files by the table's default partition spec, and commits them as
/// one snapshot. After a refusal, or with a [key](Self::key) that was committed before, it deletes
/// what it wrote. If its future is dropped it deletes nothing, as the commit may still land.
///
/// They honour the table's `write.target-file-size-bytes`, `write.data.path`,
/// `write.parquet.compression-codec`, `write.parquet.compression-level` and
/// `write.parquet.row-group-size-bytes` (else 32 MiB or 262,144 rows), and `none` and `counts` in
/// `write.metadata.metrics.*`.
///
/// A file that loses only some rows is written again. Under `merge-on-read` it gets position
/// deletes in format 2, and a deletion vector in format 3. Such a file must be Parquet.
impl TableWriter {
    /// Adds rows. It conflicts with no other write.
    ///
    /// It uses the schema and spec that this process last saw. It loads the table if the writer has
    /// been idle for two seconds, or the first batch does not fit.
    ///
    /// # Errors
    ///
    /// `DataInvalid` if the [`Rows`] do not fit the table, or an error of [`commit`](Self::commit).
    pub async fn append(&self, rows: impl Into<Rows>) -> WriteResult<Committed> {
        let (mut table, Rows(mut rest)) = (self.recent().await?, rows.into());
        if let Some(earlier) = self.before_writing(&table)? {
            return Ok(earlier);
        }
        let first = rest.next().await;
        let fits = |batch| Matching::ByName.fit(batch, &Layout::of_new_rows(table.metadata())?);
        if matches!(&first, Some(Ok(batch)) if fits(batch).is_err()) {
            table = self.load().await?;
        }
        let rows = Rows::stream(stream::iter(first).chain(rest));
        self.add(&table, rows, Change::append).await
    }

    /// Replaces the partitions that `rows` are in, or all of an unpartitioned table. With no rows
    /// it changes nothing. Files of older partition specs stay.
    ///
    /// # Errors
    ///
    /// Those of [`append`](Self::append), or a conflict as for [`Change::overwrite_partitions`].
    pub async fn overwrite_partitions(&self, rows: impl Into<Rows>) -> WriteResult<Committed> {
        let table = self.load().await?;
        self.add(&table, rows.into(), Change::overwrite_partitions)
            .await
    }

    /// Replaces the rows that match `filter`, as [`delete`](Self::delete) finds them. The new rows
    /// need not match it. The table's `write.update.mode` applies.
    ///
    /// # Errors
    ///
    /// Those of [`append`](Self::append), a filter that does not fit the schema, or a conflict as
    /// for [`Change::overwrite`].
    pub async fn overwrite(
        &self,
        filter: Predicate,
        rows: impl Into<Rows>,
    ) -> WriteResult<Committed> {
        let table = self.load().await?;
        if let Some(earlier) = self.before_writing(&table)? {
            return Ok(earlier);
        }
        let selection =
            Selection::Filter(RowFilter::new(&filter, table.metadata().current_schema())?);
        let (mode, output) = (
            Mode::of(table.metadata(), Command::Update)?,
            Output::new(&table)?,
        );
        let work = async {
            let new = write_rows(&table, rows.into(), &output, |_| Ok(())).await?;
            let old = self
                .remove_rows(&table, &filter, selection, mode, &output)
                .await?;
            let change = Change::overwrite(filter, new.into_iter().chain(old.added));
            let change = change
                .examined(old.examined, old.removed)
                .command(Command::Update);
            self.commit(&table, [change]).await
        };
        output.conclude(work.await).await
    }

    /// Removes the rows that match `filter`. A null matches no comparison, so its row stays. A file
    /// that matches wholly is not read. The table's `write.delete.mode` applies.
    ///
    /// After a conflict it starts again, for as long as the table's `commit.retry.*` allow.
    ///
    /// # Errors
    ///
    /// A filter that does not fit the schema, or an error of [`commit`](Self::commit). It is a
    /// conflict only when the retries have run out, or after [`read_snapshot`](Self::read_snapshot).
    pub async fn delete(&self, filter: Predicate) -> WriteResult<Committed> {
        let delete = |table| self.delete_once(table, &filter).boxed();
        self.redoing(self.load().await?, &delete).await
    }

    /// Adds `rows`, and removes the table's rows that have the same values in the columns `key`. A
    /// null equals a null. The table's `write.merge.mode` applies. In format 3, each of `rows` gets
    /// a new row id.
    ///
    /// It is always serializable, so racing upserts of one key leave one row. After a conflict it
    /// looks for the old rows again, as [`delete`](Self::delete) does. It holds the keys in memory.
    ///
    /// # Errors
    ///
    /// Those of [`append`](Self::append) and [`delete`](Self::delete). `DataInvalid` if two of
    /// `rows` have the same key.
    pub async fn upsert(&self, key: &[&str], rows: impl Into<Rows>) -> WriteResult<Committed> {
        let (writer, table) = (self.isolation(Isolation::Serializable), self.load().await?);
        if let Some(earlier) = self.before_writing(&table)? {
            return Ok(earlier);
        }
        let mut keys = KeySet::named(table.metadata().current_schema(), key)?;
        let output = Output::new(&table)?;
        let work = async {
            let note = |batch: &RecordBatch| match keys.add(batch, &FieldIds::default())? {
                true => Ok(()),
                false => Err(invalid(format!(
                    "two rows have the same key `{}`",
                    key.join("`, `")
                ))),
            };
            let new = write_rows(&table, rows.into(), &output, note).await?;
            let (filter, keys) = (keys.filter(key)?, Arc::new(keys));
            let upsert = |table| {
                writer
                    .upsert_once(table, &filter, keys.clone(), &new)
                    .boxed()
            };
            writer.redoing(table, &upsert).await
        };
        output.conclude(work.await).await
    }

    /// Writes rows to files, and commits nothing. Many workers can each write, and one driver give
    /// all their files to a [`Change`].
    ///
    /// # Errors
    ///
    /// `DataInvalid` if the [`Rows`] do not fit the table, or the store's failure. Its files are
    /// then deleted.
    pub async fn write(&self, rows: impl Into<Rows>) -> WriteResult<WrittenFiles> {
        let table = self.load().await?;
        // A key belongs to the commit.
        self.before_writing(&table)?;
        let output = Output::new(&table)?;
        let files = write_rows(&table, rows.into(), &output, |_| Ok(())).await;
        let files = output.unless_refused(files.map_err(Into::into)).await?;
        Ok(WrittenFiles::new(&table, files))
    }

    async fn add(
        &self,
        table: &Table,
        rows: Rows,
        change: fn(Vec<TableFile>) -> Change,
    ) -> WriteResult<Committed> {
        if let Some(earlier) = self.before_writing(table)? {
            return Ok(earlier);
        }
        let output = Output::new(table)?;
        let work = async {
            let files = write_rows(table, rows, &output, |_| Ok(())).await?;
            self.commit(table, [change(files)]).await
        };
        output.conclude(work.await).await
    }

    async fn delete_once(&self, table: Table, filter: &Predicate) -> WriteResult<Committed> {
        let selection =
            Selection::Filter(RowFilter::new(filter, table.metadata().current_schema())?);
        let (mode, output) = (
            Mode::of(table.metadata(), Command::Delete)?,
            Output::new(&table)?,
        );
        let work = async {
            let old = self
                .remove_rows(&table, filter, selection, mode, &output)
                .await?;
            let change = match old.examined.is_empty() && self.read_snapshot.is_none() {
                // Nothing was read, so appends of whole matches need not get in its way.
                true => Change::delete_matching(filter.clone()),
                false => old.into_change(filter, &[]).command(Command::Delete),
            };
            self.commit(&table, [change]).await
        };
        output.conclude(work.await).await
    }

    async fn upsert_once(
        &self,
        table: Table,
        filter: &Predicate,
        keys: Arc<KeySet>,
        new: &[TableFile],
    ) -> WriteResult<Committed> {
        let (mode, output) = (
            Mode::of(table.metadata(), Command::Merge)?,
            Output::new(&table)?,
        );
        let work = async {
            let old = self
                .remove_rows(&table, filter, Selection::Keys(keys), mode, &output)
                .await?;
            let change = old.into_change(filter, new).command(Command::Merge);
            self.commit(&table, [change]).await
        };
        output.conclude(work.await).await
    }
}

/// `note` sees each batch once it fits the table.
async fn write_rows(
    table: &Table,
    Rows(mut rows): Rows,
    output: &Output,
    mut note: impl FnMut(&RecordBatch) -> Result<()>,
) -> Result<Vec<TableFile>> {
    let mut fanout = Fanout::new(table.metadata(), output)?;
    while let Some(batch) = rows.try_next().await? {
        let batch = Matching::ByName.fit(&batch, &fanout.layout)?;
        note(&batch)?;
        fanout.write(&batch).await?;
    }
    fanout.finish().await
}
