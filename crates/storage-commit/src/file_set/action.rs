//! The actions on a file set.

use std::collections::HashSet;

use storage_io::{Error, ErrorKind, Location};

use super::conflict_rules::Preconditions;
use crate::{
    Action, Clash, ClashKind, DataFile, DeleteFile, FileChange, FileOperation, FileSet, Isolation,
    Snapshot,
};

/// Any action that adds or removes files.
pub(super) struct Edit {
    pub(super) operation: FileOperation,
    pub(super) added: Vec<DataFile>,
    pub(super) deletes: Vec<DeleteFile>,
    /// Its `files` are the targets of a row delete, and what any other action removes.
    pub(super) preconditions: Preconditions,
}

impl Action<FileSet> for Edit {
    fn name(&self) -> &str {
        match self.operation {
            FileOperation::Append => "append",
            FileOperation::Overwrite => "overwrite",
            FileOperation::Replace => "replace",
            FileOperation::DeleteRows => "delete rows",
            FileOperation::DeleteFiles => "delete files",
            FileOperation::Rewrite => "rewrite",
            FileOperation::Properties => "set property",
        }
    }

    fn validate(&self, read: Option<&Snapshot<FileSet>>) -> storage_io::Result<()> {
        if self.preconditions.on_their_rows {
            require_snapshot(read)?;
        }
        let mut seen = HashSet::new();
        let added = self.added.iter().map(DataFile::path);
        for path in added.chain(self.deletes.iter().map(DeleteFile::path)) {
            check_name("path", path)?;
            if !seen.insert(path) {
                return Err(invalid(format!("`{path:.120}` is added twice")));
            }
        }
        for file in &self.added {
            check_length("partition", file.partition())?;
            if self.operation == FileOperation::Overwrite
                && !self.preconditions.overwritten.contains(file.partition())
            {
                let path = file.path();
                return Err(invalid(format!(
                    "`{path:.120}` is outside the overwritten partitions"
                )));
            }
        }
        if let Some(delete) = self.deletes.iter().find(|delete| delete.targets.is_empty()) {
            return Err(invalid(format!(
                "`{:.120}` refers to no data file",
                delete.path()
            )));
        }
        if self.operation == FileOperation::Rewrite
            && self.preconditions.files.is_empty()
            && !self.added.is_empty()
        {
            return Err(invalid(
                "it has outputs but no inputs; new rows are an append".into(),
            ));
        }
        Ok(())
    }

    fn check(&self, landed: &FileChange, isolation: Isolation) -> Result<(), Clash> {
        self.preconditions.check(landed, isolation)
    }

    fn plan(&self, head: &FileSet) -> Result<Option<FileChange>, Clash> {
        let mut change = FileChange::new(self.operation);
        change.added.clone_from(&self.added);
        change.deletes.clone_from(&self.deletes);
        for path in &self.preconditions.files {
            let file = head.live(path)?;
            if self.operation == FileOperation::DeleteRows {
                change.target_partitions.insert(file.partition.clone());
            } else {
                change.removed.push(file.clone());
            }
        }
        for partition in &self.preconditions.overwritten {
            change.removed.extend(head.files_in(partition).cloned());
        }
        Ok(Some(change))
    }
}

/// Declares something that was read but is not written.
pub(super) struct Read(pub(super) Preconditions);

impl Action<FileSet> for Read {
    fn name(&self) -> &str {
        "read"
    }

    fn validate(&self, read: Option<&Snapshot<FileSet>>) -> storage_io::Result<()> {
        require_snapshot(read)
    }

    fn check(&self, landed: &FileChange, isolation: Isolation) -> Result<(), Clash> {
        match isolation {
            Isolation::Serializable => self.0.check(landed, isolation),
            Isolation::Snapshot => Ok(()),
        }
    }

    fn plan(&self, _: &FileSet) -> Result<Option<FileChange>, Clash> {
        Ok(None)
    }
}

pub(super) struct SetProperty {
    pub(super) name: String,
    pub(super) value: Option<String>,
}

impl Action<FileSet> for SetProperty {
    fn name(&self) -> &str {
        "set property"
    }

    fn validate(&self, _: Option<&Snapshot<FileSet>>) -> storage_io::Result<()> {
        check_name("property name", &self.name)
    }

    fn plan(&self, _: &FileSet) -> Result<Option<FileChange>, Clash> {
        let mut change = FileChange::new(FileOperation::Properties);
        change
            .properties
            .insert(self.name.clone(), self.value.clone());
        Ok(Some(change))
    }
}

pub(super) struct ExpectProperty {
    pub(super) name: String,
    pub(super) value: Option<String>,
}

impl Action<FileSet> for ExpectProperty {
    fn name(&self) -> &str {
        "expect property"
    }

    fn plan(&self, head: &FileSet) -> Result<Option<FileChange>, Clash> {
        if head.property(&self.name) == self.value.as_deref() {
            return Ok(None);
        }
        let why = "does not have the expected value";
        Err(Clash::new(ClashKind::Changed, &self.name, why))
    }
}

fn require_snapshot(read: Option<&Snapshot<FileSet>>) -> storage_io::Result<()> {
    let why = "it depends on what was read, so its transaction cannot be blind";
    read.map(drop).ok_or_else(|| invalid(why.into()))
}

fn check_name(what: &str, name: &str) -> storage_io::Result<()> {
    if name.is_empty() {
        return Err(invalid(format!("a {what} is empty")));
    }
    check_length(what, name)
}

fn check_length(what: &str, name: &str) -> storage_io::Result<()> {
    if name.len() > Location::MAX_LEN {
        let why = format!("a {what} is longer than {} bytes", Location::MAX_LEN);
        return Err(Error::new(ErrorKind::TooLarge, why));
    }
    Ok(())
}

fn invalid(why: String) -> Error {
    Error::new(ErrorKind::InvalidConfig, why)
}
