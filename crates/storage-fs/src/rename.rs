//! Renames, under the locks of both directories.

use std::io;
use std::time::Duration;

use snafu::ResultExt;
use storage_core::{Condition, Error, ErrorKind, Result};

use crate::errors::{cannot, none_if_absent, not_durable, not_found};
use crate::existing_entry::ExistingEntry;
use crate::key_path::KeyPath;
use crate::lock::lock;
use crate::sys::Dir;
use crate::temp_file::{prepare, refused_rename};
use crate::{access, attributes, directories};

pub(crate) fn rename(
    from: &KeyPath,
    to: &KeyPath,
    condition: &Condition,
    lock_timeout: Duration,
) -> Result<()> {
    let from_dir =
        none_if_absent(Dir::open(from.directory())).context(cannot("open the directory"))?;
    let from_dir = from_dir.ok_or_else(not_found)?;
    source(&from_dir, from)?;
    let (to_dir, _) = prepare(to, condition, Some(from.directory()))?;
    directories::sync_parents(&to_dir, to.directory())?;
    let from_id = from_dir
        .identity()
        .context(cannot("look at the directory"))?;
    let to_id = to_dir.identity().context(cannot("look at the directory"))?;
    let is_one_dir = from_id == to_id;

    // Every process takes the two in the same order, so none waits on another in a circle.
    let (first, second) = match from_id < to_id {
        true => (&from_dir, &to_dir),
        false => (&to_dir, &from_dir),
    };
    let first_held = lock(first, condition, lock_timeout)?;
    let second_held = match is_one_dir {
        true => None,
        false => lock(second, condition, lock_timeout)?,
    };
    let moving = source(&from_dir, from)?;
    let existing = ExistingEntry::of(&to_dir, to.name())?;
    existing.prepare_to_replace(to, condition)?;
    let is_one_name = is_one_dir && from.name().to_lowercase() == to.name().to_lowercase();
    let is_there_already = match (moving, existing) {
        // The system would rename one hard link onto another by doing nothing.
        (ExistingEntry::File(here), ExistingEntry::File(there)) => {
            let is_one_file = from_id.device == to_id.device && here.inode == there.inode;
            is_one_file && there.names > 1 && !is_one_name
        }
        (ExistingEntry::LinkedFile(_), ExistingEntry::File(_)) if leads_to(from, to) => true,
        (ExistingEntry::LinkedFile(_), _) if !is_one_name => {
            return Err(unsupported("a link that is moved may point elsewhere"));
        }
        _ => false,
    };
    if let ExistingEntry::File(file) = &moving {
        attributes::unmark(from.path())?;
        if let Some(replaced) = existing.object() {
            access::keep_private(&from_dir, from.name(), file, replaced).map_err(|_| {
                unsupported("the file cannot be made as private as the one it replaces")
            })?;
        }
    }
    let replace = || from_dir.rename(from.name(), &to_dir, to.name());
    let moved = match (condition, existing) {
        _ if is_there_already => from_dir.remove_file(from.name()),
        (Condition::IfAbsent, ExistingEntry::Nothing | ExistingEntry::Directory) => from_dir
            .rename_new(from.name(), &to_dir, to.name())
            .and_then(|is_done| if is_done { Ok(()) } else { replace() }),
        _ => replace(),
    };
    moved.map_err(|error| match error.kind() {
        io::ErrorKind::CrossesDevices => unsupported("a rename cannot cross file systems"),
        _ => refused_rename(error),
    })?;
    drop((first_held, second_held));

    to_dir.sync().map_err(not_durable)?;
    if !is_one_dir {
        from_dir.sync().map_err(not_durable)?;
    }
    Ok(())
}

fn source(dir: &Dir, from: &KeyPath) -> Result<ExistingEntry> {
    let existing = ExistingEntry::of(dir, from.name())?;
    existing.object().map(|_| existing).ok_or_else(not_found)
}

fn leads_to(link: &KeyPath, file: &KeyPath) -> bool {
    let real = |key_path: &KeyPath| key_path.path().canonicalize().ok();
    real(link).is_some_and(|target| Some(target) == real(file))
}

/// The handle then copies and deletes.
fn unsupported(why: &str) -> Error {
    Error::new(ErrorKind::Unsupported, why)
}
