//! A change as it is committed: what it adds and removes, and which checks it must pass.

use std::collections::HashSet;

use iceberg::Result;
use iceberg::expr::Predicate;
use iceberg::spec::{FormatVersion, ManifestFile, Operation, TableMetadata};
use storage_commit::Isolation;

use super::change::Kind;
use super::error::WriteResult;
use super::file::{DataIndex, FileId, Partition};
use super::filter::{Filter, Matches};
use super::{Change, Command, Conflict, ConflictKind, TableFile, manifests, settings};
use crate::error::invalid;

pub(super) struct Plan {
    pub(super) kind: Kind,
    pub(super) operation: Operation,
    /// The snapshot that was read.
    pub(super) start: Option<i64>,
    pub(super) added: Vec<TableFile>,
    /// The files that are removed by name.
    pub(super) named: Vec<TableFile>,
    pub(super) named_ids: HashSet<FileId>,
    pub(super) named_data: DataIndex,
    /// The data files that get a deletion vector.
    pub(super) vector_targets: HashSet<String>,
    /// The data files that the scope does not remove, though they may match.
    pub(super) examined: HashSet<String>,
    pub(super) scope: Scope,
    pub(super) checks: Checks,
    /// For a rewrite: the data sequence number of the new files, which is that of `start`.
    pub(super) sequence_number: Option<i64>,
}

/// What others must not have done since the start.
#[derive(Default, PartialEq)]
pub(super) struct Checks {
    pub(super) data_added_in_scope: bool,
    pub(super) deletes_added_in_scope: bool,
    pub(super) data_removed_in_scope: bool,
    pub(super) deletes_added_to_named: bool,
    /// The kinds of snapshot that must not have removed a file which the position deletes name.
    pub(super) targets_removed_by: &'static [Operation],
    pub(super) vectors_added: bool,
    pub(super) named_removed: bool,
}

/// The rows that a change read, or replaces.
pub(super) enum Scope {
    Rows(Filter),
    Partitions(HashSet<Partition>),
}

impl Scope {
    pub(super) fn of_file(&self, file: &TableFile) -> Matches {
        match self {
            Self::Rows(filter) => filter.of_file(file),
            // These apply to every partition.
            _ if file.is_equality_deletes() && file.spec.is_unpartitioned() => Matches::Unknown,
            _ => self.of_partition(file),
        }
    }

    pub(super) fn of_partition(&self, file: &TableFile) -> Matches {
        match self {
            Self::Rows(filter) => filter.of_partition(file),
            Self::Partitions(all) if all.contains(&file.partition()) => Matches::All,
            Self::Partitions(_) => Matches::None,
        }
    }

    pub(super) fn may_be_in(&self, table: &TableMetadata, manifest: &ManifestFile) -> bool {
        match self {
            Self::Rows(filter) => manifests::may_match(table, manifest, filter),
            Self::Partitions(all) => manifests::may_hold(table, manifest, all),
        }
    }
}

impl Plan {
    pub(super) fn new(
        change: Change,
        read: &TableMetadata,
        start: Option<i64>,
        isolation: Option<Isolation>,
    ) -> WriteResult<Self> {
        check_files(&change, read)?;
        let kind = change.kind;
        let sequence_number = match (kind, start) {
            (Kind::Rewrite, Some(start)) => {
                let lost = Conflict::new(ConflictKind::HistoryLost, None, None);
                Some(read.snapshot_by_id(start).ok_or(lost)?.sequence_number())
            }
            (Kind::Rewrite, None) => Some(0),
            _ => None,
        };
        let rows = |filter| Filter::new(filter, read.current_schema()).map(Scope::Rows);
        let scope = match kind {
            Kind::OverwritePartitions if change.added.iter().any(|f| f.spec.is_unpartitioned()) => {
                rows(&Predicate::AlwaysTrue)?
            }
            Kind::OverwritePartitions => {
                Scope::Partitions(change.added.iter().map(TableFile::partition).collect())
            }
            _ => rows(&change.filter)?,
        };
        let vectors = change.added.iter().filter(|f| f.is_deletion_vector());
        Ok(Self {
            kind,
            operation: operation(&change),
            start,
            checks: checks(&change, read, isolation)?,
            named_ids: change.removed.iter().map(TableFile::id).collect(),
            named_data: change.removed.iter().collect(),
            vector_targets: vectors.filter_map(TableFile::target).collect(),
            examined: change.examined.into_iter().collect(),
            named: change.removed,
            added: change.added,
            scope,
            sequence_number,
        })
    }

    /// Whether it removes the data files in its scope.
    pub(super) fn removes_scope(&self) -> bool {
        use Kind::{DeleteMatching, Overwrite, OverwritePartitions};
        matches!(self.kind, Overwrite | OverwritePartitions | DeleteMatching)
    }

    /// Asked of each head, as the table may have been upgraded.
    pub(super) fn check_fits(&self, table: &TableMetadata) -> Result<()> {
        let version = table.format_version();
        for file in &self.added {
            let why = match version {
                _ if table.partition_spec_by_id(file.spec_id()) != Some(&file.spec) => {
                    "is for a partition spec that the table lacks"
                }
                FormatVersion::V1 if !file.is_data() => "holds deletes, which format 1 lacks",
                FormatVersion::V2 if file.is_deletion_vector() => {
                    "is a deletion vector, which format 2 lacks"
                }
                FormatVersion::V3 if file.is_position_deletes() && !file.is_deletion_vector() => {
                    "holds position deletes, and format 3 takes only deletion vectors"
                }
                _ => continue,
            };
            return Err(invalid(format!("`{}` {why}", file.path())));
        }
        Ok(())
    }
}

