//! A job slows down for a store that throttles or is down, and does not fail.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use storage_io::*;
use tokio::time::{Instant, sleep, timeout};

use crate::support::private;

const SECOND: Duration = Duration::from_secs(1);

/// What the bucket `busy` has seen.
#[derive(Debug)]
struct Load {
    started: Instant,
    in_flight: u32,
    attempts: u32,
    taken: u32,
    last_taken: Duration,
    taken_this_second: u32,
}

/// Gives the kind to turn a write away with.
type Rule = fn(&Load, Duration) -> Option<ErrorKind>;

#[derive(Debug, Clone)]
struct Busy(Rule, Arc<Mutex<Load>>);

#[async_trait]
impl Layer for Busy {
    async fn write(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>> {
        if at.authority() == "busy" {
            let refusal = self.judge();
            sleep(Duration::from_millis(2)).await;
            match refusal {
                Some(kind) => return Err(Error::new(kind, "").not_applied()),
                None => self.1.lock().unwrap().in_flight -= 1,
            }
        }
        next.write(at, data, request).await
    }
}

impl Busy {
    fn judge(&self) -> Option<ErrorKind> {
        let mut load = self.1.lock().unwrap();
        let now = load.started.elapsed();
        load.attempts += 1;
        if now.as_secs() != load.last_taken.as_secs() {
            load.taken_this_second = 0;
        }
        let refusal = self.0(&load, now);
        if refusal.is_none() {
            load.last_taken = now;
            load.in_flight += 1;
            load.taken += 1;
            load.taken_this_second += 1;
        }
        refusal
    }
}

fn busy(rule: Rule) -> (Storage, Arc<Mutex<Load>>) {
    let load = Arc::new(Mutex::new(Load {
        started: Instant::now(),
        in_flight: 0,
        attempts: 0,
        taken: 0,
        last_taken: Duration::ZERO,
        taken_this_second: 0,
    }));
    let storage = private().layer(Busy(rule, load.clone())).build();
    (storage.unwrap(), load)
}

/// Writes `count` objects, `jobs` at a time, and gives how many failed.
async fn job(storage: &Storage, count: usize, jobs: usize) -> usize {
    let write = |n| storage.write(format!("mem://busy/{n}"), "x").into_future();
    let writes = stream::iter(0..count).map(write).buffer_unordered(jobs);
    writes
        .filter(|w| std::future::ready(w.is_err()))
        .count()
        .await
}

const HUNDRED_A_SECOND: Rule =
    |load, _| (load.taken_this_second >= 100).then_some(ErrorKind::RateLimited);
const TOKEN_BUCKET: Rule = |load, now| {
    (f64::from(load.taken) >= 10.0 + now.as_secs_f64() * 100.0).then_some(ErrorKind::RateLimited)
};
const TWO_AT_ONCE: Rule = |load, _| (load.in_flight >= 2).then_some(ErrorKind::Unavailable);
const DOWN: Rule = |_, _| Some(ErrorKind::Connection);

#[tokio::test(start_paused = true)]
async fn a_throttled_job_goes_at_the_pace_of_the_store() {
    for (name, rule) in [
        ("a second", HUNDRED_A_SECOND),
        ("bucket", TOKEN_BUCKET),
        ("at once", TWO_AT_ONCE),
    ] {
        for jobs in [64, 3000] {
            let (storage, load) = busy(rule);
            assert_eq!(job(&storage, 3000, jobs).await, 0, "{name}, {jobs} jobs");
            let load = load.lock().unwrap();
            assert!(load.last_taken < 45 * SECOND, "{name}, {jobs}: {load:?}");
            assert!(
                load.attempts < 5000 + jobs as u32,
                "{name}, {jobs}: {load:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_outlasts_the_deadline_is_no_failure() {
    let (storage, load) =
        busy(|load, _| (load.taken_this_second >= 5).then_some(ErrorKind::RateLimited));
    assert_eq!(job(&storage, 1500, 1500).await, 0);
    assert!(load.lock().unwrap().last_taken > 240 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_job_outlasts_an_outage() {
    let from_the_start: Rule = |_, now| (now < 30 * SECOND).then_some(ErrorKind::Connection);
    let midway: Rule =
        |load, now| (load.taken >= 300 && now < 100 * SECOND).then_some(ErrorKind::Unavailable);
    for (rule, end) in [(from_the_start, 30), (midway, 100)] {
        for jobs in [1, 8, 64, 1000] {
            let (storage, load) = busy(rule);
            assert_eq!(job(&storage, 1000, jobs).await, 0, "{end} s, {jobs} jobs");
            let load = load.lock().unwrap();
            assert!(load.last_taken < (end + 15) * SECOND, "{jobs}: {load:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_store_fails_a_job_within_one_deadline_and_is_not_flooded() {
    for jobs in [64, 3000] {
        let (storage, load) = busy(DOWN);
        assert_eq!(job(&storage, 3000, jobs).await, 3000);
        let load = load.lock().unwrap();
        assert!(load.started.elapsed() < 135 * SECOND, "{jobs}: {load:?}");
        assert!(load.attempts < 3800 + jobs as u32, "{jobs}: {load:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn retries_come_back_after_an_outage_that_failed_a_job() {
    let (storage, _) = busy(|load, now| {
        let is_blip = load.taken == 0 && now < 1001 * SECOND;
        is_blip.then_some(ErrorKind::Unavailable)
    });
    assert_eq!(job(&storage, 1000, 1000).await, 1000);
    sleep(870 * SECOND).await;
    assert_eq!(job(&storage, 100, 100).await, 0);
}

#[tokio::test(start_paused = true)]
async fn an_outage_holds_up_no_other_bucket() {
    let (storage, _) = busy(DOWN);
    let other = async {
        sleep(20 * SECOND).await;
        let write = storage.write("mem://calm/k", "x");
        timeout(Duration::from_millis(10), write).await
    };
    tokio::join!(job(&storage, 1000, 1000), other)
        .1
        .unwrap()
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn callers_that_stop_polling_hold_up_nobody() {
    let (storage, _) = busy(|_, now| (now < 20 * SECOND).then_some(ErrorKind::RateLimited));
    let write = |n| storage.write(format!("mem://busy/{n}"), "x").into_future();
    let mut parked = Box::pin(join_all((0..600).map(write)));
    timeout(19 * SECOND, &mut parked).await.unwrap_err();
    timeout(20 * SECOND, write(600)).await.unwrap().unwrap();
    assert!(parked.await.iter().all(Result::is_ok));
}
