//! `cargo xtask test`.

use std::env::{self, consts::EXE_SUFFIX};
use std::ffi::OsString;
use std::thread;

use anyhow::{Result, anyhow};
use clap::ValueEnum;

use crate::build::Build;
use crate::environment::Environment;
use crate::install::Prerequisite;
use crate::process::{Failures, run};
use crate::servers::{Kind, Servers};
use crate::workspace::{BALLISTA, SQLITE, SQLITE_MANIFEST, Workspace};
use crate::{install, quickstart};

/// Which tests to run.
#[derive(Debug, Default, clap::Args)]
pub(crate) struct Selection {
    /// Only this package's tests. May be repeated [default: all but storage-ballista].
    #[arg(short, long = "package", value_name = "NAME")]
    packages: Vec<String>,
    /// Only tests whose names contain this.
    filter: Option<String>,
    /// Arguments for the test programs, such as `--nocapture`.
    #[arg(last = true)]
    harness: Vec<OsString>,
}

pub(crate) fn test(workspace: &Workspace, selection: &Selection) -> Result<()> {
    let names = &selection.packages;
    let build = Build::new(workspace, names)?;
    let nextest = install::nextest(workspace)?;
    let nextest = || {
        let mut command = workspace.cargo_plugin(&nextest);
        command.args(["nextest", "run"]);
        build.select(command)
    };
    let mut tests = Vec::new();
    let mut servers = thread::scope(|scope| {
        let servers = scope.spawn(|| Servers::start(workspace, Kind::value_variants()));
        if !build.packages.is_empty() {
            run(nextest().arg("--no-run"))?;
            tests.push(nextest());
        }
        servers.join().map_err(|_| anyhow!("no servers started"))?
    })?;
    if build.has_library() {
        let mut doctests = build.cargo("test");
        doctests.args(["--no-fail-fast", "--doc"]);
        tests.push(doctests);
    }
    if names.is_empty() || names.iter().any(|name| name == SQLITE) {
        let mut sqlite = workspace.cargo("test");
        sqlite.args(["--no-fail-fast", "--manifest-path", SQLITE_MANIFEST]);
        tests.push(sqlite);
    }

    let mut failures = Failures::default();
    for mut command in tests {
        let command = command.arg("--").args(&selection.filter);
        let command = command.args(&selection.harness);
        failures.note(run(servers.environment.apply(command)))?;
    }
    if names.is_empty() && selection.filter.is_none() {
        failures.note(quickstart::on_disk_and_s3(build.cargo("build"), &servers))?;
    }
    failures.note(servers.check())?;
    failures.finish()
}

/// The tests in which other engines judge storage-iceberg and the catalog server. They share one
/// process, and so one JVM.
pub(crate) fn iceberg_engines(workspace: &Workspace) -> Result<()> {
    Prerequisite::require([Prerequisite::Python, Prerequisite::Java])?;
    let mut environment = Environment::without_clouds(&workspace.tools());
    environment.set("STORAGE_TEST_PYTHON", install::python(workspace)?);
    let packages = [
        install::iceberg_engines(workspace)?,
        install::pyiceberg_suite(workspace)?,
    ];
    environment.set("PYTHONPATH", env::join_paths(packages)?);
    // With a test in it, the build has the features of the others, and reuses their work.
    run(Build::usual(workspace)
        .cargo("build")
        .args(["--bin", "storage", "--test", "engines"]))?;
    let command = workspace.target.join(format!("debug/storage{EXE_SUFFIX}"));
    environment.set("STORAGE_TEST_COMMAND", command);
    let mut tests = Build::usual(workspace).cargo("test");
    // A test mostly waits for the JVM, so more run at once than a small machine has cores.
    tests.args(["--test", "engines", "--", "--test-threads", "4"]);
    run(environment.apply(&mut tests))
}

pub(crate) fn ballista(workspace: &Workspace) -> Result<()> {
    let selection = Selection {
        packages: vec![BALLISTA.to_owned()],
        ..Selection::default()
    };
    test(workspace, &selection)
}
