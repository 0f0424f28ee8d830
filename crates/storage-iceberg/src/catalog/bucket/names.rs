//! Which names a catalog takes, and the folders that follow from them.

use iceberg::{Error, NamespaceIdent, TableIdent};
use storage_io::Location;
use uuid::Uuid;

use super::directory::{Directory, Properties};
use super::rejection::Rejection;
use crate::error::{invalid, to_iceberg};

/// The property of a namespace that names the folder for its new tables.
pub(super) const NAMESPACE_LOCATION: &str = "location";
const MAX_NAME_BYTES: usize = 1024;
const MAX_LEVELS: usize = 32;
const MAX_PROPERTIES_BYTES: usize = 1 << 20;
/// With the UUID, a folder's name stays far below the 255 bytes that a disk allows.
const MAX_SLUG_CHARS: usize = 64;

pub(super) fn check_namespace(namespace: &NamespaceIdent) -> Result<(), Error> {
    if !(1..=MAX_LEVELS).contains(&namespace.len()) {
        return Err(invalid(format!(
            "a namespace has at least one level, and at most {MAX_LEVELS}"
        )));
    }
    namespace.iter().try_for_each(|level| check_name(level))
}

pub(super) fn check_table(table: &TableIdent) -> Result<(), Error> {
    check_namespace(&table.namespace)?;
    check_name(&table.name)
}

fn check_name(name: &str) -> Result<(), Error> {
    match name.len() {
        1..=MAX_NAME_BYTES => Ok(()),
        _ => Err(invalid(format!(
            "a name must have from 1 to {MAX_NAME_BYTES} bytes"
        ))),
    }
}

pub(super) fn check_properties(of: &NamespaceIdent, all: &Properties) -> Result<(), Rejection> {
    match all.iter().map(|(k, v)| k.len() + v.len()).sum() {
        0..=MAX_PROPERTIES_BYTES => Ok(()),
        _ => Err(Rejection::TooManyProperties(of.clone())),
    }
}

/// Where a new table or view goes. The UUID alone makes the folder its own, and the name is a hint
/// for people.
pub(super) fn default_folder(
    warehouse: &Location,
    directory: &Directory,
    name: &TableIdent,
    uuid: Uuid,
) -> Result<String, Error> {
    let properties = &directory.namespace(&name.namespace)?.properties;
    let parent = match properties.get(NAMESPACE_LOCATION) {
        Some(folder) => Location::parse(folder.trim())
            .map_err(|error| to_iceberg(error.context("the namespace's `location`")))?,
        None => warehouse.join(slug(&name.namespace.to_string())),
    };
    let folder = format!("{}-{}", slug(&name.name), uuid.simple());
    Ok(parent.join(folder).to_string())
}

/// Whether [`default_folder`] made `folder` for the table with this UUID.
pub(super) fn is_folder_of(folder: &Location, uuid: Uuid) -> bool {
    let key = folder.key().trim_end_matches('/');
    key.ends_with(&format!("-{}", uuid.simple()))
}

/// One path segment that every store and engine reads alike. It never starts with `_`, which is
/// left to the catalog's own folder.
fn slug(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    let slug: String = name.chars().take(MAX_SLUG_CHARS).map(plain).collect();
    match slug.trim_start_matches('_') {
        "" => "x".to_owned(),
        slug => slug.to_owned(),
    }
}
