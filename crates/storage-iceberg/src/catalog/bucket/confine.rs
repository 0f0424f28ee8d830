//! Keeping the locations that callers name inside the warehouse.

use std::collections::BTreeSet;

use iceberg::Result;
use percent_encoding::percent_decode_str;
use storage_io::{IntoLocation, Location};

use super::{BucketCatalog, CATALOG_FOLDER};
use crate::error::invalid;
use crate::maintenance::folders::holds;

impl BucketCatalog {
    /// This catalog, for callers who may reach only the warehouse. It refuses with `DataInvalid` a
    /// location that is outside it, that is the warehouse itself, or that is under `_catalog/`.
    /// That holds for the folders of tables, views and namespaces, for metadata files, manifest
    /// lists and statistics. A table that is elsewhere already can go on using its folders.
    #[must_use]
    pub fn confined(&self) -> Self {
        Self {
            is_confined: true,
            ..self.clone()
        }
    }

    /// `own` are the folders that the table or view has had so far.
    pub(super) fn check_locations(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<str>>,
        own: &BTreeSet<String>,
    ) -> Result<()> {
        let mut paths = paths.into_iter().filter(|_| self.is_confined);
        let Some(path) = paths.find(|path| !self.allows(path.as_ref(), own)) else {
            return Ok(());
        };
        let (path, warehouse) = (path.as_ref(), &self.warehouse);
        Err(invalid(format!(
            "`{path:.200}` is not allowed: a location must be inside `{warehouse}`, outside its \
             `{CATALOG_FOLDER}`, and have no `.`, `..` or empty name"
        )))
    }

    /// Both as it is written, and where a disk's links lead.
    fn allows(&self, path: &str, own: &BTreeSet<String>) -> bool {
        let allows = |place: fn(&Location) -> Location| {
            Location::parse(path).is_ok_and(|at| self.allows_at(&place(&at), own, place))
        };
        own.contains(path) || allows(Location::clone) && allows(real_place)
    }

    fn allows_at(
        &self,
        at: &Location,
        own: &BTreeSet<String>,
        place: fn(&Location) -> Location,
    ) -> bool {
        let names_in = |folder: &Location| {
            let folder = &place(folder);
            let is_inside = holds(folder, at) && self.storage.is_within(at, folder).ok()?;
            plain_names(at.key_within(folder.key()).filter(|_| is_inside)?)
        };
        // Some disks ignore letter case, and the dots and spaces that end a name.
        let is_log = |name: &String| {
            let log = CATALOG_FOLDER.trim_end_matches('/');
            name.trim_end_matches(['.', ' ']).eq_ignore_ascii_case(log)
        };
        let mut own_folders = own.iter().flat_map(|folder| Location::parse(folder));
        match names_in(&self.warehouse) {
            Some(names) => names.first().is_some_and(|first| !is_log(first)),
            None => own_folders.any(|folder| names_in(&folder).is_some()),
        }
    }
}

/// `at` with the links among its existing folders followed, if it is on disk.
fn real_place(at: &Location) -> Location {
    let real = at.to_path().ok().and_then(|path| {
        let mut nearest = path.ancestors();
        let (real, part) = nearest.find_map(|part| Some((part.canonicalize().ok()?, part)))?;
        real.join(path.strip_prefix(part).ok()?).to_location().ok()
    });
    real.unwrap_or_else(|| at.clone())
}

/// The names in `key` as any engine might read them, unless one could lead elsewhere.
fn plain_names(key: &str) -> Option<Vec<String>> {
    let decoded = percent_decode_str(key).decode_utf8_lossy();
    let names = Vec::from_iter(decoded.split_terminator(['/', '\\']).map(str::to_owned));
    let is_plain = |name: &String| !matches!(name.as_str(), "" | "." | "..");
    (names.iter().all(is_plain) && !decoded.contains(['?', '#'])).then_some(names)
}
