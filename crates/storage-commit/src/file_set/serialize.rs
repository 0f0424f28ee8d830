//! The stored form of a file set, which leaves out its indexes.

use std::collections::BTreeMap;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Clash, DataFile, DeleteFile, FileSet};

#[derive(Serialize, Deserialize)]
struct Stored<File, Delete, Text: Ord> {
    files: Vec<File>,
    deletes: Vec<Delete>,
    properties: BTreeMap<Text, Text>,
}

impl Serialize for FileSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = Stored {
            files: self.files().collect(),
            deletes: self.deletes().collect(),
            properties: self.properties().collect(),
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for FileSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        restore(&Stored::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

fn restore(stored: &Stored<DataFile, DeleteFile, String>) -> Result<FileSet, Clash> {
    let mut set = FileSet::default();
    stored
        .files
        .iter()
        .try_for_each(|file| set.add_file(file))?;
    stored
        .deletes
        .iter()
        .try_for_each(|delete| set.add_delete(delete))?;
    for (name, value) in &stored.properties {
        set.set_property(name, Some(value));
    }
    Ok(set)
}
