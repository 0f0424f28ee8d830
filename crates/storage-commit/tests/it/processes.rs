//! Sixteen real processes on one table, some of them killed in the middle of a commit.
//!
//! Each process is the test binary itself, running the same test with [`ROLE`] set.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{env, thread};

use serde::{Deserialize, Serialize};
use storage_commit::{Table, Transaction};
use storage_io::{
    Backend, Layer, Location, Payload, Result, Storage, Version, WriteRequest, async_trait,
};

const ROLE: &str = "STORAGE_TEST_WRITER";
const PROCESSES: u64 = 16;
const COMMITS: u64 = 5;

#[derive(Clone, Serialize, Deserialize)]
struct Role {
    url: String,
    properties: Vec<(String, String)>,
    writer: u64,
    death: Option<Death>,
}

/// When a process asks to be killed, during its third commit.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Death {
    WhileSending,
    BeforeTheAnswer,
}

/// Plays a writer and gives `true`, if this process was started as one.
pub(crate) async fn played_a_writer() -> bool {
    let Ok(role) = env::var(ROLE) else {
        return false;
    };
    let role: Role = serde_json::from_str(&role).unwrap();
    let commit = Arc::new(AtomicU64::new(0));
    let storage = Storage::builder()
        .properties(role.properties)
        .property("commit.log.checkpoint-interval", "5")
        .layer(Doomed(role.death, commit.clone()));
    let table = Table::open(&storage.build().unwrap(), &role.url)
        .await
        .unwrap();
    for number in 0..COMMITS {
        commit.store(number, Ordering::SeqCst);
        let key = format!("{}-{number}", role.writer);
        let append = Transaction::blind().append([&key]).key(&key);
        let done = table.commit(append).await.unwrap();
        println!("\nacknowledged {key} {} {}", done.version, done.repeated);
        if role.writer % 8 == 7 && number % 2 == 0 {
            table
                .log()
                .expire(done.version.saturating_sub(3))
                .await
                .unwrap();
        }
    }
    true
}

#[derive(Debug)]
struct Doomed(Option<Death>, Arc<AtomicU64>);

#[async_trait]
impl Layer for Doomed {
    async fn write(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>> {
        let is_time = self.1.load(Ordering::SeqCst) == 2 && at.key().contains("/entries/");
        let death = self.0.filter(|_| is_time);
        if death == Some(Death::WhileSending) {
            println!("\nkill me");
        }
        let written = next.write(at, data, request).await;
        if death == Some(Death::WhileSending) || death.is_some() && written.is_ok() {
            println!("\nkill me");
            tokio::time::sleep(Duration::from_secs(20)).await;
            std::process::abort();
        }
        written
    }
}

/// A key, its version, and whether it had been committed before.
type Acknowledgement = (String, u64, bool);

fn run(test: &str, role: &Role) -> Vec<Acknowledgement> {
    let mut child = Command::new(env::current_exe().unwrap())
        .args([test, "--exact", "--nocapture"])
        .env(ROLE, serde_json::to_string(role).unwrap())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut acknowledged = Vec::new();
    for line in BufReader::new(child.stdout.take().unwrap()).lines() {
        match line.unwrap().split(' ').collect::<Vec<_>>()[..] {
            ["kill", "me"] => child.kill().unwrap(),
            ["acknowledged", key, version, repeated] => {
                acknowledged.push((key.into(), version.parse().unwrap(), repeated == "true"));
            }
            _ => {}
        }
    }
    assert_eq!(child.wait().unwrap().success(), role.death.is_none());
    assert_eq!(acknowledged.len() as u64, role.death.map_or(COMMITS, |_| 2));
    acknowledged
}

/// Runs one writer to its end. One that is killed starts again from its first key.
fn run_and_restart(test: &str, role: Role) -> Vec<Acknowledgement> {
    let mut acknowledged = run(test, &role);
    if let Some(death) = role.death {
        let again = run(
            test,
            &Role {
                death: None,
                ..role
            },
        );
        let repeated: Vec<_> = again.iter().map(|(_, _, repeated)| *repeated).collect();
        let landed = death == Death::BeforeTheAnswer || repeated[2];
        assert_eq!(repeated, [true, true, landed, false, false]);
        acknowledged.extend(again);
    }
    acknowledged
}

/// `test` is the full name of the calling test.
pub(crate) async fn race(test: &'static str, url: &str, properties: Vec<(String, String)>) {
    let writers = (0..PROCESSES).map(|writer| {
        let deaths = [Some(Death::WhileSending), Some(Death::BeforeTheAnswer)];
        let role = Role {
            url: url.to_owned(),
            properties: properties.clone(),
            writer,
            death: deaths.get(writer as usize % 6).copied().flatten(),
        };
        thread::spawn(move || run_and_restart(test, role))
    });
    let mut versions = BTreeMap::new();
    for writer in writers.collect::<Vec<_>>() {
        for (key, version, _) in writer.join().unwrap() {
            assert_eq!(*versions.entry(key).or_insert(version), version);
        }
    }

    let storage = Storage::from_properties(properties).unwrap();
    let table = Table::open_existing(&storage, url).await.unwrap();
    let snapshot = table.current();
    assert_eq!(snapshot.version(), PROCESSES * COMMITS);
    assert!(
        snapshot
            .state()
            .files()
            .map(|file| file.path())
            .eq(versions.keys())
    );
    for (key, version) in versions {
        let found = table.find(&key.parse().unwrap()).await.unwrap();
        assert_eq!(found.map(|commit| commit.version), Some(version), "{key}");
    }
}
