//! Refusing a commit that would silently lose a branch or a tag.

use iceberg::spec::{FormatVersion, TableMetadata};
use iceberg::table::Table;
use iceberg::{Result, TableUpdate};

use super::BucketCatalog;
use super::rejection::Rejection;
use crate::catalog::raw_metadata::{check_only_main, format_1_refs};
use crate::commit::history;
use crate::error::is_not_found;

impl BucketCatalog {
    /// `updates` have made `next` of `base`.
    pub(super) async fn check_keeps_refs(
        &self,
        base: &Table,
        updates: &[TableUpdate],
        next: &TableMetadata,
    ) -> Result<()> {
        let (name, mut set, mut removed) = (base.identifier(), Vec::new(), Vec::new());
        let mut removes_snapshots = false;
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
        if base.metadata().format_version() == FormatVersion::V1
            && let Err(error) = format_1_refs(base).await
        {
            let was_overtaken = is_not_found(&error)
                && self.log.latest().await?.table(name)?.metadata
                    != base.metadata_location_result()?;
            return Err(match was_overtaken {
                true => Rejection::Overtaken(name.clone()).into(),
                false => error,
            });
        }
        // Whoever chose the snapshots had not seen this ref, and will choose again.
        let is_lost = |it: &String| next.snapshot_for_ref(it).is_none() && !removed.contains(&it);
        if removes_snapshots && history::refs(base.metadata())?.keys().any(is_lost) {
            return Err(Rejection::Overtaken(name.clone()).into());
        }
        Ok(())
    }
}
