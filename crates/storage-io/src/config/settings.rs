//! The handle's own properties that may differ from one scope to another.

use std::time::Duration;

use storage_core::{Error, ErrorKind, Key, Properties, Result, keys};

use crate::write::{MAX_PART_SIZE, MIN_PART_SIZE};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) max_attempts: Option<u64>,
    pub(crate) total_timeout: Duration,
    pub(crate) min_wait: Duration,
    pub(crate) max_wait: Duration,
    pub(crate) stall_timeout: Duration,
    pub(crate) part_size: Option<u64>,
    pub(crate) hedge_reads: bool,
    pub(crate) hedge_writes: bool,
    pub(crate) verify_checksums: bool,
}

impl Settings {
    /// `declared` may have further spellings of the part size.
    pub(crate) fn new(properties: &Properties, declared: &[Key]) -> Result<Self> {
        let duration =
            |key: &Key, default| Ok::<_, Error>(properties.duration(key)?.unwrap_or(default));
        let attempts = properties.number(&keys::RETRY_MAX_ATTEMPTS)?;
        let attempts = attempts.map(|count| positive(&keys::RETRY_MAX_ATTEMPTS, count));
        let stall_timeout = duration(&keys::STALL_TIMEOUT, keys::DEFAULT_STALL_TIMEOUT)?;
        let mut spelled = declared
            .iter()
            .filter(|key| key.name() == keys::PART_SIZE.name());
        let part_key = spelled.next_back().cloned().unwrap_or(keys::PART_SIZE);
        let part_size = properties.size(&part_key)?;
        if part_size.is_some_and(|size| !(MIN_PART_SIZE..=MAX_PART_SIZE).contains(&size)) {
            return Err(must_be(&part_key, "between 5MiB and 5GiB"));
        }
        let hedge_reads = properties.flag(&keys::HEDGE_READS)?.unwrap_or(true);
        Ok(Self {
            max_attempts: attempts.transpose()?,
            total_timeout: duration(&keys::RETRY_TOTAL_TIMEOUT, Duration::from_secs(120))?,
            min_wait: duration(&keys::RETRY_MIN_WAIT, Duration::from_millis(100))?,
            max_wait: duration(&keys::RETRY_MAX_WAIT, Duration::from_secs(10))?,
            stall_timeout: positive(&keys::STALL_TIMEOUT, stall_timeout)?,
            part_size,
            hedge_reads,
            hedge_writes: properties.flag(&keys::HEDGE_WRITES)?.unwrap_or(hedge_reads),
            verify_checksums: properties.flag(&keys::VERIFY_CHECKSUMS)?.unwrap_or(true),
        })
    }
}

pub(crate) fn positive<T: Default + PartialEq>(key: &Key, value: T) -> Result<T> {
    if value == T::default() {
        return Err(must_be(key, "more than 0"));
    }
    Ok(value)
}

fn must_be(key: &Key, expected: &str) -> Error {
    let names: Vec<_> = key.spellings().collect();
    let why = format!("`{}` must be {expected}", names.join("` or `"));
    Error::new(ErrorKind::InvalidConfig, why)
}
