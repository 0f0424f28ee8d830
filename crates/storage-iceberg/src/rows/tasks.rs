//! Working on many files side by side.

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use iceberg::Result;

use crate::commit::manifests::in_task;

pub(super) const MAX_AT_ONCE: usize = 32;

/// How many jobs may run at once, if each holds a row group of a file of one of `sizes`.
pub(crate) fn at_once(sizes: impl Iterator<Item = u64>) -> usize {
    let largest = sizes.max().unwrap_or(0).max(1);
    ((128 << 20) / largest).clamp(4, MAX_AT_ONCE as u64) as usize
}

/// Gives the results in any order. After a failure it starts no job, but waits for those that run,
/// so that no file appears after the clean-up.
pub(crate) async fn side_by_side<T: Send + 'static>(
    jobs: Vec<BoxFuture<'static, Result<T>>>,
    at_once: usize,
) -> Result<Vec<T>> {
    let (mut waiting, mut running) = (jobs.into_iter(), FuturesUnordered::new());
    let mut outcome = Ok(Vec::new());
    loop {
        if outcome.is_ok() {
            running.extend(waiting.by_ref().take(at_once - running.len()).map(in_task));
        }
        match (running.next().await, &mut outcome) {
            (None, _) => return outcome,
            (Some(Ok(result)), Ok(results)) => results.push(result),
            (Some(Err(error)), Ok(_)) => outcome = Err(error),
            (Some(_), Err(_)) => {}
        }
    }
}
