use std::io::SeekFrom;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use storage_io::*;
use storage_test_servers::Link;
use storage_testkit::{Call, Fault, Faults, Script};
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio::time::sleep;

use crate::support::{MIB, Tamper, pattern, private};

const K: &str = "mem://b/k";

async fn drain(read: Read) -> Result<Bytes> {
    let chunks: Vec<Bytes> = read.stream().await?.try_collect().await?;
    Ok(chunks.concat().into())
}

/// Reads random ranges in every form, and compares them with `data`.
async fn assert_reads_right(storage: &Storage, data: &Bytes, seed: u64) {
    let (mut rng, size) = (fastrand::Rng::with_seed(seed), data.len() as u64);
    assert!(storage.read(K).await.unwrap() == data);
    for _ in 0..12 {
        let start = rng.u64(..size);
        let end = start + rng.u64(..size) / rng.choice([1, 1, 1000]).unwrap();
        let count = rng.u64(..size * 3 / 2);
        let hint = rng
            .choice([
                None,
                Some(size),
                Some(size / 2),
                Some(size * 2),
                Some(u64::MAX),
            ])
            .unwrap();
        let read = || hint.into_iter().fold(storage.read(K), Read::known_size);
        let between = data.slice(start as usize..end.min(size) as usize);
        let last = data.slice(size.saturating_sub(count) as usize..);
        let case = format!("seed {seed}, {start}..{end}, last {count}, size given as {hint:?}");
        assert!(
            read().range(start..end).await.expect(&case) == between,
            "{case}"
        );
        assert!(
            drain(read().range(start..end)).await.expect(&case) == between,
            "{case}"
        );
        assert!(read().last(count).await.expect(&case) == last, "{case}");
        assert!(
            drain(read().last(count)).await.expect(&case) == last,
            "{case}"
        );
        let ranges = read()
            .ranges([start..end, 0..0, 0..1, start..end])
            .await
            .expect(&case);
        assert!(
            ranges == [between.clone(), Bytes::new(), data.slice(..1), between],
            "{case}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn split_reads_give_the_right_bytes_under_faults() {
    for seed in 0..4 {
        let faults = Faults::new(seed).with_all(0.04).only([Call::Read]);
        let storage = private()
            .layer(Link::cloud())
            .layer(faults.clone())
            .build()
            .unwrap();
        let data = pattern(7 * MIB + seed * 333, seed);
        storage.write(K, data.clone()).await.unwrap();
        assert_reads_right(&storage, &data, seed).await;
        assert!(faults.injected().len() > 5);
    }
}

#[tokio::test(start_paused = true)]
async fn careless_stores_still_give_the_right_bytes() {
    let ignores_all = || Some(Box::new(|r: &mut ReadRequest| *r = ReadRequest::default()) as _);
    let caps_ranges = Box::new(|request: &mut ReadRequest| {
        if let ByteRange::Between { start, end } = request.range {
            request.range = ByteRange::new(start..end.min(start + 700_000));
        }
    });
    let no_version = || Some(Box::new(|r: &mut ReadReply| r.metadata.version = None) as _);
    let stores = [
        Tamper {
            read_request: ignores_all(),
            ..Tamper::default()
        },
        Tamper {
            read_request: Some(caps_ranges),
            ..Tamper::default()
        },
        Tamper {
            read_reply: no_version(),
            ..Tamper::default()
        },
        Tamper {
            read_request: ignores_all(),
            read_reply: no_version(),
            ..Tamper::default()
        },
    ];
    for (seed, store) in (0..).zip(stores) {
        let storage = private().layer(store).layer(Link::cloud()).build().unwrap();
        let data = pattern(5 * MIB, seed);
        storage.write(K, data.clone()).await.unwrap();
        assert_reads_right(&storage, &data, seed).await;
    }
}

#[tokio::test(start_paused = true)]
async fn conditions_hold_on_a_store_that_ignores_them() {
    let ignores = Box::new(|request: &mut ReadRequest| *request = ReadRequest::default());
    let storage = private().layer(Tamper {
        read_request: Some(ignores),
        ..Tamper::default()
    });
    let storage = storage.build().unwrap();
    let old = storage.write(K, "old").await.unwrap().version.unwrap();
    let new = storage.write(K, "new").await.unwrap().version.unwrap();
    assert_eq!(
        storage.read(K).if_version(&old).await.unwrap_err().kind(),
        ErrorKind::VersionMismatch
    );
    assert_eq!(
        storage.read(K).if_changed(&new).await.unwrap_err().kind(),
        ErrorKind::NotModified
    );
    assert_eq!(
        storage.read(K).range(3..5).await.unwrap_err().kind(),
        ErrorKind::RangeNotSatisfiable
    );
}

#[tokio::test(start_paused = true)]
async fn lying_replies_are_typed_errors() {
    fn body(bytes: &'static str) -> Body {
        stream::iter([Ok(Bytes::from(bytes))]).boxed()
    }
    type Lie = fn(&mut ReadReply);
    let lies: [(Lie, ErrorKind); 6] = [
        (
            |reply| reply.body = body("longer than ten bytes"),
            ErrorKind::Corrupt,
        ),
        (
            |reply| reply.body = body("0123456789").chain(body("x")).boxed(),
            ErrorKind::Corrupt,
        ),
        (|reply| reply.body = body(""), ErrorKind::Connection),
        (|reply| reply.range = 2..10, ErrorKind::Corrupt),
        (|reply| reply.range = 0..11, ErrorKind::Corrupt),
        (
            |reply| reply.metadata.size = u64::MAX / 2,
            ErrorKind::TooLarge,
        ),
    ];
    for (lie, kind) in lies {
        let store = Tamper {
            read_reply: Some(Box::new(lie)),
            ..Tamper::default()
        };
        let storage = private().layer(store).build().unwrap();
        storage.write(K, "0123456789").await.unwrap();
        let error = storage.read(K).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.effect()),
            (kind, Effect::NotApplied),
            "{error}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_cut_read_resumes_where_it_stopped_pinned_to_its_version() {
    let (link, faults) = (Link::cloud(), Faults::new(0));
    let storage = private()
        .layer(link.clone())
        .layer(faults.clone())
        .build()
        .unwrap();
    let version = storage.write(K, "0123456789").await.unwrap().version;
    faults.script(Script::new(Fault::Cut).on(Call::Read).cut_after(5));
    assert_eq!(storage.read(K).await.unwrap(), "0123456789");
    let resumed = &link.take().reads[1];
    assert_eq!(
        (resumed.range, &resumed.if_version),
        (ByteRange::new(5..10), &version)
    );
}

#[tokio::test(start_paused = true)]
async fn a_replaced_object_restarts_a_read_but_ends_a_stream() {
    let faults = Faults::new(0);
    let storage = private().layer(faults.clone()).build().unwrap();
    let cut = || faults.script(Script::new(Fault::Cut).on(Call::Read).cut_after(5));
    storage.write(K, "aaaaaaaaaa").await.unwrap();

    cut();
    let replace = async {
        sleep(Duration::from_millis(1)).await;
        storage.write(K, "bbb").await.unwrap();
    };
    let (read, ()) = tokio::join!(storage.read(K).into_future(), replace);
    assert_eq!(read.unwrap(), "bbb");

    storage.write(K, "cccccccccc").await.unwrap();
    cut();
    let mut stream = storage.read(K).stream().await.unwrap();
    storage.write(K, "dddddddddd").await.unwrap();
    assert_eq!(stream.next().await.unwrap().unwrap(), "ccccc");
    let error = stream.next().await.unwrap().unwrap_err();
    assert_eq!(
        (error.kind(), error.operation()),
        (ErrorKind::VersionMismatch, Some(Operation::Read))
    );
    assert!(stream.next().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn small_reads_take_one_request_and_large_ones_no_stat() {
    let storage = private().layer(Link::cloud()).build().unwrap();
    let requests = || storage.metrics().operation(Operation::Read).requests;
    storage.write(K, pattern(4096, 0)).await.unwrap();
    storage.read(K).await.unwrap();
    storage.read(K).last(8).await.unwrap();
    assert_eq!(
        storage.read("mem://b/none").await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
    assert_eq!(requests(), 3);

    storage.write(K, pattern(6 * MIB, 0)).await.unwrap();
    storage.read(K).await.unwrap();
    assert_eq!(requests(), 3 + 5);

    storage.write(K, "").await.unwrap();
    assert_eq!(storage.read(K).await.unwrap(), "");
    assert_eq!(drain(storage.read(K).last(8)).await.unwrap(), "");
}

#[tokio::test(start_paused = true)]
async fn near_ranges_share_requests_within_an_allowance_of_bytes() {
    let link = Link::cloud();
    let storage = private().layer(link.clone()).build().unwrap();
    let data = pattern(24 * MIB, 3);
    storage.write(K, data.clone()).await.unwrap();
    let start = |n: u64| n / 4 * 400_000 + n % 4 * 56_000;
    let ranges: Vec<_> = (0..200)
        .rev()
        .map(|n| start(n)..start(n) + 50_000)
        .collect();
    let read = storage.read(K).ranges(ranges.clone()).await.unwrap();
    for (range, bytes) in ranges.iter().zip(read) {
        assert!(bytes == data.slice(range.start as usize..range.end as usize));
    }
    assert!(link.traffic().reads.len() <= 56);
    assert!(link.traffic().bytes_read <= 200 * 50_000 * 6 / 5);
    let past_the_end = storage.read(K).ranges([0..1, 24 * MIB..25 * MIB]).await;
    assert_eq!(
        past_the_end.unwrap_err().kind(),
        ErrorKind::RangeNotSatisfiable
    );
}

#[tokio::test(start_paused = true)]
async fn a_reader_seeks_within_one_version() {
    let link = Link::cloud();
    let storage = private().layer(link.clone()).build().unwrap();
    let data = pattern(9 * MIB, 4);
    storage.write(K, data.clone()).await.unwrap();
    let mut reader = storage.read(K).reader().await.unwrap();
    let mut footer = [0; 8];
    reader.seek(SeekFrom::End(-8)).await.unwrap();
    reader.read_exact(&mut footer).await.unwrap();
    assert_eq!(footer, data[data.len() - 8..]);
    assert_eq!(link.traffic().bytes_read, 8);
    assert!(reader.seek(SeekFrom::Current(i64::MIN)).await.is_err());

    let mut rest = Vec::new();
    reader.seek(SeekFrom::Start(5)).await.unwrap();
    reader.read_to_end(&mut rest).await.unwrap();
    assert!(rest == data[5..]);

    storage.write(K, pattern(9 * MIB, 5)).await.unwrap();
    reader.rewind().await.unwrap();
    let error = reader.read_exact(&mut footer).await.unwrap_err();
    assert_eq!(classify(&error).unwrap().kind(), ErrorKind::VersionMismatch);
}

/// The requests and the slowest call of 2,000 reads, of which one in fifty stalls.
async fn reads_under_stalls(builder: StorageBuilder, throttle_every: Option<u32>) -> Counters {
    let faults = Faults::new(0);
    let storage = builder
        .layer(Link::cloud())
        .layer(faults.clone())
        .build()
        .unwrap();
    storage.write(K, "x").await.unwrap();
    for n in 1..=2000 {
        if throttle_every.is_some_and(|every| n % every == 1) {
            faults.script(Script::new(Fault::Throttle).on(Call::Read));
        } else if n % 50 == 0 {
            faults.script(
                Script::new(Fault::Delay)
                    .on(Call::Read)
                    .delay(Duration::from_secs(1)),
            );
        }
        storage.read(K).await.unwrap();
    }
    storage.metrics().operation(Operation::Read)
}

#[tokio::test(start_paused = true)]
async fn stalled_reads_are_hedged_unless_throttled_or_switched_off() {
    let hedged = reads_under_stalls(private(), None).await;
    assert_eq!((hedged.hedges, hedged.requests), (40, 2040));
    assert!(hedged.max_latency < Duration::from_millis(200));
    assert_eq!(reads_under_stalls(private(), Some(100)).await.hedges, 0);
    let off = private().property("io.hedge-reads", "false");
    assert_eq!(reads_under_stalls(off, None).await.hedges, 0);
}

#[tokio::test(start_paused = true)]
async fn hedges_stay_within_their_budget() {
    let faults = Faults::new(0)
        .with(Fault::Delay, 0.08)
        .max_delay(Duration::from_secs(2));
    let storage = private()
        .layer(Link::cloud())
        .layer(faults)
        .build()
        .unwrap();
    storage.write(K, "x").await.unwrap();
    for _ in 0..2000 {
        storage.read(K).await.unwrap();
    }
    assert!((40..=80).contains(&storage.metrics().total().hedges));
}
