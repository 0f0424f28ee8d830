//! Planning one attempt of a group: who is in it, and the request that carries them.

use std::collections::{HashMap, HashSet};

use iceberg::spec::{
    FormatVersion, MAIN_BRANCH, SnapshotReference, SnapshotRetention, TableMetadata,
};
use iceberg::table::Table;
use iceberg::{Error, ErrorKind, Result, TableRequirement, TableUpdate};

use super::change::Kind;
use super::error::WriteResult;
use super::keys::{self, Keys};
use super::pending::Format;
use super::plan::Plan;
use super::snapshot::{Chain, Step};
use super::staging::Staging;
use super::{Change, PendingSnapshot, WriteError, history};
use crate::error::invalid;

/// One caller's transaction.
pub(super) struct Member {
    pub(super) steps: Vec<Step>,
    /// The digest of its idempotency key.
    pub(super) key: Option<String>,
    pub(super) summary: HashMap<String, String>,
    /// Whether it adds a snapshot even if it changes nothing.
    pub(super) needs_snapshot: bool,
}

impl Member {
    /// Whether it can share a snapshot with others.
    pub(super) fn is_plain_append(&self) -> bool {
        let only_appends = matches!(&self.steps[..], [step] if step.plan.kind == Kind::Append);
        only_appends && self.summary.is_empty()
    }
}

/// What a member is told if the attempt lands.
pub(super) enum Verdict {
    Committed(Option<i64>),
    /// Its key was committed before, in this snapshot.
    Repeated(i64),
    Refused(WriteError),
}

pub(super) struct Attempt {
    pub(super) verdicts: Vec<Verdict>,
    /// `None` if there is nothing to send.
    pub(super) request: Option<Request>,
}

pub(super) struct Request {
    pub(super) requirements: Vec<TableRequirement>,
    pub(super) updates: Vec<TableUpdate>,
    pub(super) pending: PendingSnapshot,
    /// The manifests and manifest lists of its snapshots.
    pub(super) files: HashSet<String>,
}

/// The members of a group, and the work that they keep across attempts.
pub(super) struct Members {
    pub(super) branch: String,
    pub(super) all: Vec<Member>,
    /// The members whose appends share a snapshot, and its step.
    pub(super) appends: Option<(Vec<usize>, Step)>,
}

impl Members {
    pub(super) async fn plan(&mut self, staging: &Staging) -> Result<Attempt> {
        let table = staging.table.metadata();
        let retention = check_writable(&staging.table, &self.branch)?;
        let mut chain = Chain {
            staging,
            base: history::head(table, &self.branch),
            snapshots: Vec::new(),
            of_others: 0,
        };
        let has_keys = self.all.iter().any(|member| member.key.is_some());
        let mut keys = has_keys
            .then(|| Keys::of(table, &self.branch))
            .transpose()?;
        let mut verdicts = Vec::from_iter(self.all.iter().map(|_| Verdict::Committed(None)));
        let mut appends = Vec::new();
        for (index, member) in self.all.iter_mut().enumerate() {
            // An attempt that was refused may have been sent twice, and landed since.
            let shared = self
                .appends
                .iter()
                .filter(|(all, _)| all.binary_search(&index).is_ok());
            let mut steps = member
                .steps
                .iter()
                .chain(shared.map(|(_, step)| step))
                .rev();
            if let Some(id) = steps.find_map(|step| step.landed_in(table)) {
                verdicts[index] = Verdict::Committed(Some(id));
            } else if member.is_plain_append() {
                // Appends go last, where they are in nobody's way.
                appends.push(index);
            } else if let Some(earlier) = repeated(member, &keys) {
                verdicts[index] = earlier;
            } else {
                let before = chain.snapshots.len();
                verdicts[index] = match add_member(&mut chain, member).await {
                    Ok(()) => record(member, &chain, before, &mut keys),
                    Err(error) => {
                        chain.snapshots.truncate(before);
                        Verdict::Refused(error)
                    }
                };
            }
        }
        self.add_appends(&mut chain, appends, &mut keys, &mut verdicts)
            .await;
        let request = self.request(&chain, retention, keys).await?;
        Ok(Attempt { verdicts, request })
    }

    async fn add_appends(
        &mut self,
        chain: &mut Chain<'_>,
        mut members: Vec<usize>,
        keys: &mut Option<Keys>,
        verdicts: &mut [Verdict],
    ) {
        let (table, mut digests) = (chain.staging.table.metadata(), HashSet::new());
        let mut twins = Vec::new();
        members.retain(|&index| {
            let member = &self.all[index];
            if let Some(earlier) = repeated(member, keys) {
                verdicts[index] = earlier;
            } else if let Err(error) = member.steps[0].plan.check_fits(table) {
                verdicts[index] = Verdict::Refused(error.into());
            } else if member
                .key
                .as_ref()
                .is_some_and(|key| !digests.insert(key.clone()))
            {
                twins.push(index);
            } else {
                return true;
            }
            false
        });
        if members.is_empty() {
            return;
        }
        let before = chain.snapshots.len();
        let added = self.add_shared_snapshot(chain, &members, digests).await;
        let failure = added.err().map(WriteError::copies);
        for index in members.into_iter().chain(twins) {
            let member = &self.all[index];
            verdicts[index] = match &failure {
                Some(copy) => Verdict::Refused(copy()),
                None => {
                    repeated(member, keys).unwrap_or_else(|| record(member, chain, before, keys))
                }
            };
        }
    }

