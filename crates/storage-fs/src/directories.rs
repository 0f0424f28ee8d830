//! Making directories, making them durable, and removing those that hold nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use parking_lot::Mutex;
use snafu::ResultExt;
use storage_core::Result;

use crate::access::Access;
use crate::errors::{cannot, directory_deleted, failed, invalid_key, is_absent, none_if_absent};
use crate::sys::{self, Dir, Identity};
use crate::temp_cleanup;

/// Directories whose whole path this process has made durable.
static DURABLE: Mutex<BTreeMap<PathBuf, Identity>> = Mutex::new(BTreeMap::new());
const MAX_REMEMBERED: usize = 4096;

/// Opens a directory, or gives `None` if it is yet to be made.
pub(crate) fn open_for_write(path: &Path) -> Result<Option<Dir>> {
    match Dir::open(path) {
        Ok(dir) => Ok(Some(dir)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) if is_absent(&error) => Err(file_in_the_way()),
        Err(error) => Err(failed("open the directory", error)),
    }
}

/// Makes a directory and its missing parents, for a file that may come from the directory `source`.
pub(crate) fn create(path: &Path, source: Option<&Path>) -> Result<Dir> {
    let missing: Vec<_> = path.ancestors().take_while(|dir| !dir.is_dir()).collect();
    let limits = limits(&missing, source)?;
    for (dir, limit) in missing.into_iter().zip(limits).rev() {
        DURABLE.lock().remove(dir);
        match sys::create_dir(dir, limit.as_ref().map_or(0o777, |limit| limit.mode)) {
            Ok(()) => {
                if let Some(Err(error)) = limit.map(|limit| restrict(dir, &limit)) {
                    let _ = fs::remove_dir(dir);
                    return Err(match is_absent(&error) {
                        true => directory_deleted(),
                        false => failed("set the directory's permissions", error),
                    });
                }
            }
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                if dir.is_symlink() && !dir.is_dir() {
                    return Err(file_in_the_way());
                }
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(directory_deleted());
            }
            Err(error) if is_absent(&error) => return Err(file_in_the_way()),
            Err(error) => return Err(failed("make the directory", error)),
        }
    }
    open_for_write(path)?.ok_or_else(directory_deleted)
}

/// How open each of the `missing` directories may be, the deepest first. Each goes by the
/// directory that is as far above the source. Above the first that has another name than that,
/// the trees no longer match, and none is more open than the one below it.
fn limits(missing: &[&Path], source: Option<&Path>) -> Result<Vec<Option<Access>>> {
    let mut sources = source.into_iter().flat_map(Path::ancestors);
    let (mut limits, mut limit, mut trees_match) = (Vec::new(), None::<Access>, true);
    for dir in missing {
        if let Some(source) = sources.next() {
            let access = none_if_absent(Access::of_directory(source))
                .context(cannot("look at the source"))?;
            let access = access.ok_or_else(directory_deleted)?;
            limit = Some(match limit {
                Some(below) if !trees_match => below.within(&access),
                _ => access,
            });
            trees_match &= source.file_name() == dir.file_name();
        }
        limits.push(limit.clone());
    }
    Ok(limits)
}

fn restrict(made: &Path, limit: &Access) -> io::Result<()> {
    match limit.correction(&sys::stat(made)?, made) {
        Some(access) => access.give_to(&sys::open(made)?),
        None => Ok(()),
    }
}

fn file_in_the_way() -> storage_core::Error {
    invalid_key("a part of its path is a file, and a disk cannot hold a directory under that name")
}

/// Makes durable the way to `dir` from the root of its file system. This opens directories, so it
/// comes before a change: once that can be seen, a lack of descriptors must not put it in doubt.
///
/// Syncing only the parents that this call made would not do: another writer may have made them
/// a moment ago, and be yet to sync them, or have died.
pub(crate) fn sync_parents(dir: &Dir, path: &Path) -> Result<()> {
    const ACTION: &str = "make the directory durable";
    let mut proved = Vec::new();
    let (mut child, mut identity) = (path, dir.identity().context(cannot(ACTION))?);
    while DURABLE.lock().get(child) != Some(&identity) {
        let device = identity.device;
        proved.push((child.to_owned(), identity));
        let Some(parent) = child.parent() else { break };
        let above = match Dir::open(parent) {
            Ok(above) => above,
            // A directory that we may not read is not one that a writer of ours made.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => break,
            Err(error) if is_absent(&error) => return Ok(()),
            Err(error) => return Err(failed(ACTION, error)),
        };
        (child, identity) = (parent, above.identity().context(cannot(ACTION))?);
        if identity.device != device {
            break;
        }
        above.sync().context(cannot(ACTION))?;
    }
    let mut durable = DURABLE.lock();
    if durable.len() >= MAX_REMEMBERED {
        durable.clear();
    }
    durable.extend(proved);
    Ok(())
}

/// Removes a tree that holds only directories and what dead writers left, and says whether it is
/// gone. A tree with anything else in it is left as it is.
pub(crate) fn remove_empty_tree(root: &Path) -> Result<bool> {
    let (mut unread, mut empty) = (vec![root.to_owned()], Vec::new());
    while let Some(dir) = unread.pop() {
        let entries = none_if_absent(fs::read_dir(&dir)).context(cannot("read the directory"))?;
        for entry in entries.into_iter().flatten() {
            let entry = entry.context(cannot("read the directory"))?;
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                unread.push(entry.path());
            } else if !temp_cleanup::is_ours(&entry) {
                return Ok(false);
            }
        }
        empty.push(dir);
    }
    for dir in empty.iter().rev() {
        if !remove_if_empty(dir)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Removes a directory that holds only what dead writers left, and says whether it is gone.
pub(crate) fn remove_if_empty(path: &Path) -> Result<bool> {
    let remove =
        || fs::remove_dir(path).map_or_else(|e| e.kind() == io::ErrorKind::NotFound, |()| true);
    Ok(remove() || {
        temp_cleanup::remove_abandoned(path, temp_cleanup::is_ours)?;
        remove()
    })
}
