//! Which names a catalog takes, and the folders that follow from them.

use std::collections::{BTreeMap, HashMap};

use iceberg::{NamespaceIdent, Result, TableIdent};
use storage_io::Location;
use uuid::Uuid;

use crate::error::invalid;

const MAX_NAME_BYTES: usize = 1024;
const MAX_LEVELS: usize = 32;
const MAX_PROPERTIES_BYTES: usize = 1 << 20;
/// With the UUID, a folder's name stays far below the 255 bytes that a disk allows.
const MAX_SLUG_CHARS: usize = 64;

pub(super) fn check_namespace(namespace: &NamespaceIdent) -> Result<()> {
    if namespace.len() > MAX_LEVELS {
        return Err(invalid(format!(
            "a namespace has at most {MAX_LEVELS} levels"
        )));
    }
    namespace.iter().try_for_each(|level| check_name(level))
}

pub(super) fn check_table(table: &TableIdent) -> Result<()> {
    check_namespace(&table.namespace)?;
    check_name(&table.name)
}

fn check_name(name: &str) -> Result<()> {
    match name.len() {
        1..=MAX_NAME_BYTES => Ok(()),
        _ => Err(invalid(format!(
            "a name must have from 1 to {MAX_NAME_BYTES} bytes"
        ))),
    }
}

/// A namespace's properties, as they are stored.
pub(super) fn checked_properties(
    properties: &HashMap<String, String>,
) -> Result<BTreeMap<String, String>> {
    let bytes: usize = properties.iter().map(|(k, v)| k.len() + v.len()).sum();
    if bytes > MAX_PROPERTIES_BYTES {
        return Err(invalid(format!(
            "a namespace's properties have at most {MAX_PROPERTIES_BYTES} bytes"
        )));
    }
    Ok(properties.clone().into_iter().collect())
}

pub(super) fn namespace_folder(warehouse: &Location, namespace: &NamespaceIdent) -> Location {
    warehouse.join(slug(&namespace.to_string()))
}

/// The UUID alone makes the folder the table's own. The name is a hint for people.
pub(super) fn table_folder(parent: &Location, name: &str, uuid: Uuid) -> Location {
    parent.join(format!("{}-{}", slug(name), uuid.simple()))
}

/// Whether [`table_folder`] made `folder` for the table with this UUID.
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
