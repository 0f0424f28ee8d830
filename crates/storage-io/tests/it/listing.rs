use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use futures::TryStreamExt;
use storage_io::*;
use storage_test_servers::Link;
use tokio::time::Instant;

use crate::support::{Tamper, private};

/// A bucket of keys alone, listed in pages as S3 does.
#[derive(Debug)]
struct Keys(BTreeSet<String>, usize);

#[async_trait]
impl Layer for Keys {
    async fn list(
        &self,
        _: &Arc<dyn Backend>,
        _: &Location,
        request: &ListRequest,
    ) -> Result<ListPage> {
        let after = request
            .token
            .as_deref()
            .or(request.start_after.as_deref())
            .unwrap_or("");
        let mut rest = self
            .0
            .range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        let page: Vec<_> = rest.by_ref().take(self.1).collect();
        let next = rest.next().and(page.last()).map(|&key| key.clone());
        let row = |key: &String| ListEntry::Object(key.clone(), Metadata::new(0));
        Ok(ListPage::new(page.into_iter().map(row).collect(), next))
    }
}

const LAYOUTS: [&str; 8] = [
    "numbered",
    "unpadded",
    "hex",
    "words",
    "days",
    "regions",
    "partitions",
    "odd",
];

fn layout(name: &str, count: usize, seed: u64) -> BTreeSet<String> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let odd = [
        'a',
        'b',
        '/',
        ' ',
        '0',
        '\u{1}',
        'ä',
        '\u{d7ff}',
        '\u{e000}',
        '😀',
        char::MAX,
    ];
    let regions = [
        "africa",
        "antarctica",
        "asia",
        "europe",
        "north-america",
        "oceania",
        "south-america",
    ];
    let key = |n| {
        let (skew, id) = (rng.f64().powi(4), rng.u64(..));
        let name = match name {
            "numbered" => format!("part-{n:08}.parquet"),
            "unpadded" => format!("{n}.json"),
            "hex" => format!("{id:016x}"),
            "words" => (0..12).map(|_| rng.alphanumeric()).collect(),
            "days" => {
                let day = (skew * 336.0) as u32;
                format!(
                    "day=2025-{:02}-{:02}/part-{id:016x}.parquet",
                    day / 28 + 1,
                    day % 28 + 1
                )
            }
            "regions" => format!("region={}/{id:016x}", regions[(skew * 7.0) as usize]),
            "partitions" => format!("p={:03}/{id:016x}", 301f64.powf(rng.f64()) as u32 * 7 % 300),
            _ => (0..rng.usize(..9))
                .map(|_| odd[rng.usize(..odd.len())])
                .chain(['x'])
                .collect(),
        };
        format!("t/{name}")
    };
    (0..count).map(key).collect()
}

/// Lists `keys`, checks that each comes once, and gives the requests and the round trips taken.
async fn list(keys: BTreeSet<String>, page_size: usize, store: Tamper) -> (u64, u64) {
    let expected: Vec<_> = keys.iter().cloned().collect();
    let storage = private()
        .layer(Keys(keys, page_size))
        .layer(store)
        .layer(Link::cloud());
    let (storage, started) = (storage.build().unwrap(), Instant::now());
    let listed = storage
        .list("mem://b/t")
        .recursive()
        .ordered()
        .await
        .unwrap();
    assert!(
        listed
            .iter()
            .map(|entry| entry.location.key())
            .eq(&expected)
    );
    let rounds = started.elapsed().as_millis() / Link::CLOUD_LATENCY.as_millis();
    (storage.metrics().total().requests, rounds as u64)
}

