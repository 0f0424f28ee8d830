//! rustdoc's JSON, from a stable toolchain.
//!
//! The format is unstable, so it takes `RUSTC_BOOTSTRAP`. Build scripts watch that variable, and
//! giving it to Cargo would rebuild most dependencies. Cargo is therefore given this program as
//! its rustdoc, which sets the variable for the real one alone.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::Result;

use crate::build::Build;
use crate::process::run;
use crate::workspace::{Package, Workspace};

const REAL_RUSTDOC: &str = "XTASK_REAL_RUSTDOC";

pub(super) fn document(workspace: &Workspace, build: &Build, lints: &str) -> Result<()> {
    if !build.has_library() {
        return Ok(());
    }
    for package in &build.packages {
        // Cargo takes a crate's docs to be fresh while its page is there, whatever became of the JSON.
        let json = json_of(workspace, package);
        let _ = fs::remove_file(json.with_extension("").join("index.html"));
        let _ = fs::remove_file(json);
    }
    let mut cargo = build.cargo("doc");
    // Examples bring in the features of the dev-dependencies, with which clippy has checked all.
    cargo.args(["--no-deps", "--keep-going", "--lib", "--examples"]);
    run(cargo
        .env("RUSTDOCFLAGS", lints)
        .env("RUSTDOC", env::current_exe()?)
        .env(REAL_RUSTDOC, real()))
}

pub(super) fn json_of(workspace: &Workspace, package: &Package) -> PathBuf {
    let name = package.name.replace('-', "_");
    workspace.target.join(format!("doc/{name}.json"))
}

/// If Cargo started this program as rustdoc, runs the real one.
pub(crate) fn stand_in_for_rustdoc() -> Option<ExitCode> {
    let mut rustdoc = for_json(env::var_os(REAL_RUSTDOC)?);
    let status = rustdoc.args(env::args_os().skip(1)).status();
    let status = status.inspect_err(|error| eprintln!("cannot start rustdoc: {error}"));
    Some(match status.is_ok_and(|status| status.success()) {
        true => ExitCode::SUCCESS,
        false => ExitCode::FAILURE,
    })
}

pub(super) fn real() -> OsString {
    env::var_os("RUSTDOC").unwrap_or_else(|| "rustdoc".into())
}

pub(super) fn for_json(rustdoc: OsString) -> Command {
    let mut command = Command::new(rustdoc);
    command.args(["-Zunstable-options", "--output-format=json"]);
    command.env("RUSTC_BOOTSTRAP", "1");
    command
}
