//! Systems other than Unix, through the standard library alone. A directory cannot be locked or
//! synced there, so the lock is a file in it.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, Read, Seek, SeekFrom};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use super::{Identity, Stat};
use crate::temp_cleanup::LOCK_FILE;

/// The longest path, in bytes.
pub(crate) const MAX_PATH: usize = 32_000;

#[derive(Debug)]
pub(crate) struct Dir(PathBuf);

/// Holds a directory's lock until its file is closed.
#[derive(Debug)]
pub(crate) struct Lock<'a> {
    _file: File,
    _dir: PhantomData<&'a Dir>,
}

impl Dir {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        if fs::metadata(path)?.is_dir() {
            Ok(Self(path.to_owned()))
        } else {
            Err(io::ErrorKind::NotADirectory.into())
        }
    }

    pub(crate) fn identity(&self) -> io::Result<Identity> {
        Ok(Identity {
            device: 0,
            inode: 0,
            born: None,
            real_path: Some(self.0.canonicalize()?),
        })
    }

    /// `None` if another holds the lock.
    pub(crate) fn try_lock(&self) -> io::Result<Option<Lock<'_>>> {
        let mut options = File::options();
        options.write(true).create(true).truncate(false);
        let file = options.open(self.0.join(LOCK_FILE))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock {
                _file: file,
                _dir: PhantomData,
            })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn stat(&self, name: &str) -> io::Result<Stat> {
        stat(&self.0.join(name))
    }

    pub(crate) fn stat_link(&self, name: &str) -> io::Result<Stat> {
        fs::symlink_metadata(self.0.join(name)).map(convert)
    }

    pub(crate) fn create_new(&self, name: &str, _mode: u32) -> io::Result<File> {
        File::create_new(self.0.join(name))
    }

    pub(crate) fn set_mode(&self, _: &str, _: u32) -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn remove_file(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }

    pub(crate) fn rename(&self, name: &str, to: &Self, new_name: &str) -> io::Result<()> {
        fs::rename(self.0.join(name), to.0.join(new_name))
    }

    /// The standard library has no rename that refuses to replace.
    pub(crate) fn rename_new(&self, _: &str, _: &Self, _: &str) -> io::Result<bool> {
        Ok(false)
    }

    /// Gives a file a second name. Gives `false` where hard links are forbidden.
    pub(crate) fn link(&self, name: &str, new_name: &str) -> io::Result<bool> {
        match fs::hard_link(self.0.join(name), self.0.join(new_name)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Err(error),
            other => Ok(other.is_ok()),
        }
    }
}

pub(crate) fn open(path: &Path) -> io::Result<File> {
    // Windows refuses to open a directory as it refuses a forbidden file.
    File::open(path).map_err(|error| match path.is_dir() {
        true => io::ErrorKind::IsADirectory.into(),
        false => error,
    })
}

pub(crate) fn stat(path: &Path) -> io::Result<Stat> {
    fs::metadata(path).map(convert)
}

pub(crate) fn stat_file(file: &File) -> io::Result<Stat> {
    file.metadata().map(convert)
}

/// Reads into the spare capacity of `buffer`.
pub(crate) fn read_at(mut file: &File, buffer: &mut Vec<u8>, offset: u64) -> io::Result<usize> {
    file.seek(SeekFrom::Start(offset))?;
    let spare = buffer.capacity() - buffer.len();
    file.take(spare as u64).read_to_end(buffer)
}

pub(crate) fn start_writeback(_: &File, _offset: u64, _len: u64) {}

pub(crate) fn create_dir(path: &Path, _mode: u32) -> io::Result<()> {
    fs::create_dir(path)
}

/// A new file takes its permissions from its directory.
pub(crate) fn set_mode(_: &File, _: u32) -> io::Result<()> {
    Ok(())
}

pub(crate) fn set_group(_: &File, _: u32) -> io::Result<()> {
    Ok(())
}

pub(crate) fn is_unlinked(_: &File) -> bool {
    false
}

pub(crate) fn descriptor_and_limit(_: &File) -> Option<(u64, u64)> {
    None
}

pub(crate) fn is_lacking(_: &io::Error) -> bool {
    false
}

pub(crate) fn leads_nowhere(_: &io::Error) -> bool {
    false
}

pub(crate) fn error_name(_: &io::Error) -> Option<&'static str> {
    None
}

/// Windows would take these names for other files, streams or devices.
pub(crate) fn why_invalid(name: &str) -> Option<&'static str> {
    let stem = name.split('.').next().unwrap_or(name).to_ascii_uppercase();
    let is_device = matches!(
        stem.trim_end().as_bytes(),
        b"CON"
            | b"PRN"
            | b"AUX"
            | b"NUL"
            | [b'C', b'O', b'M', b'0'..=b'9']
            | [b'L', b'P', b'T', b'0'..=b'9']
    );
    let is_special = |c: char| c < ' ' || "\\:*?\"<>|".contains(c);
    (is_device || name.ends_with(['.', ' ']) || name.contains(is_special))
        .then_some("Windows cannot hold this name")
}

/// How many segments at the start of `key` name a drive.
pub(crate) fn drive_segments(key: &str) -> usize {
    matches!(key.as_bytes(), [_, b':'] | [_, b':', b'/', ..]).into()
}

fn convert(metadata: Metadata) -> Stat {
    Stat {
        kind: metadata.file_type().into(),
        size: metadata.len(),
        modified: metadata.modified().unwrap_or(UNIX_EPOCH),
        changed: None,
        inode: 0,
        names: 0,
        mode: 0o700,
        group: 0,
    }
}
