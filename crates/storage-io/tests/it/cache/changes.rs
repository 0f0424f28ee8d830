//! No stale or damaged bytes.

use storage_testkit::{Call, Fault, Faults, Script};

use super::*;

#[tokio::test(start_paused = true)]
async fn a_change_by_another_shows_at_once() {
    let rig = Rig::holding(&pattern(MIB, 0)).await;
    let storage = rig.handle(&[]);
    for (seed, size) in [MIB, MIB, 9, 0, 12 * MIB, 12 * MIB, 1]
        .into_iter()
        .enumerate()
    {
        let data = pattern(size, seed as u64);
        rig.replace(&data).await;
        rig.cost_of(&storage, PLAIN, &data).await;
    }
    rig.direct.delete(PLAIN).await.unwrap();
    assert_eq!(kind_of(storage.read(PLAIN)).await, ErrorKind::NotFound);
    assert!(rig.files().is_empty());
}

#[tokio::test(start_paused = true)]
async fn each_change_by_this_process_shows_on_an_immutable_key() {
    const OTHER: &str = "toy://lake/t/b.parquet";
    let (old, new) = (pattern(6 * MIB, 1), pattern(6 * MIB, 2));
    for (way, restarts) in (0..8).flat_map(|way| [(way, false), (way, true)]) {
        let rig = Rig::holding(&old).await;
        rig.direct.write(OTHER, new.clone()).await.unwrap();
        let mut reader = rig.handle(&[]);
        reader.read(FROZEN).await.unwrap();
        // Another handle, with another login, alias and globs.
        let writer = rig.handle(&[("toy.user", "bob"), ("cache.immutable", "")]);
        let at = "toys://lake/t/a.parquet";
        let chunks = futures::stream::iter([Ok::<_, Error>(new.clone())]);
        let done = match way {
            0 => writer.write(at, new.clone()).await.map(drop),
            1 => writer.write_stream(at, chunks).await.map(drop),
            2 => writer.copy(OTHER, at).await.map(drop),
            3 => writer.rename(OTHER, at).await.map(drop),
            4 => writer.rename(at, OTHER).await.map(drop),
            5 => writer.delete(at).await,
            6 => writer.delete_many([at, "toys://lake/x"]).await.map(drop),
            _ => writer.delete_prefix("toy://lake/t").await.map(drop),
        };
        done.unwrap();
        if restarts {
            drop((reader, writer));
            reader = rig.handle(&[]);
        }
        match way {
            0..4 => {
                rig.cost_of(&reader, FROZEN, &new).await;
                assert_eq!(rig.cost_of(&reader, FROZEN, &new).await, FREE);
            }
            _ => assert_eq!(kind_of(reader.read(FROZEN)).await, ErrorKind::NotFound),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_that_a_write_overtakes_leaves_nothing_behind() {
    let rig = Rig::holding(&"old".into()).await;
    let slow = rig.builder().layer(Link::new(1000)).build().unwrap();
    let storage = rig.handle(&[]);
    let overtake = async {
        tokio::time::sleep(Duration::from_millis(700)).await;
        storage.write(FROZEN, "new").await.unwrap();
    };
    let (read, ()) = tokio::join!(slow.read(FROZEN).into_future(), overtake);
    assert_eq!(read.unwrap(), "old");
    assert_eq!(storage.read(FROZEN).await.unwrap(), "new");
}

#[tokio::test(start_paused = true)]
async fn a_write_that_lands_late_shows() {
    let rig = Rig::holding(&"old".into()).await;
    let faults = Faults::new(1);
    let late = Script::new(Fault::ApplyLate).on(Call::Write);
    faults.script(late.delay(Duration::from_secs(60)));
    let builder = rig.builder().property("retry.max-attempts", "1");
    let storage = builder.layer(faults.clone()).build().unwrap();
    storage.write(FROZEN, "new").await.unwrap_err();
    assert_eq!(storage.read(FROZEN).await.unwrap(), "old");
    faults.drain().await;
    assert_eq!(storage.read(FROZEN).await.unwrap(), "new");
}

#[tokio::test(start_paused = true)]
async fn an_immutable_key_that_changes_after_all_never_gives_a_mix() {
    let (old, new) = (pattern(MIB, 1), pattern(MIB, 2));
    let rig = Rig::holding(&old).await;
    let storage = rig.handle(&[("retry.max-attempts", "1")]);
    storage.read(FROZEN).range(..9).await.unwrap();
    rig.replace(&new).await;
    assert!(
        storage
            .read(FROZEN)
            .range(..MIB - 1)
            .await
            .is_ok_and(|read| read == new[..MIB as usize - 1])
    );
    assert_eq!(storage.read(FROZEN).range(..9).await.unwrap(), new[..9]);
}

#[tokio::test(start_paused = true)]
async fn a_copy_reads_the_store_itself() {
    let rig = Rig::holding(&"old".into()).await;
    let storage = rig.handle(&[]);
    storage.read(FROZEN).await.unwrap();
    rig.replace(&"new".into()).await;
    storage.rename(FROZEN, "toy://other/moved").await.unwrap();
    assert_eq!(rig.direct.read("toy://other/moved").await.unwrap(), "new");
}

#[tokio::test(start_paused = true)]
async fn a_store_without_versions_has_only_immutable_keys_cached() {
    let (old, new) = (pattern(MIB, 1), pattern(MIB, 2));
    let rig = Rig::new();
    rig.world.lock().lacks_versions = true;
    rig.replace(&old).await;
    let storage = rig.handle(&[]);
    storage.read(FROZEN).range(..9).await.unwrap();
    let rest = storage.read(FROZEN).range(9..).await.unwrap();
    assert!(rest == old[9..]);
    assert_eq!(rig.cost(), (2, MIB));
    for (at, cost) in [(PLAIN, (1, MIB)), (FROZEN, FREE)] {
        rig.cost_of(&storage, at, &old).await;
        assert_eq!(rig.cost_of(&storage, at, &old).await, cost);
        // The size and the time stay the same.
        storage.write(at, new.clone()).await.unwrap();
        storage.read(at).range(..9).await.unwrap();
        assert!(storage.read(at).range(9..).await.unwrap() == new[9..]);
    }
}

#[tokio::test(start_paused = true)]
async fn bytes_that_were_damaged_on_the_way_are_not_served_again() {
    let data = pattern(MIB, 1);
    for at in [PLAIN, FROZEN] {
        let rig = Rig::holding(&data).await;
        let storage = rig.handle(&[]);
        let garble = |is_on| rig.world.lock().garbles = is_on;
        garble(true);
        assert_eq!(kind_of(storage.read(at)).await, ErrorKind::Corrupt);
        garble(false);
        assert_eq!(storage.read(at).range(..9).await.unwrap(), data[..9]);

        // Nothing can verify a range, or a stream that is dropped. A later whole read does.
        garble(true);
        storage.read(at).range(BLOCK..).await.unwrap();
        garble(false);
        rig.cost_of(&storage, at, &data).await;
        storage.write(at, data.clone()).await.unwrap();
        garble(true);
        drop(storage.read(at).stream().await.unwrap());
        garble(false);
        rig.cost_of(&storage, at, &data).await;
    }
}
