//! Group commit: the transactions that wait for one table go to its catalog together.

use std::collections::{HashMap, VecDeque};
use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};
use std::time::Duration;

use iceberg::table::Table;
use iceberg::{ErrorKind, TableIdent};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};
use uuid::Uuid;

use super::attempt::{Member, Members, Verdict};
use super::error::WriteResult;
use super::group::{Group, Outcome};
use super::snapshot::Step;
use super::staging::Lists;
use super::target::Target;
use super::{Committed, Conflict, ConflictKind, WriteError};

const MAX_MEMBERS: usize = 1000;
/// Each member but a plain append writes a manifest list, and is checked against those before it.
const MAX_SNAPSHOTS: usize = 16;
const KEPT_LISTS: NonZeroUsize = NonZeroUsize::new(2 * MAX_SNAPSHOTS).unwrap();
const MAX_GATHERING: Duration = Duration::from_millis(20);
/// How long a process commits without a pause. It doubles for as long as nobody uses the pause.
const TURN: std::ops::Range<Duration> = Duration::from_millis(300)..Duration::from_secs(4);

/// A catalog's queues, for as long as a writer holds each.
#[derive(Default)]
pub(crate) struct Queues(Mutex<HashMap<(TableIdent, Uuid), Weak<Queue>>>);

impl Queues {
    pub(super) fn of(&self, target: Arc<dyn Target>, table: Table) -> Arc<Queue> {
        let (mut all, id) = (
            self.0.lock(),
            (table.identifier().clone(), table.metadata().uuid()),
        );
        if let Some(queue) = all.get(&id).and_then(Weak::upgrade) {
            queue.remember(&table);
            return queue;
        }
        all.retain(|_, queue| queue.strong_count() > 0);
        let queue = Arc::new(Queue {
            target,
            known: Mutex::new(table),
            lists: Arc::new(Mutex::new(LruCache::new(KEPT_LISTS))),
            waiting: Mutex::default(),
            turn: tokio::sync::Mutex::new(Turn::new()),
        });
        all.insert(id, Arc::downgrade(&queue));
        queue
    }
}

type Reply = oneshot::Sender<WriteResult<Committed>>;

struct Waiting {
    branch: String,
    member: Member,
    reply: Reply,
    /// Whether a group with it was refused, and it is to be tried alone.
    is_suspect: bool,
}

pub(super) struct Queue {
    pub(super) target: Arc<dyn Target>,
    /// The table as it was last seen.
    known: Mutex<Table>,
    pub(super) lists: Lists,
    waiting: Mutex<VecDeque<Waiting>>,
    /// Held while a group commits.
    turn: tokio::sync::Mutex<Turn>,
}

impl Queue {
    pub(super) fn known(&self) -> Table {
        self.known.lock().clone()
    }

    /// A load that overlaps a commit may end after it, with the older table.
    pub(super) fn remember(&self, table: &Table) {
        let mut known = self.known.lock();
        if table.metadata().last_sequence_number() >= known.metadata().last_sequence_number() {
            *known = table.clone();
        }
    }

    pub(super) async fn load(&self) -> WriteResult<Table> {
        let known = self.known();
        let table = self.target.reload(&known).await?;
        if table.metadata().uuid() != known.metadata().uuid() {
            return Err(Conflict::new(ConflictKind::TableReplaced, None, None).into());
        }
        self.remember(&table);
        Ok(table)
    }

    pub(super) async fn commit(
        self: &Arc<Self>,
        branch: String,
        member: Member,
    ) -> WriteResult<Committed> {
        let (reply, outcome) = oneshot::channel();
        self.waiting.lock().push_back(Waiting {
            branch,
            member,
            reply,
            is_suspect: false,
        });
        // In a task, so that a caller who gives up does not stop the others of its group.
        tokio::spawn(self.clone().work());
        outcome.await.unwrap_or_else(|_| {
            let cause = storage_io::Error::new(storage_io::ErrorKind::Unknown, "its task ended");
            Err(WriteError::unknown(None, cause))
        })
    }

    async fn work(self: Arc<Self>) {
        let mut turn = self.turn.lock().await;
        while !self.waiting.lock().is_empty() {
            turn.wait().await;
            let taken = self.take();
            if !taken.is_empty() {
                self.commit_group(taken, &mut turn).await;
            }
        }
    }

