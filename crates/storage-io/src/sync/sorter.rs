//! Sorting any number of rows by name, in bounded memory.
//!
//! `/` sorts first, so that a name comes right before all that is in the folder of that name.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use storage_core::{Error, Result};

/// The most rows in memory. Each such lot is sorted, and goes to a temporary file.
const LOT: usize = 16_384;
const MAX_ROW_BYTES: usize = 1 << 20;

/// `name` is relative to a folder.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Row<T> {
    pub(super) name: String,
    pub(super) value: T,
}

pub(super) fn order(a: &str, b: &str) -> Ordering {
    match a.bytes().zip(b.bytes()).find(|(a, b)| a != b) {
        Some((a, b)) => (a != b'/', a).cmp(&(b != b'/', b)),
        None => a.len().cmp(&b.len()),
    }
}

impl<T: Serialize + DeserializeOwned> Row<T> {
    pub(super) fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(self.name.len() + 128);
        bytes.extend([0; 4]);
        let mut bytes = postcard::to_extend(self, bytes).map_err(io::Error::other)?;
        let len = bytes.len() as u32 - 4;
        bytes[..4].copy_from_slice(&len.to_le_bytes());
        out.write_all(&bytes)
    }

    pub(super) fn read_from(input: &mut impl BufRead) -> io::Result<Option<Self>> {
        if input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut len = [0; 4];
        input.read_exact(&mut len)?;
        let mut bytes = vec![0; MAX_ROW_BYTES.min(u32::from_le_bytes(len) as usize)];
        input.read_exact(&mut bytes)?;
        postcard::from_bytes(&bytes)
            .map(Some)
            .map_err(io::Error::other)
    }
}

/// Takes rows in any order, and gives them back sorted, any number of times.
pub(super) struct Sorter<T> {
    rows: Vec<Row<T>>,
    file: Option<Arc<Mutex<File>>>,
    lots: Vec<Range<u64>>,
}

impl<T> Default for Sorter<T> {
    fn default() -> Self {
        Self {
            rows: Vec::new(),
            file: None,
            lots: Vec::new(),
        }
    }
}

impl<T: Serialize + DeserializeOwned + Send + 'static> Sorter<T> {
    pub(super) fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.lots.is_empty()
    }

    pub(super) fn push(&mut self, row: Row<T>) -> Result<()> {
        self.rows.push(row);
        match self.rows.len() {
            LOT => self.spill().map_err(failed),
            _ => Ok(()),
        }
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file.clone(),
            None => self
                .file
                .insert(Arc::new(Mutex::new(tempfile::tempfile()?)))
                .clone(),
        };
        let mut file = file.lock();
        let start = file.seek(SeekFrom::End(0))?;
        let mut out = BufWriter::with_capacity(64 << 10, &mut *file);
        self.write_rows(&mut out)?;
        self.lots.push(start..out.stream_position()?);
        self.rows.clear();
        Ok(())
    }

    fn write_rows(&self, out: &mut impl Write) -> io::Result<()> {
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_by(|a, b| order(&a.name, &b.name));
        rows.iter().try_for_each(|row| row.write_to(out))
    }

    pub(super) fn sorted(&self) -> Result<Sorted<T>> {
        let mut last = Vec::new();
        self.write_rows(&mut last).map_err(failed)?;
        let mut sorted = Sorted(BinaryHeap::new());
        sorted.add(Box::new(io::Cursor::new(last)))?;
        for (lot, file) in self.lots.iter().zip(self.file.iter().cycle()) {
            sorted.add(Box::new(BufReader::new(Slice(file.clone(), lot.clone()))))?;
        }
        Ok(sorted)
    }
}

/// The lots, being merged.
pub(super) struct Sorted<T>(BinaryHeap<Lot<T>>);

impl<T: Serialize + DeserializeOwned> Sorted<T> {
    fn add(&mut self, mut rest: Box<dyn BufRead + Send + Sync>) -> Result<()> {
        if let Some(first) = Row::read_from(&mut rest).map_err(failed)? {
            self.0.push(Lot { first, rest });
        }
        Ok(())
    }

    pub(super) fn peek(&self) -> Option<&str> {
        Some(&self.0.peek()?.first.name)
    }

    /// The next row's value, if it has this name.
    pub(super) fn take_named(&mut self, name: &str) -> Result<Option<T>> {
        match self.peek() == Some(name) {
            true => Ok(self.next().transpose()?.map(|row| row.value)),
            false => Ok(None),
        }
    }
}

impl<T: Serialize + DeserializeOwned> Iterator for Sorted<T> {
    type Item = Result<Row<T>>;

    fn next(&mut self) -> Option<Self::Item> {
        let Lot { first, rest } = self.0.pop()?;
        Some(self.add(rest).map(|()| first))
    }
}

struct Lot<T> {
    first: Row<T>,
    rest: Box<dyn BufRead + Send + Sync>,
}

impl<T> Ord for Lot<T> {
    /// Reversed, as a heap gives its greatest.
    fn cmp(&self, other: &Self) -> Ordering {
        order(&other.first.name, &self.first.name)
    }
}

impl<T> PartialOrd for Lot<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Lot<T> {
    fn eq(&self, other: &Self) -> bool {
        self.first.name == other.first.name
    }
}

impl<T> Eq for Lot<T> {}

/// What is left to read of a lot.
struct Slice(Arc<Mutex<File>>, Range<u64>);

impl Read for Slice {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.0.lock();
        file.seek(SeekFrom::Start(self.1.start))?;
        let read = (&mut *file).take(self.1.end - self.1.start).read(buffer)?;
        self.1.start += read as u64;
        Ok(read)
    }
}

/// Never `NotFound`, which would read as news of the source.
fn failed(error: io::Error) -> Error {
    let why = "cannot sort a listing in the temporary directory, which TMPDIR names";
    Error::new(storage_core::ErrorKind::InvalidConfig, why).with_source(error)
}
