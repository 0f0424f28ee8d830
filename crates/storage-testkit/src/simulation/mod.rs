//! Writers and readers under seeded faults.

mod readers;

use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use futures::future::BoxFuture;
use storage_io::{Capability, IntoLocation, Layer, Location, Result, Storage, StorageBuilder};

use crate::race::{Track, run_writers};
use crate::{Claims, Fault, Faults, RaceSummary, Violation, scratch};

const STALL_TIMEOUT: Duration = Duration::from_secs(2);
/// Far more than the retries of all calls can take.
const PATIENCE: Duration = Duration::from_secs(3600);

/// Runs one seed of the simulation on the store at `prefix`.
///
/// The seed picks the faults, the handle's limits and the workload. Conditional writers race on one
/// key under the rules of [`race()`](crate::race()), and some are cancelled. Then readers read an
/// object while it is replaced, and must each get the bytes of one version.
///
/// Run it on a paused clock with one thread: it then takes milliseconds, and repeats exactly on a
/// store that does no real I/O.
///
/// From 2 to 8 writers use single writes, uploads and equal bytes, and settle cancelled writes by
/// id. Three readers use ranges, streams and seeks, which are cut, hedged and split. The seed also
/// picks the number of attempts, and whether the store counts as remote.
pub fn simulate(storage: &Storage, prefix: impl IntoLocation, seed: u64) -> Simulation {
    Simulation {
        storage: storage.clone(),
        prefix: prefix.to_location(),
        seed,
        above_faults: Vec::new(),
    }
}

type AddLayer = Box<dyn FnOnce(StorageBuilder) -> StorageBuilder + Send>;

/// A run of [`simulate`]. Await it for the verdict.
#[must_use = "the simulation runs when this is awaited"]
pub struct Simulation {
    storage: Storage,
    prefix: Result<Location>,
    seed: u64,
    above_faults: Vec<AddLayer>,
}

/// What a sound run went through.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SimulationSummary {
    /// What the conditional writers were told.
    pub writes: RaceSummary,
    /// Reads that ended well, and were checked.
    pub reads: u64,
    /// Of those, the ones large enough to be split.
    pub split_reads: u64,
    /// Reads that ended in an error, whose bytes up to there were checked.
    pub failed_reads: u64,
    /// Requests that the handle hedged.
    pub hedges: u64,
    /// Faults that struck.
    pub faults: u64,
}

impl Simulation {
    /// Puts `layer` between the faults and the handle. The layers of the given handle are below
    /// the faults.
    pub fn layer(mut self, layer: impl Layer) -> Self {
        self.above_faults
            .push(Box::new(|builder| builder.layer(layer)));
        self
    }

    async fn run(self) -> Result<SimulationSummary, Violation> {
        let mut rng = Rng::with_seed(self.seed);
        let folder = scratch::folder_in(&self.prefix?);
        let faults = random_faults(&mut rng);
        let is_remote = rng.bool();
        let mut builder = scratch::with_small_parts(&self.storage, &folder)
            .jitter_seed(rng.u64(..))
            .property("io.max-connections", ["1", "3", "64", "64"][rng.usize(..4)])
            .property("io.max-bytes-in-flight", ["2MiB", "256MiB"][rng.usize(..2)])
            .property(
                "retry.max-attempts",
                [1, 2, 3, 5, 10][rng.usize(..5)].to_string(),
            )
            .property("io.stall-timeout", format!("{}s", STALL_TIMEOUT.as_secs()));
        if is_remote {
            builder = builder.layer(Claims::new().with(Capability::Remote));
        }
        let add = |builder, add_layer: AddLayer| add_layer(builder);
        let storage = self
            .above_faults
            .into_iter()
            .fold(builder.layer(faults.clone()), add)
            .build()?;

        let work = writers_then_readers(&storage, &folder, &faults, is_remote, rng);
        let result = tokio::time::timeout(PATIENCE, work).await;
        calm(&faults).await;
        let written = vec![folder.join("head"), folder.join("data")];
        let removed = scratch::remove(&storage, &folder, written).await;

        let mut summary = result.map_err(|_| Violation::new("a call hangs"))??;
        removed?;
        summary.hedges = storage.metrics().total().hedges;
        summary.faults = faults.injected().len() as u64;
        Ok(summary)
    }
}

/// Each run leaves some faults out and leans on others, which finds more than an even mix.
fn random_faults(rng: &mut Rng) -> Faults {
    // The longest delay outlasts the stall timeout.
    let max_delay = [STALL_TIMEOUT / 20, STALL_TIMEOUT / 2, STALL_TIMEOUT * 2][rng.usize(..3)];
    let faults = Faults::new(rng.u64(..)).max_delay(max_delay);
    let add = |faults: Faults, &fault| faults.with(fault, [0.0, 0.03, 0.15][rng.usize(..3)]);
    Fault::ALL.iter().fold(faults, add)
}

async fn calm(faults: &Faults) {
    faults.set_enabled(false);
    faults.drain().await;
}

async fn writers_then_readers(
    storage: &Storage,
    folder: &Location,
    faults: &Faults,
    is_remote: bool,
    mut rng: Rng,
) -> Result<SimulationSummary, Violation> {
    let has_attributes = storage.capabilities(folder)?.has(Capability::Attributes);
    let track = Track {
        storage: storage.clone(),
        at: folder.join("head"),
        writes: rng.usize(1..=4),
        uploads_from: Some(rng.usize(..2)).filter(|_| rng.u8(..3) == 0),
        equal_bytes: rng.bool() && has_attributes,
        longest_pause: Duration::from_millis([5, 100, 1000][rng.usize(..3)]),
        cancel_chance: 0.1,
    };
    let mut summary = SimulationSummary::default();
    let mut history = run_writers(&track, rng.usize(2..=8), rng.u64(..)).await?;
    calm(faults).await;
    history.judge(&track, storage, &mut summary.writes).await?;

    let at = folder.join("data");
    readers::run(storage, &at, faults, is_remote, &mut rng, &mut summary).await?;
    Ok(summary)
}

impl IntoFuture for Simulation {
    type Output = Result<SimulationSummary, Violation>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let seed = self.seed;
        Box::pin(async move {
            self.run()
                .await
                .map_err(|violation| violation.with_seed(seed))
        })
    }
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation")
            .field("prefix", &self.prefix)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}
