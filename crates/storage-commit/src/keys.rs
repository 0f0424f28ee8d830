//! The properties that commits read. The first eight are Iceberg's.

use storage_io::Key;

/// How often a lost race is retried. Unless this is set, only the deadline counts.
pub const RETRY_COUNT: Key = Key::number("commit.retry.num-retries");
/// The shortest wait between retries.
pub const RETRY_MIN_WAIT: Key = Key::duration("commit.retry.min-wait-ms");
/// The longest wait between retries.
pub const RETRY_MAX_WAIT: Key = Key::duration("commit.retry.max-wait-ms");
/// How long a commit is retried for.
pub const RETRY_TOTAL_TIMEOUT: Key = Key::duration("commit.retry.total-timeout-ms");
/// How often the check on a write of unknown effect is repeated.
pub const STATUS_CHECK_COUNT: Key = Key::number("commit.status-check.num-retries");
/// The shortest wait between those checks.
pub const STATUS_CHECK_MIN_WAIT: Key = Key::duration("commit.status-check.min-wait-ms");
/// The longest wait between those checks.
pub const STATUS_CHECK_MAX_WAIT: Key = Key::duration("commit.status-check.max-wait-ms");
/// How long those checks go on for.
pub const STATUS_CHECK_TOTAL_TIMEOUT: Key = Key::duration("commit.status-check.total-timeout-ms");
/// How many versions of a log lie between two checkpoints.
pub const CHECKPOINT_INTERVAL: Key = Key::number("commit.log.checkpoint-interval");
/// How many of its latest commits a log remembers by id, expired or not.
pub const ID_WINDOW: Key = Key::number("commit.log.id-window");

/// Every key of this crate.
pub const ALL: &[Key] = &[
    RETRY_COUNT,
    RETRY_MIN_WAIT,
    RETRY_MAX_WAIT,
    RETRY_TOTAL_TIMEOUT,
    STATUS_CHECK_COUNT,
    STATUS_CHECK_MIN_WAIT,
    STATUS_CHECK_MAX_WAIT,
    STATUS_CHECK_TOTAL_TIMEOUT,
    CHECKPOINT_INTERVAL,
    ID_WINDOW,
];