    /// The first that waits, and those that can go with it.
    fn take(&self) -> Vec<Waiting> {
        let (mut waiting, mut taken, mut snapshots) =
            (self.waiting.lock(), Vec::<Waiting>::new(), 0);
        for next in std::mem::take(&mut *waiting) {
            let own = usize::from(!next.member.is_plain_append()) * next.member.steps.len();
            let fits = taken.len() < MAX_MEMBERS && snapshots + own <= MAX_SNAPSHOTS;
            let joins = |first: &Waiting| {
                fits && first.branch == next.branch && !first.is_suspect && !next.is_suspect
            };
            if next.reply.is_closed() {
                continue;
            } else if taken.first().is_none_or(joins) {
                snapshots += own;
                taken.push(next);
            } else {
                waiting.push_back(next);
            }
        }
        taken
    }

    async fn commit_group(&self, taken: Vec<Waiting>, turn: &mut Turn) {
        let branch = taken[0].branch.clone();
        let (all, replies): (Vec<_>, Vec<_>) =
            taken.into_iter().map(|w| (w.member, w.reply)).unzip();
        let members = Members {
            branch: branch.clone(),
            all,
            appends: None,
        };
        let mut group = Group::new(self, members);
        let outcome = group.run().await;
        let has_company = replies.len() + self.waiting.lock().len() > 1;
        turn.ended(group.send_time, group.attempts > 0, has_company);

        let (table, count) = (group.staging.table, replies.len());
        let committed = |snapshot_id, was_repeated| Committed {
            table: table.clone(),
            snapshot_id,
            was_repeated,
        };
        let is_suspect = matches!(&outcome, Outcome::Refused(WriteError::Failed(error))
            if error.kind() == ErrorKind::DataInvalid && count > 1);
        // `None` is a member that the outcome leaves undecided.
        let answers: Vec<Option<_>> = match outcome {
            Outcome::Refused(_) if is_suspect => (0..count).map(|_| None).collect(),
            Outcome::Refused(error) => {
                let copy = error.copies();
                (0..count).map(|_| Some(Err(copy()))).collect()
            }
            Outcome::Decided(attempt) => {
                Vec::from_iter(attempt.verdicts.into_iter().map(|verdict| {
                    Some(match verdict {
                        Verdict::Committed(id) => Ok(committed(id, false)),
                        Verdict::Repeated(id) => Ok(committed(Some(id), true)),
                        Verdict::Refused(error) => Err(error),
                    })
                }))
            }
            Outcome::Unknown(attempt, cause) => {
                let pending = attempt.request.map(|request| request.pending);
                let doubt = || Err(WriteError::unknown(pending.clone(), cause.clone()));
                let was_sent = |verdict| matches!(verdict, Verdict::Committed(Some(_)));
                attempt
                    .verdicts
                    .into_iter()
                    .map(|v| was_sent(v).then(doubt))
                    .collect()
            }
        };
        let answered = group.members.all.into_iter().zip(replies).zip(answers);
        for ((mut member, reply), answer) in answered.rev() {
            let Some(answer) = answer else {
                member.steps.iter_mut().for_each(Step::reset);
                self.waiting.lock().push_front(Waiting {
                    branch: branch.clone(),
                    member,
                    reply,
                    is_suspect,
                });
                continue;
            };
            // The caller may have given up.
            let _ = reply.send(answer);
        }
    }
}

/// Lets other processes in. The last winner needs no load, so it would win every race.
struct Turn {
    began: Instant,
    length: Duration,
    /// When another process will have had the time to load the table and commit.
    pause_ends: Instant,
    /// When those whom the last group has answered will have come back, if they do so at once.
    /// Without this wait, busy writers would split into two groups that take turns.
    gathered_at: Instant,
}

impl Turn {
    fn new() -> Self {
        Self {
            began: Instant::now(),
            length: TURN.start,
            pause_ends: Instant::now(),
            gathered_at: Instant::now(),
        }
    }

    async fn wait(&mut self) {
        if self.gathered_at > Instant::now() {
            sleep_until(self.gathered_at).await;
        }
        if self.began.elapsed() > self.length {
            sleep_until(self.pause_ends).await;
            self.length = TURN.end.min(2 * self.length);
        }
        if self.pause_ends <= Instant::now() {
            self.began = Instant::now();
        }
    }

    fn ended(&mut self, send_time: Duration, has_lost_a_race: bool, has_company: bool) {
        if has_company {
            self.gathered_at = Instant::now() + MAX_GATHERING.min(send_time / 16);
        }
        self.pause_ends = Instant::now() + TURN.end.min(3 * send_time);
        if has_lost_a_race {
            (self.began, self.length) = (Instant::now(), TURN.start);
        }
    }
}
