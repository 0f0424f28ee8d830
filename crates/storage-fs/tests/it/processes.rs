//! Conditions across processes. Each test runs itself again as its other processes.

use std::env;
use std::process::{Command, Stdio};

use storage_io::{ErrorKind, Location, Storage};

use crate::Disk;

const FOLDER: &str = "STORAGE_FS_TEST_FOLDER";

pub(crate) fn again(test: &str, disk: &Disk) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", test, "--nocapture"]);
    command.env(FOLDER, disk.at("").to_string());
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

pub(crate) fn folder_of_parent() -> Option<Location> {
    env::var(FOLDER).ok().map(|folder| folder.parse().unwrap())
}

async fn increment(storage: &Storage, at: &Location) {
    loop {
        let (text, seen) = storage.read(at).with_metadata().await.unwrap();
        let count: u32 = str::from_utf8(&text).unwrap().parse().unwrap();
        let swap = storage.write(at, format!("{:06}", count + 1));
        match swap.if_version(seen.version.unwrap()).await {
            Ok(_) => return,
            Err(error) => assert_eq!(error.kind(), ErrorKind::VersionMismatch),
        }
    }
}

#[tokio::test]
async fn racing_processes_lose_no_swap_and_share_no_create() {
    const PROCESSES: usize = 4;
    const ROUNDS: usize = 40;
    if let Some(folder) = folder_of_parent() {
        let storage = Storage::new();
        std::io::stdin().read_line(&mut String::new()).unwrap();
        for round in 0..ROUNDS {
            let create = storage.write(folder.join(format!("log/{round}")), "x");
            match create.if_absent().await {
                Ok(_) => println!("created!"),
                Err(error) => assert_eq!(error.kind(), ErrorKind::AlreadyExists),
            }
        }
        for _ in 0..ROUNDS {
            increment(&storage, &folder.join("count")).await;
        }
        return;
    }
    let disk = Disk::new();
    disk.storage
        .write(disk.at("count"), "000000")
        .await
        .unwrap();
    let mut command = again(
        "processes::racing_processes_lose_no_swap_and_share_no_create",
        &disk,
    );
    let mut racers: Vec<_> = (0..PROCESSES).map(|_| command.spawn().unwrap()).collect();
    racers.iter_mut().for_each(|racer| drop(racer.stdin.take()));
    let mut created = 0;
    for racer in racers {
        let output = racer.wait_with_output().unwrap();
        assert!(output.status.success());
        created += String::from_utf8_lossy(&output.stdout)
            .matches("created!")
            .count();
    }
    assert_eq!(created, ROUNDS);
    let count = disk.storage.read(disk.at("count")).await.unwrap();
    assert_eq!(count, format!("{:06}", PROCESSES * ROUNDS));
    assert_eq!(disk.on_disk().len(), ROUNDS + 2);
}

#[cfg(unix)]
#[tokio::test]
async fn every_change_waits_for_the_lock_until_its_holder_is_killed() {
    use std::io::{BufRead, BufReader};

    if let Some(folder) = folder_of_parent() {
        let directory = std::fs::File::open(folder.to_path().unwrap()).unwrap();
        directory.lock().unwrap();
        println!("locked!");
        std::io::stdin().read_line(&mut String::new()).unwrap();
        return;
    }
    let disk = Disk::new();
    disk.plant(&["k", "free/k"]);
    let test = "processes::every_change_waits_for_the_lock_until_its_holder_is_killed";
    let mut holder = again(test, &disk).spawn().unwrap();
    let mut lines = BufReader::new(holder.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("locked!")));

    let settings = [("io.stall-timeout", "20ms"), ("retry.max-attempts", "1")];
    let (hasty, at) = (Storage::from_properties(settings).unwrap(), disk.at("k"));
    let seen = hasty.stat(&at).await.unwrap().version.unwrap();
    let errors = [
        hasty.write(&at, "x").await.err(),
        hasty.write(&at, "x").if_version(&seen).await.err(),
        hasty.write(disk.at("new"), "x").if_absent().await.err(),
        hasty.delete(&at).await.err(),
        hasty.copy(disk.at("free/k"), &at).await.err(),
        hasty.rename(disk.at("free/k"), &at).await.err(),
        hasty.rename(&at, disk.at("free/k")).await.err(),
    ];
    let outcomes = errors.map(|error| error.map(|e| (e.kind(), e.effect())));
    assert_eq!(
        outcomes,
        [Some((ErrorKind::Contended, storage_io::Effect::NotApplied)); 7]
    );

    let waiting = tokio::spawn(
        disk.storage
            .write(&at, "new")
            .if_version(seen)
            .into_future(),
    );
    tokio::task::yield_now().await;
    holder.kill().unwrap();
    holder.wait().unwrap();
    waiting.await.unwrap().unwrap();
    assert_eq!(disk.on_disk(), ["free/", "free/k", "k"]);
}

#[cfg(unix)]
#[tokio::test]
async fn the_next_process_removes_a_killed_writers_file_and_no_other() {
    use std::io::{BufRead, BufReader};

    if let Some(folder) = folder_of_parent() {
        let upload = crate::writing::upload_of_two_parts(&folder.join("k")).await;
        println!("started!");
        std::io::stdin().read_line(&mut String::new()).unwrap();
        let receipts = [Default::default(), Default::default()];
        upload.complete(&receipts).await.unwrap();
        return;
    }
    let disk = Disk::new();
    let users = [".storage~notes", ".storage~tmp-2024-01"];
    disk.plant(&users);
    let test = "processes::the_next_process_removes_a_killed_writers_file_and_no_other";
    let [mut live, mut killed] = [(); 2].map(|()| {
        let mut writer = again(test, &disk).spawn().unwrap();
        let mut lines = BufReader::new(writer.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains("started!")));
        writer
    });
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert_eq!(disk.on_disk().len(), 4);
    disk.storage.write(disk.at("other"), "x").await.unwrap();
    assert!(live.wait().unwrap().success());
    assert_eq!(disk.on_disk(), [users[0], users[1], "k", "other"]);
}
