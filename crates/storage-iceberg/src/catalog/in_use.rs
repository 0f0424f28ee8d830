//! Noticing a transaction whose table was replaced under the same name.
//!
//! iceberg-rust loads a table by name before each attempt, adopts what it finds, and does not say
//! what the transaction began on. But a transaction holds its table. So one cannot have begun on a
//! table that nobody held when it was loaded.

use std::sync::{Arc, Weak};

use iceberg::spec::{TableMetadata, TableMetadataRef};
use iceberg::{Error, ErrorKind, Result, TableIdent};
use parking_lot::Mutex;
use storage_io::Printable;
use uuid::Uuid;

/// The tables that a catalog has handed out and that someone still holds, oldest first.
#[derive(Default)]
pub(crate) struct TablesInUse(Mutex<Vec<Held>>);

struct Held {
    name: TableIdent,
    uuid: Uuid,
    metadata: Weak<TableMetadata>,
    /// Whether someone held the same table already when this was handed out.
    was_held: bool,
}

impl TablesInUse {
    pub(crate) fn add(&self, name: &TableIdent, metadata: &TableMetadataRef) {
        let (mut all, uuid) = (self.0.lock(), metadata.uuid());
        all.retain(|held| held.metadata.strong_count() > 0);
        let was_held = all.iter().any(|held| held.uuid == uuid);
        all.push(Held {
            name: name.clone(),
            uuid,
            metadata: Arc::downgrade(metadata),
            was_held,
        });
    }

    /// Refuses a commit that must have begun on an earlier table of this name. Gives the UUID of
    /// the table that the name was last loaded as.
    pub(crate) fn check_commit(&self, name: &TableIdent) -> Result<Option<Uuid>> {
        let all = self.0.lock();
        let mut named = all
            .iter()
            .filter(|held| held.name == *name && held.metadata.strong_count() > 0);
        let Some(loaded) = named.clone().next_back().map(|held| held.uuid) else {
            return Ok(None);
        };
        if named.clone().all(|held| held.uuid == loaded)
            || named.any(|held| held.uuid == loaded && held.was_held)
        {
            return Ok(Some(loaded));
        }
        let why = format!("`{}` has become the name of another table", Printable(name));
        Err(Error::new(ErrorKind::TableNotFound, why))
    }
}
