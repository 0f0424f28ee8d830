//! What reads cost.

use std::io::SeekFrom;

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use super::*;

#[tokio::test(start_paused = true)]
async fn a_hit_is_checked_with_one_small_request_unless_the_key_is_immutable() {
    for size in [1, 5000, BLOCK, 3 * MIB + 1, 20 * MIB] {
        let data = pattern(size, 1);
        let rig = Rig::holding(&data).await;
        let storage = rig.handle(&[]);
        let uncached = rig.cost_of(&rig.link.to(&rig.direct), PLAIN, &data).await;
        for (at, cost) in [(PLAIN, CHECKED), (FROZEN, FREE)] {
            assert_eq!(rig.cost_of(&storage, at, &data).await, uncached);
            assert_eq!(rig.cost_of(&storage, at, &data).await, cost, "{size}");
        }
        let total = storage.metrics().total();
        assert_eq!((total.cache_hits, total.bytes_from_cache), (2, 2 * size));
        assert_eq!(total.bytes_read, 2 * size + 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_whole_read_or_a_copy_takes_what_ranges_have_brought() {
    let data = pattern(MIB, 1);
    let rig = Rig::holding(&data).await;
    let storage = rig.handle(&[]);
    for range in [0..BLOCK, BLOCK..MIB] {
        storage.read(FROZEN).range(range).await.unwrap();
    }
    assert_eq!(rig.cost_of(&storage, FROZEN, &data).await, CHECKED);
    assert_eq!(rig.cost_of(&storage, FROZEN, &data).await, FREE);
    storage.copy(FROZEN, "toy://other/copy").await.unwrap();
    assert_eq!(rig.cost().1, 1);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_the_disk_has_no_room_for_evicts_nothing() {
    let data = pattern(BLOCK, 1);
    let (rig, small) = (Rig::holding(&data).await, [("cache.max-size", "2MiB")]);
    rig.direct.write(PLAIN, pattern(4 * MIB, 2)).await.unwrap();
    for at in [FROZEN, PLAIN] {
        rig.handle(&small).read(at).await.unwrap();
    }
    assert_eq!(rig.cost_of(&rig.handle(&small), FROZEN, &data).await, FREE);
    let in_memory = rig.handle(&[("cache.max-size", "0")]);
    assert_eq!(rig.cost_of(&in_memory, FROZEN, &data).await, (1, BLOCK));
}

#[tokio::test(start_paused = true)]
async fn it_is_off_without_a_folder() {
    let data = pattern(100, 1);
    let rig = Rig::holding(&data).await;
    let storage = rig.handle(&[("cache.dir", "")]);
    for _ in 0..2 {
        assert_eq!(rig.cost_of(&storage, FROZEN, &data).await, (1, 100));
    }
    assert!(tree(rig.dir.path()).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_range_fetches_only_the_blocks_that_are_missing() {
    let data = pattern(16 * MIB, 1);
    let rig = Rig::holding(&data).await;
    let storage = rig.handle(&[]);
    let cost_of = async |at, start: u64, end: u64| {
        rig.cost();
        let read = storage.read(at).range(start..end).await.unwrap();
        assert!(read == data[start as usize..end as usize]);
        rig.cost()
    };
    assert_eq!(cost_of(FROZEN, 10, 20).await, (1, BLOCK));
    assert_eq!(cost_of(FROZEN, 30, BLOCK).await, FREE);
    assert_eq!(cost_of(FROZEN, 3 * BLOCK, 4 * BLOCK).await, (1, BLOCK));
    assert_eq!(cost_of(FROZEN, 5, 4 * BLOCK - 5).await, (1, 2 * BLOCK));

    assert_eq!(cost_of(PLAIN, MIB, 15 * MIB).await.1, 14 * MIB);
    assert_eq!(cost_of(PLAIN, 2 * MIB, 3 * MIB).await, CHECKED);
    assert_eq!(cost_of(PLAIN, MIB, 16 * MIB - 1).await, (2, MIB + 1));
    // The fetch is its own check.
    assert_eq!(cost_of(PLAIN, 0, 9).await, (1, BLOCK));
}

#[tokio::test(start_paused = true)]
async fn every_way_to_read_gives_what_the_store_holds() {
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let size = [0, 7, BLOCK, 5 * BLOCK + 99][seed as usize % 4];
        let rig = Rig::holding(&pattern(size, seed)).await;
        let memory = ["0", "600KiB", "9MiB"][seed as usize % 3];
        let storage = rig.handle(&[("cache.memory-size", memory), ("cache.max-size", "1.5MiB")]);
        for step in 0..60 {
            let at = [PLAIN, FROZEN][rng.usize(..2)];
            let (way, a, b) = (rng.u8(..8), rng.u64(..size + 3), rng.u64(..size + 3));
            let read = async |storage: &Storage| {
                let read = storage.read(at);
                Ok::<_, Error>(match way {
                    0 => format!("{:?}", read.range(a..a).with_metadata().await?).into_bytes(),
                    1 => read.await?.into(),
                    2 => read.range(a..b).known_size(size + a % 2).await?.into(),
                    3 => read.last(a).await?.into(),
                    4 => read.ranges([a..a + 9, 0..1, b..u64::MAX]).await?.concat(),
                    5 => read
                        .range(a..)
                        .stream()
                        .await?
                        .try_collect::<Vec<_>>()
                        .await?
                        .concat(),
                    6 => format!("{:?}", read.range(a..a + 2).with_metadata().await?).into_bytes(),
                    _ => {
                        let (mut reader, mut bytes) = (read.reader().await?, Vec::new());
                        reader.seek(SeekFrom::Start(a)).await?;
                        reader.read_to_end(&mut bytes).await?;
                        bytes
                    }
                })
            };
            let cached = read(&storage).await.map_err(|error| error.kind());
            let direct = read(&rig.direct).await.map_err(|error| error.kind());
            assert!(cached == direct, "seed {seed}, step {step}, way {way}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_footer_and_a_reader_of_an_immutable_key_cost_nothing_again() {
    let rig = Rig::holding(&pattern(MIB + 9, 1)).await;
    let storage = rig.handle(&[]);
    for _ in 0..2 {
        rig.cost();
        storage.read(FROZEN).last(100).await.unwrap();
        let mut reader = storage.read(FROZEN).reader().await.unwrap();
        reader.read_to_end(&mut Vec::new()).await.unwrap();
    }
    assert_eq!(rig.cost(), FREE);
}

#[tokio::test(start_paused = true)]
async fn concurrent_misses_share_one_download() {
    let data = pattern(5 * MIB, 1);
    let rig = Rig::holding(&data).await;
    let handles = [rig.handle(&[]), rig.handle(&[])];
    for (at, checks) in [(FROZEN, 0), (PLAIN, 7)] {
        let reads = (0..8).map(|n| handles[n % 2].read(at).into_future());
        for read in join_all(reads).await {
            assert!(read.unwrap() == data);
        }
        assert_eq!(rig.cost().1, 5 * MIB + checks);
    }
}

#[tokio::test(start_paused = true)]
async fn concurrent_misses_of_one_block_share_one_request() {
    let rig = Rig::holding(&pattern(4 * BLOCK, 1)).await;
    let storage = rig.handle(&[]);
    let footers = (0..8).map(|_| storage.read(FROZEN).last(8).into_future());
    assert!(join_all(footers).await.iter().all(Result::is_ok));
    assert_eq!(rig.cost().0, 1);
    let ranges = (0..8).map(|n| storage.read(FROZEN).range(n..n + 9).stream());
    assert!(join_all(ranges).await.iter().all(Result::is_ok));
    assert_eq!(rig.cost(), (1, BLOCK));
}

#[tokio::test(start_paused = true)]
async fn a_read_that_is_parked_or_dropped_holds_up_no_other() {
    let data = pattern(3 * MIB, 1);
    let rig = Rig::holding(&data).await;
    let storage = rig.handle(&[]);
    let mut parked = storage.read(FROZEN).stream().await.unwrap();
    parked.next().await.unwrap().unwrap();
    rig.cost_of(&storage, FROZEN, &data).await;
    let rest: Vec<_> = parked.try_collect().await.unwrap();
    assert!(rest.concat() == data[BLOCK as usize..]);

    let mut unpolled = storage.read(PLAIN).into_future();
    let started = tokio::time::timeout(Duration::from_millis(5), &mut unpolled);
    started.await.unwrap_err();
    rig.cost_of(&storage, PLAIN, &data).await;
}

#[tokio::test(start_paused = true)]
async fn conditions_hold_on_hits() {
    let data = pattern(100, 1);
    let rig = Rig::holding(&data).await;
    let storage = rig.handle(&[]);
    for (at, cost) in [(PLAIN, CHECKED), (FROZEN, FREE)] {
        let (_, seen) = storage.read(at).with_metadata().await.unwrap();
        let old = seen.version.unwrap();
        rig.cost();
        assert_eq!(storage.read(at).if_version(&old).await.unwrap(), data);
        assert_eq!(rig.cost(), cost);
        let unchanged = storage.read(at).if_changed(&old);
        assert_eq!(kind_of(unchanged).await, ErrorKind::NotModified);
        let other = storage.read(at).if_version(Version::new("other"));
        assert_eq!(kind_of(other).await, ErrorKind::VersionMismatch);

        // Even for an immutable key, these ask the store.
        let new = rig.direct.write(at, "new").await.unwrap().version.unwrap();
        assert_eq!(storage.read(at).if_changed(&old).await.unwrap(), "new");
        let stale = storage.read(at).if_version(old);
        assert_eq!(kind_of(stale).await, ErrorKind::VersionMismatch);
        let newer = rig
            .direct
            .write(at, "newer")
            .await
            .unwrap()
            .version
            .unwrap();
        assert_ne!(new, newer);
        assert_eq!(storage.read(at).if_version(newer).await.unwrap(), "newer");
        rig.direct.write(at, "newest").await.unwrap();
        assert_eq!(storage.read(at).fresh().await.unwrap(), "newest");
    }
}

#[tokio::test(start_paused = true)]
async fn globs_match_keys_and_a_scope_may_have_its_own() {
    let rig = Rig::new();
    let builder = rig
        .builder()
        .scope("toy://lake/raw/", [("cache.immutable", "**")]);
    let vended = [("toy.user", "ann"), ("cache.immutable", "**")];
    let builder = builder.vended("toy://lake/vended/", vended);
    let builder = builder.property("cache.immutable", "*.bin, t/**/*.{avro,orc},");
    let storage = builder.build().unwrap();
    for (key, cost) in [
        ("a.bin", FREE),
        ("t/a.bin", FREE),
        ("t/a.bin/_SUCCESS", CHECKED),
        ("t/x/y/a.orc", FREE),
        ("t/a.avro", FREE),
        ("u/a.avro", CHECKED),
        ("raw/a", FREE),
        ("vended/a", CHECKED),
    ] {
        let at = format!("toy://lake/{key}");
        storage.write(&at, "abc").await.unwrap();
        storage.read(&at).await.unwrap();
        assert_eq!(rig.cost_of(&storage, &at, b"abc").await, cost, "{key}");
    }
}

#[test]
fn a_bad_setting_is_refused_by_name() {
    for (name, value) in [
        ("cache.dir", "s3://lake/cache"),
        ("cache.dir", "$HOME/cache"),
        ("cache.dir", "False"),
        ("cache.immutable", "t/"),
        ("cache.max-size", "lots"),
        ("cache.memory-size", "-1"),
        ("cache.immutable", "**/*.{parquet"),
        ("cache.immutable", "s3://lake/**"),
    ] {
        let error = Storage::from_properties([(name, value)]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
        assert!(error.to_string().contains(name), "{error}");
    }
}

#[tokio::test]
async fn a_worker_gets_the_cache_with_the_handle() {
    let dir = tempfile::tempdir().unwrap();
    let storage = Storage::from_properties([("cache.dir", dir.path().to_str().unwrap())]).unwrap();
    let at = "mem://cached-on-a-worker/t/a";
    storage.write(at, "abc").await.unwrap();
    storage.read(at).await.unwrap();
    let sent = storage.scoped("mem://cached-on-a-worker/t").unwrap();
    let worker = Storage::from_bytes(&sent.without_secrets().to_bytes().unwrap()).unwrap();
    assert_eq!(worker.read(at).await.unwrap(), "abc");
    assert_eq!(worker.metrics().total().cache_hits, 1);
}
