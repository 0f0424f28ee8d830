//! Processes write rows to one table, lose replies and crash. The rows at the end must be those of
//! the commits that landed, replayed one after another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use fastrand::Rng;
use futures::future::join_all;
use iceberg::expr::{Predicate, Reference};
use iceberg::spec::{
    Datum, FormatVersion, NestedField, PrimitiveType, Schema, Transform, UnboundPartitionSpec,
};
use iceberg::table::Table;
use iceberg::{Catalog, TableCreation};
use storage_iceberg::{Isolation, TableWriter, WritableCatalog, WriteError, WriteResult};
use storage_testkit::{Fault, Faults, Script};
use tokio::time::{sleep, timeout};

use crate::tables::{db, named};
use crate::warehouse::Warehouse;

const COLUMNS: [&str; 3] = ["id", "day", "count"];
type Row = [i64; 3];

#[derive(Debug, Clone)]
enum Job {
    Append(Vec<Row>),
    Upsert(Row),
    Delete {
        id: i64,
    },
    Overwrite(Row),
    /// Reads a day, and writes it back with each count one higher.
    Increment {
        day: i64,
    },
    Compact,
}

impl Job {
    fn random(rng: &mut Rng) -> Self {
        let mut row = || [rng.i64(0..6), rng.i64(0..2), rng.i64(0..1000) * 100];
        let (first, second) = (row(), row());
        match rng.u8(..10) {
            0..3 => Self::Append(vec![first, second]),
            3 | 4 => Self::Upsert(first),
            5 => Self::Delete { id: first[0] },
            6 => Self::Overwrite(first),
            7 | 8 => Self::Increment { day: first[1] },
            _ => Self::Compact,
        }
    }

    fn replay(&self, rows: &mut Vec<Row>) {
        match *self {
            Self::Append(ref new) => rows.extend(new),
            Self::Upsert(new) => {
                rows.retain(|row| row[0] != new[0]);
                rows.push(new);
            }
            Self::Delete { id } => rows.retain(|row| row[0] != id),
            Self::Overwrite(new) => {
                rows.retain(|row| row[1] != new[1]);
                rows.push(new);
            }
            Self::Increment { day } => {
                let own = rows.iter_mut().filter(|row| row[1] == day);
                own.for_each(|row| row[2] += 1);
            }
            Self::Compact => {}
        }
    }

    /// Gives the job's snapshot.
    async fn run(&self, writer: &TableWriter, key: &str) -> WriteResult<Option<i64>> {
        let keyed = writer.key(key);
        let committed = match *self {
            Self::Append(ref rows) => keyed.append(batch(rows)).await,
            Self::Upsert(row) => keyed.upsert(&["id"], batch(&[row])).await,
            Self::Delete { id } => keyed.delete(equal("id", id)).await,
            Self::Overwrite(row) => keyed.overwrite_partitions(batch(&[row])).await,
            Self::Increment { day } => {
                let table = writer.load().await?;
                let mut rows = rows_of(&table).await?;
                rows.retain(|row| row[1] == day);
                self.replay(&mut rows);
                let read = keyed.read_snapshot(table.metadata().current_snapshot_id().unwrap());
                read.overwrite(equal("day", day), batch(&rows)).await
            }
            Self::Compact => return writer.compact().await.map(|_| None),
        };
        Ok(committed?.snapshot_id)
    }
}

fn equal(column: &str, value: i64) -> Predicate {
    Reference::new(column).equal_to(Datum::long(value))
}

fn batch(rows: &[Row]) -> RecordBatch {
    let column = |at: usize| Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row[at])));
    RecordBatch::try_from_iter((0..3).map(|at| (COLUMNS[at], column(at) as ArrayRef))).unwrap()
}

async fn rows_of(table: &Table) -> iceberg::Result<Vec<Row>> {
    let mut rows = Vec::new();
    for batch in crate::tables::scan(table).await? {
        let value = |column, row| batch.column(column).as_primitive::<Int64Type>().value(row);
        rows.extend((0..batch.num_rows()).map(|row| [0, 1, 2].map(|column| value(column, row))));
    }
    rows.sort_unstable();
    Ok(rows)
}

/// What a process was told of a job.
#[derive(Debug, PartialEq)]
enum Told {
    Committed(Option<i64>),
    Refused,
    /// An earlier try ended in a crash, or in doubt.
    Nothing,
}

async fn start(warehouse: &Warehouse, seed: u64) -> (TableWriter, Faults) {
    let (catalog, faults) = warehouse.faulty_by(Faults::new(seed), &[]).await;
    let writer = catalog.writer(&named("t")).await.unwrap();
    let faults = faults.max_delay(Duration::from_millis(200));
    (writer, faults.with_all(0.03).with(Fault::Delay, 0.8))
}

