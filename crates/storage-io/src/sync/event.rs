//! What a job tells of its work.

use storage_core::{Error, Location};

/// One step of a [`Job`](super::Job). In a dry run, it is what would be done.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    /// More objects are to be copied, moved or compared.
    Found {
        /// Their size in all.
        bytes: u64,
    },
    /// No more will be found.
    Listed,
    /// An object was copied or moved.
    Copied {
        /// Its source.
        from: Location,
        /// Where it is now.
        to: Location,
        /// Its size.
        bytes: u64,
    },
    /// Objects that were found need no copy.
    Unchanged {
        /// How many.
        objects: u64,
        /// Their size in all.
        bytes: u64,
    },
    /// An object was deleted.
    Deleted(Location),
    /// An object or a listing failed. The job goes on, unless the bucket or the credentials are at
    /// fault.
    Failed(Error),
}

/// The sum of a job's events.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// How many objects were copied or moved.
    pub copied: u64,
    /// Their size in all.
    pub bytes: u64,
    /// How many needed no copy.
    pub unchanged: u64,
    /// How many were deleted, not counting the sources of moves.
    pub deleted: u64,
    /// How many objects and listings failed.
    pub failed: u64,
}

impl Report {
    /// Counts `event`.
    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Found { .. } | Event::Listed => {}
            Event::Copied { bytes, .. } => {
                self.copied += 1;
                self.bytes = self.bytes.saturating_add(*bytes);
            }
            Event::Unchanged { objects, .. } => self.unchanged += objects,
            Event::Deleted(_) => self.deleted += 1,
            Event::Failed(_) => self.failed += 1,
        }
    }
}
