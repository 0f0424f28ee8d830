//! Unix. Names are resolved against an open directory, so the one that is locked is the one
//! that is changed, even if its path is deleted and made again meanwhile.

use std::fs::{DirBuilder, File, Permissions, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Resource, getrlimit};

use super::{Identity, Kind, Stat};

/// The longest path, in bytes.
pub(crate) const MAX_PATH: usize = if cfg!(target_os = "linux") {
    4095
} else {
    1023
};

/// Without `NONBLOCK`, opening a pipe waits for a writer. It means nothing to a regular file.
const READ: OFlags = OFlags::RDONLY
    .union(OFlags::CLOEXEC)
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY);

#[derive(Debug)]
pub(crate) struct Dir(File);

/// Holds a directory's lock. The lock is on the directory itself, so it needs no file.
#[derive(Debug)]
pub(crate) struct Lock<'a>(&'a File);

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        // Failing this, closing the directory frees it.
        let _ = self.0.unlock();
    }
}

impl Dir {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let opened = retry_on_intr(|| fs::open(path, READ | OFlags::DIRECTORY, Mode::empty()))?;
        Ok(Self(opened.into()))
    }

    pub(crate) fn identity(&self) -> io::Result<Identity> {
        let metadata = self.0.metadata()?;
        Ok(Identity {
            device: metadata.dev(),
            inode: metadata.ino(),
            born: metadata.created().ok(),
            real_path: None,
        })
    }

    /// `None` if another holds the lock.
    pub(crate) fn try_lock(&self) -> io::Result<Option<Lock<'_>>> {
        match self.0.try_lock() {
            Ok(()) => Ok(Some(Lock(&self.0))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) if is_any(&error, &[Errno::NOLCK, Errno::BADF]) => {
                Err(io::Error::new(io::ErrorKind::Unsupported, error))
            }
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        match self.0.sync_all() {
            // This file system has no such step.
            Err(error) if is_any(&error, &[Errno::INVAL, Errno::NOTSUP]) => Ok(()),
            other => other,
        }
    }

    pub(crate) fn stat(&self, name: &str) -> io::Result<Stat> {
        Ok(fs::statat(&self.0, name, AtFlags::empty())?.into())
    }

    pub(crate) fn stat_link(&self, name: &str) -> io::Result<Stat> {
        Ok(fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW)?.into())
    }

    pub(crate) fn create_new(&self, name: &str, mode: u32) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(mode as _);
        Ok(retry_on_intr(|| fs::openat(&self.0, name, flags, mode))?.into())
    }

    pub(crate) fn set_mode(&self, name: &str, mode: u32) -> io::Result<()> {
        let mode = Mode::from_raw_mode(mode as _);
        Ok(fs::chmodat(&self.0, name, mode, AtFlags::empty())?)
    }

    pub(crate) fn remove_file(&self, name: &str) -> io::Result<()> {
        Ok(fs::unlinkat(&self.0, name, AtFlags::empty())?)
    }

    pub(crate) fn rename(&self, name: &str, to: &Self, new_name: &str) -> io::Result<()> {
        Ok(fs::renameat(&self.0, name, &to.0, new_name)?)
    }

    /// Renames only if `new_name` is free. Gives `false` if the file system has no such call.
    #[cfg(any(target_os = "linux", target_os = "android", target_vendor = "apple"))]
    pub(crate) fn rename_new(&self, name: &str, to: &Self, new_name: &str) -> io::Result<bool> {
        let flags = fs::RenameFlags::NOREPLACE;
        was_possible(fs::renameat_with(&self.0, name, &to.0, new_name, flags))
    }

    #[cfg(not(any(target_os = "linux", target_os = "android", target_vendor = "apple")))]
    pub(crate) fn rename_new(&self, _: &str, _: &Self, _: &str) -> io::Result<bool> {
        Ok(false)
    }

    /// Gives a file a second name. Gives `false` where hard links are forbidden.
    pub(crate) fn link(&self, name: &str, new_name: &str) -> io::Result<bool> {
        match fs::linkat(&self.0, name, &self.0, new_name, AtFlags::empty()) {
            // Android's policy refuses with this.
            Err(Errno::ACCESS) => Ok(false),
            other => was_possible(other),
        }
    }
}

fn was_possible(result: rustix::io::Result<()>) -> io::Result<bool> {
    match result.map_err(io::Error::from) {
        Err(error) if is_lacking(&error) => Ok(false),
        other => other.map(|()| true),
    }
}

/// How file systems refuse a call that they do not have.
pub(crate) fn is_lacking(error: &io::Error) -> bool {
    const LACKING: [Errno; 5] = [
        Errno::INVAL,
        Errno::NOSYS,
        Errno::NOTSUP,
        Errno::OPNOTSUPP,
        Errno::PERM,
    ];
    is_any(error, &LACKING)
}

