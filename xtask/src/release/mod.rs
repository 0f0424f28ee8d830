//! `cargo xtask release-check`: what is too heavy for every change.

mod features;
mod outside;
mod packaged;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;

use self::packaged::Packaged;
use crate::build::Build;
use crate::process::{Failures, output, run, run_all, run_steps};
use crate::workspace::{
    BALLISTA, BENCH_MANIFEST, CATALOG, FUZZ_MANIFEST, ICEBERG, SCAN_MANIFEST, Workspace, read,
};
use crate::{api, lint, manifests, test};

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Step {
    /// Metadata, the minimum Rust version, unused dependencies and licences.
    Metadata,
    /// `cargo package` for every published crate.
    Package,
    /// Each packaged default member with no feature, with each alone, and with its defaults.
    Features,
    /// The quickstart as an outside program: from the packages, and from a git URL.
    Quickstart,
    /// The command, installed and run: from the packages, and from a git URL.
    Install,
    /// A release build with link-time optimisation keeps every scheme.
    Lto,
    /// clippy on the benchmark, and its tests.
    Bench,
    /// clippy on the benchmark's DataFusion scans.
    BenchScan,
    /// clippy on the fuzz targets.
    Fuzz,
    /// As `features`, for storage-iceberg and storage-catalog.
    IcebergFeatures,
    /// Iceberg Java, Spark, DuckDB and pyiceberg judge our commits and our catalog server.
    IcebergEngines,
    /// The tests of storage-ballista.
    BallistaTests,
    /// clippy, rustdoc and the public API of storage-ballista.
    BallistaLints,
    /// As `features`, for storage-ballista.
    BallistaFeatures,
}

/// The steps that a change to each folder calls for.
const WATCHED: &[(&str, &[Step])] = &[
    ("crates/dev/bench", &[Step::Bench]),
    ("crates/dev/bench-scan", &[Step::BenchScan]),
    ("crates/dev/fuzz", &[Step::Fuzz]),
    ("crates/storage-catalog/src", &[Step::IcebergEngines]),
    ("crates/storage-iceberg/src", &[Step::IcebergEngines]),
    (
        "crates/storage-iceberg/tests/engines",
        &[Step::IcebergEngines],
    ),
    (
        "crates/storage-ballista",
        &[Step::BallistaLints, Step::BallistaTests],
    ),
];

/// Runs the steps whose folders differ from `commit`. After a break of any public API, each
/// folder gets its first step, which compiles it.
pub(crate) fn check_changed(workspace: &Workspace, commit: &str) -> Result<()> {
    let differs = |options: &[&str], path: &str| {
        let mut git = Command::new("git");
        git.arg("diff").args(options).arg("--end-of-options");
        output(git.args([commit, "--", path]).current_dir(&workspace.root))
    };
    let api = differs(&["--numstat"], "crates/*/public-api.txt")?;
    let has_break = api.lines().any(|row| row.split('\t').nth(1) != Some("0"));
    let mut steps = Vec::new();
    for (folder, own) in WATCHED {
        if !differs(&["--name-only"], folder)?.is_empty() {
            steps.extend(*own);
        } else if has_break {
            steps.push(own[0]);
        }
    }
    steps.dedup();
    if steps.is_empty() {
        eprintln!("no change since {commit} calls for a step");
        return Ok(());
    }
    check(workspace, &steps)
}

pub(crate) fn check(workspace: &Workspace, steps: &[Step]) -> Result<()> {
    let ballista = Build::new(workspace, &[BALLISTA])?;
    let packaged = Packaged::new(workspace);
    run_steps(steps, |step| match step {
        Step::Metadata => all([
            manifests::check(workspace),
            lint::unused(workspace),
            lint::licences(workspace),
        ]),
        Step::Package => packaged.folder().map(drop),
        Step::Features => features::of_default_members(workspace, &packaged),
        Step::Quickstart => outside::quickstart(workspace, &packaged),
        Step::Install => outside::install(workspace, &packaged),
        Step::Lto => outside::lto(workspace, &packaged),
        Step::Bench => {
            let mut tests = workspace.cargo("test");
            tests.args(["--manifest-path", BENCH_MANIFEST]);
            run_all([lint::clippy_outside(workspace, BENCH_MANIFEST), tests])
        }
        Step::BenchScan => run(&mut lint::clippy_outside(workspace, SCAN_MANIFEST)),
        Step::Fuzz => run(&mut lint::clippy_outside(workspace, FUZZ_MANIFEST)),
        Step::IcebergFeatures => {
            let build = Build::usual(workspace);
            let check = |name| features::of_heavy(workspace.package(name)?, &build, &packaged);
            all([ICEBERG, CATALOG].map(check))
        }
        Step::IcebergEngines => test::iceberg_engines(workspace),
        Step::BallistaTests => test::ballista(workspace),
        Step::BallistaLints => all([
            run(&mut lint::clippy(&ballista)),
            api::check(workspace, &ballista),
        ]),
        Step::BallistaFeatures => {
            features::of_heavy(workspace.package(BALLISTA)?, &ballista, &packaged)
        }
    })
}

fn all(results: impl IntoIterator<Item = Result<()>>) -> Result<()> {
    let mut failures = Failures::default();
    results.into_iter().try_for_each(|one| failures.note(one))?;
    failures.finish()
}

/// An empty folder, at the same path in every run, so that Cargo's caches do not pile up.
fn fresh_folder(workspace: &Workspace, name: &str) -> Result<PathBuf> {
    let folder = workspace.target.join("release-check").join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

/// A fresh project with this workspace's locked versions and profiles, so that Cargo can use the
/// dependencies that are built already.
fn fresh_project(workspace: &Workspace, name: &str, manifest: &str) -> Result<PathBuf> {
    let folder = fresh_folder(workspace, name)?;
    let ours = read(&workspace.root.join("Cargo.toml"))?;
    let tables = ours
        .split("\n[")
        .filter(|table| table.starts_with("profile.dev"));
    let profiles: String = tables.map(|table| format!("\n[{table}")).collect();
    fs::write(folder.join("Cargo.toml"), format!("{manifest}\n{profiles}"))?;
    fs::copy(workspace.root.join("Cargo.lock"), folder.join("Cargo.lock"))?;
    Ok(folder)
}
