//! A table's branches, and the snapshots on them.

use std::collections::HashMap;

use iceberg::Result;
use iceberg::spec::{MAIN_BRANCH, SnapshotRef, SnapshotReference, TableMetadata};
use serde::Deserialize;

/// The snapshot that a commit to `branch` builds on. A new branch starts from `main`.
pub(crate) fn head<'a>(table: &'a TableMetadata, branch: &str) -> Option<&'a SnapshotRef> {
    let own = table.snapshot_for_ref(branch);
    own.or_else(|| table.snapshot_for_ref(MAIN_BRANCH))
}

/// `head` and its ancestors, for as far as the table has them.
pub(crate) fn ancestors<'a>(
    table: &'a TableMetadata,
    head: Option<&'a SnapshotRef>,
) -> impl Iterator<Item = &'a SnapshotRef> + Send {
    let parent = |child: &&SnapshotRef| table.snapshot_by_id(child.parent_snapshot_id()?);
    // Damaged metadata could have a circle.
    std::iter::successors(head, parent).take(table.snapshots().len())
}

/// The snapshots after `start` up to `head`, newest first, or `None` if some are missing.
pub(super) fn since(
    table: &TableMetadata,
    head: Option<&SnapshotRef>,
    start: Option<i64>,
) -> Option<Vec<SnapshotRef>> {
    let newer = ancestors(table, head).take_while(|s| Some(s.snapshot_id()) != start);
    let newer: Vec<_> = newer.cloned().collect();
    let is_whole = match newer.last() {
        None => head.map(|head| head.snapshot_id()) == start,
        Some(oldest) => {
            oldest.parent_snapshot_id() == start && (start.is_some() || is_first(oldest))
        }
    };
    is_whole.then_some(newer)
}

/// Some engines erase the id of a parent that they expire. The totals still show that it had files.
fn is_first(snapshot: &SnapshotRef) -> bool {
    let count = |name| snapshot.summary().additional_properties.get(name);
    let added = count("added-data-files").map_or("0", String::as_str);
    count("total-data-files").is_none_or(|total| total == added)
}

/// The table's branches and tags. iceberg-rust shows their retention only when it serializes them.
pub(crate) fn refs(table: &TableMetadata) -> Result<HashMap<String, SnapshotReference>> {
    #[derive(Deserialize)]
    struct Refs {
        #[serde(default)]
        refs: HashMap<String, SnapshotReference>,
    }
    Ok(serde_json::from_slice::<Refs>(&serde_json::to_vec(table)?)?.refs)
}
