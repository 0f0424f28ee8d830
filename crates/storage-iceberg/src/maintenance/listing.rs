//! Listing a table's folder for the files that it does not reach.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::table::Table;
use iceberg::{Error, ErrorKind, Result};
use storage_io::{Entry, Location, Storage};

use super::folders::holds;
use super::reach::Reach;
use crate::catalog::raw_metadata::RawMetadata;
use crate::error::{is_not_found, to_iceberg};

const METADATA_AT_ONCE: usize = 8;

/// The files of a folder.
pub(crate) struct Listing {
    folder: Location,
    pub(crate) files: Vec<Entry>,
    /// Whether another table has a folder inside this one.
    pub(crate) has_other_table: bool,
}

impl Listing {
    pub(crate) async fn of(storage: &Storage, folder: &Location) -> Result<Self> {
        let listed = storage.list(folder).recursive().await;
        let mut files = listed.map_err(to_iceberg)?;
        files.retain(|file| !file.is_prefix());
        Ok(Self {
            folder: folder.clone(),
            files,
            has_other_table: false,
        })
    }

    /// Leaves the files that are neither in `reach`, nor in the folder of a table other than
    /// `table`. If such a table shares this very folder, gives one of its metadata files.
    pub(crate) async fn keep_unreached(
        &mut self,
        table: &Table,
        reach: &Reach,
    ) -> Result<Option<Location>> {
        self.remove_reached(reach);
        self.remove_linked().await?;
        let all = self.files.iter().map(|file| file.location.clone());
        let metadata: Vec<_> = all.filter(is_metadata).collect();
        let others: Vec<_> = stream::iter(metadata)
            .map(|file| folders_of_other_table(table, file))
            .buffer_unordered(METADATA_AT_ONCE)
            .try_collect()
            .await?;
        let mut inside = HashSet::new();
        for (folder, file) in others.into_iter().flatten() {
            if holds(&folder, &self.folder) {
                return Ok(Some(file));
            }
            inside.insert(folder);
        }
        self.has_other_table = !inside.is_empty();
        self.files
            .retain(|file| !inside.iter().any(|other| holds(other, &file.location)));
        Ok(None)
    }

    /// A path that matches nothing here may be another spelling of one that does, with `//` or by
    /// way of a link. So it keeps every file of its name.
    fn remove_reached(&mut self, reach: &Reach) {
        let listed: HashSet<_> = self.files.iter().map(|f| f.location.key()).collect();
        let (mut keys, mut names) = (HashSet::new(), HashSet::new());
        for path in reach.paths() {
            match Location::parse(path) {
                Ok(file) if listed.contains(file.key()) => keys.insert(file.key().to_owned()),
                _ => names.insert(name(path)),
            };
        }
        self.files.retain(|file| {
            let key = file.location.key();
            !keys.contains(key) && !names.contains(name(key))
        });
    }

    /// A listing on disk follows links to folders, whose files are not the table's.
    async fn remove_linked(&mut self) -> Result<()> {
        let Ok(folder) = self.folder.to_path() else {
            return Ok(());
        };
        let mut files = std::mem::take(&mut self.files);
        let look = tokio::task::spawn_blocking(move || {
            files.retain(|file| {
                file.location.to_path().is_ok_and(|path| {
                    let above = path.ancestors().skip(1);
                    let mut between = above.take_while(|&step| step != folder);
                    !between.any(|step| step.is_symlink())
                })
            });
            files
        });
        let failed = |cause| Error::new(ErrorKind::Unexpected, "a task failed").with_source(cause);
        self.files = look.await.map_err(failed)?;
        Ok(())
    }
}

fn name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

fn is_metadata(file: &Location) -> bool {
    let key = file.key();
    key.trim_end_matches(".gz").ends_with(".metadata.json")
}

/// If `file` is another table's metadata: that table's location and the folder around the file.
async fn folders_of_other_table(
    table: &Table,
    file: Location,
) -> Result<Vec<(Location, Location)>> {
    let other = match RawMetadata::read(table.file_io(), &file.to_string()).await {
        Ok(Some(found)) if found.table_uuid != Some(table.metadata().uuid()) => found,
        Err(error) if !is_not_found(&error) => return Err(error),
        _ => return Ok(Vec::new()),
    };
    let parent = file.key().rsplit_once('/').map_or("", |(parent, _)| parent);
    let around = match name(parent) {
        "metadata" => &parent[..parent.len() - "metadata".len()],
        _ => parent,
    };
    let folders = Location::parse(&other.location).into_iter();
    let folders = folders.chain([file.with_key(around)]);
    Ok(folders.map(|folder| (folder, file.clone())).collect())
}
