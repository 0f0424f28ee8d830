//! The folder: restarts, other processes, its bound, and all that can be wrong with it.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::process::Command;

use super::*;

const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden/cache-1");

impl Rig {
    fn root(&self) -> PathBuf {
        self.dir.path().join("storage-cache-1")
    }
}

/// With each file in whole pages.
fn size_on_disk(folder: &Path) -> u64 {
    let sizes = tree(folder).into_iter().flat_map(fs::metadata);
    sizes.map(|it| it.len().max(1).next_multiple_of(4096)).sum()
}

#[tokio::test(start_paused = true)]
async fn it_survives_a_restart() {
    let data = pattern(MIB + 1, 1);
    let rig = Rig::holding(&data).await;
    for (at, cost) in [(PLAIN, CHECKED), (FROZEN, FREE)] {
        let first = rig.handle(&[]).read(at).with_metadata().await.unwrap();
        rig.cost();
        let again = rig.handle(&[]).read(at).with_metadata().await.unwrap();
        assert!(again == first && again.0 == data);
        assert_eq!(rig.cost(), cost);
    }
    fs::remove_dir_all(rig.root()).unwrap();
    assert_eq!(
        rig.cost_of(&rig.handle(&[]), FROZEN, &data).await.1,
        MIB + 1
    );
}

#[tokio::test(start_paused = true)]
async fn format_1_is_read_and_written() {
    let rig = Rig::new();
    let write = rig.direct.write(FROZEN, "hello").content_type("text/plain");
    write.await.unwrap();
    let first = rig.handle(&[]).read(FROZEN).with_metadata().await.unwrap();
    let contents = |root: &Path| {
        let files = tree(root).into_iter().filter(|path| path.is_file());
        let named = |path: PathBuf| {
            (
                fs::read(&path).unwrap(),
                path.strip_prefix(root).unwrap().to_owned(),
            )
        };
        Vec::from_iter(files.map(named))
    };
    let golden = contents(Path::new(GOLDEN));
    assert_eq!(contents(&rig.root()), golden);

    // These are the same bytes, in an otherwise empty store.
    rig.direct.delete(FROZEN).await.unwrap();
    assert_eq!(
        rig.handle(&[]).read(FROZEN).with_metadata().await.unwrap(),
        first
    );
}

