//! Which packages are built together.

use std::process::Command;

use anyhow::Result;

use crate::workspace::{BALLISTA, Package, SQLITE, Workspace};

/// The packages of a build, with all their features. Every task uses the same ones, so that
/// nothing is compiled twice.
pub(crate) struct Build<'a> {
    workspace: &'a Workspace,
    pub(crate) packages: Vec<&'a Package>,
}

impl<'a> Build<'a> {
    /// The build of the members among `names`, or with no names [the usual one](Self::usual).
    pub(crate) fn new(workspace: &'a Workspace, names: &[impl AsRef<str>]) -> Result<Self> {
        if names.is_empty() {
            return Ok(Self::usual(workspace));
        }
        let members = names.iter().map(AsRef::as_ref).filter(|&n| n != SQLITE);
        let packages = members.map(|name| workspace.package(name));
        Ok(Self {
            workspace,
            packages: packages.collect::<Result<_>>()?,
        })
    }

    /// Every member but Ballista, which builds DataFusion.
    pub(crate) fn usual(workspace: &'a Workspace) -> Self {
        let members = workspace.packages.iter();
        Self {
            workspace,
            packages: members.filter(|p| p.name != BALLISTA).collect(),
        }
    }

    pub(crate) fn cargo(&self, subcommand: &str) -> Command {
        self.select(self.workspace.cargo(subcommand))
    }

    /// Adds the packages and features to a `command` that takes Cargo's options.
    pub(crate) fn select(&self, mut command: Command) -> Command {
        command.args(self.packages.iter().flat_map(|p| ["--package", &p.name]));
        command.arg("--all-features");
        command
    }

    pub(crate) fn has_library(&self) -> bool {
        let mut targets = self.packages.iter().flat_map(|package| &package.targets);
        targets.any(|target| target.is("lib"))
    }
}
