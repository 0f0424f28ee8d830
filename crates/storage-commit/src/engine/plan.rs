//! Checking and applying each member of a group on one head.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use storage_io::{Error, ErrorKind, Result};

use super::queue::{Member, Position};
use crate::{
    Clash, ClashKind, Commit, CommitError, Conflict, Entry, Publisher, Rival, Snapshot, State,
    Transaction,
};

/// What becomes of a member if the head that it was planned on holds.
pub(super) enum Decision {
    Included,
    /// Its key was committed at this version.
    Repeats(u64),
    Refused(CommitError),
}

pub(super) struct Plan<S: State> {
    pub(super) entry: Entry<S::Change>,
    pub(super) next: Snapshot<S>,
    /// One for each member, in order.
    pub(super) decisions: Vec<Decision>,
}

type Change<P> = <<P as Publisher>::State as State>::Change;

pub(super) async fn plan<P: Publisher>(
    publisher: &P,
    head: &P::Head,
    members: &mut [Member<P::State>],
) -> Plan<P::State> {
    let mut planner = Planner {
        publisher,
        head,
        history: Vec::new(),
        entry: Entry::after(head.as_ref()),
        state: head.as_ref().shared_state(),
    };
    let mut decisions = Vec::with_capacity(members.len());
    for member in members {
        decisions.push(
            planner
                .admit(member)
                .await
                .unwrap_or_else(Decision::Refused),
        );
    }
    Plan {
        next: Snapshot::new(planner.entry.version, planner.entry.id, planner.state),
        entry: planner.entry,
        decisions,
    }
}

struct Planner<'a, P: Publisher> {
    publisher: &'a P,
    head: &'a P::Head,
    /// The longest run of entries up to the head that any member has needed.
    history: Vec<Arc<Entry<Change<P>>>>,
    entry: Entry<Change<P>>,
    /// The head with the members admitted so far.
    state: Arc<P::State>,
}

impl<P: Publisher> Planner<'_, P> {
    async fn admit(&mut self, member: &mut Member<P::State>) -> Result<Decision, CommitError> {
        if member.transaction.key.is_some() {
            let found = self.publisher.find(self.head, &member.id).await;
            let in_group = self.entry.holds(&member.id).then_some(self.entry.version);
            if let Some(version) = found.map_err(CommitError::failed)?.or(in_group) {
                return Ok(Decision::Repeats(version));
            }
        }
        self.check_history(member).await?;
        let transaction = &member.transaction;
        if transaction.read.is_some() {
            catch_panic(|| check(transaction, self.entry.commits.iter()))??;
        }
        match catch_panic(|| apply(transaction, &self.state))? {
            Ok((state, changes)) => {
                self.state = Arc::new(state);
                self.entry.commits.push(Commit {
                    version: self.entry.version,
                    id: member.id.clone(),
                    changes,
                    note: transaction.note.clone(),
                });
                Ok(Decision::Included)
            }
            Err(mut conflict) => {
                conflict.against = self.find_rival(transaction, conflict.clash.subject()).await;
                Err(conflict.into())
            }
        }
    }

    async fn check_history(&mut self, member: &mut Member<P::State>) -> Result<(), CommitError> {
        let transaction = &member.transaction;
        let (Some(read), Some(checked)) = (&transaction.read, member.checked) else {
            return Ok(());
        };
        // An earlier round may have checked against a head that turned out not to exist.
        for position in [checked, (read.version(), read.entry_id())] {
            let (version, _) = position;
            if version > self.head.as_ref().version() {
                continue;
            }
            if !self.fetch(version).await.map_err(CommitError::failed)? {
                let why = "has expired, so what landed after it cannot be checked";
                let subject = format!("version {}", read.version());
                let clash = Clash::new(ClashKind::HistoryExpired, subject, why);
                return Err(conflict(transaction, 0, None, clash).into());
            }
            if self.leads_to_head(position) {
                catch_panic(|| check(transaction, self.commits_after(version)))??;
                let head = self.head.as_ref();
                member.checked = Some((head.version(), head.entry_id()));
                return Ok(());
            }
        }
        let why = "the transaction was planned on a snapshot of another table";
        Err(CommitError::failed(Error::new(
            ErrorKind::InvalidConfig,
            why,
        )))
    }

    /// Extends the history back to `after`. Gives `false` if it has expired.
    async fn fetch(&mut self, after: u64) -> Result<bool> {
        if self.head.as_ref().version().saturating_sub(after) > self.history.len() as u64 {
            match self.publisher.history(self.head, after).await? {
                Some(history) => self.history = history,
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    fn entries_after(&self, version: u64) -> &[Arc<Entry<Change<P>>>] {
        &self.history[self.history.partition_point(|e| e.version <= version)..]
    }

    fn commits_after(&self, version: u64) -> impl DoubleEndedIterator<Item = &Commit<Change<P>>> {
        self.entries_after(version).iter().flat_map(|e| &e.commits)
    }

    fn leads_to_head(&self, (version, entry_id): Position) -> bool {
        let successor = self.entries_after(version).first();
        entry_id == successor.map_or(self.entry.parent, |entry| entry.parent)
    }

    /// The last commit since the read version that touched `subject`.
    async fn find_rival(
        &mut self,
        transaction: &Transaction<P::State>,
        subject: &str,
    ) -> Option<Rival> {
        let read = transaction.read.as_ref().unwrap_or(self.head.as_ref());
        let after = read.version();
        if let Err(error) = self.fetch(after).await {
            tracing::debug!(%error, "could not look for the cause of a conflict");
        }
        let mut commits = self.commits_after(after).chain(&self.entry.commits);
        let touches = |change| P::State::touches(change, subject);
        commits.rfind(|c| c.changes.iter().any(touches)).map(rival)
    }
}

fn check<'a, S: State>(
    transaction: &Transaction<S>,
    landed: impl Iterator<Item = &'a Commit<S::Change>>,
) -> Result<(), Conflict> {
    for commit in landed {
        for (index, action) in transaction.actions.iter().enumerate() {
            for change in &commit.changes {
                let checked = action.check(change, transaction.isolation);
                checked
                    .map_err(|clash| conflict(transaction, index, Some(rival(commit)), clash))?;
            }
        }
    }
    Ok(())
}

fn apply<S: State>(
    transaction: &Transaction<S>,
    head: &S,
) -> Result<(S, Vec<S::Change>), Conflict> {
    let mut state = head.clone();
    let mut changes = Vec::new();
    for (index, action) in transaction.actions.iter().enumerate() {
        let refused = |clash| conflict(transaction, index, None, clash);
        if let Some(change) = action.plan(&state).map_err(refused)? {
            state.apply(&change).map_err(refused)?;
            changes.push(change);
        }
    }
    Ok((state, changes))
}

/// Runs a member's own code, so that its panic fails no other member.
fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, CommitError> {
    catch_unwind(AssertUnwindSafe(work))
        .map_err(|_| CommitError::failed(Error::new(ErrorKind::Unknown, "an action panicked")))
}

fn conflict<S: State>(
    transaction: &Transaction<S>,
    action: usize,
    against: Option<Rival>,
    clash: Clash,
) -> Conflict {
    let name = transaction.actions.get(action).map(|action| action.name());
    Conflict {
        action,
        action_name: name.unwrap_or("none").to_owned(),
        against,
        clash,
    }
}

fn rival<C>(commit: &Commit<C>) -> Rival {
    Rival {
        version: commit.version,
        id: commit.id.clone(),
    }
}