fn check_files(change: &Change, table: &TableMetadata) -> Result<()> {
    let kind = match change.examined.is_empty() {
        true => change.kind,
        false => Kind::RowDelta,
    };
    let (mut seen, mut targets) = (HashSet::new(), HashSet::new());
    for file in &change.added {
        manifests::check_field_names(&file.spec, &file.schema)?;
        manifests::check_partition_types(file)?;
        let data = file.data_file();
        let is_located = data
            .content_offset()
            .and(data.content_size_in_bytes())
            .is_some();
        let is_foreign = file.written_for.is_some_and(|uuid| uuid != table.uuid());
        let why = match kind {
            _ if is_foreign => "was written for another table",
            _ if !seen.insert(file.id()) => "is added twice",
            _ if data.first_row_id().is_some() => "is new, and must have no `first_row_id`",
            _ if file.is_data() => continue,
            Kind::Rewrite if file.is_equality_deletes() => "would delete other rows if rewritten",
            Kind::RowDelta | Kind::Rewrite if file.is_deletion_vector() => {
                match data.referenced_data_file().filter(|_| is_located) {
                    None => "must name its data file, its offset and its size",
                    Some(target) if targets.insert(target.clone()) => continue,
                    Some(_) => "has a second deletion vector for one data file",
                }
            }
            Kind::RowDelta if file.is_equality_deletes() => match data.equality_ids() {
                Some(ids) if !ids.is_empty() => continue,
                _ => "must name its equality columns",
            },
            Kind::RowDelta | Kind::Rewrite => continue,
            _ => "holds deletes, which only a row delta adds",
        };
        return Err(invalid(format!("`{}` {why}", file.path())));
    }
    let rows = |files: &[TableFile]| -> u128 {
        let data = files.iter().filter(|file| file.is_data());
        data.map(|file| u128::from(file.entry.record_count())).sum()
    };
    let removes_deletes = change.removed.iter().any(|file| !file.is_data());
    Err(invalid(match kind {
        Kind::Rewrite if rows(&change.added) > rows(&change.removed) => {
            "a rewrite must not add more rows than it removes"
        }
        Kind::Rewrite | Kind::RowDelta => return Ok(()),
        _ if removes_deletes => "only a rewrite or a row delta removes delete files",
        Kind::Replace | Kind::DeleteFiles => return Ok(()),
        _ if change.removed.is_empty() => return Ok(()),
        _ => "an append or an overwrite removes no files by name",
    }))
}

/// Other engines decide by this which of their checks look at the snapshot.
fn operation(change: &Change) -> Operation {
    let adds_data = change.added.iter().any(TableFile::is_data);
    let only_adds = change.removed.is_empty() && change.added.iter().all(TableFile::is_data);
    match change.kind {
        Kind::Rewrite => Operation::Replace,
        Kind::Append | Kind::Replace | Kind::RowDelta if only_adds => Operation::Append,
        _ if adds_data => Operation::Overwrite,
        _ => Operation::Delete,
    }
}

fn checks(change: &Change, read: &TableMetadata, isolation: Option<Isolation>) -> Result<Checks> {
    use Operation::{Delete, Overwrite, Replace};
    let command = change.command.unwrap_or(match change.kind {
        _ if !change.added.iter().any(TableFile::is_data) => Command::Delete,
        Kind::Overwrite | Kind::OverwritePartitions => Command::Update,
        _ => Command::Merge,
    });
    let is_serializable = || match isolation {
        Some(level) => Ok(level == Isolation::Serializable),
        None => {
            let name = format!("write.{command:?}.isolation-level").to_lowercase();
            settings::choice(read, &name, [("serializable", true), ("snapshot", false)])
        }
    };
    let removes_data = change.removed.iter().any(TableFile::is_data);
    let vectors_added = change.added.iter().any(TableFile::is_deletion_vector);
    let reads = change.filter != Predicate::AlwaysFalse;
    let none = Checks::default();
    Ok(match change.kind {
        Kind::Append | Kind::DeleteMatching => none,
        Kind::OverwritePartitions if change.added.is_empty() => none,
        Kind::DeleteFiles => Checks {
            named_removed: change.must_exist,
            ..none
        },
        Kind::Overwrite | Kind::OverwritePartitions => Checks {
            data_added_in_scope: is_serializable()?,
            deletes_added_in_scope: true,
            data_removed_in_scope: true,
            deletes_added_to_named: removes_data,
            named_removed: removes_data,
            vectors_added,
            ..none
        },
        Kind::Replace => Checks {
            data_added_in_scope: is_serializable()? && reads,
            deletes_added_to_named: true,
            named_removed: true,
            ..none
        },
        Kind::Rewrite => Checks {
            deletes_added_to_named: true,
            named_removed: true,
            vectors_added,
            ..none
        },
        Kind::RowDelta => Checks {
            data_added_in_scope: is_serializable()? && reads,
            deletes_added_in_scope: command != Command::Delete && reads,
            targets_removed_by: match command {
                _ if !change.added.iter().any(TableFile::is_position_deletes) => &[],
                Command::Delete => &[Overwrite, Replace],
                _ => &[Overwrite, Replace, Delete],
            },
            deletes_added_to_named: removes_data && command != Command::Delete,
            named_removed: removes_data,
            vectors_added,
            ..none
        },
    })
}
