//! Transfers of which a few requests are far slower than the rest, on a handle with no history.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use storage_io::*;
use storage_test_servers::Link;
use tokio::time::{Instant, sleep, sleep_until};

use crate::support::{MIB, pattern, private};

const K: &str = "mem://b/k";
const SIZE: u64 = 96 * MIB;
const HOLD: Duration = Duration::from_secs(8);
const FRAME: u64 = 256 << 10;

static DATA: LazyLock<Bytes> =
    LazyLock::new(|| Bytes::from(pattern(MIB + 13, 0).repeat(96)).slice(..SIZE as usize));

#[derive(Debug, Clone, Default)]
enum Trouble {
    #[default]
    None,
    /// These requests, counted from 0, wait for 8 s.
    Held(Vec<u64>),
    /// Their bodies move at 250 KB/s.
    Crawl(Vec<u64>),
    /// These bytes of the transfer share 2 MB/s.
    Narrow(Range<u64>),
}

#[derive(Debug, Default)]
struct Uneven {
    trouble: Trouble,
    requests: AtomicU64,
    bytes: AtomicU64,
    free_at: Mutex<Option<Instant>>,
}

impl Uneven {
    async fn start_request(&self) -> u64 {
        let number = self.requests.fetch_add(1, SeqCst);
        if matches!(&self.trouble, Trouble::Held(held) if held.contains(&number)) {
            sleep(HOLD).await;
        }
        number
    }

    async fn carry(&self, request: u64, len: u64) {
        let before = self.bytes.fetch_add(len, SeqCst);
        match &self.trouble {
            Trouble::Crawl(slow) if slow.contains(&request) => {
                sleep(Duration::from_micros(4 * len)).await;
            }
            Trouble::Narrow(bytes) if bytes.contains(&before) => {
                let due = {
                    let mut free_at = self.free_at.lock();
                    let start = free_at.map_or(Instant::now(), |at| at.max(Instant::now()));
                    *free_at.insert(start + Duration::from_nanos(500 * len))
                };
                sleep_until(due).await;
            }
            _ => {}
        }
    }
}

#[derive(Debug)]
struct UnevenLayer(Arc<Uneven>);

#[async_trait]
impl Layer for UnevenLayer {
    async fn read(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        request: &ReadRequest,
    ) -> Result<ReadReply> {
        let (link, number) = (self.0.clone(), self.0.start_request().await);
        let mut reply = next.read(at, request).await?;
        let paced = reply.body.and_then(move |frame| {
            let link = link.clone();
            async move {
                link.carry(number, frame.len() as u64).await;
                Ok(frame)
            }
        });
        reply.body = paced.boxed();
        Ok(reply)
    }

    async fn write_part(
        &self,
        next: &Arc<dyn Upload>,
        _: &Location,
        part: &Part,
    ) -> Result<PartReceipt> {
        let number = self.0.start_request().await;
        for _ in 0..part.data.len() / FRAME {
            self.0.carry(number, FRAME).await;
        }
        next.write_part(part).await
    }
}

/// A store that keeps the last copy of a part, and takes only that one's receipt.
#[derive(Debug, Clone, Default)]
struct Strict {
    is_sequential: bool,
    can_restart_part: bool,
    /// A late copy of one of these lands just before each completion.
    late_copies: Arc<Mutex<Vec<u32>>>,
    copies: Arc<Mutex<HashMap<u32, u32>>>,
    aborts: Arc<Mutex<Vec<Instant>>>,
}

#[derive(Debug)]
struct StrictUpload(Strict, Box<dyn Upload>);

impl Strict {
    fn land(&self, index: u32) -> PartReceipt {
        let mut copies = self.copies.lock();
        let count = copies.entry(index).and_modify(|count| *count += 1);
        PartReceipt(count.or_default().to_string())
    }
}

#[async_trait]
impl Layer for Strict {
    async fn start_upload(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        request: &WriteRequest,
    ) -> Result<Box<dyn Upload>> {
        let upload = next.start_upload(at, request).await?;
        Ok(Box::new(StrictUpload(self.clone(), upload)))
    }
}

