//! The files that were used last, in memory.

use bytes::Bytes;
use lru::LruCache;

use super::format::{Id, Slot};

/// About what an entry takes besides its bytes.
const OVERHEAD: u64 = 200;

pub(super) struct Memory {
    files: LruCache<Slot, Bytes>,
    size: u64,
}

impl Memory {
    pub(super) fn new() -> Self {
        let files = LruCache::unbounded();
        Self { files, size: 0 }
    }

    pub(super) fn get(&mut self, slot: Slot) -> Option<Bytes> {
        self.files.get(&slot).cloned()
    }

    pub(super) fn put(&mut self, slot: Slot, content: Bytes, max_size: u64) {
        self.remove(slot);
        self.size += cost(&content);
        self.files.put(slot, content);
        while self.size > max_size
            && let Some((_, oldest)) = self.files.pop_lru()
        {
            self.size -= cost(&oldest);
        }
    }

    pub(super) fn remove(&mut self, slot: Slot) {
        self.size -= self.files.pop(&slot).as_ref().map_or(0, cost);
    }

    /// This goes through every entry.
    pub(super) fn remove_object(&mut self, object: Id) {
        let slots = self.files.iter().map(|(slot, _)| *slot);
        for slot in Vec::from_iter(slots.filter(|slot| slot.object == object)) {
            self.remove(slot);
        }
    }
}

fn cost(content: &Bytes) -> u64 {
    content.len() as u64 + OVERHEAD
}
