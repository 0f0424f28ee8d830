//! The conflict matrix, as the preconditions of each action.

use super::file::Names;
use crate::{Clash, ClashKind, FileChange, FileOperation, Isolation};

/// What must not have happened since the read version.
#[derive(Default)]
pub(super) struct Preconditions {
    /// Data files that must not be removed.
    pub(super) files: Names,
    /// Whether no rows may be deleted from those files either.
    pub(super) on_their_rows: bool,
    /// Partitions in which nothing may be removed, deleted or rewritten.
    pub(super) overwritten: Names,
    /// Partitions to which no data may be added, under serializable isolation.
    pub(super) read: Names,
    /// Whether that goes for every partition.
    pub(super) read_all: bool,
}

impl Preconditions {
    pub(super) fn check(&self, landed: &FileChange, isolation: Isolation) -> Result<(), Clash> {
        self.check_files(landed)?;
        self.check_overwritten(landed)?;
        match isolation {
            Isolation::Serializable => self.check_read(landed),
            Isolation::Snapshot => Ok(()),
        }
    }

    fn check_files(&self, landed: &FileChange) -> Result<(), Clash> {
        let is_mine = |path: &&str| self.files.contains(*path);
        if let Some(path) = landed.removed.iter().map(|file| file.path()).find(is_mine) {
            return Err(Clash::new(ClashKind::Gone, path, "was removed"));
        }
        if self.on_their_rows
            && let Some(path) = landed.targets().find(is_mine)
        {
            return Err(Clash::new(ClashKind::Changed, path, "had rows deleted"));
        }
        Ok(())
    }

    fn check_overwritten(&self, landed: &FileChange) -> Result<(), Clash> {
        let is_mine = |partition: &str| self.overwritten.contains(partition);
        if let Some(file) = landed.removed.iter().find(|file| is_mine(file.partition())) {
            let why = "was removed from a partition that is being overwritten";
            return Err(Clash::new(ClashKind::Gone, file.path(), why));
        }
        if let Some(partition) = landed.target_partitions.iter().find(|name| is_mine(name)) {
            let why = "is a partition in which rows were deleted";
            return Err(Clash::new(ClashKind::Changed, &**partition, why));
        }
        if landed.operation == FileOperation::Rewrite
            && let Some(file) = landed.added.iter().find(|file| is_mine(file.partition()))
        {
            let why = "was rewritten into a partition that is being overwritten";
            return Err(Clash::new(ClashKind::Changed, file.path(), why));
        }
        Ok(())
    }

    fn check_read(&self, landed: &FileChange) -> Result<(), Clash> {
        let was_read = |partition| self.read_all || self.read.contains(partition);
        if landed.operation != FileOperation::Rewrite
            && let Some(file) = landed.added.iter().find(|file| was_read(file.partition()))
        {
            let why = "was added where this transaction read";
            return Err(Clash::new(ClashKind::Added, file.path(), why));
        }
        Ok(())
    }
}
