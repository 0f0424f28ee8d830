//! Finding and deleting the files in a table's folder that it does not refer to.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use futures::stream;
use iceberg::spec::TableMetadata;
use iceberg::{Error, ErrorKind};
use storage_io::{Entry, Location, Printable};

use super::listing::Listing;
use super::retention::check_gc_enabled;
use crate::error::{invalid, to_iceberg};
use crate::{TableWriter, WriteResult};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const VERSION_HINT: &str = "metadata/version-hint.text";

/// How old a file must be to count as an orphan. By default that is 3 days.
///
/// Only its age tells an orphan from the file of a write that is still under way.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct OrphanSearch {
    older_than: Duration,
    allows_recent: bool,
}

impl Default for OrphanSearch {
    fn default() -> Self {
        Self {
            older_than: 3 * DAY,
            allows_recent: false,
        }
    }
}

impl OrphanSearch {
    /// Sets the age. One under 24 hours also needs [`allow_recent`](Self::allow_recent).
    pub fn older_than(mut self, age: Duration) -> Self {
        self.older_than = age;
        self
    }

    /// Allows an age under 24 hours. A write that takes longer than the age can lose its files.
    pub fn allow_recent(mut self) -> Self {
        self.allows_recent = true;
        self
    }
}

/// A file that no snapshot, statistics entry or metadata log entry of its table names.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Orphan {
    /// Where it is.
    pub location: String,
    /// Its size in bytes.
    pub size: u64,
    /// When it was written, by the store's clock.
    pub modified: SystemTime,
}

impl TableWriter {
    /// Lists the orphans under the table's location, in order, and changes nothing.
    ///
    /// These are never orphans: the version hint; a path with a part that starts with `_` or `.`,
    /// other than a partition's folder; what lies behind a link to a folder, or in a folder with
    /// another table's metadata; and in a bucket catalog, a file that another table refers to.
    ///
    /// # Errors
    ///
    /// - `DataInvalid` for an age under 24 hours that was not allowed.
    /// - `PreconditionFailed` if `gc.enabled` is `false`, another table's metadata shows that it
    ///   shares the folder, or another table of a bucket catalog writes anywhere in it.
    /// - The folder cannot be listed, or a manifest cannot be read.
    pub async fn orphans(&self, search: OrphanSearch) -> WriteResult<Vec<Orphan>> {
        if search.older_than < DAY && !search.allows_recent {
            let why = "files under 24 hours old may belong to a write that is under way: give a \
                       greater age, or allow recent files";
            return Err(invalid(why).into());
        }
        let (started, table) = (SystemTime::now(), self.load().await?);
        check_gc_enabled(table.metadata())?;
        let folder = Location::parse(table.metadata().location()).map_err(to_iceberg)?;
        let folders = self.target().folders(&table).await?;
        if let Some(other) = folders.other_table_in(&folder) {
            return Err(shared(format!("the table `{other}`")).into());
        }
        // Listed first, so that whatever is committed meanwhile is seen to be in use.
        let mut listing = Listing::of(&self.target().storage(&table).await?, &folder).await?;
        let (table, reach) = self.reach().await?;
        if let Some(metadata) = listing.keep_unreached(&table, &reach).await? {
            return Err(shared(format!("the table of `{metadata}`")).into());
        }

        let is_hidden = hidden_paths(table.metadata());
        let as_orphan = |file: Entry| {
            let (location, metadata) = (file.location.to_string(), file.metadata?);
            let (key, modified) = (folders.own_key(&location)?, metadata.modified?);
            let is_old = started.duration_since(modified).ok()? >= search.older_than;
            let orphan = Orphan {
                location,
                size: metadata.size,
                modified,
            };
            (is_old && !is_hidden(file.location.key_within(folder.key())?)).then_some((key, orphan))
        };
        let mut found: Vec<_> = listing.files.into_iter().filter_map(as_orphan).collect();
        let mut unused: HashSet<_> = found.iter().map(|(key, _)| key.clone()).collect();
        self.target().spare_shared(&table, &mut unused).await?;
        found.retain(|(key, _)| unused.contains(key));
        found.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(found.into_iter().map(|(_, orphan)| orphan).collect())
    }

    /// Deletes what [`orphans`](Self::orphans) finds, and gives that list.
    ///
    /// # Errors
    ///
    /// Those of `orphans`, or a delete's. Some files may be gone then, and it is safe to repeat.
    pub async fn delete_orphans(&self, search: OrphanSearch) -> WriteResult<Vec<Orphan>> {
        let orphans = self.orphans(search).await?;
        let paths = Vec::from_iter(orphans.iter().map(|orphan| orphan.location.clone()));
        let table = self.known();
        table.file_io().delete_stream(stream::iter(paths)).await?;
        Ok(orphans)
    }
}

fn shared(with: String) -> Error {
    let why = format!("{with} has files in this table's folder, which could pass for orphans");
    Error::new(ErrorKind::PreconditionFailed, Printable(why).to_string())
}

/// Tells whether a path within the table's folder is left to other tools.
fn hidden_paths(table: &TableMetadata) -> impl Fn(&str) -> bool + use<> {
    let fields = table.partition_specs_iter().flat_map(|spec| spec.fields());
    let partitions: Vec<_> = fields.map(|field| format!("{}=", field.name)).collect();
    move |path| {
        let is_partition = |part: &str| partitions.iter().any(|start| part.starts_with(start));
        let is_hidden = |part: &str| part.starts_with(['_', '.']) && !is_partition(part);
        path == VERSION_HINT || path.split('/').any(is_hidden)
    }
}
