//! What is already at a key's path.

use snafu::ResultExt;
use storage_core::{Condition, Result};

use crate::errors::{cannot, invalid_key, none_if_absent};
use crate::key_path::KeyPath;
use crate::sys::{Dir, Kind, Stat};
use crate::{directories, version};

#[derive(Debug, Clone, Copy)]
pub(crate) enum ExistingEntry {
    Nothing,
    File(Stat),
    /// A link to a file, with the facts of that file. It is an object too.
    LinkedFile(Stat),
    BrokenLink,
    Directory,
    LinkedDirectory,
    /// A pipe, socket or device, or a link to one.
    Special,
}

impl ExistingEntry {
    pub(crate) fn of(dir: &Dir, name: &str) -> Result<Self> {
        let Some(stat) = none_if_absent(dir.stat_link(name)).context(cannot("look at the file"))?
        else {
            return Ok(Self::Nothing);
        };
        Ok(match stat.kind {
            Kind::File => Self::File(stat),
            Kind::Directory => Self::Directory,
            Kind::Special => Self::Special,
            Kind::Link => {
                match none_if_absent(dir.stat(name)).context(cannot("follow the link"))? {
                    None => Self::BrokenLink,
                    Some(target) if target.kind == Kind::File => Self::LinkedFile(target),
                    Some(target) if target.kind == Kind::Directory => Self::LinkedDirectory,
                    Some(_) => Self::Special,
                }
            }
        })
    }

    pub(crate) fn object(&self) -> Option<&Stat> {
        match self {
            Self::File(stat) | Self::LinkedFile(stat) => Some(stat),
            _ => None,
        }
    }

    pub(crate) fn check(&self, condition: &Condition) -> Result<()> {
        match condition {
            Condition::None => Ok(()),
            _ => condition.check(self.object().map(version::of).as_ref()),
        }
    }

    /// Checks that a write under `condition` may replace this, and removes a leftover
    /// empty directory that is in its way.
    pub(crate) fn prepare_to_replace(
        &self,
        key_path: &KeyPath,
        condition: &Condition,
    ) -> Result<()> {
        self.check(condition)?;
        match self {
            Self::Directory if directories::remove_empty_tree(key_path.path())? => Ok(()),
            Self::Directory | Self::LinkedDirectory => Err(directory_in_the_way()),
            Self::Special => Err(invalid_key("a pipe, socket or device is there")),
            _ => Ok(()),
        }
    }
}

pub(crate) fn directory_in_the_way() -> storage_core::Error {
    invalid_key("a directory is there, and a disk cannot hold a file under the same name")
}
