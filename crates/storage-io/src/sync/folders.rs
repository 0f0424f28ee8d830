//! A source and a destination folder: how they overlap, and where a name goes.

use std::path::{Component, Path, PathBuf};

use futures::StreamExt;
use storage_core::{Capability, Error, ErrorKind, Location, Result};

use super::run::refusal;
use crate::Storage;

#[derive(Clone)]
pub(super) struct Folders {
    /// Both end in `/`.
    pub(super) from: Location,
    pub(super) to: Location,
    pub(super) is_source_inside: bool,
    /// Whether a move that empties the source removes its directory.
    pub(super) may_remove_source: bool,
}

impl Folders {
    pub(super) fn new(storage: &Storage, from: &Location, to: &Location) -> Result<Self> {
        if is_within(storage, to, from)? {
            return Err(refusal(to, "a folder cannot be copied into itself"));
        }
        Ok(Self {
            from: from.to_prefix(),
            to: to.to_prefix(),
            is_source_inside: is_within(storage, from, to)?,
            may_remove_source: !from.is_prefix(),
        })
    }

    /// Some stores list nothing in a folder that has an object's name.
    pub(super) async fn refuse_object_in_the_way(&self, storage: &Storage) -> Result<()> {
        let twin = self.to.with_key(self.to.key().trim_end_matches('/'));
        if storage.capabilities(&self.to)?.has(Capability::Remote)
            && storage.stat(&twin).await.is_ok()
            && storage.list(&self.to).next().await.is_none()
        {
            return Err(refusal(
                &twin,
                "this is an object, and would hide a folder of its name",
            ));
        }
        Ok(())
    }

    /// Refuses a `name` that would be written outside the destination, or inside the source.
    pub(super) fn check_place(&self, storage: &Storage, name: &str) -> Result<()> {
        let place = place_inside(&self.to, name)?;
        if self.is_source_inside && is_within(storage, &place, &self.from)? {
            let why = "this is inside the folder being copied, and may not be copied yet";
            return Err(refusal(&place, why));
        }
        Ok(())
    }

    pub(super) fn is_source_a_directory(&self) -> bool {
        self.from.to_path().is_ok_and(|path| path.is_dir())
    }

    pub(super) fn empty_source(&self) -> Error {
        Error::new(ErrorKind::NotFound, "nothing is in this folder").at(&self.from)
    }
}

/// Where the object `name` goes in `folder`. A name from a listing may have been chosen by anyone.
///
/// ```
/// # use storage_io::{Location, sync::place_inside};
/// let folder: Location = "s3://lake/in".parse()?;
/// assert_eq!(place_inside(&folder, "x/a")?.key(), "in/x/a");
/// assert!(place_inside(&folder, "../a").is_err());
/// # Ok::<(), storage_io::Error>(())
/// ```
///
/// # Errors
///
/// `InvalidLocation` if it could lead out of the folder: it has a `.` or `..` segment, or on disk
/// an empty one or a symbolic link on its path.
pub fn place_inside(folder: &Location, name: &str) -> Result<Location> {
    let place = folder.join(name);
    let is_file_name =
        |name: &str| Path::new(name).components().next() == Some(Component::Normal(name.as_ref()));
    let why = if name.split('/').any(|segment| matches!(segment, "." | "..")) {
        "a `.` or `..` in its key could lead out of the destination"
    } else if is_local(folder) && !name.split('/').all(is_file_name) {
        "a segment of its key is empty, or is no file name"
    } else if links_on_the_way(folder, name).next().is_some() {
        "a symbolic link on its path could lead out of the destination"
    } else {
        return Ok(place);
    };
    Err(refusal(&place, why))
}

pub(super) fn is_local(at: &Location) -> bool {
    at.scheme() == "file"
}

/// The symbolic links among the steps from `folder` to `name`, the last step included.
pub(super) fn links_on_the_way(folder: &Location, name: &str) -> impl Iterator<Item = PathBuf> {
    let top = is_local(folder).then(|| folder.to_path().ok()).flatten();
    let steps = name.split('/').scan(top, |path, segment| {
        path.as_mut()?.push(segment);
        path.clone()
    });
    steps.filter(|path| path.is_symlink())
}

/// Whether deleting `name` would reach into another directory than `folder`.
pub(super) fn is_behind_a_link(folder: &Location, name: &str) -> bool {
    let parent = name.rsplit_once('/');
    parent.is_some_and(|(parent, _)| links_on_the_way(folder, parent).next().is_some())
}

/// Removes the directories in `folder` that held only `name`, which is gone.
pub(super) fn remove_emptied(folder: &Location, name: &str) {
    if let Ok(top) = folder.to_path() {
        for (slash, _) in name.rmatch_indices('/') {
            if std::fs::remove_dir(top.join(&name[..slash])).is_err() {
                return;
            }
        }
    }
}

/// Whether `inner` is the folder `outer` or lies in it, however each is spelled.
fn is_within(storage: &Storage, inner: &Location, outer: &Location) -> Result<bool> {
    if let (Ok(inner), Ok(outer)) = (inner.to_path(), outer.to_path()) {
        let nearest = inner.ancestors().find_map(|path| path.canonicalize().ok());
        let both = nearest.zip(outer.canonicalize().ok());
        return Ok(both.is_some_and(|(inner, outer)| inner.starts_with(outer)));
    }
    storage.is_within(inner, outer)
}
