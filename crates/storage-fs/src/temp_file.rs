//! A write: a temporary file beside its key, synced and then renamed into place.

use std::fs::{File, TryLockError};
use std::io::{self, IoSlice, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::Duration;

use snafu::ResultExt;
use storage_core::{Attributes, Condition, Error, ErrorKind, Payload, Result, Version};

use crate::access::{self, Access};
use crate::attributes::Encoded;
use crate::errors::{cannot, directory_deleted, failed, failed_to_change, not_durable};
use crate::existing_entry::{ExistingEntry, directory_in_the_way};
use crate::key_path::KeyPath;
use crate::lock::lock;
use crate::sys::{self, Dir, Stat};
use crate::{descriptors, directories, temp_cleanup, version};

/// An object that is not published yet. Dropping it removes its file.
#[derive(Debug)]
pub(crate) struct TempFile {
    key_path: KeyPath,
    dir: Dir,
    file: File,
    temp_name: String,
    is_published: bool,
}

impl TempFile {
    /// A `condition` that fails already is refused here, before anything is made or written.
    /// `source` is the file that this will be a copy of.
    pub(crate) fn start(
        key_path: KeyPath,
        attributes: &Attributes,
        condition: &Condition,
        source: Option<(&KeyPath, &Stat)>,
    ) -> Result<Self> {
        let attributes = Encoded::new(attributes)?;
        let (dir, existing) = prepare(&key_path, condition, source.map(|(at, _)| at.directory()))?;
        let source = source.map(|(at, stat)| Access::of(stat, at.path()));
        let replaced = existing
            .object()
            .map(|stat| Access::of(stat, key_path.path()));
        // Whoever opens the file while it is empty can read it later, so it is never too open.
        const PRIVATE: u32 = 0o600;
        let mode = match replaced {
            Some(_) => PRIVATE,
            None => source.as_ref().map_or(0o666, |source| source.mode),
        };
        let (file, temp_name) = create_locked(&dir, mode)?;
        let mut temp = Self {
            key_path,
            dir,
            file,
            temp_name,
            is_published: false,
        };
        let access = match (replaced, source) {
            (Some(replaced), Some(source)) => Some(replaced.within(&source)),
            (replaced, None) => replaced,
            (None, Some(source)) => {
                let made = sys::stat_file(&temp.file).context(cannot("look at the file"))?;
                let path = temp.key_path.directory().join(&temp.temp_name);
                let correction = source.correction(&made, &path);
                if correction.is_some() {
                    let removed = temp.dir.remove_file(&temp.temp_name);
                    removed.context(cannot("remove a temporary file"))?;
                    (temp.file, temp.temp_name) = create_locked(&temp.dir, PRIVATE)?;
                }
                correction
            }
        };
        if let Some(attributes) = attributes {
            attributes.store(&temp.file)?;
        }
        if let Some(access) = access {
            let given = access.give_to(&temp.file);
            given.context(cannot("set the file's permissions"))?;
        }
        Ok(temp)
    }

    /// Readies it to stay open between calls, and to be published with no further descriptor.
    pub(crate) fn keep_open(self) -> Result<Self> {
        descriptors::keep_for_upload(&self.file)?;
        self.sync_parents()?;
        Ok(self)
    }

    pub(crate) fn append(&mut self, data: &Payload) -> Result<()> {
        let mut slices: Vec<_> = data.chunks().iter().map(|c| IoSlice::new(c)).collect();
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            match self.file.write_vectored(rest) {
                Ok(0) => return Err(failed("write the file", io::ErrorKind::WriteZero.into())),
                Ok(written) => IoSlice::advance_slices(&mut rest, written),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(failed("write the file", error)),
            }
        }
        Ok(())
    }

    /// The disk starts on these bytes now, which leaves little for the sync at the end.
    pub(crate) fn write_at(&mut self, offset: u64, data: &Payload) -> Result<()> {
        let sought = self.file.seek(SeekFrom::Start(offset));
        sought.context(cannot("write the file"))?;
        self.append(data)?;
        sys::start_writeback(&self.file, offset, data.len());
        Ok(())
    }

    /// Copies up to `most` bytes, inside the kernel where the system can, and gives how many.
    pub(crate) fn append_file(&mut self, source: &File, most: u64) -> Result<u64> {
        Ok(io::copy(&mut source.take(most), &mut self.file).context(cannot("copy the file"))?)
    }

    /// After a failure the bytes cannot be trusted: a sync that failed once may succeed the next
    /// time without having written them.
    pub(crate) fn sync(&self) -> Result<()> {
        let stamped = self.file.set_modified(version::unique_now());
        stamped.context(cannot("set the file's time"))?;
        Ok(self.file.sync_all().context(cannot("sync the file"))?)
    }

    fn sync_parents(&self) -> Result<()> {
        directories::sync_parents(&self.dir, self.key_path.directory())
    }

    /// Comes after [`sync`](Self::sync). After a transient failure this may be called again.
    pub(crate) fn publish(
        &mut self,
        condition: &Condition,
        lock_timeout: Duration,
    ) -> Result<Version> {
        self.sync_parents()?;
        let mut stat = sys::stat_file(&self.file).context(cannot("look at the file"))?;
        let held = lock(&self.dir, condition, lock_timeout)?;
        let existing = ExistingEntry::of(&self.dir, self.key_path.name())?;
        existing.prepare_to_replace(&self.key_path, condition)?;
        let mut needs_sync = false;
        if let Some(replaced) = existing.object() {
            let narrowed = access::keep_private(&self.dir, &self.temp_name, &stat, replaced);
            needs_sync = narrowed.context(cannot("set the file's permissions"))?;
            if replaced.modified >= stat.modified {
                let stamped = version::stamp_after(&self.file, replaced.modified);
                (stat, needs_sync) = (stamped.context(cannot("set the file's time"))?, true);
            }
        }
        let moved = match (condition, existing) {
            (Condition::IfAbsent, ExistingEntry::Nothing | ExistingEntry::Directory) => {
                self.move_if_free()
            }
            _ => self.replace(),
        };
        moved.map_err(refused_rename)?;
        self.is_published = true;
        drop(held);

        if needs_sync {
            self.file.sync_all().map_err(not_durable)?;
        }
        self.dir.sync().map_err(not_durable)?;
        Ok(version::of(&stat))
    }

    fn replace(&self) -> io::Result<()> {
        let dir = &self.dir;
        dir.rename(&self.temp_name, dir, self.key_path.name())
    }

    /// The first two ways hold against any program. The last rests on the lock alone.
    fn move_if_free(&self) -> io::Result<()> {
        let (dir, temp_name, name) = (&self.dir, &self.temp_name, self.key_path.name());
        if dir.rename_new(temp_name, dir, name)? {
            Ok(())
        } else if dir.link(temp_name, name)? {
            // The object is there by now, whatever becomes of its other name.
            let _ = dir.remove_file(temp_name);
            Ok(())
        } else {
            self.replace()
        }
    }
}

