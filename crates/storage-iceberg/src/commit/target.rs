//! What a commit needs of a catalog. iceberg-rust's own way in is closed to other crates.

use std::collections::HashSet;

use async_trait::async_trait;
use futures::future::BoxFuture;
use iceberg::table::Table;
use iceberg::{Catalog, Result, TableRequirement, TableUpdate};
use storage_io::Storage;

use crate::maintenance::folders::{Folders, written_in};

#[async_trait]
pub(crate) trait Target: Catalog {
    /// The table that now has the name of `known`, with all that was acknowledged before the call.
    async fn reload(&self, known: &Table) -> Result<Table>;

    /// Makes one try to apply `updates`, once `uploads` has succeeded. A catalog may refuse if the
    /// table is no longer `base`, even though the requirements hold.
    ///
    /// Unless [`was_refused`](crate::was_refused) says so of an error, the outcome is unknown.
    async fn commit(
        &self,
        base: &Table,
        requirements: &[TableRequirement],
        updates: &[TableUpdate],
        uploads: BoxFuture<'_, Result<()>>,
    ) -> Result<Table>;

    /// Whether something on the way, such as a proxy, could send a commit twice. A lost race may
    /// then have been lost to the commit's own first copy.
    fn may_repeat_requests(&self) -> bool;

    /// A handle with the table's access, as a `FileIO` cannot list.
    async fn storage(&self, table: &Table) -> Result<Storage>;

    /// The table's folders, and what the catalog knows of others.
    async fn folders(&self, table: &Table) -> Result<Folders> {
        Ok(Folders::new(&written_in(table.metadata())?))
    }

    /// Takes out of `keys` those of the files that other tables are known to refer to.
    async fn spare_shared(&self, _table: &Table, _keys: &mut HashSet<String>) -> Result<()> {
        Ok(())
    }
}
