//! What a commit's updates make of a table's metadata, with the checks that iceberg-rust lacks.

use std::collections::BTreeSet;

use iceberg::spec::{
    FormatVersion, Snapshot, SortOrder, TableMetadata, TableMetadataBuildResult,
    UnboundPartitionSpec,
};
use iceberg::{Error, ErrorKind, MetadataLocation, Result, TableUpdate};
use serde_json::json;
use storage_io::Printable;
use uuid::Uuid;

use super::MetadataFile;
use super::directory::Entry;
use crate::catalog::raw_metadata::{RawMetadata, check_only_main};
use crate::commit::history;
use crate::error::invalid;
use crate::maintenance::folders::written_in;
use crate::maintenance::reach::statistics;

/// How much older than the table's last update iceberg-rust lets a snapshot be.
const CLOCK_SKEW_MS: i64 = 60_000;

/// `base` is what `file` holds. A table that is being created has no file.
pub(super) fn apply(
    base: &TableMetadata,
    file: Option<&MetadataFile>,
    updates: &[TableUpdate],
) -> Result<TableMetadataBuildResult> {
    if let Some(file) = file.filter(|_| base.format_version() == FormatVersion::V1) {
        check_only_main(file.parse::<RawMetadata>()?.refs.unwrap_or_default().keys())?;
    }
    let mut builder = base
        .clone()
        .into_builder(file.map(|it| it.location.clone()));
    for update in updates {
        match update {
            TableUpdate::AddSnapshot { snapshot } => check_is_newest(base, snapshot)?,
            TableUpdate::AssignUuid { uuid } if *uuid != base.uuid() => {
                return Err(invalid("a table's UUID cannot change"));
            }
            _ => {}
        }
        builder = update.clone().apply(builder)?;
    }
    let built = builder.build()?;
    check_keeps_refs(base, updates, &built.metadata)?;
    Ok(built)
}

/// A commit to another branch takes the same numbers. That is a lost race, and no bad request.
fn check_is_newest(base: &TableMetadata, snapshot: &Snapshot) -> Result<()> {
    let is_numbered = base.format_version() != FormatVersion::V1;
    let behind = if base.snapshot_by_id(snapshot.snapshot_id()).is_some() {
        "id"
    } else if is_numbered && snapshot.sequence_number() <= base.last_sequence_number() {
        "sequence number"
    } else if snapshot
        .first_row_id()
        .is_some_and(|id| id < base.next_row_id())
    {
        "first row id"
    } else if snapshot.timestamp_ms() < base.last_updated_ms().saturating_sub(CLOCK_SKEW_MS) {
        "time"
    } else {
        return Ok(());
    };
    Err(lost_race(format!(
        "the table has moved past the new snapshot's {behind}"
    )))
}

/// Refuses a commit that would silently lose a branch or a tag.
fn check_keeps_refs(
    base: &TableMetadata,
    updates: &[TableUpdate],
    next: &TableMetadata,
) -> Result<()> {
    let (mut set, mut removed, mut removes_snapshots) = (Vec::new(), Vec::new(), false);
    for update in updates {
        match update {
            TableUpdate::SetSnapshotRef { ref_name, .. } => set.push(ref_name),
            TableUpdate::RemoveSnapshotRef { ref_name } => removed.push(ref_name),
            TableUpdate::RemoveSnapshots { .. } => removes_snapshots = true,
            _ => {}
        }
    }
    if next.format_version() == FormatVersion::V1 {
        check_only_main(set.into_iter())?;
    }
    // Whoever chose the snapshots had not seen this ref, and will choose again.
    let is_lost = |it: &String| next.snapshot_for_ref(it).is_none() && !removed.contains(&it);
    if removes_snapshots && let Some(name) = history::refs(base)?.into_keys().find(is_lost) {
        return Err(lost_race(format!(
            "`{name}` needs a snapshot that would be removed"
        )));
    }
    Ok(())
}

fn lost_race(why: String) -> Error {
    Error::new(
        ErrorKind::CatalogCommitConflicts,
        Printable(why).to_string(),
    )
    .with_retryable(true)
}

/// Whether the table has each snapshot that `updates` add.
pub(super) fn has_snapshots(table: &TableMetadata, updates: &[TableUpdate]) -> bool {
    updates.iter().all(|update| match update {
        TableUpdate::AddSnapshot { snapshot } => table
            .snapshot_by_id(snapshot.snapshot_id())
            .is_some_and(|found| found.manifest_list() == snapshot.manifest_list()),
        _ => true,
    })
}

/// What the updates of a staged create start from: the first of each thing that they set.
///
/// iceberg-rust has no empty builder, and its new one would renumber the fields, which the data
/// files have already.
pub(super) fn before_creation(
    updates: &[TableUpdate],
    default_folder: impl FnOnce(Uuid) -> Result<String>,
) -> Result<TableMetadata> {
    let (mut uuid, mut format, mut schema) = (Uuid::new_v4(), FormatVersion::V2, None);
    let (mut spec, mut order) = (UnboundPartitionSpec::default(), SortOrder::unsorted_order());
    for update in updates.iter().rev().cloned() {
        match update {
            TableUpdate::AssignUuid { uuid: first } => uuid = first,
            TableUpdate::UpgradeFormatVersion { format_version } => format = format_version,
            TableUpdate::AddSchema { schema: first } => schema = Some(first),
            TableUpdate::AddSpec { spec: first } => spec = first,
            TableUpdate::AddSortOrder { sort_order } => order = sort_order,
            _ => {}
        }
    }
    let schema = schema.ok_or_else(|| invalid("a new table needs the update `add-schema`"))?;
    let schema = schema.into_builder().with_schema_id(0).build()?;
    let spec = spec.with_spec_id(0).bind(schema.clone())?;
    order.order_id = i64::from(!order.is_unsorted());
    Ok(serde_json::from_value(json!({
        "format-version": format,
        "table-uuid": uuid,
        "location": default_folder(uuid)?,
        "last-sequence-number": 0,
        "last-updated-ms": 0,
        "next-row-id": 0,
        "last-column-id": schema.highest_field_id(),
        "schemas": [schema],
        "current-schema-id": 0,
        "last-partition-id": spec.highest_field_id().unwrap_or(999),
        "partition-specs": [spec],
        "default-spec-id": 0,
        "default-sort-order-id": order.order_id,
        "sort-orders": [order],
    }))?)
}

/// The manifest lists and statistics that the metadata names.
pub(super) fn files(table: &TableMetadata) -> impl Iterator<Item = &str> {
    let lists = table.snapshots().map(|snapshot| snapshot.manifest_list());
    lists.chain(statistics(table).map(|(_, path)| path))
}

/// `folders` are those that the table has had so far.
pub(super) fn entry(
    table: &TableMetadata,
    location: &str,
    folders: &BTreeSet<String>,
) -> Result<Entry> {
    Ok(Entry {
        uuid: table.uuid(),
        metadata: location.to_owned(),
        folders: folders | &written_in(table)?,
    })
}

/// The number in a file's name is only for people, so it starts again where it cannot go on.
pub(super) fn next_location(current: Option<&str>, table: &TableMetadata) -> Result<String> {
    let current = current.filter(|name| !name.contains(&format!("{}-", i32::MAX)));
    let next = match current.and_then(|name| name.parse::<MetadataLocation>().ok()) {
        Some(current) => current.with_next_version().try_with_new_metadata(table),
        None => MetadataLocation::try_new_with_metadata(table),
    };
    Ok(next?.to_string())
}
