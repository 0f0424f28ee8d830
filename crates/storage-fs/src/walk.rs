//! What a listing sees in a directory, and which links it follows.

use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};

use snafu::ResultExt;
use storage_core::{Error, Result};

use crate::errors::{cannot, invalid_key, none_if_absent, unless_transient};
use crate::key_path::{fits, why_invalid};
use crate::sys::{self, Kind};
use crate::temp_cleanup;

/// The most links to directories on one path below the prefix. Without a limit, directories
/// that all link to each other have more paths than could ever be listed.
const MAX_LINKS: usize = 3;

/// A directory that a listing has reached.
#[derive(Debug, Clone)]
pub(crate) struct Folder {
    /// Empty, or ends in `/`.
    pub(crate) key: String,
    pub(crate) path: PathBuf,
    /// The real path of each directory from which a link was followed on the way here.
    left_by_link: Vec<PathBuf>,
}

#[derive(Debug)]
pub(crate) struct Row {
    /// Ends in `/` for a directory or a marker, so that names sort as keys do.
    pub(crate) name: String,
    pub(crate) kind: RowKind,
}

#[derive(Debug)]
pub(crate) enum RowKind {
    File,
    Directory,
    LinkedDirectory,
    /// A link or a special file, in a listing that feeds a delete.
    Marker,
    /// It may hold data, but has no key or cannot be looked at.
    LeftOut(Error),
}

impl Row {
    pub(crate) fn is_directory(&self) -> bool {
        matches!(self.kind, RowKind::Directory | RowKind::LinkedDirectory)
    }
}

impl Folder {
    pub(crate) fn new(key: &str, path: PathBuf) -> Self {
        Self {
            key: key.to_owned(),
            path,
            left_by_link: Vec::new(),
        }
    }

    /// The rows, in no order.
    pub(crate) fn rows(&self, for_delete: bool) -> Result<impl Iterator<Item = Result<Row>>> {
        let entries =
            none_if_absent(fs::read_dir(&self.path)).context(cannot("read a directory"))?;
        Ok(entries.into_iter().flatten().filter_map(move |entry| {
            let entry = none_if_absent(entry).context(cannot("read a directory"));
            let row = entry.map(|entry| self.row(&entry?, for_delete));
            row.map_err(Error::from).transpose()
        }))
    }

    fn row(&self, entry: &DirEntry, for_delete: bool) -> Option<Row> {
        let name = entry.file_name().into_string();
        let kind = self
            .kind_of(entry, name.as_deref().ok(), for_delete)
            .transpose()?;
        let kind =
            kind.unwrap_or_else(|error| RowKind::LeftOut(left_out(entry.file_name(), error)));
        let mut name = name.unwrap_or_else(|name| name.to_string_lossy().into_owned());
        if !matches!(kind, RowKind::File | RowKind::LeftOut(_)) {
            name.push('/');
        }
        Some(Row { name, kind })
    }

    /// `None` for what holds no object: a special or temporary file, or a broken link.
    fn kind_of(
        &self,
        entry: &DirEntry,
        name: Option<&str>,
        for_delete: bool,
    ) -> Result<Option<RowKind>> {
        let kind = none_if_absent(entry.file_type()).context(cannot("look at a file"))?;
        let kind = match kind.map(Kind::from) {
            Some(Kind::File) => RowKind::File,
            Some(Kind::Directory) => RowKind::Directory,
            Some(Kind::Link | Kind::Special) if for_delete => RowKind::Marker,
            Some(Kind::Link) => {
                let target =
                    none_if_absent(sys::stat(&entry.path())).context(cannot("follow a link"))?;
                match target.map(|target| target.kind) {
                    Some(Kind::File) => RowKind::File,
                    Some(Kind::Directory) => RowKind::LinkedDirectory,
                    _ => return Ok(None),
                }
            }
            Some(Kind::Special) | None => return Ok(None),
        };
        let name = name.ok_or_else(|| invalid_key("its name is not UTF-8"))?;
        match why_invalid(name) {
            Some(_) if temp_cleanup::is_ours(entry) => Ok(None),
            Some(why) => Err(invalid_key(why)),
            None if fits(self.key.len() + name.len()) => Ok(Some(kind)),
            None => Err(invalid_key("its path is too long")),
        }
    }

    /// The directory of `row`, unless it is a link that is gone or leads back up.
    pub(crate) fn enter(&self, row: &Row) -> Result<Option<Self>> {
        let mut child = Self {
            key: format!("{}{}", self.key, row.name),
            path: self.path.join(row.name.trim_end_matches('/')),
            left_by_link: self.left_by_link.clone(),
        };
        if matches!(row.kind, RowKind::LinkedDirectory) {
            let real =
                |path: &Path| none_if_absent(path.canonicalize()).context(cannot("follow a link"));
            let (Some(here), Some(target)) = (real(&self.path)?, real(&child.path)?) else {
                return Ok(None);
            };
            child.left_by_link.push(here);
            if child
                .left_by_link
                .iter()
                .any(|dir| dir.starts_with(&target))
            {
                return Ok(None);
            } else if child.left_by_link.len() > MAX_LINKS {
                return Err(invalid_key(format!(
                    "a listing follows at most {MAX_LINKS} links to directories on one path"
                )));
            }
        }
        Ok(Some(child))
    }

    /// Whether there is data anywhere below. What cannot be looked at may hold some.
    pub(crate) fn may_hold_data(self) -> Result<bool> {
        let search = || -> Result<bool> {
            let mut unread = vec![self];
            while let Some(folder) = unread.pop() {
                for row in folder.rows(false)? {
                    match row? {
                        row if row.is_directory() => unread.extend(folder.enter(&row)?),
                        _ => return Ok(true),
                    }
                }
            }
            Ok(false)
        };
        Ok(unless_transient(search())?.unwrap_or(true))
    }
}

/// Names the entry of a directory that `error` keeps out of a listing.
pub(crate) fn left_out(name: impl std::fmt::Debug, error: Error) -> Error {
    error.context(format!("{name:?} is left out"))
}
