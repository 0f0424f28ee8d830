//! The packages of the repository, as Cargo sees them.

use std::collections::BTreeMap;
use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::process;

/// Built apart from the workspace, as a third party's backend would be.
pub(crate) const SQLITE_MANIFEST: &str = "crates/dev/sqlite/Cargo.toml";
/// Built apart from the workspace, since it builds the libraries that it compares us with.
pub(crate) const BENCH_MANIFEST: &str = "crates/dev/bench/Cargo.toml";
/// Built apart from the benchmark, since it builds DataFusion.
pub(crate) const SCAN_MANIFEST: &str = "crates/dev/bench-scan/Cargo.toml";
/// Built apart from the workspace, since it links libFuzzer.
pub(crate) const FUZZ_MANIFEST: &str = "crates/dev/fuzz/Cargo.toml";
pub(crate) const OUTSIDE_MANIFESTS: [&str; 4] = [
    SQLITE_MANIFEST,
    BENCH_MANIFEST,
    SCAN_MANIFEST,
    FUZZ_MANIFEST,
];

pub(crate) const SQLITE: &str = "storage-sqlite";
pub(crate) const ICEBERG: &str = "storage-iceberg";
pub(crate) const CATALOG: &str = "storage-catalog";
pub(crate) const BALLISTA: &str = "storage-ballista";

/// The feature that turns on a crate's own tests, and is no part of its API.
const SERVERS: &str = "servers";

#[derive(Debug, Deserialize)]
pub(crate) struct Workspace {
    #[serde(rename = "workspace_root")]
    pub(crate) root: PathBuf,
    #[serde(rename = "target_directory")]
    pub(crate) target: PathBuf,
    pub(crate) packages: Vec<Package>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) manifest_path: PathBuf,
    pub(crate) description: Option<String>,
    pub(crate) keywords: Vec<String>,
    pub(crate) categories: Vec<String>,
    pub(crate) license: Option<String>,
    pub(crate) rust_version: Option<String>,
    pub(crate) metadata: serde_json::Value,
    pub(crate) dependencies: Vec<Dependency>,
    pub(crate) features: BTreeMap<String, Vec<String>>,
    pub(crate) targets: Vec<Target>,
    /// The registries that it may go to. `None` is any.
    publish: Option<Vec<String>>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Dependency {
    pub(crate) name: String,
    pub(crate) req: String,
    /// `dev` or `build`. `None` is an ordinary one.
    pub(crate) kind: Option<String>,
    pub(crate) path: Option<PathBuf>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Target {
    pub(crate) kind: Vec<String>,
}

impl Workspace {
    pub(crate) fn load() -> Result<Self> {
        // Read at run time: one build folder can serve several checkouts.
        let here = env::var_os("CARGO_MANIFEST_DIR").unwrap_or_else(|| ".".into());
        let mut metadata = run_in(&cargo(), Path::new(&here));
        metadata.args(["metadata", "--no-deps", "--format-version", "1"]);
        if let Some(target) = env::var_os("CARGO_TARGET_DIR").filter(|dir| !dir.is_empty()) {
            metadata.env("CARGO_TARGET_DIR", std::path::absolute(target)?);
        }
        Ok(serde_json::from_str(&process::output(&mut metadata)?)?)
    }

    /// Cargo at the root. Crates outside the workspace get the same build folder.
    pub(crate) fn cargo(&self, subcommand: &str) -> Command {
        let mut command = self.cargo_plugin(&cargo());
        command.arg(subcommand);
        command
    }

    /// A `program` that runs Cargo, set up as [`cargo`](Self::cargo) is.
    pub(crate) fn cargo_plugin(&self, program: &Path) -> Command {
        let mut command = run_in(program, &self.root);
        command.env("CARGO_TARGET_DIR", &self.target);
        command
    }

    pub(crate) fn package(&self, name: &str) -> Result<&Package> {
        let found = self.packages.iter().find(|package| package.name == name);
        found.with_context(|| format!("the workspace has no package `{name}`"))
    }

    pub(crate) fn published(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(|p| p.is_published())
    }

    /// Where servers and linters are installed.
    pub(crate) fn tools(&self) -> PathBuf {
        self.target.join("tools")
    }
}

impl Package {
    pub(crate) fn is_published(&self) -> bool {
        self.publish.as_ref().is_none_or(|to| !to.is_empty())
    }

    /// Whether it is left out of the default build, as its peer takes long to compile.
    pub(crate) fn is_heavy(&self) -> bool {
        [ICEBERG, CATALOG, BALLISTA].contains(&&*self.name)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.manifest_path.parent().unwrap_or(Path::new(""))
    }

    /// The features that users choose from, with `default` if it has one.
    pub(crate) fn public_features(&self) -> impl Iterator<Item = &str> {
        let all = self.features.keys().map(String::as_str);
        all.filter(|feature| *feature != SERVERS)
    }
}

impl Target {
    pub(crate) fn is(&self, kind: &str) -> bool {
        self.kind.iter().any(|own| own == kind)
    }
}

fn cargo() -> PathBuf {
    env::var_os("CARGO").map_or_else(|| "cargo".into(), PathBuf::from)
}

fn run_in(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder);
    // `cargo run` describes xtask in these. Build scripts that watch them (ring's does) would
    // run again each time a build moves between xtask and the shell.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

/// Every file under `folder`, in order, but for those in a build folder.
pub(crate) fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
        let entry = entry?;
        if !entry.file_type()?.is_dir() {
            files.push(entry.path());
        } else if entry.file_name() != "target" {
            files.extend(files_under(&entry.path())?);
        }
    }
    files.sort();
    Ok(files)
}

pub(crate) fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}
