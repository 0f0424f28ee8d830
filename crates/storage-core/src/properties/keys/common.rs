//! The properties of the handle itself, and of any backend.

use crate::{Key, declare_keys};

declare_keys! {
    /// The properties of the handle itself, and of any backend.
    pub COMMON:
    /// How often one request is tried, the first time included.
    RETRY_MAX_ATTEMPTS = Key::number("retry.max-attempts");
    /// How long one request is retried for. Progress renews it.
    RETRY_TOTAL_TIMEOUT = Key::duration("retry.total-timeout");
    /// The wait before the first retry.
    RETRY_MIN_WAIT = Key::duration("retry.min-wait");
    /// The longest wait between attempts, unless the store asks for more.
    RETRY_MAX_WAIT = Key::duration("retry.max-wait");
    /// How many attempts a store may turn away before requests to it wait their turn.
    RETRY_BUDGET = Key::number("retry.budget");
    /// How long a request may make no progress.
    STALL_TIMEOUT = Key::duration("io.stall-timeout");
    /// The most requests that the handle has in flight.
    MAX_CONNECTIONS = Key::number("io.max-connections");
    /// The most bytes that the handle's transfers buffer.
    MAX_BYTES_IN_FLIGHT = Key::size("io.max-bytes-in-flight");
    /// The size of an upload's parts. A backend may declare it again, with further spellings.
    PART_SIZE = Key::size("io.part-size");
    /// Whether a read, or a piece of one, that is unusually slow is sent again.
    HEDGE_READS = Key::flag("io.hedge-reads");
    /// Whether a part of an upload that is unusually slow is sent again.
    HEDGE_WRITES = Key::flag("io.hedge-writes");
    /// Whether a whole read is checked against the checksum that the store holds.
    VERIFY_CHECKSUMS = Key::flag("io.verify-checksums");
    /// The folder of the read cache. Setting it turns the cache on.
    CACHE_DIR = Key::text("cache.dir");
    /// The most bytes that the read cache keeps on disk.
    CACHE_MAX_SIZE = Key::size("cache.max-size");
    /// The most bytes that the read cache keeps in memory.
    CACHE_MEMORY_SIZE = Key::size("cache.memory-size");
    /// Globs of the keys whose objects never change, separated by commas.
    CACHE_IMMUTABLE = Key::text("cache.immutable");
    /// The only schemes that the handle serves, separated by commas.
    ALLOWED_SCHEMES = Key::text("io.allowed-schemes");
    /// The only folder that the handle serves. A handle's `scoped` sets it.
    ALLOWED_PREFIX = Key::text("io.allowed-prefix");
    /// Set by the handle. Each member is a property that must not be ignored and cannot be followed,
    /// and its value is the key to set in its place.
    UNFOLLOWED = Key::text("io.unfollowed").family();
    /// Set by the handle. Each member is a property that was not serialized, as no linked backend
    /// declared it. A backend that does declare it is refused.
    LEFT_OUT = Key::text("io.left-out").family();
    /// Whether a cloud location that no scope has credentials for is an error. Any vended scope sets it.
    VENDED_ONLY = Key::flag("credentials.vended-only");
    /// Whether a cloud's credentials are looked for in the environment, if none are given.
    USE_ENVIRONMENT = Key::flag("credentials.use-environment");
    /// How commits are retried, as `commit.retry.NAME`.
    COMMIT_RETRY = Key::text("commit.retry").family();
    /// How a commit's unknown outcome is checked, as `commit.status-check.NAME`.
    COMMIT_STATUS_CHECK = Key::text("commit.status-check").family();
    /// How a version log is kept, as `commit.log.NAME`.
    COMMIT_LOG = Key::text("commit.log").family();
    /// The name of a linked credential provider. The members are its settings, and count as secrets.
    CREDENTIAL_PROVIDER = Key::text("credentials.provider").family().credential();
    /// The name of a linked signer. The members are its settings, and count as secrets.
    CREDENTIAL_SIGNER = Key::text("credentials.signer").family().credential();
}
