//! Checking a change against the commits that landed since the snapshot that it read.

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{ManifestFile, ManifestStatus, Operation, SnapshotRef};

use super::ConflictKind::{self, *};
use super::change::Kind;
use super::error::WriteResult;
use super::file::DataIndex;
use super::filter::Matches;
use super::manifests::{READS_AT_ONCE, holds_data};
use super::plan::Plan;
use super::staging::Staging;
use super::{Conflict, TableFile};

/// Fails with the conflict in the oldest of `snapshots`, which are given newest first.
pub(super) async fn validate(
    plan: &Plan,
    snapshots: Vec<SnapshotRef>,
    staging: &Staging,
) -> WriteResult<()> {
    let mut checks = Vec::new();
    for snapshot in snapshots.into_iter().rev() {
        if snapshot.summary().operation != Operation::Append || plan.checks.data_added_in_scope {
            checks.push(check_snapshot(plan, snapshot, staging));
        }
    }
    stream::iter(checks)
        .buffered(READS_AT_ONCE)
        .try_collect()
        .await
}

async fn check_snapshot(plan: &Plan, snapshot: SnapshotRef, staging: &Staging) -> WriteResult<()> {
    let (id, operation) = (snapshot.snapshot_id(), &snapshot.summary().operation);
    let matters = |manifest: &&ManifestFile| match operation {
        _ if manifest.added_snapshot_id != id => false,
        Operation::Append => {
            let table = staging.table.metadata();
            manifest.has_added_files() && plan.scope.may_be_in(table, manifest)
        }
        _ => manifest.has_added_files() || manifest.has_deleted_files() && holds_data(manifest),
    };
    let list = staging.list(&snapshot).await?;
    let manifests = list.iter().filter(matters).cloned().collect();
    let mut manifests = staging.read_all(manifests).await?;
    while let Some((_, mut files)) = manifests.try_next().await? {
        files.retain(|file| file.entry.snapshot_id() == Some(id));
        let with = |status| {
            files
                .iter()
                .filter(move |file| file.entry.status() == status)
        };
        let mut added = with(ManifestStatus::Added);
        let found = added
            .find_map(|file| Some((check_added(plan, operation, file)?, file.path().to_owned())))
            .or_else(|| {
                Some((
                    FileRemoved,
                    check_removed(plan, operation, with(ManifestStatus::Deleted))?,
                ))
            });
        if let Some((kind, file)) = found {
            return Err(Conflict::new(kind, Some(id), Some(&file)).into());
        }
    }
    Ok(())
}

fn check_added(plan: &Plan, operation: &Operation, file: &TableFile) -> Option<ConflictKind> {
    let checks = &plan.checks;
    let is_in_scope = || plan.scope.of_file(file) != Matches::None;
    // A rewrite's files hold nothing new.
    let is_new = *operation != Operation::Replace;
    if file.is_data() {
        return (checks.data_added_in_scope && is_new && is_in_scope()).then_some(DataAdded);
    }
    // A rewrite's files keep their place in the order, so equality deletes go on reaching them.
    let carries_over = plan.kind == Kind::Rewrite && file.is_equality_deletes();
    let reaches_named = || !carries_over && plan.named_data.reached_by(file).next().is_some();
    if checks.vectors_added && file.is_position_deletes() && shares_a_target(plan, file) {
        Some(DeletionVectorAdded)
    } else if is_new && checks.deletes_added_in_scope && is_in_scope()
        || is_new && checks.deletes_added_to_named && reaches_named()
    {
        Some(DeletesAdded)
    } else {
        None
    }
}

/// A vector would hide these position deletes, which it does not include.
fn shares_a_target(plan: &Plan, deletes: &TableFile) -> bool {
    match deletes.target() {
        Some(target) => plan.vector_targets.contains(&target),
        None => {
            let mut vectors = plan.added.iter().filter(|file| file.is_deletion_vector());
            vectors.any(|vector| vector.partition() == deletes.partition())
        }
    }
}

/// The path of a removed data file that is in the way.
fn check_removed<'a>(
    plan: &Plan,
    operation: &Operation,
    files: impl Iterator<Item = &'a TableFile> + Clone,
) -> Option<String> {
    let checks = &plan.checks;
    let is_needed = |file: &&TableFile| {
        checks.named_removed && plan.named_data.get(file.path()).is_some()
            || checks.data_removed_in_scope && plan.scope.of_file(file) != Matches::None
    };
    if let Some(file) = files.clone().filter(|file| file.is_data()).find(is_needed) {
        return Some(file.path().to_owned());
    }
    if !checks.targets_removed_by.contains(operation) {
        return None;
    }
    let removed: DataIndex = files.collect();
    let mut deletes = plan.added.iter().filter(|file| file.is_position_deletes());
    deletes.find_map(|deletes| Some(removed.reached_by(deletes).next()?.path().to_owned()))
}
