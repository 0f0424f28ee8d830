//! What a handle has done.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use storage_core::{ErrorKind, Operation};

/// Totals since the handle was built.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Calls that have returned. A stream counts once it is open; a listing once it ends.
    pub calls: u64,
    /// Attempts sent to a backend, retries and hedges included.
    pub requests: u64,
    /// Attempts that repeated a failed one.
    pub retries: u64,
    /// Reads and parts that were sent again for being slow.
    pub hedges: u64,
    /// Bytes of objects received.
    pub bytes_read: u64,
    /// Bytes of objects that a store acknowledged.
    pub bytes_written: u64,
    /// Reads that took bytes from the read cache.
    pub cache_hits: u64,
    /// The bytes that they took, which are not among `bytes_read`.
    pub bytes_from_cache: u64,
    /// The time that all `calls` took together.
    pub latency: Duration,
    /// The time of the slowest call.
    pub max_latency: Duration,
}

impl Counters {
    fn plus(self, other: &Self) -> Self {
        Self {
            calls: self.calls + other.calls,
            requests: self.requests + other.requests,
            retries: self.retries + other.retries,
            hedges: self.hedges + other.hedges,
            bytes_read: self.bytes_read + other.bytes_read,
            bytes_written: self.bytes_written + other.bytes_written,
            cache_hits: self.cache_hits + other.cache_hits,
            bytes_from_cache: self.bytes_from_cache + other.bytes_from_cache,
            latency: self.latency.saturating_add(other.latency),
            max_latency: self.max_latency.max(other.max_latency),
        }
    }
}

/// A snapshot of a handle's counters, by operation and by kind of failure.
///
/// A call or a request counts under the kind that it failed with, and a retry under the kind
/// that caused it. All else counts under no kind.
#[derive(Debug, Clone, Default)]
pub struct Metrics(BTreeMap<(Operation, Option<ErrorKind>), Counters>);

impl Metrics {
    /// All operations together.
    pub fn total(&self) -> Counters {
        self.0.values().fold(Counters::default(), Counters::plus)
    }

    /// One operation, failures included.
    pub fn operation(&self, operation: Operation) -> Counters {
        let rows = self.0.iter().filter(|((of, _), _)| *of == operation);
        rows.fold(Counters::default(), |sum, (_, row)| sum.plus(row))
    }

    /// The part of one operation that failed with `kind`.
    pub fn errors(&self, operation: Operation, kind: ErrorKind) -> Counters {
        let row = self.0.get(&(operation, Some(kind)));
        row.copied().unwrap_or_default()
    }

    /// Every row, for an exporter.
    pub fn iter(&self) -> impl Iterator<Item = (Operation, Option<ErrorKind>, Counters)> {
        self.0.iter().map(|(&(of, kind), &row)| (of, kind, row))
    }
}

/// Where a handle counts.
#[derive(Default)]
pub(crate) struct Meter(Mutex<Metrics>);

impl Meter {
    pub(crate) fn snapshot(&self) -> Metrics {
        self.0.lock().clone()
    }

    /// Adds to one row what `fill` sets in empty counters.
    pub(crate) fn count(
        &self,
        operation: Operation,
        kind: Option<ErrorKind>,
        fill: impl FnOnce(&mut Counters),
    ) {
        let mut added = Counters::default();
        fill(&mut added);
        #[cfg(feature = "metrics")]
        export(operation, kind, &added);
        let mut metrics = self.0.lock();
        let row = metrics.0.entry((operation, kind)).or_default();
        *row = row.plus(&added);
    }
}

#[cfg(feature = "metrics")]
fn export(operation: Operation, kind: Option<ErrorKind>, added: &Counters) {
    let error = kind.map_or("none", ErrorKind::as_str);
    let labels = [("operation", operation.as_str()), ("error", error)];
    let counters = [
        ("storage_calls_total", added.calls),
        ("storage_requests_total", added.requests),
        ("storage_retries_total", added.retries),
        ("storage_hedges_total", added.hedges),
        ("storage_read_bytes_total", added.bytes_read),
        ("storage_written_bytes_total", added.bytes_written),
        ("storage_cache_hits_total", added.cache_hits),
        ("storage_cache_read_bytes_total", added.bytes_from_cache),
    ];
    for (name, amount) in counters.into_iter().filter(|counter| counter.1 > 0) {
        metrics::counter!(name, &labels).increment(amount);
    }
    if added.calls > 0 {
        metrics::histogram!("storage_call_duration_seconds", &labels).record(added.latency);
    }
}
