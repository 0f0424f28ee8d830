//! `cargo xtask lint`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;

use crate::build::Build;
use crate::process::{run, run_all, run_steps};
use crate::workspace::{OUTSIDE_MANIFESTS, SQLITE, SQLITE_MANIFEST, Workspace, files_under};
use crate::{api, dependencies, install, manifests};

pub(crate) const DENY_WARNINGS: [&str; 3] = ["--", "-D", "warnings"];

/// The packages whose users choose features, and the features left to `release-check`: those only
/// turn on a feature that is checked in another of these packages, or would build Iceberg again.
const FEATURED: &[(&str, &[&str])] = &[
    ("storage-object-store", &[]),
    ("storage-opendal", &[]),
    ("storage-bundle", &["default", "http", "sftp", "webdav"]),
    (
        "storage-cli",
        &[
            "default", "azure", "gcs", "s3", "http", "iceberg", "sftp", "webdav",
        ],
    ),
];

/// Which checks to run, and on what.
#[derive(Debug, clap::Args)]
pub(crate) struct Selection {
    /// The checks to run [default: all].
    checks: Vec<Check>,
    /// Gives `clippy` and `docs` only this package. May be repeated.
    #[arg(short, long = "package", value_name = "NAME")]
    packages: Vec<String>,
}

/// In the order of their cost.
#[derive(Debug, Clone, Copy, ValueEnum)]
enum Check {
    /// Each published crate's metadata, README and licence file, and the minimum Rust version.
    Manifests,
    /// rustfmt.
    Format,
    /// actionlint on the GitHub workflows.
    Workflows,
    /// Dependencies that no code uses.
    Unused,
    /// What each feature may and may not pull in.
    Dependencies,
    /// The dependencies' licences and sources.
    Licences,
    /// ruff, and mypy outside tests.
    Python,
    /// clippy on every target, with warnings denied.
    Clippy,
    /// rustdoc, with warnings denied, and the public API against its listings.
    Docs,
    /// The default members that have features, with none and with each alone.
    Features,
}

pub(crate) fn run_checks(workspace: &Workspace, selection: &Selection) -> Result<()> {
    let names = &selection.packages;
    let build = Build::new(workspace, names)?;
    run_steps(&selection.checks, |check| match check {
        Check::Manifests => manifests::check(workspace),
        Check::Format => format(workspace),
        Check::Workflows => {
            run(Command::new(install::actionlint(workspace)?).current_dir(&workspace.root))
        }
        Check::Unused => unused(workspace),
        Check::Dependencies => dependencies::check(workspace),
        Check::Licences => licences(workspace),
        Check::Python => python(workspace),
        Check::Clippy => {
            let has_sqlite = names.is_empty() || names.iter().any(|name| name == SQLITE);
            let members = (!build.packages.is_empty()).then(|| clippy(&build));
            let sqlite = has_sqlite.then(|| clippy_outside(workspace, SQLITE_MANIFEST));
            run_all(members.into_iter().chain(sqlite))
        }
        Check::Docs => api::check(workspace, &build),
        Check::Features => features(workspace),
    })
}

fn format(workspace: &Workspace) -> Result<()> {
    let outside = OUTSIDE_MANIFESTS.map(|manifest| vec!["--manifest-path", manifest]);
    run_all([vec!["--all"]].into_iter().chain(outside).map(|scope| {
        let mut command = workspace.cargo("fmt");
        command.args(scope).arg("--check");
        command
    }))
}

pub(crate) fn clippy(build: &Build) -> Command {
    let mut command = build.cargo("clippy");
    command.args(["--locked", "--all-targets", "--keep-going"]);
    command.args(DENY_WARNINGS);
    command
}

pub(crate) fn clippy_outside(workspace: &Workspace, manifest: &str) -> Command {
    let mut command = workspace.cargo("clippy");
    command.args(["--manifest-path", manifest, "--all-features"]);
    command.args(["--all-targets", "--keep-going"]);
    command.args(DENY_WARNINGS);
    command
}

fn features(workspace: &Workspace) -> Result<()> {
    let mut commands = Vec::new();
    for &(name, forwarded) in FEATURED {
        let own = workspace.package(name)?.public_features();
        for feature in std::iter::once("").chain(own.filter(|f| !forwarded.contains(f))) {
            let mut command = workspace.cargo("check");
            command.args(["--package", name, "--no-default-features"]);
            command.args(["--features", feature]);
            commands.push(command);
        }
    }
    run_all(commands)
}

pub(crate) fn unused(workspace: &Workspace) -> Result<()> {
    let mut machete = Command::new(install::machete(workspace)?);
    // With this set, it takes its first argument for the name of a Cargo subcommand.
    machete.env_remove("CARGO").current_dir(&workspace.root);
    run(machete.args(["--skip-target-dir", "crates", "xtask"]))
}

/// Advisories are left out: they need the network, and change when the code does not.
pub(crate) fn licences(workspace: &Workspace) -> Result<()> {
    let mut deny = Command::new(install::deny(workspace)?);
    deny.args([
        "--locked",
        "--workspace",
        "check",
        "--config",
        ".cargo/deny.toml",
    ]);
    run(deny
        .args(["licenses", "sources"])
        .current_dir(&workspace.root))
}

fn python(workspace: &Workspace) -> Result<()> {
    let interpreter = install::python(workspace)?;
    let mut files = Vec::new();
    for folder in ["crates", "docs", "xtask"] {
        for file in files_under(&workspace.root.join(folder))? {
            if file.extension().is_some_and(|extension| extension == "py") {
                files.push(file.strip_prefix(&workspace.root)?.to_owned());
            }
        }
    }
    let tool = |arguments: &[&str], files: &[PathBuf]| {
        let mut command = Command::new(&interpreter);
        command.arg("-m").args(arguments).args(files);
        command.current_dir(&workspace.root);
        command.env("MYPY_CACHE_DIR", workspace.tools().join("mypy-cache"));
        command
    };
    let check = tool(&["ruff", "check", "--no-cache"], &files);
    let format = tool(&["ruff", "format", "--no-cache", "--check"], &files);
    files.retain(|file| file.iter().all(|part| part != "tests"));
    run_all([check, format, tool(&["mypy", "--strict"], &files)])
}
