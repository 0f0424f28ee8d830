//! The file operations.

use iceberg::expr::Predicate;

use super::TableFile;

/// One operation on a table's files. It becomes one snapshot.
///
/// It is checked against the commits since the snapshot that was read. Under
/// [`Serializable`](crate::Isolation::Serializable) isolation, all but an append, a rewrite and a
/// delete of whole files also conflict with new data that may match their filter or partitions.
#[derive(Debug, Clone)]
#[must_use]
pub struct Change {
    pub(super) kind: Kind,
    pub(super) added: Vec<TableFile>,
    pub(super) removed: Vec<TableFile>,
    pub(super) filter: Predicate,
    pub(super) command: Option<Command>,
    pub(super) must_exist: bool,
    /// For an overwrite: the files that may match in part, whose matching rows it takes out itself.
    pub(super) examined: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Append,
    Overwrite,
    OverwritePartitions,
    Replace,
    RowDelta,
    DeleteFiles,
    DeleteMatching,
    Rewrite,
}

/// The SQL command that a change carries out. The table's `write.COMMAND.isolation-level` applies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Command {
    /// It only deletes rows. As a row delta, it tolerates others' deletes of the same rows.
    Delete,
    /// It changes rows.
    Update,
    /// It inserts, changes and deletes rows.
    Merge,
}

impl Change {
    fn new(kind: Kind, added: impl IntoIterator<Item = TableFile>) -> Self {
        Self {
            kind,
            added: added.into_iter().collect(),
            removed: Vec::new(),
            filter: Predicate::AlwaysTrue,
            command: None,
            must_exist: false,
            examined: Vec::new(),
        }
    }

    /// Adds data files. It conflicts with nothing.
    pub fn append(files: impl IntoIterator<Item = TableFile>) -> Self {
        Self::new(Kind::Append, files)
    }

    /// Replaces the files that match `filter`, and fails if one may match only in part. It
    /// conflicts with any delete or removal that may match.
    pub fn overwrite(filter: Predicate, files: impl IntoIterator<Item = TableFile>) -> Self {
        Self::new(Kind::Overwrite, files).scanned(filter)
    }

    /// Replaces the partitions that `files` are in, or all of an unpartitioned table. Files of other
    /// partition specs stay. It conflicts with any delete or removal in those partitions.
    pub fn overwrite_partitions(files: impl IntoIterator<Item = TableFile>) -> Self {
        Self::new(Kind::OverwritePartitions, files)
    }

    /// Copy-on-write: replaces data files by others with changed rows. It conflicts with the
    /// removal of one of `old`, and with new deletes for one.
    pub fn replace(
        old: impl IntoIterator<Item = TableFile>,
        new: impl IntoIterator<Item = TableFile>,
    ) -> Self {
        Self::new(Kind::Replace, new).removing(old)
    }

    /// Merge-on-read: adds data files, position deletes, equality deletes and deletion vectors. It
    /// conflicts with the removal of a file that it deletes from, and with another deletion vector
    /// for one. Unless it is a [`Command::Delete`], it conflicts with new deletes that may match.
    ///
    /// A deletion vector must include the file's earlier position deletes, and an earlier vector
    /// must be given to [`removing`](Self::removing).
    pub fn row_delta(files: impl IntoIterator<Item = TableFile>) -> Self {
        Self::new(Kind::RowDelta, files)
    }

    /// Removes whole files. One that is gone already is no failure, but for
    /// [`must_exist`](Self::must_exist).
    pub fn delete_files(files: impl IntoIterator<Item = TableFile>) -> Self {
        Self::new(Kind::DeleteFiles, []).removing(files)
    }

    /// Removes the files that match `filter` when it commits, and fails if one may match only in
    /// part.
    pub fn delete_matching(filter: Predicate) -> Self {
        Self::new(Kind::DeleteMatching, []).scanned(filter)
    }

    /// Replaces files by others with the same live rows, as compaction does. It conflicts with the
    /// removal of a data file of `old`, and with new position deletes for one. New equality deletes
    /// reach the new files too.
    pub fn rewrite(
        old: impl IntoIterator<Item = TableFile>,
        new: impl IntoIterator<Item = TableFile>,
    ) -> Self {
        Self::new(Kind::Rewrite, new).removing(old)
    }

    /// For a replace or a row delta: the filter of the scan that it was computed from. The default
    /// is the whole table. `AlwaysFalse` suits equality deletes that were written without reading.
    pub fn scanned(mut self, filter: Predicate) -> Self {
        self.filter = filter;
        self
    }

    /// Also removes `files`.
    pub fn removing(mut self, files: impl IntoIterator<Item = TableFile>) -> Self {
        self.removed.extend(files);
        self
    }

    /// Lets an overwrite pass the data files at `paths`, which were read. Their matching rows go
    /// with `removed`, or by the deletes that it adds. With no paths, its filter removes all.
    pub(crate) fn examined(mut self, paths: Vec<String>, removed: Vec<TableFile>) -> Self {
        if !paths.is_empty() {
            (self.examined, self.removed) = (paths, removed);
        }
        self
    }

    /// Says which command this is. By default one that adds no data is a `Delete`, an overwrite an
    /// `Update`, and any other a `Merge`.
    pub fn command(mut self, command: Command) -> Self {
        self.command = Some(command);
        self
    }

    /// Makes a delete of whole files conflict with the removal of one of them.
    pub fn must_exist(mut self) -> Self {
        self.must_exist = true;
        self
    }
}
