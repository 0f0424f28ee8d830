//! Group commit: the transactions that share one write, as an operation of the commit loop.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use storage_io::{Error, ErrorKind, Result, async_trait};

use super::Shared;
use super::commit_status::{Winner, winner_of};
use super::plan::{self, Decision};
use super::queue::{MAX_GROUP, Member, Outcome};
use crate::{
    CommitError, Committed, Entry, Freshness, LostRace, Operation, OperationError, Preparation,
    Publication, Publisher, Resolution, Snapshot, State, UnknownOutcome,
};

struct GroupCommit<'a, P: Publisher> {
    shared: &'a Shared<P>,
    members: Vec<Member<P::State>>,
    /// One for each member, from the last attempt.
    decisions: Vec<Decision>,
}

struct Attempt<P: Publisher> {
    head: P::Head,
    entry: Arc<Entry<<P::State as State>::Change>>,
    next: Snapshot<P::State>,
}

/// Commits `members`. Those that the outcome does not decide go back to the front of the queue.
pub(super) async fn run<P: Publisher>(shared: &Shared<P>, members: Vec<Member<P::State>>) {
    let mut group = GroupCommit {
        shared,
        members,
        decisions: Vec::new(),
    };
    let mut next_size = MAX_GROUP;
    match shared.commit_loop.run(&mut group).await {
        Ok(landed) => group.finish_all(landed.entry.version),
        Err(OperationError::Aborted(error)) => {
            for member in group.members.drain(..) {
                member.finish(Err(CommitError::failed(error.clone())));
            }
        }
        Err(OperationError::Failed(error)) if group.may_be_one_members_fault(&error) => {
            next_size = group.members.len() / 2;
            group.finish_included(|_| None);
        }
        Err(OperationError::Failed(error)) => {
            group.finish_included(|_| Some(Err(CommitError::failed(error.clone()))));
        }
        Err(OperationError::Unknown { prepared, cause }) => group.finish_included(|member| {
            let unknown = UnknownOutcome::new(&member.id, prepared.entry.version, &cause);
            Some(Err(unknown.into()))
        }),
        // Each member was told when its own retries ran out.
        Err(OperationError::OutOfRetries(_)) => {}
    }
    shared.queue.lock().put_back(group.members, next_size);
}

#[async_trait]
impl<P: Publisher> Operation for &mut GroupCommit<'_, P> {
    type Head = P::Head;
    type Prepared = Attempt<P>;
    type Error = Error;

    async fn load(&mut self, freshness: Freshness) -> Result<P::Head> {
        let head = self.shared.publisher.head(freshness).await?;
        // For a member that arrived during the read, that head would not be the latest.
        if freshness != Freshness::Latest {
            self.shared.queue.lock().fill(&mut self.members);
        }
        Ok(head)
    }

    async fn prepare(&mut self, head: P::Head) -> Result<Preparation<Attempt<P>>> {
        let plan = plan::plan(&self.shared.publisher, &head, &mut self.members).await;
        for (member, decision) in self.members.iter_mut().zip(&plan.decisions) {
            if let Decision::Included = decision {
                member.attempts += 1;
                member.set_in_doubt(Some(plan.entry.version));
            }
        }
        self.decisions = plan.decisions;
        let (entry, next) = (Arc::new(plan.entry), plan.next);
        Ok(match entry.commits.is_empty() {
            true => Preparation::Done(Attempt { head, entry, next }),
            false => Preparation::Publish(Attempt { head, entry, next }),
        })
    }

    async fn publish(&mut self, attempt: &Attempt<P>) -> Publication {
        let Attempt { head, entry, next } = attempt;
        self.shared.publisher.publish(head, entry, next).await
    }

    async fn resolve(&mut self, attempt: &Attempt<P>) -> Result<Resolution> {
        let entry = &attempt.entry;
        Ok(
            match winner_of(&self.shared.publisher, entry.version).await? {
                Winner::Known(won) if won.entry == entry.id => Resolution::Landed,
                Winner::Known(_) => Resolution::Lost,
                Winner::Nobody => Resolution::Pending,
                Winner::Forgotten => Resolution::Unknown,
            },
        )
    }

    /// An attempt writes nothing but its entry.
    async fn clean_up(self, _: Option<&Attempt<P>>) {}

    fn after_lost_race(&mut self, race: &LostRace<'_>) -> Option<Duration> {
        let time_left = |member: &Member<_>| race.time_left(member.attempts, member.started);
        self.finish_included(|member| Some(Err(time_left(member).err()?.into())));
        let waits = self.members.iter().map(time_left);
        waits.map(Result::unwrap_or_default).min()
    }
}

impl<P: Publisher> GroupCommit<'_, P> {
    /// Whether the rest of the write might succeed without some member.
    fn may_be_one_members_fault(&self, error: &Error) -> bool {
        let is_included = |decision: &&Decision| matches!(decision, Decision::Included);
        matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::InvalidConfig)
            && self.decisions.iter().filter(is_included).count() > 1
    }

    fn finish_all(&mut self, version: u64) {
        for (member, decision) in self.members.drain(..).zip(self.decisions.drain(..)) {
            let outcome = match decision {
                Decision::Included => Ok(Committed::new(version, &member.id, false)),
                Decision::Repeats(version) => Ok(Committed::new(version, &member.id, true)),
                Decision::Refused(error) => Err(error),
            };
            member.finish(outcome);
        }
    }

    /// Ends the members that were in the write and to which `outcome` gives one. The rest stay,
    /// with no write in doubt.
    fn finish_included(&mut self, outcome: impl Fn(&Member<P::State>) -> Option<Outcome>) {
        let members = mem::take(&mut self.members);
        for (member, decision) in members.into_iter().zip(self.decisions.drain(..)) {
            let was_included = matches!(decision, Decision::Included);
            match was_included.then(|| outcome(&member)).flatten() {
                Some(outcome) => member.finish(outcome),
                None => {
                    member.set_in_doubt(None);
                    self.members.push(member);
                }
            }
        }
    }
}