#[tokio::test(start_paused = true)]
async fn a_split_listing_equals_a_serial_one_in_at_most_twice_the_requests() {
    let mut rng = fastrand::Rng::with_seed(1);
    for seed in 0..210 {
        let (name, page_size) = (LAYOUTS[seed % LAYOUTS.len()], rng.usize(1..30));
        let keys = layout(name, rng.usize(..1500) / rng.usize(1..10), seed as u64);
        let serial = keys.len().div_ceil(page_size).max(1) as u64;
        let (requests, _) = list(keys, page_size, Tamper::default()).await;
        assert!(
            requests <= 2 * serial,
            "seed {seed}, {name}: {requests} for {serial}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_hundred_pages_take_few_round_trips() {
    for name in &LAYOUTS[..7] {
        let (requests, rounds) = list(layout(name, 100_000, 1), 1000, Tamper::default()).await;
        assert!(rounds <= 10, "{name}: {requests} requests, {rounds} rounds");
    }
}

/// A request with no token, but for the first, has to open a connection.
#[derive(Debug)]
struct Connects;

#[async_trait]
impl Layer for Connects {
    async fn list(
        &self,
        next: &Arc<dyn Backend>,
        prefix: &Location,
        request: &ListRequest,
    ) -> Result<ListPage> {
        if request.token.is_none() && request.start_after.is_some() {
            tokio::time::sleep(2 * Link::CLOUD_LATENCY).await;
        }
        next.list(prefix, request).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_listing_of_two_pages_does_not_wait_for_its_guesses() {
    for name in LAYOUTS {
        let keys = layout(name, 1500, 1);
        let storage = private().layer(Keys(keys.clone(), 1000)).layer(Connects);
        let (storage, started) = (
            storage.layer(Link::cloud()).build().unwrap(),
            Instant::now(),
        );
        let listed = storage
            .list("mem://b/t")
            .recursive()
            .ordered()
            .await
            .unwrap();
        assert!(listed.iter().map(|entry| entry.location.key()).eq(&keys));
        assert!(started.elapsed() <= 2 * Link::CLOUD_LATENCY, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn stores_that_ignore_start_after_or_order_give_the_right_set() {
    let ignores = Box::new(|request: &mut ListRequest| request.start_after = None);
    let reverses = Box::new(|page: &mut ListPage| page.entries.reverse());
    for store in [
        Tamper {
            list_request: Some(ignores),
            ..Tamper::default()
        },
        Tamper {
            list_page: Some(reverses),
            ..Tamper::default()
        },
    ] {
        let keys = layout("hex", 500, 2);
        let storage = private()
            .layer(Keys(keys.clone(), 10))
            .layer(store)
            .layer(Link::cloud());
        let storage = storage.build().unwrap();
        let after = || {
            storage
                .list("mem://b/t")
                .recursive()
                .start_after("8")
                .ordered()
        };
        let streamed: Vec<_> = after().try_collect().await.unwrap();
        assert_eq!(after().await.unwrap(), streamed);
        let expected = keys.iter().filter(|key| key.as_str() > "t/8");
        assert!(
            streamed
                .iter()
                .map(|entry| entry.location.key())
                .eq(expected)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn paging_that_never_ends_and_foreign_keys_are_corrupt() {
    static TOKENS: AtomicU64 = AtomicU64::new(0);
    fn fresh() -> Option<String> {
        Some(TOKENS.fetch_add(1, SeqCst).to_string())
    }
    let faults: [fn(&mut ListPage); 5] = [
        |page| {
            page.entries
                .push(ListEntry::Object("t".into(), Metadata::new(5)))
        },
        |page| *page = ListPage::new(Vec::new(), Some("again".into())),
        |page| page.next = fresh(),
        |page| *page = ListPage::new(Vec::new(), fresh()),
        |page| {
            page.entries
                .push(ListEntry::Object("t2/x".into(), Metadata::new(0)))
        },
    ];
    for fault in faults {
        let store = Tamper {
            list_request: Some(Box::new(|request| request.token = None)),
            list_page: Some(Box::new(fault)),
            ..Tamper::default()
        };
        let storage = private().layer(store).build().unwrap();
        storage.write("mem://b/t/a", "").await.unwrap();
        storage.write("mem://b/t2/x", "").await.unwrap();
        let error = storage.list("mem://b/t").await.unwrap_err();
        assert_eq!(
            (error.kind(), error.effect()),
            (ErrorKind::Corrupt, Effect::NotApplied)
        );
        assert!(storage.delete_prefix("mem://b/t").await.is_err());
        assert!(storage.exists("mem://b/t2/x").await.unwrap());
    }
}

#[tokio::test]
async fn a_marker_that_holds_data_is_an_error_after_the_last_entry() {
    let markers = |page: &mut ListPage| {
        for (key, size) in [("t/full/", 1), ("t/empty/", 0)] {
            let marker = ListEntry::Object(key.to_owned(), Metadata::new(size));
            page.entries.insert(0, marker);
        }
    };
    let tamper = Tamper {
        list_page: Some(Box::new(markers)),
        ..Tamper::default()
    };
    let storage = private().layer(tamper).build().unwrap();
    storage.write("mem://b/t/k", "x").await.unwrap();
    let mut list = storage.list("mem://b/t").recursive();
    let entry = list.try_next().await.unwrap().unwrap();
    assert_eq!(entry.location.key(), "t/k");
    let error = list.try_next().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidLocation);
    assert_eq!(error.location().unwrap().key(), "t/full/");
    assert!(list.try_next().await.unwrap().is_none());
}
