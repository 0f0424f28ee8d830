//! The file in which a sync notes what it has found or made equal.
//!
//! After its first line come rows of a name and a fingerprint, in any order. A row that is lost or
//! damaged matches nothing, so the file is never synced, and trouble with it only warns.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use md5::{Digest, Md5};
use storage_core::Result;
use tempfile::TempPath;

use super::folders::Folders;
use super::sorter::{Row, Sorter};
use super::state::Fingerprint;

const FIRST_LINE: &[u8; 15] = b"storage sync 1\n";
const EXTENSION: &str = "sync-record";
/// How long the record of a sync that is no longer run stays.
const KEPT_FOR: Duration = Duration::from_secs(100 * 24 * 3600);

pub(super) fn path(directory: &Path, folders: &Folders) -> PathBuf {
    let digest = Md5::digest(format!("{}\0{}", folders.from, folders.to));
    directory.join(format!(
        "{:032x}.{EXTENSION}",
        u128::from_be_bytes(digest.into())
    ))
}

pub(super) fn load(path: Option<&Path>) -> Result<Sorter<Fingerprint>> {
    let (mut rows, mut first_line) = (Sorter::default(), [0; FIRST_LINE.len()]);
    if let Some(mut file) = path
        .and_then(|path| File::open(path).ok())
        .map(BufReader::new)
        && file.read_exact(&mut first_line).is_ok()
        && first_line == *FIRST_LINE
    {
        while let Ok(Some(row)) = Row::read_from(&mut file) {
            rows.push(row)?;
        }
    }
    Ok(rows)
}

/// Names that are a little under a cloud's page apart, in byte order.
pub(super) fn landmarks(known: &Sorter<Fingerprint>) -> Result<Vec<String>> {
    const APART: usize = 950;
    let rows = known.sorted()?.skip(APART - 1).step_by(APART);
    let mut names = rows.map(|row| Ok(row?.name)).collect::<Result<Vec<_>>>()?;
    names.sort_unstable();
    names.dedup();
    Ok(names)
}

/// The next record. The default keeps nothing.
#[derive(Default)]
pub(super) struct Record {
    file: Option<BufWriter<File>>,
    unpublished: Option<(TempPath, PathBuf)>,
}

impl Record {
    pub(super) fn create(path: PathBuf) -> Self {
        let mut record = Self::default();
        record.attempt(|record| {
            let directory = path.parent().unwrap_or(&path);
            fs::create_dir_all(directory)?;
            remove_old(directory);
            let temporary = tempfile::Builder::new()
                .suffix(&format!(".{EXTENSION}"))
                .tempfile_in(directory)?;
            let (file, temporary) = temporary.into_parts();
            record.unpublished = Some((temporary, path));
            record
                .file
                .insert(BufWriter::new(file))
                .write_all(FIRST_LINE)
        });
        record
    }

    pub(super) fn add(&mut self, name: String, value: Fingerprint) {
        let row = Row { name, value };
        self.attempt(|record| {
            record
                .file
                .as_mut()
                .map_or(Ok(()), |file| row.write_to(file))
        });
    }

    /// Takes the old record's place. Rows may still be added.
    pub(super) fn publish(&mut self) {
        self.attempt(
            |record| match (&mut record.file, record.unpublished.take()) {
                (Some(file), Some((temporary, path))) => {
                    file.flush().and_then(|()| Ok(temporary.persist(path)?))
                }
                _ => Ok(()),
            },
        );
    }

    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> io::Result<()>) {
        if let Err(error) = step(self) {
            tracing::warn!(
                "cannot keep a record of this sync, so the next will be slower: {error}"
            );
            *self = Self::default();
        }
    }
}

fn remove_old(directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if entry.path().extension() == Some(EXTENSION.as_ref()) && age() > Some(KEPT_FOR) {
            fs::remove_file(entry.path()).ok();
        }
    }
}
