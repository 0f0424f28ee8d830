//! Taking a change's files out of the parent's manifests, with the deletes that go unused.

use std::collections::{HashMap, HashSet};

use futures::TryStreamExt;
use iceberg::spec::ManifestFile;

use super::change::Kind;
use super::error::WriteResult;
use super::filter::Matches;
use super::manifests::{ManifestId, holds_data, id_of, is_live, may_hold};
use super::plan::Plan;
use super::staging::{Staging, Status};
use super::{Conflict, ConflictKind, TableFile};
use crate::error::invalid;

/// Removes one change's files, and remembers the result for each manifest across attempts.
#[derive(Default)]
pub(super) struct Remover {
    /// By content and manifest. `None` is a manifest that loses nothing.
    results: HashMap<(bool, ManifestId), Option<Rewritten>>,
    /// What the results for delete manifests depend on.
    deletes_depend_on: (HashSet<String>, i64),
}

struct Rewritten {
    manifests: Vec<ManifestFile>,
    removed: Vec<TableFile>,
}

/// The parent's manifests after the removal.
#[derive(Default)]
pub(super) struct Remainder {
    pub(super) untouched: Vec<ManifestFile>,
    pub(super) rewritten: Vec<ManifestFile>,
    pub(super) removed: Vec<TableFile>,
}

/// One attempt of a change.
pub(super) struct Removal<'a> {
    pub(super) plan: &'a Plan,
    pub(super) snapshot_id: i64,
    pub(super) staging: &'a Staging,
    /// Whether a snapshot may be another writer's that came after the one that was read.
    pub(super) is_rival: &'a (dyn Fn(i64) -> bool + Sync),
}

impl Remover {
    pub(super) async fn remove(
        &mut self,
        removal: &Removal<'_>,
        parent: &[ManifestFile],
    ) -> WriteResult<Remainder> {
        let live = parent.iter().filter(|manifest| is_live(manifest)).cloned();
        let (data, deletes): (Vec<_>, Vec<_>) = live.partition(holds_data);
        let mut remainder = Remainder::default();
        self.remove_data(removal, &data).await?;
        self.gather(data, &mut remainder);
        self.remove_deletes(removal, &deletes, &remainder).await?;
        self.gather(deletes, &mut remainder);
        check_all_were_there(removal.plan, &remainder.removed)?;
        Ok(remainder)
    }

    async fn remove_data(
        &mut self,
        removal: &Removal<'_>,
        manifests: &[ManifestFile],
    ) -> WriteResult<()> {
        let (plan, table) = (removal.plan, removal.staging.table.metadata());
        let goes = |file: &TableFile| removal.removes_data_file(file);
        if plan.removes_scope() {
            let near = |manifest: &ManifestFile| plan.scope.may_be_in(table, manifest);
            return self.rewrite(removal, manifests, near, goes).await;
        }
        let named = plan.named.iter().filter(|file| file.is_data());
        let partitions = named.map(TableFile::partition).collect();
        let near = |manifest: &ManifestFile| may_hold(table, manifest, &partitions);
        if !plan.named_data.is_empty() {
            self.rewrite(removal, manifests, near, goes).await?;
            // A file may have been given with another spec than the table has it in.
            let results = manifests.iter().filter_map(|m| self.result(m));
            let found: usize = results.map(|result| result.removed.len()).sum();
            let is_any_missing = found < plan.named_data.len();
            self.rewrite(removal, manifests, |_| is_any_missing, goes)
                .await?;
        }
        Ok(())
    }

    async fn remove_deletes(
        &mut self,
        removal: &Removal<'_>,
        manifests: &[ManifestFile],
        data: &Remainder,
    ) -> WriteResult<()> {
        let (plan, table) = (removal.plan, removal.staging.table.metadata());
        let vectors = plan.added.iter().filter(|file| file.is_deletion_vector());
        let touched = data.removed.iter().chain(&plan.named).chain(vectors);
        let partitions: HashSet<_> = touched.map(TableFile::partition).collect();
        let gone: HashSet<_> = data.removed.iter().map(|f| f.path().to_owned()).collect();
        // Deletes that are older than all data reach nothing.
        let left = data.untouched.iter().chain(&data.rewritten);
        let numbers = left.filter(|m| is_live(m)).map(|m| m.min_sequence_number);
        let oldest_data = numbers.chain(plan.sequence_number).min();
        let oldest_data = match gone.is_empty() {
            true => i64::MIN,
            false => oldest_data.unwrap_or(i64::MAX),
        };
        let depend_on = (gone.clone(), oldest_data);
        if std::mem::replace(&mut self.deletes_depend_on, depend_on) != self.deletes_depend_on {
            self.results.retain(|(is_of_data, _), _| *is_of_data);
        }
        let near = |manifest: &ManifestFile| {
            manifest.min_sequence_number < oldest_data || may_hold(table, manifest, &partitions)
        };
        let goes = |file: &TableFile| {
            let target = file.target().unwrap_or_default();
            let goes = plan.named_ids.contains(&file.id())
                || gone.contains(&target)
                || file.sequence_number().is_some_and(|own| own < oldest_data)
                || plan.removes_scope() && plan.scope.of_partition(file) == Matches::All;
            if !goes && file.is_deletion_vector() && plan.vector_targets.contains(&target) {
                let why = "has a deletion vector already: include it in the new one, and remove it";
                return Err(invalid(format!("`{target}` {why}")).into());
            }
            Ok(goes)
        };
        self.rewrite(removal, manifests, near, goes).await
    }

