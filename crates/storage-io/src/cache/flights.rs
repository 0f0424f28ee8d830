//! Merging concurrent misses: one read fetches the blocks, and the others wait for them.
//!
//! The leader runs in its caller's future, which may never be polled again. So a follower waits
//! only while the leader moves, and then fetches for itself.

use std::ops::Range;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

/// A leader that is more blocks than this from the one that is wanted is not worth the wait.
const NEAR: u64 = 64;
/// How long a follower waits for the leader's next block.
const STUCK_AFTER: Duration = Duration::from_secs(3);
/// How long in all it waits for a leader that is itself waiting for its caller.
const MAX_PAUSES: Duration = Duration::from_millis(250);

/// The fetches of one object that are under way.
#[derive(Default)]
pub(crate) struct Flights(Mutex<Vec<watch::Receiver<Progress>>>);

#[derive(Clone)]
pub(crate) struct Progress {
    blocks: Range<u64>,
    next: u64,
    is_paused: bool,
}

impl Progress {
    fn covers(&self, blocks: &Range<u64>) -> bool {
        self.blocks.start <= blocks.start
            && blocks.end <= self.blocks.end
            && blocks.start.saturating_sub(self.next) < NEAR
    }

    fn is_yet_to_bring(&self, block: u64) -> bool {
        (self.next..self.blocks.end).contains(&block)
    }
}

pub(crate) enum Turn {
    Lead(Flight),
    Follow(watch::Receiver<Progress>),
}

impl Flights {
    /// Whether one fetch has brought `blocks`, or soon will.
    pub(crate) fn cover(&self, blocks: &Range<u64>) -> bool {
        let covers = |it: &watch::Receiver<Progress>| is_live(it) && it.borrow().covers(blocks);
        self.0.lock().iter().any(covers)
    }

    pub(crate) fn join(&self, blocks: Range<u64>, may_follow: bool) -> Turn {
        let mut flights = self.0.lock();
        flights.retain(is_live);
        let leader = flights.iter().find(|flight| {
            let progress = flight.borrow();
            progress.covers(&blocks) && progress.is_yet_to_bring(blocks.start)
        });
        if let Some(leader) = leader.filter(|_| may_follow) {
            return Turn::Follow(leader.clone());
        }
        let (sender, receiver) = watch::channel(Progress {
            next: blocks.start,
            blocks,
            is_paused: false,
        });
        flights.push(receiver);
        Turn::Lead(Flight(sender))
    }
}

fn is_live(flight: &watch::Receiver<Progress>) -> bool {
    flight.has_changed().is_ok()
}

/// A leader's claim on some blocks, until it is dropped.
pub(crate) struct Flight(watch::Sender<Progress>);

impl Flight {
    /// Says which blocks it is, once the object's size is known.
    pub(crate) fn set_blocks(&self, blocks: Range<u64>) {
        self.0.send_modify(|progress| {
            (progress.next, progress.blocks) = (blocks.start, blocks);
        });
    }

    /// The blocks before `next` are in the cache, and the caller has its turn.
    pub(crate) fn pause_at(&self, next: u64) {
        self.0
            .send_modify(|progress| (progress.next, progress.is_paused) = (next, true));
    }

    pub(crate) fn resume(&self) {
        self.0.send_modify(|progress| progress.is_paused = false);
    }
}

/// How much longer one read puts up with paused leaders.
pub(crate) struct Patience(Duration);

impl Patience {
    pub(crate) fn new() -> Self {
        Self(MAX_PAUSES)
    }

    pub(crate) fn is_left(&self) -> bool {
        !self.0.is_zero()
    }

    /// Waits until `leader` has brought `block`, or will not.
    pub(crate) async fn wait(&mut self, mut leader: watch::Receiver<Progress>, block: u64) {
        loop {
            let progress = leader.borrow_and_update().clone();
            if !progress.is_yet_to_bring(block) {
                return;
            }
            let since = Instant::now();
            let limit = if progress.is_paused {
                self.0
            } else {
                STUCK_AFTER
            };
            match timeout(limit, leader.changed()).await {
                Ok(Ok(())) if progress.is_paused => self.0 = self.0.saturating_sub(since.elapsed()),
                Ok(Ok(())) => {}
                Ok(Err(_leader_is_gone)) => return,
                Err(_) => return self.0 = Duration::ZERO,
            }
        }
    }
}
