//! What a registry shows of each published crate, and the minimum Rust version.

use anyhow::{Context, Result, ensure};

use crate::process::Failures;
use crate::workspace::{OUTSIDE_MANIFESTS, Package, Workspace, read};

pub(crate) fn check(workspace: &Workspace) -> Result<()> {
    let core = workspace.package("storage-core")?;
    let minimum = core.rust_version.as_deref().context("no `rust-version`")?;
    let licence = read(&workspace.root.join("LICENSE"))?;
    let mut failures = Failures::default();
    for package in workspace.published() {
        let file = |name| read(&package.folder().join(name)).unwrap_or_default();
        let mut lacks = lacks(package, &file("README.md"), minimum);
        if file("LICENSE") != licence {
            lacks.push("a link named LICENSE to the licence".to_owned());
        }
        failures.note(lacks_nothing(&package.name, &lacks))?;
    }

    let outside = OUTSIDE_MANIFESTS.map(|manifest| (manifest, "rust-version = \""));
    let pages = [
        ("README.md", "Rust "),
        ("docs/testing.md", "Rust "),
        (".github/workflows/ci.yml", "RUSTUP_TOOLCHAIN: \""),
    ];
    for (file, lead) in outside.into_iter().chain(pages) {
        failures.note(read(&workspace.root.join(file)).and_then(|text| {
            let states = states(&text, lead, minimum);
            ensure!(states, "{file} must name Rust {minimum}, and no other");
            Ok(())
        }))?;
    }
    failures.finish()
}

fn lacks_nothing(name: &str, lacks: &[String]) -> Result<()> {
    ensure!(lacks.is_empty(), "{name} lacks {}", lacks.join("; "));
    Ok(())
}

fn lacks(package: &Package, readme: &str, minimum: &str) -> Vec<String> {
    let docs_rs = &package.metadata["docs"]["rs"];
    let needs = [
        (package.description.is_some(), "a description"),
        (package.license.is_some(), "a licence"),
        ((1..=5).contains(&package.keywords.len()), "1 to 5 keywords"),
        (
            (1..=5).contains(&package.categories.len()),
            "1 to 5 categories",
        ),
        (docs_rs.is_object(), "[package.metadata.docs.rs]"),
        (
            package.rust_version.as_deref() == Some(minimum),
            "the workspace's `rust-version`",
        ),
        (
            states(readme, "Rust ", minimum),
            "a README.md with the minimum Rust version",
        ),
    ];
    let unmet = needs.into_iter().filter(|(is_met, _)| !is_met);
    let features = package.public_features().filter(|&f| f != "default");
    let undocumented = features.filter(|feature| !readme.contains(&format!("| `{feature}` |")));
    let unmet = unmet.map(|(_, need)| need.to_owned());
    unmet
        .chain(undocumented.map(|f| format!("a row for the feature `{f}` in its README.md")))
        .collect()
}

/// Whether some version follows `lead` in `text`, and each that does is `minimum`.
fn states(text: &str, lead: &str, minimum: &str) -> bool {
    let is_past = |c: char| !c.is_ascii_digit() && c != '.';
    let after = text.split(lead).skip(1);
    let numbers = after.filter_map(|rest| Some(rest.split(is_past).next()?.trim_end_matches('.')));
    let versions: Vec<_> = numbers.filter(|number| number.contains('.')).collect();
    !versions.is_empty() && versions.iter().all(|&version| version == minimum)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_stated_version_must_be_the_minimum() {
        assert!(states("Rust 2024 code needs Rust 1.95.", "Rust ", "1.95"));
        assert!(!states("Rust 1.95, or Rust 1.9", "Rust ", "1.95"));
        assert!(!states("Rust only", "Rust ", "1.95"));
    }

    #[test]
    fn a_feature_needs_a_row_in_the_readme() {
        let package = serde_json::from_value(json!({
            "description": "d", "license": "l", "keywords": ["k"], "categories": [],
            "rust_version": "1.95", "metadata": {"docs": {"rs": {}}},
            "features": {"default": [], "fs": [], "s3": [], "servers": []},
        }));
        assert_eq!(
            lacks(
                &package.unwrap(),
                "Rust 1.95, `s3`\n| `fs` | disk |",
                "1.95"
            ),
            [
                "1 to 5 categories",
                "a row for the feature `s3` in its README.md"
            ]
        );
    }
}
