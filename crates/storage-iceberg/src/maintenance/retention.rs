//! Which branches, tags and snapshots have had their time.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use iceberg::spec::{
    MAIN_BRANCH, SnapshotRef, SnapshotReference, SnapshotRetention, TableMetadata,
};
use iceberg::{Error, ErrorKind, Result};

use crate::commit::{history, settings};
use crate::error::invalid;

const FIVE_DAYS_MS: u64 = 5 * 24 * 60 * 60 * 1000;

/// What an expiry keeps. By default the table's `history.expire.*` properties say. A branch's own
/// settings win over both.
#[derive(Debug, Clone, Copy, Default)]
#[must_use]
pub struct Expiry {
    older_than: Option<Duration>,
    retain_last: Option<u32>,
}

/// What an expiry removes.
pub(super) struct Outdated {
    pub(super) refs: Vec<String>,
    pub(super) snapshots: Vec<SnapshotRef>,
}

impl Expiry {
    /// Keeps snapshots younger than `age`, in place of `history.expire.max-snapshot-age-ms`, which
    /// is 5 days unless set. A read or a write that takes longer than `age` may fail.
    pub fn older_than(mut self, age: Duration) -> Self {
        self.older_than = Some(age);
        self
    }

    /// Keeps the last `count` snapshots of each branch whatever their age, in place of
    /// `history.expire.min-snapshots-to-keep`, which is 1 unless set.
    pub fn retain_last(mut self, count: u32) -> Self {
        self.retain_last = Some(count);
        self
    }

    pub(super) fn select(
        &self,
        table: &TableMetadata,
        refs: &HashMap<String, SnapshotReference>,
    ) -> Result<Outdated> {
        if self.retain_last == Some(0) {
            return Err(invalid("an expiry must retain at least 1 snapshot"));
        }
        let setting = |name, default| settings::number(table, name, default).map(i128::from);
        let max_ref_age = setting("history.expire.max-ref-age-ms", u64::MAX)?;
        let max_age = match self.older_than {
            Some(age) => age.as_millis() as i128,
            None => setting("history.expire.max-snapshot-age-ms", FIVE_DAYS_MS)?,
        };
        let min_count = match self.retain_last {
            Some(count) => count.into(),
            None => setting("history.expire.min-snapshots-to-keep", 1)?,
        };
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let now = now.unwrap_or_default().as_millis() as i128;
        let age = |snapshot: &SnapshotRef| now - i128::from(snapshot.timestamp_ms());

        let (mut outdated_refs, mut on_a_ref) = (Vec::new(), HashSet::new());
        let mut kept: HashSet<_> = table.current_snapshot_id().into_iter().collect();
        for (name, reference) in refs {
            let head = table.snapshot_by_id(reference.snapshot_id);
            let (SnapshotRetention::Branch { max_ref_age_ms, .. }
            | SnapshotRetention::Tag { max_ref_age_ms }) = reference.retention;
            let limit = max_ref_age_ms.map_or(max_ref_age, i128::from);
            if name != MAIN_BRANCH && head.is_none_or(|head| age(head) > limit) {
                outdated_refs.push(name.clone());
                continue;
            }
            kept.insert(reference.snapshot_id);
            if let SnapshotRetention::Branch {
                min_snapshots_to_keep: own_count,
                max_snapshot_age_ms: own_age,
                ..
            } = reference.retention
            {
                let min_count = own_count.map_or(min_count, i128::from);
                let max_age = own_age.map_or(max_age, i128::from);
                let recent = (0..).zip(history::ancestors(table, head));
                let recent =
                    recent.take_while(|(newer, it)| *newer < min_count || age(it) < max_age);
                kept.extend(recent.map(|(_, snapshot)| snapshot.snapshot_id()));
                on_a_ref.extend(history::ancestors(table, head).map(|it| it.snapshot_id()));
            }
        }
        let is_outdated = |snapshot: &&SnapshotRef| {
            let id = snapshot.snapshot_id();
            !kept.contains(&id) && (on_a_ref.contains(&id) || age(snapshot) >= max_age)
        };
        Ok(Outdated {
            refs: outdated_refs,
            snapshots: table.snapshots().filter(is_outdated).cloned().collect(),
        })
    }
}

pub(super) fn check_gc_enabled(table: &TableMetadata) -> Result<()> {
    if settings::flag(table, "gc.enabled", true)? {
        return Ok(());
    }
    let why = "the table's `gc.enabled` is `false`, so its files may be another table's too";
    Err(Error::new(ErrorKind::PreconditionFailed, why))
}
