//! What each build must not pull in.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::process::{Failures, output};
use crate::workspace::Workspace;

const HTTP: &[&str] = &["http", "hyper", "rustls", "storage-http"];
/// Without AWS's signer, which Google's uses for external accounts.
const S3: &[&str] = &["storage-s3"];
const GCS: &[&str] = &["storage-gcs", "reqsign-google"];
const AZURE: &[&str] = &["storage-azure", "reqsign-azure-storage"];
const OPENDAL: &[&str] = &["storage-opendal", "opendal"];
const ICEBERG: &[&str] = &["storage-iceberg", "iceberg", "parquet", "arrow-array"];

struct Rule {
    package: &'static str,
    /// The only features that are on.
    features: &'static str,
    /// Also proves that the names which other rules forbid are spelled right.
    has: &'static [&'static [&'static str]],
    lacks: &'static [&'static [&'static str]],
}

const RULES: &[Rule] = &[
    rule("storage-core", "", &[], &[HTTP]),
    rule("storage-io", "", &[], &[HTTP]),
    rule("storage-bundle", "fs", &[&["storage-fs"]], &[HTTP]),
    rule("storage-bundle", "s3", &[S3, HTTP], &[GCS, AZURE, OPENDAL]),
    rule("storage-bundle", "gcs", &[GCS], &[S3, AZURE, OPENDAL]),
    rule("storage-bundle", "azure", &[AZURE], &[S3, GCS, OPENDAL]),
    rule(
        "storage-bundle",
        "default,commit",
        &[S3, GCS, AZURE],
        &[OPENDAL],
    ),
    rule("storage-bundle", "opendal", &[OPENDAL], &[]),
    rule(
        "storage-cli",
        "default",
        &[S3, GCS, AZURE],
        &[OPENDAL, ICEBERG],
    ),
    rule("storage-cli", "iceberg", &[ICEBERG], &[S3, GCS, AZURE]),
];

const fn rule(
    package: &'static str,
    features: &'static str,
    has: &'static [&'static [&'static str]],
    lacks: &'static [&'static [&'static str]],
) -> Rule {
    Rule {
        package,
        features,
        has,
        lacks,
    }
}

pub(crate) fn check(workspace: &Workspace) -> Result<()> {
    let mut failures = Failures::default();
    for rule in RULES {
        let tree = output(
            workspace
                .cargo("tree")
                .args(["--package", rule.package, "--no-default-features"])
                .args(["--features", rule.features])
                .args(["--edges", "normal,build", "--prefix", "none"]),
        );
        failures.note(tree.and_then(|tree| rule.judge(&tree)))?;
    }
    failures.finish()?;
    eprintln!("{} dependency trees are as they should be", RULES.len());
    Ok(())
}

impl Rule {
    fn judge(&self, tree: &str) -> Result<()> {
        let built: BTreeSet<_> = tree.lines().filter_map(|l| l.split(' ').next()).collect();
        let name = format!("{} with the features [{}]", self.package, self.features);
        for wanted in self.has.concat() {
            ensure!(built.contains(wanted), "{name} does not build `{wanted}`");
        }
        for banned in self.lacks.concat() {
            ensure!(!built.contains(banned), "{name} builds `{banned}`");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn judges_whole_names() {
        let rule = rule("bundle", "fs", &[&["storage-fs"]], &[HTTP]);
        assert!(rule.judge("storage-fs v1 (/w)\nhttpdate v1").is_ok());
        assert!(rule.judge("storage-fs v1 (/w)\nhttp v1 (*)").is_err());
        assert!(rule.judge("httpdate v1").is_err());
    }
}
