//! `cargo xtask test` and `cargo xtask interop`.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::build::{Build, is_one_build};
use crate::process::{Failures, run};
use crate::quickstart;
use crate::servers::{Kind, Servers};
use crate::workspace::{BALLISTA, ICEBERG, SQLITE, SQLITE_MANIFEST, Workspace};

const TEST_SERVERS: &[Kind] = &[Kind::Moto, Kind::Azurite, Kind::Webdav, Kind::FakeGcs];
const INTEROP_SERVERS: &[Kind] = &[
    Kind::Moto,
    Kind::Azurite,
    Kind::FakeGcs,
    Kind::Minio,
    Kind::Rclone,
    Kind::Seaweedfs,
];

/// Which tests to run.
#[derive(Debug, Default, clap::Args)]
pub(crate) struct Selection {
    /// Only this package's tests. May be repeated.
    #[arg(short, long = "package", value_name = "NAME")]
    packages: Vec<String>,
    /// Only tests whose names contain this.
    filter: Option<String>,
    /// Arguments for the test programs, such as `--nocapture`.
    #[arg(last = true)]
    harness: Vec<OsString>,
}

pub(crate) fn test(workspace: &Workspace, selection: &Selection) -> Result<()> {
    let build = Build::of_task(workspace, &selection.packages)?;
    let mut commands = Vec::new();
    if !build.packages.is_empty() {
        commands.push(build.cargo_test(&build.targets_without_interop()));
    }
    if build.has_library() {
        commands.push(build.cargo_test(&["--doc"]));
    }
    if selection.has(SQLITE) {
        commands.push(sqlite_tests(workspace));
    }
    let servers = Servers::start(workspace, TEST_SERVERS)?;
    selection.run(commands, Some(&build), servers)
}

/// The `interop` targets of the default members, and every test of a heavy package.
pub(crate) fn interop(workspace: &Workspace, selection: &Selection) -> Result<()> {
    let servers = || Servers::start(workspace, INTEROP_SERVERS);
    let mut build = Build::of_task(workspace, &selection.packages)?;
    if selection.packages.is_empty() && is_one_build() {
        // `test` has Iceberg's other tests then. These ones run its example.
        run(build.cargo("build").arg("--examples"))?;
        let tests = build.cargo_test(&build.integration_tests(true));
        return selection.run(vec![tests], None, servers()?);
    }
    let asks_for_ballista = build.packages.iter().any(|p| p.name == BALLISTA);
    build.packages.retain(|package| !package.is_heavy());
    let targets = build.integration_tests(true);
    let mut commands = Vec::new();
    if !targets.is_empty() {
        commands.push(build.cargo_test(&targets));
    }
    for (heavy, is_asked) in [
        (ICEBERG, selection.has(ICEBERG)),
        (BALLISTA, asks_for_ballista),
    ] {
        if is_asked {
            commands.push(Build::new(workspace, &[heavy])?.cargo_test(&[]));
        }
    }
    ensure!(!commands.is_empty(), "these packages have no interop tests");
    selection.run(commands, None, servers()?)
}

pub(crate) fn ballista(workspace: &Workspace) -> Result<()> {
    let mut selection = Selection::default();
    selection.packages.push(BALLISTA.to_owned());
    interop(workspace, &selection)
}

fn sqlite_tests(workspace: &Workspace) -> Command {
    let mut command = workspace.cargo("test");
    command.args(["--no-fail-fast", "--manifest-path", SQLITE_MANIFEST]);
    command
}

impl Selection {
    fn has(&self, package: &str) -> bool {
        self.packages.is_empty() || self.packages.iter().any(|name| name == package)
    }

    /// Runs each `cargo test`, and then the quickstart of `examples` if nothing was left out.
    fn run(
        &self,
        tests: Vec<Command>,
        examples: Option<&Build>,
        mut servers: Servers,
    ) -> Result<()> {
        let mut failures = Failures::default();
        for mut cargo_test in tests {
            cargo_test.arg("--").args(&self.filter).args(&self.harness);
            failures.note(run(servers.environment.apply(&mut cargo_test)))?;
        }
        if let Some(build) = examples
            && self.packages.is_empty()
            && self.filter.is_none()
        {
            failures.note(quickstart::on_disk_and_s3(build.cargo("build"), &servers))?;
        }
        failures.note(servers.check())?;
        failures.finish()
    }
}