/// After a crash, the process starts again and repeats its job with the same key.
async fn process(warehouse: &Warehouse, seed: u64, level: Isolation) -> Vec<(String, Job, Told)> {
    let (mut rng, mut jobs) = (Rng::with_seed(seed), Vec::new());
    let (mut writer, mut faults) = start(warehouse, seed).await;
    for number in 0..5 {
        let (key, job) = (format!("{seed}/{number}"), Job::random(&mut rng));
        let mut if_refused = Told::Refused;
        let told = loop {
            let life = Duration::from_millis(if rng.u8(..4) == 0 {
                rng.u64(..1500)
            } else {
                1 << 30
            });
            match timeout(life, job.run(&writer.isolation(level), &key)).await {
                Ok(Ok(snapshot_id)) => break Told::Committed(snapshot_id),
                Ok(Err(WriteError::Conflict(_) | WriteError::Failed(_))) => break if_refused,
                _ => if_refused = Told::Nothing,
            }
            faults.script(Script::new(Fault::FailBefore).always());
            (writer, faults) = start(warehouse, rng.u64(..)).await;
        };
        jobs.push((key, job, told));
    }
    jobs
}

/// Gives the table's rows, those of the replay, and how many jobs landed.
async fn simulate(seed: u64, level: Isolation) -> (Vec<Row>, Vec<Row>, usize) {
    let warehouse = Warehouse::new().await;
    let column =
        |at: usize| NestedField::required(at as i32 + 1, COLUMNS[at], PrimitiveType::Long.into());
    let schema = Schema::builder().with_fields([0, 1, 2].map(|at| column(at).into()));
    let spec = UnboundPartitionSpec::builder().add_partition_field(2, "day", Transform::Identity);
    let mode = if seed.is_multiple_of(3) {
        "copy-on-write"
    } else {
        "merge-on-read"
    };
    let modes = ["delete", "update", "merge"].map(|c| (format!("write.{c}.mode"), mode.to_owned()));
    let creation = TableCreation::builder()
        .name("t".into())
        .schema(schema.build().unwrap())
        .partition_spec(spec.unwrap().build())
        .format_version([FormatVersion::V2, FormatVersion::V3][seed as usize % 2])
        .properties(
            modes
                .into_iter()
                .chain([("commit.manifest.min-count-to-merge".into(), "5".into())]),
        )
        .build();
    warehouse
        .catalog
        .create_table(&db(), creation)
        .await
        .unwrap();
    let judge = warehouse.catalog.writer(&named("t")).await.unwrap();
    let mut replayed = vec![[0, 0, 0], [1, 0, 0], [2, 1, 0], [3, 1, 0]];
    judge.append(batch(&replayed)).await.unwrap();

    let processes = (0..4).map(|number| process(&warehouse, seed * 4 + number, level));
    let jobs = join_all(processes).await;
    // What the dead have sent arrives.
    sleep(Duration::from_secs(60)).await;
    let table = judge.load().await.unwrap();
    let order = table
        .metadata()
        .snapshots()
        .map(|s| (s.snapshot_id(), s.sequence_number()));
    let (order, mut landed) = (HashMap::<_, _>::from_iter(order), Vec::new());
    for (key, job, told) in jobs.into_iter().flatten() {
        let probe = judge.key(&key).commit(&table, []).await.unwrap();
        let snapshot_id = probe.snapshot_id.filter(|_| probe.was_repeated);
        match told {
            Told::Committed(id) => assert_eq!(snapshot_id, id, "seed {seed}: {job:?}"),
            Told::Refused => assert_eq!(snapshot_id, None, "seed {seed}: {job:?}"),
            Told::Nothing => {}
        }
        landed.extend(snapshot_id.map(|id| (order[&id], job)));
    }
    landed.sort_by_key(|(number, _)| *number);
    landed.iter().for_each(|(_, job)| job.replay(&mut replayed));
    replayed.sort_unstable();
    (rows_of(&table).await.unwrap(), replayed, landed.len())
}

#[tokio::test(start_paused = true)]
async fn seeds() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, count) = (
        number("STORAGE_SIM_FIRST_SEED", 0),
        number("STORAGE_SIM_SEEDS", 6),
    );
    for seed in first..first + count {
        let (rows, replayed, landed) = simulate(seed, Isolation::Serializable).await;
        assert_eq!(rows, replayed, "seed {seed}");
        assert!(landed >= 5, "seed {seed}: only {landed} jobs landed");
    }
}

/// Snapshot isolation is the same commit without the check for added data.
#[tokio::test(start_paused = true)]
async fn the_replay_differs_without_a_check() {
    for seed in 0..40 {
        let (rows, replayed, _) = simulate(seed, Isolation::Snapshot).await;
        if rows != replayed {
            return;
        }
    }
    panic!("no seed shows a lost update");
}
