//! Commits as the REST protocol has them: requirements and updates, for several tables at once.

use std::collections::HashSet;

use futures::future::try_join_all;
use iceberg::spec::{SnapshotReference, TableMetadata};
use iceberg::{Error, ErrorKind, Result, TableIdent, TableRequirement, TableUpdate};
use storage_io::Effect;

use super::directory::Directory;
use super::publish::NewVersion;
use super::{BucketCatalog, EntryKind, MetadataFile, names, table_metadata};
use crate::commit::history;
use crate::error::{invalid, to_iceberg};

const MAX_TABLES: usize = 1000;

/// One table's part of [`BucketCatalog::commit_tables`], as Iceberg's REST protocol has it.
#[derive(Debug, Clone)]
pub struct TableChange {
    /// The table.
    pub name: TableIdent,
    /// What must hold. With `NotExist`, the updates build a new table.
    pub requirements: Vec<TableRequirement>,
    /// What to change, in order.
    pub updates: Vec<TableUpdate>,
}

struct Part {
    version: Result<NewVersion>,
    /// Whether the table has a snapshot that the change adds.
    is_resent: bool,
    /// The table's file, if it shows all that the change does.
    shown_by: Option<MetadataFile>,
}

impl BucketCatalog {
    /// Applies all of `changes` or none, and gives each table's metadata. A race with another
    /// commit is tried again for as long as the requirements hold.
    ///
    /// A commit with a snapshot that its table has already is a resend. It changes nothing, and is
    /// never called refused: it succeeds if the tables show all its updates, and is else unknown.
    ///
    /// # Errors
    ///
    /// - `CatalogCommitConflicts` if a requirement fails, or a snapshot's numbers have been taken.
    /// - `DataInvalid` for a bad update, a table that is named twice, or more than 1,000 tables.
    /// - Unless [`was_refused`](crate::was_refused) says so, the outcome is unknown.
    pub async fn commit_tables(&self, changes: &[TableChange]) -> Result<Vec<MetadataFile>> {
        let plan = async |directory: Directory| {
            let names = HashSet::<_>::from_iter(changes.iter().map(|change| &change.name));
            if names.len() < changes.len() || names.len() > MAX_TABLES {
                let why = format!("a commit names each table once, and at most {MAX_TABLES}");
                return Err(invalid(why));
            }
            let parts = try_join_all(changes.iter().map(|it| self.part(&directory, it))).await?;
            if !parts.iter().any(|part| part.is_resent) {
                return parts.into_iter().map(|part| part.version).collect();
            }
            let as_it_is = |part: Part| Some(NewVersion::unchanged(None, part.shown_by?));
            match parts.into_iter().map(as_it_is).collect() {
                Some(versions) => Ok(versions),
                None => Err(self.unproved_resend().await),
            }
        };
        let committed = self.plan_and_publish(plan).await;
        committed.map_err(super::refused_unless_in_doubt)
    }

    async fn part(&self, directory: &Directory, change: &TableChange) -> Result<Part> {
        let (name, required, updates) = (&change.name, &change.requirements, &change.updates);
        let entry = match directory.table(name) {
            Ok(entry) => entry.clone(),
            Err(missing) => {
                let is_staged = required.contains(&TableRequirement::NotExist);
                return Ok(Part {
                    version: match is_staged {
                        true => self.staged_version(directory, change),
                        false => Err(missing.into()),
                    },
                    is_resent: false,
                    shown_by: None,
                });
            }
        };
        let (entry, file) = self.file_of(EntryKind::Table, name, entry).await?;
        let base: TableMetadata = file.parse()?;
        let checked = required.iter().try_for_each(|it| check(it, &base));
        let next = checked.and_then(|()| self.next_version(name, &entry, &file, &base, updates));
        let is_there = |it: &_| matches!(it, TableUpdate::AddSnapshot { .. }) && shows(&base, it);
        let is_resent = updates.iter().any(is_there);
        let may_be_resent = is_resent || next.is_ok();
        Ok(Part {
            version: next.map(|(version, _)| version),
            is_resent,
            shown_by: (may_be_resent && updates.iter().all(|it| shows(&base, it))).then_some(file),
        })
    }

    fn staged_version(&self, directory: &Directory, change: &TableChange) -> Result<NewVersion> {
        let (name, updates) = (&change.name, &change.updates);
        if change.requirements.len() > 1 {
            return Err(invalid(
                "a new table has no requirement but `assert-create`",
            ));
        }
        names::check_table(name)?;
        directory.check_vacant(name)?;
        let folder = |uuid| names::default_folder(&self.warehouse, directory, name, uuid);
        let empty =
            table_metadata::without_panic(|| table_metadata::before_creation(updates, folder))?;
        let first = table_metadata::apply(&empty, None, updates)?;
        let first = first.map_or_else(|| table_metadata::first(&empty), Ok)?;
        Ok(self.first_version(name, first)?.0)
    }

    /// Only an idempotency key can still tell whether all of it was applied.
    async fn unproved_resend(&self) -> Error {
        if let Some(id) = self.key.as_ref().and_then(|key| key.id.parse().ok())
            && let Ok(Some(_)) = self.log.engine.find(&id).await
        {
            return Error::new(ErrorKind::CatalogCommitConflicts, super::log::KEY_IS_USED);
        }
        let why = "the table has this commit's snapshot, but does not show all its other updates";
        let doubt = storage_io::Error::new(storage_io::ErrorKind::Unsettled, why);
        to_iceberg(doubt.with_effect(Effect::Unknown))
    }
}

fn check(requirement: &TableRequirement, table: &TableMetadata) -> Result<()> {
    requirement
        .check(Some(table))
        .map_err(|error| match requirement {
            // pyiceberg's suite knows this conflict by its words.
            TableRequirement::DefaultSpecIdMatch { .. } => {
                let why = "Requirement failed: default spec id has changed";
                Error::new(error.kind(), why).with_retryable(error.retryable())
            }
            _ => error,
        })
}

/// Whether `table` is evidently as `update` would leave it, or later.
fn shows(table: &TableMetadata, update: &TableUpdate) -> bool {
    match update {
        TableUpdate::AddSnapshot { snapshot } => table
            .snapshot_by_id(snapshot.snapshot_id())
            .is_some_and(|found| found.manifest_list() == snapshot.manifest_list()),
        TableUpdate::SetSnapshotRef {
            ref_name,
            reference,
        } => {
            let mut ancestors = history::ancestors(table, table.snapshot_for_ref(ref_name));
            let is_kept = |it: &SnapshotReference| it.retention == reference.retention;
            ancestors.any(|it| it.snapshot_id() == reference.snapshot_id)
                && history::refs(table).is_ok_and(|refs| refs.get(ref_name).is_none_or(is_kept))
        }
        TableUpdate::SetProperties { updates } => {
            let set = table.properties();
            updates
                .iter()
                .all(|(key, value)| set.get(key) == Some(value))
        }
        _ => false,
    }
}