pub(crate) fn create_dir(path: &Path, mode: u32) -> io::Result<()> {
    DirBuilder::new().mode(mode).create(path)
}

pub(crate) fn open(path: &Path) -> io::Result<File> {
    Ok(retry_on_intr(|| fs::open(path, READ, Mode::empty()))?.into())
}

pub(crate) fn stat(path: &Path) -> io::Result<Stat> {
    Ok(fs::stat(path)?.into())
}

pub(crate) fn stat_file(file: &File) -> io::Result<Stat> {
    Ok(fs::fstat(file)?.into())
}

/// Reads into the spare capacity of `buffer`, which is not zeroed first.
pub(crate) fn read_at(file: &File, buffer: &mut Vec<u8>, offset: u64) -> io::Result<usize> {
    let read = || rustix::io::pread(file, rustix::buffer::spare_capacity(buffer), offset);
    Ok(retry_on_intr(read)?)
}

/// Only a hint. Linux starts to write the range's dirty pages, and does not drop them from the cache.
pub(crate) fn start_writeback(file: &File, offset: u64, len: u64) {
    #[cfg(target_os = "linux")]
    let _ = fs::fadvise(file, offset, len.try_into().ok(), fs::Advice::DontNeed);
    #[cfg(not(target_os = "linux"))]
    let _ = (file, offset, len);
}

pub(crate) fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode))
}

pub(crate) fn set_group(file: &File, group: u32) -> io::Result<()> {
    fchown(file, None, Some(group))
}

pub(crate) fn is_unlinked(file: &File) -> bool {
    stat_file(file).is_ok_and(|stat| stat.names == 0)
}

/// The number of the file's descriptor, and how many the process may have, if it has a limit.
pub(crate) fn descriptor_and_limit(file: &File) -> Option<(u64, u64)> {
    let number = file.as_raw_fd().unsigned_abs().into();
    Some((number, getrlimit(Resource::Nofile).current?))
}

/// A loop of links, or a socket or device that cannot be opened.
pub(crate) fn leads_nowhere(error: &io::Error) -> bool {
    is_any(error, &[Errno::LOOP, Errno::NXIO, Errno::NODEV])
}

pub(crate) fn error_name(error: &io::Error) -> Option<&'static str> {
    Some(match Errno::from_io_error(error)? {
        Errno::ACCESS => "EACCES",
        Errno::BUSY => "EBUSY",
        Errno::DQUOT => "EDQUOT",
        Errno::FBIG => "EFBIG",
        Errno::IO => "EIO",
        Errno::MFILE => "EMFILE",
        Errno::NAMETOOLONG => "ENAMETOOLONG",
        Errno::NFILE => "ENFILE",
        Errno::NOMEM => "ENOMEM",
        Errno::NOSPC => "ENOSPC",
        Errno::PERM => "EPERM",
        Errno::ROFS => "EROFS",
        Errno::STALE => "ESTALE",
        Errno::TIMEDOUT => "ETIMEDOUT",
        _ => return None,
    })
}

pub(crate) fn why_invalid(_name: &str) -> Option<&'static str> {
    None
}

pub(crate) fn drive_segments(_key: &str) -> usize {
    0
}

fn is_any(error: &io::Error, errnos: &[Errno]) -> bool {
    Errno::from_io_error(error).is_some_and(|errno| errnos.contains(&errno))
}

impl From<fs::Stat> for Stat {
    #[allow(clippy::unnecessary_cast, reason = "the widths differ by system")]
    fn from(raw: fs::Stat) -> Self {
        let time = |seconds: i64, nanos: u64| {
            let whole = Duration::from_secs(seconds.unsigned_abs());
            let second = match seconds {
                0.. => UNIX_EPOCH.checked_add(whole),
                _ => UNIX_EPOCH.checked_sub(whole),
            };
            second?.checked_add(Duration::from_nanos(nanos))
        };
        Self {
            kind: match FileType::from_raw_mode(raw.st_mode) {
                FileType::RegularFile => Kind::File,
                FileType::Directory => Kind::Directory,
                FileType::Symlink => Kind::Link,
                _ => Kind::Special,
            },
            size: raw.st_size as u64,
            modified: time(raw.st_mtime as i64, raw.st_mtime_nsec as u64).unwrap_or(UNIX_EPOCH),
            changed: time(raw.st_ctime as i64, raw.st_ctime_nsec as u64),
            inode: raw.st_ino as u64,
            names: raw.st_nlink as u64,
            mode: raw.st_mode as u32,
            group: raw.st_gid as u32,
        }
    }
}