#[tokio::test(start_paused = true)]
async fn its_files_are_private_and_name_no_key_or_secret() {
    let rig = Rig::holding(&pattern(MIB, 1)).await;
    let dir = rig.dir.path().join("new/deep");
    let storage = rig.handle(&[("cache.dir", dir.to_str().unwrap()), ("toy.user", "hush")]);
    storage.read(FROZEN).await.unwrap();
    assert_eq!(rig.files().len(), 5);
    for path in tree(rig.dir.path()) {
        assert_eq!(path.metadata().unwrap().mode() & 0o077, 0, "{path:?}");
        let content = fs::read(&path).unwrap_or_default();
        let all = format!("{path:?} {}", String::from_utf8_lossy(&content));
        assert!(!all.contains("hush") && !all.contains("parquet"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_torn_damaged_or_misplaced_file_is_a_miss_and_is_replaced() {
    let data = pattern(2 * BLOCK, 1);
    type Damage = fn(&mut Vec<u8>, Vec<u8>);
    let damages: [Damage; 6] = [
        |file, _| file.clear(),
        |file, _| file.truncate(file.len() / 2),
        |file, _| file.fill(0),
        |file, _| file[9] ^= 1,
        |file, _| file.extend([0; 300_000]),
        |file, other| *file = other,
    ];
    let rig = Rig::holding(&data).await;
    rig.handle(&[]).read(FROZEN).await.unwrap();
    let files = rig.files();
    for (n, path) in files.iter().enumerate() {
        for damage in damages {
            let mut content = fs::read(path).unwrap();
            damage(&mut content, fs::read(&files[(n + 1) % 3]).unwrap());
            fs::write(path, content).unwrap();
            fs::write(rig.root().join("usage"), "torn").unwrap();
            assert_eq!(rig.cost_of(&rig.handle(&[]), FROZEN, &data).await.0, 1);
            assert_eq!(rig.cost_of(&rig.handle(&[]), FROZEN, &data).await, FREE);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_folder_that_cannot_be_used_or_is_not_ours_alone_leaves_only_memory() {
    let data = pattern(100, 1);
    let spoilers: [fn(&Path); 5] = [
        |root| fs::set_permissions(root, Permissions::from_mode(0o777)).unwrap(),
        |root| {
            fs::rename(root, root.with_file_name("elsewhere")).unwrap();
            symlink("elsewhere", root).unwrap();
        },
        |root| {
            fs::remove_dir_all(root).unwrap();
            fs::write(root, "a file").unwrap();
        },
        // Each write fails, as on a full disk.
        |root| {
            fs::remove_dir_all(root).unwrap();
            fs::create_dir_all(root.join("new/in-the-way")).unwrap();
            fs::set_permissions(root, Permissions::from_mode(0o700)).unwrap();
        },
        // Only root can give it away. Anyone else can at least open it to a group.
        |root| match std::os::unix::fs::chown(root, Some(54321), None) {
            Ok(()) => {}
            Err(_) => fs::set_permissions(root, Permissions::from_mode(0o770)).unwrap(),
        },
    ];
    for spoil in spoilers {
        let rig = Rig::holding(&data).await;
        rig.handle(&[]).read(FROZEN).await.unwrap();
        spoil(&rig.root());
        let before = rig.files();
        let storage = rig.handle(&[]);
        for (at, cost) in [(PLAIN, CHECKED), (FROZEN, FREE)] {
            assert_eq!(rig.cost_of(&storage, at, &data).await, (1, 100));
            assert_eq!(rig.cost_of(&storage, at, &data).await, cost);
        }
        storage.write(FROZEN, "new").await.unwrap();
        assert_eq!(storage.read(FROZEN).await.unwrap(), "new");
        assert_eq!(rig.files(), before);
    }
}

#[tokio::test]
async fn a_process_that_hangs_with_the_lock_stops_no_read() {
    let data = pattern(MIB, 1);
    let rig = Rig::holding(&data).await;
    rig.handle(&[]).read(FROZEN).await.unwrap();
    let usage = File::open(rig.root().join("usage")).unwrap();
    usage.lock().unwrap();
    let storage = rig.handle(&[]);
    assert_eq!(rig.cost_of(&storage, PLAIN, &data).await, (1, MIB));
    assert_eq!(rig.cost_of(&storage, FROZEN, &data).await, FREE);
}

fn numbered(n: u64) -> (String, Bytes) {
    (format!("toy://lake/{n}.parquet"), pattern(BLOCK + n, n))
}

async fn rig_of_numbered(count: u64) -> Rig {
    let rig = Rig::new();
    for (at, data) in (0..count).map(numbered) {
        rig.direct.write(at, data).await.unwrap();
    }
    rig
}

#[tokio::test(start_paused = true)]
async fn each_tier_is_bounded_and_keeps_what_was_used_last() {
    for (memory, disk) in [("0", "2MiB"), ("2MiB", "0")] {
        let rig = rig_of_numbered(30).await;
        let foreign = rig.dir.path().join("notes.txt");
        fs::write(&foreign, "mine").unwrap();
        let storage = rig.handle(&[("cache.memory-size", memory), ("cache.max-size", disk)]);
        let cost_of = async |n| {
            let (at, data) = numbered(n);
            rig.cost_of(&storage, &at, &data).await
        };
        cost_of(0).await;
        for n in 1..30 {
            cost_of(n).await;
            assert_eq!(cost_of(0).await, FREE);
            assert!(size_on_disk(&rig.root()) < 2 * MIB);
        }
        assert_eq!(cost_of(27).await, FREE);
        assert_eq!(cost_of(20).await, (1, BLOCK + 20));

        // What cannot fit pushes nothing out.
        rig.replace(&pattern(3 * MIB, 1)).await;
        storage.read(FROZEN).await.unwrap();
        assert_eq!(cost_of(0).await, FREE);
        assert!(foreign.exists());
    }
}

/// Runs again as each of the processes, which all make equal stores.
#[tokio::test(start_paused = true)]
async fn processes_share_one_folder_and_its_bound() {
    const DIR: &str = "STORAGE_TEST_CACHE_DIR";
    let rig = rig_of_numbered(24).await;
    let Ok(dir) = std::env::var(DIR) else {
        let name = "cache::files::processes_share_one_folder_and_its_bound";
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", name]).env(DIR, rig.dir.path());
        for mut child in [(); 4].map(|()| command.spawn().unwrap()) {
            assert!(child.wait().unwrap().success());
        }
        assert!((2 * MIB..3 * MIB).contains(&size_on_disk(&rig.root())));
        let storage = rig.handle(&[]);
        for (at, data) in (0..24).map(numbered) {
            rig.cost_of(&storage, &at, &data).await;
        }
        return assert!(storage.metrics().total().cache_hits >= 4);
    };
    let limits = [("cache.memory-size", "0"), ("cache.max-size", "3MiB")];
    let storage = rig.handle(&[limits[0], limits[1], ("cache.dir", &dir)]);
    for (at, data) in (0..80).map(|_| numbered(fastrand::u64(..24))) {
        rig.cost_of(&storage, &at, &data).await;
    }
}
