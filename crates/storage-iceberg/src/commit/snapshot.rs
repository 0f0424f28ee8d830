//! Making the snapshots of one attempt, each on top of the one before.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use iceberg::spec::{FormatVersion, ManifestFile, Snapshot, SnapshotRef, Summary, TableMetadata};
use uuid::Uuid;

use super::change::Kind;
use super::error::WriteResult;
use super::merge::Merger;
use super::plan::{Checks, Plan};
use super::remove::{Removal, Remover};
use super::staging::{Position, Staging, Status};
use super::validate::validate;
use super::{Conflict, ConflictKind, history, summary};

/// A change, and the work that it keeps across attempts.
pub(super) struct Step {
    pub(super) plan: Plan,
    snapshot_id: i64,
    /// The head up to which it is known to have no conflict.
    valid_up_to: Option<i64>,
    /// The format that the manifests below were written in.
    version: Option<FormatVersion>,
    added: Option<Vec<ManifestFile>>,
    remover: Remover,
    merger: Merger,
}

/// The snapshots that an attempt adds to a branch.
pub(super) struct Chain<'a> {
    pub(super) staging: &'a Staging,
    /// The branch's head in the table.
    pub(super) base: Option<&'a SnapshotRef>,
    pub(super) snapshots: Vec<SnapshotRef>,
    /// How many of them came before the transaction that is being added.
    pub(super) of_others: usize,
}

impl Step {
    pub(super) fn new(plan: Plan) -> Self {
        let (high, low) = Uuid::new_v4().as_u64_pair();
        Self {
            snapshot_id: ((high ^ low) >> 1) as i64,
            valid_up_to: plan.start,
            plan,
            version: None,
            added: None,
            remover: Remover::default(),
            merger: Merger::default(),
        }
    }

    /// Its snapshot, if `table` has it.
    pub(super) fn landed_in(&self, table: &TableMetadata) -> Option<i64> {
        table
            .snapshot_by_id(self.snapshot_id)
            .map(|_| self.snapshot_id)
    }

    /// Forgets the manifests that it has written.
    pub(super) fn reset(&mut self) {
        (self.added, self.remover, self.merger) = Default::default();
    }
}

impl Chain<'_> {
    fn table(&self) -> &TableMetadata {
        self.staging.table.metadata()
    }

    pub(super) fn tip(&self) -> Option<&SnapshotRef> {
        self.snapshots.last().or(self.base)
    }

    /// Checks `step` against what is new in the table, and against the chain so far.
    pub(super) async fn validate(&self, step: &mut Step) -> WriteResult<()> {
        step.plan.check_fits(self.table())?;
        if step.plan.checks == Checks::default() {
            return Ok(());
        }
        let since = |start| history::since(self.table(), self.base, start);
        let landed = since(step.valid_up_to).or_else(|| since(step.plan.start));
        let landed = landed.ok_or(Conflict::new(ConflictKind::HistoryLost, None, None))?;
        validate(&step.plan, landed, self.staging).await?;
        step.valid_up_to = self.base.map(|base| base.snapshot_id());
        let chain = self.snapshots.iter().rev().cloned().collect();
        validate(&step.plan, chain, self.staging).await
    }

    /// Adds the snapshot of `step`. One that changes nothing is left out, unless it `is_required`.
    pub(super) async fn add(
        &mut self,
        step: &mut Step,
        mut properties: HashMap<String, String>,
        is_required: bool,
    ) -> WriteResult<()> {
        let (staging, table, parent) = (self.staging, self.table(), self.tip());
        if step.version.replace(table.format_version()) != step.version {
            step.reset();
        }
        let (plan, snapshot_id) = (&step.plan, step.snapshot_id);
        let inherited = match parent {
            Some(parent) => staging.list(parent).await?,
            None => Arc::default(),
        };
        let rivals = LazyLock::new(|| {
            let landed = history::since(table, self.base, plan.start)?;
            let all = landed.iter().chain(&self.snapshots[..self.of_others]);
            Some(all.map(|s| s.snapshot_id()).collect::<HashSet<_>>())
        });
        let removal = Removal {
            plan,
            snapshot_id,
            staging,
            is_rival: &|id| rivals.as_ref().is_none_or(|rivals| rivals.contains(&id)),
        };
        let remainder = step.remover.remove(&removal, &inherited).await?;
        if plan.added.is_empty() && remainder.removed.is_empty() && !is_required {
            return Ok(());
        }

        if step.added.is_none() {
            let status = Status::Added(plan.sequence_number);
            let entries = plan
                .added
                .iter()
                .map(|file| (file.clone(), status))
                .collect();
            step.added = Some(staging.write_manifests(snapshot_id, entries).await?);
        }
        let mut manifests = step.added.clone().unwrap_or_default();
        manifests.extend(remainder.rewritten);
        manifests.extend(
            step.merger
                .merge(snapshot_id, remainder.untouched, staging)
                .await?,
        );
        let at = self.next_position(snapshot_id);
        let (list, next_row_id) = staging.write_list(&at, manifests).await?;

        summary::count(&mut properties, parent, &plan.added, &remainder.removed);
        if plan.kind == Kind::OverwritePartitions {
            properties.insert("replace-partitions".into(), "true".into());
        }
        let snapshot = Snapshot::builder()
            .with_snapshot_id(snapshot_id)
            .with_parent_snapshot_id(at.parent_id)
            .with_sequence_number(at.sequence_number)
            // Readers refuse a table whose times go back, as they would after a fast clock.
            .with_timestamp_ms(now_ms().max(table.last_updated_ms()))
            .with_manifest_list(list)
            .with_schema_id(table.current_schema_id())
            .with_summary(Summary {
                operation: plan.operation.clone(),
                additional_properties: properties,
            });
        let snapshot = match next_row_id {
            Some(next) => snapshot
                .with_row_range(at.first_row_id, next - at.first_row_id)
                .build(),
            None => snapshot.build(),
        };
        drop(rivals);
        self.snapshots.push(Arc::new(snapshot));
        Ok(())
    }

    fn next_position(&self, snapshot_id: i64) -> Position {
        let (table, last) = (self.table(), self.snapshots.last());
        let rows = last.and_then(|last| last.row_range());
        Position {
            snapshot_id,
            parent_id: self.tip().map(|tip| tip.snapshot_id()),
            sequence_number: match table.format_version() {
                FormatVersion::V1 => 0,
                _ => table.next_sequence_number() + self.snapshots.len() as i64,
            },
            first_row_id: rows.map_or(table.next_row_id(), |(first, count)| first + count),
        }
    }
}

pub(crate) fn now_ms() -> i64 {
    let now = SystemTime::UNIX_EPOCH.elapsed();
    now.map_or(0, |now| now.as_millis() as i64)
}
