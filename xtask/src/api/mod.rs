//! The guard on what a release promises: each published crate's `public-api.txt`.

mod difference;
mod items;
mod package;
mod rustdoc;

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use self::difference::{Difference, Line};
pub(crate) use self::rustdoc::stand_in_for_rustdoc;
use crate::build::Build;
use crate::workspace::{BALLISTA, Package, Workspace, read};

const HEADER: &str = "// What this crate promises. `cargo xtask accept-api` writes this file.\n";

/// Runs rustdoc with warnings denied, and fails if a listing differs from what it found.
pub(crate) fn check(workspace: &Workspace, build: &Build) -> Result<()> {
    let mut changed = listings(workspace, build, "--deny=warnings")?;
    let count = changed.len();
    changed.retain(Listing::report);
    if changed.is_empty() {
        eprintln!("{count} listings of the public API are up to date");
        return Ok(());
    }
    let packages: String = changed.iter().map(|l| format!(" -p {}", l.name)).collect();
    let accept = format!("cargo xtask accept-api{packages}");
    match breaks(&changed) {
        0 => bail!("the public API has grown. To promise that for good, run `{accept}`"),
        count => bail!(
            "the lines marked BREAK ({count}) break a promise. Undo them, and then run \
             `{accept}` for what is left. Only `--allow-breaks` makes it accept a break"
        ),
    }
}

/// Writes every listing, or none.
pub(crate) fn accept(workspace: &Workspace, names: &[String], allow_breaks: bool) -> Result<()> {
    // The builds that CI and `release-check` make, so that their dependencies serve again.
    let builds = match names {
        [] => vec![Build::usual(workspace), Build::new(workspace, &[BALLISTA])?],
        _ => vec![Build::new(workspace, names)?],
    };
    let mut changed = Vec::new();
    for build in &builds {
        changed.extend(listings(workspace, build, "--cap-lints=warn")?);
    }
    changed.retain(Listing::report);
    let breaks = breaks(&changed);
    ensure!(
        breaks == 0 || allow_breaks,
        "nothing was written: the lines marked BREAK ({breaks}) need `--allow-breaks`"
    );
    for listing in &changed {
        fs::write(&listing.path, &listing.text)?;
    }
    eprintln!("wrote {} listings", changed.len());
    Ok(())
}

/// A crate's listing as it is now, and how that differs from the file.
struct Listing {
    name: String,
    path: PathBuf,
    text: String,
    is_new: bool,
    difference: Difference,
}

fn listings(workspace: &Workspace, build: &Build, lints: &str) -> Result<Vec<Listing>> {
    rustdoc::document(workspace, build, lints)?;
    let published = build.packages.iter().filter(|p| p.is_published());
    published
        .map(|package| Listing::of(workspace, package).context(package.name.clone()))
        .collect()
}

fn breaks(listings: &[Listing]) -> usize {
    listings.iter().map(|l| l.difference.breaks.len()).sum()
}

impl Listing {
    fn of(workspace: &Workspace, package: &Package) -> Result<Self> {
        let items = items::lines(&rustdoc::json_of(workspace, package))?;
        let mut lines = package::lines(package, &items)?;
        lines.extend(items);
        let mut seen = HashSet::new();
        lines.retain(|line: &Line| seen.insert(line.text.clone()));

        let path = package.folder().join("public-api.txt");
        let is_new = !path.exists();
        let promised = if is_new { String::new() } else { read(&path)? };
        let text = lines.iter().map(|line| format!("{}\n", line.text));
        Ok(Self {
            name: package.name.clone(),
            path,
            text: HEADER.to_owned() + &text.collect::<String>(),
            is_new,
            difference: Difference::between(&promised, &lines),
        })
    }

    /// Prints the difference, and says whether there is one.
    fn report(&self) -> bool {
        let differs = !self.difference.is_empty();
        if self.is_new {
            eprintln!("{}: there is no listing yet", self.name);
        } else if differs {
            eprint!("{}:\n{}", self.name, self.difference);
        }
        differs
    }
}
