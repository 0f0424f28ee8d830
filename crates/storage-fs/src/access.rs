//! Who may use a file or directory. A copy is never more open than its source, nor a file than
//! the one that it replaces.

use std::fs::File;
use std::io;
use std::path::Path;

use crate::sys::{self, Dir, Stat, xattr};

const OWNER: u32 = 0o700;
const OWNER_WRITE: u32 = 0o200;
const NOT_OWNER: u32 = 0o077;
const SET_GROUP: u32 = 0o2000;

#[derive(Debug, Clone)]
pub(crate) struct Access {
    /// The nine permission bits.
    pub(crate) mode: u32,
    group: u32,
    acl: Option<Vec<u8>>,
}

impl Access {
    pub(crate) fn of(stat: &Stat, path: &Path) -> Self {
        Self {
            mode: stat.mode & 0o777,
            group: stat.group,
            acl: xattr::acl(path),
        }
    }

    /// With all rights for the owner, who must be able to fill a directory.
    pub(crate) fn of_directory(path: &Path) -> io::Result<Self> {
        let mut access = Self::of(&sys::stat(path)?, path);
        access.mode |= OWNER;
        Ok(access)
    }

    /// This, less whatever `limit` does not allow.
    pub(crate) fn within(mut self, limit: &Self) -> Self {
        self.mode &= match (self.group, &self.acl) == (limit.group, &limit.acl) {
            true => limit.mode,
            false => limit.mode_for_any_group(),
        };
        self
    }

    /// The bits that admit nobody new under another group or ACL.
    fn mode_for_any_group(&self) -> u32 {
        let everyone = match self.acl {
            Some(_) => 0,
            None => (self.mode >> 3) & self.mode & 0o7,
        };
        (self.mode & OWNER) | (everyone << 3) | everyone
    }

    /// For what was just made with this mode, less the umask: the access to give it instead, if
    /// the group or ACL that the system chose admits others, or its owner cannot store attributes.
    pub(crate) fn correction(&self, made: &Stat, path: &Path) -> Option<Self> {
        let made = Self::of(made, path);
        let mode = made.mode & self.mode;
        let is_right = made.within(self).mode == mode && mode & OWNER_WRITE != 0;
        (!is_right).then(|| Self {
            mode,
            ..self.clone()
        })
    }

    /// Where the group or the ACL cannot be given, those that it admitted lose their rights.
    pub(crate) fn give_to(&self, file: &File) -> io::Result<()> {
        let (now, for_any_group) = (sys::stat_file(file)?, self.mode_for_any_group());
        let is_exact = self.mode != for_any_group
            && (now.group == self.group || sys::set_group(file, self.group).is_ok())
            && xattr::set_acl(file, self.acl.as_deref()).is_ok();
        let mode = if is_exact { self.mode } else { for_any_group };
        match sys::set_mode(file, mode | (now.mode & SET_GROUP)) {
            // This file system has no modes.
            Err(error) if sys::is_lacking(&error) => Ok(()),
            other => other,
        }
    }
}

/// Takes from the file `name` the rights of others that `replaced` does not grant, and says
/// whether it had any.
pub(crate) fn keep_private(
    dir: &Dir,
    name: &str,
    file: &Stat,
    replaced: &Stat,
) -> io::Result<bool> {
    let excess = file.mode & !replaced.mode & NOT_OWNER;
    if excess != 0 {
        dir.set_mode(name, file.mode & !excess)?;
    }
    Ok(excess != 0)
}

/// Runs `change` while the owner of `file` may write, as a change of attributes needs.
pub(crate) fn while_writable(file: &File, change: impl FnOnce()) -> io::Result<()> {
    let mode = sys::stat_file(file)?.mode;
    let is_lent = mode & OWNER_WRITE == 0 && sys::set_mode(file, mode | OWNER_WRITE).is_ok();
    change();
    match is_lent {
        true => sys::set_mode(file, mode),
        false => Ok(()),
    }
}
