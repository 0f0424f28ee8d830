//! Which object to copy next.

use std::collections::BTreeMap;

/// How far the listing runs ahead of the copies, in objects.
const LOOKAHEAD: usize = 20_000;

/// What one copy holds however little of the handle's budget is left: a part that is being read,
/// one being filled, and one being sent.
const LEAST_HELD: u64 = 16 << 20;

/// The largest objects go first, so that none is left to finish alone. While memory allows no more
/// of them, the smallest fill the other jobs.
pub(super) struct Queue<T> {
    /// By size, and then the earliest last.
    waiting: BTreeMap<(u64, u64), T>,
    pushed: u64,
    jobs: usize,
    running: usize,
    max_held: u64,
    held: u64,
}

impl<T> Queue<T> {
    /// `budget` is the handle's, for bytes in flight.
    pub(super) fn new(jobs: usize, budget: u64) -> Self {
        Self {
            waiting: BTreeMap::new(),
            pushed: 0,
            jobs,
            running: 0,
            max_held: budget / 16 * 9,
            held: 0,
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.waiting.len() >= LOOKAHEAD
    }

    pub(super) fn push(&mut self, size: u64, task: T) {
        self.pushed += 1;
        self.waiting.insert((size, u64::MAX - self.pushed), task);
    }

    /// The next object and its size, if there is room for one.
    pub(super) fn start(&mut self) -> Option<(u64, T)> {
        let fits = |&(size, _): &(u64, u64)| {
            let has_memory = self.held + size.min(LEAST_HELD) <= self.max_held;
            self.running == 0 || self.running < self.jobs && has_memory
        };
        let ((size, _), task) = if fits(self.waiting.last_key_value()?.0) {
            self.waiting.pop_last()?
        } else if fits(self.waiting.first_key_value()?.0) {
            self.waiting.pop_first()?
        } else {
            return None;
        };
        self.running += 1;
        self.held += size.min(LEAST_HELD);
        Some((size, task))
    }

    /// A copy of `size` bytes has ended.
    pub(super) fn end(&mut self, size: u64) {
        self.running -= 1;
        self.held -= size.min(LEAST_HELD);
    }
}