#[async_trait]
impl Upload for StrictUpload {
    fn is_sequential(&self) -> bool {
        self.0.is_sequential
    }

    fn can_restart_part(&self) -> bool {
        self.0.can_restart_part
    }

    async fn write_part(&self, part: &Part) -> Result<PartReceipt> {
        self.1.write_part(part).await?;
        Ok(self.0.land(part.index))
    }

    async fn complete(&self, receipts: &[PartReceipt]) -> Result<Option<Version>> {
        if let Some(index) = self.0.late_copies.lock().pop() {
            self.0.land(index);
        }
        let is_kept = |(receipt, index): (&PartReceipt, u32)| {
            self.0.copies.lock()[&index].to_string() == receipt.0
        };
        if !receipts.iter().zip(0..).all(is_kept) {
            return Err(Error::new(ErrorKind::Corrupt, "InvalidPart").not_applied());
        }
        self.1.complete(receipts).await
    }

    async fn abort(&self) -> Result<()> {
        self.0.aborts.lock().push(Instant::now());
        self.1.abort().await
    }
}

#[derive(Debug, Clone, Copy)]
enum Work {
    Read,
    ReadOfKnownSize,
    Stream,
    Ranges,
    Write,
}

const WORKS: [Work; 5] = [
    Work::Read,
    Work::ReadOfKnownSize,
    Work::Stream,
    Work::Ranges,
    Work::Write,
];

#[derive(Debug)]
struct Cost {
    seconds: f64,
    bytes: u64,
    hedges: u64,
}

fn behind(store: &Storage, link: &Link, trouble: Trouble) -> Storage {
    let uneven = UnevenLayer(Arc::new(Uneven {
        trouble,
        ..Uneven::default()
    }));
    link.to(store).to_builder().layer(uneven).build().unwrap()
}

async fn write_as_stream(storage: &Storage, condition: Condition) -> Result<Written> {
    let chunks = stream::iter([Ok::<_, Error>(DATA.clone())]);
    storage.write_stream(K, chunks).condition(condition).await
}

/// Does the work, and checks its bytes.
async fn cost(builder: StorageBuilder, work: Work, trouble: Trouble) -> Cost {
    let (store, link) = (builder.build().unwrap(), Link::cloud());
    if !matches!(work, Work::Write) {
        store.write(K, DATA.clone()).await.unwrap();
    }
    let (storage, started) = (behind(&store, &link, trouble), Instant::now());
    let read = storage.read(K);
    match work {
        Work::Read => assert!(read.await.unwrap() == *DATA),
        Work::ReadOfKnownSize => assert!(read.known_size(SIZE).await.unwrap() == *DATA),
        Work::Stream => {
            let chunks: Vec<_> = read.stream().await.unwrap().try_collect().await.unwrap();
            assert!(chunks.concat() == *DATA);
        }
        Work::Ranges => {
            let ranges = (0..48).map(|n| 2 * n * MIB..(2 * n + 1) * MIB);
            let each = read.ranges(ranges).await.unwrap();
            assert!(each.iter().eq(DATA.chunks(MIB as usize).step_by(2)));
        }
        Work::Write => {
            write_as_stream(&storage, Condition::None).await.unwrap();
            assert!(store.read(K).await.unwrap() == *DATA);
        }
    }
    let traffic = link.traffic();
    Cost {
        seconds: started.elapsed().as_secs_f64(),
        bytes: traffic.bytes_read + traffic.bytes_written,
        hedges: storage.metrics().total().hedges,
    }
}

