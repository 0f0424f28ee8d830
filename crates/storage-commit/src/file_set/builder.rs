//! Building transactions on a file set. Each method is one row of the conflict matrix.

use super::action::{Edit, ExpectProperty, Read, SetProperty};
use super::conflict_rules::Preconditions;
use super::file::{Names, names};
use crate::{DataFile, DeleteFile, FileOperation, FileSet, Transaction};

/// Removing a path that is not live, or adding one that is, is always a conflict.
impl Transaction<FileSet> {
    /// Adds files of new rows. Nothing else conflicts with this.
    pub fn append(self, files: impl IntoIterator<Item: Into<DataFile>>) -> Self {
        self.edit(FileOperation::Append, files, Preconditions::default())
    }

    /// Makes `files` all that `partitions` hold.
    ///
    /// It conflicts with any change to the files that were there. Files that were added meanwhile
    /// are a conflict under serializable isolation, and are overwritten under snapshot isolation.
    pub fn overwrite(
        self,
        partitions: impl IntoIterator<Item: AsRef<str>>,
        files: impl IntoIterator<Item: Into<DataFile>>,
    ) -> Self {
        let partitions = names(partitions);
        let preconditions = Preconditions {
            read: partitions.clone(),
            overwritten: partitions,
            ..Preconditions::default()
        };
        self.edit(FileOperation::Overwrite, files, preconditions)
    }

    /// Replaces the files `inputs` by `outputs`, whose rows differ: a copy-on-write update. It
    /// counts as having read the partitions of its inputs.
    pub fn replace(
        self,
        inputs: impl IntoIterator<Item: AsRef<str>>,
        outputs: impl IntoIterator<Item: Into<DataFile>>,
    ) -> Self {
        let preconditions = self.updating(names(inputs));
        self.edit(FileOperation::Replace, outputs, preconditions)
    }

    /// Adds delete files. It counts as having read the partitions of their targets.
    pub fn delete_rows(self, deletes: impl IntoIterator<Item = DeleteFile>) -> Self {
        let deletes: Vec<_> = deletes.into_iter().collect();
        let preconditions = self.updating(names(deletes.iter().flat_map(DeleteFile::targets)));
        self.action(Edit {
            operation: FileOperation::DeleteRows,
            added: Vec::new(),
            deletes,
            preconditions,
        })
    }

    /// Removes data files, whatever rows they hold.
    pub fn delete_files(self, paths: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let preconditions = Preconditions {
            files: names(paths),
            ..Preconditions::default()
        };
        self.edit(FileOperation::DeleteFiles, None::<DataFile>, preconditions)
    }

    /// Replaces the files `inputs` by `outputs`, which hold the same rows less those that the
    /// inputs' delete files name: a compaction. The outputs never count as added data.
    pub fn rewrite(
        self,
        inputs: impl IntoIterator<Item: AsRef<str>>,
        outputs: impl IntoIterator<Item: Into<DataFile>>,
    ) -> Self {
        self.edit(FileOperation::Rewrite, outputs, on_rows_of(names(inputs)))
    }

    /// Sets a property. The last writer wins.
    pub fn set_property(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let (name, value) = (name.into(), Some(value.into()));
        self.action(SetProperty { name, value })
    }

    /// Removes a property. The last writer wins.
    pub fn remove_property(self, name: impl Into<String>) -> Self {
        let name = name.into();
        self.action(SetProperty { name, value: None })
    }

    /// Conflicts unless the property has this value, or with `None` is not set. Put it before the
    /// action that sets the property.
    pub fn expect_property(self, name: impl Into<String>, value: Option<&str>) -> Self {
        let (name, value) = (name.into(), value.map(str::to_owned));
        self.action(ExpectProperty { name, value })
    }

    /// Under serializable isolation, conflicts with data that is added to `partitions`.
    pub fn read_partitions(self, partitions: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.action(Read(Preconditions {
            read: names(partitions),
            ..Preconditions::default()
        }))
    }

    /// Under serializable isolation, conflicts with data that is added anywhere.
    pub fn read_all_partitions(self) -> Self {
        self.action(Read(Preconditions {
            read_all: true,
            ..Preconditions::default()
        }))
    }

    /// Under serializable isolation, conflicts if one of these files is removed or has rows
    /// deleted. Use it for files whose rows went into the result, but which stay as they are.
    pub fn read_files(self, paths: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.action(Read(on_rows_of(names(paths))))
    }

    fn updating(&self, files: Names) -> Preconditions {
        let find = |path| self.snapshot()?.state().file(path);
        let found = files.iter().map(|path| find(path));
        Preconditions {
            read: found.flatten().map(|file| file.partition.clone()).collect(),
            ..on_rows_of(files.clone())
        }
    }

    fn edit(
        self,
        operation: FileOperation,
        added: impl IntoIterator<Item: Into<DataFile>>,
        preconditions: Preconditions,
    ) -> Self {
        self.action(Edit {
            operation,
            added: added.into_iter().map(Into::into).collect(),
            deletes: Vec::new(),
            preconditions,
        })
    }
}

fn on_rows_of(files: Names) -> Preconditions {
    Preconditions {
        files,
        on_their_rows: true,
        ..Preconditions::default()
    }
}
