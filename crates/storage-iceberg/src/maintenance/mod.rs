//! Keeping a table small, beside its running writers.

mod compact;
mod expire;
mod expire_commit;
pub(crate) mod folders;
pub(crate) mod listing;
mod orphans;
pub(crate) mod reach;
mod retention;

pub use compact::{Compacted, CompactedFiles, CompactionTask};
pub use expire::Expired;
pub use orphans::{Orphan, OrphanSearch};
pub use retention::Expiry;
