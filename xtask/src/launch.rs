//! The tasks that only start something else.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::build::Build;
use crate::environment::Environment;
use crate::install;
use crate::process::{Failures, is_interrupted, output, pause, run};
use crate::servers::{Kind, Servers};
use crate::workspace::{BENCH_MANIFEST, SCAN_MANIFEST, Workspace};

/// The packages with a simulation, and about how much one seed of each costs.
const SIMULATIONS: &[(&str, u64)] = &[
    ("storage-testkit", 1),
    ("storage-commit", 50),
    ("storage-iceberg", 1000),
];
const SIMULATION_TEST: &str = "simulation::seeds";

pub(crate) fn simulate(workspace: &Workspace, seeds: u64, first_seed: u64) -> Result<()> {
    let mut failures = Failures::default();
    for &(package, cost) in SIMULATIONS {
        let build = Build::new(workspace, &[package])?;
        let simulation = |flag| {
            let mut cargo = build.cargo("test");
            cargo.args(["--test", "it", "--", "--exact", SIMULATION_TEST, flag]);
            cargo
        };
        // A name that matches no test would pass.
        let listed = output(&mut simulation("--list"))?;
        ensure!(
            listed.contains(SIMULATION_TEST),
            "{package} has no test `{SIMULATION_TEST}`"
        );
        failures.note(run(simulation("--nocapture")
            .env("STORAGE_SIM_SEEDS", seeds.div_ceil(cost).to_string())
            .env("STORAGE_SIM_FIRST_SEED", first_seed.to_string())))?;
    }
    failures.finish()
}

pub(crate) fn bench(workspace: &Workspace, arguments: &[OsString]) -> Result<()> {
    let mut cargo = workspace.cargo("run");
    cargo.args(["--release", "--manifest-path", BENCH_MANIFEST, "--"]);
    cargo.env("STORAGE_BENCH_MINIO", install::minio(workspace)?);
    cargo.env("STORAGE_BENCH_RCLONE", install::rclone(workspace)?);
    cargo.env("STORAGE_BENCH_S5CMD", install::s5cmd(workspace)?);
    if may_scan(arguments) {
        let mut build = workspace.cargo("build");
        run(build.args(["--release", "--manifest-path", SCAN_MANIFEST]))?;
    }
    let scan = workspace.target.join("release/storage-bench-scan");
    cargo.env("STORAGE_BENCH_SCAN", scan);
    run(Environment::without_clouds(&workspace.tools()).apply(cargo.args(arguments)))
}

/// Whether the benchmark's `arguments` leave its `scan-*` rows in, which build DataFusion.
fn may_scan(arguments: &[OsString]) -> bool {
    let has = |text| {
        arguments
            .iter()
            .any(|it| it.to_string_lossy().contains(text))
    };
    has("scan")
        || !["--row", "--list", "--help", "--report-only"]
            .into_iter()
            .any(has)
}

pub(crate) fn servers(workspace: &Workspace, kinds: &[Kind]) -> Result<()> {
    let all = Kind::value_variants();
    let mut servers = Servers::start(workspace, if kinds.is_empty() { all } else { kinds })?;
    print!("{}", servers.environment.to_shell());
    eprintln!("Set these variables where you run the tests. Ctrl-C stops the servers.");
    while pause().is_ok() {
        // Ctrl-C reaches the servers too, and one may be quicker to notice.
        if let Err(stopped) = servers.check()
            && !is_interrupted()
        {
            return Err(stopped);
        }
    }
    Ok(())
}
