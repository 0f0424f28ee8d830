//! Renames, under the locks of both directories.

use std::io;
use std::time::Duration;

use storage_core::{Condition, Error, ErrorKind, Result};

use crate::draft::{prepare, refused_rename};
use crate::errors::{Step, not_durable, not_found};
use crate::lock::lock;
use crate::occupant::Occupant;
use crate::place::Place;
use crate::sys::Dir;
use crate::{access, attributes, directories};

pub(crate) fn rename(
    from: &Place,
    to: &Place,
    condition: &Condition,
    patience: Duration,
) -> Result<()> {
    let from_dir = Dir::open(from.directory()).if_present("open the directory")?;
    let from_dir = from_dir.ok_or_else(not_found)?;
    source(&from_dir, from)?;
    let (to_dir, _) = prepare(to, condition, Some(from.directory()))?;
    directories::sync_parents(&to_dir, to.directory())?;
    let from_id = from_dir.identity().step("look at the directory")?;
    let to_id = to_dir.identity().step("look at the directory")?;
    let is_one_dir = from_id == to_id;

    // Every process takes the two in the same order, so none waits on another in a circle.
    let (first, second) = match from_id < to_id {
        true => (&from_dir, &to_dir),
        false => (&to_dir, &from_dir),
    };
    let first_held = lock(first, condition, patience)?;
    let second_held = match is_one_dir {
        true => None,
        false => lock(second, condition, patience)?,
    };
    let moving = source(&from_dir, from)?;
    let occupant = Occupant::of(&to_dir, to.name())?;
    occupant.make_way(to, condition)?;
    let is_one_name = is_one_dir && from.name().to_lowercase() == to.name().to_lowercase();
    let is_there_already = match (moving, occupant) {
        // The system would rename one hard link onto another by doing nothing.
        (Occupant::File(here), Occupant::File(there)) => {
            let is_one_file = from_id.device == to_id.device && here.inode == there.inode;
            is_one_file && there.names > 1 && !is_one_name
        }
        (Occupant::LinkedFile(_), Occupant::File(_)) if leads_to(from, to) => true,
        (Occupant::LinkedFile(_), _) if !is_one_name => {
            return Err(unsupported("a link that is moved may point elsewhere"));
        }
        _ => false,
    };
    if let Occupant::File(file) = &moving {
        attributes::unmark(from.path())?;
        if let Some(replaced) = occupant.object() {
            access::keep_private(&from_dir, from.name(), file, replaced).map_err(|_| {
                unsupported("the file cannot be made as private as the one it replaces")
            })?;
        }
    }
    let replace = || from_dir.rename(from.name(), &to_dir, to.name());
    let moved = match (condition, occupant) {
        _ if is_there_already => from_dir.remove_file(from.name()),
        (Condition::IfAbsent, Occupant::Nothing | Occupant::Directory) => from_dir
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

fn source(dir: &Dir, from: &Place) -> Result<Occupant> {
    let occupant = Occupant::of(dir, from.name())?;
    occupant.object().map(|_| occupant).ok_or_else(not_found)
}

fn leads_to(link: &Place, file: &Place) -> bool {
    let real = |place: &Place| place.path().canonicalize().ok();
    real(link).is_some_and(|target| Some(target) == real(file))
}

/// The handle then copies and deletes.
fn unsupported(why: &str) -> Error {
    Error::new(ErrorKind::Unsupported, why)
}
