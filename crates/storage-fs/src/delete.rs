//! Deletes. Nothing goes but what is named: a directory that a delete leaves empty stays.

use std::time::Duration;

use snafu::ResultExt;
use storage_core::{Condition, ErrorKind, Location, Result};

use crate::directories;
use crate::errors::{cannot, failed_to_change, is_absent, none_if_absent, not_durable};
use crate::existing_entry::ExistingEntry;
use crate::key_path::KeyPath;
use crate::lock::lock;
use crate::sys::{Dir, Kind};
use crate::walk::{Folder, RowKind};

/// Deletes objects and markers in order. Neighbours in one directory share one sync.
pub(crate) fn all(
    locations: &[Location],
    condition: &Condition,
    lock_timeout: Duration,
) -> Vec<Result<()>> {
    let target = |at| Ok((KeyPath::of(at)?, at));
    let targets: Vec<Result<_>> = locations.iter().map(target).collect();
    let neighbours = targets.chunk_by(|a, b| match (a, b) {
        (Ok((a, _)), Ok((b, _))) => a.directory() == b.directory(),
        _ => false,
    });
    let results = neighbours.flat_map(|run| {
        in_one_directory(run, condition, lock_timeout).unwrap_or_else(|e| vec![Err(e); run.len()])
    });
    results.collect()
}

fn in_one_directory(
    targets: &[Result<(KeyPath, &Location)>],
    condition: &Condition,
    lock_timeout: Duration,
) -> Result<Vec<Result<()>>> {
    let (first, _) = targets[0].as_ref().map_err(Clone::clone)?;
    let Some(dir) =
        none_if_absent(Dir::open(first.directory())).context(cannot("open the directory"))?
    else {
        return Ok(vec![condition.check(None); targets.len()]);
    };
    let mut removed: Vec<Result<bool>> = Vec::new();
    for (key_path, at) in targets.iter().flatten() {
        let result = match removed.last() {
            // One wait for a stuck lock is enough.
            Some(Err(error)) if error.kind() == ErrorKind::Contended => Err(error.clone()),
            _ => lock(&dir, condition, lock_timeout).and_then(|_held| match at.is_prefix() {
                true => condition
                    .check(None)
                    .and_then(|()| marker(&dir, key_path, at.key())),
                false => object(&dir, key_path, condition),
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
fn object(dir: &Dir, key_path: &KeyPath, condition: &Condition) -> Result<bool> {
    let existing = ExistingEntry::of(dir, key_path.name())?;
    existing.check(condition)?;
    match existing.object() {
        Some(_) => unlink(dir, key_path),
        None => Ok(false),
    }
}

fn marker(dir: &Dir, key_path: &KeyPath, key: &str) -> Result<bool> {
    let stat =
        none_if_absent(dir.stat_link(key_path.name())).context(cannot("look at the file"))?;
    match stat.map(|stat| stat.kind) {
        None | Some(Kind::File) => Ok(false),
        Some(Kind::Link | Kind::Special) => unlink(dir, key_path),
        Some(Kind::Directory) if directories::remove_if_empty(key_path.path())? => Ok(true),
        Some(Kind::Directory) => {
            for row in Folder::new(key, key_path.path().to_owned()).rows(true)? {
                if let RowKind::LeftOut(error) = row?.kind {
                    return Err(error.context("it is kept for what no listing showed"));
                }
            }
            // A mount point, or a directory that is being written to. Neither is an object.
            Ok(false)
        }
    }
}

fn unlink(dir: &Dir, key_path: &KeyPath) -> Result<bool> {
    match dir.remove_file(key_path.name()) {
        Ok(()) => Ok(true),
        Err(error) if is_absent(&error) => Ok(false),
        Err(error) => Err(failed_to_change("remove the file", error)),
    }
}
