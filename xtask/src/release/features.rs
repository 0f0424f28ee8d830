//! Each packaged crate builds with no feature, with each feature alone, and with its defaults.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::Result;

use super::packaged::{ANCHOR, Packaged};
use crate::build::Build;
use crate::lint::DENY_WARNINGS;
use crate::process::{output, run_all};
use crate::workspace::{Package, Workspace};

pub(super) fn of_default_members(workspace: &Workspace, packaged: &Packaged) -> Result<()> {
    let mut commands = Vec::new();
    for package in workspace.published().filter(|package| !package.is_heavy()) {
        commands.extend(each_alone(package, packaged, &[])?);
    }
    run_all(commands)
}

/// Varies our own features only. Other crates keep the features that they have in `build`, as each
/// change there would check Arrow and DataFusion again.
pub(super) fn of_heavy(package: &Package, build: &Build, packaged: &Packaged) -> Result<()> {
    let mut tree = build.cargo("tree");
    tree.args(["--edges=normal,dev,no-proc-macro", "--prefix=none"]);
    packaged.set_anchor(&pins(&output(tree.arg("--format={p}|{f}|"))?))?;
    run_all(each_alone(package, packaged, &["--package", ANCHOR])?)
}

fn each_alone(package: &Package, packaged: &Packaged, beside: &[&str]) -> Result<Vec<Command>> {
    let name = &package.name;
    let features = package.public_features().map(|f| format!("{name}/{f}"));
    let check = |feature: String| {
        let mut command = packaged.cargo("clippy")?;
        command.args(["--package", name]).args(beside);
        command.args(["--no-default-features", "--features", &feature]);
        command.args(DENY_WARNINGS);
        Ok(command)
    };
    [String::new()]
        .into_iter()
        .chain(features)
        .map(check)
        .collect()
}

/// A dependency on each third-party crate in `tree`, with the very features that it has there.
fn pins(tree: &str) -> String {
    let crates: BTreeSet<_> = tree.lines().filter_map(third_party).collect();
    let pin = |(index, (name, version, features)): (usize, (&str, &str, &str))| {
        let features: Vec<_> = features.split_terminator(',').collect();
        format!(
            "pin{index} = {{ package = \"{name}\", version = \"={version}\", \
             default-features = false, features = {features:?} }}\n"
        )
    };
    crates.into_iter().enumerate().map(pin).collect()
}

fn third_party(line: &str) -> Option<(&str, &str, &str)> {
    let mut fields = line.split('|');
    let (name, version) = fields.next()?.split_once(" v")?;
    // One of ours has its path after its version.
    let version = version.split('+').next().filter(|v| !v.contains(' '))?;
    Some((name, version, fields.next()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pins_each_third_party_crate_once() {
        let tree =
            "ours v0.1.0 (/w)|a|\nzstd v2.0.1+c.1|std,x|\n\nzstd v2.0.1+c.1|std,x| (*)\nb v1.0.0||";
        assert_eq!(
            pins(tree).lines().collect::<Vec<_>>(),
            [
                r#"pin0 = { package = "b", version = "=1.0.0", default-features = false, features = [] }"#,
                r#"pin1 = { package = "zstd", version = "=2.0.1", default-features = false, features = ["std", "x"] }"#,
            ]
        );
    }
}