impl Drop for TempFile {
    fn drop(&mut self) {
        if !self.is_published {
            let _ = self.dir.remove_file(&self.temp_name);
        }
    }
}

/// A new locked file with `mode`, less the umask, and its name.
fn create_locked(dir: &Dir, mode: u32) -> Result<(File, String)> {
    loop {
        let name = temp_cleanup::new_name();
        match dir.create_new(&name, mode) {
            Ok(file) if lock_new(&file) => return Ok((file, name)),
            Ok(_) => drop(dir.remove_file(&name)),
            // Processes in two containers can have one id.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(directory_deleted());
            }
            Err(error) => return Err(failed("make a temporary file", error)),
        }
    }
}

/// Locks a new file, unless it was taken for abandoned in the moment before.
fn lock_new(file: &File) -> bool {
    match file.try_lock() {
        Ok(()) => !sys::is_unlinked(file),
        Err(TryLockError::WouldBlock) => false,
        // With no locks, nothing is ever taken for abandoned.
        Err(TryLockError::Error(_)) => true,
    }
}

/// Opens or makes the directory of `key_path`, if a write there under `condition` can succeed.
/// `source` is the directory that the file comes from.
pub(crate) fn prepare(
    key_path: &KeyPath,
    condition: &Condition,
    source: Option<&Path>,
) -> Result<(Dir, ExistingEntry)> {
    temp_cleanup::remove_abandoned_once(key_path.directory())?;
    let Some(dir) = directories::open_for_write(key_path.directory())? else {
        condition.check(None)?;
        return Ok((
            directories::create(key_path.directory(), source)?,
            ExistingEntry::Nothing,
        ));
    };
    let existing = ExistingEntry::of(&dir, key_path.name())?;
    existing.prepare_to_replace(key_path, condition)?;
    Ok((dir, existing))
}

/// Why a rename failed although its way was clear: someone got there without the lock.
pub(crate) fn refused_rename(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::AlreadyExists => Error::new(ErrorKind::AlreadyExists, ""),
        io::ErrorKind::IsADirectory | io::ErrorKind::DirectoryNotEmpty => directory_in_the_way(),
        io::ErrorKind::NotFound => directory_deleted(),
        _ => failed_to_change("move the file into place", error),
    }
}