#[tokio::test(start_paused = true)]
async fn two_stragglers_cost_little_time_and_few_bytes() {
    for work in WORKS {
        let calm = cost(private(), work, Trouble::None).await;
        assert_eq!(calm.hedges, 0);
        // These are a single wave of requests, which takes about the least lag that counts.
        let is_one_wave = matches!(work, Work::ReadOfKnownSize | Work::Ranges);
        let most = if is_one_wave { 3.5 } else { 2.5 };
        for trouble in [
            Trouble::Held(vec![1, 18]),
            Trouble::Held(vec![7, 8]),
            Trouble::Crawl(vec![0, 11]),
        ] {
            let cost = cost(private(), work, trouble.clone()).await;
            let seen = format!("{work:?}, {trouble:?}: {cost:?} against {calm:?}");
            assert!(cost.seconds <= most * calm.seconds, "{seen}");
            assert!(cost.bytes <= calm.bytes * 115 / 100, "{seen}");
            assert_eq!(cost.hedges, 2, "{seen}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_link_that_is_slow_as_a_whole_carries_nothing_twice() {
    for work in WORKS {
        for bytes in [0..u64::MAX, 30 * MIB..u64::MAX, 0..30 * MIB] {
            let cost = cost(private(), work, Trouble::Narrow(bytes.clone())).await;
            assert_eq!(cost.hedges, 0, "{work:?}, {bytes:?}: {cost:?}");
            assert!(cost.bytes <= SIZE);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_resend_that_straggles_too_is_sent_again() {
    for (work, resend) in [(Work::ReadOfKnownSize, 56), (Work::Write, 20)] {
        let cost = cost(private(), work, Trouble::Crawl(vec![3, resend])).await;
        assert!(cost.seconds < 2.0 && cost.hedges == 2, "{work:?}: {cost:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn many_stragglers_stay_within_the_budget() {
    let cost = cost(private(), Work::Write, Trouble::Held(vec![1, 3, 5, 7, 9])).await;
    assert_eq!(cost.hedges, 2);
}

#[tokio::test(start_paused = true)]
async fn the_first_request_of_a_process_is_hedged_after_a_second() {
    for held in [1, 2] {
        let cost = cost(private(), Work::Read, Trouble::Held((0..held).collect())).await;
        assert!(
            (0.0..0.3).contains(&(cost.seconds - held as f64)),
            "{cost:?}"
        );
        assert_eq!((cost.hedges, cost.bytes), (held, SIZE));
    }
}

#[tokio::test(start_paused = true)]
async fn hedging_can_be_switched_off() {
    for (key, work, hedges) in [
        ("io.hedge-reads", Work::Read, 0),
        ("io.hedge-reads", Work::Write, 0),
        ("io.hedge-writes", Work::Read, 1),
        ("io.hedge-writes", Work::Write, 0),
    ] {
        let off = private().property(key, "false");
        let cost = cost(off, work, Trouble::Held(vec![5])).await;
        assert_eq!(cost.hedges, hedges, "{key}, {work:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_sequential_upload_restarts_a_part_only_if_its_backend_allows() {
    let mut costs = Vec::new();
    for can_restart_part in [false, true] {
        let store = private().layer(Strict {
            is_sequential: true,
            can_restart_part,
            ..Strict::default()
        });
        costs.push(cost(store, Work::Write, Trouble::Held(vec![1, 3])).await);
    }
    assert_eq!((costs[0].hedges, costs[1].hedges), (0, 2));
    assert!(costs[1].seconds < costs[0].seconds - 13.0, "{costs:?}");
}

#[tokio::test(start_paused = true)]
async fn late_copies_that_replace_the_winners_do_not_fail_the_write() {
    let strict = Strict::default();
    strict.late_copies.lock().extend([4, 9]);
    let store = private().layer(strict.clone());
    let cost = cost(store, Work::Write, Trouble::Held(vec![4, 9])).await;
    assert_eq!(cost.hedges, 2);
    sleep(10 * HOLD).await;
    assert!(strict.late_copies.lock().is_empty() && strict.aborts.lock().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_raced_upload_that_is_refused_is_aborted_again_after_its_late_copies() {
    let strict = Strict::default();
    let store = private().layer(strict.clone()).build().unwrap();
    store.write(K, "theirs").await.unwrap();
    let storage = behind(&store, &Link::cloud(), Trouble::Held(vec![4]));
    let started = Instant::now();
    let refused = write_as_stream(&storage, Condition::IfAbsent).await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert!(started.elapsed() < HOLD / 4);
    sleep(10 * HOLD).await;
    let aborts = strict.aborts.lock().clone();
    assert!(aborts.len() == 2 && aborts[1] > started + HOLD);
    assert_eq!(store.read(K).await.unwrap(), "theirs");
}
