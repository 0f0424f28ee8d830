//! A write: a temporary file beside its key, synced and then renamed into place.

use std::fs::File;
use std::io::{self, IoSlice, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::Duration;

use storage_core::{Attributes, Condition, Error, ErrorKind, Payload, Result, Version};

use crate::access::{self, Access};
use crate::attributes::Encoded;
use crate::errors::{Step, failed, failed_to_change, not_durable, swept_away};
use crate::lock::lock;
use crate::occupant::{Occupant, directory_in_the_way};
use crate::place::Place;
use crate::sys::{self, Dir, Stat};
use crate::{descriptors, directories, temp_file, version};

/// An object that is not published yet. Dropping it removes its file.
#[derive(Debug)]
pub(crate) struct Draft {
    place: Place,
    dir: Dir,
    file: File,
    temp_name: String,
    is_published: bool,
}

impl Draft {
    /// A `condition` that fails already is refused here, before anything is made or written.
    /// `source` is the file that this will be a copy of.
    pub(crate) fn start(
        place: Place,
        attributes: &Attributes,
        condition: &Condition,
        source: Option<(&Place, &Stat)>,
    ) -> Result<Self> {
        let attributes = Encoded::new(attributes)?;
        let (dir, occupant) = prepare(&place, condition, source.map(|(at, _)| at.directory()))?;
        let source = source.map(|(at, stat)| Access::of(stat, at.path()));
        let replaced = occupant.object().map(|stat| Access::of(stat, place.path()));
        // Whoever opens the file while it is empty can read it later, so it is never too open.
        const PRIVATE: u32 = 0o600;
        let mode = match replaced {
            Some(_) => PRIVATE,
            None => source.as_ref().map_or(0o666, |source| source.mode),
        };
        let (file, temp_name) = temp_file::create(&dir, mode)?;
        let mut draft = Self {
            place,
            dir,
            file,
            temp_name,
            is_published: false,
        };
        let access = match (replaced, source) {
            (Some(replaced), Some(source)) => Some(replaced.within(&source)),
            (replaced, None) => replaced,
            (None, Some(source)) => {
                let made = sys::stat_file(&draft.file).step("look at the file")?;
                let path = draft.place.directory().join(&draft.temp_name);
                let correction = source.correction(&made, &path);
                if correction.is_some() {
                    let removed = draft.dir.remove_file(&draft.temp_name);
                    removed.step("remove a temporary file")?;
                    (draft.file, draft.temp_name) = temp_file::create(&draft.dir, PRIVATE)?;
                }
                correction
            }
        };
        if let Some(attributes) = attributes {
            attributes.store(&draft.file)?;
        }
        if let Some(access) = access {
            let given = access.give_to(&draft.file);
            given.step("set the file's permissions")?;
        }
        Ok(draft)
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
        sought.step("write the file")?;
        self.append(data)?;
        sys::start_writeback(&self.file, offset, data.len());
        Ok(())
    }

    /// Copies up to `most` bytes, inside the kernel where the system can, and gives how many.
    pub(crate) fn append_file(&mut self, source: &File, most: u64) -> Result<u64> {
        io::copy(&mut source.take(most), &mut self.file).step("copy the file")
    }

    /// After a failure the bytes cannot be trusted: a sync that failed once may succeed the next
    /// time without having written them.
    pub(crate) fn sync(&self) -> Result<()> {
        let stamped = self.file.set_modified(version::unique_now());
        stamped.step("set the file's time")?;
        self.file.sync_all().step("sync the file")
    }

    fn sync_parents(&self) -> Result<()> {
        directories::sync_parents(&self.dir, self.place.directory())
    }

    /// Comes after [`sync`](Self::sync). After a transient failure this may be called again.
    pub(crate) fn publish(&mut self, condition: &Condition, patience: Duration) -> Result<Version> {
        self.sync_parents()?;
        let mut stat = sys::stat_file(&self.file).step("look at the file")?;
        let held = lock(&self.dir, condition, patience)?;
        let occupant = Occupant::of(&self.dir, self.place.name())?;
        occupant.make_way(&self.place, condition)?;
        let mut needs_sync = false;
        if let Some(replaced) = occupant.object() {
            let narrowed = access::keep_private(&self.dir, &self.temp_name, &stat, replaced);
            needs_sync = narrowed.step("set the file's permissions")?;
            if replaced.modified >= stat.modified {
                let stamped = version::stamp_after(&self.file, replaced.modified);
                (stat, needs_sync) = (stamped.step("set the file's time")?, true);
            }
        }
        let moved = match (condition, occupant) {
            (Condition::IfAbsent, Occupant::Nothing | Occupant::Directory) => self.move_if_free(),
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
        dir.rename(&self.temp_name, dir, self.place.name())
    }

    /// The first two ways hold against any program. The last rests on the lock alone.
    fn move_if_free(&self) -> io::Result<()> {
        let (dir, temp_name, name) = (&self.dir, &self.temp_name, self.place.name());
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

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.is_published {
            let _ = self.dir.remove_file(&self.temp_name);
        }
    }
}

/// Opens or makes the directory of `place`, if a write there under `condition` can succeed.
/// `source` is the directory that the file comes from.
pub(crate) fn prepare(
    place: &Place,
    condition: &Condition,
    source: Option<&Path>,
) -> Result<(Dir, Occupant)> {
    temp_file::remove_abandoned_once(place.directory())?;
    let Some(dir) = directories::open_for_write(place.directory())? else {
        condition.check(None)?;
        return Ok((
            directories::create(place.directory(), source)?,
            Occupant::Nothing,
        ));
    };
    let occupant = Occupant::of(&dir, place.name())?;
    occupant.make_way(place, condition)?;
    Ok((dir, occupant))
}

/// Why a rename failed although its way was clear: someone got there without the lock.
pub(crate) fn refused_rename(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::AlreadyExists => Error::new(ErrorKind::AlreadyExists, ""),
        io::ErrorKind::IsADirectory | io::ErrorKind::DirectoryNotEmpty => directory_in_the_way(),
        io::ErrorKind::NotFound => swept_away(),
        _ => failed_to_change("move the file into place", error),
    }
}
