//! The counts in a snapshot's summary.

use std::collections::{HashMap, HashSet};

use iceberg::spec::SnapshotRef;

use super::TableFile;

/// The names of a count among the added files, among the removed, and in all; and its measure.
type Count = (
    &'static str,
    &'static str,
    Option<&'static str>,
    fn(&TableFile) -> u64,
);

#[rustfmt::skip]
const COUNTS: &[Count] = &[
    ("added-data-files", "deleted-data-files", Some("total-data-files"), |f| f.is_data().into()),
    ("added-delete-files", "removed-delete-files", Some("total-delete-files"), |f| (!f.is_data()).into()),
    ("added-records", "deleted-records", Some("total-records"), |f| rows_if(f.is_data(), f)),
    ("added-files-size", "removed-files-size", Some("total-files-size"), size),
    ("added-position-deletes", "removed-position-deletes", Some("total-position-deletes"), |f| rows_if(f.is_position_deletes(), f)),
    ("added-equality-deletes", "removed-equality-deletes", Some("total-equality-deletes"), |f| rows_if(f.is_equality_deletes(), f)),
    ("added-position-delete-files", "removed-position-delete-files", None, |f| (f.is_position_deletes() && !f.is_deletion_vector()).into()),
    ("added-equality-delete-files", "removed-equality-delete-files", None, |f| f.is_equality_deletes().into()),
    ("added-dvs", "removed-dvs", None, |f| f.is_deletion_vector().into()),
];

fn rows_if(counts: bool, file: &TableFile) -> u64 {
    if counts { file.entry.record_count() } else { 0 }
}

/// Deletion vectors share their file.
fn size(file: &TableFile) -> u64 {
    let own = file.data_file().content_size_in_bytes();
    own.and_then(|own| own.try_into().ok())
        .unwrap_or(file.entry.file_size_in_bytes())
}

/// Sets the counts in `summary`. A total is left out if the parent lacks it, or has it too low.
pub(super) fn count(
    summary: &mut HashMap<String, String>,
    parent: Option<&SnapshotRef>,
    added: &[TableFile],
    removed: &[TableFile],
) {
    let mut set = |name: &str, value: Option<u64>| match value {
        Some(value) => summary.insert(name.to_owned(), value.to_string()),
        None => summary.remove(name),
    };
    for &(added_name, removed_name, total_name, measure) in COUNTS {
        let sum = |files: &[TableFile]| files.iter().map(measure).fold(0, u64::saturating_add);
        let (more, fewer) = (sum(added), sum(removed));
        set(added_name, (more > 0).then_some(more));
        set(removed_name, (fewer > 0).then_some(fewer));
        if let Some(name) = total_name {
            let of = |parent: &SnapshotRef| {
                parent
                    .summary()
                    .additional_properties
                    .get(name)?
                    .parse()
                    .ok()
            };
            let before: Option<u64> = parent.map_or(Some(0), of);
            set(
                name,
                before.and_then(|before| before.checked_add(more)?.checked_sub(fewer)),
            );
        }
    }
    let partitions: HashSet<_> = added
        .iter()
        .chain(removed)
        .map(TableFile::partition)
        .collect();
    set("changed-partition-count", Some(partitions.len() as u64));
}
