//! Pages of a listing, in key order.
//!
//! A token is the last key given, and no state is kept between pages, so each page reads again
//! the directories that lead to that key. A page therefore grows with the names in them, which
//! keeps the whole listing linear.

use snafu::ResultExt;
use storage_core::{ErrorClass, ListEntry, ListPage, ListRequest, Location, Result};

use crate::errors::{cannot, none_if_absent};
use crate::key_path::KeyPath;
use crate::sys::{self, Dir, Kind};
use crate::version;
use crate::walk::{Folder, Row, RowKind, left_out};

pub(crate) fn page(prefix: &Location, request: &ListRequest) -> Result<ListPage> {
    let path = match prefix.key() {
        "" => prefix.to_path()?,
        _ => KeyPath::of(prefix)?.path().to_owned(),
    };
    let after = request.token.as_ref().max(request.start_after.as_ref());
    let mut listing = Listing {
        prefix,
        request,
        after: after.map_or("", String::as_str),
        levels: Vec::new(),
        names_to_resume: 0,
        page: ListPage::default(),
    };
    let stat = || none_if_absent(sys::stat(&path)).context(cannot("look at the directory"));
    if request.for_delete && stat()?.is_none_or(|stat| stat.kind != Kind::Directory) {
        return Ok(ListPage::default());
    } else if request.for_delete && path.is_symlink() {
        listing.mark(prefix.key());
    } else {
        listing.descend(Folder::new(prefix.key(), path))?;
    }
    listing.fill()
}

fn page_size(names_to_resume: usize) -> usize {
    names_to_resume.clamp(1000, 32_768).max(names_to_resume / 4)
}

struct Listing<'a> {
    prefix: &'a Location,
    request: &'a ListRequest,
    after: &'a str,
    /// The directories from the prefix down to the one being listed.
    levels: Vec<Level>,
    /// How many names they hold in all.
    names_to_resume: usize,
    page: ListPage,
}

struct Level {
    folder: Folder,
    /// What is still to be listed, the next row last.
    rows: Vec<Row>,
    names: usize,
    /// Open only for the deepest level, so that depth does not use up file descriptors.
    dir: Option<Dir>,
}

impl Listing<'_> {
    fn fill(mut self) -> Result<ListPage> {
        while let Some(level) = self.levels.last_mut() {
            let Some(row) = level.rows.pop() else {
                self.names_to_resume -= level.names;
                self.levels.pop();
                continue;
            };
            let before = self.page.entries.len();
            self.visit(row)?;
            // A page ends right after a key, so that the next reports nothing twice.
            let size = self.page.entries.len();
            if size > before && size >= page_size(self.names_to_resume) && self.has_more() {
                self.page.next = self.page.entries.last().map(|last| last.key().to_owned());
                break;
            }
        }
        Ok(self.page)
    }

    fn has_more(&self) -> bool {
        self.levels.iter().any(|level| !level.rows.is_empty())
    }

    /// Lists a row of the deepest level, or notes why it cannot.
    fn visit(&mut self, row: Row) -> Result<()> {
        let deepest = self.levels.len() - 1;
        let error = match row.kind {
            // The delete of its directory reports it.
            RowKind::LeftOut(_) if self.request.for_delete => return Ok(()),
            RowKind::LeftOut(error) => error,
            _ => match self.add(deepest, &row) {
                Ok(()) => return Ok(()),
                Err(error) => left_out(&row.name, error),
            },
        };
        if self.request.for_delete || error.class() == ErrorClass::Transient {
            return Err(error);
        }
        // A name that is not UTF-8 has no key, and may read like another's.
        let name = Some(&*row.name).filter(|name| !name.contains(char::REPLACEMENT_CHARACTER));
        let key = [&*self.levels[deepest].folder.key, name.unwrap_or_default()].concat();
        self.page
            .left_out
            .push(error.at(&self.prefix.with_key(key)));
        Ok(())
    }

    fn add(&mut self, level: usize, row: &Row) -> Result<()> {
        let (level, entries) = (&mut self.levels[level], &mut self.page.entries);
        if matches!(row.kind, RowKind::Marker) {
            entries.push(ListEntry::Marker(level.key_of(row)));
        } else if !row.is_directory() {
            entries.extend(level.object(row)?);
        } else if let Some(folder) = level.folder.enter(row)? {
            if self.request.recursive {
                level.dir = None;
                self.descend(folder)?;
            } else if folder.may_hold_data()? {
                entries.push(ListEntry::Prefix(level.key_of(row)));
            }
        }
        Ok(())
    }

    fn descend(&mut self, folder: Folder) -> Result<()> {
        self.mark(&folder.key);
        let after = match self.after.strip_prefix(&folder.key) {
            Some(rest) => rest,
            None if self.after < folder.key.as_str() => "",
            None => return Ok(()),
        };
        let (mut rows, mut names) = (Vec::new(), 0);
        for row in folder.rows(self.request.for_delete)? {
            let row = row?;
            names += 1;
            let holds_the_start =
                self.request.recursive && row.is_directory() && after.starts_with(&row.name);
            let is_wanted =
                !self.levels.is_empty() || row.name.starts_with(&self.request.name_start);
            if is_wanted && (row.name.as_str() > after || holds_the_start) {
                rows.push(row);
            }
        }
        // A name that is not UTF-8 can read like one that is. It goes first, as a page can end there.
        let is_listed = |row: &Row| !matches!(row.kind, RowKind::LeftOut(_));
        rows.sort_unstable_by(|a, b| b.name.cmp(&a.name).then(is_listed(b).cmp(&is_listed(a))));
        self.names_to_resume += names;
        self.levels.push(Level {
            folder,
            rows,
            names,
            dir: None,
        });
        Ok(())
    }

    fn mark(&mut self, key: &str) {
        if self.request.for_delete && key > self.after {
            self.page.entries.push(ListEntry::Marker(key.to_owned()));
        }
    }
}

impl Level {
    fn key_of(&self, row: &Row) -> String {
        [self.folder.key.as_str(), &row.name].concat()
    }

    /// `None` if the file has gone since its name was read.
    fn object(&mut self, row: &Row) -> Result<Option<ListEntry>> {
        if self.dir.is_none() {
            self.dir =
                none_if_absent(Dir::open(&self.folder.path)).context(cannot("open a directory"))?;
        }
        let Some(dir) = &self.dir else {
            return Ok(None);
        };
        let stat = none_if_absent(dir.stat(&row.name)).context(cannot("look at a file"))?;
        let file = stat.filter(|stat| stat.kind == Kind::File);
        Ok(file.map(|stat| ListEntry::Object(self.key_of(row), version::metadata(&stat))))
    }
}
