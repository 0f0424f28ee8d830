//! The folder that a run works in.

use storage_io::{Capability, Location, Result, Storage, StorageBuilder, WriteId};

use crate::pattern::PART;

/// A folder under `prefix` that nothing else uses, so that removing it harms nothing.
pub(crate) fn folder_in(prefix: &Location) -> Location {
    prefix.join(format!("storage-testkit-{}/", WriteId::random()))
}

/// The settings of `storage`, with the smallest parts inside `folder`, to keep uploads cheap.
pub(crate) fn with_small_parts(storage: &Storage, folder: &Location) -> StorageBuilder {
    let part_size = [("io.part-size", PART.to_string())];
    storage.to_builder().scope(folder.to_string(), part_size)
}

/// Removes `folder`. A store that cannot list has `written` deleted instead.
pub(crate) async fn remove(
    storage: &Storage,
    folder: &Location,
    written: Vec<Location>,
) -> Result<()> {
    let capabilities = storage.capabilities(folder)?;
    if !capabilities.has(Capability::Delete) {
        return Ok(());
    }
    match capabilities.has(Capability::List) {
        true => storage.delete_prefix(folder).await.map(drop),
        false => storage.delete_many(written).await.map(drop),
    }
}
