//! Where a table's own files can be. Nothing elsewhere is ever deleted.

use std::collections::BTreeSet;

use iceberg::spec::TableMetadata;
use iceberg::{Result, TableIdent};
use storage_io::Location;

/// What a catalog knows of the folders in and around one table.
#[derive(Default)]
pub(crate) struct Folders {
    pub(crate) own: Vec<Location>,
    /// The catalog's own log, which may lie in one of them.
    pub(crate) log: Option<Location>,
    pub(crate) of_others: Vec<(TableIdent, Location)>,
}

impl Folders {
    pub(crate) fn new(own: &BTreeSet<String>) -> Self {
        Self {
            own: own.iter().flat_map(|own| Location::parse(own)).collect(),
            ..Self::default()
        }
    }

    /// The key of the file at `path`, if the table may delete it.
    pub(crate) fn own_key(&self, path: &str) -> Option<String> {
        let file = Location::parse(path).ok()?;
        let has_it = |folder| holds(folder, &file);
        (self.own.iter().any(has_it) && !self.log.iter().any(has_it)).then(|| file.key().to_owned())
    }

    /// Another table that writes in `folder`, or in one inside it.
    pub(crate) fn other_table_in(&self, folder: &Location) -> Option<&TableIdent> {
        let found = self.of_others.iter().find(|(_, its)| holds(folder, its));
        found.map(|(name, _)| name)
    }
}

/// The folders that a table is now set to write in.
pub(crate) fn written_in(table: &TableMetadata) -> Result<BTreeSet<String>> {
    let properties = table.table_properties();
    let set = [
        Some(table.location().to_owned()),
        properties.write_metadata_path()?,
        properties.write_data_location()?,
        properties.write_folder_storage_location()?,
        properties.write_object_storage_location()?,
    ];
    Ok(set.into_iter().flatten().collect())
}

/// The scheme is not compared, as `s3a` and `s3` are one.
pub(crate) fn holds(folder: &Location, file: &Location) -> bool {
    folder.authority() == file.authority() && file.key_within(folder.key()).is_some()
}
