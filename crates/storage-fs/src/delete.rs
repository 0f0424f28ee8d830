//! Deletes. Nothing goes but what is named: a directory that a delete leaves empty stays.

use std::time::Duration;

use storage_core::{Condition, ErrorKind, Location, Result};

use crate::directories;
use crate::errors::{Step, failed_to_change, is_absent, not_durable};
use crate::lock::lock;
use crate::occupant::Occupant;
use crate::place::Place;
use crate::sys::{Dir, Kind};
use crate::walk::{Folder, RowKind};

/// Deletes objects and markers in order. Neighbours in one directory share one sync.
pub(crate) fn all(
    locations: &[Location],
    condition: &Condition,
    patience: Duration,
) -> Vec<Result<()>> {
    let target = |at| Ok((Place::of(at)?, at));
    let targets: Vec<Result<_>> = locations.iter().map(target).collect();
    let neighbours = targets.chunk_by(|a, b| match (a, b) {
        (Ok((a, _)), Ok((b, _))) => a.directory() == b.directory(),
        _ => false,
    });
    let results = neighbours.flat_map(|run| {
        in_one_directory(run, condition, patience).unwrap_or_else(|e| vec![Err(e); run.len()])
    });
    results.collect()
}

fn in_one_directory(
    targets: &[Result<(Place, &Location)>],
    condition: &Condition,
    patience: Duration,
) -> Result<Vec<Result<()>>> {
    let (first, _) = targets[0].as_ref().map_err(Clone::clone)?;
    let Some(dir) = Dir::open(first.directory()).if_present("open the directory")? else {
        return Ok(vec![condition.check(None); targets.len()]);
    };
    let mut removed: Vec<Result<bool>> = Vec::new();
    for (place, at) in targets.iter().flatten() {
        let result = match removed.last() {
            // One wait for a stuck lock is enough.
            Some(Err(error)) if error.kind() == ErrorKind::Contended => Err(error.clone()),
            _ => lock(&dir, condition, patience).and_then(|_held| match at.is_prefix() {
                true => condition
                    .check(None)
                    .and_then(|()| marker(&dir, place, at.key())),
                false => object(&dir, place, condition),
            }),
        };
        removed.push(result);
    }
    let synced = match removed.iter().any(|result| matches!(result, Ok(true))) {
        true => dir.sync().map_err(not_durable),
        false => Ok(()),
    };
    let outcome = |result: Result<bool>| if result? { synced.clone() } else { Ok(()) };
    Ok(removed.into_iter().map(outcome).collect())
}

/// Gives whether there was an object. Of a link to a file, only the link goes.
fn object(dir: &Dir, place: &Place, condition: &Condition) -> Result<bool> {
    let occupant = Occupant::of(dir, place.name())?;
    occupant.check(condition)?;
    match occupant.object() {
        Some(_) => unlink(dir, place),
        None => Ok(false),
    }
}

fn marker(dir: &Dir, place: &Place, key: &str) -> Result<bool> {
    let stat = dir.stat_link(place.name()).if_present("look at the file")?;
    match stat.map(|stat| stat.kind) {
        None | Some(Kind::File) => Ok(false),
        Some(Kind::Link | Kind::Special) => unlink(dir, place),
        Some(Kind::Directory) if directories::remove_if_empty(place.path())? => Ok(true),
        Some(Kind::Directory) => {
            for row in Folder::new(key, place.path().to_owned()).rows(true)? {
                if let RowKind::LeftOut(error) = row?.kind {
                    return Err(error.context("it is kept for what no listing showed"));
                }
            }
            // A mount point, or a directory that is being written to. Neither is an object.
            Ok(false)
        }
    }
}

fn unlink(dir: &Dir, place: &Place) -> Result<bool> {
    match dir.remove_file(place.name()) {
        Ok(()) => Ok(true),
        Err(error) if is_absent(&error) => Ok(false),
        Err(error) => Err(failed_to_change("remove the file", error)),
    }
}
