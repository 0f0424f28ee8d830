//! The project's own tasks: `cargo xtask --help` lists them, and `docs/testing.md` explains them.

mod api;
mod build;
mod dependencies;
mod environment;
mod install;
mod launch;
mod lint;
mod manifests;
mod process;
mod quickstart;
mod release;
mod servers;
mod test;
mod workspace;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::workspace::Workspace;

#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Installs and starts the servers, and runs the tests and the quickstart.
    Test(test::Selection),
    /// Checks formatting, manifests, dependencies, lints, docs and the public API.
    Lint(lint::Selection),
    /// Writes the listings of the public API, to accept additions to it.
    AcceptApi {
        /// Only this package's listing. May be repeated [default: all, which checks DataFusion].
        #[arg(short, long = "package", value_name = "NAME")]
        packages: Vec<String>,
        /// Also accepts changes that break a promise.
        #[arg(long)]
        allow_breaks: bool,
    },
    /// Runs the checks that are too heavy for every change.
    ReleaseCheck {
        /// The steps to run [default: all].
        steps: Vec<release::Step>,
        /// Runs only the steps for code that `lint` and `test` do not cover, and only where that
        /// code has changed since this commit.
        #[arg(long, value_name = "COMMIT", conflicts_with = "steps")]
        changed_since: Option<String>,
    },
    /// Runs the seeded fault simulations for longer than the tests do.
    Simulate {
        /// How many seeds to try on conditional writes. Commits get a fiftieth as many, and
        /// Iceberg a thousandth.
        #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(1..))]
        seeds: u64,
        /// The seed to start at, for replaying a failure.
        #[arg(long, default_value_t = 0)]
        first_seed: u64,
    },
    /// Builds the benchmark in release mode, and runs it.
    #[command(disable_help_flag = true)]
    Bench {
        /// The benchmark's own arguments.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Starts the test servers, prints their environment for a shell, and waits for Ctrl-C.
    Servers {
        /// The servers to start [default: all].
        servers: Vec<servers::Kind>,
    },
}

fn main() -> ExitCode {
    if let Some(exit_code) = api::stand_in_for_rustdoc() {
        return exit_code;
    }
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<()> {
    process::catch_interrupts()?;
    let workspace = Workspace::load()?;
    match task {
        Task::Test(selection) => test::test(&workspace, &selection),
        Task::Lint(selection) => lint::run_checks(&workspace, &selection),
        Task::AcceptApi {
            packages,
            allow_breaks,
        } => api::accept(&workspace, &packages, allow_breaks),
        Task::ReleaseCheck {
            changed_since: Some(commit),
            ..
        } => release::check_changed(&workspace, &commit),
        Task::ReleaseCheck { steps, .. } => release::check(&workspace, &steps),
        Task::Simulate { seeds, first_seed } => launch::simulate(&workspace, seeds, first_seed),
        Task::Bench { arguments } => launch::bench(&workspace, &arguments),
        Task::Servers { servers } => launch::servers(&workspace, &servers),
    }
}
