use std::io;
use std::sync::{Arc, Mutex};

use storage_io::*;
use storage_testkit::{Call, Fault, Faults, Script};

use crate::support::private;

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Log {
    /// The process's log. A subscriber per thread would race with other tests for each callsite.
    fn lines_with(needle: &str) -> Vec<String> {
        static LOG: std::sync::LazyLock<Log> = std::sync::LazyLock::new(|| {
            let log = Log::default();
            let writer = log.clone();
            tracing_subscriber::fmt()
                .with_ansi(false)
                .with_writer(move || writer.clone())
                .init();
            log
        });
        let text = String::from_utf8(LOG.0.lock().unwrap().clone()).unwrap();
        text.lines()
            .filter(|line| line.contains(needle))
            .map(str::to_owned)
            .collect()
    }
}

#[tokio::test(start_paused = true)]
async fn retries_are_events_in_the_operations_span_and_are_counted() {
    const K: &str = "mem://observed/k";
    assert!(Log::lines_with(K).is_empty());
    let faults = Faults::new(0);
    let storage = private().layer(faults.clone()).build().unwrap();
    faults.script(Script::new(Fault::Throttle).on(Call::Write).times(2));
    storage.write(K, "12345").await.unwrap();
    storage.read(K).range(1..4).await.unwrap();
    storage.read("mem://observed/none").await.unwrap_err();
    storage.list("mem://observed").await.unwrap();

    let events = Log::lines_with("storage{operation=\"write\" location=mem://observed/k}");
    assert_eq!(events.len(), 2);
    assert!(
        events[1].contains("retrying attempt=2 kind=rate_limited"),
        "{events:?}"
    );

    let metrics = storage.metrics();
    let (write, read) = (
        metrics.operation(Operation::Write),
        metrics.operation(Operation::Read),
    );
    assert_eq!(
        (
            write.calls,
            write.requests,
            write.retries,
            write.bytes_written
        ),
        (1, 3, 2, 5)
    );
    assert!(write.latency.as_millis() >= 300);
    assert_eq!((read.calls, read.requests, read.bytes_read), (2, 2, 3));
    assert_eq!(
        metrics
            .errors(Operation::Write, ErrorKind::RateLimited)
            .requests,
        2
    );
    assert_eq!(
        metrics.errors(Operation::Read, ErrorKind::NotFound).calls,
        1
    );
    assert_eq!((metrics.total().calls, metrics.total().requests), (4, 6));
}

#[test]
fn a_near_miss_gets_a_warning_and_a_foreign_key_none() {
    assert!(Log::lines_with("did you mean").is_empty());
    let names = [
        "s3.acess-key-id",
        "retry.max_attempts",
        "s3_endpoint",
        "warehouse",
        "write.format.default",
        "url",
        "io-impl",
    ];
    Storage::from_properties(names.map(|name| (name, "canary"))).unwrap();
    let warnings = Log::lines_with("did you mean");
    assert_eq!(warnings.len(), 3, "{warnings:?}");
    for meant in [
        "`retry.max-attempts`",
        "`s3.access-key-id`",
        "`s3.endpoint`",
    ] {
        assert!(warnings.iter().any(|line| line.contains(meant)), "{meant}");
    }
    let names = ["commit.retry.min-wait", "commit.retry.max-wait-ms"];
    let keys = ["commit.retry.min-wait-ms", "commit.retry.max-wait-ms"].map(Key::text);
    warn_of_typos(&names.iter().map(|name| (name, "canary")).collect(), &keys);
    assert_eq!(Log::lines_with("did you mean `commit.retry.").len(), 1);
    assert_eq!(Log::lines_with("`commit.retry.min-wait-ms`?").len(), 1);
    Storage::from_properties([("s3.secret-access-key", "\"canary\"")]).unwrap();
    assert_eq!(
        Log::lines_with("quotes around `s3.secret-access-key`").len(),
        1
    );
    assert!(Log::lines_with("canary").is_empty());
}
