//! All that the handles of one process share for one `cache.dir`.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use storage_core::{Result, SharedState};

use super::disk::{Access, Disk};
use super::flights::Flights;
use super::format::{Id, Slot};
use super::memory::Memory;

pub(super) struct Tiers {
    pub(super) memory: Mutex<Memory>,
    pub(super) disk: Disk,
    activities: SharedState,
    /// The buckets of objects that may yet change, or whose old files may be left. Reads of them
    /// are always checked.
    doubted: Mutex<HashSet<u32>>,
}

/// What is being done with one object. It lives as long as a read or a change does.
#[derive(Default)]
pub(super) struct Activity {
    pub(super) flights: Flights,
    changes: Mutex<Changes>,
}

#[derive(Default)]
struct Changes {
    started: u64,
    ended: u64,
}

impl Activity {
    /// The count of changes, unless one is under way. What a read has learned may be kept only if
    /// this is the same before and after.
    pub(super) fn epoch(&self) -> Option<u64> {
        let changes = self.changes.lock();
        (changes.started == changes.ended).then_some(changes.ended)
    }
}

impl Tiers {
    pub(super) fn at(dir: &Path) -> Result<Arc<Self>> {
        static OPEN: LazyLock<SharedState> = LazyLock::new(SharedState::default);
        let dir: std::path::PathBuf = dir.components().collect();
        OPEN.get_or_make(&format!("{dir:?}"), || {
            Ok(Self {
                memory: Mutex::new(Memory::new()),
                disk: Disk::new(&dir),
                activities: SharedState::default(),
                doubted: Mutex::default(),
            })
        })
    }

    pub(super) fn activity(&self, object: Id) -> Arc<Activity> {
        let make = || Ok(Activity::default());
        let shared = self.activities.get_or_make(&object.to_string(), make);
        shared.unwrap_or_default()
    }

    pub(super) fn is_doubted(&self, object: Id) -> bool {
        self.doubted.lock().contains(&object.bucket())
    }

    /// Forgets `objects`, and keeps reads from noting anything of them until the result is dropped.
    pub(super) async fn begin_change(&self, objects: Vec<Id>) -> Change<'_> {
        let begin = |&object: &Id| {
            let activity = self.activity(object);
            activity.changes.lock().started += 1;
            self.memory.lock().remove(head_in_memory(object));
            activity
        };
        let mut change = Change {
            tiers: self,
            activities: objects.iter().map(begin).collect(),
            objects,
            is_certain: false,
            was_removed: false,
        };
        change.remove_files().await;
        change
    }
}

/// Memory has one head for an object, whatever its address, so that a change finds it at once.
pub(super) fn head_in_memory(object: Id) -> Slot {
    let name = object;
    Slot { object, name }
}

pub(super) struct Change<'a> {
    tiers: &'a Tiers,
    objects: Vec<Id>,
    activities: Vec<Arc<Activity>>,
    is_certain: bool,
    was_removed: bool,
}

impl Change<'_> {
    /// For a change that has been applied, or never will be.
    pub(super) async fn end(mut self) {
        // Another process may have read the old bytes meanwhile.
        self.remove_files().await;
        self.is_certain = true;
    }

    async fn remove_files(&mut self) {
        let (disk, objects) = (&self.tiers.disk, self.objects.clone());
        let removed = disk.run(Access::Unlocked, move |folder| folder.remove(&objects));
        self.was_removed = removed.await.is_some();
    }
}

impl Drop for Change<'_> {
    fn drop(&mut self) {
        if !(self.is_certain && self.was_removed) {
            let buckets = self.objects.iter().map(|object| object.bucket());
            self.tiers.doubted.lock().extend(buckets);
        }
        for activity in &self.activities {
            activity.changes.lock().ended += 1;
        }
    }
}