    async fn add_shared_snapshot(
        &mut self,
        chain: &mut Chain<'_>,
        members: &[usize],
        digests: HashSet<String>,
    ) -> WriteResult<()> {
        let own = || members.iter().map(|&index| &self.all[index]);
        let is_required = own().any(|member| member.needs_snapshot);
        let step = match self.appends.take() {
            Some((same, step)) if same == members => step,
            _ => {
                let mut plan = Plan::new(
                    Change::append([]),
                    chain.staging.table.metadata(),
                    None,
                    None,
                )?;
                plan.added
                    .extend(own().flat_map(|member| member.steps[0].plan.added.clone()));
                Step::new(plan)
            }
        };
        let (_, step) = self.appends.insert((members.to_vec(), step));
        chain
            .add(step, with_keys(HashMap::new(), digests), is_required)
            .await
    }

    async fn request(
        &self,
        chain: &Chain<'_>,
        retention: SnapshotRetention,
        keys: Option<Keys>,
    ) -> Result<Option<Request>> {
        let (Some(first), Some(last)) = (chain.snapshots.first(), chain.snapshots.last()) else {
            return Ok(None);
        };
        let (table, branch) = (chain.staging.table.metadata(), &self.branch);
        let (mut updates, mut files) = (Vec::new(), HashSet::new());
        for snapshot in &chain.snapshots {
            let list = chain.staging.list(snapshot).await?;
            files.extend(list.iter().map(|manifest| manifest.manifest_path.clone()));
            files.insert(snapshot.manifest_list().to_owned());
            let snapshot = (**snapshot).clone();
            updates.push(TableUpdate::AddSnapshot { snapshot });
        }
        updates.push(TableUpdate::SetSnapshotRef {
            ref_name: branch.clone(),
            reference: SnapshotReference::new(last.snapshot_id(), retention),
        });
        updates.extend(keys.and_then(Keys::update));
        let pending = PendingSnapshot {
            format: Format::V1,
            table_uuid: table.uuid(),
            branch: branch.clone(),
            required_head: table
                .snapshot_for_ref(branch)
                .map(|head| head.snapshot_id()),
            parent_id: first.parent_snapshot_id(),
            sequence_number: first.sequence_number(),
            snapshot_ids: chain.snapshots.iter().map(|s| s.snapshot_id()).collect(),
        };
        let requirements = vec![
            TableRequirement::UuidMatch { uuid: table.uuid() },
            TableRequirement::RefSnapshotIdMatch {
                r#ref: branch.clone(),
                snapshot_id: pending.required_head,
            },
        ];
        Ok(Some(Request {
            requirements,
            updates,
            pending,
            files,
        }))
    }
}

/// All steps are checked before any is added, as a transaction does not conflict with itself.
async fn add_member(chain: &mut Chain<'_>, member: &mut Member) -> WriteResult<()> {
    for step in &mut member.steps {
        chain.validate(step).await?;
    }
    chain.of_others = chain.snapshots.len();
    let count = member.steps.len();
    for (number, step) in (1..).zip(&mut member.steps) {
        let is_last = number == count;
        let summary = with_keys(
            member.summary.clone(),
            member.key.clone().filter(|_| is_last),
        );
        let is_required = is_last && member.needs_snapshot;
        chain.add(step, summary, is_required).await?;
    }
    Ok(())
}

fn with_keys(
    mut summary: HashMap<String, String>,
    digests: impl IntoIterator<Item = String>,
) -> HashMap<String, String> {
    let digests = Vec::from_iter(digests).join(",");
    summary.extend((!digests.is_empty()).then(|| (keys::IN_SUMMARY.to_owned(), digests)));
    summary
}

fn repeated(member: &Member, keys: &Option<Keys>) -> Option<Verdict> {
    let snapshot_id = keys.as_ref()?.snapshot_of(member.key.as_ref()?)?;
    Some(Verdict::Repeated(snapshot_id))
}

/// The verdict of a member whose snapshots are those of `chain` from `first` on.
fn record(member: &Member, chain: &Chain<'_>, first: usize, keys: &mut Option<Keys>) -> Verdict {
    let snapshot_id = chain.snapshots[first..].last().map(|s| s.snapshot_id());
    if let (Some(keys), Some(key), Some(id)) = (keys, &member.key, snapshot_id) {
        keys.add(key, id);
    }
    Verdict::Committed(snapshot_id)
}

/// Gives the branch's retention, which a commit must repeat to keep it.
fn check_writable(table: &Table, branch: &str) -> Result<SnapshotRetention> {
    let metadata = table.metadata();
    check_not_encrypted(metadata)?;
    if branch != MAIN_BRANCH && metadata.format_version() == FormatVersion::V1 {
        let why = "iceberg-rust keeps no branch but `main` in a table of format 1";
        return Err(Error::new(ErrorKind::FeatureUnsupported, why));
    }
    match history::refs(metadata)?.remove(branch) {
        Some(tag) if !tag.is_branch() => Err(invalid(format!("`{branch}` is a tag, not a branch"))),
        Some(branch) => Ok(branch.retention),
        None => Ok(SnapshotRetention::branch(None, None, None)),
    }
}

pub(super) fn check_not_encrypted(table: &TableMetadata) -> Result<()> {
    if table.properties().contains_key("encryption.key-id") {
        let why = "the table has `encryption.key-id`, and this writer does not encrypt";
        return Err(Error::new(ErrorKind::FeatureUnsupported, why));
    }
    Ok(())
}
