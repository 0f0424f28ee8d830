//! Transactions that wait for the next group commit, so that one write is in flight at a time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use storage_io::{Error, ErrorKind, Result, WriteId};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::group_task::GroupTask;
use crate::{CommitError, CommitId, Committed, State, Transaction, UnknownOutcome};

/// The most transactions that share a write.
pub(super) const MAX_GROUP: usize = 1024;

pub(super) type Outcome = Result<Committed, CommitError>;

/// A version and the id of its entry.
pub(super) type Position = (u64, Option<WriteId>);

/// A transaction whose caller is waiting.
pub(super) struct Member<S: State> {
    pub(super) transaction: Transaction<S>,
    pub(super) id: CommitId,
    /// How far it is known to be free of conflicts, so that a retry reads only what is new.
    pub(super) checked: Option<Position>,
    pub(super) attempts: u64,
    pub(super) started: Instant,
    in_doubt: Arc<AtomicU64>,
    reply: oneshot::Sender<Outcome>,
    pub(super) runtime: Handle,
}

/// The caller's end of a [`Member`].
pub(super) struct Waiter {
    id: CommitId,
    in_doubt: Arc<AtomicU64>,
    reply: oneshot::Receiver<Outcome>,
}

impl<S: State> Member<S> {
    pub(super) fn new(transaction: Transaction<S>, started: Instant) -> Result<(Self, Waiter)> {
        let read = transaction.snapshot();
        for (index, action) in transaction.actions.iter().enumerate() {
            let name = action.name();
            let validated = action.validate(read);
            validated.map_err(|error| error.context(format_args!("action {index} ({name})")))?;
        }
        let id = match &transaction.key {
            Some(key) => key.parse()?,
            None => CommitId::random(),
        };
        let runtime = Handle::try_current()
            .map_err(|_| Error::new(ErrorKind::InvalidConfig, "a commit needs a Tokio runtime"))?;
        let (sender, receiver) = oneshot::channel();
        let waiter = Waiter {
            id: id.clone(),
            in_doubt: Arc::default(),
            reply: receiver,
        };
        let member = Self {
            checked: read.map(|read| (read.version(), read.entry_id())),
            transaction,
            id,
            attempts: 0,
            started,
            in_doubt: waiter.in_doubt.clone(),
            reply: sender,
            runtime,
        };
        Ok((member, waiter))
    }

    /// Records the version at which it may land, for a caller whose group dies with no reply.
    pub(super) fn set_in_doubt(&self, version: Option<u64>) {
        self.in_doubt.store(version.unwrap_or(0), Ordering::SeqCst);
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.reply.is_closed()
    }

    pub(super) fn finish(self, outcome: Outcome) {
        // A caller that has gone needs no answer.
        let _ = self.reply.send(outcome);
    }
}

impl Waiter {
    /// The outcome, or `None` if its group ended with no reply. It may be cancelled and called again.
    pub(super) async fn outcome(&mut self) -> Option<Outcome> {
        (&mut self.reply).await.ok()
    }

    /// What can be said of a member whose group ended with no reply, for the reason `why`.
    pub(super) fn abandoned(&self, why: &str) -> CommitError {
        let cause = Error::new(ErrorKind::Unknown, why);
        match self.in_doubt.load(Ordering::SeqCst) {
            0 => CommitError::failed(cause),
            version => UnknownOutcome::new(&self.id, version, &cause).into(),
        }
    }
}

pub(super) struct Queue<S: State> {
    waiting: VecDeque<Member<S>>,
    /// The most members of the next group. It is halved until a member at fault stands alone.
    group_size: usize,
    /// The group that is being committed.
    pub(super) running: Option<Arc<GroupTask>>,
    /// How many groups have been stopped because their runtime went idle.
    pub(super) interruptions: u64,
}

impl<S: State> Queue<S> {
    pub(super) fn new() -> Self {
        Self {
            waiting: VecDeque::new(),
            group_size: MAX_GROUP,
            running: None,
            interruptions: 0,
        }
    }

    pub(super) fn push(&mut self, member: Member<S>) {
        self.waiting.push_back(member);
    }

    /// Takes out the member of `waiter`, if it is still in the queue.
    pub(super) fn withdraw(&mut self, waiter: &Waiter) -> Option<Member<S>> {
        let is_it = |member: &Member<S>| Arc::ptr_eq(&member.in_doubt, &waiter.in_doubt);
        self.waiting.remove(self.waiting.iter().position(is_it)?)
    }

    /// Returns what is left of a group to the front, and sets the size of the next.
    pub(super) fn put_back(&mut self, members: Vec<Member<S>>, group_size: usize) {
        self.group_size = group_size;
        for member in members.into_iter().rev() {
            self.waiting.push_front(member);
        }
    }

    /// Drops cancelled members from `group`, and adds those that are waiting and fit.
    pub(super) fn fill(&mut self, group: &mut Vec<Member<S>>) {
        group.retain(|member| !member.is_cancelled());
        while group.len() < self.group_size
            && let Some(member) = self.waiting.pop_front()
        {
            if !member.is_cancelled() {
                group.push(member);
            }
        }
    }
}
