use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{StreamExt, stream};
use storage_io::*;
use storage_testkit::{Call, Claims, Fault, Faults, Script};
use tokio::time::{Instant, sleep};

use crate::support::{Tamper, private};

const K: &str = "mem://b/k";

/// Answers every stat with one error, and notes when it was asked.
#[derive(Debug, Clone)]
struct Refusing(Error, Arc<Mutex<Vec<Instant>>>);

#[async_trait]
impl Layer for Refusing {
    async fn stat(&self, _: &Arc<dyn Backend>, _: &Location) -> Result<Metadata> {
        self.1.lock().unwrap().push(Instant::now());
        Err(self.0.clone())
    }
}

/// The final error, and the waits between attempts.
async fn refused(builder: StorageBuilder, error: Error) -> (Error, Vec<Duration>) {
    let store = Refusing(error, Arc::default());
    let error = builder
        .layer(store.clone())
        .build()
        .unwrap()
        .stat(K)
        .await
        .unwrap_err();
    let times = store.1.lock().unwrap();
    (
        error,
        times.windows(2).map(|pair| pair[1] - pair[0]).collect(),
    )
}

#[tokio::test(start_paused = true)]
async fn only_transient_failures_of_a_read_are_retried_and_the_kind_is_kept() {
    for &kind in ErrorKind::ALL {
        let (error, waits) = refused(private(), Error::new(kind, "try again").with_code("C")).await;
        let attempts = if kind.class() == ErrorClass::Transient {
            10
        } else {
            1
        };
        assert_eq!(
            (error.kind(), error.effect(), error.code()),
            (kind, Effect::NotApplied, Some("C"))
        );
        assert_eq!(
            (error.attempts(), waits.len() as u32 + 1),
            (attempts, attempts)
        );
        assert_eq!(error.location().unwrap().to_string(), K);
    }
}

#[tokio::test(start_paused = true)]
async fn waits_grow_with_jitter_up_to_the_deadline() {
    let down = || Error::new(ErrorKind::Unavailable, "");
    let patient = || {
        private()
            .property("retry.max-attempts", "1000")
            .property("retry.total-timeout", "60s")
    };
    let (_, waits) = refused(patient(), down()).await;
    assert!(waits[0] < Duration::from_millis(250) && waits[6] > Duration::from_secs(4));
    assert!(waits.iter().all(|wait| wait.as_secs_f64() <= 10.01));
    assert!((50.0..=60.1).contains(&waits.iter().sum::<Duration>().as_secs_f64()));
    assert_eq!(refused(patient(), down()).await.1, waits);
    assert_ne!(refused(patient().jitter_seed(2), down()).await.1, waits);
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honoured_unless_it_is_past_the_deadline() {
    let throttled = |wait| Error::new(ErrorKind::RateLimited, "").with_retry_after(wait);
    let (_, waits) = refused(private(), throttled(Duration::from_secs(25))).await;
    assert_eq!(waits, [Duration::from_secs(25); 4]);
    let (error, waits) = refused(private(), throttled(Duration::MAX)).await;
    assert_eq!((error.retry_after(), waits.len()), (Some(Duration::MAX), 0));
}

#[tokio::test(start_paused = true)]
async fn progress_renews_the_attempts_and_the_deadline() {
    let faults = Faults::new(0);
    let builder = private()
        .property("retry.max-attempts", "2")
        .property("retry.total-timeout", "1s");
    let storage = builder.layer(faults.clone()).build().unwrap();
    storage.write(K, vec![7; 100]).await.unwrap();
    faults.script(
        Script::new(Fault::Cut)
            .on(Call::Read)
            .cut_after(1)
            .times(90),
    );
    assert_eq!(storage.read(K).await.unwrap(), vec![7; 100]);
    assert_eq!(faults.calls(Call::Read), 91);
}

#[tokio::test(start_paused = true)]
async fn timeouts_measure_stalls_and_not_transfers() {
    for (pause, expected) in [(100, Ok(30)), (1100, Err(ErrorKind::Timeout))] {
        let drip = Box::new(move |reply: &mut ReadReply| {
            let bytes = stream::iter(reply.range.clone()).then(move |_| async move {
                sleep(Duration::from_millis(pause)).await;
                Ok(Bytes::from("x"))
            });
            reply.body = bytes.boxed();
        });
        let storage = private()
            .property("io.stall-timeout", "1s")
            .layer(Tamper {
                read_reply: Some(drip),
                ..Tamper::default()
            })
            .layer(Claims::new().without(Capability::OwnTimeouts));
        let storage = storage.build().unwrap();
        storage.write(K, "x".repeat(30)).await.unwrap();
        assert_eq!(
            storage.read(K).await.map(|b| b.len()).map_err(|e| e.kind()),
            expected
        );
    }
}

#[tokio::test(start_paused = true)]
async fn one_ambiguous_attempt_makes_the_whole_call_unknown() {
    let faults = Faults::new(0);
    let storage = private().layer(faults.clone()).build().unwrap();
    faults.script(Script::new(Fault::Throttle).always());
    assert_eq!(
        storage.write(K, "x").await.unwrap_err().effect(),
        Effect::NotApplied
    );

    faults.clear_scripts();
    faults.script(Script::new(Fault::FailAfter));
    faults.script(
        Script::new(Fault::FailBefore)
            .kind(ErrorKind::PermissionDenied)
            .always(),
    );
    let error = storage.write(K, "x").await.unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::PermissionDenied, Effect::Unknown)
    );
}

#[tokio::test(start_paused = true)]
async fn the_time_of_a_slow_first_attempt_is_not_held_against_it() {
    let (failing, slow) = (Faults::new(0), Faults::new(0));
    let storage = private().layer(failing.clone()).layer(slow.clone());
    slow.script(Script::new(Fault::Delay).delay(Duration::from_secs(600)));
    failing.script(Script::new(Fault::Throttle));
    storage.build().unwrap().write(K, "x").await.unwrap();
    assert_eq!(failing.calls(Call::Write), 2);
}
