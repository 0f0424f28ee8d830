//! The state that this crate ships: the files of a table.

mod action;
mod builder;
mod change;
mod conflict_rules;
mod file;
mod serialize;

use std::fmt;
use std::sync::Arc;

pub use change::{FileChange, FileOperation};
pub use file::{DataFile, DeleteFile};
use rpds::{RedBlackTreeMapSync as Map, RedBlackTreeSetSync as Set};

use crate::{Clash, ClashKind, Engine, Log, State};

/// A [`FileSet`] on a [`Log`].
pub type Table = Engine<Log<FileSet>>;

/// Data files in partitions, delete files that refer to them, and properties.
///
/// Clones share their structure, so a clone takes constant time, and a change takes time in
/// proportion to its own size and the logarithm of the set's.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct FileSet {
    files: Map<Arc<str>, DataFile>,
    /// Partition and path of each data file.
    by_partition: Pairs,
    deletes: Map<Arc<str>, DeleteFile>,
    /// Target and path of each delete file.
    by_target: Pairs,
    properties: Map<String, String>,
    weight: u64,
}

type Pairs = Set<(Arc<str>, Arc<str>)>;

/// The second halves of the pairs that start with `first`.
fn paired_with<'a>(pairs: &'a Pairs, first: &str) -> impl Iterator<Item = &'a Arc<str>> + use<'a> {
    let first: Arc<str> = first.into();
    let from = pairs.range((first.clone(), Arc::<str>::default())..);
    from.map_while(move |(key, second)| (*key == first).then_some(second))
}

/// Roughly the bytes that a record of these two texts takes when stored.
fn weight_of(first: &str, second: &str) -> u64 {
    (first.len() + second.len() + 12) as u64
}

impl FileSet {
    /// How many data files there are.
    pub fn len(&self) -> usize {
        self.files.size()
    }

    /// Whether there are no data files.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// The data files, in the order of their paths.
    pub fn files(&self) -> impl Iterator<Item = &DataFile> {
        self.files.values()
    }

    /// The data file at `path`.
    pub fn file(&self, path: &str) -> Option<&DataFile> {
        self.files.get(path)
    }

    /// The data files of one partition, in the order of their paths.
    pub fn files_in<'a>(&'a self, partition: &str) -> impl Iterator<Item = &'a DataFile> + use<'a> {
        paired_with(&self.by_partition, partition).filter_map(|path| self.file(path))
    }

    /// The delete files, in the order of their paths.
    pub fn deletes(&self) -> impl Iterator<Item = &DeleteFile> {
        self.deletes.values()
    }

    /// The delete files that refer to the data file at `path`.
    pub fn deletes_of<'a>(&'a self, path: &str) -> impl Iterator<Item = &'a DeleteFile> + use<'a> {
        paired_with(&self.by_target, path).filter_map(|path| self.deletes.get(path))
    }

    /// The value of a property.
    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties.get(name).map(String::as_str)
    }

    /// The properties, in the order of their names.
    pub fn properties(&self) -> impl Iterator<Item = (&str, &str)> {
        self.properties
            .iter()
            .map(|(name, value)| (&**name, &**value))
    }

    fn live(&self, path: &str) -> Result<&DataFile, Clash> {
        let gone = || Clash::new(ClashKind::Gone, path, "is not a live data file");
        self.file(path).ok_or_else(gone)
    }

    fn vacant(&self, path: &str) -> Result<(), Clash> {
        if self.files.contains_key(path) || self.deletes.contains_key(path) {
            return Err(Clash::new(ClashKind::Exists, path, "is already live"));
        }
        Ok(())
    }

    fn add_file(&mut self, file: &DataFile) -> Result<(), Clash> {
        self.vacant(&file.path)?;
        self.weight += weight_of(&file.path, &file.partition);
        self.by_partition
            .insert_mut((file.partition.clone(), file.path.clone()));
        self.files.insert_mut(file.path.clone(), file.clone());
        Ok(())
    }

    fn remove_file(&mut self, path: &str) -> Result<(), Clash> {
        let DataFile {
            path, partition, ..
        } = self.live(path)?.clone();
        self.weight -= weight_of(&path, &partition);
        self.files.remove_mut(&path);
        let deletes: Vec<_> = paired_with(&self.by_target, &path).cloned().collect();
        for delete in deletes {
            self.weight -= weight_of(&path, "");
            let is_spent = self.deletes.get_mut(&delete).is_some_and(|delete| {
                delete.targets.remove(&path);
                delete.targets.is_empty()
            });
            if is_spent {
                self.weight -= weight_of(&delete, "");
                self.deletes.remove_mut(&delete);
            }
            self.by_target.remove_mut(&(path.clone(), delete));
        }
        self.by_partition.remove_mut(&(partition, path));
        Ok(())
    }

    fn add_delete(&mut self, delete: &DeleteFile) -> Result<(), Clash> {
        self.vacant(&delete.path)?;
        for target in &delete.targets {
            self.live(target)?;
            self.weight += weight_of(target, "");
            self.by_target
                .insert_mut((target.clone(), delete.path.clone()));
        }
        self.weight += weight_of(&delete.path, "");
        self.deletes.insert_mut(delete.path.clone(), delete.clone());
        Ok(())
    }

    fn set_property(&mut self, name: &str, value: Option<&str>) {
        self.weight -= self.property(name).map_or(0, |old| weight_of(name, old));
        self.weight += value.map_or(0, |new| weight_of(name, new));
        match value {
            Some(value) => self
                .properties
                .insert_mut(name.to_owned(), value.to_owned()),
            None => drop(self.properties.remove_mut(name)),
        }
    }
}

impl State for FileSet {
    const NAME: &'static str = "file-set/1";

    type Change = FileChange;

    fn apply(&mut self, change: &FileChange) -> Result<(), Clash> {
        // Adding comes first, so that a path cannot be removed and added in one step. Readers of
        // earlier versions still need the bytes that it had.
        change
            .added
            .iter()
            .try_for_each(|file| self.add_file(file))?;
        change
            .removed
            .iter()
            .try_for_each(|file| self.remove_file(&file.path))?;
        change
            .deletes
            .iter()
            .try_for_each(|delete| self.add_delete(delete))?;
        for (name, value) in &change.properties {
            self.set_property(name, value.as_deref());
        }
        Ok(())
    }

    fn touches(change: &FileChange, subject: &str) -> bool {
        let mut files = change.added.iter().chain(&change.removed);
        files.any(|file| file.path() == subject)
            || change.deletes.iter().any(|delete| delete.path() == subject)
            || change.properties.contains_key(subject)
    }

    fn weight(&self) -> u64 {
        self.weight
    }
}

impl fmt::Debug for FileSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSet")
            .field("files", &self.files.size())
            .field("deletes", &self.deletes.size())
            .field("properties", &self.properties.size())
            .finish()
    }
}
