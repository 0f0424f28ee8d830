//! What a commit's updates make of a table's metadata, with the checks that iceberg-rust lacks.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::SystemTime;

use iceberg::spec::{FormatVersion, Snapshot, SnapshotRetention, SortOrder, TableMetadata};
use iceberg::{Error, ErrorKind, MetadataLocation, Result, TableUpdate};
use serde_json::json;
use storage_io::Printable;
use uuid::Uuid;

use super::MetadataFile;
use super::directory::Entry;
use super::specs::Specs;
use crate::catalog::raw_metadata::{RawMetadata, check_only_main};
use crate::commit::history;
use crate::error::invalid;
use crate::maintenance::folders::written_in;
use crate::maintenance::reach::statistics;

/// How much older than the table's last update Iceberg lets the next one be. So a snapshot that is
/// dated further ahead would hold up every other writer.
const CLOCK_SKEW_MS: i64 = 60_000;

/// A version of a table that has not been published.
pub(super) struct Next {
    pub(super) file: MetadataFile,
    /// As it reads back from `file`.
    pub(super) table: TableMetadata,
    /// The metadata files that have dropped out of its log.
    pub(super) unlogged: Vec<String>,
}

/// The first version of `table`.
pub(super) fn first(table: &TableMetadata) -> Result<Next> {
    encode(table, &Specs::of(table), None)
}

/// The version after `base`, which is what `file` holds, or `None` if `updates` change nothing. A
/// table that is being created has no file.
pub(super) fn apply(
    base: &TableMetadata,
    file: Option<&MetadataFile>,
    updates: &[TableUpdate],
) -> Result<Option<Next>> {
    if let Some(file) = file.filter(|_| base.format_version() == FormatVersion::V1) {
        check_only_main(file.parse::<RawMetadata>()?.refs.unwrap_or_default().keys())?;
    }
    let current = file.map(|it| &*it.location);
    let old_specs = file.map_or_else(Specs::none, |_| Specs::of(base));
    let specs = old_specs.after(updates)?;
    let built = without_panic(|| {
        let mut builder = Specs::hide(base, updates)?.into_builder(current.map(str::to_owned));
        for update in updates.iter().filter(|it| !Specs::are_changed_by(it)) {
            match update {
                TableUpdate::AddSnapshot { snapshot } => check_is_newest(base, snapshot)?,
                TableUpdate::AssignUuid { uuid } if *uuid != base.uuid() => {
                    return Err(invalid("a table's UUID cannot change"));
                }
                TableUpdate::RemoveSnapshots { snapshot_ids } => {
                    for &id in snapshot_ids {
                        builder = builder
                            .remove_statistics(id)
                            .remove_partition_statistics(id);
                    }
                }
                _ => {}
            }
            builder = update.clone().apply(builder)?;
        }
        builder.build()
    })?;
    check_nothing_is_lost(base, updates, &built.metadata)?;
    if built.changes.is_empty() && specs == old_specs {
        return Ok(None);
    }
    let unlogged = built.expired_metadata_logs.into_iter();
    Ok(Some(Next {
        unlogged: unlogged.map(|it| it.metadata_file).collect(),
        ..encode(&built.metadata, &specs, current)?
    }))
}

/// What would not read back is refused, as it would leave the table unwritable.
fn encode(table: &TableMetadata, specs: &Specs, current: Option<&str>) -> Result<Next> {
    specs.check_default(table)?;
    without_panic(|| {
        let mut json = serde_json::to_value(table)?;
        specs.write(&mut json);
        let before = table.metadata_log().last().map(|it| it.timestamp_ms);
        json["last-updated-ms"] = before.max(Some(table.last_updated_ms())).into();
        let file = MetadataFile::new(next_location(current, table)?, json)?;
        let table = serde_json::from_slice(&file.json)
            .map_err(|why| invalid(format!("iceberg-rust could not read such a table: {why}")))?;
        Ok(Next {
            file,
            table,
            unlogged: Vec::new(),
        })
    })
}

/// iceberg-rust panics on some values, such as a default with a fraction of a second before 1970.
pub(super) fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(invalid(
            "iceberg-rust cannot handle a value in this metadata",
        ))
    })
}

/// A commit to another branch takes the same numbers. That is a lost race, and no bad request.
fn check_is_newest(base: &TableMetadata, snapshot: &Snapshot) -> Result<()> {
    let now = SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_millis() as i64;
    if snapshot.timestamp_ms() > now.saturating_add(CLOCK_SKEW_MS) {
        return Err(invalid(
            "the snapshot is dated over a minute ahead of the catalog's clock",
        ));
    }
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

/// Refuses a commit that would silently lose a branch, a tag, their retention or a key.
fn check_nothing_is_lost(
    base: &TableMetadata,
    updates: &[TableUpdate],
    next: &TableMetadata,
) -> Result<()> {
    let (mut set, mut removed, mut removes_snapshots) = (Vec::new(), Vec::new(), false);
    for update in updates {
        match update {
            TableUpdate::SetSnapshotRef { reference, .. }
                if next.format_version() == FormatVersion::V1
                    && reference.is_branch()
                    && reference.retention != SnapshotRetention::branch(None, None, None) =>
            {
                return Err(needs_format("a branch's retention", 2));
            }
            TableUpdate::AddEncryptionKey { .. } if next.format_version() < FormatVersion::V3 => {
                return Err(needs_format("an encryption key", 3));
            }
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

fn needs_format(what: &str, format: u8) -> Error {
    let why = format!("{what} is kept only from format {format} on: upgrade the table");
    Error::new(ErrorKind::FeatureUnsupported, why)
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
    let mut order = SortOrder::unsorted_order();
    for update in updates.iter().rev().cloned() {
        match update {
            TableUpdate::AssignUuid { uuid: first } => uuid = first,
            TableUpdate::UpgradeFormatVersion { format_version } => format = format_version,
            TableUpdate::AddSchema { schema: first } => schema = Some(first),
            TableUpdate::AddSortOrder { sort_order } => order = sort_order,
            _ => {}
        }
    }
    let schema = schema.ok_or_else(|| invalid("a new table needs the update `add-schema`"))?;
    let schema = schema.into_builder().with_schema_id(0).build()?;
    order.order_id = i64::from(!order.is_unsorted());
    let mut table = json!({
        "format-version": format,
        "table-uuid": uuid,
        "location": default_folder(uuid)?,
        "last-sequence-number": 0,
        "last-updated-ms": 0,
        "next-row-id": 0,
        "last-column-id": schema.highest_field_id(),
        "schemas": [schema],
        "current-schema-id": 0,
        "default-sort-order-id": order.order_id,
        "sort-orders": [order],
    });
    Specs::none().write(&mut table);
    Ok(serde_json::from_value(table)?)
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
fn next_location(current: Option<&str>, table: &TableMetadata) -> Result<String> {
    let current = current.filter(|name| !name.contains(&format!("{}-", i32::MAX)));
    let next = match current.and_then(|name| name.parse::<MetadataLocation>().ok()) {
        Some(current) => current.with_next_version().try_with_new_metadata(table),
        None => MetadataLocation::try_new_with_metadata(table),
    };
    Ok(next?.to_string())
}