    /// Works out the result for each of `manifests` that is `near`, and has none yet.
    async fn rewrite(
        &mut self,
        removal: &Removal<'_>,
        manifests: &[ManifestFile],
        near: impl Fn(&ManifestFile) -> bool,
        goes: impl Fn(&TableFile) -> WriteResult<bool>,
    ) -> WriteResult<()> {
        let is_new = |m: &&ManifestFile| !self.results.contains_key(&key(m)) && near(m);
        let unread = manifests.iter().filter(is_new).cloned().collect();
        let mut unread = removal.staging.read_all(unread).await?;
        while let Some((manifest, files)) = unread.try_next().await? {
            let (mut entries, mut removed) = (Vec::new(), Vec::new());
            for file in files.into_iter().filter(|file| file.entry.is_alive()) {
                let goes = goes(&file)?;
                removed.extend(goes.then(|| file.clone()));
                entries.push((file, if goes { Status::Removed } else { Status::Kept }));
            }
            let mut result = None;
            if !removed.is_empty() {
                let written = removal
                    .staging
                    .write_manifests(removal.snapshot_id, entries);
                let manifests = written.await?;
                result = Some(Rewritten { manifests, removed });
            }
            self.results.insert(key(&manifest), result);
        }
        Ok(())
    }

    fn result(&self, manifest: &ManifestFile) -> Option<&Rewritten> {
        self.results.get(&key(manifest))?.as_ref()
    }

    fn gather(&self, manifests: Vec<ManifestFile>, remainder: &mut Remainder) {
        for manifest in manifests {
            match self.result(&manifest) {
                Some(result) => {
                    remainder.rewritten.extend_from_slice(&result.manifests);
                    remainder.removed.extend_from_slice(&result.removed);
                }
                None => remainder.untouched.push(manifest),
            }
        }
    }
}

fn key(manifest: &ManifestFile) -> (bool, ManifestId) {
    (holds_data(manifest), id_of(manifest))
}

impl Removal<'_> {
    fn removes_data_file(&self, file: &TableFile) -> WriteResult<bool> {
        let (plan, path) = (self.plan, file.path());
        if !plan.removes_scope() || plan.examined.contains(path) {
            let goes = plan.named_data.get(path).is_some();
            // Its rows would come under equality deletes that are older than they are.
            if goes
                && plan
                    .sequence_number
                    .is_some_and(|new| Some(new) < file.sequence_number())
            {
                let why = "is newer than the snapshot that the rewrite read";
                return Err(invalid(format!("`{path}` {why}")).into());
            }
            return Ok(goes);
        }
        let added_by = file.entry.snapshot_id();
        match plan.scope.of_file(file) {
            Matches::Unknown if added_by.is_some_and(self.is_rival) => {
                Err(Conflict::new(ConflictKind::DataAdded, added_by, Some(path)).into())
            }
            Matches::Unknown => {
                Err(invalid(format!("the filter may match only some rows of `{path}`")).into())
            }
            matches => Ok(matches == Matches::All),
        }
    }
}

fn check_all_were_there(plan: &Plan, removed: &[TableFile]) -> Result<(), Conflict> {
    // A delete file that is gone was of no use, and must only not come back in another form.
    let rewrites_deletes = plan.kind == Kind::Rewrite && !plan.added.iter().all(TableFile::is_data);
    let is_needed =
        |file: &&TableFile| plan.checks.named_removed && (file.is_data() || rewrites_deletes);
    let removed: HashSet<_> = removed.iter().map(TableFile::id).collect();
    let mut needed = plan.named.iter().filter(is_needed);
    match needed.find(|file| !removed.contains(&file.id())) {
        Some(file) => Err(Conflict::new(
            ConflictKind::FileRemoved,
            None,
            Some(file.path()),
        )),
        None => Ok(()),
    }
}
