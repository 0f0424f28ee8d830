//! Clients race through two servers of one warehouse, of which one is killed again and again.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use iceberg::spec::{NestedField, PrimitiveType, Schema};
use iceberg::{Catalog, NamespaceIdent, TableCreation, TableIdent};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use storage_iceberg::{RestCatalog, SnapshotStatus, TableWriter, WritableCatalog, WriteError};
use storage_test_servers::external::python;
use tokio::task::{JoinSet, block_in_place};

use super::server::{Server, TOKEN};
use crate::model::{Row, batch, rows};

const CRASHES: usize = 30;
/// How many rows each client must have had acknowledged.
const ROWS: usize = 5;
/// Each client appends one row at a time, with ids from its number times this.
const IDS: i64 = 1_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
enum Outcome {
    Acknowledged,
    Refused,
    Unknown,
}

#[derive(Default)]
struct Race {
    outcomes: Mutex<HashMap<i64, Outcome>>,
    is_over: AtomicBool,
}

impl Race {
    fn acknowledged(&self, client: i64) -> usize {
        let outcomes = self.outcomes.lock();
        let own = outcomes.iter().filter(|(id, _)| *id / IDS == client);
        own.filter(|(_, it)| **it == Outcome::Acknowledged).count()
    }

    /// `judge` is on the server that stays up.
    async fn ours(self: Arc<Self>, client: i64, writer: TableWriter, judge: TableWriter) {
        for id in (client * IDS..).take_while(|_| !self.is_over.load(SeqCst)) {
            let outcome = match writer.append(batch(&rows(id..id + 1, &["a"], 0))).await {
                Ok(_) => Outcome::Acknowledged,
                Err(WriteError::Unknown { pending, .. }) => {
                    match judge.settle(&pending.unwrap()).await.unwrap() {
                        SnapshotStatus::Committed => Outcome::Acknowledged,
                        SnapshotStatus::NotApplied => Outcome::Refused,
                        other => panic!("{id} was settled as {other:?}"),
                    }
                }
                Err(_) => Outcome::Refused,
            };
            self.outcomes.lock().insert(id, outcome);
            // pyiceberg is slower, and would never win.
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..400))).await;
        }
    }

    /// It goes on until its input is closed.
    fn pyiceberg(self: &Arc<Self>, client: i64, uri: &str, tasks: &mut JoinSet<()>) -> Child {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/engines/served/racer.py");
        let mut python = python();
        python.args(["-B", script, uri, TOKEN, &(client * IDS).to_string()]);
        let mut child = python
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (race, lines) = (
            self.clone(),
            BufReader::new(child.stdout.take().unwrap()).lines(),
        );
        tasks.spawn_blocking(move || {
            for line in lines {
                let (id, outcome) = serde_json::from_str(&line.unwrap()).unwrap();
                race.outcomes.lock().insert(id, outcome);
            }
        });
        child
    }
}

async fn create(catalog: &RestCatalog) -> TableIdent {
    let db = NamespaceIdent::new("db".into());
    catalog.create_namespace(&db, HashMap::new()).await.unwrap();
    let schema = Schema::builder().with_fields([
        NestedField::optional(1, "id", PrimitiveType::Long.into()).into(),
        NestedField::optional(2, "part", PrimitiveType::String.into()).into(),
        NestedField::optional(3, "n", PrimitiveType::Long.into()).into(),
    ]);
    let quick = [
        ("commit.retry.min-wait-ms", "5"),
        ("commit.status-check.min-wait-ms", "5"),
    ];
    let creation = TableCreation::builder()
        .name("t".into())
        .schema(schema.build().unwrap())
        .properties(quick.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let table = catalog.create_table(&db, creation.build()).await.unwrap();
    table.identifier().clone()
}

/// Returns as a server writes a metadata file, or just after. It is then about to publish it, or to
/// reply, and a crash can do the most harm.
fn wait_for_a_commit(folder: &Path) {
    let count = || {
        let names = folder
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name());
        names
            .filter(|name| name.to_string_lossy().ends_with(".metadata.json"))
            .count()
    };
    let before = count();
    for _ in (0..1000).take_while(|_| count() == before) {
        std::thread::sleep(Duration::from_millis(1));
    }
    std::thread::sleep(Duration::from_micros(fastrand::u64(..10_000)));
}

#[tokio::test(flavor = "multi_thread")]
async fn each_acknowledged_row_is_there_once_and_no_refused_one() {
    let folder = tempfile::tempdir().unwrap();
    let (steady, mut victim) = (Server::start(folder.path()), Server::start(folder.path()));
    let name = create(&steady.client().await).await;
    let judge = steady.client().await.writer(&name).await.unwrap();
    let location = judge
        .load()
        .await
        .unwrap()
        .metadata()
        .location()
        .replace("file://", "");
    let metadata = Path::new(&location).join("metadata");
    let (race, mut tasks) = (Arc::new(Race::default()), JoinSet::new());
    for (client, server) in (0..).zip([&steady, &victim, &victim]) {
        let writer = server.client().await.writer(&name).await.unwrap();
        tasks.spawn(race.clone().ours(client, writer, judge.clone()));
    }
    let racers = [(3, &steady), (4, &victim)];
    let mut racers = racers.map(|(client, server)| race.pyiceberg(client, &server.uri, &mut tasks));

    let (mut crashes, began) = (0, Instant::now());
    while crashes < CRASHES || (0..5).any(|client| race.acknowledged(client) < ROWS) {
        assert!(tasks.try_join_next().is_none(), "a client has stopped");
        assert!(began.elapsed().as_secs() < 600, "a client never wins");
        block_in_place(|| wait_for_a_commit(&metadata));
        block_in_place(|| victim.crash());
        crashes += 1;
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..400))).await;
    }
    race.is_over.store(true, SeqCst);
    racers.iter_mut().for_each(|racer| drop(racer.stdin.take()));
    tasks.join_all().await;
    assert!(
        racers
            .iter_mut()
            .all(|racer| racer.wait().unwrap().success())
    );

    let table = judge.load().await.unwrap();
    let at = json!({"metadata": table.metadata_location(), "branch": "main", "where": "true"});
    let mut copies = HashMap::<i64, usize>::new();
    for (id, ..) in crate::python::run::<Vec<Row>>("read_pyiceberg", at) {
        *copies.entry(id).or_default() += 1;
    }
    let outcomes = race.outcomes.lock();
    let mut tally = std::collections::BTreeMap::<_, usize>::new();
    for (id, outcome) in &*outcomes {
        let found = copies.remove(id).unwrap_or(0);
        let allowed = match outcome {
            Outcome::Acknowledged => 1..=1,
            Outcome::Refused => 0..=0,
            Outcome::Unknown => 0..=1,
        };
        assert!(
            allowed.contains(&found),
            "{id} was {outcome:?}, and is there {found} times"
        );
        *tally
            .entry(format!("client {}: {outcome:?}, there {found}", id / IDS))
            .or_default() += 1;
    }
    assert!(copies.is_empty(), "nobody appended {copies:?}");
    println!("{crashes} crashes: {tally:#?}");
}
